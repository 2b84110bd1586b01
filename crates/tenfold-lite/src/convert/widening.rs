//! Brings an op within the element types and ranks that its builtin takes.

use tenfold_ir::{DType, NewOp, Type, Values};

use super::axes::narrowed;
use super::node::Node;
use crate::raise::formulas::{Formulas, Term, Terms, finish_all};

/// Computes in a wider type, and casts back. Integers wrap as they would have.
pub(super) fn widened(n: &Node) -> Option<Values> {
    let first = usize::from(n.name.starts_with("Select"));
    let narrow = (first..n.operands.len()).filter_map(|at| n.ty(at).dtype()).find_map(|dtype| {
        let wide = match dtype {
            DType::F16 | DType::BF16 => DType::F32,
            DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 => DType::I32,
            DType::U32 => DType::I64,
            _ => return None,
        };
        Some((dtype, wide))
    });
    let (narrow, wide) = narrow.filter(|_| super::builtins::may_widen(n.name))?;
    let is_narrow = |ty: &Type| ty.dtype() == Some(narrow);
    let mut operands = n.terms();
    operands[first..].iter_mut().filter(|x| is_narrow(&x.ty())).for_each(|x| *x = x.cast(wide));
    let mut op = NewOp::like(&n.b.module(), n.op)?;
    let is_test = n.name.contains("Equal") && narrow == DType::Bool;
    let types = op.declared.iter_mut().filter(|ty| is_narrow(ty) && !is_test);
    types.for_each(|ty| *ty = ty.with_element(wide));
    let results = n.b.build(NewOp { operands: finish_all(operands).ok()?, ..op }).ok()?;
    let restored = results.iter().zip(&n.results).map(|(new, &old)| match n.b.ty(old) {
        ty if is_narrow(&ty) => within_range(n, n.b.term(new), narrow).to(narrow),
        _ => n.b.term(new),
    });
    finish_all(restored.collect()).ok()
}

/// An empty segment has the extreme of its type, which must be that of the `narrow` one.
fn within_range<'b>(n: &Node, x: Term<'b>, narrow: DType) -> Term<'b> {
    let (low, high) = match narrow.integer_range() {
        Some((low, high)) => (low as f64, high as f64),
        None if narrow == DType::F16 => (-65504.0, 65504.0),
        None => (f32::from_bits(0xff7f_0000).into(), f32::from_bits(0x7f7f_0000).into()),
    };
    match n.name {
        "UnsortedSegmentMax" => x.at_least(low),
        "UnsortedSegmentMin" => x.at_most(high),
        _ => x,
    }
}

/// Applies an elementwise op of too high a rank to vectors.
pub(super) fn flattened<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let highest = super::builtins::highest_rank(n.name).filter(|_| n.is_elementwise())?;
    (n.result().shape().rank()? > highest).then_some(())?;
    let shapes = n.terms().into_iter().map(Term::shape);
    let sizes = narrowed(shapes.reduce(|all, own| all.tf("BroadcastArgs", &[own]))?);
    let flat = |x: Term<'b>| match x.ty().shape() {
        shape if shape.rank() == Some(0) => x,
        shape if shape.is_static() && shape == n.result().shape() => x.flatten(),
        _ => x.broadcast_to(sizes).flatten(),
    };
    Some(n.again(&Vec::from_iter(n.terms().into_iter().map(flat)), |op| op).reshape(sizes))
}
