use super::*;
use crate::{PoolGeometry, PoolOp, ReduceOp, pool2d, reduce};

fn fold(op: ReduceOp, values: impl Iterator<Item = f32>) -> f64 {
    let values = values.map(f64::from);
    match op {
        ReduceOp::Sum => values.sum(),
        ReduceOp::Max => {
            values.fold(f64::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a })
        }
        ReduceOp::Min => values.fold(f64::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a }),
    }
}

fn with_a_nan(rng: &mut Rng, len: usize) -> Vec<f32> {
    let mut values = random(rng, len);
    if len > 0 && rng.bool() {
        values[rng.usize(..len)] = f32::NAN;
    }
    values
}

#[test]
fn reductions_match_a_plain_loop() {
    let (rng, contexts) = (&mut Rng::with_seed(7), contexts());
    let mut shapes = vec![[2, 40_000, 1], [1, 20_000, 3], [3, 200, 300], [500, 130, 1]];
    shapes.extend((0..200).map(|_| {
        [
            rng.usize(..4),
            pick(rng, &[0, 1, 7, 16, 49, 64, 300]),
            pick(rng, &[0, 1, 1, 3, 8, 33, 70]),
        ]
    }));
    for shape @ [outer, count, inner] in shapes {
        let input = with_a_nan(rng, outer * count * inner);
        for op in [ReduceOp::Sum, ReduceOp::Max, ReduceOp::Min] {
            let column = |index: usize| {
                fold(
                    op,
                    (0..count).map(|k| input[(index / inner * count + k) * inner + index % inner]),
                )
            };
            let expected: Vec<f64> = (0..outer * inner).map(|index| 0.5 * column(index)).collect();
            for context in &contexts {
                let mut output = vec![f32::NAN; expected.len()];
                reduce(context, op, shape, 0.5, &input, &mut output);
                assert_close(&output, &expected, sum_tolerance(count), (context, op, shape));
            }
        }
    }
}

#[test]
fn long_sums_stay_accurate() {
    let input = vec![0.1; 2_000_000];
    for (context, inner) in contexts().iter().zip([1, 2].into_iter().cycle()) {
        let (count, mut output) = (input.len() / inner, vec![f32::NAN; inner]);
        reduce(context, ReduceOp::Sum, [1, count, inner], 1.0 / count as f32, &input, &mut output);
        assert_close(&output, &vec![0.1; inner], 1e-6, context);
    }
}

#[test]
fn pooling_matches_a_plain_loop() {
    let (rng, contexts) = (&mut Rng::with_seed(8), contexts());
    let averages = [true, false].map(|count_padding| PoolOp::Average { count_padding });
    for _ in 0..250 {
        let (height, width) = (random_axis(rng), random_axis(rng));
        let geometry = PoolGeometry {
            batch: rng.usize(1..3),
            height,
            width,
            channels: pick(rng, &[1, 3, 8, 20, 70]),
        };
        let op = pick(
            rng,
            &[PoolOp::Max, PoolOp::MaxWithZeroPadding, PoolOp::Sum, averages[0], averages[1]],
        );
        let input = with_a_nan(rng, geometry.input_shape().iter().product());
        let shape @ [_, rows, columns, channels] = geometry.output_shape();
        let pool = |index: usize| {
            let (pixel, all) = (index / channels, height.window * width.window);
            let mut values = Vec::new();
            for (_, y) in taps(height, pixel / columns % rows) {
                let row = (pixel / columns / rows * height.input + y) * width.input;
                values.extend(
                    taps(width, pixel % columns)
                        .map(|(_, x)| input[(row + x) * channels + index % channels]),
                );
            }
            if matches!(op, PoolOp::MaxWithZeroPadding | PoolOp::Average { count_padding: true }) {
                values.resize(all, 0.0);
            }
            match op {
                PoolOp::Max | PoolOp::MaxWithZeroPadding => fold(ReduceOp::Max, values.into_iter()),
                PoolOp::Sum => fold(ReduceOp::Sum, values.into_iter()),
                PoolOp::Average { .. } => {
                    fold(ReduceOp::Sum, values.iter().copied()) / values.len() as f64
                }
            }
        };
        let expected: Vec<f64> = (0..shape.iter().product()).map(pool).collect();
        for context in &contexts {
            let mut output = vec![f32::NAN; expected.len()];
            pool2d(context, &geometry, op, &input, &mut output);
            assert_close(&output, &expected, 1e-5, (context, op, geometry));
        }
    }
}
