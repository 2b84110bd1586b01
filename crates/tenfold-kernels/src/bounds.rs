//! The checks that make kernels safe to call. Sizes saturate, so an overflow fails a check.

/// The product of `sizes`.
pub fn volume<const N: usize>(sizes: [usize; N]) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}

/// How many elements a view with these `(size, stride)` axes spans.
#[inline]
pub(crate) fn extent(axes: impl IntoIterator<Item = (usize, usize)>) -> usize {
    let mut extent = 1_usize;
    for (size, stride) in axes {
        if size == 0 {
            return 0;
        }
        extent = extent.saturating_add((size - 1).saturating_mul(stride));
    }
    extent
}

/// Panics unless a view with these `(size, stride)` axes lies within `len` elements.
#[inline]
#[track_caller]
pub fn check_view(name: &str, len: usize, axes: impl IntoIterator<Item = (usize, usize)>) {
    let needed = extent(axes);
    assert!(needed <= len, "the {name} needs {needed} elements, but has {len}");
}

/// As [`check_view`], and panics unless the axes nest, so that no two elements share an address.
#[inline]
#[track_caller]
pub(crate) fn check_output(
    len: usize,
    axes: impl IntoIterator<Item = (usize, usize), IntoIter: Clone>,
) {
    let axes = axes.into_iter();
    check_view("output", len, axes.clone());
    if axes.clone().any(|(size, _)| size == 0) {
        return;
    }
    let axes = axes.filter(|&(size, _)| size > 1).enumerate();
    for (index, (_, stride)) in axes.clone() {
        let inner = axes.clone().filter(|&(other, (_, step))| other != index && step <= stride);
        assert!(extent(inner.map(|(_, axis)| axis)) <= stride, "the output's elements overlap");
    }
}

/// Panics unless a dense operand has exactly the elements of its shape.
#[inline]
#[track_caller]
pub fn check_dense<const N: usize>(name: &str, len: usize, shape: [usize; N]) {
    assert!(volume(shape) == len, "the {name} has the shape {shape:?}, but {len} elements");
}
