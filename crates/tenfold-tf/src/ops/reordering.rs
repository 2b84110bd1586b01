//! Putting axes, or the elements along them, in another order.

use tenfold_hlo::attributes::ScatterDimensions;

use super::binary::floor_remainder;
use super::operands::resolve_distinct_axes;
use super::prelude::*;

family![
    Transpose,
    ConjugateTranspose,
    InvertPermutation,
    Reverse,
    ReverseV2,
    ReverseSequence,
    Roll
];

macro_rules! transposes {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $(.$then:ident())?;)*) => {$(
        op! { $(#[doc = $doc])* Pure $name $view(x: Tensor, perm: Index) -> y }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                self.perm.expect_one_per_axis("perm", &self.x)
            }

            fn infer(&self) -> Result<Type> {
                let Some(order) = self.perm.ints() else { return self.x.same_rank() };
                tenfold_ir::Shape::of_rank(order.len()).check_limits()?;
                let order = resolve_distinct_axes(&order, order.len())?;
                self.x.with_dims(order.into_iter().map(|axis| self.x.dim(axis)))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let x = b.expr(&self.x);
                Ok(x.transpose(x.axes(self.perm.fixed_ints("perm")?))$(.$then())?)
            }
        }
    )*};
}

transposes! {
    /// Axis `i` of the result is axis `perm[i]` of `x`.
    "tf.Transpose" Transpose;
    /// Like `tf.Transpose`, and conjugates each element.
    "tf.ConjugateTranspose" ConjugateTranspose.conj();
}

op! {
    /// The permutation that undoes `x`.
    Pure "tf.InvertPermutation" InvertPermutation(x: Index) -> y
}

impl Rules for InvertPermutation {
    fn verify(&self) -> Result<()> {
        self.x.expect_rank("x", 1)
    }

    fn infer(&self) -> Result<Type> {
        self.x.with_dims([self.x.dim(0)])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.x);
        let dimensions = ScatterDimensions {
            inserted_window_dims: vec![0],
            scatter_dims_to_operand_dims: vec![0],
            index_vector_dim: 1,
            ..ScatterDimensions::default()
        };
        let positions = b.iota(x.dtype(), x.dims(), 0);
        let inverse = x.full_like(-1).scatter(x, positions, dimensions, |_, new| new);
        b.require(inverse.ge(0), "needs a permutation, but {} is missing", &[positions]);
        Ok(inverse)
    }
}

op! {
    /// Reverses each axis for which `dims` is true.
    Pure "tf.Reverse" Reverse(tensor: Tensor, dims: Bool) -> output
}

impl Rules for Reverse {
    fn verify(&self) -> Result<()> {
        ensure!(self.tensor.dim(0) != 0, "needs a first axis that is not empty");
        // TensorFlow does not look at `dims` when there is no axis to reverse.
        let has_axes = self.tensor.rank() != Some(0);
        if has_axes { self.dims.expect_one_per_axis("dims", &self.tensor) } else { Ok(()) }
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.tensor.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, chosen) = (b.expr(&self.tensor), self.dims.fixed_ints("dims")?);
        Ok(x.reverse((0..x.rank()).filter(|&axis| chosen[axis] != 0).collect::<Vec<_>>()))
    }
}

op! {
    /// Reverses the axes in `axis`.
    Pure "tf.ReverseV2" ReverseV2(tensor: Tensor, axis: Index) -> output
}

impl Rules for ReverseV2 {
    fn verify(&self) -> Result<()> {
        self.axis.expect_rank("axis", 1)?;
        let known = self.axis.ints().zip(self.tensor.rank());
        known.map_or(Ok(()), |(axes, rank)| resolve_distinct_axes(&axes, rank).map(drop))
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.tensor.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.tensor).reverse(self.axis.fixed_ints("axis")?))
    }
}

op! {
    /// Reverses the first `seq_lengths[i]` elements along `seq_dim`, for each `i` along `batch_dim`.
    Pure "tf.ReverseSequence" ReverseSequence(input: Tensor, seq_lengths: Index)
        { seq_dim: usize, batch_dim: usize = 0 } -> output
}

impl Rules for ReverseSequence {
    fn verify(&self) -> Result<()> {
        let (sequence, batch) = (self.seq_dim, self.batch_dim);
        ensure!(
            sequence != batch,
            "needs 'seq_dim' and 'batch_dim' to differ, but both are {batch}"
        );
        self.input.expect_rank_at_least("input", sequence.max(batch) + 1)?;
        self.seq_lengths.expect_shape("seq_lengths", &Shape::from_iter([self.input.dim(batch)]))
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.input).swap_axes(0, self.batch_dim);
        let axis = if self.seq_dim == 0 { self.batch_dim } else { self.seq_dim };
        let (lengths, longest) = (b.expr(&self.seq_lengths), x.dim(axis));
        let message = format!("needs lengths in [0, {longest}], but got {{}}");
        b.require(lengths.in_range(longest + 1), &message, &[lengths]);
        let (step, length) =
            (b.iota(lengths.dtype(), [x.dim(0), longest], 1), lengths.expand_dims(1));
        let source = step.lt(length).select(length - 1 - step, step);
        Ok(x.take_batched(source, axis, 1).swap_axes(0, self.batch_dim))
    }
}

op! {
    /// Moves the elements `shift[i]` places along each `axis[i]`, wrapping around.
    Pure "tf.Roll" Roll(input: Tensor, shift: Index, axis: Index) -> output
}

impl Rules for Roll {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank_at_least("input", 1)?;
        self.shift.expect_shape("shift", self.axis.shape())?;
        ensure!(self.axis.rank() <= Some(1), "needs 'axis' to be a scalar or a vector");
        let (Some(axes), Some(rank)) = (self.axis.ints(), self.input.rank()) else { return Ok(()) };
        axes.into_iter().try_for_each(|axis| resolve_axis(axis, rank).map(drop))
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (mut x, shifts) =
            (b.expr(&self.input), b.expr(&self.shift).flatten().convert(DType::I64));
        for (index, axis) in self.axis.fixed_ints("axis")?.into_iter().enumerate() {
            let size = shifts.scalar_like(x.dim(axis));
            let shift = floor_remainder(shifts.entry(index), size);
            x = match shift.constant().and_then(|shift| shift.splat()) {
                Some(shift) => {
                    let (size, cut) = (x.dim(axis), x.dim(axis) - shift.to_i128() as usize);
                    b.concatenate(
                        &[x.slice_axis(axis, cut..size), x.slice_axis(axis, 0..cut)],
                        axis,
                    )
                }
                None => x.take((b.iota(DType::I64, [x.dim(axis)], 0) + size - shift) % size, axis),
            };
        }
        Ok(x)
    }
}

gradients! { |op, g|
    Transpose | ConjugateTranspose(x, order) => {
        g.call(op.name, &[order.axes_of(x).call("InvertPermutation", &[])])
    };
    Reverse | ReverseV2 | ReverseSequence(_, which) => op.like(op.name, &[g, which]);
    Roll(_, shift, axis) => g.call("Roll", &[-shift, axis]);
}
