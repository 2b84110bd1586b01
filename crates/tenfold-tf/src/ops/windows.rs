//! More ways to slide a window: the place of its maximum, dilation, and the patches of a volume.

use super::formulas::counted_loop;
use super::pixels::{fill_parts, sizes_of, zeroed};
use super::prelude::*;
use super::window::{DataFormat, Padding, Placement};

family![MaxPoolWithArgmax, Dilation2D, ExtractVolumePatches];

fn channels_last<'a>(
    rank: usize,
    strides: &'a [i64],
    dilations: &'a [i64],
    padding: Padding,
) -> Placement<'a> {
    Placement {
        rank,
        format: DataFormat::Nhwc,
        strides,
        dilations,
        padding,
        explicit_paddings: &[],
    }
}

host_op! {
    /// Like `tf.MaxPool`, with the position of each window's first maximum in its flattened image.
    Pure "tf.MaxPoolWithArgmax" MaxPoolWithArgmax(input: Real) {
        ksize: List<i64>,
        strides: List<i64>,
        index_type "Targmax": DType => |op| derived::element_or(op, DType::I64),
        padding: Padding,
        include_batch_in_index: bool = false,
    } -> output, argmax
}

impl MaxPoolWithArgmax {
    fn placement(&self) -> Placement<'_> {
        channels_last(4, &self.strides, &[], self.padding)
    }

    fn taps(&self) -> [usize; 2] {
        [self.ksize[1] as usize, self.ksize[2] as usize]
    }

    /// The position of each window's maximum among all of `values`.
    fn positions<T: PartialOrd + Copy + Sync>(
        &self,
        host: &Host,
        values: &[T],
        sizes: &[usize],
    ) -> Result<Vec<i64>> {
        let shape @ [_, height, width, channels] = sizes_of(&self.input)?;
        let paths = self.placement().paths(&shape, &self.taps())?;
        let covered = |axis: usize, stop: usize| {
            let start = stop as i64 * self.strides[axis] - paths[axis - 1].padding.0;
            start.max(0) as usize..((start + self.ksize[axis]) as usize).min(shape[axis])
        };
        let mut positions = zeroed(sizes)?;
        fill_parts(host, &mut positions, (sizes[0] * sizes[1], 4), |row, positions| {
            let (top, mut best) = (row / sizes[1] * height, Vec::with_capacity(channels));
            for (column, positions) in positions.chunks_exact_mut(channels).enumerate() {
                let pixels =
                    |y: usize| covered(2, column).map(move |x| ((top + y) * width + x) * channels);
                best.clear();
                for start in covered(1, row % sizes[1]).flat_map(pixels) {
                    let (pixel, is_first) = (&values[start..][..channels], best.is_empty());
                    if is_first {
                        best.extend_from_slice(pixel);
                    }
                    for (at, ((best, position), &value)) in
                        best.iter_mut().zip(&mut *positions).zip(pixel).enumerate()
                    {
                        let wins = is_first | (value > *best);
                        (*best, *position) = std::hint::select_unpredictable(
                            wins,
                            (value, (start + at) as i64),
                            (*best, *position),
                        );
                    }
                }
            }
        });
        Ok(positions)
    }
}

impl HostRules for MaxPoolWithArgmax {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank("input", 4)?;
        self.placement().expect_spatial("ksize", &self.ksize)?;
        self.placement().verify()
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let shape = self.placement().result_shape(
            self.input.shape(),
            &self.taps().map(Dim::from),
            self.input.dim(3),
        )?;
        Ok([self.input.with_shape(shape.clone())?, Type::tensor(shape, self.index_type)])
    }

    fn run(&self, host: &Host) -> Result<[Tensor; 2]> {
        let (input, sizes) = (self.input.data()?, self.infer()?[0].static_dims()?);
        let mut positions = match input.dtype() {
            DType::F32 => self.positions(host, input.as_slice::<f32>()?, &sizes),
            DType::I64 => self.positions(host, input.as_slice::<i64>()?, &sizes),
            DType::U64 => self.positions(host, input.as_slice::<u64>()?, &sizes),
            _ => self.positions(host, &input.to_f64s()?, &sizes),
        }?;
        let output = input.take(&sizes, |at| positions[at] as usize)?;
        if !self.include_batch_in_index && !positions.is_empty() {
            let (each, step) = (positions.len() / sizes[0], input.len() / sizes[0]);
            for (image, positions) in positions.chunks_exact_mut(each).enumerate() {
                positions.iter_mut().for_each(|position| *position -= (image * step) as i64);
            }
        }
        let argmax = match self.index_type {
            DType::I32 => Tensor::from_vec(
                &sizes,
                positions.iter().map(|&position| position as i32).collect(),
            )?,
            other => Tensor::from_vec(&sizes, positions)?.cast(other)?,
        };
        Ok([output, argmax])
    }
}

op! {
    /// For each window and channel, the largest sum of a pixel and the filter's element over it.
    Pure "tf.Dilation2D" Dilation2D(input: (T & Real), filter: T)
        { strides: List<i64>, rates: List<i64>, padding: Padding } -> output
}

impl Dilation2D {
    pub(super) fn placement(&self) -> Placement<'_> {
        channels_last(4, &self.strides, &self.rates, self.padding)
    }
}

impl Rules for Dilation2D {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank("input", 4)?;
        self.filter.expect_shape(
            "filter",
            &Shape::from_iter([Dim::UNKNOWN, Dim::UNKNOWN, self.input.dim(3)]),
        )?;
        self.placement().expect_spatial("rates", &self.rates)?;
        self.placement().verify()
    }

    fn infer(&self) -> Result<Type> {
        let taps = [self.filter.dim(0), self.filter.dim(1)];
        self.input.with_shape(self.placement().result_shape(
            self.input.shape(),
            &taps,
            self.input.dim(3),
        )?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        /// A larger filter makes a loop, so that the program stays small.
        const MOST_WRITTEN_OUT: usize = 128;
        let (x, filter, sizes) =
            (b.expr(&self.input), b.expr(&self.filter), self.declared.sizes()?);
        let paths = self.placement().paths(&x.dims(), &filter.dims()[..2])?;
        let edges = [(0, 0), paths[0].padding, paths[1].padding, (0, 0)];
        let (padded, is_pixel) =
            (x.pad(x.lowest(), &edges), b.full(DType::Bool, x.dims(), true).pad(false, &edges));
        let strides: Dims = self.strides.iter().map(|&stride| stride as usize).collect();
        let spans: Dims =
            sizes.iter().zip(&strides).map(|(size, stride)| (size - 1) * stride + 1).collect();
        let include = |best: Expr<'b>, tap: Expr<'b>| {
            let (row, column, zero) =
                (tap / filter.dim(1), tap % filter.dim(1), tap.scalar_like(0));
            let starts = [zero, row * self.rates[1], column * self.rates[2], zero];
            let under = |image: Expr<'b>| {
                image.dynamic_slice(&starts, &spans).strided_slice([0; 4], &spans, &strides)
            };
            let sum = under(padded) + filter.dynamic_slice(&[row, column, zero], [1, 1, sizes[3]]);
            // The lowest float stays so in a sum, but the lowest integer does not.
            let wins =
                if x.dtype().is_float() { sum.gt(best) } else { sum.gt(best) & under(is_pixel) };
            wins.select(sum, best)
        };
        let lowest =
            x.dtype().float_format().map_or(x.lowest(), |format| (-format.max_finite()).into());
        let (start, taps) = (b.full(x.dtype(), &sizes, lowest), filter.dim(0) * filter.dim(1));
        if taps <= MOST_WRITTEN_OUT {
            return Ok((0..taps).fold(start, |best, tap| include(best, b.scalar(DType::I64, tap))));
        }
        Ok(counted_loop(b.scalar(DType::I64, taps), &[start], |tap, best| {
            vec![include(best[0], tap)]
        })?[0])
    }
}

op! {
    /// Puts the elements of each window of a volume side by side, as its channels.
    Pure "tf.ExtractVolumePatches" ExtractVolumePatches(input: Real)
        { ksizes: List<i64>, strides: List<i64>, padding: Padding } -> patches
}

impl ExtractVolumePatches {
    fn placement(&self) -> Placement<'_> {
        channels_last(5, &self.strides, &[], self.padding)
    }

    fn taps(&self) -> [usize; 3] {
        [1, 2, 3].map(|axis| self.ksizes[axis] as usize)
    }
}

impl Rules for ExtractVolumePatches {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank("input", 5)?;
        self.placement().expect_spatial("ksizes", &self.ksizes)?;
        self.placement().verify()
    }

    fn infer(&self) -> Result<Type> {
        let taps = self.taps().map(Dim::from);
        let channels = self.input.dim(4) * taps[0] * taps[1] * taps[2];
        self.input.with_shape(self.placement().result_shape(self.input.shape(), &taps, channels)?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.input);
        let paths = self.placement().paths(&x.dims(), &self.taps())?;
        let mut patches =
            x.pad(0, &[(0, 0), paths[0].padding, paths[1].padding, paths[2].padding, (0, 0)]);
        for axis in [3, 2, 1] {
            let dims = [paths[axis - 1].stops, self.taps()[axis - 1]];
            let [stop, tap] = [0, 1].map(|axis| b.iota(DType::I64, dims, axis));
            patches = patches.take(stop * self.strides[axis] + tap, axis);
        }
        // Each spatial axis has become a stop and a tap.
        Ok(patches.transpose([0, 1, 3, 5, 2, 4, 6, 7]).reshape(self.declared.sizes()?))
    }
}

gradients! { |op, g|
    Dilation2D(x, filter) => {
        ["Dilation2DBackpropInput", "Dilation2DBackpropFilter"].map(|name| op.like(name, &[x, filter, g]))
    };
    ExtractVolumePatches(x) => super::pooling::unpatched(op, x, g, 5);
    MaxPoolWithArgmax(x) => op.like("MaxPoolGradWithArgmax", &[x, g, op.y[1]]);
}
