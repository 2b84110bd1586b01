//! The gradients of the LSTM and GRU "blocks", from the gates that those give.

use crate::ops::formulas::counted_loop;
use crate::ops::prelude::*;
use crate::ops::recurrent::{GRUBlockCell, Lstm, gates, moment, with_moment};

/// The [`Backward`] of an op's operands and attributes.
macro_rules! backward {
    ($op:ident, $forgets_second:expr) => {
        Backward {
            lstm: Lstm {
                x: &$op.x,
                state: [&$op.cs_prev, &$op.h_prev],
                w: &$op.w,
                b: &$op.b,
                peepholes: [&$op.wci, &$op.wcf, &$op.wco],
                use_peephole: $op.use_peephole,
                cell_clip: 0.0,
                forget_bias: 0.0,
                forgets_second: $forgets_second,
            },
            saved: [&$op.i, &$op.cs, &$op.f, &$op.o, &$op.ci, &$op.co],
            gradients: [&$op.cs_grad, &$op.h_grad],
        }
    };
}

op! {
    /// The gradients of `tf.LSTMBlockCell` for the cell before it, its gates' terms and its peepholes.
    Pure "tf.LSTMBlockCellGrad" LSTMBlockCellGrad(
        x: (T & Float), cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T,
        i: T, cs: T, f: T, o: T, ci: T, co: T, cs_grad: T, h_grad: T,
    ) { use_peephole: bool } -> cs_prev_grad, dicfo, wci_grad, wcf_grad, wco_grad
}

impl Rules for LSTMBlockCellGrad {
    fn infer(&self) -> Result<Vec<Type>> {
        let cell = backward!(self, false).verify(2)?;
        let terms = self.x.with_dims([cell.dim(0), cell.dim(1) * 4])?;
        Ok([
            vec![self.x.with_shape(cell.clone())?, terms],
            vec![self.x.with_dims([cell.dim(1)])?; 3],
        ]
        .concat())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        let (backward, before) = (backward!(self, false), b.expr(&self.cs_prev).widened());
        let [cell, terms] =
            backward.step(b, widened(b, backward.saved), before, widened(b, backward.gradients));
        let peepholes = backward.peepholes(terms, before, b.expr(&self.cs).widened());
        let dtype = self.x.dtype()?;
        Ok([cell, terms].into_iter().chain(peepholes).map(|result| result.convert(dtype)).collect())
    }
}

macro_rules! sequence_gradients {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $forgets_second:literal;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(
                seq_len_max: Index, x: (T & Float), cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T,
                i: T, cs: T, f: T, o: T, ci: T, co: T, h: T, cs_grad: T, h_grad: T,
            ) { use_peephole: bool }
                -> x_grad, cs_prev_grad, h_prev_grad, w_grad, wci_grad, wcf_grad, wco_grad, b_grad
        }

        impl Rules for $view {
            fn infer(&self) -> Result<[Type; 8]> {
                self.seq_len_max.expect_rank("seq_len_max", 0)?;
                self.h.expect_shape("h", &backward!(self, $forgets_second).verify(3)?)?;
                let operands = [&self.x, &self.cs_prev, &self.h_prev, &self.w, &self.wci, &self.wcf, &self.wco, &self.b];
                Ok(operands.map(|operand| operand.ty.clone()))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 8]> {
                let (steps, outputs) = (b.expr(&self.seq_len_max), b.expr(&self.h).widened());
                let results = backward!(self, $forgets_second).sequence(b, steps, outputs)?;
                Ok(results.map(|result| result.convert(b.expr(&self.x).dtype())))
            }
        }
    )*};
}

sequence_gradients! {
    /// The gradients of `tf.BlockLSTM`.
    "tf.BlockLSTMGrad" BlockLSTMGrad false;
    /// The gradients of `tf.BlockLSTMV2`.
    "tf.BlockLSTMGradV2" BlockLSTMGradV2 true;
}

fn widened<'b, const N: usize>(b: &'b Builder, operands: [&Operand; N]) -> [Expr<'b>; N] {
    operands.map(|operand| b.expr(operand).widened())
}

struct Backward<'a> {
    lstm: Lstm<'a>,
    /// The forward op's results, but for its output.
    saved: [&'a Operand; 6],
    /// Of the cell and of the output.
    gradients: [&'a Operand; 2],
}

impl Backward<'_> {
    /// Gives the shape of the cells.
    fn verify(&self, rank: usize) -> Result<Shape> {
        let shape = self.lstm.types(rank)?[0].shape().clone();
        let names = ["i", "cs", "f", "o", "ci", "co", "cs_grad", "h_grad"];
        let mut operands = names.into_iter().zip(self.saved.into_iter().chain(self.gradients));
        operands.try_for_each(|(name, operand)| operand.expect_shape(name, &shape))?;
        Ok(shape)
    }

    /// The gradients of the cell `before` one step, and of the terms of its gates.
    fn step<'b>(
        &self,
        b: &'b Builder,
        [input, _, forget, out, candidate, squashed]: [Expr<'b>; 6],
        before: Expr<'b>,
        [for_cell, for_output]: [Expr<'b>; 2],
    ) -> [Expr<'b>; 2] {
        let peeping = |gradient: Expr<'b>, gate: Expr<'b>, at: usize| match self.lstm.use_peephole {
            true => gradient + gate * b.expr(self.lstm.peepholes[at]).widened(),
            false => gradient,
        };
        let for_out = out * (1.0 - out) * for_output * squashed;
        let for_cell = peeping((1.0 - squashed.square()) * for_output * out + for_cell, for_out, 2);
        let for_input = input * (1.0 - input) * for_cell * candidate;
        let for_forget = forget * (1.0 - forget) * for_cell * before;
        let mut terms =
            [for_input, (1.0 - candidate.square()) * for_cell * input, for_forget, for_out];
        if self.lstm.forgets_second {
            terms.swap(1, 2);
        }
        [
            peeping(peeping(for_cell * forget, for_input, 0), for_forget, 1),
            b.concatenate(&terms, -1),
        ]
    }

    /// The gradients of the peepholes, for one step or for many.
    fn peepholes<'b>(&self, terms: Expr<'b>, before: Expr<'b>, after: Expr<'b>) -> [Expr<'b>; 3] {
        let [input, second, third, out] = gates(terms);
        let forget = if self.lstm.forgets_second { second } else { third };
        [input * before, forget * before, out * after].map(|products| {
            let sum = products.sum(0..products.rank().saturating_sub(1));
            if self.lstm.use_peephole { sum } else { sum.full_like(0) }
        })
    }

    /// The loop finds only the gradients of the gates' terms. The weights' are large products after it.
    fn sequence<'b>(
        &self,
        b: &'b Lowering,
        steps: Expr<'b>,
        outputs: Expr<'b>,
    ) -> Result<[Expr<'b>; 8]> {
        let ([x, w], first) = (widened(b, [self.lstm.x, self.lstm.w]), widened(b, self.lstm.state));
        let (saved, gradients) = (widened(b, self.saved), widened(b, self.gradients));
        let [length, batch, features, units] = [x.dim(0), x.dim(1), x.dim(2), first[0].dim(1)];
        let message = format!("needs a 'seq_len_max' up to {length}, but got {{}}");
        b.require(steps.in_range(length + 1), &message, &[steps]);
        let shifted = |first: Expr<'b>, all: Expr<'b>| {
            b.concatenate(&[first.expand_dims(0), all], 0).slice_axis(0, 0..length)
        };
        let (cells, recurrent) =
            (shifted(first[0], saved[1]), w.slice_axis(0, features..features + units));
        let (steps, zeros) = (steps.minimum(length), first[0].full_like(0));
        let mut last = vec![zeros, zeros, b.full(x.dtype(), [length, batch, 4 * units], 0)];
        if length > 0 {
            last = counted_loop(steps, &last, |count, state| {
                let time = steps - 1 - count;
                let given = [0, 1].map(|at| moment(gradients[at], time) + state[at]);
                let [cell, terms] =
                    self.step(b, saved.map(|it| moment(it, time)), moment(cells, time), given);
                vec![
                    cell,
                    terms.matmul_transposed(recurrent, false, true),
                    with_moment(state[2], time, terms),
                ]
            })?;
        }
        let terms = last[2];
        let rows = |sequence: Expr<'b>| sequence.reshape([length * batch, sequence.dim(2)]);
        let inputs = b.concatenate(&[x, shifted(first[1], outputs)], 2);
        let for_x = terms.matmul_transposed(w.slice_axis(0, 0..features), false, true);
        let for_w = rows(inputs).matmul_transposed(rows(terms), true, false);
        let [wci, wcf, wco] = self.peepholes(terms, cells, saved[1]);
        Ok([for_x, last[0], last[1], for_w, wci, wcf, wco, terms.sum([0, 1])])
    }
}

op! {
    /// The gradients of `tf.GRUBlockCell` for its input, its state and the terms of its gates.
    Pure "tf.GRUBlockCellGrad"
    GRUBlockCellGrad(x: (T & Float), h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T, r: T, u: T, c: T, d_h: T)
        -> d_x, d_h_prev, d_c_bar, d_r_bar_u_bar
}

impl Rules for GRUBlockCellGrad {
    fn infer(&self) -> Result<[Type; 4]> {
        let Self { x, h_prev, w_ru, w_c, b_ru, b_c, declared, .. } = self.clone();
        let state = GRUBlockCell { x, h_prev, w_ru, w_c, b_ru, b_c, declared }.infer()?.remove(0);
        for (name, operand) in [("r", &self.r), ("u", &self.u), ("c", &self.c), ("d_h", &self.d_h)]
        {
            operand.expect_shape(name, state.shape())?;
        }
        let both = self.x.with_dims([state.shape().dim(0), state.shape().dim(1) * 2])?;
        Ok([self.x.ty.clone(), state.clone(), state, both])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 4]> {
        let [state, reset, update, candidate, gradient] =
            [&self.h_prev, &self.r, &self.u, &self.c, &self.d_h].map(|operand| b.expr(operand));
        let features = b.expr(&self.x).dim(1);
        let through = |terms: Expr<'b>, w: &Operand| {
            let both = terms.matmul_transposed(b.expr(w), false, true);
            [0..features, features..both.dim(1)].map(|range| both.slice_axis(1, range))
        };
        let for_candidate = gradient * (1.0 - update) * (1.0 - candidate.square());
        let [x_by_candidate, for_reset_state] = through(for_candidate, &self.w_c);
        let for_reset = for_reset_state * state * reset * (1.0 - reset);
        let for_update = gradient * (state - candidate) * update * (1.0 - update);
        let for_gates = b.concatenate(&[for_reset, for_update], 1);
        let [x_by_gates, state_by_gates] = through(for_gates, &self.w_ru);
        let for_state = state_by_gates + for_reset_state * reset + gradient * update;
        Ok([x_by_gates + x_by_candidate, for_state, for_candidate, for_gates])
    }
}
