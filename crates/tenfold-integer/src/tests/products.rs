use std::collections::BTreeSet;

use tenfold_kernels::{Context, ConvGeometry};

use super::*;
use crate::{
    Finish, Layout, Method, PackedFilter, Sums, Weights, batch_matmul, conv2d, matrix_geometry,
};

const BYTES: &[Kind] = &[Kind::I8, Kind::I8, Kind::U8];

#[derive(Debug)]
struct Case {
    geometry: ConvGeometry,
    forms: [Centred; 2],
    sums: Sums,
    /// With none, the results are the sums.
    narrowing: Option<Narrowing>,
    data: Data,
}

#[derive(Debug, Clone, Copy)]
enum Data {
    Any,
    /// Every input and every weight is the least of its type.
    Least,
    /// Inputs are at most so far from their zero point, but for one in so many.
    Near(i64, usize),
}

impl Case {
    fn random(rng: &mut Rng, geometry: ConvGeometry) -> Case {
        let forms = [form(rng, &[Kind::I8, Kind::I8, Kind::U8, Kind::I16]), form(rng, BYTES)];
        let can_be_wide = forms[0] == Centred { kind: Kind::I16, zero: 0 };
        let sums = if can_be_wide && rng.u8(..4) > 0 { Sums::Wide } else { Sums::Narrow };
        let narrowing = (rng.u8(..3) > 0).then(|| narrowing(rng, &[forms[0].kind]));
        let near = Data::Near(pick(rng, &[20, 64, 70]), pick(rng, &[9, 50, 9999]));
        Case { geometry, forms, sums, narrowing, data: pick(rng, &[Data::Any, near, near]) }
    }

    /// A finish, and what it makes of each of `sums`.
    fn finish(&self, rng: &mut Rng, sums: &[i64]) -> (Finish, Vec<i64>) {
        let (columns, is_wide) = (self.geometry.output_channels, self.sums == Sums::Wide);
        let wrap = |sum: i64| if is_wide { sum } else { Kind::I32.wrap(sum) };
        let Some(narrowing) = self.narrowing else {
            return (
                Finish::plain(&self.geometry, self.forms[0].kind, self.sums),
                sums.iter().copied().map(wrap).collect(),
            );
        };
        let least_shift = if rng.u8(..8) == 0 { 30 } else { 36 };
        let mut column = || {
            let shift = rng.u32(least_shift..42);
            (rng.i64(-9999..9999), scaling(rng, shift))
        };
        let each: Vec<_> = (0..columns).map(|_| column()).collect();
        let results = sums.iter().zip(each.iter().cycle());
        let results = results.map(|(sum, (bias, by))| narrowing.apply(by.apply(wrap(sum + bias))));
        (
            Finish::new(&self.geometry, self.forms[0].kind, self.sums, &each, narrowing),
            results.collect(),
        )
    }

    fn operand(&self, rng: &mut Rng, side: usize, shape: [usize; 4]) -> Vec<i64> {
        let (kind, count) = (self.forms[side].kind, shape.iter().product());
        let ([low, high], zero) = (kind.range(), i64::from(self.forms[side].zero));
        let element = |_| match self.data {
            Data::Least => low,
            Data::Near(far, odds) if side == 0 && rng.usize(..odds) > 0 => {
                (zero + rng.i64(-far..=far)).clamp(low, high)
            }
            _ => value(rng, kind),
        };
        (0..count).map(element).collect()
    }

    /// Checks it on every set, and gives the methods that were used.
    fn check(&self, rng: &mut Rng, contexts: &[Context]) -> Vec<Method> {
        let (geometry, [input_form, form]) = (&self.geometry, self.forms);
        let shape @ [height, width, depth, columns] = geometry.filter_shape();
        let (input, filter) =
            (self.operand(rng, 0, geometry.input_shape()), self.operand(rng, 1, shape));
        let hwio = [width * depth * columns, depth * columns, columns, 1];
        let strides = pick(rng, &[hwio, [width * depth, depth, 1, height * width * depth]]);
        let sum = |[image, y, x, column]: [usize; 4]| -> i64 {
            let term = |[down, across]: [usize; 2]| {
                let (y, x) =
                    (geometry.height.position(y, down), geometry.width.position(x, across));
                (y < geometry.height.input && x < geometry.width.input).then_some(())?;
                let pixel = (image * geometry.height.input + y) * geometry.width.input + x;
                let first =
                    pixel * geometry.input_channels + column / (columns / geometry.groups) * depth;
                let weights =
                    filter[down * strides[0] + across * strides[1] + column * strides[3]..].iter();
                let pairs = input[first..][..depth].iter().zip(weights.step_by(strides[2]));
                Some(
                    pairs
                        .map(|(x, w)| (x - i64::from(input_form.zero)) * (w - i64::from(form.zero)))
                        .sum::<i64>(),
                )
            };
            indices([height, width]).filter_map(term).sum()
        };
        let (finish, expected) =
            self.finish(rng, &Vec::from_iter(indices(geometry.output_shape()).map(sum)));
        let (input, data) = (stored(input_form.kind, &input), &*stored(form.kind, &filter));
        let check = |kernels: &'static Kernels| {
            let (context, layout) = (
                &contexts[rng.usize(..contexts.len())],
                Layout::choose(kernels, geometry, self.forms, &finish),
            );
            let packed = PackedFilter::pack(
                context,
                kernels,
                layout,
                &Weights { data, form, shape, strides },
            );
            let mut output = blank(finish.kind(), &expected);
            conv2d(context, geometry, (&input, input_form), &packed, &finish, &mut output);
            assert_equal(finish.kind(), &output, &expected, &(kernels.name(), context, self));
            Method::choose(geometry, input_form, &packed)
        };
        all_kernels().map(check).collect()
    }
}

fn contexts() -> [Context; 2] {
    [1, 3].map(Context::with_threads)
}

/// Checks `count` cases, and that they use this method.
#[track_caller]
fn check_cases(count: u64, method: Method, case: impl Fn(&mut Rng) -> Case) {
    let (contexts, mut methods) = (contexts(), BTreeSet::new());
    for seed in 0..count {
        let rng = &mut Rng::with_seed(seed);
        methods.extend(case(rng).check(rng, &contexts).into_iter().map(|used| used == method));
    }
    assert!(methods.contains(&true), "no case used {method:?}");
}

fn image(rng: &mut Rng, [input_channels, output_channels, groups]: [usize; 3]) -> ConvGeometry {
    let (batch, height, width) = (rng.usize(1..3), axis(rng), axis(rng));
    ConvGeometry { batch, height, width, input_channels, output_channels, groups }
}

fn three_by_three(
    [height, width]: [usize; 2],
    [input_channels, output_channels]: [usize; 2],
) -> ConvGeometry {
    let along = |input| WindowAxis { input, window: 3, stride: 1, dilation: 1, padding: [1, 1] };
    ConvGeometry {
        batch: 1,
        height: along(height),
        width: along(width),
        input_channels,
        output_channels,
        groups: 1,
    }
}

#[test]
fn matrices_of_every_size_around_a_tile() {
    check_cases(150, Method::Direct, |rng| {
        let depth = pick(rng, &[1, 2, 3, 7, 16, 33, 70, 600]);
        let shape = [pick(rng, &[1, 2, 3, 4, 5, 6, 13, 20, 140]), depth, rng.usize(1..80)];
        Case::random(rng, matrix_geometry(shape))
    });
}

#[test]
fn convolutions_with_any_window_and_groups() {
    check_cases(150, Method::Direct, |rng| {
        let groups = pick(rng, &[1, 1, 2, 3]);
        let channels = [groups * pick(rng, &[1, 3, 8, 19]), groups * rng.usize(2..20), groups];
        let geometry = image(rng, channels);
        Case::random(rng, geometry)
    });
}

#[test]
fn depthwise_convolutions() {
    check_cases(200, Method::Depthwise, |rng| {
        let channels = pick(rng, &[2, 7, 8, 16, 24, 32, 70]);
        let geometry = image(rng, [channels; 3]);
        Case::random(rng, geometry)
    });
    check_cases(80, Method::Depthwise, |rng| {
        let (channels, stride) = (pick(rng, &[16, 24, 40, 64, 70, 144]), rng.usize(1..3));
        let mut geometry = image(rng, [channels; 3]);
        for axis in [&mut geometry.height, &mut geometry.width] {
            *axis = WindowAxis { window: 3, dilation: 1, stride, ..*axis };
        }
        let forms = [
            form(rng, BYTES),
            pick(
                rng,
                &[Centred { kind: Kind::I8, zero: 0 }, Centred { kind: Kind::U8, zero: 128 }],
            ),
        ];
        let narrowing = Some(narrowing(rng, BYTES));
        Case { geometry, forms, sums: Sums::Narrow, narrowing, data: Data::Any }
    });
    check_cases(2, Method::Depthwise, |rng| {
        Case::random(rng, ConvGeometry { groups: 40, ..three_by_three([50, 130], [40, 40]) })
    });
}

#[test]
fn winograd_gives_the_same_sums() {
    check_cases(16, Method::Winograd, |rng| {
        let sizes = pick(rng, &[[7, 7], [8, 11], [16, 15], [3, 270], [34, 36]]);
        let channels = [
            pick(rng, &[32, 64, 160]).min(40_000 / sizes[0] / sizes[1] / 32 * 32),
            rng.usize(17..40),
        ];
        let mut geometry =
            ConvGeometry { batch: rng.usize(1..3), ..three_by_three(sizes, channels) };
        geometry.width.padding = [rng.usize(..3), rng.usize(..3)];
        let forms = [form(rng, BYTES), Centred { kind: Kind::I8, zero: 0 }];
        let narrowing = rng.bool().then(|| narrowing(rng, BYTES));
        Case { geometry, forms, sums: Sums::Narrow, narrowing, data: Data::Any }
    });
}

#[test]
fn nothing_saturates_at_the_ends_of_the_ranges() {
    let signed = |zero| Centred { kind: Kind::I8, zero };
    let extreme =
        |geometry, forms, sums| Case { geometry, forms, sums, narrowing: None, data: Data::Least };
    for zero in [-128, 0, 127] {
        let geometry = three_by_three([8, 8], [320, 32]);
        check_cases(1, Method::Winograd, |_| {
            extreme(geometry, [signed(zero), signed(0)], Sums::Narrow)
        });
        let (geometry, short) =
            (matrix_geometry([14, 3000, 9]), Centred { kind: Kind::I16, zero: 0 });
        check_cases(1, Method::Direct, |_| {
            extreme(geometry, [signed(127), signed(zero)], Sums::Narrow)
        });
        check_cases(1, Method::Direct, |_| extreme(geometry, [short, signed(zero)], Sums::Wide));
    }
}

#[test]
fn batches_of_matrices() {
    let contexts = contexts();
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let shape @ [outer, inner, depth, columns] =
            [rng.usize(1..3), rng.usize(1..3), rng.usize(1..70), rng.usize(1..70)];
        let rows = pick(rng, &[1, 7, 30, 150]);
        let case = Case::random(rng, matrix_geometry([outer * inner * rows, depth, columns]));
        let [left_form, form] = case.forms;
        let (left, right) =
            (case.operand(rng, 0, [outer, inner, rows, depth]), case.operand(rng, 1, shape));
        let [down, across] = pick(rng, &[[columns, 1], [1, depth]]);
        let strides = [depth * columns, outer * depth * columns, down, across];
        let sum = |[a, b, row, column]: [usize; 4]| -> i64 {
            let term = |k: usize| {
                let x =
                    left[((a * inner + b) * rows + row) * depth + k] - i64::from(left_form.zero);
                x * (right[a * strides[0] + b * strides[1] + k * down + column * across]
                    - i64::from(form.zero))
            };
            (0..depth).map(term).sum()
        };
        let (finish, expected) =
            case.finish(rng, &Vec::from_iter(indices([outer, inner, rows, columns]).map(sum)));
        let (left, data) = (stored(left_form.kind, &left), &*stored(form.kind, &right));
        for (kernels, context) in
            all_kernels().flat_map(|kernels| contexts.iter().map(move |context| (kernels, context)))
        {
            let mut output = blank(finish.kind(), &expected);
            batch_matmul(
                context,
                kernels,
                (&left, left_form),
                &Weights { data, form, shape, strides },
                &finish,
                &mut output,
            );
            assert_equal(finish.kind(), &output, &expected, &(kernels.name(), &case));
        }
    }
}

#[test]
fn bytes_at_the_limit_of_a_short_sum_are_exact() {
    let (context, geometry) = (Context::with_threads(1), matrix_geometry([100, 64, 16]));
    let forms @ [input, form] =
        [Centred { kind: Kind::U8, zero: 0 }, Centred { kind: Kind::I8, zero: 0 }];
    // With the last, the vectors that are sampled hold none of the many outliers.
    let inputs: [fn(usize) -> i64; 5] = [
        |_| 64,
        |at| 64 + i64::from(at % 1000 == 0),
        |_| 128,
        |at| 128 + i64::from(at % 1000 == 0),
        |at| if at / 32 % 9 == 0 { 1 } else { 255 },
    ];
    for (kernels, element) in all_kernels().flat_map(|kernels| inputs.map(|input| (kernels, input)))
    {
        let finish = Finish::plain(&geometry, Kind::U8, Sums::Narrow);
        let weights = Weights { data: &[0x80], form, shape: [1, 1, 64, 16], strides: [0; 4] };
        let packed = PackedFilter::pack(
            &context,
            kernels,
            Layout::choose(kernels, &geometry, forms, &finish),
            &weights,
        );
        let rows: Vec<i64> = (0..6400).map(element).collect();
        let expected: Vec<i64> =
            rows.chunks(64).flat_map(|row| [-128 * row.iter().sum::<i64>(); 16]).collect();
        let mut output = blank(Kind::I32, &expected);
        conv2d(
            &context,
            &geometry,
            (&stored(Kind::U8, &rows), input),
            &packed,
            &finish,
            &mut output,
        );
        assert_equal(Kind::I32, &output, &expected, &kernels.name());
    }
}

/// With no input, each sum is its bias, so these can be just where the result changes.
#[test]
fn floats_round_as_integers_do_at_every_step() {
    const COLUMNS: usize = 600;
    let (context, geometry) = (Context::with_threads(1), matrix_geometry([3, 1, COLUMNS]));
    let (form, mut in_floats) = (Centred { kind: Kind::I8, zero: 0 }, 0);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (shift, to) = (rng.u32(31..49), narrowing(rng, BYTES));
        let by = scaling(rng, shift);
        let mut column = |index: usize| match index {
            0 => (1 << 30, Scaling { shift: 59, offsets: [1 << 58; 2], multiplier: 1 << 30 }),
            1 if shift > 33 => (pick(rng, &[-1, 1]) * rng.i64(1 << 24..1 << 31), by),
            _ => (((rng.i64(-260..260) << shift) - by.offsets[1]) / by.multiplier, by),
        };
        let each = Vec::from_iter((0..COLUMNS).map(&mut column));
        let finish = Finish::new(&geometry, Kind::I8, Sums::Narrow, &each, to);
        in_floats += usize::from(finish.floats().is_some());
        let row = |sum: i64| each.iter().map(move |(bias, by)| to.apply(by.apply(bias + sum)));
        let (input, expected) =
            (stored(Kind::I8, &[-1, 0, 1]), Vec::from_iter((-1..=1).flat_map(row)));
        for kernels in all_kernels() {
            let weights = Weights { data: &[1], form, shape: [1, 1, 1, COLUMNS], strides: [0; 4] };
            let layout = Layout::choose(kernels, &geometry, [form; 2], &finish);
            let packed = PackedFilter::pack(&context, kernels, layout, &weights);
            let mut output = blank(to.kind, &expected);
            conv2d(&context, &geometry, (&input, form), &packed, &finish, &mut output);
            assert_equal(to.kind, &output, &expected, &(kernels.name(), by, to));
        }
    }
    assert!(in_floats > 220, "only {in_floats} were in floats");
}
