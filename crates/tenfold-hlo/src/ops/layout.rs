//! Ops that rearrange or repeat all of a tensor's elements.

use tenfold_ir::{Builder, Dim, Elements, Operand, Result, Type, TypeKind, Types, Values};
use tenfold_ir::{ensure, family};

use crate::fold::{self, MAX_REPEATED};
use crate::gradient::rule::gradients;
use crate::interpreter::{Data, Known, Run, movement, single};
use crate::rules::{NEVER_FOLD, Rules, Style, just, one, op};
use crate::{Build, typing};

family![Reshape, Transpose, BroadcastInDim, Reverse];

/// A constant of type `result`, if `operand` has one value everywhere.
pub(super) fn resized_splat(b: &Builder, operand: &Operand, result: &Type) -> Option<Values> {
    let value = operand.constant.as_ref()?.stored().reshape(&[]).ok()?;
    just(fold::constant(b, Elements::new(result.clone(), value).ok()?).ok()?)
}

/// The type of a result whose sizes are declared, and whose elements are the operand's.
pub(super) fn declared_shape(operand: &Operand, result: &Type) -> Type {
    typing::requantized(result.with_element(operand.ty.element().clone()), Some(result))
}

op! {
    /// The same elements, in row-major order, in another shape.
    Pure "stablehlo.reshape" Reshape(operand: Tensor) -> result
}

impl Rules for Reshape {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let result = self.declared.one()?;
        typing::type_dims(result)?;
        let (from, to) = (self.operand.shape(), result.shape());
        ensure!(
            from.element_count().is_compatible(to.element_count()),
            "cannot turn the {} elements of {from} into the {} of {to}",
            from.element_count(),
            to.element_count()
        );
        // A bounded axis may be carried along; its size is then the one that is left over.
        let unknown = to.dims().unwrap_or_default().iter().filter(|dim| !dim.is_known()).count();
        let is_bounded =
            matches!(result.kind(), TypeKind::Tensor { bounds, .. } if !bounds.is_empty());
        ensure!(
            unknown == 0 || (unknown == 1 && is_bounded),
            "needs a result of known sizes, but got {result}"
        );
        let ty = declared_shape(&self.operand, result);
        let known: Dim =
            typing::type_dims(result)?.iter().copied().filter(|dim| dim.is_known()).product();
        match from.element_count().get().zip(known.get()).filter(|_| unknown == 1) {
            Some((count, known @ 1..)) if count % known == 0 => {
                let size = |dim: &Dim| dim.get().unwrap_or(count / known);
                one(ty.with_shape(typing::type_dims(result)?.iter().map(size).collect()))
            }
            _ => one(ty),
        }
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(self.operand.data()?.reshape(&self.declared.data()?.1)?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let result = &self.declared[0];
        let dims = result.shape().to_static()?;
        if self.operand.ty == *result {
            return just(self.operand.value);
        }
        if let Some(constant) = &self.operand.constant {
            return match constant.stored().reshape(&dims) {
                Ok(tensor) => {
                    just(fold::constant(b, Elements::new(result.clone(), tensor).ok()?).ok()?)
                }
                Err(_) => resized_splat(b, &self.operand, result),
            };
        }
        let inner = b.producer::<Reshape>(self.operand.value)?;
        inner.operand.shape().is_static().then_some(())?;
        just(b.expr(inner.operand).reshape(dims).finish().ok()?)
    }
}

op! {
    /// Axis `i` of the result is axis `permutation[i]` of the operand.
    Pure "stablehlo.transpose" Transpose(operand: Tensor) { permutation: Vec<usize> } -> result
}

impl Rules for Transpose {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let rank = typing::dims(&self.operand)?.len();
        typing::expect_length("permutation", &self.permutation, rank)?;
        typing::expect_axes("permutation", &self.permutation, rank)?;
        let ty = typing::pick_axes(&self.operand.ty, &self.permutation);
        one(typing::requantized(ty, self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(movement::transpose(&self.operand.data()?, &self.permutation)?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        if self.permutation.is_sorted() {
            return just(self.operand.value);
        }
        if let Some(inner) = b.producer::<Transpose>(self.operand.value) {
            let permutation = typing::pick(&inner.permutation, &self.permutation);
            return just(b.expr(inner.operand).transpose(permutation).finish().ok()?);
        }
        let dims =
            self.declared[0].shape().to_static().filter(|_| self.operand.shape().is_static())?;
        if self.permutation.iter().filter(|&&axis| self.operand.dim(axis) != 1).is_sorted() {
            return just(b.expr(&self.operand).reshape(dims).finish().ok()?);
        }
        if let Some(inner) = b.producer::<BroadcastInDim>(self.operand.value) {
            let axes =
                typing::pick(&movement::inverse(&self.permutation), &inner.broadcast_dimensions);
            return just(b.expr(inner.operand).broadcast_in_dim(dims, axes).finish().ok()?);
        }
        resized_splat(b, &self.operand, &self.declared[0])
    }
}

op! {
    /// Repeats the operand to fill the result. Its axis `i`, which has size 1 or the right size,
    /// becomes axis `broadcast_dimensions[i]`.
    Pure "stablehlo.broadcast_in_dim" BroadcastInDim(operand: Tensor)
        { broadcast_dimensions: Vec<usize> } -> result
}

/// Checks that `operand` can be broadcast to `result`, with its axes becoming `axes`.
pub(super) fn expect_broadcast(operand: &Operand, axes: &[usize], result: &Type) -> Result<()> {
    let (from, to) = (typing::dims(operand)?, typing::type_dims(result)?);
    typing::expect_length("broadcast_dimensions", axes, from.len())?;
    typing::expect_axes("broadcast_dimensions", axes, to.len())?;
    for (axis, (&size, &target)) in from.iter().zip(axes).enumerate() {
        ensure!(
            size == 1 || size.is_compatible(to[target]),
            "cannot broadcast axis {axis} of size {size} to axis {target} of size {}",
            to[target]
        );
    }
    Ok(())
}

impl Rules for BroadcastInDim {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let (result, axes) = (self.declared.one()?, &self.broadcast_dimensions);
        expect_broadcast(&self.operand, axes, result)?;
        // An axis of unknown size can only be one of the operand's.
        let mut dims = typing::type_dims(result)?.to_vec();
        for (axis, dim) in dims.iter_mut().enumerate().filter(|(_, dim)| !dim.is_known()) {
            let source = axes.iter().position(|&target| target == axis);
            let error = || tenfold_ir::error!("needs a result of known sizes, but got {result}");
            *dim = self.operand.dim(source.ok_or_else(error)?);
        }
        one(declared_shape(&self.operand, result).with_shape(dims[..].into()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let dims = self.declared.data()?.1;
        single(movement::broadcast(&self.operand.data()?, &dims, &self.broadcast_dimensions)?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let (result, axes) = (&self.declared[0], &self.broadcast_dimensions);
        let (from, dims) = (self.operand.shape().to_static()?, result.shape().to_static()?);
        let long_axes: Vec<usize> = (0..from.len()).filter(|&axis| from[axis] != 1).collect();
        let keeps_order = typing::pick(axes, &long_axes).is_sorted();
        if keeps_order && self.operand.shape().element_count() == result.shape().element_count() {
            return just(b.expr(&self.operand).reshape(dims).finish().ok()?);
        }
        if let Some(inner) = b.producer::<BroadcastInDim>(self.operand.value) {
            let axes = typing::pick(axes, &inner.broadcast_dimensions);
            return just(b.expr(inner.operand).broadcast_in_dim(dims, axes).finish().ok()?);
        }
        // A reshape that only adds axes of size 1 is itself a broadcast.
        if let Some(inner) = b.producer::<Reshape>(self.operand.value)
            && inner.operand.shape().to_static()?[..] == typing::pick(&from, &long_axes)
        {
            let axes = typing::pick(axes, &long_axes);
            return just(b.expr(inner.operand).broadcast_in_dim(dims, axes).finish().ok()?);
        }
        resized_splat(b, &self.operand, result)
    }

    fn cost(&self) -> usize {
        let limit = self.operand.shape().element_count().get().max(Some(MAX_REPEATED));
        if self.declared[0].shape().element_count().get() <= limit { 0 } else { NEVER_FOLD }
    }
}

op! {
    /// Reverses the order of the elements along `dimensions`.
    Pure "stablehlo.reverse" Reverse(operand: Tensor) { dimensions: Vec<usize> } -> result
}

impl Rules for Reverse {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        typing::expect_axes("dimensions", &self.dimensions, typing::dims(&self.operand)?.len())?;
        one(typing::requantized(self.operand.ty.clone(), self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(movement::reverse(&self.operand.data()?, &self.dimensions)?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let is_splat = self.operand.constant.as_ref().is_some_and(Elements::is_splat);
        if is_splat || self.dimensions.iter().all(|&axis| self.operand.dim(axis) == 1) {
            return just(self.operand.value);
        }
        let inner = b.producer::<Reverse>(self.operand.value)?;
        let is_reversed =
            |axis: &usize| self.dimensions.contains(axis) != inner.dimensions.contains(axis);
        let axes: Vec<usize> = (0..self.operand.rank()?).filter(is_reversed).collect();
        just(b.expr(&inner.operand).reverse(axes).finish().ok()?)
    }
}

gradients! { |op, g|
    Reshape(x) => g.reshape(x.dims());
    Transpose() => g.transpose(movement::inverse(&op.view::<Transpose>()?.permutation));
    Reverse() => g.reverse(op.view::<Reverse>()?.dimensions);
    BroadcastInDim(x) => {
        let mut kept = op.view::<BroadcastInDim>()?.broadcast_dimensions;
        let mut lengths = x.dims().into_iter();
        kept.retain(|_| lengths.next() != Some(1));
        let sums = g.sum(Vec::from_iter((0..g.rank()).filter(|axis| !kept.contains(axis))));
        let order = kept.iter().map(|axis| kept.iter().filter(|&other| other < axis).count());
        sums.transpose(order).reshape(x.dims())
    };
}
