//! Steps with branches and loops, whose bodies use values from outside.

use tenfold_ir::{DType, Result};

use super::arithmetic::activation;
use super::generator::{Generator, Node, Step, rounds_freely};
use crate::{Build, Expr};

pub(super) const STEPS: &[Step] = &[branch, repeat, scan];

/// The last of `results`; `x` only reports an error.
fn last<'b>(x: Expr<'b>, results: Result<Vec<Expr<'b>>>) -> Node<'b> {
    Node::computed(results.map_or_else(|error| x.fail(error), |results| results[results.len() - 1]))
}

fn branch<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, _| rounds_freely(dtype)).x;
    let (b, y) = (g.b, g.partner(x.dtype(), &x.dims(), false).x);
    let index = g.indices(&[], 2).convert(DType::I32);
    if g.chance(50) {
        return last(
            x,
            b.if_else(index.gt(0), || Ok(vec![x, activation(g, x)]), || Ok(vec![y, x * y])),
        );
    }
    last(x, b.case(index, 3, |branch| Ok(vec![if branch == 0 { y } else { activation(g, x) + y }])))
}

/// Runs `body` on the step's number and the state, `count` times.
fn count_up<'b>(
    count: Expr<'b>,
    state: &[Expr<'b>],
    body: impl FnOnce(Expr<'b>, &[Expr<'b>]) -> Vec<Expr<'b>>,
) -> Node<'b> {
    let results = count.builder().while_loop(
        &[&[count.scalar_like(0)], state].concat(),
        |state| Ok(state[0].lt(count)),
        |state| Ok([vec![state[0] + 1], body(state[0], &state[1..])].concat()),
    );
    last(count, results)
}

fn repeat<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, _| rounds_freely(dtype) || dtype.is_integer()).x;
    let (y, count) = (g.partner(x.dtype(), &x.dims(), false).x, g.indices(&[], 4));
    let (swaps, halve) = (g.chance(50), if x.dtype().is_float() { 2 } else { 1 });
    count_up(count, &[y, x], |_, state| {
        vec![state[usize::from(swaps)], state[0] + state[1] / halve]
    })
}

/// A recurrent layer, which reads one row and writes one row in each step.
fn scan<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, dims| rounds_freely(dtype) && matches!(dims, [1..10, _, ..=100])).x;
    let (steps, rows, width) = (x.dim(0), x.dim(1), x.dim(2));
    let weights = g.weights(x.dtype(), &[width, width], 2 * width);
    let state = [g.b.full(x.dtype(), [rows, width], 0), x.full_like(0)];
    count_up(g.b.scalar(DType::I32, steps), &state, |step, state| {
        let starts = [step, step.scalar_like(0), step.scalar_like(0)];
        let input = x.dynamic_slice(&starts, [1, rows, width]).squeeze(0);

        let next = (input + state[0].matmul(weights)).tanh();
        vec![next, state[1].dynamic_update_slice(next.expand_dims(0), &starts)]
    })
}
