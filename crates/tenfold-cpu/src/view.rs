//! Strided views, which make reshapes, transposes, slices and broadcasts free.

use smallvec::SmallVec;
use tenfold_tensor::{Dims, row_major_strides};

use crate::graph::NodeId;

/// One axis of a view. Strides count elements; an axis of size 1 has the stride 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Axis {
    pub size: usize,
    pub stride: usize,
}

impl Axis {
    pub fn new(size: usize, stride: usize) -> Axis {
        Axis { size, stride: if size == 1 { 0 } else { stride } }
    }

    /// Whether the axis repeats one element.
    pub fn is_broadcast(self) -> bool {
        self.size > 1 && self.stride == 0
    }

    /// Whether the axis visits neighbouring elements.
    pub fn is_dense(self) -> bool {
        self.size == 1 || self.stride == 1
    }
}

pub type Axes = SmallVec<[Axis; 4]>;

/// A tensor as a walk over the elements of a node.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct View {
    pub node: NodeId,
    pub offset: usize,
    pub axes: Axes,
}

impl View {
    /// The node's first elements in row-major order.
    pub fn dense(node: NodeId, dims: &[usize]) -> View {
        let axes =
            dims.iter().zip(row_major_strides(dims)).map(|(&size, stride)| Axis::new(size, stride));
        View { node, offset: 0, axes: axes.collect() }
    }

    pub fn rank(&self) -> usize {
        self.axes.len()
    }

    pub fn dims(&self) -> Dims {
        self.axes.iter().map(|axis| axis.size).collect()
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// How many elements lie from the first that the view visits to the last.
    pub fn extent(&self) -> usize {
        if self.len() == 0 {
            0
        } else {
            1 + self.axes.iter().map(|axis| (axis.size - 1) * axis.stride).sum::<usize>()
        }
    }

    /// The fewest axes that visit the same elements in the same order.
    pub fn merged(&self) -> Axes {
        let mut merged = Axes::new();
        for &axis in self.axes.iter().filter(|axis| axis.size != 1) {
            match merged.last_mut() {
                Some(outer) if outer.stride == axis.size * axis.stride => {
                    *outer = Axis { size: outer.size * axis.size, stride: axis.stride };
                }
                _ => merged.push(axis),
            }
        }
        merged
    }

    /// Whether the two visit the same elements in the same order, whatever their shapes.
    pub fn same_walk(&self, other: &View) -> bool {
        (self.node, self.offset) == (other.node, other.offset) && self.merged() == other.merged()
    }

    /// Whether the view visits neighbouring elements in order.
    pub fn is_dense(&self) -> bool {
        matches!(self.merged()[..], [] | [Axis { stride: 1, .. }])
    }

    /// Whether the view repeats a single element.
    pub fn is_uniform(&self) -> bool {
        self.axes.iter().all(|axis| axis.stride == 0)
    }

    pub fn with_axes(&self, axes: impl IntoIterator<Item = Axis>) -> View {
        View { node: self.node, offset: self.offset, axes: axes.into_iter().collect() }
    }

    /// The view whose axis `i` is this one's `order[i]`.
    pub fn transpose(&self, order: &[usize]) -> View {
        self.with_axes(order.iter().map(|&axis| self.axes[axis]))
    }

    /// Undoes [`View::transpose`] with the same `order`.
    pub fn untranspose(&self, order: &[usize]) -> View {
        let mut axes = self.axes.clone();
        for (&position, &axis) in order.iter().zip(&self.axes) {
            axes[position] = axis;
        }
        self.with_axes(axes)
    }

    /// The view of shape `dims` in which this one's axis `i` is `positions[i]`.
    pub fn broadcast(&self, dims: &[usize], positions: impl IntoIterator<Item = usize>) -> View {
        let mut result = self.with_axes(dims.iter().map(|&size| Axis::new(size, 0)));
        for (axis, position) in self.axes.iter().zip(positions) {
            result.axes[position].stride = axis.stride;
        }
        result
    }

    /// `size` indices of `axis`, from `start` on and `step` apart.
    pub fn slice(&self, axis: usize, start: usize, size: usize, step: usize) -> View {
        let mut result = self.clone();
        let stride = self.axes[axis].stride;
        result.offset += start * stride;
        result.axes[axis] = Axis::new(size, stride.saturating_mul(step));
        result
    }

    /// The same walk in another shape of equal length, if strides can express it.
    pub fn reshape(&self, dims: &[usize]) -> Option<View> {
        let mut remaining = self.merged();
        let mut axes = Axes::from_elem(Axis::new(1, 0), dims.len());
        for (slot, &size) in axes.iter_mut().zip(dims).rev().filter(|(_, size)| **size != 1) {
            let inner =
                remaining.pop().filter(|inner| size > 0 && inner.size.is_multiple_of(size))?;
            *slot = Axis::new(size, inner.stride);
            if inner.size > size {
                remaining.push(Axis::new(inner.size / size, inner.stride * size));
            }
        }
        remaining.is_empty().then(|| self.with_axes(axes))
    }

    /// The axes from the outermost in memory to the innermost. Those that do not move through
    /// memory keep their places.
    pub fn memory_order(&self) -> Dims {
        let places: Dims = (0..self.rank()).filter(|&axis| self.axes[axis].stride > 0).collect();
        let mut sorted = places.clone();
        sorted.sort_by_key(|&axis| std::cmp::Reverse(self.axes[axis].stride));
        let mut order: Dims = (0..self.rank()).collect();
        for (place, axis) in places.into_iter().zip(sorted) {
            order[place] = axis;
        }
        order
    }

    /// Where the element at a row-major `position` of the view lies in its node.
    pub fn locate(&self, position: usize) -> usize {
        self.offset + locate(&self.axes, position)
    }
}

/// A walk over merged axes, as runs of neighbouring elements.
#[derive(Debug, Clone)]
pub struct Runs {
    starts: Axes,
    pub length: usize,
}

impl Runs {
    pub fn new(mut axes: Axes) -> Runs {
        let is_dense = axes.last().is_some_and(|axis| axis.stride == 1);
        let length = if is_dense { axes.pop().map_or(1, |axis| axis.size) } else { 1 };
        Runs { starts: axes, length }
    }

    pub fn count(&self) -> usize {
        self.starts.iter().map(|axis| axis.size).product()
    }

    /// How far a run lies from the first.
    pub fn start(&self, run: usize) -> usize {
        match self.starts[..] {
            // This saves the divisions.
            [only] => run * only.stride,
            _ => locate(&self.starts, run),
        }
    }
}

/// How far the element at a row-major `position` of `axes` lies from the first.
pub fn locate(axes: &[Axis], mut position: usize) -> usize {
    let mut distance = 0;
    for axis in axes.iter().rev() {
        distance += position % axis.size * axis.stride;
        position /= axis.size;
    }
    distance
}

/// The axes below `rank` that are not among `axes`, in order.
pub fn other_axes(rank: usize, axes: &[usize]) -> impl Iterator<Item = usize> + '_ {
    (0..rank).filter(|axis| !axes.contains(axis))
}

#[cfg(test)]
mod tests {
    use cranelift_entity::EntityRef;

    use super::*;

    fn dense(dims: &[usize]) -> View {
        View::dense(NodeId::new(0), dims)
    }

    fn walk(view: &View) -> Vec<usize> {
        (0..view.len()).map(|position| view.locate(position)).collect()
    }

    #[test]
    fn a_reshape_keeps_the_walk_or_is_refused() {
        let heads = dense(&[4, 6]).slice(1, 0, 4, 1);
        assert_eq!(walk(&heads.reshape(&[2, 2, 1, 2, 2]).unwrap()), walk(&heads));
        assert_eq!(heads.reshape(&[16]), None);
        assert_eq!(dense(&[2, 3]).transpose(&[1, 0]).reshape(&[2, 3]), None);
    }

    #[test]
    fn memory_order_undoes_a_transpose() {
        let view = dense(&[2, 1, 3, 4]).transpose(&[3, 0, 1, 2]);
        let order = view.memory_order();
        assert!(view.transpose(&order).is_dense());
        assert_eq!(view.transpose(&order).untranspose(&order), view);
    }
}
