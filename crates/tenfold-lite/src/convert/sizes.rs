//! Follows a model's arithmetic on shapes, of which often some sizes are known and others are not.

use tenfold_ir::{Builder, DType, Dim, Shape, Tensor, Value};
use tenfold_tf::ops::BatchMatMulV2;
use tenfold_tf::term::{Term, Terms};

use super::axes::vector;
use super::node::Node;

const MOST_SIZES: usize = 32;
/// How many ops back a size is followed.
const DEEPEST: usize = 6;

/// An element of a small tensor of integers.
#[derive(Clone, Copy, PartialEq)]
enum Size {
    Known(i64),
    /// The size of an axis of a value.
    Of(Value, usize),
    Other,
}

impl Size {
    fn known(self) -> Option<i64> {
        if let Size::Known(size) = self { Some(size) } else { None }
    }
}

fn dims_of(b: &Builder, value: Value) -> Option<Vec<Size>> {
    let size = |(axis, dim): (usize, &Dim)| match dim.is_known() {
        true => Size::Known(dim.to_signed()),
        false => Size::Of(value, axis),
    };
    Some(b.ty(value).shape().dims()?.iter().enumerate().map(size).collect())
}

/// The elements of a scalar or a short vector.
fn elements(b: &Builder, value: Value, depth: usize) -> Option<Vec<Size>> {
    let ty = b.ty(value);
    let count = ty.shape().element_count().get().filter(|&count| count <= MOST_SIZES)?;
    (matches!(ty.dtype()?, DType::I32 | DType::I64) && ty.shape().rank()? <= 1).then_some(())?;
    if let Some(numbers) = b.operand(value).ints() {
        return Some(numbers.into_iter().map(Size::Known).collect());
    }
    let found = Node::of(b, value).filter(|_| depth < DEEPEST).and_then(|n| computed(&n, depth));
    Some(found.filter(|found| found.len() == count).unwrap_or_else(|| vec![Size::Other; count]))
}

fn computed(n: &Node, depth: usize) -> Option<Vec<Size>> {
    let operand = |index: usize| elements(n.b, n.operands[index], depth + 1);
    let joined = |count: usize| Some((0..count).map(operand).collect::<Option<Vec<_>>>()?.concat());
    match n.name {
        "Shape" => dims_of(n.b, n.operands[0]),
        "Pack" => joined(n.operands.len()),
        "ConcatV2" => joined(n.operands.len() - 1),
        "Reshape" | "ExpandDims" | "Squeeze" => operand(0),
        "Cast" if n.result().dtype() == Some(DType::I64) => operand(0),
        "GatherV2" => {
            let all = operand(0)?;
            n.ints(1)?.into_iter().map(|at| all.get(usize::try_from(at).ok()?).copied()).collect()
        }
        "StridedSlice" => sliced(n, &operand(0)?),
        "Prod" if n.ints(1)?.len() == 1 => match operand(0)?[..] {
            [only] => Some(vec![only]),
            ref all => {
                let times =
                    |product: i32, size: &Size| product.checked_mul(size.known()?.try_into().ok()?);
                Some(vec![Size::Known(all.iter().try_fold(1, times)?.into())])
            }
        },
        _ => None,
    }
}

fn sliced(n: &Node, all: &[Size]) -> Option<Vec<Size>> {
    let mask = |name| n.attr::<i64>(name) != Some(0);
    (n.ints(3)? == [1] && !mask("ellipsis_mask") && !mask("new_axis_mask")).then_some(())?;
    let count = all.len() as i64;
    let bound = |index| {
        let at = *n.ints(index)?.first()?;
        usize::try_from(if at < 0 { at + count } else { at }).ok()
    };
    if mask("shrink_axis_mask") {
        return Some(vec![*all.get(bound(1)?).filter(|_| !mask("begin_mask"))?]);
    }
    let begin = if mask("begin_mask") { 0 } else { bound(1)? };
    let end = if mask("end_mask") { all.len() } else { bound(2)?.min(all.len()) };
    all.get(begin..end).map(<[Size]>::to_vec)
}

/// Whether the scalar `count` is surely the size of the first axis of `x`.
pub(super) fn is_length(b: &Builder, count: Value, x: Value) -> bool {
    let own = dims_of(b, x).and_then(|dims| Some(traced(b, *dims.first()?)));
    own.is_some() && own == elements(b, count, 0).and_then(|count| Some(traced(b, *count.first()?)))
}

/// A size, as that of the value before the ops that only reorder it.
fn traced(b: &Builder, size: Size) -> Size {
    let before = |size: &Size| {
        let Size::Of(value, axis) = *size else { return None };
        let n = Node::of(b, value)?;
        match n.name {
            "ReverseV2" => Some(Size::Of(n.operands[0], axis)),
            "Transpose" => Some(Size::Of(n.operands[0], *n.ints(1)?.get(axis)? as usize)),
            _ => None,
        }
    };
    std::iter::successors(Some(size), before).last().unwrap_or(size)
}

/// Infers an op's result types again, with the sizes that are known. Tells whether any changed.
pub(super) fn refine(n: &Node) -> bool {
    let inferred = n.b.module().with_view(n.op, |view| view.result_types().ok()).flatten();
    let Some(mut types) = inferred else { return false };
    let sizes = match n.name {
        "Fill" => elements(n.b, n.operands[0], 0),
        "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => {
            elements(n.b, n.operands[0], 0).filter(|sizes| sizes.len() >= 4)
        }
        "Reshape" | "BroadcastTo" => elements(n.b, n.operands[1], 0),
        _ => None,
    };
    if let Some(sizes) = sizes {
        let dim = |size: &Size| Dim::from_signed(size.known().unwrap_or(-1).max(-1));
        let stated = types[0].with_shape(sizes.iter().map(dim).collect::<Shape>());
        types[0] = types[0].merge(&stated).unwrap_or_else(|| types[0].clone());
    }
    let mut has_changed = false;
    for (&result, ty) in n.results.iter().zip(types) {
        let old = n.b.ty(result);
        if let Some(merged) = old.merge(&ty).filter(|merged| *merged != old) {
            n.b.module_mut().set_type(result, merged);
            has_changed = true;
        }
    }
    has_changed
}

/// A constant for an op that picks only known sizes from a shape.
pub(super) fn known_numbers<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let &[result] = &n.results[..] else { return None };
    let numbers: Vec<i64> =
        elements(n.b, result, 0)?.into_iter().map(Size::known).collect::<Option<_>>()?;
    let ty = n.result();
    let tensor = Tensor::from_vec(&ty.shape().to_static()?, numbers).ok()?;
    Some(n.b.literal(tensor.cast(ty.dtype()?).ok()?))
}

/// Whether reshaping `value` to `wanted` would leave it as it is.
fn has_sizes(b: &Builder, value: Value, wanted: &[Size]) -> bool {
    dims_of(b, value).is_some_and(|own| are_same(&own, wanted))
}

/// Compares shapes of equally many elements. All sizes but one tell that one, unless they can be 0.
fn are_same(own: &[Size], wanted: &[Size]) -> bool {
    if own.len() != wanted.len() {
        return false;
    }
    let (same, other): (Vec<(&Size, &Size)>, Vec<_>) =
        own.iter().zip(wanted).partition(|(own, wanted)| own == wanted);
    match other[..] {
        [] | [(_, Size::Known(-1))] => true,
        [(Size::Known(_), Size::Known(_))] => false,
        [_] => same.iter().all(|(size, _)| size.known().is_some_and(|size| size > 0)),
        _ => false,
    }
}

/// The constant that reshapes to `shape`, if there is one.
pub(super) fn constant_sizes<'b>(b: &'b Builder, shape: &Shape) -> Option<Term<'b>> {
    let dims = shape.dims()?;
    let unknown = dims.iter().filter(|dim| !dim.is_known()).count();
    let is_clear = unknown == 0 || (unknown == 1 && dims.iter().all(|dim| dim.get() != Some(0)));
    is_clear.then(|| vector(b, dims.iter().map(|dim| dim.to_signed())))
}

/// Drops a reshape that changes nothing or that another follows, and makes its sizes constant.
pub(super) fn simpler_reshape<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (n.name == "Reshape").then_some(())?;
    if elements(n.b, n.operands[1], 0).is_some_and(|sizes| has_sizes(n.b, n.operands[0], &sizes)) {
        return Some(n.x(0));
    }
    if let Some(inner) = n.producer(0, &["Reshape", "ExpandDims", "Squeeze"]) {
        return Some(inner.x(0).reshape(n.x(1)));
    }
    (!n.is_constant(1)).then_some(())?;
    Some(n.x(0).reshape(constant_sizes(n.b, n.result().shape())?))
}

/// A dense layer flattens its input to a matrix and restores the axes afterwards. A fully connected
/// op needs neither.
pub(super) fn product_without_reshapes<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let b = (n.name == "Reshape").then_some(n.b)?;
    let bias = n.producer(0, &["BiasAdd", "AddV2", "Add"]).filter(|add| {
        let dims = add.ty(1).shape().to_static();
        add.has_one_use()
            && !add.text("data_format").starts_with("NC")
            && matches!(dims.as_deref(), Some([_] | [1, _]))
    });
    let product = bias.as_ref().unwrap_or(n).producer(0, &["MatMul"])?;
    (product.has_one_use() && product.is_constant(1) && !product.is_set("transpose_a"))
        .then_some(())?;
    let is_transposed = product.is_set("transpose_b");
    let weights = product.ty(1);
    let [depth, width] = [is_transposed, !is_transposed].map(|at| weights.shape().dim(at.into()));
    let mut dims = n.result().shape().dims()?.to_vec();
    let last = dims.len().checked_sub(1).filter(|&last| last > 0 && dims[last] == width)?;
    let mut wanted = elements(b, n.operands[1], 0)?;
    (dims[last], wanted[last]) = (depth, Size::Known(depth.to_signed()));
    (n.ty(0).shape().dim(1) == width).then_some(())?;

    let source = product.producer(0, &["Reshape"])?.operands[0];
    let is_view = |value| {
        Node::of(b, value).is_some_and(|view| view.name == "Reshape" && view.operands[0] == source)
    };
    let views = wanted.iter().filter_map(|size| match *size {
        Size::Of(value, _) if is_view(value) => Some(value),
        _ => None,
    });
    let x = match views.chain([source]).find(|&value| has_sizes(b, value, &wanted)) {
        Some(value) => b.term(value),
        None => b.term(source).reshape(constant_sizes(b, &Shape::from(&dims[..]))?),
    };
    let y = x.op::<BatchMatMulV2>(&[product.x(1)], |op| op.attribute("adj_y", is_transposed));
    Some(bias.map_or(y, |add| add.again(&[y, add.x(1)], |op| op)))
}

/// A reshape that puts back the axes of a reduction is that reduction with its axes kept.
pub(super) fn reduction_with_axes<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (n.name == "Reshape").then_some(())?;
    let reduction = n.producer(0, &["Mean", "Sum", "Max", "Min"]).filter(Node::has_one_use)?;
    let mut kept = dims_of(n.b, reduction.operands[0])?;
    let rank = kept.len() as i64;
    for axis in reduction.ints(1)? {
        kept[axis.checked_rem_euclid(rank)? as usize] = Size::Known(1);
    }
    are_same(&kept, &elements(n.b, n.operands[1], 0)?)
        .then(|| reduction.again(&reduction.terms(), |op| op.attribute("keep_dims", true)))
}
