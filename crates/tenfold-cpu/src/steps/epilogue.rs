//! What a product's kernel does to each result before storing it.

use std::fmt;
use std::sync::Arc;

use tenfold_kernels::{Activation, Residual};

use super::matrix;
use crate::graph::{Fused, Node};
use crate::plan::{Operands, Source};

pub struct Epilogue {
    bias: Option<Arc<[f32]>>,
    /// With its row stride.
    residual: Option<(Source, usize)>,
    activation: Activation,
}

impl Epilogue {
    pub fn new(node: &Node, fused: &Fused) -> Epilogue {
        let residual = fused
            .residual
            .map(|at| ((&node.inputs[at]).into(), matrix(&[], &node.inputs[at].axes).row_stride));
        Epilogue { bias: fused.bias.clone(), residual, activation: fused.activation }
    }

    pub fn bind<'a>(&'a self, operands: &Operands<'a>) -> tenfold_kernels::Epilogue<'a> {
        let residual = self
            .residual
            .map(|(source, row_stride)| Residual { data: operands.elements(source), row_stride });
        tenfold_kernels::Epilogue {
            bias: self.bias.as_deref(),
            residual,
            activation: self.activation,
        }
    }
}

/// Writes each part after a plus sign.
impl fmt::Display for Epilogue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.bias.is_some() { " + bias" } else { "" })?;
        f.write_str(if self.residual.is_some() { " + residual" } else { "" })?;
        match self.activation {
            Activation::None => Ok(()),
            Activation::Clamp { .. } => f.write_str(" + clamp"),
            other => f.write_str(&format!(" + {other:?}").to_lowercase()),
        }
    }
}
