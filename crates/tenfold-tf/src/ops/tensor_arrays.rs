//! TensorFlow 1's arrays: resources that hold a sequence of tensors. A `flow` is a
//! scalar that only orders the ops of one array.

use tenfold_ir::TypeKind;

use super::lists::{concatenated, decomposed_ops, stacked};
use super::prelude::*;
use crate::rules::removed_by;

decomposed_ops! {
    "tf-tensor-array-ops-decomposition"

    /// An array of `size` unset elements, each of which can be written once.
    Effectful "tf.TensorArrayV3" TensorArrayV3(size: Index) {
        dtype: Type,
        element_shape: Shape = Shape::UNRANKED,
        dynamic_size: bool = false,
        clear_after_read: bool = true,
        identical_element_shapes: bool = false,
        tensor_array_name: Name = "".into(),
    } -> handle, flow = |_| [handle_type(), flow_type()];

    /// The array that collects another's gradients for `source`. Writes to it add up.
    Effectful "tf.TensorArrayGradV3" TensorArrayGradV3(handle: Resource, flow_in: Float) { source: Name }
        -> grad_handle, flow_out = |_| [handle_type(), flow_type()];

    /// Like `tf.TensorArrayGradV3`, for gradients that have further axes before those of an element.
    Effectful "tf.TensorArrayGradWithShape" TensorArrayGradWithShape(
        handle: Resource, flow_in: Float, shape_to_prepend: Index
    ) { source: Name } -> grad_handle, flow_out = |_| [handle_type(), flow_type()];

    /// Sets the element at `index`.
    Effectful "tf.TensorArrayWriteV3" TensorArrayWriteV3(handle: Resource, index: Index, value: Tensor, flow_in: Float)
        -> flow_out = |_| [flow_type()];

    /// Sets the elements at `indices` to the slices of `value`.
    Effectful "tf.TensorArrayScatterV3" TensorArrayScatterV3(
        handle: Resource, indices: Index, value: Tensor, flow_in: Float
    ) -> flow_out = |_| [flow_type()];

    /// Sets the elements to pieces of `value` of these `lengths`.
    Effectful "tf.TensorArraySplitV3" TensorArraySplitV3(handle: Resource, value: Tensor, lengths: Index, flow_in: Float)
        -> flow_out = |_| [flow_type()];

    /// The element at `index`.
    Effectful "tf.TensorArrayReadV3" TensorArrayReadV3(handle: Resource, index: Index, flow_in: Float)
        { dtype: Type => derived::element } -> value = |op| [Type::unranked(op.dtype.clone())];

    /// The elements at `indices`, joined along a new first axis.
    Effectful "tf.TensorArrayGatherV3" TensorArrayGatherV3(handle: Resource, indices: Index, flow_in: Float)
        { dtype: Type => derived::element, element_shape: Shape = Shape::UNRANKED } -> value
        = |op| [stacked(op.indices.dim(0), &Type::tensor(op.element_shape.clone(), op.dtype.clone()))];

    /// The elements, joined along their first axis, and the size of that axis in each.
    Effectful "tf.TensorArrayConcatV3" TensorArrayConcatV3(handle: Resource, flow_in: Float)
        { dtype: Type => derived::element, element_shape_except0: Shape = Shape::UNRANKED }
        -> value, lengths = |op| concatenated(&op.dtype);

    /// The number of elements.
    Effectful "tf.TensorArraySizeV3" TensorArraySizeV3(handle: Resource, flow_in: Float)
        -> size = |_| [Type::ranked(&[], DType::I32)];

    /// Frees an array.
    Effectful "tf.TensorArrayCloseV3" TensorArrayCloseV3(handle: Resource) = |_| [];
}

pub(super) fn handle_type() -> Type {
    Type::unranked(Type::new(TypeKind::Resource(Vec::new())))
}

fn flow_type() -> Type {
    Type::ranked(&[], DType::F32)
}
