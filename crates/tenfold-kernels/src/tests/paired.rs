use super::*;
use crate::{MatrixView, PackedMatrix, matmul};

fn product(
    context: &Context,
    a: &[f32],
    b: &[f32],
    [rows, depth, columns]: [usize; 3],
) -> Vec<f32> {
    let packed =
        PackedMatrix::pack(context, MatrixView::row_major(b, depth, columns), None, &|_| {});
    let (a, mut output) = (MatrixView::row_major(a, rows, depth), vec![f32::NAN; rows * columns]);
    matmul(context, a, &packed, &Epilogue::default(), &mut output, columns);
    output
}

/// The product with and without pairing, on every instruction set.
fn both_ways(a: &[f32], b: &[f32], sizes: [usize; 3]) -> Vec<[Vec<f32>; 2]> {
    let pool = Arc::new(ThreadPool::new(1));
    let context = |isa, pairs| pairing(Context::new(isa, pool.clone()), pairs);
    isas()
        .into_iter()
        .map(|isa| [true, false].map(|pairs| product(&context(isa, pairs), a, b, sizes)))
        .collect()
}

const ROWS: usize = 34;
const DEPTH: usize = 320;
const COLUMNS: usize = 128;
const SIZES: [usize; 3] = [ROWS, DEPTH, COLUMNS];

#[test]
fn rounding_is_as_small_as_an_ordinary_sums_at_any_scale() {
    let rng = &mut Rng::with_seed(1);
    let mut scales =
        |len, bits: i32| Vec::from_iter((0..len).map(|_| 1.7_f32.powi(rng.i32(-bits..=bits))));
    let (rows, depths, columns) = (scales(ROWS, 30), scales(DEPTH, 5), scales(COLUMNS, 30));
    let (mut a, mut b) = (random(rng, ROWS * DEPTH), random(rng, DEPTH * COLUMNS));
    for (at, value) in a.iter_mut().enumerate() {
        let outlier = if at % 97 == 0 { 100.0 } else { 1.0 };
        *value = value.max(0.0) * outlier * rows[at / DEPTH] / depths[at % DEPTH];
    }
    for (at, value) in b.iter_mut().enumerate() {
        *value *= depths[at / COLUMNS] * columns[at % COLUMNS];
    }
    for [paired, plain] in both_ways(&a, &b, SIZES) {
        assert_ne!(paired, plain, "the product was not paired");
        let [paired, plain] = [paired, plain].map(|result| {
            let error = |(at, &found): (usize, &f32)| {
                let (i, j) = (at / COLUMNS, at % COLUMNS);
                let terms =
                    (0..DEPTH).map(|k| f64::from(a[i * DEPTH + k]) * f64::from(b[k * COLUMNS + j]));
                (f64::from(found) - terms.sum::<f64>()).abs() / f64::from(rows[i] * columns[j])
            };
            result.iter().enumerate().map(error).fold(0.0, f64::max)
        });
        assert!(paired < 3.0 * plain, "errors of {paired} and {plain}");
    }
}

#[test]
fn zeros_and_small_integers_stay_exact() {
    let rng = &mut Rng::with_seed(2);
    let mut integers = |len| Vec::from_iter((0..len).map(|_| rng.i8(-20..20) as f32));
    let (mut a, mut b) = (integers(ROWS * DEPTH), integers(DEPTH * COLUMNS));
    a[..DEPTH].fill(0.0);
    b[..COLUMNS].fill(0.0);
    b.iter_mut().step_by(COLUMNS).for_each(|value| *value = 0.0);
    for [paired, plain] in both_ways(&a, &b, SIZES) {
        assert_eq!(paired, plain);
    }
}

#[test]
fn what_cannot_be_scaled_is_multiplied_plainly() {
    let rng = &mut Rng::with_seed(3);
    let (a, b) = (random(rng, ROWS * DEPTH), random(rng, DEPTH * COLUMNS));
    let changed = |values: &[f32], change: &dyn Fn(usize, f32) -> f32| {
        Vec::from_iter(values.iter().enumerate().map(|(at, &value)| change(at, value)))
    };
    let last = |special: f32| move |at, value| if at == ROWS * DEPTH - 1 { special } else { value };
    let band =
        |at: usize, value| if (at / COLUMNS).abs_diff(at % COLUMNS) < 9 { value } else { 0.0 };
    let cases = [
        (changed(&a, &last(f32::INFINITY)), b.clone()),
        (changed(&a, &last(f32::NAN)), b.clone()),
        (changed(&a, &|_, value| value * 1e-25), b.clone()),
        (changed(&a, &|_, value| value * 1e25), b.clone()),
        (a.clone(), changed(&b, &last(f32::NEG_INFINITY))),
        (a.clone(), changed(&b, &band)),
    ];
    for (case, (a, b)) in cases.iter().enumerate() {
        for [paired, plain] in both_ways(a, b, SIZES) {
            let plain: Vec<f64> = plain.into_iter().map(f64::from).collect();
            assert_close(&paired, &plain, 0.0, case);
        }
    }
}
