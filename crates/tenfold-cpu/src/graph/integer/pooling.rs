//! Maxima over windows, and sums over axes, of integers of at most 16 bits.

use tenfold_integer::{Centred, Kind};
use tenfold_kernels::PoolGeometry;
use tenfold_tensor::DType;

use super::IntegerOp;
use crate::graph::{Graph, Window};
use crate::view::View;

impl Graph {
    /// The largest element in each window of an NHWC image.
    pub(in crate::graph) fn integer_max_pool(
        &mut self,
        image: &View,
        window: [Window; 2],
        kind: Kind,
    ) -> View {
        let is_padded = window.iter().any(|window| window.padding != [0, 0]);
        let lowest = kind.range()[0];
        let fill = self
            .node(image)
            .inputs
            .first()
            .filter(|_| !is_padded)
            .and_then(|fill| self.integer(fill));
        let fill = fill.unwrap_or(lowest);
        let ((image, [down, across]), fill) = match self.absorb_padding(image, window, fill as f64)
        {
            Some(absorbed) => (absorbed, fill),
            None => ((image.clone(), window), lowest),
        };
        let [batch, height, width, channels] = std::array::from_fn(|axis| image.axes[axis].size);
        let geometry =
            PoolGeometry { batch, height: down.over(height), width: across.over(width), channels };
        let (image, form) = (self.make_dense(&image), Centred { kind, zero: fill as i32 });
        self.add_integer(
            IntegerOp::MaxPool(geometry, form),
            [image],
            kind,
            &geometry.output_shape(),
        )
    }

    /// The sums along the middle of `shape`, with the shape `dims`, if `input` is the dense, 32-bit
    /// form of stored integers.
    pub(in crate::graph) fn integer_sum(
        &mut self,
        input: &View,
        shape: [usize; 3],
        dims: &[usize],
    ) -> Option<View> {
        (self.dtype(input) == DType::I32 && input.is_dense()).then_some(())?;
        let (stored, form) = self.stored(input)?;
        Some(self.add_integer(IntegerOp::Sum(shape, form), [stored], Kind::I32, dims))
    }
}
