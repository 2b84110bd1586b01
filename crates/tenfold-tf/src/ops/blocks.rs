//! Moving blocks of pixels into the channels or the batch, and back.

use super::padding::{fixed_margins, margins};
use super::prelude::*;
use super::window::DataFormat;

family![SpaceToDepth, DepthToSpace, SpaceToBatchND, BatchToSpaceND, SpaceToBatch, BatchToSpace];

op! {
    /// Makes each square of `block_size` pixels a side into the channels of one pixel.
    Pure "tf.SpaceToDepth" SpaceToDepth(input: Tensor)
        { block_size: usize, data_format: DataFormat = DataFormat::Nhwc } -> output
}

impl Rules for SpaceToDepth {
    fn infer(&self) -> Result<Type> {
        let block = self.block_size;
        regrouped_type(&self.input, block, self.data_format, |is_channels, size| {
            if is_channels { Ok(size * block * block) } else { divide(size, block) }
        })
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let k = self.block_size;
        Ok(with_channels_last(b.expr(&self.input), self.data_format, |x, [n, h, w, c]| {
            x.reshape([n, h / k, k, w / k, k * c]).swap_axes(2, 3).reshape([
                n,
                h / k,
                w / k,
                k * k * c,
            ])
        }))
    }
}

op! {
    /// Undoes `tf.SpaceToDepth`.
    Pure "tf.DepthToSpace" DepthToSpace(input: Tensor)
        { block_size: usize, data_format: DataFormat = DataFormat::Nhwc } -> output
}

impl Rules for DepthToSpace {
    fn infer(&self) -> Result<Type> {
        let block = self.block_size;
        regrouped_type(&self.input, block, self.data_format, |is_channels, size| {
            if is_channels { divide(size, block.saturating_mul(block)) } else { Ok(size * block) }
        })
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let k = self.block_size;
        Ok(with_channels_last(b.expr(&self.input), self.data_format, |x, [n, h, w, c]| {
            x.reshape([n, h, w, k, c / k]).swap_axes(2, 3).reshape([n, h * k, w * k, c / k / k])
        }))
    }
}

/// `resize` gives the new size of each axis but the batch, and is told which holds the channels.
fn regrouped_type(
    input: &Operand,
    block: usize,
    format: DataFormat,
    resize: impl Fn(bool, Dim) -> Result<Dim>,
) -> Result<Type> {
    input.expect_rank("input", 4)?;
    expect_blocks(&[block], 2)?;
    let size = |axis| resize(axis == format.channel_axis(4), input.dim(axis));
    input.with_dims([input.dim(0), size(1)?, size(2)?, size(3)?])
}

fn with_channels_last<'b>(
    x: Expr<'b>,
    format: DataFormat,
    regroup: impl Fn(Expr<'b>, [usize; 4]) -> Expr<'b>,
) -> Expr<'b> {
    let regroup = |x: Expr<'b>| regroup(x, std::array::from_fn(|axis| x.dim(axis)));
    if format.has_channels_first() {
        regroup(x.transpose([0, 2, 3, 1])).transpose([0, 3, 1, 2])
    } else {
        regroup(x)
    }
}

op! {
    /// Pads the axes after the first, and makes each position within a block an image of its own.
    Pure "tf.SpaceToBatchND" SpaceToBatchND(input: Tensor, block_shape: Index, paddings: Index) -> output
}

impl Rules for SpaceToBatchND {
    fn infer(&self) -> Result<Type> {
        let Some(blocks) = known_blocks(&self.block_shape)? else { return self.input.same_rank() };
        batched_type(&self.input, &blocks, &self.paddings)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (sizes, blocks) = (self.declared.sizes()?, known_blocks(&self.block_shape)?);
        to_batch(b.expr(&self.input), &blocks.unwrap_or_default(), &self.paddings, &sizes)
    }
}

op! {
    /// Undoes `tf.SpaceToBatchND`, cutting `crops` from the result.
    Pure "tf.BatchToSpaceND" BatchToSpaceND(input: Tensor, block_shape: Index, crops: Index) -> output
}

impl Rules for BatchToSpaceND {
    fn infer(&self) -> Result<Type> {
        let Some(blocks) = known_blocks(&self.block_shape)? else { return self.input.same_rank() };
        unbatched_type(&self.input, &blocks, &self.crops)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (sizes, blocks) = (self.declared.sizes()?, known_blocks(&self.block_shape)?);
        from_batch(b.expr(&self.input), &blocks.unwrap_or_default(), &self.crops, &sizes)
    }
}

op! {
    /// `tf.SpaceToBatchND` for images and square blocks.
    Pure "tf.SpaceToBatch" SpaceToBatch(input: Tensor, paddings: Index) { block_size: usize } -> output
}

impl Rules for SpaceToBatch {
    fn verify(&self) -> Result<()> {
        expect_blocks(&[self.block_size], 2)?;
        self.input.expect_rank("input", 4)
    }

    fn infer(&self) -> Result<Type> {
        batched_type(&self.input, &[self.block_size; 2], &self.paddings)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        to_batch(
            b.expr(&self.input),
            &[self.block_size; 2],
            &self.paddings,
            &self.declared.sizes()?,
        )
    }
}

op! {
    /// `tf.BatchToSpaceND` for images and square blocks.
    Pure "tf.BatchToSpace" BatchToSpace(input: Tensor, crops: Index) { block_size: usize } -> output
}

impl Rules for BatchToSpace {
    fn verify(&self) -> Result<()> {
        expect_blocks(&[self.block_size], 2)?;
        self.input.expect_rank("input", 4)
    }

    fn infer(&self) -> Result<Type> {
        unbatched_type(&self.input, &[self.block_size; 2], &self.crops)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        from_batch(b.expr(&self.input), &[self.block_size; 2], &self.crops, &self.declared.sizes()?)
    }
}

fn known_blocks(block_shape: &Operand) -> Result<Option<Dims>> {
    block_shape.expect_rank("block_shape", 1)?;
    let blocks = block_shape.to_shape("block_shape")?.to_static();
    expect_blocks(blocks.as_deref().unwrap_or_default(), 1)?;
    Ok(blocks)
}

fn expect_blocks(blocks: &[usize], least: usize) -> Result<()> {
    let fits = blocks.iter().all(|&block| block >= least);
    ensure!(fits, "needs blocks of size {least} or more, but got {blocks:?}");
    Ok(())
}

fn divide(size: Dim, block: usize) -> Result<Dim> {
    let divides = size.get().is_none_or(|size| size % block == 0);
    ensure!(divides, "cannot cut an axis of size {size} into blocks of {block}");
    Ok(size.map(|size| size / block))
}

fn batched_type(input: &Operand, blocks: &[usize], paddings: &Operand) -> Result<Type> {
    input.expect_rank_at_least("input", blocks.len() + 1)?;
    let margins = margins("paddings", paddings, blocks.len().into())?;
    let (Some(dims), Some(margins)) = (input.dims(), margins) else { return input.same_rank() };
    let mut dims = dims.to_vec();
    for (axis, (&block, (before, after))) in (1..).zip(blocks.iter().zip(margins)) {
        dims[0] = dims[0] * block;
        dims[axis] = divide(dims[axis] + before + after, block)?;
    }
    input.with_dims(dims)
}

fn unbatched_type(input: &Operand, blocks: &[usize], crops: &Operand) -> Result<Type> {
    input.expect_rank_at_least("input", blocks.len() + 1)?;
    let margins = margins("crops", crops, blocks.len().into())?;
    let (Some(dims), Some(margins)) = (input.dims(), margins) else { return input.same_rank() };
    let mut dims = dims.to_vec();
    for (axis, (&block, (before, after))) in (1..).zip(blocks.iter().zip(margins)) {
        let (whole, cut) = (dims[axis] * block, before + after);
        let fits = whole.get().is_none_or(|whole| cut <= whole);
        ensure!(fits, "cannot crop {cut} elements from an axis of size {whole}");
        dims[0] = divide(dims[0], block)?;
        dims[axis] = whole.map(|whole| whole - cut);
    }
    input.with_dims(dims)
}

/// `[batch, count * block..., rest]` becomes `[block... * batch, count..., rest]`.
fn to_batch<'b>(
    x: Expr<'b>,
    blocks: &[usize],
    paddings: &Operand,
    sizes: &[usize],
) -> Result<Expr<'b>> {
    let spatial = blocks.len();
    let mut edges = vec![(0, 0); x.rank()];
    edges[1..=spatial].copy_from_slice(&fixed_margins("paddings", paddings)?);
    let pairs = sizes[1..].iter().zip(blocks).flat_map(|(&count, &block)| [count, block]);
    let rest = sizes[spatial + 1..].iter().product();
    let split = x.pad(0, &edges).reshape([x.dim(0)].into_iter().chain(pairs).chain([rest]));
    let (block_axes, count_axes) = ((1..=spatial).map(|i| 2 * i), (0..=spatial).map(|i| 2 * i + 1));
    Ok(split.transpose(block_axes.chain([0]).chain(count_axes)).reshape(sizes))
}

/// `[block... * batch, count..., rest]` becomes `[batch, count * block..., rest]`.
fn from_batch<'b>(
    x: Expr<'b>,
    blocks: &[usize],
    crops: &Operand,
    sizes: &[usize],
) -> Result<Expr<'b>> {
    let (spatial, mut whole) = (blocks.len(), x.dims());
    let rest = whole[spatial + 1..].iter().product();
    let split = x.reshape([blocks, &[sizes[0]], &whole[1..=spatial], &[rest]].concat());
    let pairs = (0..spatial).flat_map(|i| [spatial + 1 + i, i]);
    let mut starts = vec![0; x.rank()];
    whole[0] = sizes[0];
    for (i, (before, _)) in fixed_margins("crops", crops)?.into_iter().enumerate() {
        whole[i + 1] *= blocks[i];
        starts[i + 1] = before as usize;
    }
    let joined = split.transpose([spatial].into_iter().chain(pairs).chain([2 * spatial + 1]));
    Ok(joined
        .reshape(whole)
        .slice(&starts, starts.iter().zip(sizes).map(|(start, size)| start + size)))
}

gradients! { |op, g|
    SpaceToBatch(_, paddings) => op.like("BatchToSpace", &[g, paddings]);
    BatchToSpace(_, crops) => op.like("SpaceToBatch", &[g, crops]);
    SpaceToBatchND(_, block, paddings) => g.call("BatchToSpaceND", &[block, paddings]);
    BatchToSpaceND(_, block, crops) => g.call("SpaceToBatchND", &[block, crops]);
    SpaceToDepth() => op.like("DepthToSpace", &[g]);
    DepthToSpace() => op.like("SpaceToDepth", &[g]);
}
