//! cuDNN's recurrent networks, as a loop for each layer and direction. The product with the input
//! is taken for all steps at once, before the loop.

use super::cudnn_parameters::{Kind, Packing, RnnDirection, RnnInputMode, RnnMode, cudnn_op};
use super::{gates, moment, with_moment};
use crate::ops::formulas::counted_loop;
use crate::ops::pixels::shaped;
use crate::ops::prelude::*;

macro_rules! networks {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $(-> $reserved:ident)?
       $(with $lengths:ident $time_major:ident $projection:ident)?;)*) => {$(
        cudnn_op! {
            $(#[doc = $doc])*
            $name $view(input: (T & Float), input_h: T, input_c: T, params: T $(, $lengths: Index)?)
                { is_training: bool = true, $($time_major: bool = true,)? }
                $(projected by $projection)? -> output, output_h, output_c, reserve_space $(, $reserved)?
        }

        impl $view {
            fn network(&self) -> Network<'_> {
                Network {
                    kind: self.kind(),
                    input: &self.input,
                    state: [&self.input_h, &self.input_c],
                    params: &self.params,
                    lengths: [$(Some(&self.$lengths),)? None][0],
                    batch_axis: usize::from([$(self.$time_major,)? true][0]),
                    drops: self.is_training && self.dropout > 0.0,
                    result_count: <Self as tenfold_ir::Signature>::RESULTS.len(),
                }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                self.network().types()
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
                self.network().lower(b)
            }

            fn flops(&self) -> u64 {
                let steps = self.input.dim(0) * self.input.dim(1);
                (steps * self.params.dim(0) * 2).get().unwrap_or(0) as u64
            }
        }
    )*};
}

networks! {
    /// Runs layers of recurrent cells over a sequence. The space for training's gradient is empty.
    "tf.CudnnRNN" CudnnRNN;
    /// Like `tf.CudnnRNN`, with one more empty result.
    "tf.CudnnRNNV2" CudnnRNNV2 -> host_reserved;
    /// Like `tf.CudnnRNNV2`, for sequences of different lengths. Outputs beyond them are zero.
    "tf.CudnnRNNV3" CudnnRNNV3 -> host_reserved with sequence_lengths time_major num_proj;
}

struct Network<'a> {
    kind: Kind,
    input: &'a Operand,
    /// The outputs before the first step, and for an LSTM the cells.
    state: [&'a Operand; 2],
    params: &'a Operand,
    lengths: Option<&'a Operand>,
    /// 0 or 1. The other of these axes counts the steps, or in a state the layers and directions.
    batch_axis: usize,
    drops: bool,
    result_count: usize,
}

impl Network<'_> {
    fn is_lstm(&self) -> bool {
        self.kind.mode == RnnMode::Lstm
    }

    fn packing(&self) -> Result<Option<Packing>> {
        let (cells, directions) = (self.state[0].dim(1 - self.batch_axis), self.kind.directions);
        let units = self.state[usize::from(self.is_lstm())].dim(2);
        let (Some(cells), Some(units), Some(inputs)) =
            (cells.get(), units.get(), self.input.dim(2).get())
        else {
            return Ok(None);
        };
        ensure!(
            cells.is_multiple_of(directions),
            "needs a state for both directions of each layer, but got {cells}"
        );
        ensure!(
            !self.drops || cells == directions,
            "does not support dropout between layers in training"
        );
        self.kind.packing(cells / directions, units, inputs).map(Some)
    }

    fn types(&self) -> Result<Vec<Type>> {
        let ([outputs, cells], batch) = (self.state, self.input.dim(self.batch_axis));
        self.input.expect_rank("input", 3)?;
        let mut dims = [Dim::UNKNOWN; 3];
        dims[self.batch_axis] = batch;
        dims[1 - self.batch_axis] = outputs.dim(1 - self.batch_axis);
        if self.is_lstm() {
            cells.expect_shape("input_c", &shaped(dims))?;
            dims[2] =
                if self.kind.projection > 0 { self.kind.projection.into() } else { cells.dim(2) };
        }
        outputs.expect_shape("input_h", &shaped(dims))?;
        if let Some(lengths) = self.lengths {
            lengths.expect_shape("sequence_lengths", &shaped([batch]))?;
        }
        if let Some(packing) = self.packing()? {
            packing.expect_fits(self.params)?;
        }
        let mut types = vec![
            self.input.with_dims([
                self.input.dim(0),
                self.input.dim(1),
                outputs.dim(2) * self.kind.directions,
            ])?,
            outputs.ty.clone(),
            if self.is_lstm() { cells.ty.clone() } else { self.input.with_shape(Shape::SCALAR)? },
            self.input.with_dims([0])?,
        ];
        types.resize(self.result_count, Type::ranked(&[0], DType::I8));
        Ok(types)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        let (dtype, directions) = (self.input.dtype()?, self.kind.directions);
        let time_first = |x: Expr<'b>| if self.batch_axis == 0 { x.swap_axes(0, 1) } else { x };
        let mut sequence = time_first(b.expr(self.input).widened());
        let (steps, batch) = (sequence.dim(0), sequence.dim(1));
        let lengths = self.lengths.map(|lengths| b.expr(lengths));
        if let Some(lengths) = lengths {
            let message = format!("needs 'sequence_lengths' up to {steps}, but got {{}}");
            b.require(lengths.in_range(steps + 1), &message, &[lengths]);
        }
        let packing = self.packing()?.ok_or_else(|| error!("needs operands of known sizes"))?;
        let cells = cells(self.kind, &packing, b.expr(self.params).widened());
        // TensorFlow hands cuDNN a state's memory as it is, whichever axis it calls the batch.
        let given = &self.state[..1 + usize::from(self.is_lstm())];
        let by_cell = |state: &&Operand| {
            b.expr(*state).widened().reshape([cells.len(), batch, b.expr(*state).dim(2)])
        };
        let first: Vec<Expr> = given.iter().map(by_cell).collect();
        let (mut last, mut outputs) = (vec![Vec::new(); given.len()], Vec::new());
        for (index, cell) in cells.iter().enumerate() {
            let state: Vec<Expr> =
                first.iter().map(|all| all.slice_axis(0, index..index + 1).squeeze(0)).collect();
            let results = cell.run(sequence, &state, lengths, index % directions == 1)?;
            outputs.push(results[0]);
            last.iter_mut().zip(&results[1..]).for_each(|(all, &state)| all.push(state));
            if outputs.len() == directions {
                sequence = b.concatenate(&std::mem::take(&mut outputs), 2);
            }
        }
        let mut results = vec![time_first(sequence).convert(dtype)];
        let states = last
            .iter()
            .zip(given)
            .map(|(all, given)| b.stack(all, 0).reshape(b.expr(*given).dims()));
        results.extend(states.map(|state| state.convert(dtype)));
        results.resize(3, b.scalar(dtype, 0));
        results.extend([b.full(dtype, [0], 0), b.full(DType::I8, [0], 0)]);
        results.truncate(self.result_count);
        Ok(results)
    }
}

/// One direction of one layer. Each matrix has a row for each output of all gates.
struct Cell<'b> {
    mode: RnnMode,
    input_weights: Expr<'b>,
    state_weights: Expr<'b>,
    projection: Option<Expr<'b>>,
    input_bias: Expr<'b>,
    state_bias: Expr<'b>,
}

fn cells<'b>(kind: Kind, packing: &Packing, params: Expr<'b>) -> Vec<Cell<'b>> {
    let take = |next: &mut usize, shape: &[usize]| {
        let start = *next;
        *next += shape.iter().product::<usize>();
        params.slice([start], [*next]).reshape(shape)
    };
    let (gates, rows) = (kind.gates(), kind.gates() * packing.units);
    let (mut weights, mut biases) = (0, packing.len() - packing.biases * packing.units);
    let cell = |shapes: &[[usize; 2]]| Cell {
        mode: kind.mode,
        input_weights: take(&mut weights, &[rows, shapes[0][1]]),
        state_weights: take(&mut weights, &[rows, shapes[gates][1]]),
        projection: shapes.get(2 * gates).map(|shape| take(&mut weights, shape)),
        input_bias: take(&mut biases, &[rows]),
        state_bias: take(&mut biases, &[rows]),
    };
    packing.matrices.chunks_exact(2 * gates + usize::from(kind.projection > 0)).map(cell).collect()
}

impl<'b> Cell<'b> {
    /// The output of each step, followed by the last state.
    fn run(
        &self,
        x: Expr<'b>,
        state: &[Expr<'b>],
        lengths: Option<Expr<'b>>,
        is_backward: bool,
    ) -> Result<Vec<Expr<'b>>> {
        let b = x.builder();
        let (steps, batch) = (x.dim(0), x.dim(1));
        let start = [&[b.full(x.dtype(), [steps, batch, state[0].dim(1)], 0)], state].concat();
        if steps * batch == 0 {
            return Ok(start);
        }
        let product = match self.input_weights.dim(1) {
            0 => b.concatenate(&vec![x; self.input_bias.dim(0) / x.dim(2)], 2),
            _ => x.matmul_transposed(self.input_weights, false, true),
        };
        // A GRU's reset gate scales the state's bias too, so that one stays in the loop.
        let terms = product
            + if self.mode == RnnMode::Gru {
                self.input_bias
            } else {
                self.input_bias + self.state_bias
            };
        let count =
            lengths.map_or(b.scalar(DType::I32, steps), |lengths| lengths.max(0).minimum(steps));
        counted_loop(count, &start, |step, old| {
            let time = if is_backward { count - 1 - step } else { step };
            let mut new = self.step(moment(terms, time), &old[1..]);
            let mut output = new[0];
            // A single sequence is as long as the loop.
            if let Some(lengths) = lengths.filter(|_| batch > 1) {
                let is_running = time.lt(lengths).expand_dims(1);
                output = is_running.select(output, 0);
                new.iter_mut()
                    .zip(&old[1..])
                    .for_each(|(new, &old)| *new = is_running.select(*new, old));
            }
            [vec![with_moment(old[0], time, output)], new].concat()
        })
    }

    fn step(&self, input_terms: Expr<'b>, state: &[Expr<'b>]) -> Vec<Expr<'b>> {
        let state_terms = state[0].matmul_transposed(self.state_weights, false, true);
        match self.mode {
            RnnMode::Relu => vec![(input_terms + state_terms).maximum(0)],
            RnnMode::Tanh => vec![(input_terms + state_terms).tanh()],
            RnnMode::Lstm => {
                let [input, forget, candidate, out] = gates(input_terms + state_terms);
                let cell = forget.logistic() * state[1] + input.logistic() * candidate.tanh();
                let output = out.logistic() * cell.tanh();
                vec![
                    self.projection.map_or(output, |w| output.matmul_transposed(w, false, true)),
                    cell,
                ]
            }
            RnnMode::Gru => {
                let (x, h) = (gates::<3>(input_terms), gates::<3>(state_terms + self.state_bias));
                let (reset, update) = ((x[0] + h[0]).logistic(), (x[1] + h[1]).logistic());
                let candidate = (x[2] + reset * h[2]).tanh();
                vec![candidate + update * (state[0] - candidate)]
            }
        }
    }
}
