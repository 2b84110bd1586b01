//! The `quant` dialect's casts.

use tenfold_ir::text::Piece::{Conversion, Dictionary, Operand};
use tenfold_ir::text::Syntax;
use tenfold_ir::{DType, Result, Tensor, Type, Types, ensure, family};

use super::with_element;
use crate::interpreter::{Data, Known, Run, single};
use crate::rules::{NEVER_FOLD, Rules, Style, one, op};

family![QuantizeCast, DequantizeCast, StorageCast];

pub(super) const SYNTAX: Syntax = Syntax {
    ops: &[&[("qcast dcast scast", &[Operand, Dictionary, Conversion("to")])]],
    ..Syntax::GENERIC
};

op! {
    /// The quantized numbers nearest to floats.
    Pure "quant.qcast" QuantizeCast(input: Any) -> result
}

op! {
    /// The floats that quantized numbers stand for.
    Pure "quant.dcast" DequantizeCast(input: Any) -> result
}

op! {
    /// The integers that quantized numbers are stored as, or the other way round.
    Pure "quant.scast" StorageCast(input: Any) -> result
}

fn stands_for(quantized: &Type, real: &Type) -> bool {
    quantized.quantized().is_some_and(|quantized| real.dtype() == Some(quantized.expressed))
}

fn is_stored_as(quantized: &Type, plain: &Type) -> bool {
    let bits = plain.dtype().filter(|dtype| dtype.is_integer()).map(DType::bits);
    quantized.quantized().is_some_and(|quantized| bits == Some(quantized.storage.bits()))
}

macro_rules! cast {
    ($view:ident, $style:ident, |$from:ident, $to:ident| $is_allowed:expr) => {
        impl Rules for $view {
            const STYLE: Style = Style::$style;

            fn infer(&self) -> Result<Types> {
                let ($from, $to) = (&self.input.ty, self.declared.one()?);
                ensure!($is_allowed, "cannot turn {} into {}", $from.element(), $to.element());
                one(with_element($from, $to.element().clone()))
            }

            fn evaluate(&self, _: &Run) -> Result<Data> {
                let input: Tensor = self.input.data()?;
                single(input.cast(self.declared.data()?.0)?)
            }

            fn cost(&self) -> usize {
                NEVER_FOLD
            }
        }
    };
}

// The interpreter dequantizes the operands of a numeric op, and quantizes its results.
cast!(QuantizeCast, Numeric, |from, to| stands_for(to, from));
cast!(DequantizeCast, Numeric, |from, to| stands_for(from, to));
cast!(StorageCast, Raw, |from, to| is_stored_as(from, to) || is_stored_as(to, from));
