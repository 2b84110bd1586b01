//! TensorFlow 1's stacks, on which a loop keeps what its gradient needs.

use super::lists::decomposed_ops;
use super::prelude::*;
use super::tensor_arrays::handle_type;
use crate::rules::removed_by;

decomposed_ops! {
    "tf-stack-ops-decomposition"

    /// An empty stack, which can take `max_size` elements unless that is negative.
    Effectful "tf.StackV2" StackV2(max_size: Index) { elem_type: Type, stack_name: Name = "".into() }
        -> handle = |_| [handle_type()];

    /// Puts `elem` on a stack, and gives it.
    Effectful "tf.StackPushV2" StackPushV2(handle: Resource, elem: Tensor) { swap_memory: bool = false }
        -> output = |op| [op.elem.ty.clone()];

    /// Takes the top element off a stack.
    Effectful "tf.StackPopV2" StackPopV2(handle: Resource) { elem_type: Type => derived::element }
        -> elem = |op| [Type::unranked(op.elem_type.clone())];

    /// Frees a stack.
    Effectful "tf.StackCloseV2" StackCloseV2(handle: Resource) = |_| [];
}
