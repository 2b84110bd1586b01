use tenfold_cpu::Engine;
use tenfold_hlo::{Build, Expr, interpreter};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Builder, Module, Tensor, Type};
use tenfold_kernels::Isa;

/// Values between -1 and 1 that depend on the shape and the seed alone.
pub fn random(dims: &[usize], seed: u64) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(seed);
    Tensor::from_vec(dims, (0..dims.iter().product()).map(|_| rng.f32() * 2.0 - 1.0).collect())
        .unwrap()
}

pub fn weight<'b>(b: &'b Builder, dims: &[usize]) -> Expr<'b> {
    let seed = b.module().ops_created() as u64;
    b.tensor(random(dims, seed))
}

pub fn program(
    inputs: &[Tensor],
    body: impl for<'b> FnOnce(&'b Builder, &[Expr<'b>]) -> Vec<Expr<'b>>,
) -> (Module, Function) {
    let b = Builder::new(Module::new());
    b.set_simplifies(false);
    let types: Vec<Type> = inputs.iter().map(Type::of).collect();
    let main = func::build(&b, "main", &types, |arguments| {
        let arguments: Vec<Expr> = arguments.iter().map(|&argument| b.expr(argument)).collect();
        Expr::finish_all(body(&b, &arguments))
    });
    let main = main.unwrap();
    (b.finish().unwrap(), main)
}

/// Checks a program on random `f32` inputs, and gives the kernels of its plan.
#[track_caller]
pub fn check(
    shapes: &[&[usize]],
    body: impl for<'b> FnOnce(&'b Builder, &[Expr<'b>]) -> Vec<Expr<'b>>,
) -> Vec<String> {
    let inputs: Vec<Tensor> =
        shapes.iter().zip(1000..).map(|(dims, seed)| random(dims, seed)).collect();
    check_on(&inputs, body)
}

#[track_caller]
pub fn check_on(
    inputs: &[Tensor],
    body: impl for<'b> FnOnce(&'b Builder, &[Expr<'b>]) -> Vec<Expr<'b>>,
) -> Vec<String> {
    let (module, main) = program(inputs, body);
    check_function(module, main, inputs)
}

#[track_caller]
pub fn check_function(module: Module, main: Function, inputs: &[Tensor]) -> Vec<String> {
    let expected = interpreter::run(&module, main, inputs).unwrap();
    let mut kernels = Vec::new();
    for (isa, threads) in Isa::available().into_iter().flat_map(|isa| [(isa, 1), (isa, 3)]) {
        let plan = Engine::with_isa(Some(threads), isa).compile(module.clone(), main).unwrap();
        kernels = plan.kernels();
        // The second call meets what the first left in the arena.
        for _ in 0..2 {
            for (index, (found, expected)) in
                plan.run(inputs).unwrap().iter().zip(&expected).enumerate()
            {
                assert_close(
                    found,
                    expected,
                    &format!("result {index} on {isa:?}, {threads} threads, by {kernels:?}"),
                );
            }
        }
    }
    kernels
}

#[track_caller]
pub fn assert_close(found: &Tensor, expected: &Tensor, what: &str) {
    assert_eq!(Type::of(found), Type::of(expected), "{what}");
    let Some(format) = expected.dtype().float_format() else {
        return assert_eq!(found, expected, "{what}");
    };
    let (found, expected) = (found.to_f64s().unwrap(), expected.to_f64s().unwrap());
    let largest = expected
        .iter()
        .filter(|value| value.is_finite())
        .fold(0.0, |largest, value| value.abs().max(largest));
    let tolerance = largest * 0.5_f64.powi(format.mantissa_bits as i32).max(2e-5);
    for (position, (found, expected)) in found.iter().zip(&expected).enumerate() {
        let agrees = found == expected
            || (found - expected).abs() <= tolerance
            || (found.is_nan() && expected.is_nan());
        assert!(agrees, "{what}: element {position} is {found}, not {expected}");
    }
}

/// The first word of each kernel's description.
pub fn kinds(kernels: &[String]) -> Vec<&str> {
    kernels.iter().map(|kernel| kernel.split(' ').next().unwrap()).collect()
}

pub fn softmax(x: Expr) -> Expr {
    let e = (x - x.max_keepdims(-1)).exp();
    e / e.sum_keepdims(-1)
}
