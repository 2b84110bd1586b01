//! Pools that shrink an image by a fraction: their windows have two sizes, in a random order.

use std::ops::Range;

use super::dice::{Dice, Stream};
use crate::ops::numbers::{index_vector, repeated};
use crate::ops::pixels::{fill_parts, sizes_of};
use crate::ops::prelude::*;
use crate::ops::random::philox::Philox;

macro_rules! fractional_pools {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $is_mean:literal;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Effectful $name $view(value: Real) {
                pooling_ratio: List<f32>,
                pseudo_random: bool = false,
                overlapping: bool = false,
                deterministic: bool = false,
                seed: i64 = 0,
                seed2: i64 = 0,
            } -> output, row_pooling_sequence, col_pooling_sequence
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                ensure!(self.deterministic || (self.seed, self.seed2) == (0, 0), "takes seeds only if it is 'deterministic'");
                Ok(())
            }

            fn infer(&self) -> Result<[Type; 3]> {
                pooled_types(&self.value, &self.pooling_ratio)
            }

            fn run(&self, host: &Host) -> Result<[Tensor; 3]> {
                let (old, new) = (sizes_of::<4>(&self.value)?, self.infer()?[0].static_dims()?);
                let fresh = || Ok(Philox::seeded(self.seed, self.seed2));
                let stream = Stream::starting(if self.deterministic { *host.memo(fresh)? } else { fresh()? });
                let edges = [1, 2].map(|axis| match self.pseudo_random {
                    true => even_edges(old[axis], new[axis], stream.reserve(2)),
                    false => shuffled_edges(old[axis], new[axis], stream.reserve(new[axis])),
                });
                Pool { old, edges, overlaps: self.overlapping, is_mean: $is_mean }.run(host, self.value.data()?, &new)
            }
        }
    )*};
}

fractional_pools! {
    /// The largest element of each window, and the rows and columns at which windows start.
    "tf.FractionalMaxPool" FractionalMaxPool false;
    /// The mean of each window, and the rows and columns at which windows start.
    "tf.FractionalAvgPool" FractionalAvgPool true;
}

fn pooled_types(value: &Operand, ratios: &[f32]) -> Result<[Type; 3]> {
    value.expect_rank("value", 4)?;
    ensure!(
        matches!(ratios, &[1.0, down, across, 1.0] if down >= 1.0 && across >= 1.0),
        "needs 4 ratios of 1 or more, with 1 for the batch and the channels, but got {ratios:?}"
    );
    let dims = [0, 1, 2, 3]
        .map(|axis| value.dim(axis).map(|size| ((size as f32 / ratios[axis]) as usize).min(size)));
    ensure!(
        dims.iter().all(|&dim| dim != 0),
        "leaves nothing of shape {} with the ratios {ratios:?}",
        value.shape()
    );
    let edges = |axis: usize| Type::tensor(Shape::from_iter([dims[axis] + 1]), DType::I64);
    Ok([value.with_dims(dims)?, edges(1), edges(2)])
}

/// Edges that are a fraction apart, from a random start, and rounded up.
fn even_edges(old: usize, new: usize, mut dice: Dice) -> Vec<usize> {
    let (step, short) = (old as f64 / new as f64, old / new);
    let latest =
        ((short + 2) as f64 / step - 1.0).min((old + 1 - short) as f64 / step - (new - 1) as f64);
    let start = dice.double() * latest;
    let inner = (1..new).map(|at| (step * (at as f64 + start)).ceil() as usize - 1);
    [0].into_iter().chain(inner).chain([old]).collect()
}

fn shuffled_edges(old: usize, new: usize, mut dice: Dice) -> Vec<usize> {
    let mut lengths: Vec<usize> =
        (0..new).map(|at| old / new + usize::from(at < old % new)).collect();
    (0..new - 1).for_each(|at| lengths.swap(at, at + dice.below(new - at)));
    let mut edges = vec![0];
    lengths.iter().for_each(|length| edges.push(edges[edges.len() - 1] + length));
    edges
}

struct Pool {
    old: [usize; 4],
    /// Down and across.
    edges: [Vec<usize>; 2],
    /// Whether a window includes the pixel at its far edge.
    overlaps: bool,
    is_mean: bool,
}

impl Pool {
    fn run(&self, host: &Host, value: &Tensor, sizes: &[usize]) -> Result<[Tensor; 3]> {
        macro_rules! typed {
            ($rust:ty, $add:expr) => {{
                let values = value.as_slice::<$rust>()?;
                let pooled = match self.is_mean {
                    true => self.reduce(host, values, sizes, 0 as $rust, $add, |sum, count| {
                        sum / count.max(1) as $rust
                    })?,
                    false => self.reduce(
                        host,
                        values,
                        sizes,
                        <$rust>::MIN,
                        |a, b| if b > a { b } else { a },
                        |x, _| x,
                    )?,
                };
                Tensor::from_vec(sizes, pooled)?
            }};
        }
        let output = match value.dtype() {
            DType::F32 => typed!(f32, |a, b| a + b),
            DType::F64 => typed!(f64, |a, b| a + b),
            DType::I32 => typed!(i32, i32::wrapping_add),
            DType::I64 => typed!(i64, i64::wrapping_add),
            other => bail!("does not support elements of type {other}"),
        };
        Ok([
            output,
            index_vector(&self.edges[0], DType::I64)?,
            index_vector(&self.edges[1], DType::I64)?,
        ])
    }

    fn window(&self, axis: usize, at: usize) -> Range<usize> {
        self.edges[axis][at]
            ..(self.edges[axis][at + 1] + usize::from(self.overlaps)).min(self.old[1 + axis])
    }

    /// `finish` also gets the number of pixels in the window.
    fn reduce<T: Copy + Send + Sync>(
        &self,
        host: &Host,
        values: &[T],
        sizes: &[usize],
        start: T,
        combine: impl Fn(T, T) -> T + Sync,
        finish: impl Fn(T, usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let ([_, height, width, channels], mut output) = (self.old, repeated(sizes, start)?);
        fill_parts(host, &mut output, (sizes[0] * sizes[1], 2), |row, pixels| {
            let (top, rows) = (row / sizes[1] * height, self.window(0, row % sizes[1]));
            for (column, pixel) in pixels.chunks_exact_mut(channels).enumerate() {
                let columns = self.window(1, column);
                for at in
                    rows.clone().flat_map(|y| columns.clone().map(move |x| (top + y) * width + x))
                {
                    pixel
                        .iter_mut()
                        .zip(&values[at * channels..])
                        .for_each(|(to, &x)| *to = combine(*to, x));
                }
                pixel.iter_mut().for_each(|to| *to = finish(*to, rows.len() * columns.len()));
            }
        });
        Ok(output)
    }
}
