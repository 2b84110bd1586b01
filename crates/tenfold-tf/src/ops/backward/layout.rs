//! The gradients of ops that repeat, join or cut tensors.

use super::stand_in;
use crate::ops::collector::any_vector;
use crate::ops::operands::{common_shape, depends_on_data, first};
use crate::ops::padding::{MirrorMode, fixed_margins, margins};
use crate::ops::prelude::*;
use crate::ops::slicing::TensorStridedSliceUpdate;

op! {
    /// For each of two shapes, the axes along which it is repeated to broadcast with the other.
    Pure "tf.BroadcastGradientArgs" BroadcastGradientArgs(s0: (T & Index), s1: T) -> r0, r1
}

impl BroadcastGradientArgs {
    /// The results, if both shapes are known.
    fn axes(&self) -> Result<Option<[Vec<usize>; 2]>> {
        let shapes = [self.s0.to_shape("s0")?, self.s1.to_shape("s1")?];
        let rank = shapes[0].broadcast(&shapes[1])?.rank().unwrap_or(0);
        let [Some(one), Some(other)] = shapes.map(|shape| shape.to_static()) else {
            return Ok(None);
        };
        let repeated = |sizes: &Dims| {
            let is_one = |&axis: &usize| {
                (axis + sizes.len()).checked_sub(rank).is_none_or(|own| sizes[own] == 1)
            };
            (0..rank).filter(|_| one != other).filter(is_one).collect()
        };
        Ok(Some([&one, &other].map(repeated)))
    }
}

impl Rules for BroadcastGradientArgs {
    fn verify(&self) -> Result<()> {
        self.s0.expect_rank("s0", 1)?;
        self.s1.expect_rank("s1", 1)
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let dtype = self.s0.dtype()?;
        Ok(match self.axes()? {
            Some(axes) => axes.map(|axes| Type::ranked(&[axes.len()], dtype)),
            None => [any_vector(dtype), any_vector(dtype)],
        })
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 2]> {
        let (axes, dtype) = (self.axes()?, self.s0.dtype()?);
        Ok(axes.ok_or_else(|| depends_on_data("a shape that"))?.map(|axes| b.vector(dtype, axes)))
    }
}

op! {
    /// Where each of several tensors of these shapes starts when they are joined along `concat_dim`.
    Pure "tf.ConcatOffset" ConcatOffset(concat_dim: Index, shape: [T & Index]) -> [offset]
}

impl Rules for ConcatOffset {
    fn verify(&self) -> Result<()> {
        self.concat_dim.expect_rank("concat_dim", 0)?;
        first("shape", &self.shape)?;
        self.shape.iter().try_for_each(|shape| shape.expect_rank("shape", 1))
    }

    fn infer(&self) -> Result<Vec<Type>> {
        Ok(vec![self.shape[0].with_shape(common_shape(&self.shape)?)?; self.shape.len()])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        let shapes = exprs(b, &self.shape);
        let axis = resolve_axis(self.concat_dim.fixed_int("concat_dim")?, shapes[0].dim(0))?;
        let is_joined = shapes[0].positions(0).eq(axis);
        let mut next = shapes[0].full_like(0);
        let offset = |&shape: &Expr<'b>| {
            let message =
                "needs shapes that differ only along 'concat_dim', but got sizes {} and {}";
            b.require(is_joined | shape.eq(shapes[0]), message, &[shapes[0], shape]);
            let offset = next;
            next = next + is_joined.select(shape, 0);
            offset
        };
        Ok(shapes.iter().map(offset).collect())
    }
}

op! {
    /// The gradient of `tf.Tile`: the sum of the tiles.
    Pure "tf.TileGrad" TileGrad(input: Number, multiples: Index) -> output
}

impl Rules for TileGrad {
    fn verify(&self) -> Result<()> {
        self.multiples.expect_one_per_axis("multiples", &self.input)
    }

    fn infer(&self) -> Result<Type> {
        let multiples = self.multiples.to_shape("multiples")?.to_static();
        let Some(multiples) = multiples else { return self.input.same_rank() };
        let tile = |(axis, &count): (usize, &usize)| {
            let size = self.input.dim(axis);
            let divides = count > 0 && size.get().is_none_or(|size| size % count == 0);
            ensure!(divides, "cannot cut axis {axis}, whose size is {size}, into {count} tiles");
            Ok(size.map(|size| size / count))
        };
        self.input.with_shape(multiples.iter().enumerate().map(tile).collect::<Result<_>>()?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, sizes) = (b.expr(&self.input), self.declared.sizes()?);
        let tiles = x.dims().into_iter().zip(&sizes).flat_map(|(all, &size)| [all / size, size]);
        let even_axes: Vec<usize> = (0..x.rank()).map(|axis| 2 * axis).collect();
        Ok(x.reshape(tiles).precisely(|tiles| tiles.sum(even_axes)))
    }
}

op! {
    /// The gradient of `tf.MirrorPad`: each margin is folded back and added.
    Pure "tf.MirrorPadGrad" MirrorPadGrad(input: Number, paddings: Index) { mode: MirrorMode } -> output
}

impl MirrorPadGrad {
    fn skipped(&self) -> usize {
        usize::from(self.mode == MirrorMode::Reflect)
    }
}

impl Rules for MirrorPadGrad {
    fn infer(&self) -> Result<Type> {
        let Some(margins) = margins("paddings", &self.paddings, self.input.rank().into())? else {
            return self.input.same_rank();
        };
        let inner = |(axis, &(before, after)): (usize, &(usize, usize))| {
            let Some(size) = self.input.dim(axis).get() else { return Ok(Dim::UNKNOWN) };
            let inner = size.checked_sub(before).and_then(|rest| rest.checked_sub(after));
            let inner = inner.filter(|&inner| before.max(after) + self.skipped() <= inner);
            inner.map(Dim::from).ok_or_else(|| {
                error!("cannot fold margins of {before} and {after} on axis {axis} of size {size}")
            })
        };
        self.input.with_shape(margins.iter().enumerate().map(inner).collect::<Result<_>>()?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let mut x = b.expr(&self.input);
        for (axis, (before, after)) in
            fixed_margins("paddings", &self.paddings)?.into_iter().enumerate()
        {
            let (whole, skipped) = (x, self.skipped() as i64);
            let (start, end) = (before as usize, whole.dim(axis) - after as usize);
            let room = (end - start) as i64 - skipped;
            x = whole.slice_axis(axis, start..end);
            for (range, edge) in [
                (0..start, (skipped, room - before)),
                (end..whole.dim(axis), (room - after, skipped)),
            ] {
                let mut edges = vec![(0, 0); x.rank()];
                edges[axis] = edge;
                if !range.is_empty() {
                    x = x + whole.slice_axis(axis, range).reverse(axis).pad(0, &edges);
                }
            }
        }
        Ok(x)
    }
}

op! {
    /// The gradient of `tf.StridedSlice`: zeros of the shape `shape`, with `dy` over the slice.
    Pure "tf.StridedSliceGrad" StridedSliceGrad(shape: (T & Index), begin: T, end: T, strides: T, dy: Tensor) {
        begin_mask: i64 = 0,
        end_mask: i64 = 0,
        ellipsis_mask: i64 = 0,
        new_axis_mask: i64 = 0,
        shrink_axis_mask: i64 = 0,
    } -> output
}

impl StridedSliceGrad {
    fn update_of(&self, input: Operand) -> TensorStridedSliceUpdate {
        let Self { begin, end, strides, dy, declared, .. } = self.clone();
        TensorStridedSliceUpdate {
            input,
            begin,
            end,
            strides,
            value: dy,
            begin_mask: self.begin_mask,
            end_mask: self.end_mask,
            ellipsis_mask: self.ellipsis_mask,
            new_axis_mask: self.new_axis_mask,
            shrink_axis_mask: self.shrink_axis_mask,
            declared,
        }
    }
}

impl Rules for StridedSliceGrad {
    fn infer(&self) -> Result<Type> {
        self.shape.expect_rank("shape", 1)?;
        let slice = self.update_of(stand_in(&self.dy, self.shape.to_shape("shape")?)).slice();
        slice.verify()?;
        self.dy.expect_shape("dy", slice.infer()?.shape())?;
        Ok(slice.input.ty)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let zeros = b.full(self.dy.dtype()?, self.declared.sizes()?, 0);
        self.update_of(b.operand(zeros.finish()?)).lower(b)
    }
}
