//! Uniformly quantized element types.

use std::fmt;

use crate::{DType, FloatBits};

/// Integers that stand for `(stored - zero_point) * scale`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Quantized {
    pub storage: DType,
    /// The smallest and largest stored value.
    pub range: (i64, i64),
    pub expressed: DType,
    /// The axis that has a scale and zero point for each index; `None` if one serves all.
    pub axis: Option<usize>,
    pub scales: Vec<FloatBits>,
    pub zero_points: Vec<i64>,
}

impl fmt::Display for Quantized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.storage.is_signed() { 'i' } else { 'u' };
        write!(f, "!quant.uniform<{sign}{}", self.storage.bits())?;
        let (min, max) = self.range;
        if self.storage.integer_range() != Some((min.into(), max.into())) {
            write!(f, "<{min}:{max}>")?;
        }
        write!(f, ":{}", self.expressed.name())?;
        match self.axis {
            Some(axis) => write!(f, ":{axis}, {{")?,
            None => f.write_str(", ")?,
        }
        for (index, (scale, &zero_point)) in self.scales.iter().zip(&self.zero_points).enumerate() {
            // MLIR's float literals need a decimal point.
            let scale = format!("{:e}", scale.get());
            let scale = if scale.contains('.') { scale } else { scale.replace('e', ".0e") };
            write!(f, "{}{scale}", if index > 0 { "," } else { "" })?;
            if zero_point != 0 {
                write!(f, ":{zero_point}")?;
            }
        }
        f.write_str(if self.axis.is_some() { "}>" } else { ">" })
    }
}
