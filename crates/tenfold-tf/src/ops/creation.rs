//! Making tensors from sizes and scalars.

use tenfold_ir::Scalar;

use super::offset::Offset;
use super::operands::depends_on_data;
use super::prelude::*;

family![Fill, ZerosLike, OnesLike, Range, LinSpace, OneHot];

op! {
    /// A tensor of the shape `dims` with `value` everywhere.
    Pure "tf.Fill" Fill(dims: Index, value: Tensor) -> output
}

impl Rules for Fill {
    fn verify(&self) -> Result<()> {
        self.value.expect_one_element("value")
    }

    fn infer(&self) -> Result<Type> {
        self.value.with_shape(self.dims.to_shape("dims")?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.value).reshape([0; 0]).broadcast_to(self.declared.sizes()?))
    }
}

macro_rules! constants_like {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident = $value:literal;)*) => {$(
        op! { $(#[doc = $doc])* Pure $name $view(x: Tensor) -> y }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                Ok(self.x.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                Ok(b.full(self.x.dtype()?, self.declared.sizes()?, $value))
            }
        }
    )*};
}

constants_like! {
    /// Zeros, in the type and shape of `x`.
    "tf.ZerosLike" ZerosLike = 0;
    /// Ones, in the type and shape of `x`.
    "tf.OnesLike" OnesLike = 1;
}

op! {
    /// The numbers from `start`, in steps of `delta`, that come before `limit`.
    Pure "tf.Range" Range(start: (T & Real), limit: T, delta: T) -> output
}

impl Range {
    /// The number of steps that cover `span`, which is `limit - start`.
    fn count(&self, span: Scalar, delta: Scalar) -> Result<usize> {
        let (distance, step) = (span.to_f64(), delta.to_f64());
        let arrives = step != 0.0 && distance / step >= 0.0;
        ensure!(arrives, "cannot go a distance of {distance} in steps of {step}");
        Ok(match (span, delta) {
            (Scalar::Int(span), Scalar::Int(delta)) => {
                span.unsigned_abs().div_ceil(delta.unsigned_abs()) as usize
            }
            _ => {
                Scalar::Float(distance / step).convert(self.start.dtype()?).to_f64().ceil() as usize
            }
        })
    }

    fn constant_span(&self) -> Option<Scalar> {
        match (scalar(&self.start)?, scalar(&self.limit)?) {
            (Scalar::Int(start), Scalar::Int(limit)) => Some(Scalar::Int(limit - start)),
            (start, limit) => {
                Some(Scalar::Float(limit.to_f64() - start.to_f64()).convert(self.start.ty.dtype()?))
            }
        }
    }
}

fn scalar(operand: &Operand) -> Option<Scalar> {
    operand.constant.as_ref()?.splat()
}

impl Rules for Range {
    fn verify(&self) -> Result<()> {
        self.start.expect_one_element("start")?;
        self.limit.expect_one_element("limit")?;
        self.delta.expect_one_element("delta")
    }

    fn infer(&self) -> Result<Type> {
        let known = self.constant_span().zip(scalar(&self.delta));
        self.start.with_dims([known.map(|(span, delta)| self.count(span, delta)).transpose()?])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let dtype = self.start.dtype()?;
        let moving_span = || {
            let [start, limit] = [&self.start, &self.limit].map(|bound| Offset::of(b, bound, 0));
            start.distance_to(limit).filter(|_| dtype.is_integer()).map(Scalar::from)
        };
        let known = self.constant_span().or_else(moving_span).zip(scalar(&self.delta));
        let (span, delta) = known.ok_or_else(|| depends_on_data("a length that"))?;
        let steps = b.iota(dtype, [self.count(span, delta)?], 0);
        Ok(b.expr(&self.start).flatten() + steps * delta)
    }
}

op! {
    /// `num` evenly spaced numbers from `start` to `stop`, both included.
    Pure "tf.LinSpace" LinSpace(start: (T & Float), stop: T, num: Index) -> output
}

impl Rules for LinSpace {
    fn verify(&self) -> Result<()> {
        self.start.expect_rank("start", 0)?;
        self.stop.expect_rank("stop", 0)?;
        self.num.expect_rank("num", 0)?;
        let num = self.num.int().unwrap_or(1);
        ensure!(num > 0, "needs 'num' to be positive, but got {num}");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        self.start.with_shape(if self.num.int().is_some() {
            self.num.to_shape("num")?
        } else {
            Shape::of_rank(1)
        })
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (start, stop) = (b.expr(&self.start), b.expr(&self.stop));
        let gaps = self.declared.sizes()?[0] - 1;
        if gaps == 0 {
            return Ok(start.flatten());
        }
        let before_stop = start + b.iota(start.dtype(), [gaps], 0) * ((stop - start) / gaps);
        Ok(b.concatenate(&[before_stop, stop.flatten()], 0))
    }
}

op! {
    /// Adds an axis of size `depth`, with `on_value` at each index and `off_value` elsewhere.
    Pure "tf.OneHot" OneHot(indices: Int, depth: Index, on_value: T, off_value: T)
        { axis: i64 = -1 } -> output
}

impl Rules for OneHot {
    fn verify(&self) -> Result<()> {
        ensure!(self.axis >= -1, "needs 'axis' to be -1 or more, but got {}", self.axis);
        self.depth.expect_rank("depth", 0)?;
        self.on_value.expect_rank("on_value", 0)?;
        self.off_value.expect_rank("off_value", 0)
    }

    fn infer(&self) -> Result<Type> {
        let depth = self.depth.int().map(|depth| to_size("depth", depth)).transpose()?;
        let Some(dims) = self.indices.dims() else { return self.on_value.unranked() };
        let (before, after) = dims.split_at(resolve_axis(self.axis, dims.len() + 1)?);
        self.on_value.with_dims([before, &[depth.into()], after].concat())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let indices = b.expr(&self.indices).expand_dims(self.axis);
        let indices =
            if indices.dtype().bits() < 32 { indices.convert(DType::I32) } else { indices };
        let is_hot = indices.eq(b.iota(indices.dtype(), self.declared.sizes()?, self.axis));
        Ok(is_hot.select(b.expr(&self.on_value), b.expr(&self.off_value)))
    }
}

gradients! { |op, g|
    Fill(_, value) => ((), g.sum_all().reshape_like(value));
}
