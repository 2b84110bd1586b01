//! Reductions over runs of rows, which sorted ids mark.

use super::numbers::{Wide, in_wide_type, narrow, repeated, take_rows, wide_type, widen};
use super::prelude::*;

family![
    SegmentSum,
    SegmentProd,
    SegmentMean,
    SegmentMax,
    SegmentMin,
    SparseSegmentSum,
    SparseSegmentMean,
    SparseSegmentSqrtN,
    SparseSegmentSumWithNumSegments,
    SparseSegmentMeanWithNumSegments,
    SparseSegmentSqrtNWithNumSegments,
];

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Sum,
    Product,
    Mean,
    /// The sum, over the square root of the number of rows.
    SqrtN,
    Max,
    Min,
}

struct Segments<'a> {
    data: &'a Operand,
    ids: &'a Operand,
    /// The row of `data` for each id, if they are not simply in order.
    indices: Option<&'a Operand>,
    count: Option<&'a Operand>,
}

impl Segments<'_> {
    fn infer(&self) -> Result<Type> {
        self.data.expect_rank_at_least("data", 1)?;
        self.indices.map(|indices| indices.expect_rank("indices", 1)).transpose()?;
        self.ids
            .expect_shape("segment_ids", &[self.indices.unwrap_or(self.data).dim(0)][..].into())?;
        self.count.map(|count| count.expect_rank("num_segments", 0)).transpose()?;
        let count = self.count.and_then(Operand::int).map(|count| to_size("num_segments", count));
        let count = Dim::from(count.transpose()?);
        let Some(dims) = self.data.dims() else { return self.data.unranked() };
        self.data.with_dims([&[count], &dims[1..]].concat())
    }

    fn run(&self, reduction: Reduction) -> Result<Tensor> {
        let stated = self.infer()?.shape().dim(0).get();
        let (data, ids) = (self.data.data()?, widen::<i64>(self.ids.data()?)?);
        if let Some(pair) = ids.windows(2).find(|pair| pair[0] > pair[1]) {
            bail!("needs sorted segment ids, but got {} before {}", pair[0], pair[1]);
        }
        to_size("segment_ids", ids.first().copied().unwrap_or(0))?;
        let needed = ids.last().map_or(0, |&last| last as usize + 1);
        let count = stated.unwrap_or(needed);
        ensure!(needed <= count, "needs segment ids below {count}, but got {}", needed - 1);
        let (mut data, size) = (data.clone(), data.shape()[0]);
        let mut rows: Vec<usize> = (0..ids.len()).collect();
        if let Some(indices) = self.indices {
            let check = |&index: &i64| {
                let row = usize::try_from(index).ok().filter(|&row| row < size);
                row.ok_or_else(|| error!("needs indices in [0, {size}), but got {index}"))
            };
            let picked: Vec<usize> =
                widen(indices.data()?)?.iter().map(check).collect::<Result<_>>()?;
            // Of a table in a narrow type, only the rows that are used are widened.
            if wide_type(data.dtype()) == data.dtype() {
                rows = picked;
            } else {
                data = take_rows(&data, 1, &picked)?;
            }
        }
        in_wide_type!(data.dtype(), reduce(&data, &rows, &ids, count, reduction))
    }
}

fn reduce<T: Wide>(
    data: &Tensor,
    rows: &[usize],
    ids: &[i64],
    count: usize,
    reduction: Reduction,
) -> Result<Tensor> {
    let shape = [&[count], &data.shape()[1..]].concat();
    let (values, length) = (widen::<T>(data)?, shape[1..].iter().product::<usize>());
    let empty = T::from_scalar(i32::from(reduction == Reduction::Product).into());
    let mut result = repeated(&shape, empty)?;
    let mut rows = rows.iter().map(|row| &values[row * length..][..length]);
    #[allow(clippy::eq_op)]
    let is_nan = |x: T| x != x;
    for segment in ids.chunk_by(|a, b| a == b) {
        let total = &mut result[segment[0] as usize * length..][..length];
        let mut rows = rows.by_ref().take(segment.len());
        total.copy_from_slice(rows.next().unwrap_or_default());
        match reduction {
            Reduction::Sum | Reduction::Mean | Reduction::SqrtN => combine(total, rows, T::plus),
            Reduction::Product => combine(total, rows, T::times),
            Reduction::Max => {
                combine(total, rows, |x, y| if x.is_below(y) || is_nan(y) { y } else { x })
            }
            Reduction::Min => {
                combine(total, rows, |x, y| if y.is_below(x) || is_nan(y) { y } else { x })
            }
        }
        let divisor = match reduction {
            Reduction::Mean => segment.len() as f64,
            Reduction::SqrtN => (segment.len() as f64).sqrt(),
            _ => continue,
        };
        total.iter_mut().for_each(|x| *x = x.over(divisor));
    }
    narrow(&shape, result, data.dtype())
}

fn combine<'a, T: Wide>(
    total: &mut [T],
    rows: impl Iterator<Item = &'a [T]>,
    with: impl Fn(T, T) -> T,
) {
    for row in rows {
        total.iter_mut().zip(row).for_each(|(x, &y)| *x = with(*x, y));
    }
}

macro_rules! segments {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($constraint:ident $(, $indices:ident $(, $count:ident)?)?)
        $({ $hint:ident })? = $reduction:ident;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(data: $constraint, $($indices: Index,)? segment_ids: Index $($(, $count: Index)?)?)
                $({ $hint: bool = false })? -> output
        }

        impl $view {
            fn segments(&self) -> Segments<'_> {
                Segments {
                    data: &self.data,
                    ids: &self.segment_ids,
                    indices: None$(.or(Some(&self.$indices)))?,
                    count: None$($(.or(Some(&self.$count)))?)?,
                }
            }
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Type> {
                self.segments().infer()
            }

            fn run(&self, _: &Host) -> Result<Tensor> {
                self.segments().run(Reduction::$reduction)
            }
        }
    )*};
}

segments! {
    /// The sum of the rows in each segment.
    "tf.SegmentSum" SegmentSum(Number) = Sum;
    /// The product of the rows in each segment.
    "tf.SegmentProd" SegmentProd(Number) = Product;
    /// The mean of the rows in each segment, or 0.
    "tf.SegmentMean" SegmentMean(Number) = Mean;
    /// The largest of the rows in each segment, or 0.
    "tf.SegmentMax" SegmentMax(Real) = Max;
    /// The smallest of the rows in each segment, or 0.
    "tf.SegmentMin" SegmentMin(Real) = Min;
    /// The sum of the rows at `indices` in each segment.
    "tf.SparseSegmentSum" SparseSegmentSum(Real, indices) { sparse_gradient } = Sum;
    /// The mean of the rows at `indices` in each segment, or 0.
    "tf.SparseSegmentMean" SparseSegmentMean(Float, indices) { sparse_gradient } = Mean;
    /// The sum of the rows at `indices` in each segment, over the square root of their number.
    "tf.SparseSegmentSqrtN" SparseSegmentSqrtN(Float, indices) { sparse_gradient } = SqrtN;
    /// Like `tf.SparseSegmentSum`, for a stated number of segments.
    "tf.SparseSegmentSumWithNumSegments"
    SparseSegmentSumWithNumSegments(Real, indices, num_segments) { sparse_gradient } = Sum;
    /// Like `tf.SparseSegmentMean`, for a stated number of segments.
    "tf.SparseSegmentMeanWithNumSegments"
    SparseSegmentMeanWithNumSegments(Float, indices, num_segments) { sparse_gradient } = Mean;
    /// Like `tf.SparseSegmentSqrtN`, for a stated number of segments.
    "tf.SparseSegmentSqrtNWithNumSegments"
    SparseSegmentSqrtNWithNumSegments(Float, indices, num_segments) { sparse_gradient } = SqrtN;
}

gradients! { |op, g|
    SegmentSum | SegmentMean | SegmentMax | SegmentMin | SegmentProd(x, ids) => {
        super::scatter::segment_gradient(op, x, ids)
    };
    SparseSegmentSum | SparseSegmentSumWithNumSegments(x, indices, ids) => g.take(ids).as_rows_of(x, indices)?;
    SparseSegmentMean | SparseSegmentMeanWithNumSegments | SparseSegmentSqrtN
    | SparseSegmentSqrtNWithNumSegments(x, indices, ids) -> y => {
        let rows = g.take(ids);
        let counts = rows.ones().segment_sum(ids, y.length(0)).take(ids);
        (rows / if op.name.contains("Mean") { counts } else { counts.sqrt() }).as_rows_of(x, indices)?
    };
}
