//! Finding the bins that values fall in, and counting them.

use super::formulas::index_type;
use super::numbers::{Wide, expect_index_type, in_wide_type, narrow, repeated, widen};
use super::prelude::*;

family![Bucketize, LowerBound, UpperBound, Bincount, DenseBincount, HistogramFixedWidth];

type Test<'b> = fn(Expr<'b>, Expr<'b>) -> Expr<'b>;

/// For each of `values`, how many of the first bounds in its row pass `test`.
fn count_passed<'b>(bounds: Expr<'b>, values: Expr<'b>, test: Test<'b>) -> Expr<'b> {
    /// Up to here, trying every bound is quicker than bisecting.
    const FEW: usize = 16;
    let (b, count) = (values.builder(), bounds.dim(1));
    let dtype = index_type(count.saturating_mul(2));
    let none = b.full(dtype, values.dims(), 0);
    if count <= FEW {
        let passes = |at: usize| test(bounds.slice_axis(1, at..at + 1), values).convert(dtype);
        return (0..count).fold(none, |passed, at| passed + passes(at));
    }
    (0..=count.ilog2()).rev().fold(none, |passed, bit| {
        let further = passed + (1_usize << bit);
        let passes = further.le(count) & test(bounds.take_batched(further - 1, 1, 1), values);
        passes.select(further, passed)
    })
}

fn is_not_above<'b>(bound: Expr<'b>, value: Expr<'b>) -> Expr<'b> {
    !value.lt(bound)
}

op! {
    /// The number of `boundaries` that are not above each element.
    Pure "tf.Bucketize" Bucketize(input: Real) { boundaries: List<f32> } -> output
}

impl Rules for Bucketize {
    fn verify(&self) -> Result<()> {
        let Some(pair) = self.boundaries.windows(2).find(|pair| pair[0] > pair[1]) else {
            return Ok(());
        };
        bail!("needs sorted 'boundaries', but got {} before {}", pair[0], pair[1])
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.with_element(DType::I32))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.input);
        let dtype = if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let bounds = b.vector(dtype, self.boundaries.iter().copied()).expand_dims(0);
        let values = x.convert(dtype).reshape([1, x.element_count()]);
        Ok(count_passed(bounds, values, is_not_above).convert(DType::I32).reshape(x.dims()))
    }
}

macro_rules! bounds {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident = $test:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(sorted_inputs: (T & Real), values: T)
                { out_type: DType => |op| derived::element_or(op, DType::I32) } -> output
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                self.sorted_inputs.expect_rank("sorted_inputs", 2)?;
                self.values.expect_shape("values", &[self.sorted_inputs.dim(0), Dim::UNKNOWN][..].into())?;
                expect_index_type("out_type", self.out_type)
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.values.ty.with_element(self.out_type))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                Ok(count_passed(b.expr(&self.sorted_inputs), b.expr(&self.values), $test).convert(self.out_type))
            }
        }
    )*};
}

bounds! {
    /// The first place in its row of `sorted_inputs` where each of `values` could go.
    "tf.LowerBound" LowerBound = |bound, value| bound.lt(value);
    /// The last place in its row of `sorted_inputs` where each of `values` could go.
    "tf.UpperBound" UpperBound = is_not_above;
}

fn bin_count(name: &str, size: &Operand) -> Result<Dim> {
    size.expect_rank(name, 0)?;
    Ok(size.int().map(|size| to_size(name, size)).transpose()?.into())
}

/// Adds up the weights, or ones if there are none, in the bins of each row of a result of `shape`.
fn count_in_bins<T: Wide>(
    bins: &Tensor,
    weights: &Tensor,
    shape: &[usize],
    is_binary: bool,
) -> Result<Tensor> {
    let (found, expected) = (weights.shape(), bins.shape());
    ensure!(
        weights.is_empty() || found == expected,
        "needs no 'weights' or some of shape {expected:?}, but got {found:?}"
    );
    let (bins, amounts) = (widen::<i64>(bins)?, widen::<T>(weights)?);
    let (size, one) = (shape[shape.len() - 1], T::from_scalar(1.into()));
    let length = if shape.len() == 2 { expected[1] } else { bins.len() };
    let mut totals = repeated(shape, T::default())?;
    for (row, bins) in bins.chunks(length.max(1)).enumerate() {
        let totals = &mut totals[row * size..][..size];
        for (at, &bin) in (row * length..).zip(bins) {
            if let Some(total) = totals.get_mut(to_size("input", bin)?) {
                *total = if is_binary {
                    one
                } else {
                    total.plus(amounts.get(at).copied().unwrap_or(one))
                };
            }
        }
    }
    narrow(shape, totals, weights.dtype())
}

host_op! {
    /// How often each integer below `size` is in `arr`, or the sum of its `weights`.
    Pure "tf.Bincount" Bincount(arr: Index, size: Index, weights: Number) -> bins
}

impl HostRules for Bincount {
    fn infer(&self) -> Result<Type> {
        self.weights.with_dims([bin_count("size", &self.size)?])
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (shape, weights) = (self.infer()?.static_dims()?, self.weights.data()?);
        in_wide_type!(weights.dtype(), count_in_bins(self.arr.data()?, weights, &shape, false))
    }
}

host_op! {
    /// Like `tf.Bincount`, for a vector or each row of a matrix. `binary_output` gives 1 for any count.
    Pure "tf.DenseBincount" DenseBincount(input: (T & Index), size: T, weights: Number)
        { binary_output: bool = false } -> output
}

impl HostRules for DenseBincount {
    fn infer(&self) -> Result<Type> {
        let size = bin_count("size", &self.size)?;
        match self.input.rank() {
            None => self.weights.unranked(),
            Some(0 | 1) => self.weights.with_dims([size]),
            Some(2) => self.weights.with_dims([self.input.dim(0), size]),
            Some(rank) => bail!("needs 'input' to have rank 2 or less, but got rank {rank}"),
        }
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (shape, weights) = (self.infer()?.static_dims()?, self.weights.data()?);
        in_wide_type!(
            weights.dtype(),
            count_in_bins(self.input.data()?, weights, &shape, self.binary_output)
        )
    }
}

host_op! {
    /// How many `values` are in each of `nbins` equal parts of `value_range`. Those outside it
    /// count for the nearest part.
    Pure "tf.HistogramFixedWidth" HistogramFixedWidth(values: (T & Real), value_range: T, nbins: Index)
        { dtype: DType => |op| derived::element_or(op, DType::I32) } -> out
}

impl HostRules for HistogramFixedWidth {
    fn verify(&self) -> Result<()> {
        self.value_range.expect_shape("value_range", &[2_usize][..].into())?;
        ensure!(bin_count("nbins", &self.nbins)? != 0, "needs at least one bin");
        expect_index_type("dtype", self.dtype)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor([bin_count("nbins", &self.nbins)?][..].into(), self.dtype))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (shape, range) = (self.infer()?.static_dims()?, self.value_range.data()?.to_f64s()?);
        ensure!(range[0] < range[1], "needs 'value_range' to rise, but got {range:?}");
        let (mut counts, step) =
            (repeated(&shape, 0_i64)?, (range[1] - range[0]) / shape[0] as f64);
        for &value in widen::<f64>(self.values.data()?)?.iter() {
            ensure!(!value.is_nan(), "cannot count NaN");
            counts[(((value - range[0]) / step) as usize).min(shape[0] - 1)] += 1;
        }
        narrow(&shape, counts, self.dtype)
    }
}
