use super::*;
use crate::ReduceOp;
use crate::vector::{self, BinaryOp, LayerNorm, Operands, UnaryFn, UnaryOp};

const SPECIAL: [f32; 12] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
    f32::MAX,
    f32::MIN,
    f32::MIN_POSITIVE,
];
const WIDTHS: [usize; 13] = [0, 1, 3, 4, 7, 8, 9, 16, 17, 32, 47, 64, 150];

/// Values of every magnitude, and more of those that the functions bend at.
fn samples() -> Vec<f32> {
    let rng = &mut Rng::with_seed(11);
    let mut samples = SPECIAL.to_vec();
    samples.extend((0..20_000).map(|_| f32::from_bits(rng.u32(..))));
    for range in [1.0, 4.0, 12.0, 110.0, 100_000.0] {
        samples.extend(random(rng, 20_000).iter().map(|x| x * range));
    }
    samples.extend((1..2000).map(|n| (f64::from(n) * std::f64::consts::FRAC_PI_2) as f32));
    samples.sort_by(f32::total_cmp);
    samples
}

/// The error in units in the last place; infinite for a wrong NaN, infinity or sign of zero.
fn ulps(actual: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if exact == 0.0 || !rounded.is_finite() || !actual.is_finite() {
        let same = actual.to_bits() == rounded.to_bits() || actual.is_nan() && rounded.is_nan();
        return if same { 0.0 } else { f64::INFINITY };
    }
    (f64::from(actual) - exact).abs() / f64::from(rounded.abs() - rounded.abs().next_down())
}

#[test]
fn unary_functions_are_accurate_over_their_range() {
    type Exact = fn(f64) -> f64;
    let functions: [(UnaryOp, Exact, f64); 16] = [
        (UnaryOp::Copy, |x| x, 0.0),
        (UnaryOp::Neg, |x| -x, 0.0),
        (UnaryOp::Abs, f64::abs, 0.0),
        (UnaryOp::Floor, f64::floor, 0.0),
        (UnaryOp::Ceil, f64::ceil, 0.0),
        (UnaryOp::RoundEven, f64::round_ties_even, 0.0),
        (UnaryOp::Sqrt, |x| (x as f32).sqrt().into(), 0.0),
        (UnaryOp::Rsqrt, |x| (1.0 / (x as f32).sqrt()).into(), 0.0),
        (UnaryOp::Exp, f64::exp, 1.5),
        (UnaryOp::Log, f64::ln, 1.5),
        (UnaryOp::Tanh, f64::tanh, 1.5),
        (UnaryOp::Logistic, |x| 1.0 / (1.0 + (-x).exp()), 2.0),
        (UnaryOp::Erf, libm::erf, 1.5),
        (UnaryOp::Erfc, libm::erfc, 2.5),
        (UnaryOp::Sin, f64::sin, 2.0),
        (UnaryOp::Cos, f64::cos, 2.0),
    ];
    let samples = samples();
    for (op, exact, allowed) in functions {
        let expected: Vec<f64> = samples.iter().map(|&x| exact(x.into())).collect();
        for isa in isas() {
            let mut values = samples.clone();
            let data = values.as_mut_ptr();
            // SAFETY: one row, in place.
            unsafe { vector::unary(isa, op)(1, samples.len(), data, 0, data, 0) };
            let errors = values.iter().zip(&expected).map(|(&actual, &exact)| ulps(actual, exact));
            let (error, x) = errors.zip(&samples).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            assert!(error <= allowed, "{isa:?} {op:?} is {error} units off at {x:e}");
        }
    }
}

#[test]
fn activations_are_accurate_relative_to_their_input() {
    let samples = samples();
    for (isa, activation) in
        isas().into_iter().flat_map(|isa| ACTIVATIONS.map(|activation| (isa, activation)))
    {
        let mut values = vec![0.0; samples.len()];
        // SAFETY: one row on each side.
        unsafe {
            vector::activation(isa)(
                activation,
                1,
                samples.len(),
                samples.as_ptr(),
                0,
                values.as_mut_ptr(),
                0,
            )
        };
        for (&x, actual) in samples.iter().zip(values).filter(|(x, _)| **x != f32::NEG_INFINITY) {
            let scale = match activation {
                Activation::Sigmoid => 0.25,
                Activation::Tanh => x.abs().min(1.0),
                _ => x.abs().min(f32::MAX),
            };
            let tolerance = 1e-6 * f64::from(scale) + 1e-44;
            assert_close(
                &[actual],
                &[activate(activation, x.into())],
                tolerance,
                (isa, activation, x),
            );
        }
    }
}

#[test]
fn binary_functions_are_exact_in_every_form() {
    let rng = &mut Rng::with_seed(12);
    type Exact = fn(f32, f32) -> f32;
    let functions: [(BinaryOp, Exact); 6] = [
        (BinaryOp::Add, |a, b| a + b),
        (BinaryOp::Sub, |a, b| a - b),
        (BinaryOp::Mul, |a, b| a * b),
        (BinaryOp::Div, |a, b| a / b),
        (BinaryOp::Max, |a, b| {
            if a.is_nan() || b.is_nan() { f32::NAN } else { std::cmp::max_by(a, b, f32::total_cmp) }
        }),
        (BinaryOp::Min, |a, b| {
            if a.is_nan() || b.is_nan() { f32::NAN } else { std::cmp::min_by(a, b, f32::total_cmp) }
        }),
    ];
    let forms = [
        (Operands::VectorVector, [1, 1]),
        (Operands::VectorScalar, [1, 0]),
        (Operands::ScalarVector, [0, 1]),
    ];
    for _ in 0..3000 {
        let ((op, exact), (operands, steps)) = (pick(rng, &functions), pick(rng, &forms));
        let (isa, rows, columns) = (pick(rng, &isas()), rng.usize(..4), pick(rng, &WIDTHS));
        let strides = steps.map(|step| pick(rng, &[0, columns * step, columns * step + 1]));
        let [left, right] = [(); 2]
            .map(|()| (0..4 * columns + 4).map(|_| pick(rng, &SPECIAL)).collect::<Vec<f32>>());
        let stride = columns + rng.usize(..2);
        let mut output = vec![7.0; rows * stride];
        let kernel = vector::binary(isa, op, operands);
        // SAFETY: every operand is long enough.
        unsafe {
            kernel(
                rows,
                columns,
                left.as_ptr(),
                strides[0],
                right.as_ptr(),
                strides[1],
                output.as_mut_ptr(),
                stride,
            )
        };
        for (index, &actual) in output.iter().enumerate() {
            let (row, column) = (index / stride, index % stride);
            let operand =
                |side: usize| [&left, &right][side][row * strides[side] + column * steps[side]];
            let expected = if column < columns { exact(operand(0), operand(1)) } else { 7.0 };
            assert_eq!(
                ulps(actual, expected.into()),
                0.0,
                "{isa:?} {op:?} {operands:?} gave {actual}, not {expected}"
            );
        }
    }
}

/// Checks a function of rows on strided tiles of every width.
fn check_rows(
    tolerance: f64,
    kernel: impl Fn(Isa, usize, *const f32, *mut f32),
    exact: impl Fn(&[f64]) -> Vec<f64>,
) {
    let rng = &mut Rng::with_seed(13);
    for columns in WIDTHS.into_iter().chain([5000]) {
        let input: Vec<f32> =
            random(rng, 3 * (columns + 1)).iter().map(|x| 8.0 * x + 3.0).collect();
        let mut expected = vec![f64::NAN; 3 * (columns + 2)];
        for (row, expected) in input.chunks(columns + 1).zip(expected.chunks_mut(columns + 2)) {
            let results = exact(&row[..columns].iter().map(|&x| x.into()).collect::<Vec<f64>>());
            expected[..results.len()].copy_from_slice(&results);
        }
        for isa in isas() {
            let mut output = vec![f32::NAN; expected.len()];
            kernel(isa, columns, input.as_ptr(), output.as_mut_ptr());
            assert_close(&output, &expected, tolerance, (isa, columns));
        }
    }
}

fn on_three_rows(lookup: impl Fn(Isa) -> UnaryFn) -> impl Fn(Isa, usize, *const f32, *mut f32) {
    // SAFETY: `check_rows` passes three rows with these strides.
    move |isa, columns, input, output| unsafe {
        lookup(isa)(3, columns, input, columns + 1, output, columns + 2)
    }
}

#[test]
fn functions_of_rows_match_plain_loops() {
    let reduction = |op| on_three_rows(move |isa| vector::reduce_rows(isa, op));
    check_rows(0.0, on_three_rows(|isa| vector::unary(isa, UnaryOp::Neg)), |row| {
        row.iter().map(|x| -x).collect()
    });
    check_rows(3e-3, reduction(ReduceOp::Sum), |row| vec![row.iter().sum()]);
    check_rows(0.0, reduction(ReduceOp::Max), |row| {
        vec![row.iter().copied().fold(f64::NEG_INFINITY, f64::max)]
    });
    check_rows(0.0, reduction(ReduceOp::Min), |row| {
        vec![row.iter().copied().fold(f64::INFINITY, f64::min)]
    });
    check_rows(3e-7, on_three_rows(vector::softmax), |row| {
        let total: f64 = row.iter().map(|x| x.exp()).sum();
        row.iter().map(|x| x.exp() / total).collect()
    });
}

#[test]
fn layer_norm_matches_a_plain_loop() {
    let rng = &mut Rng::with_seed(14);
    let (scale, offset, null) = (random(rng, 5000), random(rng, 5000), std::ptr::null());
    for affine in [true, false] {
        let pointers = if affine { (scale.as_ptr(), offset.as_ptr()) } else { (null, null) };
        let parameters = LayerNorm { epsilon: 0.25, scale: pointers.0, offset: pointers.1 };
        // SAFETY: `check_rows` passes three rows with these strides, of at most 5000 columns.
        let kernel = |isa, columns, input, output| unsafe {
            vector::layer_norm(isa)(
                &parameters,
                3,
                columns,
                input,
                columns + 1,
                output,
                columns + 2,
            );
        };
        check_rows(1e-6, kernel, |row| {
            let mean = row.iter().sum::<f64>() / row.len() as f64;
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
            let normal = row.iter().map(|x| (x - mean) / (variance + 0.25).sqrt()).enumerate();
            normal
                .map(
                    |(j, x)| {
                        if affine { x * f64::from(scale[j]) + f64::from(offset[j]) } else { x }
                    },
                )
                .collect()
        });
    }
}
