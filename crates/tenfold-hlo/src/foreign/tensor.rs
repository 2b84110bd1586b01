//! The part of the `tensor` dialect that moves sizes in and out of tensors.

use tenfold_ir::text::Piece::{self, Conversion, Dictionary, FunctionType, Operands, Text};
use tenfold_ir::text::Syntax;
use tenfold_ir::{Builder, Operand, Result, Tensor, Type, Types, Values, ensure, error, family};

use super::implied::{FIRST_OPERAND, RESULT, implied, only};
use super::{Read, computed, index};
use crate::interpreter::{Data, Known, Run, single};
use crate::rules::{NEVER_FOLD, Rules, Style, just, one, op};

family![Cast, Dim, Rank, Extract, Insert, FromElements, Reshape];

/// `first`, and then indices up to `count` operands.
fn with_indices(first: &[&Type], count: usize) -> Vec<Type> {
    first.iter().copied().cloned().chain(std::iter::repeat(index())).take(count).collect()
}

#[rustfmt::skip]
pub(super) const SYNTAX: Syntax = Syntax {
    ops: &[&[
        ("cast", &[Piece::Operand, Dictionary, Conversion("to")]),
        ("dim rank", &[
            Dictionary, Operands,
            implied!(FIRST_OPERAND, |written, count| Some((with_indices(&[only(written)?], count), index()))),
        ]),
        ("extract", &[
            Piece::Operand, Text("["), Operands, Text("]"), Dictionary,
            implied!(FIRST_OPERAND, |written, count| only(written).map(|ty| (with_indices(&[ty], count), ty.element().clone()))),
        ]),
        ("insert", &[
            Piece::Operand, Text(" into"), Piece::Operand, Text("["), Operands, Text("]"), Dictionary,
            implied!(RESULT, |written, count| only(written).map(|ty| (with_indices(&[ty.element(), ty], count), ty.clone()))),
        ]),
        ("from_elements", &[
            Operands, Dictionary,
            implied!(RESULT, |written, count| only(written).map(|ty| (vec![ty.element().clone(); count], ty.clone()))),
        ]),
        ("reshape", &[Piece::Operand, Text("("), Piece::Operand, Text(")"), Dictionary, FunctionType]),
    ]],
    ..Syntax::GENERIC
};

op! {
    /// The same tensor, with more or less known of its shape.
    Pure "tensor.cast" Cast(source: Tensor) -> dest
}

impl Rules for Cast {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        self.declared.one()?;
        one(self.source.ty.clone())
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(self.source.data()?)
    }

    fn simplify(&self, _: &Builder) -> Option<Values> {
        just(self.source.value)
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

op! {
    /// The size of one axis.
    Pure "tensor.dim" Dim(source: Tensor, index: Any) -> result
}

op! {
    /// The number of axes.
    Pure "tensor.rank" Rank(tensor: Tensor) -> result
}

op! {
    /// One element.
    Pure "tensor.extract" Extract(tensor: Tensor, indices: [Any]) -> result
}

op! {
    /// A tensor with one element replaced.
    Pure "tensor.insert" Insert(scalar: Any, dest: Tensor, indices: [Any]) -> result
}

op! {
    /// A tensor of these elements.
    Pure "tensor.from_elements" FromElements(elements: [Any]) -> result
}

op! {
    /// The same elements in the shape that an operand holds.
    Pure "tensor.reshape" Reshape(source: Tensor, shape: Int) -> result
}

computed! {
    Dim: |op, read| expect_indices(std::slice::from_ref(&op.index), None).map(|()| index())?,
        size_of_axis(&op.source, &read(&op.index)?)?;
    Rank: |op, _| index(),
        Tensor::scalar(op.tensor.rank().ok_or_else(|| error!("the rank is not known"))? as i64);
    Extract: |op, read| expect_indices(&op.indices, op.tensor.rank()).map(|()| op.tensor.ty.element().clone())?, {
        let tensor = read(&op.tensor)?;
        let at = position(&tensor, &op.indices, read)?;
        tensor.take(&[], |_| at)?
    };
    Insert: |op, read| {
        expect_indices(&op.indices, op.dest.rank())?;
        expect_elements(std::slice::from_ref(&op.scalar), &op.dest.ty)?
    }, {
        let (tensor, value) = (read(&op.dest)?, read(&op.scalar)?.at(0));
        let changed = position(&tensor, &op.indices, read)?;
        Tensor::from_fn(tensor.dtype(), tensor.shape(), |at| if at == changed { value } else { tensor.at(at) })?
    };
    FromElements: |op, read| {
        let (ty, count) = (op.declared.one()?, op.elements.len());
        ensure!(ty.is_tensor() && ty.shape().element_count() == count, "cannot make a {ty} of {count} elements");
        expect_elements(&op.elements, ty)?
    }, {
        let elements = op.elements.iter().map(read).collect::<Result<Vec<_>>>()?;
        let (dtype, dims) = op.declared.data()?;
        Tensor::from_fn(dtype, &dims, |at| elements[at].at(0))?
    };
    Reshape: |op, read| {
        let declared = op.declared.one()?.shape().clone();
        let sizes = super::small(&op.shape).and_then(|sizes| super::shape::sizes(&sizes)).ok();
        op.source.ty.with_shape(sizes.map_or(declared, |sizes| sizes[..].into()))
    }, read(&op.source)?.reshape(&super::shape::sizes(&read(&op.shape)?)?)?;
}

fn expect_indices(indices: &[Operand], rank: Option<usize>) -> Result<()> {
    let (types, count) = (crate::typing::types(indices), rank.unwrap_or(indices.len()));
    ensure!(types == vec![index(); count], "needs {count} indices, but got {types:?}");
    Ok(())
}

fn expect_elements(elements: &[Operand], tensor: &Type) -> Result<Type> {
    match elements.iter().find(|element| element.ty != *tensor.element()) {
        Some(other) => Err(error!("cannot put a {} in a {tensor}", other.ty)),
        None => Ok(tensor.clone()),
    }
}

/// The size of `source` along the axis that the scalar `axis` holds.
pub(super) fn size_of_axis(source: &Operand, axis: &Tensor) -> Result<Tensor> {
    let axis = super::shape::number(axis)?;
    let size = usize::try_from(axis).ok().and_then(|axis| source.dim(axis).get());
    Ok(Tensor::scalar(size.ok_or_else(|| error!("{} has no axis {axis}", source.ty))? as i64))
}

/// The row-major position of the element at `indices`.
fn position(tensor: &Tensor, indices: &[Operand], read: Read) -> Result<usize> {
    indices.iter().zip(tensor.shape()).try_fold(0, |position, (index, &size)| {
        let index = super::shape::number(&read(index)?)?;
        ensure!((0..size as i64).contains(&index), "the index {index} is not in [0, {size})");
        Ok(position * size + index as usize)
    })
}
