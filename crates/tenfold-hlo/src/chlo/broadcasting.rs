//! Elementwise ops whose operands are broadcast to one shape first.

use tenfold_ir::{Attribute, Values, attribute_enum, ensure, error, family};
use tenfold_ir::{Builder, DType, Declared, Dim, NewOp, Operand, Result, Shape, Types, Value};

use super::{functions, unknown_sizes};
use crate::rules::{Rules, one, op};
use crate::{Build, Expr, ops};

macro_rules! binary {
    ($($name:literal $view:ident $constraint:ident $plain:path $(=> $element:expr)?,)*) => {
        family![$($view,)* BroadcastCompare, BroadcastSelect];
        $(op! {
            /// Broadcasts its operands to one shape, and then applies the op of the same name.
            Pure $name $view(lhs: (T & $constraint), rhs: T)
                { broadcast_dimensions: Option<Vec<usize>> } -> result
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Types> {
                let shape = Broadcast::new(&[&self.lhs, &self.rhs], &self.broadcast_dimensions).shape()?;
                one(self.lhs.ty.with_shape(shape)$(.with_element($element(self.lhs.dtype()?)?))?)
            }

            fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
                let operands = [&self.lhs, &self.rhs];
                Broadcast::new(&operands, &self.broadcast_dimensions).build::<$plain>(b, |op| op)
            }
        })*
    };
}

binary! {
    "chlo.broadcast_add" BroadcastAdd Tensor ops::Add,
    "chlo.broadcast_and" BroadcastAnd Bits ops::And,
    "chlo.broadcast_atan2" BroadcastAtan2 Inexact ops::Atan2,
    "chlo.broadcast_complex" BroadcastComplex Float ops::Complex => complex_of,
    "chlo.broadcast_divide" BroadcastDivide Number ops::Divide,
    "chlo.broadcast_maximum" BroadcastMaximum Tensor ops::Maximum,
    "chlo.broadcast_minimum" BroadcastMinimum Tensor ops::Minimum,
    "chlo.broadcast_multiply" BroadcastMultiply Tensor ops::Multiply,
    "chlo.broadcast_next_after" BroadcastNextAfter Float functions::NextAfter,
    "chlo.broadcast_or" BroadcastOr Bits ops::Or,
    "chlo.broadcast_polygamma" BroadcastPolygamma Float functions::Polygamma,
    "chlo.broadcast_power" BroadcastPower Number ops::Power,
    "chlo.broadcast_remainder" BroadcastRemainder Number ops::Remainder,
    "chlo.broadcast_shift_left" BroadcastShiftLeft Int ops::ShiftLeft,
    "chlo.broadcast_shift_right_arithmetic" BroadcastShiftRightArithmetic Int ops::ShiftRightArithmetic,
    "chlo.broadcast_shift_right_logical" BroadcastShiftRightLogical Int ops::ShiftRightLogical,
    "chlo.broadcast_subtract" BroadcastSubtract Number ops::Subtract,
    "chlo.broadcast_xor" BroadcastXor Bits ops::Xor,
    "chlo.broadcast_zeta" BroadcastZeta Float functions::Zeta,
}

fn complex_of(part: DType) -> Result<DType> {
    let complex = [DType::C64, DType::C128].into_iter().find(|complex| complex.real() == part);
    complex.ok_or_else(|| error!("needs parts of type float32 or float64, but got {part}"))
}

attribute_enum! {
    /// What a comparison asks.
    pub Direction "chlo.comparison_direction" {
        Eq = "EQ", Ne = "NE", Ge = "GE", Gt = "GT", Le = "LE", Lt = "LT",
    }
}

attribute_enum! {
    /// Which order a comparison uses.
    pub Order "chlo.comparison_type" {
        NoType = "NOTYPE", Float = "FLOAT", Total = "TOTALORDER", Signed = "SIGNED",
        Unsigned = "UNSIGNED",
    }
}

op! {
    /// Broadcasts its operands to one shape, and then compares them.
    Pure "chlo.broadcast_compare" BroadcastCompare(lhs: T, rhs: T) {
        broadcast_dimensions: Option<Vec<usize>>,
        comparison_direction: Direction,
        compare_type: Option<Order>,
    } -> result
}

impl Rules for BroadcastCompare {
    fn infer(&self) -> Result<Types> {
        let shape = Broadcast::new(&[&self.lhs, &self.rhs], &self.broadcast_dimensions).shape()?;
        one(tenfold_ir::Type::tensor(shape, DType::Bool))
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let direction = self.comparison_direction.name();
        let direction = Attribute::enum_case("stablehlo.comparison_direction", direction);
        let order = self.compare_type.map(Order::name);
        let order = order.map(|order| Attribute::enum_case("stablehlo.comparison_type", order));
        Broadcast::new(&[&self.lhs, &self.rhs], &self.broadcast_dimensions)
            .build::<ops::Compare>(b, |op| {
                op.attribute("comparison_direction", direction).attribute("compare_type", order)
            })
    }
}

op! {
    /// Broadcasts its operands to one shape, and then selects between two of them.
    Pure "chlo.broadcast_select" BroadcastSelect(pred: Bool, on_true: T, on_false: T) -> result
}

impl Rules for BroadcastSelect {
    fn infer(&self) -> Result<Types> {
        let shape = Broadcast::new(&[&self.pred, &self.on_true, &self.on_false], &None).shape()?;
        one(self.on_true.ty.with_shape(shape))
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let operands = [&self.pred, &self.on_true, &self.on_false];
        Broadcast::new(&operands, &None).build::<ops::Select>(b, |op| op)
    }
}

struct Broadcast<'a> {
    operands: &'a [&'a Operand],
    /// Where the axes of an operand of lower rank go. By default they are the last ones.
    placed: Option<&'a [usize]>,
    rank: Option<usize>,
}

impl<'a> Broadcast<'a> {
    fn new(operands: &'a [&'a Operand], placed: &'a Option<Vec<usize>>) -> Broadcast<'a> {
        let rank = operands.iter().try_fold(0, |rank, operand| Some(operand.rank()?.max(rank)));
        Broadcast { operands, placed: placed.as_deref(), rank }
    }

    /// The axes of the result that those of `operand` become.
    fn axes(&self, operand: &Operand) -> Result<Vec<usize>> {
        let (Some(own), Some(rank)) = (operand.rank(), self.rank) else {
            return Err(error!("needs operands of known rank"));
        };
        let Some(placed) = self.placed.filter(|_| 0 < own && own < rank) else {
            return Ok((rank - own..rank).collect());
        };
        let is_valid =
            |(index, axis): (usize, &usize)| *axis < rank && !placed[..index].contains(axis);
        ensure!(
            placed.len() == own && placed.iter().enumerate().all(is_valid),
            "needs {own} different axes below {rank} in 'broadcast_dimensions', but got {placed:?}"
        );
        Ok(placed.to_vec())
    }

    fn shape(&self) -> Result<Shape> {
        let Some(rank) = self.rank else { return Ok(Shape::UNRANKED) };
        self.operands.iter().try_fold(Shape::SCALAR, |shape, operand| {
            let mut dims = vec![Dim::from(1); rank];
            for (own, axis) in self.axes(operand)?.into_iter().enumerate() {
                dims[axis] = operand.dim(own);
            }
            shape.broadcast(&dims[..].into())
        })
    }

    /// Builds a `T` on the broadcast operands.
    fn build<T: Declared>(
        &self,
        b: &Builder,
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> Result<Option<Values>> {
        let shape = self.shape()?;
        let is_static = self.operands.iter().all(|operand| operand.shape().is_static());
        let sizes = if is_static { Vec::new() } else { self.sizes(b)? };
        let broadcast = |operand: &&Operand| -> Result<Value> {
            let (x, axes) = (b.expr(*operand), self.axes(operand)?);
            match shape.to_static().filter(|_| is_static) {
                Some(_) if *operand.shape() == shape => x,
                Some(dims) => x.broadcast_in_dim(dims, axes),
                None => unknown_sizes::broadcast(x, &sizes, &shape, axes),
            }
            .finish()
        };
        let operands = self.operands.iter().map(broadcast).collect::<Result<Values>>()?;
        b.build(describe(NewOp::new::<T>(&operands))).map(Some)
    }

    /// The result's sizes, computed at run time.
    fn sizes<'b>(&self, b: &'b Builder) -> Result<Vec<Expr<'b>>> {
        let mut sizes = vec![b.scalar(DType::I32, 1); self.rank.unwrap_or(0)];
        for &operand in self.operands {
            for (own, axis) in
                unknown_sizes::sizes(b.expr(operand)).into_iter().zip(self.axes(operand)?)
            {
                sizes[axis] = own.eq(1).select(sizes[axis], own);
            }
        }
        Ok(sizes)
    }
}
