//! Builds the ops that take sizes as operands. The builder gives their static forms where it can.

use tenfold_hlo::{Build, Expr, ops};
use tenfold_ir::{DType, Result, Scalar, Shape, Type, ensure};

use super::Symbolic;
use super::size::Size;

/// What a type can say of these sizes.
pub fn shape_of(dims: &[Size]) -> Shape {
    dims.iter().map(|size| size.to_dim()).collect()
}

/// The elements that are taken along one axis.
#[derive(Clone, Copy)]
pub struct Cut<'a> {
    pub start: Start<'a>,
    pub count: Size<'a>,
    /// Positive.
    pub stride: i64,
}

#[derive(Clone, Copy)]
pub enum Start<'a> {
    Known(Size<'a>),
    /// A scalar that depends on data. It is clamped so that the cut fits.
    Moving(Expr<'a>),
}

impl<'a> Cut<'a> {
    pub fn dense(start: Size<'a>, count: Size<'a>) -> Cut<'a> {
        Cut { start: Start::Known(start), count, stride: 1 }
    }

    /// The distance from the first index taken to just past the last.
    fn span(self) -> Size<'a> {
        if self.stride == 1 { self.count } else { ((self.count - 1) * self.stride + 1).max(0) }
    }
}

impl<'a> Symbolic<'a> {
    fn result_type(&self, element: Type, dims: &[Size<'a>]) -> Result<Type> {
        ensure!(!dims.iter().any(|size| size.is_negative()), "would give a negative size");
        Ok(element.with_shape(shape_of(dims)))
    }

    pub fn reshape(&self, x: Expr<'a>, dims: &[Size<'a>]) -> Result<Expr<'a>> {
        let ty = self.result_type(x.ty(), dims)?;
        let is_done =
            |x: Expr<'a>| Ok::<_, tenfold_ir::Error>(x.ty() == ty && self.dims(x)? == dims);
        if is_done(x)? {
            return Ok(x);
        }
        let inner = self.b.producer::<ops::DynamicReshape>(x.finish()?);
        let x = inner.map_or(x, |inner| self.b.expr(inner.operand));
        if is_done(x)? {
            return Ok(x);
        }
        self.sized(x.op::<ops::DynamicReshape>(&[self.vector(dims)?], |op| op.result(ty)), dims)
    }

    /// Repeats `x` to fill `dims`; its axis `i`, of size 1 or the right one, becomes axis `axes[i]`.
    pub fn broadcast_in_dim(
        &self,
        x: Expr<'a>,
        dims: &[Size<'a>],
        axes: Vec<usize>,
    ) -> Result<Expr<'a>> {
        if axes.is_sorted() && self.dims(x)? == dims {
            return Ok(x);
        }
        let ty = self.result_type(x.ty(), dims)?;
        let repeated = x.op::<ops::DynamicBroadcastInDim>(&[self.vector(dims)?], |op| {
            op.attribute("broadcast_dimensions", axes).result(ty)
        });
        self.sized(repeated, dims)
    }

    pub fn broadcast_to(&self, x: Expr<'a>, dims: &[Size<'a>]) -> Result<Expr<'a>> {
        let (from, to) = (x.rank(), dims.len());
        ensure!(from <= to, "cannot broadcast rank {from} to rank {to}");
        self.broadcast_in_dim(x, dims, (to - from..to).collect())
    }

    pub fn full(
        &self,
        dtype: DType,
        dims: &[Size<'a>],
        value: impl Into<Scalar>,
    ) -> Result<Expr<'a>> {
        self.broadcast_to(self.b.scalar(dtype, value), dims)
    }

    pub fn iota(&self, dtype: DType, dims: &[Size<'a>], axis: usize) -> Result<Expr<'a>> {
        let ty = self.result_type(Type::unranked(dtype), dims)?;
        let describe = |op: tenfold_ir::NewOp| op.attribute("iota_dimension", axis).result(ty);
        self.sized(self.vector(dims)?.op::<ops::DynamicIota>(&[], describe), dims)
    }

    pub fn transpose(
        &self,
        x: Expr<'a>,
        order: impl IntoIterator<Item = usize>,
    ) -> Result<Expr<'a>> {
        let (dims, order) = (self.dims(x)?, Vec::from_iter(order));
        self.sized(x.transpose(&order), &order.iter().map(|&axis| dims[axis]).collect::<Vec<_>>())
    }

    pub fn reverse(&self, x: Expr<'a>, axis: usize) -> Result<Expr<'a>> {
        self.sized(x.reverse(axis), &self.dims(x)?)
    }

    /// Joins tensors of one rank, whose other sizes must be equal.
    pub fn concatenate(&self, parts: &[Expr<'a>], axis: usize) -> Result<Expr<'a>> {
        let mut dims = self.dims(parts[0])?;
        for &part in &parts[1..] {
            for (at, (total, size)) in dims.iter_mut().zip(self.dims(part)?).enumerate() {
                if at == axis {
                    *total = *total + size;
                } else {
                    self.require_equal(*total, size, "the sizes of tensors that are joined")?;
                }
            }
        }
        let parts: Vec<Expr> =
            parts.iter().map(|&part| self.settled(part)).collect::<Result<_>>()?;
        self.sized(self.b.concatenate(&parts, axis), &dims)
    }

    /// Puts the scalar `value` before and after each axis, and `gaps` times between neighbours.
    pub fn pad(
        &self,
        x: Expr<'a>,
        value: Expr<'a>,
        edges: &[[Size<'a>; 2]],
        gaps: &[i64],
    ) -> Result<Expr<'a>> {
        let gap = |axis: usize| gaps.get(axis).copied().unwrap_or(0);
        let padded = |(axis, (size, [low, high])): (usize, (Size<'a>, &[Size<'a>; 2]))| {
            size + (size - 1).max(0) * gap(axis) + *low + *high
        };
        let dims: Vec<Size> =
            self.dims(x)?.into_iter().zip(edges).enumerate().map(padded).collect();
        let side =
            |side: usize| self.vector(&edges.iter().map(|edge| edge[side]).collect::<Vec<_>>());
        let operands =
            [value, side(0)?, side(1)?, self.b.vector(DType::I64, (0..edges.len()).map(gap))];
        let ty = self.result_type(x.ty(), &dims)?;
        let padded = self.sized(x.op::<ops::DynamicPad>(&operands, |op| op.result(ty)), &dims)?;
        self.settled(padded)
    }

    pub fn slice(&self, x: Expr<'a>, cuts: &[Cut<'a>]) -> Result<Expr<'a>> {
        let known = |cut: &Cut<'a>| match cut.start {
            Start::Known(start) => Some(start),
            Start::Moving(_) => None,
        };
        let Some(starts) = cuts.iter().map(known).collect::<Option<Vec<Size>>>() else {
            let from_zero = cuts.iter().map(|&cut| Cut { start: Start::Known(self.int(0)), ..cut });
            return self.slice(self.moving_slice(x, cuts)?, &from_zero.collect::<Vec<_>>());
        };
        let dims: Vec<Size> = cuts.iter().map(|cut| cut.count).collect();
        let is_dense = cuts.iter().all(|cut| cut.stride == 1);
        if is_dense && starts.iter().all(|start| start.get() == Some(0)) && self.dims(x)? == dims {
            return Ok(x);
        }
        let limits: Vec<Size> =
            starts.iter().zip(cuts).map(|(&start, cut)| start + cut.span()).collect();
        let strides = self.b.vector(DType::I64, cuts.iter().map(|cut| cut.stride));
        self.real_slice(x, [self.vector(&starts)?, self.vector(&limits)?, strides], &dims)
    }

    pub fn slice_axis(
        &self,
        x: Expr<'a>,
        axis: usize,
        start: Size<'a>,
        count: Size<'a>,
    ) -> Result<Expr<'a>> {
        let mut cuts: Vec<Cut> =
            self.dims(x)?.into_iter().map(|size| Cut::dense(self.int(0), size)).collect();
        cuts[axis] = Cut::dense(start, count);
        self.slice(x, &cuts)
    }

    /// Shape refinement knows a slice whose limit is its start plus its sizes.
    fn moving_slice(&self, x: Expr<'a>, cuts: &[Cut<'a>]) -> Result<Expr<'a>> {
        let spans: Vec<Size> = cuts.iter().map(|cut| cut.span()).collect();
        let start = |cut: &Cut<'a>| match cut.start {
            Start::Known(start) => self.scalar(start),
            Start::Moving(start) => start.convert(DType::I64),
        };
        let starts: Vec<Expr> = cuts.iter().map(start).collect();
        if let Some(sizes) = shape_of(&spans).to_static() {
            return Ok(x.dynamic_slice(&starts, sizes));
        }
        let starts = self.b.stack(&starts, 0);
        self.real_slice(x, [starts, starts + self.vector(&spans)?, starts.full_like(1)], &spans)
    }

    fn real_slice(
        &self,
        x: Expr<'a>,
        bounds: [Expr<'a>; 3],
        dims: &[Size<'a>],
    ) -> Result<Expr<'a>> {
        let ty = self.result_type(x.ty(), dims)?;
        self.sized(x.op::<ops::RealDynamicSlice>(&bounds, |op| op.result(ty)), dims)
    }
}
