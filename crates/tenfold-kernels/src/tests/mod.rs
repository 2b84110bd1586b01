//! One tester for each family, against a plain loop, on every instruction set at hand.

mod attention;
mod conv;
mod copy;
mod matmul;
mod paired;
mod reduce;
mod threads;
mod vector;

use std::fmt::Debug;
use std::sync::Arc;

use fastrand::Rng;

use crate::{Activation, Context, Epilogue, Isa, Residual, ThreadPool, WindowAxis};

const ACTIVATIONS: [Activation; 9] = [
    Activation::None,
    Activation::RELU,
    Activation::Clamp { min: -0.5, max: 1.0 },
    Activation::Silu,
    Activation::Gelu,
    Activation::GeluTanh,
    Activation::Sigmoid,
    Activation::Tanh,
    Activation::HardSwish,
];

fn isas() -> Vec<Isa> {
    [Isa::available(), vec![Isa::Emulated16]].concat()
}

/// Every instruction set, on one thread and on three, with paired products wherever they pay.
fn contexts() -> Vec<Context> {
    let pools = [1, 3].map(|threads| Arc::new(ThreadPool::new(threads)));
    isas()
        .into_iter()
        .flat_map(|isa| pools.clone().map(|pool| pairing(Context::new(isa, pool), true)))
        .collect()
}

fn pairing(context: Context, pairs: bool) -> Context {
    context.with_tuning(crate::Tuning { pairing: 2 * usize::from(pairs), ..crate::Tuning::DEFAULT })
}

fn random(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn random_axis(rng: &mut Rng) -> WindowAxis {
    WindowAxis {
        input: rng.usize(1..20),
        window: pick(rng, &[1, 2, 3, 3, 5, 7]),
        stride: pick(rng, &[1, 1, 2, 2, 3]),
        dilation: pick(rng, &[1, 1, 1, 2]),
        padding: [rng.usize(..4), rng.usize(..4)],
    }
}

/// The taps of a window that fall inside the image, each with its position.
fn taps(axis: WindowAxis, output: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..axis.window).filter_map(move |tap| {
        let position = (output * axis.stride + tap * axis.dilation).checked_sub(axis.padding[0])?;
        (position < axis.input).then_some((tap, position))
    })
}

fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::None => x,
        Activation::Clamp { min, max } => x.clamp(min.into(), max.into()),
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Gelu => x * libm::erfc(-x / 2_f64.sqrt()) / 2.0,
        Activation::GeluTanh => {
            x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
                / 2.0
        }
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::Tanh => x.tanh(),
        Activation::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
    }
}

/// A random epilogue that owns its operands.
struct TestEpilogue {
    bias: Option<Vec<f32>>,
    residual: Option<(Vec<f32>, usize)>,
    activation: Activation,
}

impl TestEpilogue {
    fn random(rng: &mut Rng, rows: usize, columns: usize) -> Self {
        let stride = columns + rng.usize(..3);
        Self {
            bias: rng.bool().then(|| random(rng, columns)),
            residual: rng.bool().then(|| (random(rng, rows * stride), stride)),
            activation: if rng.bool() {
                pick(rng, &ACTIVATIONS)
            } else {
                pick(rng, &ACTIVATIONS[..3])
            },
        }
    }

    fn borrow(&self) -> Epilogue<'_> {
        let residual =
            self.residual.as_ref().map(|(data, stride)| Residual { data, row_stride: *stride });
        Epilogue { bias: self.bias.as_deref(), residual, activation: self.activation }
    }

    fn apply(&self, row: usize, column: usize, sum: f64) -> f64 {
        let bias = self.bias.as_ref().map_or(0.0, |bias| bias[column]);
        let residual =
            self.residual.as_ref().map_or(0.0, |(data, stride)| data[row * stride + column]);
        activate(self.activation, sum + f64::from(bias) + f64::from(residual))
    }
}

/// Outputs start as NaN, so an expected NaN also checks that an element is left alone.
#[track_caller]
fn assert_close(actual: &[f32], expected: &[f64], tolerance: f64, case: impl Debug) {
    assert_eq!(actual.len(), expected.len(), "{case:?}");
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let actual = f64::from(actual);
        let close = actual == expected
            || (actual - expected).abs() <= tolerance
            || actual.is_nan() && expected.is_nan();
        assert!(close, "element {index} is {actual}, not {expected}, in {case:?}");
    }
}

/// The rounding error allowed in a sum of `depth` products of values below 1.
fn sum_tolerance(depth: usize) -> f64 {
    3e-6 * (depth as f64 + 4.0).sqrt()
}
