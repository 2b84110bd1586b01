//! What a signature says about one input or output.

use std::fmt;

use tenfold_ir::{Quantized, Tensor, Type};
use tenfold_tf::formats::Port;

use crate::DType;

/// The name, element type and shape of an input or output. It prints as `float32 [?, 28, 28, 1]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TensorSpec {
    pub(crate) name: String,
    /// For a named port of an MLIR function, its name by position, such as `arg0`.
    pub(crate) alias: Option<String>,
    pub(crate) ty: Type,
    pub(crate) default: Option<Tensor>,
    /// Whether an input may have other sizes than these, as in TensorFlow Lite.
    pub(crate) is_resizable: bool,
    /// What the integers stand for, if `ty` has only those that store them.
    pub(crate) quantized: Option<Quantized>,
}

impl TensorSpec {
    pub(crate) fn new(name: impl Into<String>, ty: Type) -> TensorSpec {
        TensorSpec {
            name: name.into(),
            alias: None,
            ty,
            default: None,
            is_resizable: false,
            quantized: None,
        }
    }

    pub(crate) fn of_port(Port { name, ty, default }: Port) -> TensorSpec {
        TensorSpec { name, alias: None, ty, default, is_resizable: false, quantized: None }
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.alias.as_deref() == Some(name)
    }

    /// The name to give an input under, or to find an output under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type; `None` if no [`Tensor`](crate::Tensor) can hold it, or if it depends on
    /// an unsupported op. Quantized elements have the type of the integers that store them.
    pub fn dtype(&self) -> Option<DType> {
        self.ty.storage().map(DType)
    }

    /// The size of each axis, `None` where it varies; or `None` if even the rank does.
    pub fn shape(&self) -> Option<Vec<Option<usize>>> {
        Some(self.ty.shape().dims()?.iter().map(|dim| dim.get()).collect())
    }

    /// The scale and zero point of quantized elements, if one pair serves them all. Each element
    /// stands for `(stored - zero_point) * scale`.
    pub fn quantization(&self) -> Option<(f32, i64)> {
        let quantized = self.quantized.as_ref().or(self.ty.quantized())?;
        match (&quantized.scales[..], &quantized.zero_points[..]) {
            ([scale], [zero_point]) => Some((scale.get() as f32, *zero_point)),
            _ => None,
        }
    }

    /// Whether this is an input that may be left out.
    pub fn is_optional(&self) -> bool {
        self.default.is_some()
    }
}

impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = self.ty.element().to_string();
        let other = || element.trim_start_matches("!tf_type.").to_string();
        let element = self.dtype().map_or_else(other, |dtype| dtype.to_string());
        write!(f, "{element} {}", self.ty.shape())?;
        match self.quantization() {
            Some((scale, zero_point)) => write!(f, ", scale {scale}, zero point {zero_point}"),
            None => Ok(()),
        }
    }
}
