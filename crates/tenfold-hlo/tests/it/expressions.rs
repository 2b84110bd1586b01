//! Expressions fold as they are built, never copy weights, and keep their first error.

use tenfold_hlo::{Build, Expr, interpreter};
use tenfold_ir::{Builder, DType, Module, Tensor, Type, func, smallvec};

fn contents(expr: Expr) -> Vec<f64> {
    expr.constant().unwrap().tensor().unwrap().to_f64s().unwrap()
}

#[test]
fn shape_arithmetic_folds() {
    let b = Builder::new(Module::new());
    let shape = b.vector(DType::I32, [2, 128, 384]);
    let rows = shape.take(b.vector(DType::I32, [0, 1]), 0).prod(0);
    assert_eq!(contents(b.stack(&[rows, 1 + shape.max(-1)], 0)), [256.0, 385.0]);
    let range = b.iota(DType::I32, [20], 0);
    assert_eq!(contents(range.expand_dims(1).ge(range).convert(DType::I32).sum([0, 1])), [210.0]);
}

#[test]
fn weights_are_shared_and_splats_stay_small() {
    let b = Builder::new(Module::new());
    let weights = Tensor::from_fn(DType::F32, &[256, 256], Into::into).unwrap();
    let x = b.tensor(weights.clone());
    assert!(std::ptr::eq(x.flatten().constant().unwrap().stored().bytes(), weights.bytes()));
    assert!(x.transpose([1, 0]).constant().is_none() && (x * 2).constant().is_none());
    assert_eq!(contents(x.slice([1, 0], [2, 2])), [256.0, 257.0]);
    assert!(x.slice_axis(0, 0..1).broadcast_to([4, 256]).constant().is_none());
    let huge = b.full(DType::F32, [1 << 20, 1 << 20], 3).square() + 1;
    assert_eq!(huge.constant().unwrap().splat(), Some(10.0.into()));
}

#[test]
fn the_first_error_is_kept() {
    let b = Builder::new(Module::new());
    let broken = b.full(DType::F32, [2], 0) + b.full(DType::F32, [3], 0);
    let fine = b.scalar(DType::F32, 1).reshape([1]).reshape([1, 1]);
    let later = broken.sum(4).matmul(fine).argmax(-3, DType::I32).take(broken, 2).sort(0);
    assert_eq!(later.finish().unwrap_err().message, "cannot broadcast shapes [2] and [3] together");
}

#[test]
fn a_check_shows_the_values_that_fail_it() {
    let b = Builder::new(Module::new());
    let main = func::build(&b, "main", &[Type::ranked(&[3], DType::I32)], |arguments| {
        let (indices, sizes) = (b.expr(arguments[0]), b.vector(DType::I32, [5, 2]));
        b.require(indices.lt(5), "index {} is outside {}", &[indices, sizes]);
        b.require(sizes.gt(0), "never built", &[]);
        Ok(smallvec![])
    });
    let (main, module) = (main.unwrap(), b.finish().unwrap());
    assert_eq!(
        module.walk(main.0).iter().filter(|&&op| module.name(op) == "tenfold.check").count(),
        1
    );
    assert!(interpreter::run(&module, main, &[Tensor::vector(vec![0, 4, 1])]).is_ok());
    let error = interpreter::run(&module, main, &[Tensor::vector(vec![0, 7, 9])]).unwrap_err();
    assert_eq!(error.message, "index 7 is outside [5, 2]");
}

#[test]
fn the_first_extreme_wins() {
    let b = Builder::new(Module::new());
    let rows = vec![1.0, 3.0, 3.0, 0.0, f32::NAN, f32::NAN, -1.0, -1.0, -1.0];
    let x = b.tensor(Tensor::from_vec(&[3, 3], rows).unwrap());
    assert_eq!(contents(x.argmax(1, DType::I32)), [1.0, 1.0, 0.0]);
    assert_eq!(contents(x.argmin(1, DType::I64)), [0.0, 1.0, 0.0]);
}
