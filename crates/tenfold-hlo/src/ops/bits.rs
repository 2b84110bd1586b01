//! Logic and bit manipulation. A shift by the width or more moves every bit out.

use tenfold_ir::{DType, family};

use super::formula::{elementwise, is_all, repeated, without_neutral};

family![
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRightArithmetic,
    ShiftRightLogical,
    Popcnt,
    CountLeadingZeros,
];

elementwise! {
    /// The bits set in both operands.
    "stablehlo.and" And(lhs, rhs): Bool | Signed | Unsigned {
        int: |[a, b], _| a & b,
        simplify: |operands, _| {
            let all_ones = if operands[0].ty.dtype()? == DType::Bool { 1 } else { -1 };
            let zero = operands.iter().find(|operand| is_all(operand, 0));
            let zero = zero.map(|zero| zero.value);
            repeated(operands).or(without_neutral(operands, all_ones)).or(zero)
        },
    }

    /// The bits set in either operand.
    "stablehlo.or" Or(lhs, rhs): Bool | Signed | Unsigned {
        int: |[a, b], _| a | b,
        simplify: |operands, _| {
            let all_ones = if operands[0].ty.dtype()? == DType::Bool { 1 } else { -1 };
            let full = operands.iter().find(|operand| is_all(operand, all_ones));
            repeated(operands).or(without_neutral(operands, 0)).or(full.map(|full| full.value))
        },
    }

    /// The bits set in exactly one operand.
    "stablehlo.xor" Xor(lhs, rhs): Bool | Signed | Unsigned {
        int: |[a, b], _| a ^ b,
        simplify: |operands, _| without_neutral(operands, 0),
    }

    /// Flips every bit.
    "stablehlo.not" Not(operand): Bool | Signed | Unsigned {
        int: |[x], dtype| unsigned(!x, dtype),
        simplify: |[x], b| Some(b.producer::<Not>(x.value)?.operand.value),
    }

    /// Shifts towards the high bits.
    "stablehlo.shift_left" ShiftLeft(lhs, rhs): Signed | Unsigned {
        int: |[x, by], dtype| x << distance(by, dtype),
    }

    /// Shifts towards the low bits, repeating the highest.
    "stablehlo.shift_right_arithmetic" ShiftRightArithmetic(lhs, rhs): Signed | Unsigned {
        int: |[x, by], dtype| {
            let unused = 128 - dtype.bits();
            (x << unused >> unused) >> distance(by, dtype)
        },
    }

    /// Shifts towards the low bits, filling with zeros.
    "stablehlo.shift_right_logical" ShiftRightLogical(lhs, rhs): Signed | Unsigned {
        int: |[x, by], dtype| unsigned(x, dtype) >> distance(by, dtype),
    }

    /// The number of bits that are set.
    "stablehlo.popcnt" Popcnt(operand): Signed | Unsigned {
        int: |[x], dtype| unsigned(x, dtype).count_ones().into(),
    }

    /// The number of zeros above the highest bit that is set.
    "stablehlo.count_leading_zeros" CountLeadingZeros(operand): Signed | Unsigned {
        int: |[x], dtype| (unsigned(x, dtype).leading_zeros() + dtype.bits() - 128).into(),
    }
}

fn unsigned(x: i128, dtype: DType) -> i128 {
    x & ((1 << dtype.bits()) - 1)
}

fn distance(by: i128, dtype: DType) -> i128 {
    unsigned(by, dtype).min(dtype.bits().into())
}
