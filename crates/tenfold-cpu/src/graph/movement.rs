//! The data movement that a view cannot express.

use tenfold_tensor::Dims;

use super::{Graph, NodeOp, Placement, Start};
use crate::view::{Axis, View};

/// The elements added before, after and between those of an axis. Negative ones remove.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Padding {
    pub low: i64,
    pub high: i64,
    pub interior: usize,
}

impl Graph {
    /// A new node that holds the elements of `view` in order.
    pub fn copy(&mut self, view: &View) -> View {
        let dims = view.dims();
        let place = View::dense(view.node, &dims).into();
        self.add(NodeOp::Assemble(vec![place]), [view.clone()], self.dtype(view), &dims)
    }

    pub fn make_dense(&mut self, view: &View) -> View {
        if view.is_dense() { view.clone() } else { self.copy(view) }
    }

    /// A view whose last axis is dense.
    pub fn make_rows_dense(&mut self, view: &View) -> View {
        if view.axes.last().is_none_or(|axis| axis.is_dense()) {
            view.clone()
        } else {
            self.copy(view)
        }
    }

    pub fn reshape(&mut self, view: &View, dims: &[usize]) -> View {
        view.reshape(dims).unwrap_or_else(|| View::dense(self.copy(view).node, dims))
    }

    pub fn reverse(&mut self, view: &View, axes: &[usize]) -> View {
        if axes.iter().all(|&axis| view.axes[axis].stride == 0) {
            return view.clone();
        }
        self.add(NodeOp::Reverse(axes.into()), [view.clone()], self.dtype(view), &view.dims())
    }

    /// Joins parts that are not empty. The result is laid out as the first part is.
    pub fn concatenate(&mut self, parts: &[View], axis: usize) -> View {
        if let [only] = parts {
            return only.clone();
        }
        let mut dims = parts[0].dims();
        dims[axis] = parts.iter().map(|part| part.axes[axis].size).sum();
        self.assemble(&dims, &parts[0].memory_order(), parts, |target| {
            let mut start = 0;
            let place = |part: &View| {
                let size = part.axes[axis].size;
                start += size;
                target.slice(axis, start - size, size, 1).into()
            };
            parts.iter().map(place).collect()
        })
    }

    /// Pads an operand that is not empty with the scalar `fill`, to a result that is not empty.
    pub fn pad(&mut self, operand: &View, fill: &View, padding: &[Padding]) -> View {
        let mut kept = Some(operand.clone());
        let (mut dims, mut starts) = (Dims::new(), Dims::new());
        for (axis, padding) in padding.iter().enumerate() {
            let (size, step) = (operand.axes[axis].size, padding.interior as i128 + 1);
            let padded =
                (size as i128 - 1) * step + 1 + i128::from(padding.low) + i128::from(padding.high);
            let removed = |edge: i64| (edge.min(0).unsigned_abs() as usize).div_ceil(step as usize);
            let (first, last) = (removed(padding.low), removed(padding.high));
            let count = size.saturating_sub(first).saturating_sub(last);
            kept = kept.filter(|_| count > 0).map(|view| view.slice(axis, first, count, 1));
            dims.push(padded as usize);
            starts.push((i128::from(padding.low) + first as i128 * step) as usize);
        }
        let background = fill.broadcast(&dims, []);
        let Some(kept) = kept else { return background };
        if kept.dims() == dims {
            return kept;
        }
        self.assemble(&dims, &kept.memory_order(), &[background, kept.clone()], |target| {
            let narrow = |inner: View, axis: usize| {
                inner.slice(axis, starts[axis], kept.axes[axis].size, padding[axis].interior + 1)
            };
            vec![target.clone().into(), (0..dims.len()).fold(target.clone(), narrow).into()]
        })
    }

    /// If `view` is a tensor with `fill` added at the ends of its axes: that tensor, and how many
    /// elements stand before and after each axis.
    pub fn without_padding(&self, view: &View, fill: f64) -> Option<(View, Vec<[usize; 2]>)> {
        let node = self.node(view);
        let (NodeOp::Assemble(places), [background, inner]) = (&node.op, &node.inputs[..]) else {
            return None;
        };
        let is_filled = self.uniform(background) == Some(fill) && background.len() == node.len;
        if !is_filled || view.offset != 0 || view.len() != node.len || view.rank() != inner.rank() {
            return None;
        }
        // The view may have been transposed since, so its axes are found by their strides.
        let mut unused: Vec<usize> = (0..inner.rank()).collect();
        let (mut axes, mut margins) = (Vec::new(), Vec::new());
        for &outer in &view.axes {
            let axis =
                unused.remove(unused.iter().position(|&axis| places[0].axes[axis] == outer)?);
            let placed = places[1].axes[axis];
            if placed != Axis::new(placed.size, outer.stride) {
                return None;
            }
            let low = places[1].offset.checked_div(outer.stride).unwrap_or(0) % outer.size;
            axes.push(inner.axes[axis]);
            margins.push([low, outer.size - placed.size - low]);
        }
        Some((inner.with_axes(axes), margins))
    }

    /// A node of shape `dims`, with its axes in memory in the given order, made of `parts`.
    fn assemble(
        &mut self,
        dims: &[usize],
        order: &[usize],
        parts: &[View],
        place: impl FnOnce(&View) -> Vec<Placement>,
    ) -> View {
        let stored: Dims = order.iter().map(|&axis| dims[axis]).collect();
        let target = View::dense(self.nodes.next_key(), &stored).untranspose(order);
        self.add(
            NodeOp::Assemble(place(&target)),
            parts.iter().cloned(),
            self.dtype(&parts[0]),
            &stored,
        );
        target
    }

    pub fn dynamic_slice(&mut self, operand: &View, indices: &[View], sizes: &[usize]) -> View {
        let (first, starts, indices) = self.moving_slice(operand, indices, sizes);
        if starts.is_empty() {
            return first;
        }
        self.add(
            NodeOp::DynamicSlice(starts),
            [first].into_iter().chain(indices),
            self.dtype(operand),
            sizes,
        )
    }

    pub fn dynamic_update(&mut self, operand: &View, update: &View, indices: &[View]) -> View {
        let dims = operand.dims();
        if update.dims() == dims {
            return update.clone();
        }
        let operand = self.make_dense(operand);
        let whole = View::dense(operand.node, &dims);
        let starts = whole.axes.iter().zip(&update.axes);
        let starts = starts
            .map(|(axis, part)| Start { limit: axis.size - part.size, stride: axis.stride })
            .collect();
        let target = whole
            .axes
            .iter()
            .zip(&update.axes)
            .map(|(axis, part)| Axis::new(part.size, axis.stride))
            .collect();
        let dtype = self.dtype(&operand);
        let inputs = [operand, update.clone()].into_iter().chain(indices.iter().cloned());
        self.add(NodeOp::DynamicUpdate { starts, target }, inputs, dtype, &dims)
    }

    /// The slice at the indices that are constant, and how each of the others moves it.
    fn moving_slice(
        &self,
        operand: &View,
        indices: &[View],
        sizes: &[usize],
    ) -> (View, Vec<Start>, Vec<View>) {
        let (mut first, mut starts, mut moving) = (operand.clone(), Vec::new(), Vec::new());
        for (axis, (index, &size)) in indices.iter().zip(sizes).enumerate() {
            let start =
                Start { limit: operand.axes[axis].size - size, stride: operand.axes[axis].stride };
            let fixed =
                if start.limit == 0 || start.stride == 0 { Some(0.0) } else { self.uniform(index) };
            first = first.slice(axis, (fixed.unwrap_or(0.0) as usize).min(start.limit), size, 1);
            if fixed.is_none() {
                starts.push(start);
                moving.push(index.clone());
            }
        }
        (first, starts, moving)
    }
}
