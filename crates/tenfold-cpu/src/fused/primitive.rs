//! Finds the tile primitive for an op and its element types. An op that has none here runs its
//! reference loop instead.

use half::{bf16, f16};
use tenfold_integer::{Elementwise, Kernels};
use tenfold_kernels::vector::{
    self, ActivationFn, BinaryFn, BinaryOp, Operands, ReduceOp, UnaryFn, UnaryOp,
};
use tenfold_kernels::{Activation, Isa};
use tenfold_tensor::DType;

use super::scalar_loops::{self as loops, LoadFn, SelectFn};
use crate::graph::{BitOp, Comparison, LibmOp, ScalarOp};

/// A function of tiles, under the contract of [`tenfold_kernels::vector`].
#[derive(Debug, Clone, Copy)]
pub enum Primitive {
    Unary(UnaryFn),
    Binary(BinaryFn),
    Activation(ActivationFn, Activation),
    Select(SelectFn),
    Integer(&'static Kernels, Elementwise),
    /// Copies a tile whose columns are this far apart.
    Load(LoadFn, usize),
}

macro_rules! unary {
    ($loop:ident, $f:expr) => {
        // SAFETY: the loop has the contract of the function that this becomes.
        Primitive::Unary(|rows, columns, a, from, result, to| unsafe {
            loops::$loop([rows, columns], (a, from), (result, to), $f)
        })
    };
}

macro_rules! binary {
    ($f:expr) => {
        // SAFETY: the loop has the contract of the function that this becomes.
        Primitive::Binary(|rows, columns, a, left, b, right, result, to| unsafe {
            loops::zip([rows, columns], [(a, left), (b, right)], (result, to), $f)
        })
    };
}

/// Evaluates `$body` with `$t` as the Rust type of `$dtype`, or returns `None` for other types.
macro_rules! with_type {
    ($dtype:expr, [$($variant:ident $rust:ty),*], $t:ident => $body:expr) => {
        match $dtype {
            $(DType::$variant => { type $t = $rust; $body })*
            _ => return None,
        }
    };
    ($dtype:expr, integers, $t:ident => $body:expr) => {
        with_type!($dtype, [I8 i8, U8 u8, I16 i16, I32 i32, U32 u32, I64 i64], $t => $body)
    };
    ($dtype:expr, numbers, $t:ident => $body:expr) => {
        with_type!($dtype, [I8 i8, U8 u8, I16 i16, I32 i32, U32 u32, I64 i64, F32 f32, F64 f64], $t => $body)
    };
}

impl Primitive {
    /// The primitive for `op` whose last operand is a `from`, and whose result is a `to`.
    pub fn find(isa: Isa, op: ScalarOp, from: DType, to: DType) -> Option<Primitive> {
        Some(match (op, from) {
            (ScalarOp::Unary(op), DType::F32) => Primitive::Unary(vector::unary(isa, op)),
            (ScalarOp::Binary(op), DType::F32) => {
                Primitive::Binary(vector::binary(isa, op, Operands::VectorVector))
            }
            (ScalarOp::Activation(activation), DType::F32) => {
                Primitive::Activation(vector::activation(isa), activation)
            }
            (ScalarOp::Integer(op), _) => Primitive::Integer(Kernels::best(isa), op),
            (ScalarOp::Libm(op), DType::F32) => libm_primitive(op),
            (ScalarOp::Binary(op), DType::F64) => double_arithmetic(op)?,
            (ScalarOp::Binary(op), _) => integer_arithmetic(op, from)?,
            (ScalarOp::Unary(UnaryOp::Neg), _) => {
                with_type!(from, integers, T => unary!(map, T::wrapping_neg))
            }
            (ScalarOp::Unary(UnaryOp::Abs), _) => {
                with_type!(from, [I32 i32, I64 i64], T => unary!(map, T::wrapping_abs))
            }
            (ScalarOp::Remainder, _) => {
                with_type!(from, integers, T => binary!(|a: T, b| if b == 0 { a } else { a.wrapping_rem(b) }))
            }
            (ScalarOp::Bits(op), _) => bit_primitive(op, from)?,
            (ScalarOp::Compare(order), _) => comparison(order, from)?,
            (ScalarOp::Convert, _) => conversion(from, to)?,
            (ScalarOp::Select, _) => Primitive::Select(match from.width() {
                1 => loops::select::<u8>,
                2 => loops::select::<u16>,
                4 => loops::select::<u32>,
                8 => loops::select::<u64>,
                _ => return None,
            }),
            _ => return None,
        })
    }

    /// The primitive that reduces each row. For booleans, the maximum is "any" and the minimum "all".
    pub fn reduction(isa: Isa, op: ReduceOp, dtype: DType) -> Option<Primitive> {
        Some(match (op, dtype) {
            (_, DType::F32) => Primitive::Unary(vector::reduce_rows(isa, op)),
            (ReduceOp::Sum, DType::F64) => unary!(fold, |a: f64, b| a + b),
            (ReduceOp::Sum, _) => with_type!(dtype, integers, T => unary!(fold, T::wrapping_add)),
            (ReduceOp::Max, _) => with_type!(as_byte(dtype), integers, T => unary!(fold, T::max)),
            (ReduceOp::Min, _) => with_type!(as_byte(dtype), integers, T => unary!(fold, T::min)),
        })
    }

    /// The primitive that copies elements of `width` bytes, at most 8, that are `across` apart.
    pub fn load(width: usize, across: usize) -> Primitive {
        let load: LoadFn = match width {
            1 => loops::load::<u8>,
            2 => loops::load::<u16>,
            4 => loops::load::<u32>,
            _ => loops::load::<u64>,
        };
        Primitive::Load(load, across)
    }
}

/// Booleans are stored as the bytes 0 and 1.
fn as_byte(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

fn libm_primitive(op: LibmOp) -> Primitive {
    match op {
        LibmOp::Power => binary!(libm::powf),
        LibmOp::LogPlusOne => unary!(map, libm::log1pf),
        LibmOp::ExpMinusOne => unary!(map, libm::expm1f),
    }
}

fn double_arithmetic(op: BinaryOp) -> Option<Primitive> {
    Some(match op {
        BinaryOp::Add => binary!(|a: f64, b| a + b),
        BinaryOp::Sub => binary!(|a: f64, b| a - b),
        BinaryOp::Mul => binary!(|a: f64, b| a * b),
        BinaryOp::Div => binary!(|a: f64, b| a / b),
        BinaryOp::Max | BinaryOp::Min => return None,
    })
}

/// In `f64` it is exact, and has a vector instruction.
#[inline(always)]
fn quotient(a: i32, b: i32) -> i32 {
    let divisor = if b == 0 || (a, b) == (i32::MIN, -1) { 1 } else { b };
    // SAFETY: with that divisor, the quotient is a number that fits.
    let quotient = unsafe { (f64::from(a) / f64::from(divisor)).to_int_unchecked() };
    if b == 0 { -1 } else { quotient }
}

fn integer_arithmetic(op: BinaryOp, dtype: DType) -> Option<Primitive> {
    if (op, dtype) == (BinaryOp::Div, DType::I32) {
        return Some(binary!(quotient));
    }
    Some(with_type!(dtype, integers, T => match op {
        BinaryOp::Add => binary!(T::wrapping_add),
        BinaryOp::Sub => binary!(T::wrapping_sub),
        BinaryOp::Mul => binary!(T::wrapping_mul),
        BinaryOp::Div => binary!(|a: T, b| if b == 0 { !0 } else { a.wrapping_div(b) }),
        BinaryOp::Max => binary!(T::max),
        BinaryOp::Min => binary!(T::min),
    }))
}

fn bit_primitive(op: BitOp, dtype: DType) -> Option<Primitive> {
    Some(with_type!(dtype, [Bool u8, U8 u8, I16 u16, I32 u32, U32 u32, I64 u64, U64 u64], T => {
        match op {
            BitOp::And => binary!(|a: T, b| a & b),
            BitOp::Or => binary!(|a: T, b| a | b),
            BitOp::Xor => binary!(|a: T, b| a ^ b),
            BitOp::ShiftLeft => binary!(|a: T, b| if b < T::BITS as T { a << b } else { 0 }),
            BitOp::ShiftRightLogical => binary!(|a: T, b| if b < T::BITS as T { a >> b } else { 0 }),
            BitOp::ShiftRightArithmetic => {
                binary!(|a: T, b| (a.cast_signed() >> b.min(T::BITS as T - 1)).cast_unsigned())
            }
        }
    }))
}

fn comparison(order: Comparison, dtype: DType) -> Option<Primitive> {
    Some(with_type!(as_byte(dtype), numbers, T => match order {
        Comparison::Equal => binary!(|a: T, b| a == b),
        Comparison::NotEqual => binary!(|a: T, b| a != b),
        Comparison::Less => binary!(|a: T, b| a < b),
        Comparison::LessOrEqual => binary!(|a: T, b| a <= b),
    }))
}

fn conversion(from: DType, to: DType) -> Option<Primitive> {
    Some(match (from, to) {
        (DType::F16, DType::F32) => unary!(map, f16::to_f32),
        (DType::F32, DType::F16) => unary!(map, f16::from_f32),
        (DType::BF16, DType::F32) => unary!(map, bf16::to_f32),
        (DType::F32, DType::BF16) => unary!(map, bf16::from_f32),
        (DType::I4, DType::I8) => unary!(map, |a: i8| a << 4 >> 4),
        (DType::I4, DType::I32) => unary!(map, |a: i8| i32::from(a << 4 >> 4)),
        (_, DType::Bool) => with_type!(from, numbers, T => unary!(map, |a: T| a != T::default())),
        _ => {
            with_type!(as_byte(from), numbers, T => with_type!(to, numbers, R => unary!(map, |a: T| a as R)))
        }
    })
}
