//! Convolution and pooling of `f32` images in NHWC order. Zeros that were added around the image
//! just before become the window's own padding.

use tenfold_kernels::vector::BinaryOp;
use tenfold_kernels::{ConvGeometry, PoolOp, WindowAxis};
use tenfold_tensor::DType;

use super::{Fused, Graph, NodeOp, Padding, Product, ProductKind, ScalarOp};
use crate::view::View;

/// Bounds the nodes that one convolution of a volume becomes.
const MOST_PLANES: usize = 64;

/// How a window slides along one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before and after the image.
    pub padding: [usize; 2],
}

impl Window {
    /// Visits each element once.
    pub const UNIT: Window = Window { size: 1, stride: 1, dilation: 1, padding: [0, 0] };

    /// The window on an axis of `input` elements.
    pub fn over(self, input: usize) -> WindowAxis {
        let Window { size, stride, dilation, padding } = self;
        WindowAxis { input, window: size, stride, dilation, padding }
    }
}

impl Graph {
    /// Convolves an NDHWC volume with a DHWIO filter, as a sum of one 2-D convolution for each of
    /// the filter's planes. Gives `None` if it has too many.
    pub fn volume_convolution(
        &mut self,
        volume: &View,
        filter: &View,
        [deep, down, across]: [Window; 3],
        groups: usize,
    ) -> Option<View> {
        (deep.size <= MOST_PLANES).then_some(())?;
        let [batch, depth, height, width, channels] = volume.dims()[..] else { return None };
        let planes = deep.over(depth).output();
        let mut padding = [Padding::default(); 5];
        padding[1] =
            Padding { low: deep.padding[0] as i64, high: deep.padding[1] as i64, interior: 0 };
        let zero = self.splat(DType::F32, &[], 0.0);
        let volume = self.pad(volume, &zero, &padding);
        let mut sum: Option<View> = None;
        for tap in 0..deep.size {
            let images = volume.slice(1, tap * deep.dilation, planes, deep.stride);
            let images = self.reshape(&images, &[batch * planes, height, width, channels]);
            let plane = filter.slice(0, tap, 1, 1);
            let part = self.convolution(
                &images,
                &plane.with_axes(plane.axes[1..].iter().copied()),
                [down, across],
                groups,
            );
            sum = match sum {
                Some(sum) => self.map(ScalarOp::Binary(BinaryOp::Add), &[sum, part], DType::F32),
                None => Some(part),
            };
        }
        let sum = sum?;
        sum.reshape(&[&[batch, planes], &sum.dims()[1..]].concat())
    }

    /// Convolves an NHWC image with an HWIO filter.
    fn convolution(
        &mut self,
        image: &View,
        filter: &View,
        window: [Window; 2],
        groups: usize,
    ) -> View {
        let (image, window) =
            self.absorb_padding(image, window, 0.0).unwrap_or_else(|| (image.clone(), window));
        let (depth, columns) = (filter.axes[2].size, filter.axes[3].size);
        let dims = output_dims(&image, window, columns);
        let image = self.make_dense(&image);
        if window == [Window::UNIT; 2] && groups == 1 {
            let pixels = dims[..3].iter().product();
            let (left, right) =
                (self.reshape(&image, &[pixels, depth]), self.reshape(filter, &[depth, columns]));
            let product = self.matmul(left, right, &View::dense(image.node, &[pixels, columns]));
            return View::dense(product.node, &dims);
        }
        let packed = self.node(filter).recipe_size.is_some();
        let geometry = ConvGeometry {
            batch: dims[0],
            height: window[0].over(image.axes[1].size),
            width: window[1].over(image.axes[2].size),
            input_channels: depth * groups,
            output_channels: columns,
            groups,
        };
        let product = Product {
            kind: ProductKind::Convolution(geometry),
            columns,
            packed,
            fused: Fused::default(),
        };
        self.add(NodeOp::Product(Box::new(product)), [image, filter.clone()], DType::F32, &dims)
    }

    /// The maximum or the sum of each window of an NHWC image.
    pub fn pool(&mut self, image: &View, window: [Window; 2], op: PoolOp) -> View {
        if let Some(kind) = super::short_kind(self.dtype(image)) {
            return self.integer_max_pool(image, window, kind);
        }
        let is_padded = window.iter().any(|window| window.padding != [0, 0]);
        let (image, window, op) = match (self.absorb_padding(image, window, 0.0), op) {
            (Some((image, window)), PoolOp::Sum) => (image, window, op),
            (Some((image, window)), PoolOp::Max) if !is_padded => {
                (image, window, PoolOp::MaxWithZeroPadding)
            }
            _ => (image.clone(), window, op),
        };
        let dims = output_dims(&image, window, image.axes[3].size);
        let image = self.make_dense(&image);
        self.add(NodeOp::Pool { op, window }, [image], DType::F32, &dims)
    }

    pub(super) fn absorb_padding(
        &self,
        image: &View,
        mut window: [Window; 2],
        fill: f64,
    ) -> Option<(View, [Window; 2])> {
        let (inner, margins) = self.without_padding(image, fill)?;
        let [[0, 0], rows, columns, [0, 0]] = margins[..] else { return None };
        for (window, margin) in window.iter_mut().zip([rows, columns]) {
            window.padding = [window.padding[0] + margin[0], window.padding[1] + margin[1]];
        }
        Some((inner, window))
    }
}

fn output_dims(image: &View, [down, across]: [Window; 2], channels: usize) -> [usize; 4] {
    [
        image.axes[0].size,
        down.over(image.axes[1].size).output(),
        across.over(image.axes[2].size).output(),
        channels,
    ]
}
