//! Prints tensors for people: nested brackets, with the middle of long axes left out.

use std::fmt;

use crate::{DType, Scalar, Tensor};

/// Tensors with more elements than this are abbreviated.
const SHOWN_WHOLE: usize = 64;
/// How many entries are kept at each end of an abbreviated axis.
const EDGE: usize = 3;

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() { f.write_str("[]") } else { write_axis(self, 0, 0, f) }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} {self}", self.dtype(), self.shape())
    }
}

fn write_axis(
    tensor: &Tensor,
    axis: usize,
    outer: usize,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let Some(&size) = tensor.shape().get(axis) else {
        return write_element(tensor, outer, f);
    };
    let abbreviate = tensor.len() > SHOWN_WHOLE && size > 2 * EDGE;
    let (head, tail) = if abbreviate { (EDGE, size - EDGE) } else { (size, size) };
    f.write_str("[")?;
    for index in (0..head).chain(tail..size) {
        if index > 0 {
            f.write_str(if index == tail { ", ..., " } else { ", " })?;
        }
        write_axis(tensor, axis + 1, outer * size + index, f)?;
    }
    f.write_str("]")
}

fn write_element(tensor: &Tensor, position: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if let Ok(strings) = tensor.as_strings() {
        return write!(f, "{:?}", String::from_utf8_lossy(&strings[position]));
    }
    match (tensor.at(position), tensor.dtype()) {
        (Scalar::Bool(value), _) => write!(f, "{value}"),
        (Scalar::Int(value), _) => write!(f, "{value}"),
        (Scalar::Float(value), DType::F64) => write!(f, "{value:?}"),
        (Scalar::Float(value), _) => write!(f, "{:?}", value as f32),
        (Scalar::Complex(value), DType::C128) => write!(f, "{:?}{:+?}j", value.re, value.im),
        (Scalar::Complex(value), _) => write!(f, "{:?}{:+?}j", value.re as f32, value.im as f32),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_axes_are_abbreviated() {
        assert_eq!(
            Tensor::from_vec(&[2, 1], vec![0.1_f32, 2.0]).unwrap().to_string(),
            "[[0.1], [2.0]]"
        );
        assert_eq!(Tensor::vector((0..100).collect()).to_string(), "[0, 1, 2, ..., 97, 98, 99]");
    }
}
