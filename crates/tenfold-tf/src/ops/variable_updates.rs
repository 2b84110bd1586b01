//! Writing variables and asking about them. Most of these ops decompose into a read, pure ops and
//! an assignment.

use tenfold_ir::{Declared, NewOp, Signature, TypeKind};

use super::gather::{BadIndices, slices_shape};
use super::prelude::*;
use crate::rules::removed_by;
use crate::term::{Term, Terms, blame};

family![
    AssignVariableOp,
    AssignAddVariableOp,
    AssignSubVariableOp,
    VarIsInitializedOp,
    VariableShape,
    MlirLocalVarOp,
    ResourceCountUpTo,
    ResourceGatherNd,
    ResourceStridedSliceAssign,
    ResourceScatterUpdate,
    ResourceScatterAdd,
    ResourceScatterSub,
    ResourceScatterMul,
    ResourceScatterDiv,
    ResourceScatterMin,
    ResourceScatterMax,
    ResourceScatterNdUpdate,
    ResourceScatterNdAdd,
    ResourceScatterNdSub,
    ResourceScatterNdMin,
    ResourceScatterNdMax,
];

/// The type of the variable behind `handle`, whose elements must be like those of `like`.
pub(super) fn held_like(handle: &Operand, like: &Type) -> Result<Type> {
    let elements = Type::unranked(like.element().clone());
    let Some(held) = derived::held(&handle.ty) else { return Ok(elements) };
    held.merge(&elements)
        .ok_or_else(|| error!("uses {} with a variable of type {held}", like.element()))
}

/// Replaces the variable's value with what `change` makes of it.
fn update<'b>(
    b: &'b Builder,
    handle: &Operand,
    like: &Operand,
    change: impl FnOnce(Term<'b>) -> Term<'b>,
) -> Result<Option<Vec<Term<'b>>>> {
    let (handle, ty) = (b.term(handle), held_like(handle, &like.ty)?);
    handle.assign(change(handle.read(&ty)));
    Ok(Some(Vec::new()))
}

op! {
    /// Gives a variable a new value.
    Effectful "tf.AssignVariableOp" AssignVariableOp(resource: Resource, value: Tensor)
        { validate_shape: bool = false }
}

impl Rules for AssignVariableOp {
    removed_by!("tf-promote-resources-to-args");

    fn infer(&self) -> Result<()> {
        Ok(())
    }
}

/// `value`, which must have the shape of `variable`. If it cannot, the op fails only when it runs.
fn shaped_like<'b>(value: Term<'b>, variable: Term<'b>, name: &str) -> Term<'b> {
    let (found, expected) = (value.ty().shape().clone(), variable.ty().shape().clone());
    if found.is_compatible(&expected) {
        return value.ensure_shape(&expected);
    }
    let message = format!("needs the shape {expected}, but got {found}");
    value.builder().literal(Tensor::scalar(false)).require(name, &message, &[]);
    if found.rank() == Some(0) { value } else { variable }
}

macro_rules! accumulations {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $operator:tt;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Effectful $name $view(resource: Resource, value: Tensor)
        }

        impl Rules for $view {
            removed_by!("tf-device-decompose-resource-ops");

            fn infer(&self) -> Result<()> {
                Ok(())
            }

            fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
                let value = b.term(&self.value);
                update(b, &self.resource, &self.value, |x| x $operator shaped_like(value, x, $name))
            }
        }
    )*};
}

accumulations! {
    /// Adds `value` to a variable of the same shape.
    "tf.AssignAddVariableOp" AssignAddVariableOp +;
    /// Subtracts `value` from a variable of the same shape.
    "tf.AssignSubVariableOp" AssignSubVariableOp -;
}

op! {
    /// Whether a variable has a value. A loaded model's variables all do.
    Effectful "tf.VarIsInitializedOp" VarIsInitializedOp(resource: Resource) -> is_initialized
}

impl Rules for VarIsInitializedOp {
    removed_by!("tf-promote-resources-to-args");

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::Bool))
    }
}

op! {
    /// The sizes of a variable.
    Effectful "tf.VariableShape" VariableShape(input: Resource)
        { out_type: DType => |op| derived::element_or(op, DType::I32) } -> output
}

impl Rules for VariableShape {
    removed_by!("tf-device-decompose-resource-ops");

    fn infer(&self) -> Result<Type> {
        let rank = derived::held(&self.input.ty).and_then(|held| held.shape().rank());
        Ok(Type::tensor([Dim::from(rank)][..].into(), self.out_type))
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        let sizes = |held: &Type| {
            let value = b.term(&self.input).read(held);
            vec![value.op::<super::ShapeOf>(&[], |op| op.attribute("out_type", self.out_type))]
        };
        Ok(derived::held(&self.input.ty).map(sizes))
    }
}

op! {
    /// A handle to a variable that only this run of this block can reach.
    Effectful "tf.MlirLocalVarOp" MlirLocalVarOp() -> resource
}

impl Rules for MlirLocalVarOp {
    removed_by!("tf-resource-op-lifting-for-main-function");

    fn infer(&self) -> Result<Type> {
        let ty = self.declared.one()?;
        let is_handle = ty.is_tensor() && matches!(ty.element().kind(), TypeKind::Resource(_));
        ensure!(is_handle, "needs to give a resource handle, but got {ty}");
        Ok(ty.clone())
    }
}

op! {
    /// Gives a scalar variable's value and adds 1 to it. Reaching `limit` is an error.
    Effectful "tf.ResourceCountUpTo" ResourceCountUpTo(resource: Resource)
        { limit: i64, dtype "T": DType => derived::element } -> output
}

impl Rules for ResourceCountUpTo {
    removed_by!("tf-device-decompose-resource-ops");

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], self.dtype))
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        let handle = b.term(&self.resource);
        let count = handle.read(&self.infer()?);
        let limit = count.scalar_like(self.limit);
        count.lt(limit).require(Self::NAME, "has reached its limit of {}", &[limit]);
        handle.assign(count + 1);
        Ok(Some(vec![count]))
    }
}

op! {
    /// The slices of a variable at positions whose coordinates lie along the last axis of `indices`.
    Effectful "tf.ResourceGatherNd" ResourceGatherNd(resource: Resource, indices: Index)
        { dtype: Type => derived::element } -> output
}

impl Rules for ResourceGatherNd {
    removed_by!("tf-device-decompose-resource-ops");

    fn infer(&self) -> Result<Type> {
        let held = held_like(&self.resource, &self.dtype)?;
        Ok(held.with_shape(slices_shape(held.shape(), &self.indices)?))
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        let value = b.term(&self.resource).read(&held_like(&self.resource, &self.dtype)?);
        Ok(Some(vec![value.op::<super::GatherNd>(&[b.term(&self.indices)], blame(Self::NAME))]))
    }
}

op! {
    /// Writes `value`, broadcast, over the part of a variable that `tf.StridedSlice` would give.
    Effectful "tf.ResourceStridedSliceAssign" ResourceStridedSliceAssign(
        resource: Resource, begin: (T & Index), end: T, strides: T, value: Tensor
    ) {
        begin_mask: i64 = 0,
        end_mask: i64 = 0,
        ellipsis_mask: i64 = 0,
        new_axis_mask: i64 = 0,
        shrink_axis_mask: i64 = 0,
    }
}

impl Rules for ResourceStridedSliceAssign {
    removed_by!("tf-device-decompose-resource-ops");

    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        let masks = |op: NewOp| {
            blame(Self::NAME)(op)
                .attribute("begin_mask", self.begin_mask)
                .attribute("end_mask", self.end_mask)
                .attribute("ellipsis_mask", self.ellipsis_mask)
                .attribute("new_axis_mask", self.new_axis_mask)
                .attribute("shrink_axis_mask", self.shrink_axis_mask)
        };
        let bounds = [&self.begin, &self.end, &self.strides].map(|bound| b.term(bound));
        update(b, &self.resource, &self.value, |x| {
            // Slicing the elements' own positions tells where each value goes.
            let places =
                x.size().range().reshape(x.shape()).op::<super::StridedSlice>(&bounds, masks);
            let values = b.term(&self.value).broadcast_to(places.shape());
            let written = scatter::<super::TensorScatterUpdate>;
            written(x.flatten(), places.flatten(), values.flatten(), Self::NAME).reshape(x.shape())
        })
    }
}

macro_rules! scatters {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident = $combine:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            /// The indices are along the first axis, and a scalar update stands for every slice.
            Effectful $name $view(resource: Resource, indices: Index, updates: Tensor)
        }

        impl Rules for $view {
            removed_by!("tf-device-decompose-resource-ops");

            fn infer(&self) -> Result<()> {
                Ok(())
            }

            fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
                update(b, &self.resource, &self.updates, |x| {
                    let (indices, slice) = (b.term(&self.indices), x.dims_from(1));
                    let updates = b.term(&self.updates).broadcast_to(indices.shape().concat(slice));
                    $combine(x, indices.flatten(), updates.reshape(slice.after(indices.size())), $name)
                })
            }
        }
    )*};
}

scatters! {
    /// Writes slices of a variable.
    "tf.ResourceScatterUpdate" ResourceScatterUpdate = scatter::<super::TensorScatterUpdate>;
    /// Adds to slices of a variable.
    "tf.ResourceScatterAdd" ResourceScatterAdd = scatter::<super::TensorScatterAdd>;
    /// Subtracts from slices of a variable.
    "tf.ResourceScatterSub" ResourceScatterSub = scatter::<super::TensorScatterSub>;
    /// Lowers slices of a variable to `updates`.
    "tf.ResourceScatterMin" ResourceScatterMin = scatter::<super::TensorScatterMin>;
    /// Raises slices of a variable to `updates`.
    "tf.ResourceScatterMax" ResourceScatterMax = scatter::<super::TensorScatterMax>;
    /// Multiplies slices of a variable.
    "tf.ResourceScatterMul" ResourceScatterMul = |x, at, by, name| x * factors(x, at, by, name);
    /// Divides slices of a variable.
    "tf.ResourceScatterDiv" ResourceScatterDiv = |x, at, by, name| x / factors(x, at, by, name);
}

fn scatter<'b, T: Declared>(
    x: Term<'b>,
    indices: Term<'b>,
    updates: Term<'b>,
    name: &str,
) -> Term<'b> {
    x.op::<T>(&[indices.expand_dims(1), updates], blame(name))
}

/// The product of the updates for each slice of `x`.
fn factors<'b>(x: Term<'b>, indices: Term<'b>, updates: Term<'b>, name: &str) -> Term<'b> {
    // A segment reduction would skip a negative index, which a gather rejects.
    let indices = x.dim(0).range().gather(indices, name);
    updates.op::<super::UnsortedSegmentProd>(&[indices, x.dim(0)], |op| op)
}

macro_rules! nd_scatters {
    ($($name:literal $view:ident = $pure:ident;)*) => {$(
        op! {
            /// Changes a variable as the `tf.TensorScatter` op of the same ending changes a tensor.
            Effectful $name $view(resource: Resource, indices: Index, updates: Tensor)
                { use_locking: bool = true, bad_indices_policy: BadIndices = BadIndices::Unset }
        }

        impl Rules for $view {
            removed_by!("tf-device-decompose-resource-ops");

            fn infer(&self) -> Result<()> {
                Ok(())
            }

            fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
                let describe = |op| blame($name)(op).attribute("bad_indices_policy", self.bad_indices_policy);
                let operands = [b.term(&self.indices), b.term(&self.updates)];
                update(b, &self.resource, &self.updates, |x| x.op::<super::$pure>(&operands, describe))
            }
        }
    )*};
}

nd_scatters! {
    "tf.ResourceScatterNdUpdate" ResourceScatterNdUpdate = TensorScatterUpdate;
    "tf.ResourceScatterNdAdd" ResourceScatterNdAdd = TensorScatterAdd;
    "tf.ResourceScatterNdSub" ResourceScatterNdSub = TensorScatterSub;
    "tf.ResourceScatterNdMin" ResourceScatterNdMin = TensorScatterMin;
    "tf.ResourceScatterNdMax" ResourceScatterNdMax = TensorScatterMax;
}
