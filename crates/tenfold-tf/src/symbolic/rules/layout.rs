//! Asking for shapes, and giving the same elements another one.

use tenfold_hlo::ops::Convert;
use tenfold_ir::Shape;

use super::prelude::*;

impl<'a> Node<'_, 'a> {
    /// An assertion, without the tensors that it would show.
    pub(super) fn lower_condition(&self) -> Lowered<'a> {
        self.b.require(self.reshape(self.x[0], &[])?, "tf.Assert failed", &[]);
        Ok(Vec::new())
    }

    pub(super) fn measure(&self) -> Lowered<'a> {
        let measure = |(&x, ty): (&Expr<'a>, Type)| {
            let dims = self.dims(x)?;
            let elements = match self.name {
                "Size" => vec![self.algebra.product(&dims)],
                "Rank" => vec![self.int(dims.len() as i64)],
                "ToBool" => vec![self.algebra.product(&dims).min(1)],
                "BroadcastArgs" => self.broadcast_sizes(&[&self.sizes_in(0)?, &self.sizes_in(1)?]),
                _ => dims,
            };
            self.tensor(&elements, &ty)
        };
        self.x.iter().zip(self.view.result_types()?).map(measure).collect()
    }

    pub(super) fn ensure_shape(&self) -> Lowered<'a> {
        let shape: Shape = self.typed::<ops::EnsureShape>()?.shape;
        for (axis, size) in self.dims(self.x[0])?.into_iter().enumerate() {
            if let Some(expected) = shape.dim(axis).get() {
                self.require_same(&[size], &[self.int(expected as i64)])?;
            }
        }
        Ok(self.x.clone())
    }

    pub(super) fn tf_reshape(&self) -> Lowered<'a> {
        let mut dims = self.sizes_in(1)?;
        if let Some(open) = dims.iter().position(|size| size.get() == Some(-1)) {
            // Equal sizes cancel first, as a sum of terms cannot be divided out of a product.
            let (mut old, mut given) = (self.dims(self.x[0])?, Vec::new());
            let mut others = [&dims[..open], &dims[open + 1..]].concat();
            if others.contains(&self.int(0)) {
                // Zeros on both sides cancel, so that an empty batch keeps the sizes of its rows.
                old.iter_mut().chain(&mut others).for_each(|size| *size = size.max(1));
            }
            for size in &others {
                match old.iter().position(|own| own == size) {
                    Some(position) => drop(old.remove(position)),
                    None => given.push(*size),
                }
            }
            let (count, given) = (self.algebra.product(&old), self.algebra.product(&given));
            dims[open] = count.floor_div(given);
        }
        Ok(vec![self.reshape(self.x[0], &dims)?])
    }

    /// `tf.Squeeze` and `tf.Unpack` tell the sizes of the axes that they remove.
    pub(super) fn remove_axes(&self) -> Lowered<'a> {
        let (axes, size) = match self.attribute::<List<i64>>("squeeze_dims") {
            Some(axes) => (axes.0, 1),
            None => (vec![self.typed::<ops::Unpack>()?.axis], self.view.declared.len() as i64),
        };
        ensure!(!axes.is_empty(), "needs to know which sizes are 1, or to be given its axes");
        let dims = self.dims(self.x[0])?;
        for axis in self.x[0].axes(axes) {
            self.require_same(&[dims[axis]], &[self.int(size)])?;
        }
        self.reuse()
    }

    pub(super) fn bitcast(&self) -> Lowered<'a> {
        let widens = self.typed::<ops::Bitcast>()?.target.width() > self.x[0].dtype().width();
        self.reuse_if_static(widens.then(|| self.x[0].rank() - 1))
    }

    pub(super) fn concat(&self) -> Lowered<'a> {
        let position = if self.name == "Concat" { 0 } else { self.x.len() - 1 };
        let mut parts = self.x.clone();
        parts.remove(position);
        let axis = parts[0].axis(self.ints_in(position)?[0]);
        Ok(vec![self.concatenate(&parts, axis)?])
    }

    pub(super) fn split(&self) -> Lowered<'a> {
        let (x, axis) = if self.name == "Split" { (self.x[1], 0) } else { (self.x[0], 2) };
        let (axis, count) = (x.axis(self.ints_in(axis)?[0]), self.view.declared.len());
        let whole = self.dims(x)?[axis];
        let total =
            |sizes: &[Size<'a>]| sizes.iter().fold(self.int(0), |total, &size| total + size);
        let mut sizes = match self.name {
            "Split" => vec![whole.floor_div(count as i64); count],
            _ => self.sizes_in(1)?,
        };
        if let Some(open) = sizes.iter().position(|size| size.get() == Some(-1)) {
            sizes[open] = whole - (total(&sizes) + 1);
        }
        self.require_same(&[whole], &[total(&sizes)])?;
        (0..count)
            .map(|part| self.slice_axis(x, axis, total(&sizes[..part]), sizes[part]))
            .collect()
    }

    /// The amounts before and after each axis that an operand holds.
    pub(super) fn margins_in(&self, index: usize) -> Result<Vec<[Size<'a>; 2]>> {
        let amounts = self.sizes_in(index)?;
        Ok(amounts.as_chunks::<2>().0.to_vec())
    }

    pub(super) fn tf_pad(&self) -> Lowered<'a> {
        let (mut x, margins) = (self.x[0], self.margins_in(1)?);
        margins
            .iter()
            .flatten()
            .try_for_each(|&amount| self.require_natural(amount, "a padding"))?;
        let Some(mode) = self.attribute::<ops::MirrorMode>("mode") else {
            let value = self.x.get(2).copied().unwrap_or_else(|| x.scalar_like(0));
            return Ok(vec![self.pad(x, value, &margins, &[])?]);
        };
        let skipped = i64::from(mode == ops::MirrorMode::Reflect);
        for (axis, [before, after]) in margins.into_iter().enumerate() {
            let size = self.dims(x)?[axis];
            let mut parts = vec![x];
            for (place, start, count) in
                [(1, size - skipped - after, after), (0, self.int(skipped), before)]
            {
                if count.get() != Some(0) {
                    parts.insert(
                        place,
                        self.reverse(self.slice_axis(x, axis, start, count)?, axis)?,
                    );
                }
            }
            x = self.concatenate(&parts, axis)?;
        }
        Ok(vec![x])
    }

    /// An operand of `tf.Range` as an integer. A float must be a whole number or a converted size.
    fn bound(&self, index: usize) -> Result<Size<'a>> {
        let x = self.x[index];
        if !x.dtype().is_float() {
            return Ok(self.sizes_in(index)?[0]);
        }
        let constant =
            x.constant().and_then(|constant| constant.splat()).map(|value| value.to_f64());
        let whole =
            constant.filter(|value| value.fract() == 0.0).map(|value| self.int(value as i64));
        let converted = self.b.producer::<Convert>(x.finish()?);
        let size = whole.or_else(|| self.contents(self.b.expr(converted?.operand))?.pop());
        let size = size.ok_or_else(|| error!("needs bounds that are whole numbers or sizes"))?;
        let digits = x.dtype().float_format().map_or(0, |format| format.mantissa_bits);
        self.require_natural(-size + (2_i64 << digits), "the room for a size in a float")?;
        Ok(size)
    }

    pub(super) fn range(&self) -> Lowered<'a> {
        let span = self.bound(1)? - self.bound(0)?;
        let Some(step) = self.bound(2)?.get().filter(|&step| step != 0 && step != i64::MIN) else {
            bail!("needs a constant 'delta' that is not 0")
        };
        let distance = span * step.signum();
        self.require_natural(distance, "the length of a range")?;
        let steps = self.iota(self.x[0].dtype(), &[distance.ceil_div(step.abs())], 0)?;
        if step == 1 && self.bound(0)?.get() == Some(0) {
            return Ok(vec![steps]);
        }
        Ok(vec![self.formula([self.x[0], steps], |[start, steps]| start.flatten() + steps * step)?])
    }

    pub(super) fn depth_blocks(&self) -> Lowered<'a> {
        let format = self.format();
        if self.name == "DepthToSpace" {
            return self.reuse_if_static([format.channel_axis(4)]);
        }
        let block = self.int(self.typed::<ops::SpaceToDepth>()?.block_size as i64);
        let (there, back) = match format.has_channels_first() {
            true => ([0, 2, 3, 1], [0, 3, 1, 2]),
            false => ([0, 1, 2, 3], [0, 1, 2, 3]),
        };
        let x = self.transpose(self.x[0], there)?;
        let dims = self.dims(x)?;
        let (rows, columns) = (self.blocks_in(dims[1], block)?, self.blocks_in(dims[2], block)?);
        let split = self.reshape(x, &[dims[0], rows, block, columns, block * dims[3]])?;
        let swapped = self.transpose(split, [0, 1, 3, 2, 4])?;
        let joined = self.reshape(swapped, &[dims[0], rows, columns, block * block * dims[3]])?;
        Ok(vec![self.transpose(joined, back)?])
    }

    fn blocks_in(&self, size: Size<'a>, block: Size<'a>) -> Result<Size<'a>> {
        let count = size.floor_div(block);
        self.require_same(&[size], &[count * block]).and(Ok(count))
    }

    pub(super) fn batch_blocks(&self) -> Lowered<'a> {
        let blocks: Vec<Size> = match self.attribute::<i64>("block_size") {
            Some(block) => vec![self.int(block); 2],
            None => self.ints_in(1)?.into_iter().map(|block| self.int(block)).collect(),
        };
        let (x, spatial, zero) = (self.x[0], blocks.len(), self.int(0));
        let (mut edges, per_image) = (vec![[zero; 2]; x.rank()], self.algebra.product(&blocks));
        edges[1..=spatial].copy_from_slice(&self.margins_in(self.x.len() - 1)?);
        if self.name.starts_with("SpaceToBatch") {
            let padded = self.pad(x, x.scalar_like(0), &edges, &[])?;
            let mut dims = self.dims(padded)?;
            let mut split = vec![dims[0]];
            for (size, &block) in dims[1..].iter_mut().zip(&blocks) {
                *size = self.blocks_in(*size, block)?;
                split.extend([*size, block]);
            }
            split.push(self.algebra.product(&dims[spatial + 1..]));
            dims[0] = dims[0] * per_image;
            let order =
                (1..=spatial).map(|i| 2 * i).chain([0]).chain((0..=spatial).map(|i| 2 * i + 1));
            return Ok(vec![
                self.reshape(self.transpose(self.reshape(padded, &split)?, order)?, &dims)?,
            ]);
        }
        let mut dims = self.dims(x)?;
        dims[0] = self.blocks_in(dims[0], per_image)?;
        let rest = self.algebra.product(&dims[spatial + 1..]);
        let split = self.reshape(x, &[&blocks, &dims[..=spatial], &[rest]].concat())?;
        dims[1..].iter_mut().zip(&blocks).for_each(|(size, &block)| *size = *size * block);
        let pairs = (0..spatial).flat_map(|i| [spatial + 1 + i, i]);
        let moved =
            self.transpose(split, [spatial].into_iter().chain(pairs).chain([2 * spatial + 1]))?;
        let crops: Vec<[Size; 2]> = edges.iter().map(|edge| edge.map(|amount| -amount)).collect();
        Ok(vec![self.pad(self.reshape(moved, &dims)?, x.scalar_like(0), &crops, &[])?])
    }
}
