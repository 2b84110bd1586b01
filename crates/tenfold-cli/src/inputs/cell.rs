//! Single values in text files, which state no type.

use tenfold_ir::{DType, Result, Scalar, Tensor, error};

use super::Target;
use super::convert::fits;

/// The number, `nan`, `inf`, `true` or `false` that `text` spells.
pub(super) fn number(text: &str) -> Option<Scalar> {
    let text = text.trim();
    let truth = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word));
    let integer = || {
        text.parse()
            .ok()
            .map(Scalar::Int)
            .filter(|value| !value.is_zero() || !text.starts_with('-'))
    };
    truth
        .map(|truth| Scalar::Bool(truth == 1))
        .or_else(integer)
        .or_else(|| text.parse().ok().map(Scalar::Float))
}

/// Collects the elements of an input.
pub(super) struct Cells<'a> {
    target: &'a Target<'a>,
    numbers: Vec<Scalar>,
    strings: Vec<Vec<u8>>,
}

impl<'a> Cells<'a> {
    pub fn new(target: &'a Target) -> Cells<'a> {
        Cells { target, numbers: Vec::new(), strings: Vec::new() }
    }

    /// Adds the element that `text` spells. `place` says where it stands.
    pub fn push(&mut self, text: &str, place: impl FnOnce() -> String) -> Result<()> {
        let dtype = self.target.dtype;
        match number(text).filter(|&value| dtype != DType::String && fits(value, dtype)) {
            Some(value) => self.numbers.push(value),
            None if dtype == DType::String => self.strings.push(text.into()),
            None => {
                let found =
                    if text.trim().is_empty() { "nothing".into() } else { format!("'{text:.40}'") };
                let error = self.refuse(&found, &place());
                let has_comma = number(&text.replace(',', ".")).is_some() && text.contains(',');
                return Err(if has_comma {
                    error.help("write numbers with a decimal point and no grouping")
                } else {
                    error
                });
            }
        }
        Ok(())
    }

    /// Adds an element of a string input.
    pub fn push_bytes(&mut self, bytes: Vec<u8>) {
        self.strings.push(bytes);
    }

    pub fn refuse(&self, found: &str, place: &str) -> tenfold_ir::Error {
        let Target { name, dtype, .. } = self.target;
        error!("the input '{name}' needs {dtype} values, but found {found} at {place}")
    }

    pub fn finish(self, dims: &[usize]) -> Result<Tensor> {
        let flat = match self.target.dtype {
            DType::String => Tensor::from_strings(&[self.strings.len()], self.strings)?,
            dtype => {
                Tensor::from_fn(dtype, &[self.numbers.len()], |position| self.numbers[position])?
            }
        };
        Ok(flat.reshape(dims)?)
    }
}
