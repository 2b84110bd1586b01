//! The largest or the mean element of each window, or all of its elements.

use tenfold_hlo::attributes::Window;
use tenfold_ir::Tensor;

use super::prelude::*;
use super::window::{DataFormat, Padding, Placement};

family![MaxPool, MaxPoolV2, MaxPool3D, AvgPool, AvgPool3D, ExtractImagePatches];

macro_rules! pools {
    ($($(#[doc = $doc:literal])*
       $name:literal $view:ident($input:ident: $constraint:ident) $({ $explicit:ident })?
           rank $rank:literal, $format:ident = $lower:ident;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view($input: $constraint) {
                ksize: List<i64>,
                strides: List<i64>,
                padding: Padding,
                $($explicit: List<i64> = List::default(),)?
                data_format: DataFormat = DataFormat::$format,
            } -> output
        }

        impl $view {
            fn pool(&self) -> Pool<'_> {
                #[allow(unused_mut)]
                let mut placement = plain($rank, self.data_format, &self.strides, self.padding);
                $(placement.explicit_paddings = &self.$explicit;)?
                Pool { input: &self.$input, sizes: &self.ksize, placement }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                self.pool().result_type()
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                self.pool().$lower(b)
            }

            fn flops(&self) -> u64 {
                flops(self.declared.elements(), &self.ksize)
            }
        }
    )*};
}

pools! {
    /// The largest element of each window of an image.
    "tf.MaxPool" MaxPool(input: Real) { explicit_paddings } rank 4, Nhwc = largest;
    /// The largest element of each window of a volume.
    "tf.MaxPool3D" MaxPool3D(input: Float) rank 5, Ndhwc = largest;
    /// The mean of each window of an image; padding does not count.
    "tf.AvgPool" AvgPool(value: Float) rank 4, Nhwc = mean;
    /// The mean of each window of a volume; padding does not count.
    "tf.AvgPool3D" AvgPool3D(input: Float) rank 5, Ndhwc = mean;
}

op! {
    /// Like `tf.MaxPool`, with the window's sizes and strides as operands.
    Pure "tf.MaxPoolV2" MaxPoolV2(input: Real, ksize: Index, strides: Index)
        { padding: Padding, data_format: DataFormat = DataFormat::Nhwc } -> output
}

impl MaxPoolV2 {
    fn pool<'a>(&'a self, sizes: &'a [i64], strides: &'a [i64]) -> Pool<'a> {
        Pool {
            input: &self.input,
            sizes,
            placement: plain(4, self.data_format, strides, self.padding),
        }
    }
}

impl Rules for MaxPoolV2 {
    fn infer(&self) -> Result<Type> {
        match (self.ksize.ints(), self.strides.ints()) {
            (Some(sizes), Some(strides)) => self.pool(&sizes, &strides).result_type(),
            _ => self.input.with_shape(Shape::of_rank(4)),
        }
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        self.pool(&self.ksize.fixed_ints("ksize")?, &self.strides.fixed_ints("strides")?).largest(b)
    }

    fn flops(&self) -> u64 {
        flops(self.declared.elements(), &self.ksize.ints().unwrap_or_default())
    }
}

pub(super) fn plain(
    rank: usize,
    format: DataFormat,
    strides: &[i64],
    padding: Padding,
) -> Placement<'_> {
    Placement { rank, format, strides, dilations: &[], padding, explicit_paddings: &[] }
}

fn flops(results: u64, sizes: &[i64]) -> u64 {
    sizes.iter().fold(results, |flops, &size| flops.saturating_mul(size as u64))
}

pub(super) struct Pool<'a> {
    pub input: &'a Operand,
    /// The window's size along every axis.
    pub sizes: &'a [i64],
    pub placement: Placement<'a>,
}

impl Pool<'_> {
    pub fn taps(&self) -> Vec<usize> {
        self.placement.spatial_axes().map(|axis| self.sizes[axis] as usize).collect()
    }

    pub fn result_type(&self) -> Result<Type> {
        let placement = &self.placement;
        self.input.expect_rank("input", placement.rank)?;
        placement.verify()?;
        placement.expect_spatial("ksize", self.sizes)?;
        let mut amounts = placement.explicit_paddings.iter().enumerate();
        let touches_input = amounts.all(|(at, &amount)| amount < self.sizes[at / 2]);
        ensure!(touches_input, "needs less padding than its window's size, {:?}", self.sizes);
        let taps: Vec<Dim> = self.taps().into_iter().map(Dim::from).collect();
        let channels = self.input.dim(placement.channel_axis());
        self.input.with_shape(placement.result_shape(self.input.shape(), &taps, channels)?)
    }

    pub fn window_sizes(&self) -> Vec<usize> {
        self.sizes.iter().map(|&size| size as usize).collect()
    }

    /// StableHLO's description, for every axis.
    pub fn window(&self) -> Result<Window> {
        let mut padding = vec![(0, 0); self.placement.rank];
        let spatial = self.placement.window(&self.input.static_dims()?, &self.taps())?;
        padding[self.placement.spatial_axes()].copy_from_slice(&spatial.padding);
        let strides = self.placement.strides.iter().map(|&stride| stride as usize).collect();
        Ok(Window { strides, padding, ..Window::default() })
    }

    fn reduce<'b>(
        &self,
        x: Expr<'b>,
        init: Expr<'b>,
        combine: fn(Expr<'b>, Expr<'b>) -> Expr<'b>,
    ) -> Result<Expr<'b>> {
        Ok(x.reduce_window(self.window_sizes(), self.window()?, init, combine))
    }

    fn largest<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(self.input);
        self.reduce(x, x.scalar_like(x.lowest()), Expr::maximum)
    }

    fn mean<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(self.input).widened();
        let sums = self.reduce(x, x.scalar_like(0), |x, y| x + y)?;
        Ok((sums / self.counts(b, sums)?).convert(self.input.dtype()?))
    }

    /// How many elements of the input each window holds.
    pub fn counts<'b>(&self, b: &'b Lowering, sums: Expr<'b>) -> Result<Expr<'b>> {
        let (dims, axes) = (self.input.static_dims()?, self.placement.spatial_axes());
        let paths = self.placement.paths(&dims, &self.taps())?;
        if paths.iter().all(|path| path.padding == (0, 0)) {
            return Ok(
                sums.scalar_like(paths.iter().map(|path| path.extent as f64).product::<f64>())
            );
        }
        let counts = Tensor::from_fn(sums.dtype(), &sums.dims()[axes.clone()], |mut position| {
            let mut count = 1;
            for (axis, path) in axes.clone().zip(&paths).rev() {
                let start =
                    (position % path.stops) as i64 * self.placement.strides[axis] - path.padding.0;
                count *= (start + path.extent).min(dims[axis] as i64) - start.max(0);
                position /= path.stops;
            }
            count.into()
        })?;
        Ok(b.tensor(counts).broadcast_in_dim(sums.dims(), axes))
    }
}

op! {
    /// Puts the elements of each window of an image side by side, as its channels.
    Pure "tf.ExtractImagePatches" ExtractImagePatches(images: Tensor)
        { ksizes: List<i64>, strides: List<i64>, rates: List<i64>, padding: Padding } -> patches
}

impl ExtractImagePatches {
    fn placement(&self) -> Placement<'_> {
        Placement {
            dilations: &self.rates,
            ..plain(4, DataFormat::Nhwc, &self.strides, self.padding)
        }
    }

    fn taps(&self) -> [usize; 2] {
        [self.ksizes[1] as usize, self.ksizes[2] as usize]
    }
}

impl Rules for ExtractImagePatches {
    fn verify(&self) -> Result<()> {
        self.images.expect_rank("images", 4)?;
        self.placement().expect_spatial("ksizes", &self.ksizes)?;
        self.placement().expect_spatial("rates", &self.rates)?;
        self.placement().verify()
    }

    fn infer(&self) -> Result<Type> {
        let taps = self.taps().map(Dim::from);
        let channels = self.images.dim(3) * taps[0] * taps[1];
        self.images.with_shape(self.placement().result_shape(
            self.images.shape(),
            &taps,
            channels,
        )?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.images);
        let paths = self.placement().paths(&x.dims(), &self.taps())?;
        let padded = x.pad(0, &[(0, 0), paths[0].padding, paths[1].padding, (0, 0)]);
        let windows = |axis: usize| {
            let dims = [paths[axis - 1].stops, self.taps()[axis - 1]];
            let [stop, tap] = [0, 1].map(|axis| b.iota(DType::I64, dims, axis));
            stop * self.strides[axis] + tap * self.rates[axis]
        };
        // [batch, row, tap down, column, tap across, channel]
        let patches = padded.take(windows(2), 2).take(windows(1), 1);
        Ok(patches.swap_axes(2, 3).reshape(self.declared.sizes()?))
    }
}

gradients! { |op, g|
    AvgPool | AvgPool3D(x) => op.like(&format!("{}Grad", op.name), &[x.shape(), g]);
    MaxPool | MaxPool3D(x) -> y => op.like(&format!("{}Grad", op.name), &[x, y, g]);
    MaxPoolV2(x, sizes, strides) -> y => op.like("MaxPoolGradV2", &[x, y, g, sizes, strides]);
    ExtractImagePatches(x) => unpatched(op, x, g, 4);
}

/// The gradient of the images `x` of this rank, from that of their patches. The op runs again on the
/// numbers of the pixels, which tells where each went.
pub(super) fn unpatched<'b>(op: &Backward<'b>, x: Term<'b>, g: Term<'b>, rank: i32) -> Term<'b> {
    let (space, one) = (x.shape().between(op.int(1), op.int(rank - 1)), op.ints(&[1]));
    let numbers = (space.product().range() + 1).reshape(one.concat(space).concat(one));
    let pixels = op.like(op.name, &[numbers]).flatten() - 1;
    let swap = op.ints(&[1, 0, 2]);
    let taps = g.reshape(x.length(0).pack(&[pixels.size(), x.length(-1)])).transpose(swap);
    taps.segment_sum(pixels, space.product()).transpose(swap).reshape_like(x)
}
