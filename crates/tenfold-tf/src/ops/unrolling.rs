//! Lowers the loops and branches whose shapes do not simply stay as they are.

use super::list_buffers::Blank;
use super::prelude::*;

/// The most steps of a loop that are written out.
const MOST_STEPS: usize = 10_000;

/// Writes out each step of a loop, for as long as its condition is constant. That suits a loop whose
/// shapes change or follow from its counter. Gives `None` if the number of steps depends on data.
pub(super) fn unroll<'b>(
    b: &'b Lowering,
    inputs: &[Expr<'b>],
    goes_on: impl Fn(&[Expr<'b>]) -> Result<Expr<'b>>,
    step: impl Fn(&[Expr<'b>]) -> Result<Vec<Expr<'b>>>,
) -> Result<Option<Vec<Expr<'b>>>> {
    let (mut state, first) = (inputs.to_vec(), b.module().ops_created());
    for _ in 0..=MOST_STEPS {
        if b.has_unrolled_enough(first) {
            return Ok(None);
        }
        match goes_on(&state)?.constant().and_then(|constant| constant.splat()) {
            Some(tenfold_ir::Scalar::Bool(true)) => state = step(&state)?,
            Some(_) => return Ok(Some(state)),
            None => return Ok(None),
        }
        ensure!(state.len() == inputs.len(), "needs {} results from its body", inputs.len());
    }
    bail!("changes its shapes for more than {MOST_STEPS} steps, which is not supported")
}

pub(super) fn pending(b: &Builder, x: Expr) -> Option<Blank> {
    // Only a pending buffer has unknown sizes, and it is rare.
    Blank::pending(b, Some(x).filter(|x| !x.ty().shape().is_static())?.finish().ok()?)
}

/// What a trial run of a body gives in one place.
pub(super) enum Outcome {
    Tensor(Type),
    Pending(Blank),
}

/// Lowers `body` only to learn what it gives.
pub(super) fn outcomes<'b>(
    b: &'b Lowering,
    body: impl FnOnce() -> Result<Vec<Expr<'b>>>,
) -> Result<Vec<Outcome>> {
    let outcome = |x: Expr| pending(b, x).map_or_else(|| Outcome::Tensor(x.ty()), Outcome::Pending);
    b.tentatively(|| body().map(|results| results.into_iter().map(outcome).collect()), |_| false)
}

/// `x`, or zeros with the elements of `outcome` if it is a pending buffer.
pub(super) fn settled<'b>(b: &'b Builder, x: Expr<'b>, outcome: &Outcome) -> Result<Expr<'b>> {
    let (Some(blank), Outcome::Tensor(model)) = (pending(b, x), outcome) else { return Ok(x) };
    let shaped = blank.shaped_like(model);
    shaped
        .ok_or_else(|| error!("turns a list of shape {} into a {model}", blank.elements))?
        .build(b)
}

/// The state that a loop must start from: a pending buffer takes the shape that `step` gives it.
pub(super) fn settle_state<'b>(
    b: &'b Lowering,
    inputs: &[Expr<'b>],
    changing: &mut Vec<usize>,
    step: impl FnOnce(&[Expr<'b>]) -> Result<Vec<Expr<'b>>>,
) -> Result<Vec<Expr<'b>>> {
    let mut state = inputs.to_vec();
    if changing.iter().all(|&index| pending(b, inputs[index]).is_none()) {
        return Ok(state);
    }
    // The trial must hold for every step, so it may not know the first one's values.
    for &index in changing.iter().filter(|&&index| pending(b, inputs[index]).is_none()) {
        let ty = inputs[index].ty();
        let unknown = b.module_mut().create_placeholder(ty);
        state[index] = b.expr(unknown);
    }
    let outcomes = outcomes(b, || step(&state))?;
    ensure!(outcomes.len() == inputs.len(), "needs {} results from its body", inputs.len());
    changing.retain(|&index| match &outcomes[index] {
        Outcome::Pending(after) => pending(b, inputs[index]).as_ref() != Some(after),
        Outcome::Tensor(_) => true,
    });
    inputs.iter().zip(&outcomes).map(|(&input, outcome)| settled(b, input, outcome)).collect()
}

/// A branch op of which some branches give pending buffers. One that another branch fills takes
/// that shape, and one that none fills stays pending.
pub(super) fn choose_with_pending<'b>(
    b: &'b Lowering,
    branch_count: usize,
    branch: impl Fn(usize) -> Result<Vec<Expr<'b>>>,
    choose: impl FnOnce(&dyn Fn(usize) -> Result<Vec<Expr<'b>>>) -> Result<Vec<Expr<'b>>>,
) -> Result<Vec<Expr<'b>>> {
    let mut places = outcomes(b, || branch(0))?;
    for index in 1..branch_count {
        let others = outcomes(b, || branch(index))?;
        ensure!(others.len() == places.len(), "needs as many results from each branch");
        for (place, other) in places.iter_mut().zip(others) {
            match (&mut *place, other) {
                (Outcome::Pending(one), Outcome::Pending(other)) => {
                    ensure!(
                        one.length == other.length,
                        "gives a list whose length depends on data"
                    );
                    one.elements = one.elements.join(&other.elements);
                }
                (Outcome::Pending(_), other) => *place = other,
                _ => {}
            }
        }
    }
    let tensors = choose(&|index| {
        let results = branch(index)?.into_iter().zip(&places);
        let results = results.filter(|(_, place)| matches!(place, Outcome::Tensor(_)));
        results.map(|(result, place)| settled(b, result, place)).collect()
    })?;
    let mut tensors = tensors.into_iter();
    let result = |place: &Outcome| match place {
        Outcome::Pending(blank) => blank.build(b),
        Outcome::Tensor(_) => tensors.next().ok_or_else(|| error!("has too few results")),
    };
    places.iter().map(result).collect()
}
