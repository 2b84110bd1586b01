//! Joining tensors along an axis, and splitting them again.

use tenfold_ir::MAX_OPS;

use super::operands::{common_shape, depends_on_data, first};
use super::prelude::*;

family![Pack, Unpack, Concat, ConcatV2, Split, SplitV];

op! {
    /// Joins tensors of one shape along a new axis.
    Pure "tf.Pack" Pack(values: [T]) { axis: i64 = 0 } -> output
}

impl Rules for Pack {
    fn infer(&self) -> Result<Type> {
        let (value, shape) = (first("values", &self.values)?, common_shape(&self.values)?);
        let Some(dims) = shape.dims() else { return value.unranked() };
        let (before, after) = dims.split_at(resolve_axis(self.axis, dims.len() + 1)?);
        value.with_dims([before, &[self.values.len().into()], after].concat())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.stack(&exprs(b, &self.values), self.axis))
    }
}

op! {
    /// The `num` slices along an axis, each without that axis.
    Pure "tf.Unpack" Unpack(value: Tensor) { num: usize => derived::count, axis: i64 = 0 } -> [output]
}

impl Rules for Unpack {
    fn verify(&self) -> Result<()> {
        expect_result_count(self.num)
    }

    fn infer(&self) -> Result<Vec<Type>> {
        let Some(dims) = self.value.dims() else {
            return Ok(vec![self.value.unranked()?; self.num]);
        };
        let (mut dims, num) = (dims.to_vec(), self.num);
        let size = dims.remove(resolve_axis(self.axis, dims.len())?);
        ensure!(size.is_compatible(num), "has {num} results for an axis of size {size}");
        Ok(vec![self.value.with_dims(dims)?; num])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        let x = b.expr(&self.value);
        Ok((0..self.num).map(|at| x.slice_axis(self.axis, at..at + 1).squeeze(self.axis)).collect())
    }
}

op! {
    /// Joins tensors along the axis `concat_dim`.
    Pure "tf.Concat" Concat(concat_dim: Index, values: [T]) -> output
}

impl Rules for Concat {
    fn infer(&self) -> Result<Type> {
        joined_type(&self.values, &self.concat_dim)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.concatenate(&exprs(b, &self.values), self.concat_dim.fixed_int("concat_dim")?))
    }
}

op! {
    /// Joins tensors along an axis.
    Pure "tf.ConcatV2" ConcatV2(values: [T], axis: Index) -> output
}

impl Rules for ConcatV2 {
    fn infer(&self) -> Result<Type> {
        joined_type(&self.values, &self.axis)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.concatenate(&exprs(b, &self.values), self.axis.fixed_int("axis")?))
    }
}

fn joined_type(values: &[Operand], axis: &Operand) -> Result<Type> {
    axis.expect_one_element("axis")?;
    let model =
        values.iter().find(|value| value.rank().is_some()).unwrap_or(first("values", values)?);
    let (Some(rank), Some(axis)) = (model.rank(), axis.int()) else { return model.same_rank() };
    let axis = resolve_axis(axis, rank)?;
    let mut shape = Shape::of_rank(rank);
    for value in values {
        shape = shape.merge(&resized(value.shape(), axis, Dim::UNKNOWN)).ok_or_else(|| {
            error!("cannot join shapes {} and {} along axis {axis}", model.shape(), value.shape())
        })?;
    }
    let total = values.iter().fold(Dim::from(0), |total, value| total + value.dim(axis));
    model.with_shape(resized(&shape, axis, total))
}

op! {
    /// Cuts `value` into `num_split` equal parts along the axis `split_dim`.
    Pure "tf.Split" Split(split_dim: Index, value: Tensor)
        { num_split: usize => derived::count } -> [output]
}

impl Rules for Split {
    fn infer(&self) -> Result<Vec<Type>> {
        let count = self.num_split;
        split_types(&self.value, &self.split_dim, count, |size| {
            let divides = size.get().is_none_or(|size| size % count == 0);
            ensure!(divides, "cannot cut an axis of size {size} into {count} equal parts");
            Ok(vec![size.map(|size| size / count); count])
        })
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        split(b.expr(&self.value), &self.split_dim, &self.declared)
    }
}

op! {
    /// Cuts `value` into parts of the given sizes, in which one -1 stands for the rest.
    Pure "tf.SplitV" SplitV(value: Tensor, size_splits: Int, split_dim: Index)
        { num_split: usize => derived::count } -> [output]
}

impl Rules for SplitV {
    fn verify(&self) -> Result<()> {
        self.size_splits.expect_shape("size_splits", &Shape::from_iter([self.num_split]))
    }

    fn infer(&self) -> Result<Vec<Type>> {
        split_types(&self.value, &self.split_dim, self.num_split, |size| {
            let Some(sizes) = self.size_splits.ints() else {
                return Ok(vec![Dim::UNKNOWN; self.num_split]);
            };
            let open = sizes.iter().filter(|&&part| part < 0).count();
            let given =
                sizes.iter().fold(0_usize, |sum, &part| sum.saturating_add(part.max(0) as usize));
            let adds_up =
                size.get().is_none_or(|size| size == given || (size > given && open == 1));
            let fits = adds_up
                && open <= usize::from(sizes.len() > 1)
                && sizes.iter().all(|&part| part >= -1);
            ensure!(fits, "cannot cut an axis of size {size} into parts of sizes {sizes:?}");
            let rest = size.map(|size| size - given);
            Ok(sizes
                .iter()
                .map(|&part| if part < 0 { rest } else { Dim::from_signed(part) })
                .collect())
        })
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        split(b.expr(&self.value), &self.split_dim, &self.declared)
    }
}

/// The types of `count` parts; `cut` gives their sizes from that of the axis.
fn split_types(
    value: &Operand,
    axis: &Operand,
    count: usize,
    cut: impl FnOnce(Dim) -> Result<Vec<Dim>>,
) -> Result<Vec<Type>> {
    axis.expect_one_element("split_dim")?;
    ensure!(count > 0, "needs at least one result");
    expect_result_count(count)?;
    let (Some(rank), Some(axis)) = (value.rank(), axis.int()) else {
        return Ok(vec![value.same_rank()?; count]);
    };
    let axis = resolve_axis(axis, rank)?;
    let sizes = cut(value.dim(axis))?;
    sizes.into_iter().map(|size| value.with_shape(resized(value.shape(), axis, size))).collect()
}

fn split<'b>(x: Expr<'b>, axis: &Operand, parts: &[Type]) -> Result<Vec<Expr<'b>>> {
    let axis = x.axis(axis.fixed_int("split_dim")?);
    let mut end = 0;
    let next = |part: &Type| {
        let size =
            part.shape().dim(axis).get().ok_or_else(|| depends_on_data("a part whose size"))?;
        end += size;
        Ok(x.slice_axis(axis, end - size..end))
    };
    parts.iter().map(next).collect()
}

fn expect_result_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_OPS, "can have at most {MAX_OPS} results, but has {count}");
    Ok(())
}

/// `shape` with another size along `axis`.
fn resized(shape: &Shape, axis: usize, size: Dim) -> Shape {
    let Some(dims) = shape.dims() else { return Shape::UNRANKED };
    dims.iter().enumerate().map(|(at, &dim)| if at == axis { size } else { dim }).collect()
}

gradients! { |op, g|
    Concat(axis) => ((), cut_like(g, &op.x[1..], axis));
    ConcatV2() => op.x.split_last().map(|(&axis, parts)| cut_like(g, parts, axis));
    Pack() => op.like_with("Unpack", &[g], |new| new.attribute("num", op.x.len()));
    Unpack() => op.like("Pack", &op.all_given());
    Split(axis) => ((), op.like("ConcatV2", &[op.all_given(), vec![axis]].concat()));
    SplitV(_, _, axis) => op.like("ConcatV2", &[op.all_given(), vec![axis]].concat());
}

/// `whole`, cut along `axis` into pieces as large as `parts`.
fn cut_like<'b>(whole: Term<'b>, parts: &[Term<'b>], axis: Term<'b>) -> Vec<Term<'b>> {
    let axis = axis.cast(DType::I32).flatten().product();
    let length = |&part: &Term<'b>| match axis.known_ints().as_deref() {
        Some(&[axis]) => part.length(axis as i32),
        _ => part.shape().take(axis.axes_of(part)),
    };
    let lengths = Vec::from_iter(parts.iter().map(length));
    let operands = [whole, lengths[0].pack(&lengths[1..]), axis];
    Term::several(whole.builder(), "SplitV", &operands, |new| {
        new.attribute("num_split", parts.len())
    })
}
