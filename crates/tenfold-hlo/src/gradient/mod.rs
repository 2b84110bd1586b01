//! Gradients of StableHLO and CHLO ops of known sizes. `docs/gradients.md` tells what they mean.
//! Each op's rule is in the `gradients!` table of its family.

pub(crate) mod bodies;
mod calculus;
pub(crate) mod rule;

use calculus::StableHlo;
use tenfold_ir::func::Function;
use tenfold_ir::{Builder, Module, OpDef, Result, Type, Value, ensure, reverse};

use crate::Build;

/// A module whose one function, `main`, is `function` in the form that [`gradients`] works on.
pub fn open(module: &Module, function: Function, types: &[Type]) -> Result<Module> {
    crate::passes::specialize_keeping(module, function, types, has_rule)
}

/// Builds the gradients of the sum of `targets` with respect to `sources`, at the builder's position
/// in a function that is [`open`]. A target may come with the weights of its elements, which are
/// otherwise ones. A source on which no target depends has no gradient.
pub fn gradients(
    b: &Builder,
    targets: &[(Value, Option<Value>)],
    sources: &[Value],
) -> Result<Vec<Option<Value>>> {
    let mut seeds = Vec::new();
    for &(target, initial) in targets {
        let ty = b.ty(target);
        ensure!(calculus::is_inexact(&ty), "a {ty} has no gradient");
        seeds.push((target, initial.map_or_else(|| b.expr(target).full_like(1).finish(), Ok)?));
    }
    let sums = reverse::differentiate(b, &StableHlo, &seeds, sources)?;
    let total = |source, sum| reverse::Calculus::total(&StableHlo, b, source, sum);
    sources.iter().zip(sums).map(|(&x, sum)| sum.map(|sum| total(x, sum)).transpose()).collect()
}

/// Whether the op has a rule of its own. Any other CHLO op is decomposed first.
pub fn has_rule(def: &'static OpDef) -> bool {
    rule::find(def).is_some()
}
