//! Ops that take sizes as operands. Each becomes its static form once those are constant.

use tenfold_ir::{Builder, DType, Dim, Operand, Result, Tensor, Type, TypeKind, Types, Values};
use tenfold_ir::{ensure, error, family};

use super::Iota;
use super::layout::{declared_shape, expect_broadcast};
use crate::interpreter::{Data, Known, Run, movement, single};
use crate::rules::{Rules, Style, just, one, op, results};
use crate::{Build, Expr, typing};

family![GetDimensionSize, SetDimensionSize, DynamicReshape, DynamicBroadcastInDim, DynamicIota];

/// Checks that `operand` is a vector with `length` entries.
pub(super) fn expect_vector(name: &str, operand: &Operand, length: usize) -> Result<()> {
    let fits = operand.shape().is_compatible(&[length][..].into());
    ensure!(fits, "needs '{name}' to have {length} entries, but got {}", operand.ty);
    Ok(())
}

/// The contents of `operand`, if they are constant; they must not be negative.
pub(super) fn sizes(name: &str, operand: &Operand) -> Result<Option<Vec<usize>>> {
    let Some(values) = operand.ints() else { return Ok(None) };
    let sizes: Option<Vec<usize>> = values.iter().map(|&size| size.try_into().ok()).collect();
    sizes.map(Some).ok_or_else(|| error!("needs '{name}' not to be negative, but got {values:?}"))
}

/// `result`, with the sizes in `operand` if they are constant.
pub(super) fn sized_by(name: &str, operand: &Operand, result: &Type) -> Result<Type> {
    expect_vector(name, operand, typing::type_dims(result)?.len())?;
    let Some(sizes) = sizes(name, operand)? else { return Ok(result.clone()) };
    let ty = result.merge(&result.with_shape(sizes[..].into()));
    ty.ok_or_else(|| error!("has {sizes:?} in '{name}', but its result is declared as {result}"))
}

op! {
    /// The size of one axis.
    Pure "stablehlo.get_dimension_size" GetDimensionSize(operand: Tensor)
        { dimension: usize } -> result
}

impl GetDimensionSize {
    fn size(&self) -> Option<Tensor> {
        Some(Tensor::scalar(i32::try_from(self.operand.dim(self.dimension).get()?).ok()?))
    }
}

impl Rules for GetDimensionSize {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        typing::expect_axes("dimension", &[self.dimension], typing::dims(&self.operand)?.len())?;
        one(Type::ranked(&[], DType::I32))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(
            self.size()
                .ok_or_else(|| error!("a size of {} does not fit in i32", self.operand.ty))?,
        )
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        just(b.tensor(self.size()?).finish().ok()?)
    }
}

op! {
    /// Gives one axis a size that is at most its bound. Elements that are added are zero.
    Pure "stablehlo.set_dimension_size" SetDimensionSize(operand: Tensor, size: Index)
        { dimension: usize } -> result
}

impl Rules for SetDimensionSize {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let (mut dims, axis) = (typing::dims(&self.operand)?.to_vec(), self.dimension);
        typing::expect_axes("dimension", &[axis], dims.len())?;
        typing::expect_scalar("size", &self.size)?;
        let mut bounds = match self.declared.first().unwrap_or(&self.operand.ty).kind() {
            TypeKind::Tensor { bounds, .. } if bounds.len() == dims.len() => bounds.clone(),
            _ => vec![Dim::UNKNOWN; dims.len()],
        };
        let bound = bounds[axis].get().or(dims[axis].get());
        let size = sizes("size", &self.size)?.map(|size| size[0]);
        if let Some((size, bound)) = size.zip(bound) {
            ensure!(
                size <= bound,
                "cannot give axis {axis} the size {size}, above its bound {bound}"
            );
        }
        (dims[axis], bounds[axis]) = (size.into(), bound.into());
        let element = self.operand.ty.element().clone();
        let plain = Type::tensor(dims[..].into(), element.clone());
        one(Type::new(TypeKind::Tensor { shape: plain.shape().clone(), element, bounds })
            .merge(&plain)
            .unwrap_or(plain))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (operand, (dtype, dims)) = (self.operand.data()?, self.declared.data()?);
        let added = |(&to, &from): (&usize, &usize)| (0, to as i64 - from as i64);
        let edges: Vec<(i64, i64)> = dims.iter().zip(operand.shape()).map(added).collect();
        single(movement::pad(
            &operand,
            &Tensor::full(dtype, &[], 0)?,
            &edges,
            &movement::ones(dims.len()),
        )?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let size = usize::try_from(self.size.int()?).ok()?;
        (size <= self.operand.shape().to_static()?[self.dimension]).then_some(())?;
        just(b.expr(&self.operand).slice_axis(self.dimension, 0..size).finish().ok()?)
    }
}

/// The rules of an op that is another one once `static_form` can build it.
macro_rules! by_static_form {
    () => {
        fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
            self.static_form(b).map_or(Ok(None), results)
        }

        fn simplify(&self, b: &Builder) -> Option<Values> {
            self.decompose(b).ok()?
        }
    };
}
pub(super) use by_static_form;

op! {
    /// A reshape to `output_shape`.
    Pure "stablehlo.dynamic_reshape" DynamicReshape(operand: Tensor, output_shape: Int) -> result
}

impl DynamicReshape {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        Some(b.expr(&self.operand).reshape(self.declared[0].shape().to_static()?))
    }
}

impl Rules for DynamicReshape {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let result = sized_by("output_shape", &self.output_shape, self.declared.one()?)?;
        let (from, to) = (self.operand.shape(), result.shape());
        ensure!(
            from.element_count().is_compatible(to.element_count()),
            "cannot reshape {from} to {to}"
        );
        one(declared_shape(&self.operand, &result))
    }

    by_static_form!();
}

op! {
    /// A `broadcast_in_dim` to `output_dimensions`.
    Pure "stablehlo.dynamic_broadcast_in_dim"
        DynamicBroadcastInDim(operand: Tensor, output_dimensions: Int) {
        broadcast_dimensions: Vec<usize>,
        known_expanding_dimensions: Option<Vec<usize>>,
        known_nonexpanding_dimensions: Option<Vec<usize>>,
    } -> result
}

impl DynamicBroadcastInDim {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let dims =
            self.declared[0].shape().to_static().filter(|_| self.operand.shape().is_static())?;
        Some(b.expr(&self.operand).broadcast_in_dim(dims, &self.broadcast_dimensions))
    }
}

impl Rules for DynamicBroadcastInDim {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let result = sized_by("output_dimensions", &self.output_dimensions, self.declared.one()?)?;
        expect_broadcast(&self.operand, &self.broadcast_dimensions, &result)?;
        let known = [&self.known_expanding_dimensions, &self.known_nonexpanding_dimensions];
        let known: Vec<usize> = known.into_iter().flatten().flatten().copied().collect();
        typing::expect_axes("the known dimensions", &known, self.broadcast_dimensions.len())?;
        one(declared_shape(&self.operand, &result))
    }

    by_static_form!();
}

op! {
    /// An `iota` of `output_shape`.
    Pure "stablehlo.dynamic_iota" DynamicIota(output_shape: Int) { iota_dimension: usize } -> result
}

impl DynamicIota {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let result = &self.declared[0];
        Some(b.iota(result.storage()?, result.shape().to_static()?, self.iota_dimension))
    }
}

impl Rules for DynamicIota {
    fn infer(&self) -> Result<Types> {
        let result = sized_by("output_shape", &self.output_shape, self.declared.one()?)?;
        Iota::verify(&result, self.iota_dimension)?;
        one(result)
    }

    by_static_form!();
}
