//! Cutting boxes out of tensors, gathering and scattering.

use super::super::dynamic::{Cut, Start};
use super::prelude::*;
use crate::ops::Subscript;
use crate::ops::formulas::Formulas;
use crate::ops::offset::Offset;

impl<'a> Node<'_, 'a> {
    /// One element of a vector operand, of which others may depend on data.
    fn entry_in(&self, index: usize, position: usize) -> Start<'a> {
        if let Some(elements) = self.contents(self.x[index]) {
            return Start::Known(elements[position]);
        }
        if let Some(constant) = Offset::of(self.b, &self.view.operands[index], position).get() {
            return Start::Known(self.int(constant));
        }
        let entry = self.x[index].entry(position);
        self.contents(entry)
            .map_or(Start::Moving(entry.convert(DType::I64)), |only| Start::Known(only[0]))
    }

    pub(super) fn tf_slice(&self) -> Lowered<'a> {
        self.static_sizes(self.x[1], [0])?;
        self.static_sizes(self.x[2], [0])?;
        let cut = |(axis, whole): (usize, Size<'a>)| {
            let start = match self.name {
                "Slice" => self.entry_in(1, axis),
                _ => Start::Moving(self.x[1].entry(axis)),
            };
            let count = match (start, self.entry_in(2, axis)) {
                (Start::Known(start), Start::Known(size)) => size.if_natural(size, whole - start),
                (Start::Moving(_), Start::Known(size)) => size,
                _ => bail!("has a size that depends on data"),
            };
            Ok(Cut { start, count, stride: 1 })
        };
        let cuts: Vec<Cut> =
            self.dims(self.x[0])?.into_iter().enumerate().map(cut).collect::<Result<_>>()?;
        Ok(vec![self.slice(self.x[0], &cuts)?])
    }

    pub(super) fn update_slice(&self) -> Lowered<'a> {
        self.static_sizes(self.x[2], [0])?;
        let starts: Vec<Expr> = (0..self.x[0].rank()).map(|axis| self.x[2].entry(axis)).collect();
        Ok(vec![
            self.sized(self.x[0].dynamic_update_slice(self.x[1], &starts), &self.dims(self.x[0])?)?,
        ])
    }

    pub(super) fn strided_slice(&self) -> Lowered<'a> {
        let (op, strides) = (self.typed::<ops::StridedSlice>()?, self.ints_in(3)?);
        self.static_sizes(self.x[1], [0])?;
        self.static_sizes(self.x[2], [0])?;
        let (mut x, dims) = (self.x[0], self.dims(self.x[0])?);
        let (mut cuts, mut sizes) = (Vec::new(), Vec::new());
        for subscript in op.subscripts()?.unwrap_or_default() {
            let cut = match subscript {
                Subscript::NewAxis => None,
                Subscript::Whole { axis } => Some(Cut::dense(self.int(0), dims[axis])),
                Subscript::Index { axis, entry } => {
                    let start = self.at_either_end(self.entry_in(1, entry), dims[axis], 0);
                    Some(Cut { start, count: self.int(1), stride: 1 })
                }
                Subscript::Range { axis, entry } => {
                    if strides[entry] < 0 {
                        x = self.reverse(x, axis)?;
                    }
                    Some(self.cut_range(&op, entry, dims[axis], strides[entry])?)
                }
            };
            if !matches!(subscript, Subscript::Index { .. }) {
                sizes.push(cut.map_or(self.int(1), |cut| cut.count));
            }
            cuts.extend(cut);
        }
        Ok(vec![self.reshape(self.slice(x, &cuts)?, &sizes)?])
    }

    /// An index that counts from the end if it is below `least`.
    fn at_either_end(&self, index: Start<'a>, size: Size<'a>, least: i64) -> Start<'a> {
        match index {
            Start::Known(at) => Start::Known((at - least).if_natural(at, at + size)),
            Start::Moving(at) => Start::Moving(at.lt(least).select(at + self.scalar(size), at)),
        }
    }

    /// The elements that a range picks. With a negative stride, they are those of the reversed axis.
    fn cut_range(
        &self,
        op: &ops::StridedSlice,
        entry: usize,
        size: Size<'a>,
        stride: i64,
    ) -> Result<Cut<'a>> {
        let place = |index: usize, mask: i64, open: Size<'a>| match self.entry_in(index, entry) {
            _ if mask >> entry & 1 != 0 => Some(open),
            Start::Known(at) => {
                let at = if stride < 0 { -at - 1 } else { at };
                Some(at.if_natural(at.min(size), (at + size).max(0)))
            }
            Start::Moving(_) => None,
        };
        let step = stride.saturating_abs().min(i64::from(i32::MAX));
        if let Some((begin, end)) =
            place(1, op.begin_mask, self.int(0)).zip(place(2, op.end_mask, size))
        {
            let count = (end - begin).max(0).ceil_div(step);
            return Ok(Cut { stride: step, ..Cut::dense(begin, count) });
        }
        let [begin, end] = [&op.begin, &op.end].map(|bounds| Offset::of(self.b, bounds, entry));
        let is_closed = (op.begin_mask | op.end_mask) >> entry & 1 == 0;
        let Some(length) =
            begin.distance_to(end).filter(|&length| length > 0 && stride > 0 && is_closed)
        else {
            bail!("has a result whose shape depends on data")
        };
        let start = self.at_either_end(self.entry_in(1, entry), size, -length);
        Ok(Cut { start, count: self.int(length).ceil_div(step), stride: step })
    }

    pub(super) fn gather(&self) -> Lowered<'a> {
        let (dims, indices) = (self.dims(self.x[0])?, self.dims(self.x[1])?);
        if let Some(count) = self.attribute::<i64>("batch_dims") {
            let count = if count < 0 { count + indices.len() as i64 } else { count } as usize;
            self.require_same(&dims[..count.min(dims.len())], &indices[..count])?;
        } else if let Some(axis) = self.attribute::<usize>("batch_dim") {
            self.require_same(&dims[axis..=axis], &indices)?;
        } else {
            let depth = self.static_sizes(self.x[1], [indices.len() - 1])?[0] as usize;
            if self.attribute("bad_indices_policy") == Some(ops::BadIndices::Ignore) {
                self.static_sizes(self.x[0], 0..depth)?;
            }
        }
        self.reuse()
    }

    pub(super) fn scatter(&self) -> Lowered<'a> {
        let is_new = self.name == "ScatterNd";
        let (dims, indices, updates) = match is_new {
            true => (self.sizes_in(2)?, self.x[0], self.x[1]),
            false => (self.dims(self.x[0])?, self.x[1], self.x[2]),
        };
        let outer = indices.rank() - 1;
        let depth = self.static_sizes(indices, [outer])?[0] as usize;
        let slices = [&self.dims(indices)?[..outer], &dims[depth.min(dims.len())..]].concat();
        self.require_same(&slices, &self.dims(updates)?)?;
        if is_new { self.reuse_sized_by(2) } else { self.reuse() }
    }

    pub(super) fn segments(&self) -> Lowered<'a> {
        let ids = self.dims(self.x[1])?;
        self.require_same(&self.dims(self.x[0])?[..ids.len()], &ids)?;
        self.reuse_sized_by(2)
    }
}
