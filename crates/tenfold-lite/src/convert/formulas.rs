//! Spells the ops that have no builtin in ops that have one.

use rustc_hash::FxHashMap;
use tenfold_ir::{DType, List, Values};
use tenfold_tf::ops::{Mean, Prod};

use super::axes::{lengths, narrowed, packed, saturated, vector, with_length};
use super::node::{Node, number};
use crate::raise::formulas::{Formulas, Term, Terms, attributes, finish_all};

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

pub(super) fn expand<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let (b, x) = (n.b, n.b.term(*n.operands.first()?));
    let number = |value: f64| x.scalar_like(value);
    Some(match n.name {
        "Size" => {
            let size = x.shape().op::<Prod>(&[b.int(0)], |op| op);
            size.cast(n.result().element().clone())
        }
        "Gather" => x.tf("GatherV2", &[n.x(1), b.int(0)]),
        "Concat" => n.x(1).tf("ConcatV2", &[&n.terms()[2..], &[x]].concat()),
        "OnesLike" => x.shape().fill(x.scalar_like(1)),
        "ClipByValue" => x.tf("Minimum", &[n.x(2)]).maximum(n.x(1)),
        "Square" | "Abs" if n.ty(0).dtype()?.is_signed() => {
            if n.name == "Square" {
                x * x
            } else {
                x.maximum(-x)
            }
        }
        "AddN" => n.terms().into_iter().reduce(|sum, term| sum + term)?,
        "Relu" if n.ty(0).dtype()?.is_integer() => x.at_least(0),
        "Invert" if n.ty(0).dtype()?.is_signed() => -1 - x,
        "ToBool" if n.rank(0)? == 0 && n.ty(0).dtype()? != DType::String => x.cast(DType::Bool),
        "Mod" | "TruncateMod" => match n.ty(0).dtype()? {
            DType::F32 | DType::I64 => truncated_remainder(x, n.x(1)),
            dtype => dtype.is_integer().then(|| x - x / n.x(1) * n.x(1))?,
        },
        "InvertPermutation" if n.ty(0).dtype()? == DType::I32 => {
            x.expand_dims(1).tf("ScatterNd", &[x.length(0).range(), x.shape()])
        }
        // Its own builtin fails on a segment that is empty.
        "SegmentSum" => {
            let count = narrowed(n.x(1)).after(b.int(-1)).along("Max", &[0], false) + 1;
            x.tf("UnsortedSegmentSum", &[n.x(1), count])
        }
        "XlaDynamicSlice" => dynamic_slice(n)?,
        "_ResizeBuffer" => resized_buffer(n)?,
        "DynamicStitch" | "ParallelDynamicStitch" => stitch(n)?,
        "RandomUniformInt" => random_integers(n)?,
        "MatrixDiagV2" | "MatrixDiagV3" => diagonal_matrix(n)?,
        "MatrixSetDiagV2" | "MatrixSetDiagV3" if n.ints(2)? == [0] => {
            x.tf("MatrixSetDiag", &[n.x(1)])
        }
        "ResizeBilinear" if n.ty(0).dtype()? != DType::F32 => {
            n.again(&[x.cast(DType::F32), n.x(1)], |op| op)
        }
        _ if n.ty(0).dtype() != Some(DType::F32) => return None,
        "RFFT" if n.ints(1)?.iter().all(|length| length.count_ones() == 1) => {
            let y = x.expand_dims(-2).tf("RFFT2D", &[n.x(1).after(b.int(1))]);
            y.tf_with("Squeeze", &[], attributes!(squeeze_dims = List::from([-2_i64])))
        }
        "Reciprocal" | "Inv" => 1 / x,
        "Log1p" => (x + 1).tf("Log", &[]),
        "Expm1" => x.exp() - 1,
        "Rint" => x.tf("Round", &[]),
        "Tan" => x.tf("Sin", &[]) / x.tf("Cos", &[]),
        "IsNan" => x.ne(x),
        "IsInf" => x.abs().eq(number(f64::INFINITY)),
        "IsFinite" => x.abs().lt(number(f64::INFINITY)),
        "Softplus" => x.tf("Relu", &[]) + ((-x.abs()).exp() + 1).tf("Log", &[]),
        "Softsign" => x / (x.abs() + 1),
        "Selu" => {
            let below = x.tf("Elu", &[]) * number(SELU_ALPHA);
            x.gt(number(0.0)).select(x, below) * number(SELU_SCALE)
        }
        "DivNoNan" => n.x(1).eq(number(0.0)).select(number(0.0), x / n.x(1)),
        "MulNoNan" => n.x(1).eq(number(0.0)).select(number(0.0), x * n.x(1)),
        "TanhGrad" => n.x(1) * (1 - x * x),
        "SigmoidGrad" => n.x(1) * x * (1 - x),
        "SqrtGrad" => n.x(1) * number(0.5) / x,
        "RsqrtGrad" => n.x(1) * number(-0.5) * x * x * x,
        "ReluGrad" => n.x(1).gt(number(0.0)).select(x, number(0.0)),
        "BiasAddGrad" if n.text("data_format") == "NHWC" => {
            x.tf("Sum", &[vector(b, 0..n.rank(0)?.checked_sub(1)?)])
        }
        "L2Loss" => x.square().flatten().tf("Sum", &[b.int(0)]) * number(0.5),
        _ => return None,
    })
}

/// The remainder that has the sign of the dividend.
fn truncated_remainder<'b>(x: Term<'b>, y: Term<'b>) -> Term<'b> {
    let size = x.abs().tf("FloorMod", &[y.abs()]);
    x.is_negative().select(-size, size)
}

/// A square matrix with zeros beside its main diagonal.
fn diagonal_matrix<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let is_plain = n.ints(1)? == [0] && n.ints(2)? == [-1] && n.ints(3)? == [-1];
    (is_plain && number(n.b, n.operands[4])? == 0.0).then(|| n.x(0).tf("MatrixDiag", &[]))
}

fn dynamic_slice<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let (x, sizes) = (n.x(0), narrowed(n.x(2)));
    let starts = saturated(n.x(1)).at_least(0).tf("Minimum", &[packed(n.b, &lengths(x)) - sizes]);
    // LiteRT knows the shape of a gather before it runs, but not that of a slice at such a place.
    let rows = n.ty(0).shape().to_static().zip(n.ints(2)).filter(|(dims, sizes)| {
        !dims.is_empty() && dims.iter().zip(sizes).skip(1).all(|(&dim, &size)| dim as i64 == size)
    });
    n.rank(0).map(|_| match rows {
        Some(_) => x.take(sizes.column(0).range() + starts.column(0), 0),
        None => x.tf("Slice", &[starts, sizes]),
    })
}

/// A buffer cut or padded with zeros to a length.
fn resized_buffer<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let (x, length) = (n.x(0), narrowed(n.x(1)).scalar());
    n.rank(0).filter(|&rank| rank > 0)?;
    let more = with_length(x, 0, (length - x.length(0)).at_least(0)).fill(x.like(0));
    Some(x.concat(more).take(length.range(), 0))
}

/// With constant indices that name every row, this is a gather.
fn stitch<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let (count, mut places, mut rows) = (n.operands.len() / 2, Vec::new(), Vec::new());
    for at in 0..count {
        let (own, data) = (n.ints(at)?, n.x(count + at));
        let sizes = [&[n.b.int(own.len() as i32)], lengths(data).get(n.rank(at)?..)?].concat();
        n.rank(count + at).map(|_| rows.push(data.reshape(packed(n.b, &sizes))))?;
        places.extend(own);
    }
    let sources: FxHashMap<i64, usize> = places.iter().copied().zip(0..).collect();
    let order = (0..=*places.iter().max()?).map(|place| sources.get(&place).copied());
    let order = vector(n.b, order.collect::<Option<Vec<usize>>>()?);
    Some(rows.into_iter().reduce(Term::concat)?.take(order, 0))
}

/// Scaled floats are other numbers than a seed asks for, and even only over a short range.
fn random_integers<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    const MOST: i64 = 1 << 16;
    let is_unseeded = ["seed", "seed2"].iter().all(|name| n.attr::<i64>(name) == Some(0));
    let count = n.ints(2)?.first()?.checked_sub(*n.ints(1)?.first()?)?;
    (is_unseeded && (1..=MOST).contains(&count)).then_some(())?;
    let unit = n.x(0).tf_with("RandomUniform", &[], attributes!(dtype = DType::F32));
    Some(unit.times(count).cast(n.result().dtype()?).at_most(count - 1) + n.x(1))
}

/// `ShapeN` is a `Shape` for each operand.
pub(super) fn shapes(n: &Node) -> Option<Values> {
    let dtype = (n.name == "ShapeN").then(|| n.result().dtype())??;
    n.terms().into_iter().map(|x| x.shape().to(dtype).finish().ok()).collect()
}

/// The loss of each row, and its gradient. With known sizes, the op's lowering serves.
pub(super) fn cross_entropy(n: &Node) -> Option<Values> {
    let kind = n.name.strip_suffix("SoftmaxCrossEntropyWithLogits")?;
    let (logits, ty) = (n.x(0), n.ty(0));
    (ty.dtype()? == DType::F32 && n.rank(0)? == 2 && !ty.shape().is_static()).then_some(())?;
    let logs = logits.tf("LogSoftmax", &[]);
    let (labels, terms) = match kind {
        "Sparse" => {
            let is_label = narrowed(n.x(1)).expand_dims(1).eq(logits.length(1).range());
            (is_label.cast(DType::F32), is_label.select(logs, logs.like(0)))
        }
        _ => (n.x(1), n.x(1) * logs),
    };
    finish_all(vec![-terms.along("Sum", &[1], false), logits.tf("Softmax", &[]) - labels]).ok()
}

/// A batch normalisation that was not folded, of which only the first result is used.
pub(super) fn batch_norm(n: &Node) -> Option<Values> {
    let is_unused = |&result: &tenfold_ir::Value| n.b.module().uses(result).is_empty();
    let is_plain = n.name.starts_with("FusedBatchNorm") && n.operands.len() == 5;
    (is_plain && n.results[1..].iter().all(is_unused)).then_some(())?;
    let (x, rank) = (n.x(0), n.rank(0)?);
    let channels = if n.text("data_format").starts_with("NC") { 1 } else { rank - 1 };
    let aligned = |index| (channels + 1..rank).fold(n.x(index), |it, _| it.expand_dims(-1));
    let (mean, variance) = if n.is_set("is_training") {
        let axes = vector(n.b, (0..rank).filter(|&axis| axis != channels));
        let keep = |op: tenfold_ir::NewOp| op.attribute("keep_dims", true);
        let mean = x.op::<Mean>(&[axes], keep);
        (mean, x.tf("SquaredDifference", &[mean]).op::<Mean>(&[axes], keep))
    } else {
        (aligned(3), aligned(4))
    };
    let scale = (variance + x.scalar_like(n.attr::<f64>("epsilon")?)).rsqrt() * aligned(1);
    let y = ((x - mean) * scale + aligned(2)).finish().ok()?;
    Some(n.results.iter().map(|_| y).collect())
}
