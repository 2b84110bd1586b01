//! The LSTM and GRU "blocks", whose weights for the input and the state are one matrix.

use super::{gates, moment, with_moment};
use crate::ops::formulas::counted_loop;
use crate::ops::pixels::shaped;
use crate::ops::prelude::*;

/// The [`Lstm`] of an op's operands and attributes.
macro_rules! lstm {
    ($op:ident, $forget_bias:expr, $forgets_second:expr) => {
        Lstm {
            x: &$op.x,
            state: [&$op.cs_prev, &$op.h_prev],
            w: &$op.w,
            b: &$op.b,
            peepholes: [&$op.wci, &$op.wcf, &$op.wco],
            use_peephole: $op.use_peephole,
            cell_clip: $op.cell_clip,
            forget_bias: $forget_bias,
            forgets_second: $forgets_second,
        }
    };
}

op! {
    /// One step of an LSTM, with all its gates.
    Pure "tf.LSTMBlockCell"
    LSTMBlockCell(x: (T & Float), cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)
        { forget_bias: f32 = 1.0, cell_clip: f32 = 3.0, use_peephole: bool = false }
        -> i, cs, f, o, ci, co, h
}

impl Rules for LSTMBlockCell {
    fn infer(&self) -> Result<Vec<Type>> {
        lstm!(self, self.forget_bias, false).types(2)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 7]> {
        let lstm = lstm!(self, self.forget_bias, false);
        let results =
            lstm.step(b, lstm.input_terms(b), lstm.state.map(|state| b.expr(state).widened()));
        Ok(results.map(|result| result.convert(b.expr(&self.x).dtype())))
    }
}

op! {
    /// The first `seq_len_max` steps of an LSTM. The results of the other steps are zero.
    Pure "tf.BlockLSTM"
    BlockLSTM(seq_len_max: Index, x: (T & Float), cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)
        { forget_bias: f32 = 1.0, cell_clip: f32 = 3.0, use_peephole: bool = false }
        -> i, cs, f, o, ci, co, h
}

impl Rules for BlockLSTM {
    fn infer(&self) -> Result<Vec<Type>> {
        self.seq_len_max.expect_rank("seq_len_max", 0)?;
        lstm!(self, self.forget_bias, false).types(3)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 7]> {
        lstm!(self, self.forget_bias, false).sequence(b, b.expr(&self.seq_len_max))
    }
}

op! {
    /// Like `tf.BlockLSTM`, with the forget gate second among the weights, and no bias for it.
    Pure "tf.BlockLSTMV2"
    BlockLSTMV2(seq_len_max: Index, x: (T & Float), cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)
        { cell_clip: f32 = 0.0, use_peephole: bool = false } -> i, cs, f, o, ci, co, h
}

impl Rules for BlockLSTMV2 {
    fn infer(&self) -> Result<Vec<Type>> {
        self.seq_len_max.expect_rank("seq_len_max", 0)?;
        lstm!(self, 0.0, true).types(3)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 7]> {
        lstm!(self, 0.0, true).sequence(b, b.expr(&self.seq_len_max))
    }
}

pub(crate) struct Lstm<'a> {
    pub x: &'a Operand,
    /// The cell and the output before the first step.
    pub state: [&'a Operand; 2],
    pub w: &'a Operand,
    pub b: &'a Operand,
    pub peepholes: [&'a Operand; 3],
    pub use_peephole: bool,
    pub cell_clip: f32,
    pub forget_bias: f32,
    /// Whether the forget gate's weights come before the candidate's.
    pub forgets_second: bool,
}

impl Lstm<'_> {
    pub fn types(&self, rank: usize) -> Result<Vec<Type>> {
        self.x.expect_rank("x", rank)?;
        let (batch, units) = (self.x.dim(rank - 2), self.state[0].dim(1));
        self.state[0].expect_shape("cs_prev", &shaped([batch, units]))?;
        self.state[1].expect_shape("h_prev", &shaped([batch, units]))?;
        self.w.expect_shape("w", &shaped([self.x.dim(rank - 1) + units, units * 4]))?;
        self.b.expect_shape("b", &shaped([units * 4]))?;
        for (name, peephole) in ["wci", "wcf", "wco"].into_iter().zip(self.peepholes) {
            peephole.expect_shape(name, &shaped([units]))?;
        }
        Ok(vec![self.x.with_dims((0..rank - 1).map(|axis| self.x.dim(axis)).chain([units]))?; 7])
    }

    /// What the input and the bias add to the gates.
    fn input_terms<'b>(&self, b: &'b Lowering) -> Expr<'b> {
        let [x, w, bias] = [self.x, self.w, self.b].map(|operand| b.expr(operand).widened());
        x.matmul(w.slice_axis(0, 0..x.dim(-1))) + bias
    }

    /// The results in the ops' order, for one step or for many at once.
    fn step<'b>(
        &self,
        b: &'b Lowering,
        input_terms: Expr<'b>,
        [cell, output]: [Expr<'b>; 2],
    ) -> [Expr<'b>; 7] {
        let w = b.expr(self.w).widened();
        let recurrent = w.slice_axis(0, w.dim(0) - cell.dim(-1)..w.dim(0));
        let [input, second, third, out] = gates(input_terms + output.matmul(recurrent));
        let (candidate, forget) =
            if self.forgets_second { (third, second) } else { (second, third) };
        let gate = |terms: Expr<'b>, cell: Expr<'b>, peephole: usize| match self.use_peephole {
            true => (terms + cell * b.expr(self.peepholes[peephole]).widened()).logistic(),
            false => terms.logistic(),
        };
        let (input, forget) = (gate(input, cell, 0), gate(forget + self.forget_bias, cell, 1));
        let mut cell = input * candidate.tanh() + forget * cell;
        if self.cell_clip > 0.0 {
            cell = cell.clamp(-self.cell_clip, self.cell_clip);
        }
        let out = gate(out, cell, 2);
        [input, cell, forget, out, candidate.tanh(), cell.tanh(), out * cell.tanh()]
    }

    fn sequence<'b>(&self, b: &'b Lowering, steps: Expr<'b>) -> Result<[Expr<'b>; 7]> {
        let (terms, first) = (self.input_terms(b), self.state.map(|state| b.expr(state).widened()));
        let length = terms.dim(0);
        b.require(
            steps.in_range(length + 1),
            &format!("needs a 'seq_len_max' up to {length}, but got {{}}"),
            &[steps],
        );
        let zeros = b.full(terms.dtype(), [length, terms.dim(1), first[0].dim(1)], 0);
        let last = counted_loop(
            steps.minimum(length),
            &[first[0], first[1], zeros, zeros],
            |time, state| {
                let [_, cell, .., output] = self.step(b, moment(terms, time), [state[0], state[1]]);
                vec![
                    cell,
                    output,
                    with_moment(state[2], time, cell),
                    with_moment(state[3], time, output),
                ]
            },
        )?;

        // The gates are computed again outside the loop, where they go away unless they are used.
        let before = |at: usize| {
            b.concatenate(&[first[at].expand_dims(0), last[2 + at].slice_axis(0, 0..length - 1)], 0)
        };
        let is_run = b.iota(steps.dtype(), zeros.dims(), 0).lt(steps);
        let mut results =
            self.step(b, terms, [before(0), before(1)]).map(|result| is_run.select(result, 0));
        (results[1], results[6]) = (last[2], last[3]);
        Ok(results.map(|result| result.convert(b.expr(self.x).dtype())))
    }
}

op! {
    /// One step of a GRU that resets its state before the product, with all its gates.
    Pure "tf.GRUBlockCell" GRUBlockCell(x: (T & Float), h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T) -> r, u, c, h
}

impl Rules for GRUBlockCell {
    fn infer(&self) -> Result<Vec<Type>> {
        self.x.expect_rank("x", 2)?;
        let (batch, units) = (self.x.dim(0), self.h_prev.dim(1));
        self.h_prev.expect_shape("h_prev", &shaped([batch, units]))?;
        self.w_ru.expect_shape("w_ru", &shaped([self.x.dim(1) + units, units * 2]))?;
        self.w_c.expect_shape("w_c", &shaped([self.x.dim(1) + units, units]))?;
        self.b_ru.expect_shape("b_ru", &shaped([units * 2]))?;
        self.b_c.expect_shape("b_c", &shaped([units]))?;
        Ok(vec![self.x.with_dims([batch, units])?; 4])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 4]> {
        let (x, state) = (b.expr(&self.x), b.expr(&self.h_prev));
        let terms = |state: Expr<'b>, w: &Operand, bias: &Operand| {
            b.concatenate(&[x, state], 1).matmul(b.expr(w)) + b.expr(bias)
        };
        let [reset, update] = gates(terms(state, &self.w_ru, &self.b_ru).logistic());
        let candidate = terms(reset * state, &self.w_c, &self.b_c).tanh();
        Ok([reset, update, candidate, update * (state - candidate) + candidate])
    }
}
