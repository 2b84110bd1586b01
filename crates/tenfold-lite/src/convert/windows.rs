//! Brings convolutions and pools into the forms that their builtins have. All is exact.

use tenfold_ir::{List, Name, NewOp};

use super::axes::{pairs, transposed, vector};
use super::node::Node;
use crate::raise::formulas::{Formulas, Term, Terms};

const CONVOLUTIONS: &[&str] = &["Conv2D", "DepthwiseConv2dNative"];

fn has_channels_first(n: &Node) -> bool {
    matches!(n.text("data_format").as_str(), "NCHW" | "NCDHW")
}

fn with_padding(op: NewOp, padding: &'static str) -> NewOp {
    op.attribute("padding", Name::new_static(padding))
        .attribute("explicit_paddings", List::<i64>::default())
}

/// `x` with zeros before and after each axis.
fn padded<'b>(x: Term<'b>, edges: &[i64]) -> Term<'b> {
    x.tf("Pad", &[pairs(x.builder(), edges)])
}

/// What `SAME` adds before and after an axis, for a window of `span + 1` elements.
pub(super) fn same_edges(size: i64, span: i64, stride: i64) -> [i64; 2] {
    let total = (span - (size - 1).rem_euclid(stride.max(1))).max(0);
    [total / 2, total - total / 2]
}

pub(super) fn without_explicit_padding<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (CONVOLUTIONS.contains(&n.name) && n.text("padding") == "EXPLICIT").then_some(())?;
    let x = padded(n.x(0), &n.list("explicit_paddings"));
    Some(n.again(&[x, n.x(1)], |op| with_padding(op, "VALID")))
}

/// Drops a pad that adds just what `SAME` would.
pub(super) fn with_same_padding<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (CONVOLUTIONS.contains(&n.name) && n.text("padding") == "VALID" && !has_channels_first(n))
        .then_some(())?;
    let pad = n.producer(0, &["Pad"])?;
    let (strides, dilations, mut same) = (n.list("strides"), n.list("dilations"), vec![0; 8]);
    for axis in 1..3 {
        let taps = n.ty(1).shape().dim(axis - 1).get()? as i64;
        let (span, stride) = ((taps - 1).checked_mul(*dilations.get(axis)?)?, *strides.get(axis)?);
        let size = if stride == 1 { 1 } else { pad.ty(0).shape().dim(axis).get()? as i64 };
        same[2 * axis..][..2].copy_from_slice(&same_edges(size, span, stride));
    }
    (pad.ints(1)? == same).then(|| n.again(&[pad.x(0), n.x(1)], |op| with_padding(op, "SAME")))
}

/// A convolution between a space-to-batch and a batch-to-space is a dilated one. With one spatial
/// axis, it also has an axis of size 1 added before it and removed after it.
pub(super) fn dilated<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (n.name == "BatchToSpaceND").then_some(())?;
    let squeeze = n.producer(0, &["Squeeze"]);
    let conv = squeeze.as_ref().unwrap_or(n).producer(0, CONVOLUTIONS)?;
    let expand = conv.producer(0, &["ExpandDims"]);
    let spread = expand.as_ref().unwrap_or(&conv).producer(0, &["SpaceToBatchND"])?;
    let is_plain = [conv.list("strides"), conv.list("dilations")].concat() == [1; 8]
        && conv.text("padding") == "VALID"
        && !has_channels_first(&conv);
    let block = n.ints(1).filter(|block| is_plain && spread.ints(1).as_ref() == Some(block))?;
    let dilations = match (&block[..], &expand, &squeeze) {
        (&[rows, columns], None, None) => [1, rows, columns, 1],
        (&[step], Some(expand), Some(squeeze)) => {
            let axis = i64::from(expand.axis(1).ok()?).rem_euclid(4);
            let removed = squeeze.list("squeeze_dims");
            (removed == [axis] || removed == [axis - 4]).then_some(())?;
            match axis {
                1 => [1, 1, step, 1],
                2 => [1, step, 1, 1],
                _ => return None,
            }
        }
        _ => return None,
    };
    // Cropping the result is padding the input by less.
    let (pads, crops) = (spread.ints(2)?, n.ints(2)?);
    let edges: Vec<i64> = pads.iter().zip(crops).map(|(pad, crop)| pad - crop).collect();
    edges.iter().all(|&edge| edge >= 0).then_some(())?;
    let x = padded(spread.x(0), &[vec![0, 0], edges, vec![0, 0]].concat());
    let x = expand.map_or(x, |expand| expand.again(&[x, expand.x(1)], |op| op));
    let y = conv.again(&[x, conv.x(1)], |op| op.attribute("dilations", List::from(dilations)));
    Some(squeeze.map_or(y, |squeeze| squeeze.again(&[y], |op| op)))
}

/// Puts transposes around an op whose channels come first.
pub(super) fn channels_last<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    has_channels_first(n).then_some(())?;
    let data = match n.name {
        "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => 2,
        "Conv2D"
        | "DepthwiseConv2dNative"
        | "Conv3D"
        | "MaxPool"
        | "AvgPool"
        | "BiasAdd"
        | "DepthToSpace"
        | "SpaceToDepth" => 0,
        _ => return None,
    };
    let rank = n.rank(data).filter(|&rank| rank >= 2)?;
    let there: Vec<usize> = [0].into_iter().chain(2..rank).chain([1]).collect();
    let back: Vec<usize> = [0, rank - 1].into_iter().chain(1..rank - 1).collect();
    let mut operands = n.terms();
    operands[data] = transposed(operands[data], &there);
    if data == 2 {
        (n.ty(0).shape().dim(0) == rank).then_some(())?;
        let order = vector(n.b, there.iter().copied());
        operands[0] = operands[0].tf("GatherV2", &[order, n.b.int(0)]);
    }
    (n.text("padding") != "EXPLICIT").then_some(())?;
    let format = Name::new_static(if n.text("data_format") == "NCHW" { "NHWC" } else { "NDHWC" });
    let y = n.again(&operands, |mut op| {
        for name in ["strides", "dilations", "ksize"] {
            let list = n.list(name);
            if list.len() == rank {
                op = op.attribute(name, List(there.iter().map(|&axis| list[axis]).collect()));
            }
        }
        op.attribute("data_format", format)
    });
    Some(transposed(y, &back))
}
