//! The contents of constants: narrow integers, sparse tensors, and scales for blocks.

use tenfold_ir::{
    Attributes, DType, Elements, List, Module, Op, Result, Tensor, Value, bail, ensure, error,
};
use tenfold_tensor::row_major_strides;

use super::entry::record;
use super::plain;
use crate::ops;

/// What a constant or sparse constant holds, in its raised element type.
pub(super) fn contents(source: &Module, op: Op) -> Result<Elements> {
    let value: Elements = match source.view::<ops::PseudoSparseConst>(op) {
        Some(sparse) => {
            let dims = sparse.declared.one()?.static_dims()?;
            densify(&sparse.compressed_data.tensor()?, &sparse.s_param, &dims)?.into()
        }
        None => source.attributes(op).require("value")?,
    };
    let (ty, stored) = (plain(value.ty()), value.stored());
    match (ty.dtype(), stored.buffer()) {
        // Narrow integers already take a byte each.
        (Some(dtype), Some(bytes)) if dtype != stored.dtype() => {
            Elements::new(ty, Tensor::from_buffer(dtype, stored.shape(), bytes.clone())?)
        }
        _ => Elements::new(ty, stored.clone()),
    }
}

/// One level of a sparse tensor: an axis of its blocks, or an axis inside a block.
struct Level {
    size: usize,
    /// The distance in the dense tensor between neighbours.
    stride: usize,
    /// Where each parent's children begin among the indices, and those; `None` if all are there.
    listed: Option<(Vec<usize>, Vec<usize>)>,
}

fn levels(sparsity: &Attributes, dims: &[usize]) -> Result<Vec<Level>> {
    let order: Vec<usize> = sparsity.require("traversal_order")?;
    let blocked: Vec<usize> = sparsity.require::<Option<_>>("block_map")?.unwrap_or_default();
    let metadata: List<Attributes> = sparsity.require("dim_metadata")?;
    let (mut sorted, count) = (order.clone(), dims.len() + blocked.len());
    sorted.sort_unstable();
    ensure!(
        sorted.into_iter().eq(0..count) && metadata.len() == count,
        "needs {count} levels in some order, but got {} in the order {order:?}",
        metadata.len()
    );
    let mut axes: Vec<(usize, usize)> = dims.iter().copied().zip(row_major_strides(dims)).collect();
    for (block, &axis) in blocked.iter().enumerate() {
        let level = order.iter().position(|&each| each == dims.len() + block).unwrap_or(0);
        let size: usize = metadata[level].require("dense_size")?;
        let whole = axes[..dims.len()].get(axis).copied();
        let Some((length, stride)) =
            whole.filter(|whole| size > 0 && size <= whole.0 && whole.0 % size == 0)
        else {
            bail!("cannot cut axis {axis} of {dims:?} into blocks of {size}")
        };
        axes[axis] = (length / size, stride * size);
        axes.push((size, stride));
    }
    let level = |(&axis, level): (&usize, &Attributes)| {
        let list = |name| level.require::<Attributes>(name)?.require::<Vec<usize>>("values");
        let is_listed =
            level.get("format").and_then(|format| format.as_str()) == Some("SPARSE_CSR");
        let listed = if is_listed { Some((list("segments")?, list("indices")?)) } else { None };
        Ok(Level { size: axes[axis].0, stride: axes[axis].1, listed })
    };
    order.iter().zip(metadata.iter()).map(level).collect()
}

fn densify(values: &Tensor, sparsity: &Attributes, dims: &[usize]) -> Result<Tensor> {
    let count = tenfold_tensor::element_count(dims)?;
    tenfold_tensor::limits::check_allocation(count, size_of::<usize>())?;
    let mut positions = if count == 0 { vec![] } else { vec![0] };
    for Level { size, stride, listed } in levels(sparsity, dims)? {
        let mut children = Vec::new();
        for (parent, start) in positions.into_iter().enumerate() {
            match &listed {
                None => children.extend((0..size).map(|index| start + index * stride)),
                Some((segments, indices)) => {
                    let own = segments
                        .get(parent..parent + 2)
                        .and_then(|ends| indices.get(ends[0]..ends[1]));
                    let own = own
                        .filter(|own| own.len() <= size && own.iter().all(|&index| index < size));
                    let own =
                        own.ok_or_else(|| error!("lists indices outside its shape {dims:?}"))?;
                    children.extend(own.iter().map(|index| start + index * stride));
                }
            }
        }
        positions = children;
    }
    let (listed, stored, width) = (positions.len(), values.len(), values.dtype().width());
    ensure!(listed <= stored && width > 0, "lists {listed} numbers, but stores {stored}");
    Ok(Tensor::filled(values.dtype(), dims, |dense| {
        for (position, value) in positions.iter().zip(values.bytes().chunks(width)) {
            dense[position * width..][..width].copy_from_slice(value);
        }
    })?)
}

/// The scales of a tensor that has one for each block of its rows, and the blocks' length.
pub(super) fn block_scales(source: &Module, value: Value) -> Result<Option<(Tensor, i32)>> {
    let details =
        record(source, value).and_then(|record| record.value::<Attributes>("quantization"));
    let Some(details) = details.and_then(|parameters| parameters.value::<Attributes>("details"))
    else {
        return Ok(None);
    };
    let is_plain = details.value("case") == Some(2)
        && details.value::<i32>("zero_points").is_none_or(|index| index <= 0)
        && details.value::<Vec<i64>>("block_shape").is_none_or(|shape| shape.is_empty());
    ensure!(is_plain, "has an operand with a kind of quantization that is not supported");
    let index = details.value::<i64>("scales").unwrap_or(0);
    let body = source.defining_op(value).and_then(|op| source.parent_block(op));
    let mut tensors =
        body.into_iter().flat_map(|body| source.ops(body)).flat_map(|op| source.results(op));
    let is_wanted = |&&each: &&Value| {
        source.constant(each).is_some_and(|constant| constant.stored().dtype().is_float())
            && record(source, each).and_then(|each| each.value("index")) == Some(index)
    };
    let scales = tensors.find(is_wanted);
    let scales = scales.and_then(|&scales| source.constant(scales));
    let scales =
        scales.ok_or_else(|| error!("needs the scales in tensor {index} to be a constant"))?;
    Ok(Some((scales.tensor()?.cast(DType::F32)?, details.require("block_size")?)))
}
