//! Ops that the specification has dropped but exporters still emit. Each becomes a current one.

use tenfold_ir::{Builder, DeclaredTypes, Dim, List, Name, Operand, Result, Types, Values};
use tenfold_ir::{ensure, error, family};

use super::DotGeneral;
use super::dynamic::by_static_form;
use crate::attributes::{DotDimensions, Precision};
use crate::rules::{Rules, Style, one, op, results};
use crate::{Build, Expr, typing};

family![Broadcast, Dot, TorchIndexSelect, Einsum, UnaryEinsum];

op! {
    /// Repeats the operand along new first axes.
    Pure "stablehlo.broadcast" Broadcast(operand: Tensor) { broadcast_sizes: Vec<usize> } -> result
}

impl Broadcast {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let dims =
            self.declared[0].shape().to_static().filter(|_| self.operand.shape().is_static())?;
        Some(b.expr(&self.operand).broadcast_to(dims))
    }
}

impl Rules for Broadcast {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let added = self.broadcast_sizes.iter().map(|&size| Dim::from(size));
        one(self
            .operand
            .ty
            .with_shape(added.chain(typing::dims(&self.operand)?.iter().copied()).collect()))
    }

    by_static_form!();
}

op! {
    /// The product of vectors or matrices.
    Pure "stablehlo.dot" Dot(lhs: Tensor, rhs: Tensor)
        { precision_config: Option<List<Precision>> } -> result
}

impl Dot {
    fn dimensions(&self) -> DotDimensions {
        DotDimensions {
            lhs_contracting_dimensions: vec![self.lhs.rank().unwrap_or(0).saturating_sub(1)],
            rhs_contracting_dimensions: vec![0],
            ..DotDimensions::default()
        }
    }

    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        Some(b.expr(&self.lhs).op::<DotGeneral>(&[b.expr(&self.rhs)], |op| {
            op.attribute("dot_dimension_numbers", self.dimensions())
                .attribute("precision_config", self.precision_config.clone())
                .result(self.declared[0].clone())
        }))
    }
}

impl Rules for Dot {
    const STYLE: Style = Style::Product;

    fn infer(&self) -> Result<Types> {
        let ranks = [typing::dims(&self.lhs)?.len(), typing::dims(&self.rhs)?.len()];
        ensure!(
            ranks.iter().all(|rank| (1..=2).contains(rank)),
            "needs vectors or matrices, but got the ranks {ranks:?}"
        );
        let general = DotGeneral {
            lhs: self.lhs.clone(),
            rhs: self.rhs.clone(),
            dot_dimension_numbers: self.dimensions(),
            precision_config: self.precision_config.clone(),
            algorithm: None,
            declared: self.declared.clone(),
        };
        general.infer()
    }

    by_static_form!();
}

op! {
    /// Replaces axis `dim` with the axes of `index` that follow the `batch_dims` shared ones.
    Pure "stablehlo.torch_index_select" TorchIndexSelect(operand: Tensor, index: Int)
        { dim: i64, batch_dims: i64 } -> result
}

impl TorchIndexSelect {
    fn axis_and_batch_rank(&self) -> Result<(usize, usize)> {
        let axis = crate::expr::Axis::resolve(self.dim, typing::dims(&self.operand)?.len())?;
        let rank = typing::dims(&self.index)?.len();
        let batch_rank =
            if self.batch_dims < 0 { self.batch_dims + rank as i64 } else { self.batch_dims };
        let batch_rank = usize::try_from(batch_rank).ok().filter(|&count| count <= axis.min(rank));
        Ok((
            axis,
            batch_rank.ok_or_else(|| {
                error!("cannot have {} batch axes before axis {axis}", self.batch_dims)
            })?,
        ))
    }

    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let (axis, batch_rank) =
            self.axis_and_batch_rank().ok().filter(|_| self.operand.shape().is_static())?;
        Some(b.expr(&self.operand).take_batched(b.expr(&self.index), axis, batch_rank))
    }
}

impl Rules for TorchIndexSelect {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let (axis, batch_rank) = self.axis_and_batch_rank()?;
        let (dims, index) = (typing::dims(&self.operand)?, typing::dims(&self.index)?);
        let is_shared = dims.iter().zip(&index[..batch_rank]).all(|(a, &b)| a.is_compatible(b));
        ensure!(
            is_shared,
            "needs {batch_rank} shared first axes, but got the shapes {dims:?} and {index:?}"
        );
        one(self.operand.ty.with_shape(
            [&dims[..axis], &index[batch_rank..], &dims[axis + 1..]].concat()[..].into(),
        ))
    }

    by_static_form!();
}

op! {
    /// A product in Einstein's notation, such as `ab,bc->ac`.
    Pure "stablehlo.einsum" Einsum(lhs: T, rhs: T) { einsum_config: Name } -> result
}

op! {
    /// Sums and transposes in Einstein's notation, such as `abc->ca`.
    Pure "stablehlo.unary_einsum" UnaryEinsum(operand: Tensor) { einsum_config: Name } -> result
}

/// A letter for each axis of each operand, and of the result.
struct Equation<'a> {
    inputs: Vec<(&'a Operand, Vec<char>)>,
    output: Vec<char>,
}

impl<'a> Equation<'a> {
    fn parse(text: &str, operands: &[&'a Operand]) -> Result<Equation<'a>> {
        let letters = |term: &str| term.chars().filter(|letter| *letter != ' ').collect::<Vec<_>>();
        let (inputs, output) =
            text.split_once("->").ok_or_else(|| error!("needs '->' in {text:?}"))?;
        let terms: Vec<Vec<char>> = inputs.split(',').chain([output]).map(letters).collect();
        ensure!(terms.len() == operands.len() + 1, "needs {} operands in {text:?}", operands.len());
        for term in &terms {
            let is_new = |(index, letter): (usize, &char)| {
                letter.is_alphabetic() && !term[..index].contains(letter)
            };
            ensure!(
                term.iter().enumerate().all(is_new),
                "needs a different letter for each axis in {text:?}"
            );
        }
        Ok(Equation {
            inputs: operands.iter().copied().zip(terms).collect(),
            output: letters(output),
        })
    }

    fn infer(&self, declared: &DeclaredTypes) -> Result<Types> {
        let mut sizes = rustc_hash::FxHashMap::<char, Dim>::default();
        for (operand, term) in &self.inputs {
            typing::expect_length("a term of einsum_config", term, typing::dims(operand)?.len())?;
            for (letter, &size) in term.iter().zip(typing::dims(operand)?) {
                let known = sizes.entry(*letter).or_insert(size);
                *known = known
                    .merge(size)
                    .ok_or_else(|| error!("has the sizes {known} and {size} for '{letter}'"))?;
            }
        }
        let size = |letter| {
            sizes.get(letter).copied().ok_or_else(|| error!("has '{letter}' in no operand"))
        };
        let ty = declared.first().unwrap_or(&self.inputs[0].0.ty);
        one(ty.with_shape(self.output.iter().map(size).collect::<Result<_>>()?))
    }

    fn build<'b>(&self, b: &'b Builder, result: &tenfold_ir::Type) -> Option<Expr<'b>> {
        let places = |letters: &[char], term: &[char]| -> Vec<usize> {
            letters
                .iter()
                .filter_map(|letter| term.iter().position(|other| other == letter))
                .collect()
        };
        let only = |term: &[char], keep: &dyn Fn(&char) -> bool| -> Vec<char> {
            term.iter().copied().filter(keep).collect()
        };
        result.shape().to_static()?;
        let first = b.expr(self.inputs[0].0).convert(result.dtype()?);
        let (product, term) = match &self.inputs[..] {
            [(_, left), (rhs, right)] => {
                let shared = only(left, &|letter| right.contains(letter));
                let batch = only(&shared, &|letter| self.output.contains(letter));
                let contracted = only(&shared, &|letter| !self.output.contains(letter));
                let dimensions = DotDimensions {
                    lhs_batching_dimensions: places(&batch, left),
                    rhs_batching_dimensions: places(&batch, right),
                    lhs_contracting_dimensions: places(&contracted, left),
                    rhs_contracting_dimensions: places(&contracted, right),
                };
                let free = only(&[&left[..], right].concat(), &|letter| !shared.contains(letter));
                (
                    first.dot_general(b.expr(rhs).convert(first.dtype()), dimensions),
                    [batch, free].concat(),
                )
            }
            inputs => (first, inputs[0].1.clone()),
        };
        let summed = places(&only(&term, &|letter| !self.output.contains(letter)), &term);
        let total = if summed.is_empty() { product } else { product.sum(summed) };
        Some(
            total.transpose(places(
                &self.output,
                &only(&term, &|letter| self.output.contains(letter)),
            )),
        )
    }
}

macro_rules! einsum_rules {
    ($($view:ident($($operand:ident),+)),*) => {
        $(impl $view {
            fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
                let equation = Equation::parse(&self.einsum_config, &[$(&self.$operand),+]).ok()?;
                equation.build(b, &self.declared[0])
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Types> {
                Equation::parse(&self.einsum_config, &[$(&self.$operand),+])?.infer(&self.declared)
            }

            by_static_form!();
        })*
    };
}

einsum_rules!(Einsum(lhs, rhs), UnaryEinsum(operand));
