//! Converts numbers to an input's element type, where nothing is lost but a float's last digits.

use tenfold_ir::{DType, Result, Scalar, Tensor, error};
use tenfold_tensor::Class;

use super::Target;

/// Converts an array from a file that states its type.
pub(super) fn to_dtype(array: &Tensor, target: &Target) -> Result<Tensor> {
    let (from, to) = (array.dtype(), target.dtype);
    if from == to {
        return Ok(array.clone());
    }
    let wrong_type = error!(
        "the input '{}' has the wrong element type: expected {to}, but found {from}",
        target.name
    );
    let is_convertible = match (from.class(), to.class()) {
        (Class::String, _) | (_, Class::String) => false,
        (Class::Float, to) => matches!(to, Class::Float | Class::Complex),
        (Class::Complex, to) => to == Class::Complex,
        _ => true,
    };
    if !is_convertible {
        return Err(wrong_type);
    }
    let is_kept = |value: Scalar| match value {
        Scalar::Int(value) => Scalar::Int(value).convert(to).to_i128() == value,
        other => fits(other, to),
    };
    if let Some(position) = array.scalars().position(|value| !is_kept(value)) {
        let value = array.take(&[], |_| position)?;
        return Err(
            wrong_type.note(format!("element {position} is {value}, which {to} cannot hold"))
        );
    }
    Ok(array.cast(to)?)
}

/// Whether `dtype` holds `value`: exactly if it is an integer type, and else without overflow.
pub(super) fn fits(value: Scalar, dtype: DType) -> bool {
    let is_finite = |value: Scalar| value.to_complex().is_finite();
    match (dtype.integer_range(), value) {
        (Some(_), Scalar::Float(value)) if value.fract() != 0.0 => false,
        (Some((min, max)), _) => (min..=max).contains(&value.to_i128()),
        (None, _) => is_finite(value.convert(dtype)) == is_finite(value),
    }
}
