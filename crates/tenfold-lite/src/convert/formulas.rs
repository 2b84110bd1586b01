//! Spells the ops that have no builtin in ops that have one.

use tenfold_ir::{DType, Values};
use tenfold_tf::ops::{Mean, Prod};
use tenfold_tf::term::{Term, Terms};

use super::node::{Node, call, narrowed, vector};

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
        "Gather" => call("GatherV2", &[x, n.x(1), b.int(0)]),
        "Concat" => call("ConcatV2", &[&n.terms()[1..], &[x]].concat()),
        "OnesLike" => x.shape().fill(x.scalar_like(1)),
        "ClipByValue" => call("Minimum", &[x, n.x(2)]).maximum(n.x(1)),
        "Square" | "Abs" if n.ty(0).dtype()?.is_signed() => {
            if n.name == "Square" {
                x * x
            } else {
                x.maximum(-x)
            }
        }
        "AddN" => n.terms().into_iter().reduce(|sum, term| sum + term)?,
        "TensorScatterAdd" => x + call("ScatterNd", &[narrowed(n.x(1)), n.x(2), x.shape()]),
        "TensorScatterUpdate" => scatter_update(n)?,
        _ if n.ty(0).dtype() != Some(DType::F32) => return None,
        "Reciprocal" | "Inv" => 1 / x,
        "Log1p" => call("Log", &[x + 1]),
        "Expm1" => x.exp() - 1,
        "Rint" => call("Round", &[x]),
        "Tan" => call("Sin", &[x]) / call("Cos", &[x]),
        "IsNan" => x.ne(x),
        "IsInf" => x.abs().eq(number(f64::INFINITY)),
        "IsFinite" => x.abs().lt(number(f64::INFINITY)),
        "Softplus" => call("Relu", &[x]) + call("Log", &[(-x.abs()).exp() + 1]),
        "Softsign" => x / (x.abs() + 1),
        "Selu" => {
            let below = call("Elu", &[x]) * number(SELU_ALPHA);
            x.gt(number(0.0)).select(x, below) * number(SELU_SCALE)
        }
        "DivNoNan" => n.x(1).eq(number(0.0)).select(number(0.0), x / n.x(1)),
        "MulNoNan" => n.x(1).eq(number(0.0)).select(number(0.0), x * n.x(1)),
        "L2Loss" => call("Sum", &[x.square().flatten(), b.int(0)]) * number(0.5),
        _ => return None,
    })
}

/// The builtin scatter adds, so each update that a later one overwrites is made zero first.
fn scatter_update<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let (b, x, indices, updates) = (n.b, n.x(0), narrowed(n.x(1)), n.x(2));
    (n.rank(1)? == 2).then_some(())?;
    let places = indices.dim(0).range();
    let is_same = call("All", &[indices.expand_dims(1).eq(indices.expand_dims(0)), b.int(2)]);
    let is_later = places.expand_dims(0).gt(places.expand_dims(1));
    let is_lost = call("Any", &[is_same.and(is_later), b.int(1)]);
    let is_lost = (1..n.rank(2)?).fold(is_lost, |mask, _| mask.expand_dims(-1));
    let scattered = |values| call("ScatterNd", &[indices, values, x.shape()]);
    let is_written = scattered(updates.shape().fill(b.int(1))).gt(b.int(0));
    Some(is_written.select(scattered(is_lost.select(x.scalar_like(0), updates)), x))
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
        (mean, call("SquaredDifference", &[x, mean]).op::<Mean>(&[axes], keep))
    } else {
        (aligned(3), aligned(4))
    };
    let scale = (variance + x.scalar_like(n.attr::<f64>("epsilon")?)).rsqrt() * aligned(1);
    let y = ((x - mean) * scale + aligned(2)).finish().ok()?;
    Some(n.results.iter().map(|_| y).collect())
}
