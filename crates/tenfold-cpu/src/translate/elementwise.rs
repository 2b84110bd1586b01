//! Elementwise ops.

use tenfold_hlo::attributes::{ComparisonDirection, ComparisonType};
use tenfold_kernels::vector::{BinaryOp, UnaryOp};
use tenfold_tensor::DType;

use super::Plain;
use crate::graph::{BitOp, Comparison, Graph, LibmOp, ScalarOp};
use crate::view::View;

pub(super) fn translate(graph: &mut Graph, name: &str, op: &Plain) -> Option<View> {
    let (inputs, dtype) = (op.inputs, op.dtype);
    // Bounds and predicates may be scalars.
    let spread =
        |view: &View| if view.rank() == 0 { view.broadcast(&op.dims, []) } else { view.clone() };
    match name {
        "stablehlo.convert" => graph.narrow(&inputs[0], dtype),
        "stablehlo.select" => graph.map(
            ScalarOp::Select,
            &[spread(&inputs[0]), inputs[1].clone(), inputs[2].clone()],
            dtype,
        ),
        "stablehlo.clamp" => {
            let raised = graph.map(
                ScalarOp::Binary(BinaryOp::Max),
                &[inputs[1].clone(), spread(&inputs[0])],
                dtype,
            )?;
            graph.map(ScalarOp::Binary(BinaryOp::Min), &[raised, spread(&inputs[2])], dtype)
        }
        "stablehlo.not" => {
            let ones = graph.splat(dtype, &op.dims, -1);
            graph.map(ScalarOp::Bits(BitOp::Xor), &[inputs[0].clone(), ones], dtype)
        }
        "stablehlo.compare" if op.attribute("compare_type") != Some(ComparisonType::TotalOrder) => {
            let (order, [left, right]) = match op.attribute("comparison_direction")? {
                ComparisonDirection::Eq => (Comparison::Equal, [0, 1]),
                ComparisonDirection::Ne => (Comparison::NotEqual, [0, 1]),
                ComparisonDirection::Lt => (Comparison::Less, [0, 1]),
                ComparisonDirection::Le => (Comparison::LessOrEqual, [0, 1]),
                ComparisonDirection::Gt => (Comparison::Less, [1, 0]),
                ComparisonDirection::Ge => (Comparison::LessOrEqual, [1, 0]),
            };
            graph.map(
                ScalarOp::Compare(order),
                &[inputs[left].clone(), inputs[right].clone()],
                dtype,
            )
        }
        _ => graph.map(scalar_op(name, dtype)?, inputs, dtype),
    }
}

/// What the op `name` does to single elements of type `dtype`.
pub(super) fn scalar_op(name: &str, dtype: DType) -> Option<ScalarOp> {
    use ScalarOp::{Binary, Bits, Libm, Unary};
    let is_bool = dtype == DType::Bool;
    Some(match name.strip_prefix("stablehlo.").unwrap_or(name) {
        "add" | "maximum" if is_bool => Bits(BitOp::Or),
        "multiply" | "minimum" if is_bool => Bits(BitOp::And),
        "add" => Binary(BinaryOp::Add),
        "subtract" => Binary(BinaryOp::Sub),
        "multiply" => Binary(BinaryOp::Mul),
        "divide" => Binary(BinaryOp::Div),
        "maximum" => Binary(BinaryOp::Max),
        "minimum" => Binary(BinaryOp::Min),
        "remainder" => ScalarOp::Remainder,
        "and" => Bits(BitOp::And),
        "or" => Bits(BitOp::Or),
        "xor" => Bits(BitOp::Xor),
        "shift_left" => Bits(BitOp::ShiftLeft),
        "shift_right_logical" => Bits(BitOp::ShiftRightLogical),
        "shift_right_arithmetic" => Bits(BitOp::ShiftRightArithmetic),
        "negate" => Unary(UnaryOp::Neg),
        "abs" => Unary(UnaryOp::Abs),
        "sqrt" => Unary(UnaryOp::Sqrt),
        "rsqrt" => Unary(UnaryOp::Rsqrt),
        "exponential" => Unary(UnaryOp::Exp),
        "log" => Unary(UnaryOp::Log),
        "tanh" => Unary(UnaryOp::Tanh),
        "logistic" => Unary(UnaryOp::Logistic),
        "floor" => Unary(UnaryOp::Floor),
        "ceil" => Unary(UnaryOp::Ceil),
        "round_nearest_even" => Unary(UnaryOp::RoundEven),
        "sine" => Unary(UnaryOp::Sin),
        "cosine" => Unary(UnaryOp::Cos),
        "chlo.erf" => Unary(UnaryOp::Erf),
        "chlo.erfc" => Unary(UnaryOp::Erfc),
        "power" => Libm(LibmOp::Power),
        "log_plus_one" => Libm(LibmOp::LogPlusOne),
        "exponential_minus_one" => Libm(LibmOp::ExpMinusOne),
        _ => return None,
    })
}
