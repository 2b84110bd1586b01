//! Tensor lists: values that hold a sequence of tensors. In an `element_shape`, -1 is an unknown
//! size, and the scalar -1 an unknown rank. An element that was never set reads as zeros.

mod gradients;

pub(crate) use gradients::GRADIENTS;
use tenfold_ir::TypeKind;

use super::list_buffers::partial_shape;
use super::prelude::*;
use crate::rules::removed_by;

/// Declares a family of ops that the pass `$pass` replaces, each with its result types.
macro_rules! decomposed_ops {
    ($pass:literal $(
        $(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident $operands:tt
        $({ $($attributes:tt)* })? $(-> $($result:ident),+)? = |$op:pat_param| $types:expr;
    )*) => {
        family![$($view),*];
        $(
            op! { $(#[doc = $doc])* $kind $name $view $operands $({ $($attributes)* })? $(-> $($result),+)? }

            impl Rules for $view {
                removed_by!($pass);

                fn infer(&self) -> Result<Vec<Type>> {
                    let $op = self;
                    Ok($types.into())
                }
            }
        )*
    };
}
pub(super) use decomposed_ops;

decomposed_ops! {
    "tf-tensor-list-ops-decomposition"

    /// A list of no elements, which can take `max_num_elements` unless that is negative.
    Pure "tf.EmptyTensorList" EmptyTensorList(element_shape: Index, max_num_elements: Index)
        { element_dtype: Type => held_element } -> handle = |_| [list_type()];

    /// A list of `num_elements` unset elements.
    Pure "tf.TensorListReserve" TensorListReserve(element_shape: Index, num_elements: Index)
        { element_dtype: Type => held_element } -> handle = |_| [list_type()];

    /// The slices of `tensor` along its first axis, as a list.
    Pure "tf.TensorListFromTensor" TensorListFromTensor(tensor: Tensor, element_shape: Index)
        -> output_handle = |_| [list_type()];

    /// A list with the slices of `tensor` at `indices`.
    Pure "tf.TensorListScatter" TensorListScatter(tensor: Tensor, indices: Index, element_shape: Index)
        -> output_handle = |_| [list_type()];

    /// A list of at least `num_elements`, with the slices of `tensor` at `indices`.
    Pure "tf.TensorListScatterV2" TensorListScatterV2(
        tensor: Tensor, indices: Index, element_shape: Index, num_elements: Index
    ) -> output_handle = |_| [list_type()];

    /// `tensor`, cut along its first axis into pieces of these `lengths`, as a list.
    Pure "tf.TensorListSplit" TensorListSplit(tensor: Tensor, element_shape: Index, lengths: Index)
        -> output_handle = |_| [list_type()];

    /// The list with `item` at `index`.
    Pure "tf.TensorListSetItem" TensorListSetItem(input_handle: Variant, index: Index, item: Tensor)
        { resize_if_index_out_of_bounds: bool = false } -> output_handle = |_| [list_type()];

    /// The list with the slices of `tensor` at `indices`, grown as far as they need.
    Pure "tf.TensorListScatterIntoExistingList" TensorListScatterIntoExistingList(
        input_handle: Variant, tensor: Tensor, indices: Index
    ) -> output_handle = |_| [list_type()];

    /// The list with `tensor` after its last element.
    Pure "tf.TensorListPushBack" TensorListPushBack(input_handle: Variant, tensor: Tensor)
        -> output_handle = |_| [list_type()];

    /// Each of a vector of lists, with its slice of `tensor` after its last element.
    Pure "tf.TensorListPushBackBatch" TensorListPushBackBatch(input_handles: Variant, tensor: Tensor)
        -> output_handles = |op| [list_type().with_shape(op.input_handles.shape().clone())];

    /// The elements of one list, and then those of another.
    Pure "tf.TensorListConcatLists" TensorListConcatLists(input_a: Variant, input_b: Variant)
        { element_dtype: Type } -> output = |_| [list_type()];

    /// The list without its last element, and that element.
    Pure "tf.TensorListPopBack" TensorListPopBack(input_handle: Variant, element_shape: Index)
        { element_dtype: Type => last_element } -> output_handle, tensor
        = |op| [list_type(), element_type(&op.element_shape, &op.element_dtype)?];

    /// The list, cut or extended to `size` elements.
    Pure "tf.TensorListResize" TensorListResize(input_handle: Variant, size: Index)
        -> output_handle = |_| [list_type()];

    /// The number of elements.
    Pure "tf.TensorListLength" TensorListLength(input_handle: Variant)
        -> length = |_| [Type::ranked(&[], DType::I32)];

    /// The shape of the elements, as far as it is known.
    Pure "tf.TensorListElementShape" TensorListElementShape(input_handle: Variant)
        { shape_type: DType => derived::element } -> element_shape
        = |op| [Type::unranked(op.shape_type)];

    /// The element at `index`.
    Pure "tf.TensorListGetItem" TensorListGetItem(input_handle: Variant, index: Index, element_shape: Index)
        { element_dtype: Type => derived::element } -> item
        = |op| [element_type(&op.element_shape, &op.element_dtype)?];

    /// The elements at `indices`, joined along a new first axis.
    Pure "tf.TensorListGather" TensorListGather(input_handle: Variant, indices: Index, element_shape: Index)
        { element_dtype: Type => derived::element } -> values
        = |op| [stacked(op.indices.dim(0), &element_type(&op.element_shape, &op.element_dtype)?)];

    /// The elements, joined along a new first axis. There must be `num_elements` unless that is -1.
    Pure "tf.TensorListStack" TensorListStack(input_handle: Variant, element_shape: Index)
        { element_dtype: Type => derived::element, num_elements: i64 = -1 } -> tensor
        = |op| [stacked(Dim::from_signed(op.num_elements), &element_type(&op.element_shape, &op.element_dtype)?)];

    /// The elements, joined along their first axis, and the size of that axis in each.
    Pure "tf.TensorListConcat" TensorListConcat(input_handle: Variant)
        { element_dtype: Type => derived::element, element_shape: Shape = Shape::UNRANKED }
        -> tensor, lengths = |op| concatenated(&op.element_dtype);

    /// The elements, joined along their first axis, and the size of that axis in each.
    Pure "tf.TensorListConcatV2" TensorListConcatV2(input_handle: Variant, element_shape: Index, leading_dims: Index)
        { element_dtype: Type => derived::element } -> tensor, lengths
        = |op| concatenated(&op.element_dtype);
}

pub(crate) fn list_type() -> Type {
    Type::ranked(&[], Type::new(TypeKind::Variant(Vec::new())))
}

fn element_type(shape: &Operand, element: &Type) -> Result<Type> {
    Ok(Type::tensor(partial_shape(shape)?, element.clone()))
}

/// The type of `count` elements, joined along a new first axis.
pub(super) fn stacked(count: Dim, element: &Type) -> Type {
    let ranked = |dims: &[Dim]| [&[count], dims].concat()[..].into();
    element.with_shape(element.shape().dims().map_or(Shape::UNRANKED, ranked))
}

pub(super) fn concatenated(element: &Type) -> [Type; 2] {
    [Type::unranked(element.clone()), Type::tensor(Shape::of_rank(1), DType::I64)]
}

fn held_element(op: &tenfold_ir::OpView) -> Option<tenfold_ir::Attribute> {
    let TypeKind::Variant(held) = op.declared.first()?.element().kind() else { return None };
    Some(tenfold_ir::Attribute::Type(held.first()?.element().clone()))
}

fn last_element(op: &tenfold_ir::OpView) -> Option<tenfold_ir::Attribute> {
    Some(tenfold_ir::Attribute::Type(op.declared.last()?.element().clone()))
}
