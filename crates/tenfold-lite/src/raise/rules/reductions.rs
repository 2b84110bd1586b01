//! Reductions, and the normalisations that are built on them.

use super::prelude::*;
use crate::raise::integer::{rescale_by, tables};

pub(super) const RULES: Rules = &[
    ("sum", One(|n| total(n, "Sum"))),
    ("mean", One(|n| total(n, "Mean"))),
    ("reduce_prod", One(product)),
    ("reduce_max", One(|n| reduce(n, "Max", n.x(0)))),
    ("reduce_min", One(|n| reduce(n, "Min", n.x(0)))),
    ("reduce_all", One(|n| reduce(n, "All", n.x(0)))),
    ("reduce_any", One(|n| reduce(n, "Any", n.x(0)))),
    ("arg_max", Many(|n| n.tf("ArgMax", &[n.x(0), n.x(1).scalar()], attributes!()))),
    ("arg_min", Many(|n| n.tf("ArgMin", &[n.x(0), n.x(1).scalar()], attributes!()))),
    (
        "cumsum",
        Many(|n| n.tf("Cumsum", &[n.x(0), n.x(1).scalar()], n.same(&["exclusive", "reverse"])?)),
    ),
    ("topk_v2", Many(|n| n.tf("TopKV2", &[n.x(0), n.x(1).scalar()], attributes!()))),
    ("segment_sum", Same("SegmentSum", &[])),
    ("unsorted_segment_sum", Many(|n| segments(n, "UnsortedSegmentSum"))),
    ("unsorted_segment_prod", Many(|n| segments(n, "UnsortedSegmentProd"))),
    ("unsorted_segment_max", Many(|n| segments(n, "UnsortedSegmentMax"))),
    ("unsorted_segment_min", Many(|n| segments(n, "UnsortedSegmentMin"))),
    ("softmax", One(softmax)),
    ("log_softmax", One(log_softmax)),
    ("l2_normalization", One(l2_normalization)),
    (
        "local_response_normalization",
        Many(|n| {
            let options =
                n.same(&["bias", "alpha", "beta"])?.with("depth_radius", n.attr::<i64>("radius")?);
            n.tf("LRN", &[n.x(0)], options)
        }),
    ),
];

fn segments<'b>(n: &Node<'b>, name: &str) -> Result<Vec<Term<'b>>> {
    n.tf(name, &[n.x(0), n.x(1), n.x(2).scalar()], attributes!())
}

/// The constant axes, each once and counted from the first.
fn distinct_axes(n: &Node) -> Result<Vec<i32>> {
    let rank = n.rank(0)? as i64;
    let from_first = |axis: i64| if (-rank..0).contains(&axis) { axis + rank } else { axis } as i32;
    let mut axes: Vec<i32> = n.ints(1)?.into_iter().map(from_first).collect();
    axes.sort_unstable();
    axes.dedup();
    Ok(if rank == 0 { vec![] } else { axes })
}

fn reduce<'b>(n: &Node<'b>, name: &str, x: Term<'b>) -> Result<Term<'b>> {
    let is_constant = n.operand(1).is_some_and(|axes| n.source().constant(axes).is_some());
    let axes = match is_constant && x.ty().shape().rank().is_some() {
        true => n.b.ints(&distinct_axes(n)?),
        false => n.x(1),
    };
    Ok(x.tf_with(name, &[axes], n.same(&["keep_dims"])?))
}

fn total<'b>(n: &Node<'b>, name: &str) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        return reduce(n, name, n.x(0));
    }
    let (sums, to) = (reduce(n, "Sum", n.centred(0)?)?, n.target()?);
    let factor = Factor::new(f64::from(n.affine(0)?.scale) / f64::from(to.scale));
    if name == "Sum" {
        return Ok(requantize(sums, &[factor], Rounding::Twice, to));
    }
    // The multiplier takes the division, after it is scaled up so as to keep its bits.
    let count = (n.x(0).size() / sums.size().at_least(1)).at_least(1).cast(DType::I64);
    let spare = (count.bit_length() - 1).at_most(31 + factor.exponent);
    let multiplier = count.like(factor.multiplier).shift_left(spare) / count;
    Ok(to.store(rescale_by(sums, multiplier, factor.exponent - spare)))
}

/// The kernel scales the product after each factor, so the steps are written out.
fn product<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    const MOST_FACTORS: usize = 4096;
    if !n.is_quantized(0) {
        return reduce(n, "Prod", n.x(0));
    }
    let (axes, rank, to) = (distinct_axes(n)?, n.rank(0)? as i32, n.target()?);
    let count: tenfold_ir::Dim =
        axes.iter().map(|&axis| n.ty(0).shape().dim(axis as usize)).product();
    let count = count.get().filter(|count| (1..=MOST_FACTORS).contains(count));
    let count = count
        .ok_or_else(|| error!("needs a known number of quantized factors, up to {MOST_FACTORS}"))?;
    let order = (0..rank).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied());
    let factors = n
        .centred(0)?
        .transposed(&Vec::from_iter(order))
        .cast(DType::I64)
        .reshaped(&[-1, count as i32]);
    let root = f64::from(to.scale).powf(1.0 / count as f64);
    let scale = [Factor::new(f64::from(n.affine(0)?.scale) / root)];
    let step = |product, index| rescale(product * factors.column(index), &scale, Rounding::Short);
    let result =
        requantize((1..count as i32).fold(factors.column(0), step), &scale, Rounding::Short, to);
    Ok(result.reshape(reduce(n, "Max", n.x(0))?.shape()))
}

/// The bits of fraction in a quantized exponential.
const EXP_BITS: i32 = 24;

/// How many steps each element is below the largest of its row.
fn drops<'b>(n: &Node<'b>) -> Result<(Term<'b>, (i32, i32))> {
    let (x, (low, high)) = (n.x(0).cast(DType::I32), n.affine(0)?.range);
    // With the bound, a back end can tell that every drop is in a table.
    Ok(((x.along("Max", &[-1], true) - x).at_least(0), (0, high.saturating_sub(low))))
}

fn exponentials<'b>(n: &Node<'b>, beta: f32) -> Result<Term<'b>> {
    let ((drops, range), step) =
        (drops(n)?, f64::from(n.affine(0)?.scale) * f64::from(beta.max(0.0)));
    let entry = |drop| ((-step * f64::from(drop)).exp() * f64::from(1 << EXP_BITS)).round() as i32;
    Ok(tables::lookup(drops, range, DType::I32, entry)?.cast(DType::I64))
}

fn softmax<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let (x, beta) = (n.x(0), n.attr::<f32>("beta")?);
    if !n.is_quantized(0) {
        return Ok(if beta == 1.0 { x } else { x.times(beta) }.tf("Softmax", &[]));
    }
    if x.dtype() == Some(DType::I16) {
        return softmax_16(n, beta);
    }
    // The result spans its whole type, whatever scale the file gives it.
    let (terms, to) = (exponentials(n, beta)?, n.target()?);
    let shift = 60 - i64::from(to.dtype.bits().min(32));
    let reciprocal = terms.like(1_i64 << 60) / terms.along("Sum", &[-1], true);
    let shares = (terms * reciprocal).plus(1_i64 << (shift - 1)).shift_right(terms.like(shift));
    Ok(Affine { zero: to.range.0, ..to }.store(shares))
}

/// The kernel takes both the exponential and the reciprocal from interpolated tables.
fn softmax_16<'b>(n: &Node<'b>, beta: f32) -> Result<Term<'b>> {
    const RANGE: (i32, i32) = (i16::MIN as i32, i16::MAX as i32);
    let span =
        |width: f32, zero| Affine { scale: width / 65535.0, zero, range: RANGE, dtype: DType::I16 };
    let exp = tables::interpolated(span(10.0, RANGE.1), span(2.0, 0), f32::exp);
    let factor = Factor::new(f64::from(n.affine(0)?.scale * beta) / (10.0 / 65535.0));
    let entry =
        |drop: i32| exp(factor.times(-drop).saturating_add(RANGE.1).clamp(RANGE.0, RANGE.1));
    let (drops, range) = drops(n)?;
    let terms = tables::lookup(drops, range, DType::I16, entry)?.cast(DType::I64);
    let sums = terms.along("Sum", &[-1], true);
    let bits = sums.bit_length();
    let fraction = (sums.shift_left(31 - bits) + (1 << 13)).shift_right(sums.like(14)) - (3 << 15);
    let reciprocal = tables::interpolated(span(1.0, RANGE.0), span(2.0, 0), |x| 1.0 / (1.0 + x));
    let reciprocal =
        tables::lookup(fraction.clamp(RANGE), RANGE, DType::I16, reciprocal)?.cast(DType::I64);
    let shares = (terms * reciprocal + sums.like(1).shift_left(bits - 2)).shift_right(bits - 1);
    Ok(shares.clamp((0, RANGE.1)).cast(DType::I16))
}

fn log_softmax<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    const BITS: i32 = 16;
    if !n.is_quantized(0) {
        return Ok(n.x(0).tf("LogSoftmax", &[]));
    }
    let (to, unit) = (n.target()?, f64::from(1 << BITS));
    let sums = exponentials(n, 1.0)?.along("Sum", &[-1], true).cast(DType::F64);
    let logs = sums.times(0.5_f64.powi(EXP_BITS)).tf("Log", &[]).times(unit / f64::from(to.scale));
    let step = unit * f64::from(n.affine(0)?.scale) / f64::from(to.scale);
    let fine =
        -(drops(n)?.0.cast(DType::I64).times(step.round() as i64) + logs.round_to(DType::I64));
    Ok(to.store(fine.divide_rounding(fine.like(1 << BITS))))
}

fn l2_normalization<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        let x = n.x(0);
        return Ok(x.tf("RealDiv", &[x.square().along("Sum", &[-1], true).sqrt().at_least(1e-6)]));
    }
    let (x, to) = (n.centred(0)?.cast(DType::I64), n.target()?);
    let (multiplier, exponent) = inverse_root(x.square().along("Sum", &[-1], true));
    Ok(to.store(rescale_by(x * 128, multiplier, exponent)))
}

/// The multiplier and exponent of `1 / sqrt(x)`, for the few integers `x` that sum up rows.
pub(super) fn inverse_root(x: Term) -> (Term, Term) {
    let x = x.at_least(1);
    let exponent = (1 - x.bit_length()) / 2;
    let unit = x.like(1).shift_left(31 - exponent).cast(DType::F64);
    ((unit * x.cast(DType::F64).rsqrt()).round_to(DType::I64).at_most(i32::MAX), exponent)
}
