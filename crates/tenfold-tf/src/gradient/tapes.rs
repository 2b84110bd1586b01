//! What a loop keeps of each step for its gradient, in tensor lists.
//!
//! A size that was read from a list would be data, and the gradient could not be compiled. So sizes
//! are always computed again, from an empty tensor of the same shape if nothing else is needed.

use rustc_hash::FxHashSet;
use tenfold_ir::reverse::Taping;
use tenfold_ir::{
    Builder, DType, Module, Op, Position, Result, Shape, Source, Tensor, Type, Value, error,
};

use crate::ops;
use crate::runtime::ids::is_variant;
use crate::specialize::reads_shapes_only;
use crate::state::{Flow, is_list_op};
use crate::term::{Term, Terms, shape_literal};

pub(super) fn new<'b>(b: &'b Builder, taping: Taping, ty: &Type) -> Term<'b> {
    let (name, length) = match taping {
        Taping::Counted(steps) => ("TensorListReserve", b.term(steps)),
        _ => ("EmptyTensorList", b.int(-1)),
    };
    shape_literal(b, ty.shape()).list_op(name, &[length], ty)
}

pub(super) fn read<'b>(tape: Term<'b>, step: Term<'b>, ty: &Type) -> Term<'b> {
    tape.list_op("TensorListGetItem", &[step, shape_literal(tape.builder(), ty.shape())], ty)
}

impl<'b> Term<'b> {
    /// Builds a list op that must be told the element type, which is that of `ty`.
    pub(crate) fn list_op(self, name: &str, others: &[Term<'b>], ty: &Type) -> Term<'b> {
        self.named(name, others, |op| op.attribute("element_dtype", ty.element().clone()))
    }

    /// An element of this list, which has the shape of `model` even if it is not set.
    pub(crate) fn item_like(self, index: Term<'b>, model: Term<'b>) -> Term<'b> {
        self.list_op("TensorListGetItem", &[index, model.shape()], &model.ty())
    }

    pub(crate) fn list_length(self) -> Term<'b> {
        self.call("TensorListLength", &[])
    }
}

/// A list as long as `list`, in which no element is set.
pub(super) fn blank_list(list: Term) -> Term {
    let b = list.builder();
    let facts = list.value().and_then(|list| {
        let module = b.module();
        Some((element_of(&module, list)?, may_be_ragged(&module, list)))
    });
    let Some((element, may_be_ragged)) = facts else {
        return Term::failed(b, error!("only lists that the model makes have gradients"));
    };
    let reserve = |length| b.int(-1).list_op("TensorListReserve", &[length], &element);
    match may_be_ragged {
        // A list that is resized stays on the host, where its elements may differ in shape.
        true => reserve(b.int(0)).call("TensorListResize", &[list.list_length()]),
        false => reserve(list.list_length()),
    }
}

/// Whether the list is of a kind whose elements may differ in shape.
pub(super) fn may_be_ragged(module: &Module, list: Value) -> bool {
    maker(module, list).is_some_and(|op| match module.name(op) {
        "tf.EmptyTensorList" => module.operand(module.operands(op)[1]).int() == Some(-1),
        name => name == "tf.TensorListSplit",
    })
}

/// The type of a list's elements, from the op that made it.
fn element_of(module: &Module, list: Value) -> Option<Type> {
    let op = maker(module, list)?;
    match module.def(op)?.attribute("element_dtype") {
        Some(def) if ["tf.TensorListReserve", "tf.EmptyTensorList"].contains(&module.name(op)) => {
            module.with_view(op, |view| view.attribute(def).ok())?
        }
        _ => Some(module.ty(module.operands(op)[0]).clone()),
    }
}

/// The op that made the first version of a list.
fn maker(module: &Module, mut list: Value) -> Option<Op> {
    let mut seen = FxHashSet::default();
    while seen.insert(list) {
        let (op, index) = match module.source(list) {
            Source::Result(op, index) => (op, index),
            Source::Argument(block, index) => (module.block_owner(block)?, index),
            Source::Placeholder => return None,
        };
        let operands = module.operands(op);
        list = match (Flow::of_regions(module, op), module.name(op)) {
            (Some(Flow::While), _) | (_, "tf.IdentityN") => *operands.get(index)?,
            (Some(_), _) => *module.returned(module.child_blocks(op).next()?).get(index)?,
            (_, "tf.TensorListGetItem") => return None,
            _ if is_variant(module.ty(*operands.first()?)) => operands[0],
            _ => return is_list_op(module, op).then_some(op),
        };
    }
    None
}

pub(super) fn stand_in(b: &Builder, like: Value) -> Result<Value> {
    let ty = b.ty(like);
    if is_variant(&ty) {
        let element = element_of(&b.module(), like).unwrap_or(DType::F32.into());
        return new(b, Taping::Growing, &Type::unranked(element.element().clone())).finish();
    }
    let sizes = ty.shape().dims().unwrap_or_default().iter().map(|dim| dim.get().unwrap_or(0));
    let sizes = shape_literal(b, &Shape::from_iter(sizes));
    match ty.dtype() {
        Some(DType::String) => sizes.fill(b.literal(Tensor::from_strings(&[], vec![vec![]])?)),
        _ => sizes.fill(b.term(like).scalar_like(0)),
    }
    .finish()
}

pub(super) fn is_recomputed(module: &Module, value: Value, varies: &dyn Fn(Value) -> bool) -> bool {
    let Some(op) = module.defining_op(value) else { return false };
    let operands = module.operands(op);
    let is_list = |&value: &Value| is_variant(module.ty(value));
    let is_integer = |&value: &Value| module.ty(value).dtype().is_some_and(DType::is_integer);
    let is_view = ["tf.Reshape", "tf.ExpandDims", "tf.Squeeze", "tf.Identity", "tf.Split"];
    if is_list(&value) {
        // A tape of lists would run on the host.
        return !operands.iter().any(is_list) || !module.regions(op).is_empty();
    }
    reads_shapes_only(module, op)
        || module.is::<ops::TensorListLength>(op)
        || (module.is::<ops::TensorListGetItem>(op) && !varies(operands[0]))
        || is_view.contains(&module.name(op))
        || (module.regions(op).is_empty() && is_integer(&value) && operands.iter().all(is_integer))
}

/// Where only the sizes of `value` are used, keeps a tensor that has them and no elements.
pub(super) fn abridge(b: &Builder, value: Value, users: &[Op]) -> Result<()> {
    let measures = ["tf.Shape", "tf.Size", "tf.TensorListLength"];
    if !users.iter().all(|&user| measures.contains(&b.module().name(user))) {
        return Ok(());
    }
    let (x, is_list) = (b.term(value), is_variant(&b.ty(value)));
    let sizes = if is_list { x.list_length().expand_dims(0) } else { x.shape() };
    let empty = sizes.after(b.int(0)).fill(b.int(0));
    for &user in users {
        b.move_to(Position::Before(user));
        let (result, is_shape) = (b.module().results(user)[0], b.module().is::<ops::ShapeOf>(user));
        let sizes = empty.dims_from(1);
        let measure = if is_shape { sizes } else { sizes.product() }.cast_like(b.term(result));
        let measure = measure.finish()?;
        b.module_mut().replace_op(user, &[measure]);
    }
    Ok(())
}
