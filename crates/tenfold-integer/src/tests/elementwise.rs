use tenfold_kernels::Context;

use super::*;
use crate::{Elementwise, Factor, Plane, Quantize, Rescale, Table, Tile};

/// Runs `op` on every set, as one row and as rows of 37 columns.
#[track_caller]
fn check(op: Elementwise, operands: [&[u8]; 2], to: Kind, expected: &[i64]) {
    for kernels in all_kernels() {
        for columns in [expected.len(), 37] {
            let (mut output, rows) = (blank(to, expected), expected.len() / columns);
            let stride = if rows == 1 { 0 } else { columns };
            let operands = operands.map(|operand| (operand.as_ptr(), stride));
            // SAFETY: all have an element for each that is expected.
            unsafe {
                op.run(
                    kernels,
                    &Tile { rows, columns, operands, result: (output.as_mut_ptr(), stride) },
                )
            };
            assert_equal(to, &output, &expected[..rows * columns], &(kernels.name(), op));
        }
    }
}

#[test]
fn rescaling_between_all_types() {
    const KINDS: &[Kind] = &[Kind::I8, Kind::U8, Kind::I16, Kind::I32];
    let mut made = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (mut from, shift) = (form(rng, KINDS), rng.u32(24..50));
        let factor = pick(rng, &[1, 1 << (30 - 8 * from.kind.width().min(3))]);
        from.zero = if from.kind == Kind::I32 { 0 } else { from.zero };
        let (by, to, zero) = (scaling(rng, shift), narrowing(rng, KINDS), i64::from(from.zero));
        let has_second = from.kind.width() == 1 && rng.bool();
        let second = Centred { kind: pick(rng, KINDS), zero: 9 };
        let inner = |x: i64, y: i64| (x - zero) * if has_second { y - 9 } else { factor };
        let (factor, range) = match has_second {
            true => (Factor::Operand(second), [-1 << 17, 1 << 17]),
            false => (Factor::Number(factor as i32), from.kind.range().map(|x| inner(x, 0))),
        };
        let Some(op) = Rescale::new((from, factor), range, by, to) else { continue };
        let bytes = if second.kind == Kind::U8 { Kind::U8 } else { Kind::I8 };
        let [x, y] = [from.kind, bytes].map(|kind| values(rng, kind, 111));
        let expected: Vec<i64> =
            x.iter().zip(&y).map(|(&x, &y)| to.apply(by.apply(inner(x, y)))).collect();
        let (x, y) = (stored(from.kind, &x), stored(second.kind, &y));
        check(Elementwise::Rescale(op), [&x, if has_second { &y } else { &x }], to.kind, &expected);
        made += 1;
    }
    assert!(made > 150, "only {made} fit the lanes");
}

/// `factor` as LiteRT's kernels round with it.
fn twice_rounded(factor: f64) -> Scaling {
    let shift = (30 - factor.log2().floor() as i32) as u32;
    let (half, first) = (1 << (shift - 1), if shift > 31 { 1 << 30 } else { 0 });
    Scaling {
        multiplier: (factor * 2_f64.powi(shift as i32)) as i64,
        offsets: [half - first, half + first],
        shift,
    }
}

#[test]
fn nearly_every_sum_of_bytes_has_a_plane() {
    let mut found = 0;
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (kind, sign) = (pick(rng, &[Kind::I8, Kind::U8]), pick(rng, &[1, -1]));
        let sides = [0.5, 0.1 + 0.4 * rng.f64()].map(|factor| {
            let range = [-255 << 20, 255 << 20];
            Rescale::new(
                (form(rng, &[kind]), Factor::Number(1 << 20)),
                range,
                twice_rounded(factor),
                Narrowing::to(Kind::I32),
            )
            .unwrap()
        });
        let (sums, by) = (
            Centred { kind: Kind::I32, zero: 0 },
            twice_rounded((1.0 + 2.0 * rng.f64()) / f64::from(1 << 20)),
        );
        let result =
            Rescale::new((sums, Factor::Number(1)), Kind::I32.range(), by, narrowing(rng, &[kind]))
                .unwrap();
        let Some(plane) = Plane::fit(sides, sign, result) else { continue };
        let [a, b] =
            [8, 0].map(|shift| Vec::from_iter((0..1 << 16).map(|pair| kind.wrap(pair >> shift))));
        let sum = |(&a, &b): (&i64, &i64)| {
            result.apply(sides[0].apply(a, 0) + sign * sides[1].apply(b, 0), 0)
        };
        let expected: Vec<i64> = a.iter().zip(&b).map(sum).collect();
        check(Elementwise::Plane(plane), [&stored(kind, &a), &stored(kind, &b)], kind, &expected);
        found += 1;
    }
    assert!(found >= 32, "only {found} of 40");
}

#[test]
fn floats_round_and_saturate() {
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e30, -0.0, 0.5_f32.next_down()];
    let floats: Vec<f32> = (-600..600).map(|step| step as f32 / 4.0).chain(special).collect();
    for (seed, kind) in (0..).zip([Kind::I8, Kind::U8, Kind::I16]) {
        let to = narrowing(&mut Rng::with_seed(seed), &[kind]);
        let expected: Vec<i64> =
            floats.iter().map(|x| to.apply((x.round() as i32).into())).collect();
        let op = Elementwise::Quantize(Quantize::new(0.5_f32.next_down(), false, to).unwrap());
        check(op, [bytemuck::cast_slice(&floats); 2], kind, &expected);
        let zeros = values(&mut Rng::with_seed(seed), kind, floats.len());
        let moved = |(x, zero): (&f32, &i64)| to.apply(i64::from(x.round() as i32) + zero);
        let expected = Vec::from_iter(floats.iter().zip(&zeros).map(moved));
        let op = Elementwise::Quantize(Quantize::new(0.5_f32.next_down(), true, to).unwrap());
        check(op, [bytemuck::cast_slice(&floats), &stored(Kind::I32, &zeros)], kind, &expected);
    }
}

#[test]
fn tables_clamp_their_indices() {
    let (context, rng) = (Context::with_threads(2), &mut Rng::with_seed(0));
    use Kind::{I8, I16, I32, U8};
    for (from, to) in [(I8, I32), (U8, I8), (I8, U8), (I16, I16), (I32, U8)] {
        let (entries, index) = (values(rng, to, 201), Centred { kind: from, zero: -9 });
        let indices: Vec<i64> = (0..40_003).map(|_| from.wrap(rng.i64(-300..300))).collect();
        let expected: Vec<i64> =
            indices.iter().map(|index| entries[(index + 9).clamp(0, 200) as usize]).collect();
        let table = Table::new(&stored(to, &entries), to.width(), index);
        for kernels in all_kernels() {
            let mut output = blank(to, &expected);
            table.look_up(&context, kernels, &stored(from, &indices), &mut output);
            assert_equal(to, &output, &expected, &(kernels.name(), index));
        }
    }
}
