use tenfold_cpu::Engine;
use tenfold_hlo::attributes::{ConvDimensions, Window};
use tenfold_hlo::{Build, Expr, interpreter};
use tenfold_ir::{DType, Tensor};

use crate::harness::{assert_close, program, random, softmax, weight};

/// Every axis has this size, so that an axis taken for another still verifies.
const SIDE: usize = 4;
const CUBE: [usize; 3] = [SIDE; 3];

/// An op from cubes to a cube, along random axes.
fn random_op<'b>(rng: &mut fastrand::Rng, x: Expr<'b>, other: Expr<'b>) -> Expr<'b> {
    let (b, axis) = (x.builder(), rng.usize(..3));
    let along =
        |value: usize, rest: usize| [0, 1, 2].map(|it| if it == axis { value } else { rest });
    let edges = |low, high| [0, 1, 2].map(|it| if it == axis { (low, high) } else { (0, 0) });
    let starts = along(1, 0).map(|start| b.tensor(Tensor::scalar(start as i32)));
    match rng.usize(..17) {
        0 => x * other,
        1 => x + weight(b, &along(SIDE, 1)),
        2 => x.swap_axes(axis, rng.usize(..3)),
        3 => x - x.max_keepdims(axis),
        4 => x.matmul(other),
        5 => x.reshape([SIDE * SIDE, SIDE]).matmul(weight(b, &[SIDE, SIDE])).reshape(CUBE),
        6 => x.reshape([2, 8, SIDE]).swap_axes(axis, 2).reshape(CUBE),
        7 => x.reverse(axis),
        8 => x.pad(0.5, &edges(1, -1)),
        9 => b.concatenate(&[x.slice_axis(axis, 1..SIDE), other.slice_axis(axis, 0..1)], axis),
        10 => x + b.iota(DType::F32, CUBE, axis),
        11 => x.sort(axis),
        12 => x.take(b.tensor(Tensor::vector(vec![3, 0, 0, 2])), axis),
        13 => other.dynamic_update_slice(x.dynamic_slice(&starts, along(2, SIDE)), &starts),
        14 => {
            let window = Window { padding: edges(1, 0).into(), ..Window::default() };
            x.reduce_window(along(2, 1), window, 0.0, |a, b| a + b)
        }
        15 => {
            let window = Window { padding: vec![(1, 1)], ..Window::default() };
            x.convolution(weight(b, &[3, SIDE, SIDE]), ConvDimensions::channels_last(1), window, 1)
        }
        _ => {
            // A constant that repeats along `axis`, in runs of two.
            let inner = SIDE.pow(2 - axis as u32);
            let first = |at: usize| at - at / inner % SIDE / 2 * 2 * inner;
            x * b.tensor(random(&CUBE, 7).take(&CUBE, first).unwrap())
        }
    }
}

#[test]
fn only_independent_rows_are_sliced() {
    let (engine, inputs) = (Engine::new(Some(2)), [random(&CUBE, 1), random(&CUBE, 2)]);
    let mut sliced = 0;
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (module, main) = program(&inputs, |_, arguments| {
            let mut values = arguments.to_vec();
            for _ in 0..rng.usize(1..5) {
                let other = values[rng.usize(..values.len())];
                values.push(random_op(&mut rng, values[values.len() - 1], other));
            }
            vec![values[values.len() - 1]]
        });
        let expected = interpreter::run(&module, main, &inputs).unwrap();
        let plan = engine.compile_sliced(module, main, 2 << (seed % 2)).unwrap();
        assert_close(&plan.run(&inputs).unwrap()[0], &expected[0], &format!("seed {seed}"));
        sliced += usize::from(plan.slice_count() > 1);
    }
    assert!((150..500).contains(&sliced), "{sliced} were sliced");
}

#[test]
fn attention_is_sliced_for_any_count_of_threads() {
    let ids = Tensor::from_fn(DType::I32, &[6, 5], |at| (at as i64 * 7 % 11).into()).unwrap();
    let inputs = [ids, random(&[6, 1, 1, 5], 1), random(&[8, 8], 2)];
    let (module, main) = program(&inputs, |b, x| {
        let tokens = weight(b, &[11, 8]).take(x[0], 0).reshape([30, 8]).matmul(x[2]);
        let heads = tokens.reshape([6, 5, 2, 4]).transpose([0, 2, 1, 3]);
        let mixed = softmax(heads.matmul(heads.swap_axes(2, 3)) + x[1]).matmul(heads);
        vec![mixed.transpose([0, 2, 1, 3]).reshape([6, 5, 8]), tokens]
    });
    let expected = interpreter::run(&module, main, &inputs).unwrap();
    for (threads, count) in [(1, 2), (2, 6), (2, 3), (3, 3)] {
        let plan = Engine::new(Some(threads)).compile_sliced(module.clone(), main, count).unwrap();
        assert_eq!(plan.slice_count(), count);
        for (found, expected) in plan.run(&inputs).unwrap().iter().zip(&expected) {
            assert_close(found, expected, &format!("{count} slices on {threads} threads"));
        }
    }
}

#[test]
fn a_failed_check_shows_the_whole_batch() {
    let inputs = [Tensor::from_vec(&[4, 1], vec![1.0_f32, 2.0, 3.0, -4.0]).unwrap()];
    let (module, main) = program(&inputs, |b, x| {
        let all = x[0].gt(0.0).reduce([0, 1], true, |a, b| a & b);
        b.require(all, "{} are not all positive", &[x[0]]);
        vec![x[0].sqrt()]
    });
    let expected = interpreter::run(&module, main, &inputs).unwrap_err().to_string();
    let plan = Engine::new(Some(2)).compile_sliced(module, main, 4).unwrap();
    assert_eq!(plan.slice_count(), 4);
    assert_eq!(plan.run(&inputs).unwrap_err().to_string(), expected);
}

#[test]
fn large_activations_are_sliced_and_large_weights_are_not() {
    let slices = |rows: usize, width: usize| {
        let inputs = [Tensor::full(DType::F32, &[16, rows, width], 0.0).unwrap()];
        let (module, main) = program(&inputs, |b, x| {
            let weights = b.tensor(Tensor::full(DType::F32, &[width, width], 1.0).unwrap());
            let layer = |y| Expr::matmul(y, weights).maximum(0.0);
            vec![layer(layer(layer(x[0].reshape([16 * rows, width])))).reshape([16, rows, width])]
        });
        Engine::new(Some(1)).compile(module, main).unwrap().slice_count()
    };
    assert!(slices(4096, 64) >= 8);
    assert_eq!(slices(1, 1024), 1);
}

#[test]
fn a_loop_is_sliced_unless_its_turns_depend_on_the_rows() {
    let inputs = [random(&[4, 4, 4], 1)];
    for (looks_at_rows, count) in [(false, 2), (true, 1)] {
        let (module, main) = program(&inputs, |b, x| {
            let zero = b.scalar(DType::I32, 0);
            let start = [zero, weight(b, &[4, 4]), b.full(DType::F32, [4, 4], 0.0)];
            let end = b.while_loop(
                &start,
                |s| {
                    Ok(s[0].lt(4)
                        & if looks_at_rows { s[2].sum([0, 1]).lt(1.0) } else { zero.lt(1) })
                },
                |s| {
                    let step = x[0].dynamic_slice(&[zero, s[0], zero], [4, 1, 4]).reshape([4, 4]);
                    Ok(vec![s[0] + 1, s[1], (s[2].matmul(s[1]) + step).tanh()])
                },
            );
            vec![end.unwrap()[2]]
        });
        let expected = interpreter::run(&module, main, &inputs).unwrap();
        let plan = Engine::new(Some(2)).compile_sliced(module, main, 2).unwrap();
        assert_eq!(plan.slice_count(), count);
        assert_close(&plan.run(&inputs).unwrap()[0], &expected[0], "the last state");
    }
}
