//! Brings constant scales and shifts to the convolutions and products whose weights can absorb them.
//! This changes the last bits.
//!
//! Before:  %y = "tf.MatMul"(%x, %w)   %z = "tf.Reshape"(%y, %heads)   "tf.AddV2"(%z, %c)
//!
//! After:   %y = "tf.MatMul"(%x, %w)   %z = "tf.AddV2"(%y, %flat_c)   "tf.Reshape"(%z, %heads)

use tenfold_ir::{Builder, DType, Dim, Tensor, Value};
use tenfold_tensor::row_major_strides;

use super::axes::vector;
use super::node::{Node, number};
use crate::raise::formulas::{Formulas, Term, Terms};

const VIEWS: &[&str] = &["Reshape", "Squeeze", "ExpandDims"];
const PRODUCTS: &[&str] = &["MatMul", "BatchMatMulV2"];
const CONVOLUTIONS: &[&str] = &["Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput"];
/// How many ops back a product is looked for.
const DEEPEST: usize = 8;
/// A shift stays where it is if it would add larger terms than this to a bias, which would have to
/// cancel those of the product.
const LARGEST_TERM: f32 = 8.0;

/// For an op that scales or shifts floats by a constant, the place of its other operand.
fn data_place(n: &Node) -> Option<usize> {
    let place = match n.name {
        "Mul" | "Add" | "AddV2" => usize::from(n.is_constant(0)),
        "Sub" | "Div" | "RealDiv" => 0,
        "BiasAdd" if !n.text("data_format").starts_with("NC") => 0,
        _ => return None,
    };
    (n.is_constant(1 - place) && n.result().dtype() == Some(DType::F32)).then_some(place)
}

/// Whether `value` is that of a product with constant weights, after scales, shifts and the ops
/// `passed`, and nothing else needs a value on the way.
fn is_from_weights(b: &Builder, value: Value, passed: &[&str]) -> bool {
    let before = |n: &Node| {
        let place = if passed.contains(&n.name) { 0 } else { data_place(n)? };
        Node::of(b, n.operands[place])
    };
    let chain = std::iter::successors(Node::of(b, value), before).take(DEEPEST);
    chain.take_while(Node::has_one_use).any(|n| {
        (PRODUCTS.contains(&n.name) || CONVOLUTIONS.contains(&n.name))
            && n.is_constant(1)
            && !n.text("data_format").starts_with("NC")
    })
}

/// Leaves it to a scale or a shift to repeat its constant along an axis.
pub(super) fn without_repeats<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let place = data_place(n).filter(|_| n.name != "BiasAdd")?;
    let (constant, data) = (n.b.constant(n.operands[1 - place])?, n.ty(place));
    let mut dims = constant.ty().shape().to_static()?.to_vec();
    let first = data.shape().rank()?.checked_sub(dims.len())?;
    let (numbers, mut is_smaller) = (constant.stored().words::<u32>(), false);
    let strides = row_major_strides(&dims);
    (!dims.contains(&0)).then_some(())?;
    for (axis, size) in dims.iter_mut().enumerate() {
        let step = strides[axis];
        let repeats = |block: &[u32]| block[step..] == block[..block.len() - step];
        if *size > 1
            && data.shape().dim(first + axis) == *size
            && (constant.is_splat() || numbers.chunks(*size * step).all(repeats))
        {
            (*size, is_smaller) = (1, true);
        }
    }
    let kept = dims.iter().position(|&size| size > 1).unwrap_or(dims.len());
    (is_smaller && (!constant.is_splat() || kept == dims.len())).then_some(())?;
    let source = |mut position: usize| {
        let places = dims.iter().zip(strides.iter()).rev().map(|(&size, stride)| {
            let index = position % size;
            position /= size;
            index * stride
        });
        places.sum()
    };
    let mut operands = n.terms();
    operands[1 - place] = n.b.literal(constant.stored().take(&dims[kept..], source).ok()?);
    Some(n.again(&operands, |op| op))
}

/// Moves a scale, a shift or an activation in front of the reshape that follows a product.
pub(super) fn before_view<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let place = if matches!(n.name, "Relu" | "Relu6") { 0 } else { data_place(n)? };
    let view = n.producer(place, VIEWS).filter(Node::has_one_use)?;
    is_from_weights(n.b, view.operands[0], &[]).then_some(())?;
    let mut operands = n.terms();
    operands[place] = view.x(0);
    if let Some(constant) = operands.get_mut(1 - place) {
        *constant = for_each_channel(*constant, &view)?;
    }
    let y = match n.name {
        "BiasAdd" => operands[0] + operands[1],
        _ => n.again(&operands, |op| op),
    };
    Some(view.again(&[&[y], &view.terms()[1..]].concat(), |op| op))
}

/// What broadcasts along the last axis of the operand of `view` as `constant` does along its result.
fn for_each_channel<'b>(constant: Term<'b>, view: &Node<'b>) -> Option<Term<'b>> {
    let (own, result) = (constant.ty().shape().to_static()?, view.result());
    let dims = result.shape().dims().filter(|dims| dims.len() >= own.len())?;
    let own = &own[own.iter().take_while(|&&size| size == 1).count()..];
    if own.is_empty() {
        return Some(constant.scalar());
    }
    let channels = view.ty(0).shape().dims()?.last()?.get()?;
    let mut ends = (0..=dims.len() - own.len()).map(|first| &dims[first..]);
    let end = ends.rfind(|end| end.iter().copied().product::<Dim>() == channels)?;
    let sizes = vector(view.b, end.iter().map(|dim| dim.to_signed()));
    let fits = own.iter().rev().zip(end.iter().rev()).all(|(&size, &dim)| size == 1 || dim == size);
    let plain = constant.reshape(vector(view.b, own.iter().copied()));
    fits.then(|| plain.broadcast_to(sizes).reshape(vector(view.b, [channels])))
}

/// The scale of attention's scores moves to the queries or the keys.
pub(super) fn onto_factor<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let place = data_place(n).filter(|_| matches!(n.name, "Mul" | "Div" | "RealDiv"))?;
    number(n.b, n.operands[1 - place])?;
    let product =
        n.producer(place, PRODUCTS).filter(|it| it.has_one_use() && !it.is_constant(1))?;
    let passed = [VIEWS, &["Transpose"]].concat();
    let side = (0..2).find(|&side| is_from_weights(n.b, product.operands[side], &passed))?;
    let (mut scaling, mut factors) = (n.terms(), product.terms());
    scaling[place] = factors[side];
    factors[side] = n.again(&scaling, |op| op);
    Some(product.again(&factors, |op| op))
}

/// A constant that is added to a sum moves to a term that is a product, whose bias it can be.
pub(super) fn onto_term<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let place = data_place(n).filter(|_| matches!(n.name, "Add" | "AddV2" | "BiasAdd"))?;
    let sum = n.producer(place, &["Add", "AddV2"]).filter(Node::has_one_use)?;
    let channels = n.ty(1 - place).shape().to_static().filter(|dims| dims.len() == 1)?[0];
    let side = (0..2).find(|&side| {
        let is_as_wide = sum
            .ty(side)
            .shape()
            .dims()
            .and_then(<[Dim]>::last)
            .is_some_and(|&last| last == channels);
        is_as_wide && !sum.is_constant(1 - side) && is_from_weights(n.b, sum.operands[side], &[])
    })?;
    Some(sum.x(side) + n.x(1 - place) + sum.x(1 - side))
}

/// Folds a scale or a shift of each input channel into the product that alone uses it.
pub(super) fn into_next_weights<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let is_product = PRODUCTS.contains(&n.name)
        && ["transpose_a", "transpose_b", "adj_x", "adj_y"].iter().all(|name| !n.is_set(name));
    (is_product || (n.name == "Conv2D" && n.text("data_format") == "NHWC")).then_some(())?;
    let step = Node::of(n.b, n.operands[0]).filter(Node::has_one_use)?;
    let place = data_place(&step).filter(|&place| step.ty(place) == step.result())?;
    // Weights that something else uses would be stored twice.
    (n.b.module().uses(n.operands[1]).len() == 1).then_some(())?;
    let weights = n.b.constant(n.operands[1])?.tensor().ok().filter(|it| !it.is_empty())?;
    let (taps, &[depth, width]) = weights.shape().split_last_chunk()?;
    (n.ty(0).shape().dims()?.last()?.get()? == depth && (!is_product || taps.is_empty()))
        .then_some(())?;
    let constant = n.b.constant(step.operands[1 - place])?.tensor().ok()?;
    let is_per_channel = constant.shape().last().is_none_or(|&last| last == constant.len());
    (is_per_channel && !constant.is_empty()).then_some(())?;

    let (old, numbers) = (weights.words::<f32>(), constant.words::<f32>());
    let rows = old.chunks(width).zip(numbers.iter().cycle());
    if matches!(step.name, "Mul" | "Div" | "RealDiv") {
        let mut new = Vec::with_capacity(old.len());
        for (row, &number) in rows {
            let factor = if step.name == "Mul" { number } else { number.recip() };
            new.extend(row.iter().map(|weight| weight * factor));
        }
        new.iter().all(|weight| weight.is_finite()).then_some(())?;
        let new = n.b.literal(Tensor::from_vec(weights.shape(), new).ok()?);
        return Some(n.again(&[step.x(place), new], |op| op));
    }
    // Padding is not shifted.
    let is_unpadded = n.text("padding") == "VALID" || taps.iter().all(|&size| size == 1);
    (is_unpadded && n.text("padding") != "EXPLICIT").then_some(())?;
    let mut bias = vec![0_f64; width];
    for (row, &number) in rows {
        let shift = if step.name == "Sub" { -number } else { number };
        for (sum, weight) in bias.iter_mut().zip(row) {
            *sum += f64::from(Some(weight * shift).filter(|term| term.abs() <= LARGEST_TERM)?);
        }
    }
    let bias = Tensor::vector(bias.into_iter().map(|sum| sum as f32).collect());
    Some(n.again(&[step.x(place), n.x(1)], |op| op) + n.b.literal(bias))
}
