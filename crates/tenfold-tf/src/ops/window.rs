//! How a window slides over an image: what convolutions and pools share.

use tenfold_hlo::attributes::Window;
use tenfold_ir::attribute_enum;

use super::prelude::*;

attribute_enum! {
    /// How a window meets the edge. `SAME` pads so that a stride of 1 keeps the size.
    pub Padding { Same = "SAME", Valid = "VALID", Explicit = "EXPLICIT" }
}

attribute_enum! {
    /// Where an image has its channels.
    pub DataFormat {
        Nhwc = "NHWC", Ndhwc = "NDHWC", ChannelsLast = "CHANNELS_LAST",
        Nchw = "NCHW", Ncdhw = "NCDHW", ChannelsFirst = "CHANNELS_FIRST",
    }
}

impl DataFormat {
    pub(crate) fn has_channels_first(self) -> bool {
        matches!(self, DataFormat::Nchw | DataFormat::Ncdhw | DataFormat::ChannelsFirst)
    }

    /// For a rank of 2 or more.
    pub(crate) fn channel_axis(self, rank: usize) -> usize {
        if self.has_channels_first() { 1 } else { rank - 1 }
    }

    pub(crate) fn spatial_axes(self, rank: usize) -> std::ops::Range<usize> {
        if self.has_channels_first() { 2..rank } else { 1..rank - 1 }
    }
}

/// The attributes that place a window. Each list has an entry, or a pair, for every axis.
pub struct Placement<'a> {
    pub rank: usize,
    pub format: DataFormat,
    pub strides: &'a [i64],
    /// Empty if there are none.
    pub dilations: &'a [i64],
    pub padding: Padding,
    pub explicit_paddings: &'a [i64],
}

/// A window's path along one axis.
#[derive(Clone, Copy)]
pub struct Path {
    /// The number of places where the window stops.
    pub stops: usize,
    /// The distance from the window's first element to just past its last.
    pub extent: i64,
    pub padding: (i64, i64),
}

impl Placement<'_> {
    pub fn verify(&self) -> Result<()> {
        self.expect_spatial("strides", self.strides)?;
        if !self.dilations.is_empty() {
            self.expect_spatial("dilations", self.dilations)?;
        }
        let amounts = self.explicit_paddings;
        let count = if self.padding == Padding::Explicit { 2 * self.rank } else { 0 };
        let fits = |(at, &amount): (usize, &i64)| {
            amount == 0 || (self.is_spatial(at / 2) && (1..=MOST).contains(&amount))
        };
        ensure!(
            amounts.len() == count && amounts.iter().enumerate().all(fits),
            "needs {count} 'explicit_paddings', none negative and none for the batch or the \
             channels, but got {amounts:?}"
        );
        Ok(())
    }

    /// Expects a positive number for each axis, which is 1 for the batch and the channels.
    pub fn expect_spatial(&self, name: &str, values: &[i64]) -> Result<()> {
        let fits = |(axis, &value): (usize, &i64)| {
            value == 1 || (self.is_spatial(axis) && (1..=MOST).contains(&value))
        };
        ensure!(
            values.len() == self.rank && values.iter().enumerate().all(fits),
            "needs {} positive '{name}', with 1 for the batch and the channels, but got {values:?}",
            self.rank
        );
        Ok(())
    }

    pub fn spatial_axes(&self) -> std::ops::Range<usize> {
        self.format.spatial_axes(self.rank)
    }

    pub fn channel_axis(&self) -> usize {
        self.format.channel_axis(self.rank)
    }

    fn is_spatial(&self, axis: usize) -> bool {
        self.spatial_axes().contains(&axis)
    }

    fn dilation(&self, axis: usize) -> i64 {
        self.dilations.get(axis).copied().unwrap_or(1)
    }

    /// The path of a window with `taps` elements along an axis of `size`.
    pub fn path(&self, axis: usize, size: usize, taps: usize) -> Result<Path> {
        let fits = size as i64 <= MOST && (1..=MOST).contains(&(taps as i64));
        ensure!(fits, "cannot slide a window of {taps} along an axis of size {size}");
        let (size, stride) = (size as i64, self.strides[axis]);
        let extent = (taps as i64 - 1) * self.dilation(axis) + 1;
        let padding = match self.padding {
            Padding::Valid => (0, 0),
            Padding::Explicit => {
                (self.explicit_paddings[2 * axis], self.explicit_paddings[2 * axis + 1])
            }
            Padding::Same => {
                let last_stop = (size - 1).div_euclid(stride) * stride;
                let total = (last_stop + extent - size).max(0);
                (total / 2, total - total / 2)
            }
        };
        // The division rounds towards zero, so a window that is a little too large gives nothing.
        let stops = (padding.0 + size + padding.1 - extent + stride) / stride;
        let stops = usize::try_from(stops).map_err(|_| {
            error!("has a window of {extent} for axis {axis}, whose size is {size}")
        })?;
        Ok(Path { stops, extent, padding })
    }

    /// The shape of the result, for a window with `taps` along the spatial axes.
    pub fn result_shape(&self, image: &Shape, taps: &[Dim], channels: Dim) -> Result<Shape> {
        let mut dims: Vec<Dim> = (0..self.rank).map(|axis| image.dim(axis)).collect();
        dims[self.channel_axis()] = channels;
        for (axis, taps) in self.spatial_axes().zip(taps) {
            let known = dims[axis].get().zip(taps.get());
            let path = known.map(|(size, taps)| self.path(axis, size, taps)).transpose()?;
            dims[axis] = path.map(|path| path.stops).into();
        }
        Ok(dims[..].into())
    }

    /// The path along each spatial axis.
    pub fn paths(&self, image: &[usize], taps: &[usize]) -> Result<Vec<Path>> {
        self.spatial_axes()
            .zip(taps)
            .map(|(axis, &taps)| self.path(axis, image[axis], taps))
            .collect()
    }

    /// StableHLO's description, for the spatial axes alone.
    pub fn window(&self, image: &[usize], taps: &[usize]) -> Result<Window> {
        Ok(Window {
            strides: self.spatial_axes().map(|axis| self.strides[axis] as usize).collect(),
            padding: self.paths(image, taps)?.iter().map(|path| path.padding).collect(),
            window_dilations: self
                .spatial_axes()
                .map(|axis| self.dilation(axis) as usize)
                .collect(),
            ..Window::default()
        })
    }
}

/// TensorFlow holds the sizes of images and windows in 32 bits, so no sum or product here overflows.
const MOST: i64 = i32::MAX as i64;
