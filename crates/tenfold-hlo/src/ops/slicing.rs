//! Ops that cut tensors apart and put them together.

use tenfold_ir::{Builder, Dim, Dims, Operand, Result, Types, Values, bail, ensure, family};

use super::layout::resized_splat;
use crate::gradient::rule::gradients;
use crate::interpreter::movement::{self, Canvas};
use crate::interpreter::{Data, Known, Run, single};
use crate::rules::{Rules, Style, just, one, op};
use crate::{Build, Expr, typing};

family![Slice, DynamicSlice, DynamicUpdateSlice, Concatenate, Pad];

op! {
    /// Every `strides`-th element from `start_indices` up to `limit_indices`.
    Pure "stablehlo.slice" Slice(operand: Tensor)
        { start_indices: Vec<usize>, limit_indices: Vec<usize>, strides: Vec<usize> } -> result
}

impl Rules for Slice {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let dims = typing::dims(&self.operand)?;
        typing::expect_length("start_indices", &self.start_indices, dims.len())?;
        typing::expect_length("limit_indices", &self.limit_indices, dims.len())?;
        typing::expect_length("strides", &self.strides, dims.len())?;
        typing::expect_positive("strides", &self.strides)?;
        let size = |axis: usize| {
            let (start, limit, size) =
                (self.start_indices[axis], self.limit_indices[axis], dims[axis]);
            let fits = start <= limit && size.get().is_none_or(|size| limit <= size);
            ensure!(fits, "cannot take {start}:{limit} from axis {axis} of size {size}");
            Ok((limit - start).div_ceil(self.strides[axis]))
        };
        let ty = self.operand.ty.with_shape((0..dims.len()).map(size).collect::<Result<_>>()?);
        one(typing::requantized(ty, self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let dims = self.declared.data()?.1;
        single(movement::slice(&self.operand.data()?, &dims, &self.start_indices, &self.strides)?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        if self.operand.ty == self.declared[0] {
            return just(self.operand.value);
        }
        resized_splat(b, &self.operand, &self.declared[0])
            .or_else(|| just(self.of_slice(b)?.finish().ok()?))
            .or_else(|| just(self.of_one_part(b)?.finish().ok()?))
    }
}

impl Slice {
    fn of_slice<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let inner = b.producer::<Slice>(self.operand.value)?;
        let dims = self.declared[0].shape().to_static()?;
        let [mut starts, mut limits, mut strides] = [const { Dims::new_const() }; 3];
        for (axis, size) in dims.into_iter().enumerate() {
            let last = size.checked_sub(1)?;
            starts.push(inner.start_indices[axis] + self.start_indices[axis] * inner.strides[axis]);
            strides.push(if last == 0 { 1 } else { self.strides[axis] * inner.strides[axis] });
            limits.push(starts[axis] + last * strides[axis] + 1);
        }
        Some(b.expr(inner.operand).strided_slice(starts, limits, strides))
    }

    /// The slice of one operand of a concatenation, if it reaches no other.
    fn of_one_part<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let joined = b.producer::<Concatenate>(self.operand.value)?;
        let (mut starts, mut limits) = (self.start_indices.clone(), self.limit_indices.clone());
        let axis = joined.dimension;
        for part in &joined.inputs {
            let size = part.shape().to_static()?[axis];
            if limits[axis] <= size {
                return Some(b.expr(part).strided_slice(starts, limits, &self.strides));
            }
            starts[axis] = starts[axis].checked_sub(size)?;
            limits[axis] -= size;
        }
        None
    }
}

op! {
    /// The slice of `slice_sizes` at `start_indices`, which are clamped so that it fits.
    Pure "stablehlo.dynamic_slice" DynamicSlice(operand: Tensor, start_indices: [U & Int])
        { slice_sizes: Vec<usize> } -> result
}

impl Rules for DynamicSlice {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let ty = self.operand.ty.with_shape(self.slice_sizes[..].into());
        expect_inside(&self.operand, typing::type_dims(&ty)?, &self.start_indices)?;
        one(typing::requantized(ty, self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (operand, sizes) = (self.operand.data()?, &self.slice_sizes);
        let starts = clamped_starts(operand.shape(), sizes, &self.start_indices)?;
        single(movement::slice(&operand, sizes, &starts, &movement::ones(sizes.len()))?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        if self.operand.ty == self.declared[0] {
            return just(self.operand.value);
        }
        let dims = self.operand.shape().to_static()?;
        let starts = clamped_starts(&dims, &self.slice_sizes, &self.start_indices).ok()?;
        let limits = starts.iter().zip(&self.slice_sizes).map(|(start, size)| start + size);
        just(b.expr(&self.operand).slice(&starts, limits).finish().ok()?)
    }
}

op! {
    /// The operand with `update` written at `start_indices`, which are clamped so that it fits.
    Pure "stablehlo.dynamic_update_slice"
        DynamicUpdateSlice(operand: T, update: T, start_indices: [U & Int]) -> result
}

impl Rules for DynamicUpdateSlice {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        expect_inside(&self.operand, typing::dims(&self.update)?, &self.start_indices)?;
        one(typing::requantized(self.operand.ty.clone(), self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (operand, update) = (self.operand.data()?, self.update.data()?);
        let starts = clamped_starts(operand.shape(), update.shape(), &self.start_indices)?;
        let mut result = Canvas::of(&operand)?;
        result.paste(&update, &starts, &movement::ones(starts.len()));
        single(result.finish()?)
    }

    fn simplify(&self, _: &Builder) -> Option<Values> {
        if self.update.shape().element_count() == 0 {
            return just(self.operand.value);
        }
        just(self.update.value)
            .filter(|_| self.update.shape().is_static() && self.update.ty == self.operand.ty)
    }
}

fn expect_inside(operand: &Operand, sizes: &[Dim], starts: &[Operand]) -> Result<()> {
    let dims = typing::dims(operand)?;
    typing::expect_length("start_indices", starts, dims.len())?;
    starts.iter().try_for_each(|start| typing::expect_scalar("start_indices", start))?;
    let fits = |(size, dim): (&Dim, &Dim)| !dim.is_known() || size.get() <= dim.get();
    let is_inside = sizes.len() == dims.len() && sizes.iter().zip(dims).all(fits);
    ensure!(is_inside, "cannot fit a slice of {sizes:?} in the shape {dims:?}");
    Ok(())
}

fn clamped_starts(dims: &[usize], sizes: &[usize], starts: &[Operand]) -> Result<Dims> {
    let start = |((dim, size), start): ((&usize, &usize), &Operand)| match dim - size {
        0 => Ok(0),
        room => Ok(start.data()?.at(0).to_i128().clamp(0, room as i128) as usize),
    };
    dims.iter().zip(sizes).zip(starts).map(start).collect()
}

op! {
    /// Joins the inputs along `dimension`.
    Pure "stablehlo.concatenate" Concatenate(inputs: [T]) { dimension: usize } -> result
}

impl Rules for Concatenate {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let Some((first, rest)) = self.inputs.split_first() else {
            bail!("needs at least one input")
        };
        let (mut dims, joined) = (typing::dims(first)?.to_vec(), self.dimension);
        typing::expect_axes("dimension", &[joined], dims.len())?;
        for input in rest {
            let combine = |(axis, (&a, &b)): (usize, (&Dim, &Dim))| {
                if axis == joined { Some(a + b) } else { a.merge(b) }
            };
            let other = typing::dims(input)?;
            let merged: Option<Vec<Dim>> =
                dims.iter().zip(other).enumerate().map(combine).collect();
            match merged.filter(|_| other.len() == dims.len()) {
                Some(merged) => dims = merged,
                None => bail!(
                    "cannot join the shapes {} and {other:?} along axis {joined}",
                    first.shape()
                ),
            }
        }
        one(typing::requantized(first.ty.with_shape(dims[..].into()), self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(movement::concatenate(&self.inputs.data()?, self.dimension)?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let parts = self.inputs.iter().filter(|input| input.dim(self.dimension) != 0);
        match parts.map(|part| b.expr(part)).collect::<Vec<_>>()[..] {
            [] => just(self.inputs[0].value),
            [only] => just(only.finish().ok()?),
            ref parts if parts.len() < self.inputs.len() => {
                just(b.concatenate(parts, self.dimension).finish().ok()?)
            }
            _ => None,
        }
    }
}

op! {
    /// Puts `padding_value` before, after and between the elements. Negative edges cut.
    Pure "stablehlo.pad" Pad(operand: T, padding_value: T) {
        edge_padding_low: Vec<i64>,
        edge_padding_high: Vec<i64>,
        interior_padding: Vec<usize>,
    } -> result
}

impl Pad {
    /// The padding before and after each axis.
    pub fn edges(&self) -> Vec<(i64, i64)> {
        self.edge_padding_low.iter().copied().zip(self.edge_padding_high.iter().copied()).collect()
    }

    fn steps(&self) -> Dims {
        self.interior_padding.iter().map(|gap| gap + 1).collect()
    }
}

impl Rules for Pad {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let dims = typing::dims(&self.operand)?;
        typing::expect_scalar("padding_value", &self.padding_value)?;
        typing::expect_length("edge_padding_low", &self.edge_padding_low, dims.len())?;
        typing::expect_length("edge_padding_high", &self.edge_padding_high, dims.len())?;
        typing::expect_length("interior_padding", &self.interior_padding, dims.len())?;
        let (edges, steps) = (self.edges(), self.steps());
        let size = |axis: usize| {
            let Some(size) = dims[axis].get() else { return Ok(Dim::UNKNOWN) };
            let padded = movement::padded_size(size, edges[axis], steps[axis]);
            ensure!(padded >= 0, "cannot pad axis {axis} of size {size} by {:?}", edges[axis]);
            Ok(Dim::from_signed(padded.min(i64::MAX.into()) as i64))
        };
        let ty = self.operand.ty.with_shape((0..dims.len()).map(size).collect::<Result<_>>()?);
        one(typing::requantized(ty, self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (operand, value) = (self.operand.data()?, self.padding_value.data()?);
        single(movement::pad(&operand, &value, &self.edges(), &self.steps())?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let (edges, has_gaps) = (self.edges(), self.interior_padding.iter().any(|&gap| gap > 0));
        if !has_gaps && edges.iter().all(|&edge| edge == (0, 0)) {
            return just(self.operand.value);
        }
        let dims = self.declared[0].shape().to_static()?;
        if self.operand.shape().element_count() == 0 {
            return just(b.expr(&self.padding_value).broadcast_to(dims).finish().ok()?);
        }
        let only_cuts = !has_gaps && edges.iter().all(|&(low, high)| low <= 0 && high <= 0);
        let starts: Dims = edges.iter().map(|edge| edge.0.unsigned_abs() as usize).collect();
        let limits = starts.iter().zip(&dims).map(|(start, size)| start + size);
        (only_cuts && self.operand.shape().is_static()).then_some(())?;
        just(b.expr(&self.operand).slice(&starts, limits).finish().ok()?)
    }
}

gradients! { |op, g|
    Slice(x) => {
        let Slice { start_indices, strides, .. } = op.view()?;
        let edges = (0..x.rank()).map(|axis| {
            let end = start_indices[axis] + (g.dim(axis) - 1) * strides[axis] + 1;
            (start_indices[axis] as i64, (x.dim(axis) - end) as i64)
        });
        g.pad_interior(0, &Vec::from_iter(edges), strides.iter().map(|stride| stride - 1))
    };
    DynamicSlice() => crate::gradient::rule::Part::Window {
        starts: crate::Expr::finish_all(op.x[1..].iter().copied())?,
        values: g.finish()?,
    };
    DynamicUpdateSlice(_, update) => (
        g.dynamic_update_slice(update.full_like(0), &op.x[2..]),
        g.dynamic_slice(&op.x[2..], update.dims()),
    );
    Concatenate() => {
        let (axis, mut end) = (op.view::<Concatenate>()?.dimension, 0);
        Vec::from_iter(op.x.iter().map(|part| {
            end += part.dim(axis);
            g.slice_axis(axis, end - part.dim(axis)..end)
        }))
    };
    Pad(x) => {
        let pad: Pad = op.view()?;
        let edges = pad.edge_padding_low.iter().zip(&pad.edge_padding_high);
        let spread = g.pad(0, &Vec::from_iter(edges.map(|(low, high)| (-low, -high))));
        let strides = pad.interior_padding.iter().map(|gap| gap + 1);
        let inside = spread.strided_slice(vec![0; x.rank()], spread.dims(), strides);
        (inside, g.sum_all() - inside.sum_all())
    };
}
