//! Convolutions, pools and resizing, for images whose height and width may be unknown.

use tenfold_hlo::attributes::{ConvDimensions, Window};

use super::prelude::*;
use crate::ops::formulas::Formulas;
use crate::ops::{DataFormat, Padding};

/// A window's path along one axis.
#[derive(Clone, Copy)]
struct Path<'a> {
    stops: Size<'a>,
    padding: [Size<'a>; 2],
    stride: i64,
    dilation: i64,
    /// The distance from the window's first element to just past its last.
    extent: i64,
}

impl<'a> Node<'_, 'a> {
    pub(super) fn format(&self) -> DataFormat {
        self.attribute("data_format").unwrap_or(DataFormat::ChannelsLast)
    }

    fn list(&self, name: &str) -> Vec<i64> {
        self.attribute::<List<i64>>(name).unwrap_or_default().0
    }

    fn spatial_axes(&self, rank: usize) -> std::ops::Range<usize> {
        self.format().spatial_axes(rank)
    }

    /// The path along every axis of an image, of a window with `taps` along the spatial ones.
    fn paths(&self, image: &[Size<'a>], taps: &[i64], strides: &[i64]) -> Result<Vec<Path<'a>>> {
        let (dilations, explicit) = (self.list("dilations"), self.list("explicit_paddings"));
        let still =
            |&stops| Path { stops, padding: [self.int(0); 2], stride: 1, dilation: 1, extent: 1 };
        let mut paths: Vec<Path> = image.iter().map(still).collect();
        for (axis, &taps) in self.spatial_axes(image.len()).zip(taps) {
            let (size, stride, dilation) =
                (image[axis], strides[axis], *dilations.get(axis).unwrap_or(&1));
            let extent = (taps - 1).saturating_mul(dilation).saturating_add(1);
            let (stops, padding) = if self.attribute("padding") == Some(Padding::Same) {
                let stops = size.ceil_div(stride);
                let total = if extent == 1 {
                    self.int(0)
                } else {
                    ((stops - 1) * stride + extent - size).max(0)
                };
                (stops, [total.floor_div(2), total - total.floor_div(2)])
            } else {
                let padding =
                    [0, 1].map(|side| self.int(*explicit.get(2 * axis + side).unwrap_or(&0)));
                let room = size + padding[0] + padding[1] - extent + stride;
                self.require_natural(room, "the room for a window")?;
                (room.floor_div(stride), padding)
            };
            paths[axis] = Path { stops, padding, stride, dilation, extent };
        }
        Ok(paths)
    }

    /// Constant padding is left to the window; any other is added to `x`, with `value`.
    fn padded(
        &self,
        x: Expr<'a>,
        value: Expr<'a>,
        paths: &[Path<'a>],
    ) -> Result<(Expr<'a>, Window)> {
        let constant = |path: &Path| path.padding[0].get().zip(path.padding[1].get());
        let (x, padding) = match paths.iter().map(constant).collect() {
            Some(padding) => (x, padding),
            None => {
                let edges: Vec<[Size; 2]> = paths.iter().map(|path| path.padding).collect();
                (self.pad(x, value, &edges, &[])?, vec![(0, 0); paths.len()])
            }
        };
        let strides = paths.iter().map(|path| path.stride as usize).collect();
        let window_dilations = paths.iter().map(|path| path.dilation as usize).collect();
        Ok((x, Window { strides, padding, window_dilations, ..Window::default() }))
    }

    fn convolve(&self, x: Expr<'a>, filter: Expr<'a>, paths: &[Path<'a>]) -> Result<Expr<'a>> {
        let (rank, channel_axis) = (x.rank(), self.format().channel_axis(x.rank()));
        let channels = self.static_sizes(x, [channel_axis])?[0] as usize;
        let (x, all) = self.padded(x, x.scalar_like(0), paths)?;
        let window = Window {
            strides: all.strides[self.spatial_axes(rank)].to_vec(),
            padding: all.padding[self.spatial_axes(rank)].to_vec(),
            window_dilations: all.window_dilations[self.spatial_axes(rank)].to_vec(),
            ..Window::default()
        };
        let layout = match self.format().has_channels_first() {
            true => ConvDimensions::channels_first(rank - 2),
            false => ConvDimensions::channels_last(rank - 2),
        };
        let mut dims: Vec<Size> = paths.iter().map(|path| path.stops).collect();
        dims[channel_axis] = self.int(filter.dim(-1) as i64);
        self.sized(x.convolution(filter, layout, window, channels / filter.dim(-2).max(1)), &dims)
    }

    pub(super) fn convolution(&self) -> Lowered<'a> {
        let (x, mut filter, rank) = (self.x[0], self.x[1], self.x[1].rank());
        let shape = self.static_sizes(filter, 0..rank)?;
        let (dims, batches) = (self.dims(x)?, x.rank() + 1 - rank);
        let mut image = [&[self.algebra.product(&dims[..batches])], &dims[batches..]].concat();
        let channels = image[self.format().channel_axis(rank)];
        let groups =
            self.attribute("groups").or((self.name == "DepthwiseConv2dNative").then_some(1_i64));
        let on_record = self.source.ty(self.source.operands(self.op)[0]).shape();
        let on_record = on_record.dim(self.format().channel_axis(rank) + batches - 1).get();
        let expected = groups.map(|groups| self.int(shape[rank - 2]) * groups);
        if let Some(expected) = expected.or(on_record.map(|size| self.int(size as i64)))
            && channels.get().is_none()
        {
            self.require_same(&[channels], &[expected])?;
        }
        if self.name == "DepthwiseConv2dNative" {
            filter =
                filter.reshape([filter.dim(0), filter.dim(1), 1, filter.dim(2) * filter.dim(3)]);
        }
        let paths = self.paths(&image, &shape[..rank - 2], &self.list("strides"))?;
        let result = self.convolve(self.reshape(x, &image)?, filter, &paths)?;
        image = self.dims(result)?;
        Ok(vec![self.reshape(result, &[&dims[..batches], &image[1..]].concat())?])
    }

    /// Spreads the gradient out by the strides, and slides the mirrored filter over it.
    pub(super) fn transposed_convolution(&self) -> Lowered<'a> {
        let (mut image, filter, gradient) = (self.sizes_in(0)?, self.x[1], self.x[2]);
        let (rank, dims) = (filter.rank(), self.dims(gradient)?);
        let (shape, channel_axis) =
            (self.static_sizes(filter, 0..rank)?, self.format().channel_axis(rank));
        if image.len() == 2 {
            image.insert(0, dims[0]);
            image.insert(channel_axis, self.int(shape[rank - 2]));
        }
        if image[channel_axis].get() != Some(shape[rank - 2]) {
            self.static_sizes(gradient, 1..rank)?;
            ensure!(
                shape_of(&image[1..]).is_static(),
                "needs to know the sizes of grouped channels"
            );
            self.require_same(&image[..1], &dims[..1])?;
            return self.reuse_on(&self.x, &[0]);
        }
        let mut paths = self.paths(&image, &shape[..rank - 2], &self.list("strides"))?;
        paths[channel_axis].stops = self.int(shape[rank - 1]);
        self.require_same(&paths.iter().map(|path| path.stops).collect::<Vec<_>>(), &dims)?;
        let gaps: Vec<i64> = paths.iter().map(|path| path.stride - 1).collect();
        let gradient = self.pad(
            self.settled(gradient)?,
            gradient.scalar_like(0),
            &vec![[self.int(0); 2]; rank],
            &gaps,
        )?;
        let spread = self.dims(gradient)?;
        for axis in self.spatial_axes(rank) {
            let (path, size) = (paths[axis], image[axis]);
            let padding =
                [-path.padding[0] + (path.extent - 1), size + path.padding[0] - spread[axis]];
            paths[axis] = Path { stops: size, padding, stride: 1, ..path };
        }
        Ok(vec![self.convolve(gradient, filter.reverse(0..rank - 2).swap_axes(-1, -2), &paths)?])
    }

    pub(super) fn pool(&self) -> Lowered<'a> {
        let (x, dims) = (self.x[0], self.dims(self.x[0])?);
        let spatial = self.spatial_axes(dims.len());
        if self.static_sizes(x, spatial.clone()).is_ok() {
            return self.reuse();
        }
        let (sizes, strides) = match self.name {
            "MaxPoolV2" => (self.ints_in(1)?, self.ints_in(2)?),
            _ => (self.list("ksize"), self.list("strides")),
        };
        let is_max = self.name.starts_with("Max");
        let pool = |x: Expr<'a>| {
            let paths = self.paths(&self.dims(x)?, &sizes[spatial.clone()], &strides)?;
            let init = x.scalar_like(if is_max { x.lowest() } else { 0.into() });
            let (x, window) = self.padded(x, init, &paths)?;
            let combine = |a: Expr<'a>, b: Expr<'a>| if is_max { a.maximum(b) } else { a + b };
            let pooled =
                x.reduce_window(sizes.iter().map(|&size| size as usize), window, init, combine);
            self.sized(pooled, &paths.iter().map(|path| path.stops).collect::<Vec<_>>())
        };
        if is_max {
            return Ok(vec![pool(x)?]);
        }
        let sums = pool(self.formula([x], |[x]| x.widened())?)?;
        let counts = if self.attribute("padding") == Some(Padding::Same) {
            let plane =
                |axis: usize| if spatial.contains(&axis) { dims[axis] } else { self.int(1) };
            pool(self.full(sums.dtype(), &(0..dims.len()).map(plane).collect::<Vec<_>>(), 1)?)?
        } else {
            sums.scalar_like(sizes.iter().map(|&size| size as f64).product::<f64>())
        };
        let dtype = x.dtype();
        Ok(vec![self.formula([sums, counts], |[sums, counts]| (sums / counts).convert(dtype))?])
    }

    /// Positions are computed in `float32`, since TensorFlow's rounding picks pixels.
    pub(super) fn resize(&self) -> Lowered<'a> {
        let (mut x, old, new) = (self.x[0], self.dims(self.x[0])?, self.sizes_in(1)?);
        if shape_of(&old[1..3]).is_static() && shape_of(&new).is_static() {
            return self.reuse();
        }
        let [corners, centres] =
            ["align_corners", "half_pixel_centers"].map(|name| self.attribute(name) == Some(true));
        let is_nearest = self.name == "ResizeNearestNeighbor";
        for (axis, old, new) in [(2, old[2], new[1]), (1, old[1], new[0])] {
            let shrink = if corners { (new - 2).if_natural(1, 0) } else { self.int(0) };
            let [from, to] = [old, new].map(|size| self.scalar(size - shrink).convert(DType::F32));
            let operands = [x, self.iota(DType::F32, &[new], 0)?, from / to, self.scalar(old - 1)];
            x = self.formula(operands, |[x, at, scale, last]| {
                let source = if centres { (at + 0.5) * scale } else { at * scale };
                let index = |source| Expr::convert(source, DType::I64).clamp(0, last);
                if is_nearest {
                    return x.take(
                        index(if corners { source.round_nearest_afz() } else { source.floor() }),
                        axis,
                    );
                }
                let (x, source) =
                    (x.convert(DType::F32), if centres { source - 0.5 } else { source });
                let [before, after] =
                    [source.floor(), source.ceil()].map(|at| x.take(index(at), axis));
                before + (after - before) * (source - source.floor()).along(axis, before)
            })?;
        }
        Ok(vec![x])
    }
}
