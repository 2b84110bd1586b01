//! Ops that make tensors from nothing.

use tenfold_ir::{Elements, Result, Tensor, Type, Types, ensure, family};

use crate::fold::MAX_REPEATED;
use crate::interpreter::{Data, Known, Run, movement, single};
use crate::rules::{NEVER_FOLD, Rules, Style, one, op};
use crate::typing;

family![Constant, Iota];

op! {
    /// The tensor `value`.
    Constant "stablehlo.constant" Constant() { value: Elements } -> output
}

impl Rules for Constant {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let ty = self.value.ty();
        // The numbers of a quantized constant are written as they are stored.
        match self.declared.first().filter(|result| result.quantized().is_some()) {
            Some(result)
                if result.storage().map(|dtype| dtype.bits())
                    == ty.storage().map(|dtype| dtype.bits()) =>
            {
                one(ty.with_element(result.element().clone()))
            }
            _ => one(ty.clone()),
        }
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(self.value.tensor()?)
    }
}

op! {
    /// A tensor whose elements are their own index along `iota_dimension`.
    Pure "stablehlo.iota" Iota() { iota_dimension: usize } -> output
}

impl Iota {
    pub(super) fn verify(ty: &Type, axis: usize) -> Result<()> {
        ensure!(typing::numbers(ty)?.bits() > 1, "cannot count in booleans");
        typing::expect_axes("iota_dimension", &[axis], typing::type_dims(ty)?.len())
    }
}

impl Rules for Iota {
    fn infer(&self) -> Result<Types> {
        let ty = self.declared.one()?;
        ty.static_dims()?;
        Iota::verify(ty, self.iota_dimension)?;
        one(ty.clone())
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (dtype, dims) = self.declared.data()?;
        let count = if dims.contains(&0) { 0 } else { dims[self.iota_dimension] };
        let indices = Tensor::from_fn(dtype, &[count], Into::into)?;
        single(movement::broadcast(&indices, &dims, &[self.iota_dimension])?)
    }

    fn cost(&self) -> usize {
        let shape = self.declared[0].shape();
        let limit = shape.dim(self.iota_dimension).get().max(Some(MAX_REPEATED));
        if shape.element_count().get() <= limit { 0 } else { NEVER_FOLD }
    }
}
