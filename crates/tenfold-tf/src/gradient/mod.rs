//! Gradients of `tf` ops, as `tf` ops. `docs/gradients.md` tells what they mean.
//!
//! [`open`] brings a function into the form that [`gradients`] works on, and [`close`] makes an
//! ordinary one of it again. Each op's rule is in the `gradients!` table of its family.

mod calculus;
mod custom;
mod form;
mod formulas;
pub(crate) mod rule;
mod steps;
mod sums;
mod tapes;

use calculus::TensorFlow;
pub use custom::forget_custom_gradients;
pub(crate) use custom::{CAPTURES, FUNCTION, TARGETS};
pub use form::{OpenVariable, close, ends, open};
pub(crate) use rule::{Backward, Part, Table};
pub use rule::{Treatment, treatment};
use tenfold_ir::{Builder, DType, Result, Value, ensure, reverse};

use crate::term::Terms;

/// The gradient of one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gradient {
    Dense(Value),
    /// Zeros, with each row of `values` added to the row that the vector `indices` names for it.
    Rows {
        indices: Value,
        values: Value,
    },
}

impl Gradient {
    /// This as one tensor, of the shape of `of`.
    pub fn dense(self, b: &Builder, of: Value) -> Result<Value> {
        match self {
            Gradient::Dense(value) => Ok(value),
            Gradient::Rows { indices, values } => {
                let parts = vec![Part::Rows { indices, values }];
                sums::total(b, of, reverse::Sum { parts, ..Default::default() })
            }
        }
    }
}

/// Builds the gradients of the sum of `targets` with respect to `sources`, at the builder's position
/// in a function that is [`open`]. A target may come with the weights of its elements, which are
/// otherwise ones. A source on which no target depends has no gradient.
pub fn gradients(
    b: &Builder,
    targets: &[(Value, Option<Value>)],
    sources: &[Value],
) -> Result<Vec<Option<Gradient>>> {
    let mut seeds = Vec::new();
    for &(target, initial) in targets {
        let (y, ty) = (b.term(target), b.ty(target));
        ensure!(ty.dtype().is_some_and(is_inexact), "a {ty} has no gradient");
        let seed = initial.map_or_else(|| y.ones().finish(), Ok)?;
        let found = b.ty(seed);
        ensure!(found.is_compatible(&ty), "the initial gradient of a {ty} cannot be a {found}");
        seeds.push((target, seed));
    }
    let sums = reverse::differentiate(b, &TensorFlow, &seeds, sources)?;
    let each = sources.iter().zip(sums);
    each.map(|(&source, sum)| sum.map(|sum| sums::gradient(b, source, sum)).transpose()).collect()
}

/// Whether elements of this type have gradients.
pub fn is_inexact(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_complex()
}
