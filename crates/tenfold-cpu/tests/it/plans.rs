use tenfold_cpu::Engine;
use tenfold_hlo::Build;
use tenfold_ir::{DType, Tensor};

use crate::harness::{assert_close, program, random, weight};

#[test]
fn a_long_chain_needs_two_buffers() {
    let inputs = [random(&[256], 1)];
    let (module, main) =
        program(&inputs, |_, x| vec![(0..20_000).fold(x[0], |y, _| (-y).reverse(0))]);
    let plan = Engine::new(Some(1)).compile(module, main).unwrap();
    assert_eq!(plan.arena_bytes(), 2 * 1024);
    assert_eq!(plan.run(&inputs).unwrap(), inputs);
}

#[test]
fn a_failed_check_names_the_value() {
    let (module, main) = program(&[Tensor::vector(vec![0; 3])], |b, x| {
        b.require(x[0].lt(5), "index {} is too large", &[x[0]]);
        vec![x[0]]
    });
    let plan = Engine::new(Some(1)).compile(module, main).unwrap();
    assert!(plan.run(&[Tensor::vector(vec![1, 2, 3])]).is_ok());
    assert_eq!(
        plan.run(&[Tensor::vector(vec![1, 9, 3])]).unwrap_err().message,
        "index 9 is too large"
    );
    assert!(plan.run(&[Tensor::vector(vec![1, 2])]).unwrap_err().message.contains("tensor<3xi32>"));
}

#[test]
fn a_plan_beyond_the_memory_budget_is_refused() {
    let (module, main) = program(&[random(&[1], 1)], |b, x| {
        vec![b.iota(DType::F32, [1 << 16, 1 << 16, 1 << 16], 0) * x[0]]
    });
    let error = Engine::new(Some(1)).compile(module, main).err().unwrap();
    assert!(error.message.contains("memory budget"), "{error}");
}

#[test]
fn threads_share_a_plan_and_results_outlive_later_calls() {
    let (module, main) = program(&[random(&[200, 64], 0)], |b, x| {
        vec![x[0].matmul(weight(b, &[64, 128])).reverse(1).exp()]
    });
    let plan = Engine::new(Some(2)).compile(module, main).unwrap();
    let run = |seed| plan.run(&[random(&[200, 64], seed)]).unwrap().remove(0);
    let expected: Vec<Tensor> = (0..4).map(run).collect();
    std::thread::scope(|scope| {
        for (seed, expected) in (0..).zip(&expected) {
            scope.spawn(move || {
                (0..10).for_each(|_| assert_close(&run(seed), expected, "a shared plan"))
            });
        }
    });
}

#[test]
fn plans_share_a_weight_until_the_last_is_dropped() {
    let (engine, large) = (Engine::new(Some(1)), random(&[300, 200], 1));
    let compile = |rows: usize, scale: f64| {
        let (module, main) = program(&[random(&[rows, 300], 2)], |b, x| {
            let small = b.tensor(random(&[200, 4], 3));
            vec![(x[0].matmul(b.tensor(large.clone())) * scale).tanh().matmul(small)]
        });
        engine.compile(module, main).unwrap()
    };
    let plans = [compile(1, 2.0), compile(9, 2.0)];
    assert_eq!(engine.packed_weights(), 2);
    let rescaled = compile(9, 3.0);
    assert_eq!(engine.packed_weights(), 3);
    drop((plans, rescaled));
    assert_eq!(engine.packed_weights(), 0);
}
