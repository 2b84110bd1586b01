use tenfold_cpu::{Engine, Plan};
use tenfold_hlo::attributes::ScatterDimensions;
use tenfold_hlo::{Build, Expr, interpreter};
use tenfold_ir::{DType, Tensor};

use crate::harness::{check_on, kinds, program, random};

type Combine = for<'b> fn(Expr<'b>, Expr<'b>) -> Expr<'b>;

fn scatter_rows<'b>(x: Expr<'b>, rows: Expr<'b>, new: Expr<'b>, combine: Combine) -> Expr<'b> {
    let dimensions = ScatterDimensions {
        update_window_dims: vec![1],
        inserted_window_dims: vec![0],
        scatter_dims_to_operand_dims: vec![0],
        index_vector_dim: 1,
        ..ScatterDimensions::default()
    };
    x.scatter(rows, new, dimensions, combine)
}

#[test]
fn the_usual_scatters_have_a_kernel() {
    let combinations: [Combine; 6] = [
        |_, y| y,
        |x, y| x + y,
        |x, y| x - y,
        |x, y| y * x,
        |x, y| x.minimum(y),
        |x, y| x.maximum(y),
    ];
    for dtype in [DType::F32, DType::F64, DType::I32, DType::I64] {
        let values = |dims: &[usize], seed| {
            let unit = random(dims, seed);
            Tensor::from_fn(dtype, dims, |at| (unit.at(at).to_f64() * 9.0).into()).unwrap()
        };
        let rows = Tensor::vector(vec![3_i64, -1, 0, 3, 5]);
        let inputs = [values(&[5, 7], 1), rows, values(&[5, 4], 2)];
        for combine in combinations {
            let kernels = check_on(&inputs, |_, x| vec![scatter_rows(x[0], x[1], x[2], combine)]);
            assert_eq!(kinds(&kernels), ["scatter"]);
        }
    }
}

/// Updates a table twice, and then fails if its last input is negative.
fn updating(inputs: &[Tensor]) -> (Plan, Option<Tensor>) {
    let (module, main) = program(inputs, |b, x| {
        let added = scatter_rows(x[0], x[1], x[2], |x, y| x + y);
        let updated = added.dynamic_update_slice(x[2], &[x[3], x[3]]);
        b.require(x[3].ge(0), "is negative", &[]);
        vec![updated]
    });
    let expected = interpreter::run(&module, main, inputs).ok().map(|results| results[0].clone());
    (Engine::new(Some(1)).compile(module, main).unwrap(), expected)
}

#[test]
fn an_input_that_nothing_shares_is_updated_in_place_unless_the_call_fails() {
    let table = random(&[6, 8], 1);
    let inputs = |start: i32| {
        let own = Tensor::filled(DType::F32, &[6, 8], |bytes| bytes.copy_from_slice(table.bytes()));
        [own.unwrap(), Tensor::vector(vec![4, 4]), random(&[2, 3], 2), Tensor::scalar(start)]
    };
    let (plan, expected) = updating(&inputs(1));

    let mut own = inputs(1);
    let (address, result) = (own[0].bytes().as_ptr(), plan.run_in_place(&mut own).unwrap().pop());
    assert_eq!((result.as_ref().unwrap().bytes().as_ptr(), &result), (address, &expected));

    let mut shared = inputs(1);
    let other = shared[0].clone();
    assert_eq!(plan.run_in_place(&mut shared).unwrap().pop(), expected);
    assert_eq!(other, table);

    let mut failing = inputs(-1);
    assert_eq!(plan.run_in_place(&mut failing).unwrap_err().message, "is negative");
    assert_eq!(failing, inputs(-1));
}

#[test]
fn a_loop_updates_its_state_twice_without_a_copy() {
    let inputs = [random(&[64, 16], 1), random(&[1, 16], 2)];
    // With `keeps_first`, the state between the two updates is needed too.
    for keeps_first in [false, true] {
        let (module, main) = program(&inputs, |b, x| {
            let zero = b.scalar(DType::I32, 0);
            let end = b.while_loop(
                &[zero, x[0], x[0]][..2 + usize::from(keeps_first)],
                |s| Ok(s[0].lt(3)),
                |s| {
                    let first = s[1].dynamic_update_slice(x[1], &[s[0], zero]);
                    let second = first.dynamic_update_slice(-x[1], &[s[0] + 9, zero]);
                    Ok([s[0] + 1, second, first][..s.len()].to_vec())
                },
            );
            end.unwrap()[1..].to_vec()
        });
        let expected = interpreter::run(&module, main, &inputs).unwrap();
        let plan = Engine::new(Some(1)).compile(module, main).unwrap();
        assert_eq!(plan.run(&inputs).unwrap(), expected);
        assert_eq!(plan.arena_bytes() < inputs[0].bytes().len(), !keeps_first);
    }
}
