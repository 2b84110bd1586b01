//! A regular part of a tensor, in a form that survives reshapes.

use smallvec::SmallVec;
use tenfold_hlo::Expr;
use tenfold_tensor::Dims;

/// Keeps the indices `i` of `axis` for which `i / inner % size` is one of `count` numbers, `step`
/// apart from `start` on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cut {
    pub axis: usize,
    pub inner: usize,
    pub size: usize,
    pub start: usize,
    pub step: usize,
    pub count: usize,
}

impl Cut {
    /// A slice of an axis of `size` elements.
    pub fn new(axis: usize, size: usize, [start, step, count]: [usize; 3]) -> Cut {
        Cut { axis, inner: 1, size, start, step: if count == 1 { 1 } else { step }, count }
    }
}

/// The elements that all cuts keep. Cuts never overlap, and are sorted from the outermost.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Part(SmallVec<[Cut; 2]>);

impl FromIterator<Cut> for Part {
    fn from_iter<I: IntoIterator<Item = Cut>>(cuts: I) -> Part {
        let mut cuts: SmallVec<[Cut; 2]> =
            cuts.into_iter().filter(|cut| cut.count < cut.size).collect();
        cuts.sort_by_key(|cut| (cut.axis, std::cmp::Reverse(cut.inner)));
        Part(cuts)
    }
}

impl Part {
    pub fn cuts(&self) -> &[Cut] {
        &self.0
    }

    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    /// The share of the elements that it keeps.
    pub fn share(&self) -> f64 {
        self.0.iter().map(|cut| cut.count as f64 / cut.size as f64).product()
    }

    /// The cuts of the axes that `axis` gives a new number.
    pub fn renumbered(&self, axis: impl Fn(usize) -> Option<usize>) -> Part {
        self.0.iter().filter_map(|&cut| Some(Cut { axis: axis(cut.axis)?, ..cut })).collect()
    }

    /// The same elements after a reshape, if each cut still lies within one axis.
    pub fn reshaped(&self, from: &[usize], to: &[usize]) -> Option<Part> {
        let stride = |dims: &[usize], axis: usize| dims[axis + 1..].iter().product::<usize>();
        let moved = |cut: &Cut| {
            let inner = cut.inner * stride(from, cut.axis);
            let holds = |&axis: &usize| {
                inner.is_multiple_of(stride(to, axis))
                    && (stride(to, axis) * to[axis]).is_multiple_of(inner * cut.size)
            };
            let axis = (0..to.len()).find(holds)?;
            Some(Cut { axis, inner: inner / stride(to, axis), ..*cut })
        };
        self.0.iter().map(moved).collect()
    }

    /// The sizes of this part of a tensor.
    pub fn dims(&self, whole: &[usize]) -> Dims {
        let mut dims = Dims::from(whole);
        self.0.iter().for_each(|cut| dims[cut.axis] = dims[cut.axis] / cut.size * cut.count);
        dims
    }

    /// This part of `tensor`.
    pub fn of<'b>(&self, tensor: Expr<'b>) -> Expr<'b> {
        // Outer cuts come first, and change nothing inside them.
        self.0.iter().fold(tensor, |tensor, &cut| {
            let (dims, Cut { axis, inner, size, start, step, count }) = (tensor.dims(), cut);
            let outer = dims[axis] / inner / size;
            let split = [&dims[..axis], &[outer, size, inner], &dims[axis + 1..]].concat();
            let (mut starts, mut limits) = (vec![0; split.len()], split.clone());
            let mut steps = vec![1; split.len()];
            (starts[axis + 1], steps[axis + 1]) = (start, step);
            limits[axis + 1] = start + (count - 1) * step + 1;
            let kept = tensor.reshape(split).strided_slice(starts, limits, steps);
            kept.reshape(Part::from_iter([cut]).dims(&dims))
        })
    }
}
