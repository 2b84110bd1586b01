use crate::*;

fn normal(random: &mut fastrand::Rng) -> f32 {
    (0..12).map(|_| random.f32()).sum::<f32>() - 6.0
}

fn normals(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| normal(&mut random)).collect()
}

/// Eight calls, all of whose rows are sampled.
fn observed(values: &[f32], channels: usize) -> Distribution {
    let mut distribution = Distribution::default();
    for call in values.chunks(values.len() / 8) {
        let columns = transposed(call, channels);
        let each = |fold: fn(&[f32]) -> f32| {
            Vec::from_iter(columns.chunks(call.len() / channels).map(fold))
        };
        distribution.add(&Summary {
            rows: call.len() / channels,
            lowest: &each(|column| Range::of(column).low),
            highest: &each(|column| Range::of(column).high),
            sums: &each(|column| column.iter().sum()),
            sampled: call,
        });
    }
    distribution
}

fn squared_error(values: &[f32], range: Range) -> f64 {
    let affine = Affine::spanning(range, Width::Bits8);
    let real = |stored: i8| (i32::from(stored) - affine.zero) as f32 * affine.scale;
    squared_distance(values, &Vec::from_iter(affine.store_bytes(values).into_iter().map(real)))[0]
}

fn histogram(values: &[f32]) -> Histogram {
    let mut histogram = Histogram::default();
    histogram.add(&observed(values, 4), Range::ALL, false);
    histogram
}

#[test]
fn zero_is_exact_and_the_ends_saturate() {
    let affine = Affine::spanning(Range::new(-1.0, 3.0), Width::Bits8);
    assert_eq!(affine.store_bytes(&[0.0, -1.0, 3.0, 1e30, -1e30]), [-64, -128, 127, 127, -128]);
    assert_eq!(affine.store(&[0.0, f32::INFINITY, f32::NEG_INFINITY]), [-64, 127, -128]);
    let wide = Affine::spanning(Range::new(1.0, 2.0), Width::Bits16);
    assert_eq!(wide.store(&[0.0, 2.0, -2.0]), [0, 32767, -32767]);
}

#[test]
fn the_range_of_least_error_beats_the_extremes() {
    let values = Vec::from_iter(normals(0, 1 << 20).into_iter().map(|x| x * x.abs()));
    let chosen = histogram(&values).least_error(Width::Bits8);
    assert!(squared_error(&values, chosen) < squared_error(&values, Range::of(&values)));
}

#[test]
fn a_percentile_ignores_a_far_outlier() {
    let mut values = Vec::from_iter((0..8000).map(|at| at as f32 / 8000.0));
    values[17] = 200.0;
    let range = histogram(&values).percentile(90.0);
    assert!(range.low == 0.0 && (0.9..0.93).contains(&range.high), "{range:?}");
    assert_eq!(histogram(&values).percentile(100.0).high, 200.0);
}

#[test]
fn weights_on_a_grid_keep_it() {
    let steps = [100_i8, -3, 0, 57, -99, 1];
    let weights = steps.map(|step| f32::from(step) * 0.013);
    let rounded =
        Filter { weights: &weights, window: [1, 3], inputs: 2 }.round(&Rounding::default());
    assert_eq!(rounded.stored, steps);
}

#[test]
fn the_shift_is_the_error_at_the_mean() {
    let (weights, means) = (normals(1, 4 * 9 * 3), normals(2, 6));
    let filter = Filter { weights: &weights, window: [3, 3], inputs: 3 };
    let rounded = filter.round(&Rounding { means: &means, ..Rounding::default() });
    for (output, row) in filter.rows().enumerate() {
        let error = |(at, weight): (usize, &f32)| {
            let real = f32::from(rounded.stored[output * 27 + at]) * rounded.scales[output];
            (real - weight) * means[output / 2 * 3 + at % 3]
        };
        let shift: f32 = row.iter().enumerate().map(error).sum();
        assert!((shift - rounded.shifts[output]).abs() < 1e-6);
    }
}

#[test]
fn small_channels_grow_but_not_past_the_ceiling() {
    let sizes = [9.0, 0.1, 0.3, 0.05];
    let values = normals(3, 1 << 12).into_iter().zip(sizes.iter().cycle());
    let input = observed(&Vec::from_iter(values.map(|(x, size)| (x * size).clamp(0.0, 6.0))), 4);
    let weights = sizes.map(f32::recip);
    let reader = Reader { filter: Filter::matrix(&weights, 1), is_depthwise: true, input: &input };
    let factors = balance(&[&input], &[reader], Width::Bits8, Some(6.0)).unwrap();
    assert!(factors[0] == 1.0 && factors[1..].iter().all(|&factor| factor > 2.0), "{factors:?}");
    let mut scaled = input.clone();
    scaled.scale(&factors);
    assert_eq!(scaled.range().high, 6.0);
}

#[test]
fn the_errors_of_a_row_of_halves_cancel() {
    let weights = normals(4, 64 * 512);
    let sizes = |length| {
        let errors = halved(&weights, length).unwrap().into_iter().zip(&weights);
        let errors = Vec::from_iter(errors.map(|(half, exact)| half.to_f32() - exact));
        let sums = errors.chunks(512).map(|row| row.iter().sum::<f32>().powi(2));
        (errors.iter().map(|error| error * error).sum::<f32>(), sums.sum::<f32>())
    };
    let (nearest, evened) = (sizes(None), sizes(Some(512)));
    assert!(evened.0 < 1.1 * nearest.0 && evened.1 < 0.1 * nearest.1, "{nearest:?} {evened:?}");
    assert!(halved(&[1.0, 7e4], None).is_none() && halved(&[f32::INFINITY], Some(1)).is_some());
}

#[test]
fn a_drift_is_kept_as_far_as_it_is_no_chance() {
    assert_eq!(mean_drift(&[1.0, -2.0, 1.0, -2.0], 2), Some(vec![1.0, -2.0]));
    assert_eq!(mean_drift(&[3.0, 1.0], 1), Some(vec![1.5]));
    assert_eq!(mean_drift(&[3.0, -2.0], 1), None);
    assert_eq!(mean_drift(&[f32::NAN, 1.0], 1), None);
}

#[test]
fn without_means_the_errors_of_a_row_cancel() {
    let weights = normals(5, 16 * 999);
    let rounded = Filter::matrix(&weights, 999).round(&Rounding::default());
    for ((row, stored), scale) in
        weights.chunks(999).zip(rounded.stored.chunks(999)).zip(rounded.scales)
    {
        let errors =
            Vec::from_iter(row.iter().zip(stored).map(|(x, &it)| f32::from(it) - x / scale));
        assert!(errors.iter().sum::<f32>().abs() < 0.51 && errors.iter().all(|it| it.abs() < 0.6));
    }
}
