//! Runs TensorFlow and StableHLO models, without TensorFlow.
//!
//! ```
//! use tenfold::{Model, Tensor};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let model = Model::load("examples/digits/saved_model")?;
//!
//! // A vertical stroke, in a batch of one image.
//! let pixels = (0..28 * 28).map(|at| if (13..16).contains(&(at % 28)) { 255.0_f32 } else { 0.0 });
//! let image = Tensor::from_vec(&[1, 28, 28, 1], pixels.collect())?;
//!
//! let outputs = model.run([("image", &image)])?;
//! assert_eq!(outputs["digit"].as_slice::<i64>()?, [1]);
//! # Ok::<(), tenfold::Error>(())
//! ```
//!
//! A [`Model`] has one or more [`Signature`]s. The first call with new input shapes compiles a
//! plan for them; later calls reuse it. Any number of threads may call one model at once.

#![warn(missing_docs)]

mod backend;
mod cache;
mod cancellation;
mod composite;
mod conversion;
mod error;
mod export;
mod flops;
mod formats;
mod gradient;
mod inputs;
#[doc(hidden)]
pub mod internal;
mod measure;
mod model;
mod numpy;
mod options;
mod outputs;
mod report;
mod serving;
mod session;
mod signature;
mod spec;
mod startup;
mod tensor;
#[cfg(test)]
mod tests;
mod to_lite;
mod training;
mod tune;
mod variables;

pub use cancellation::Cancellation;
pub use composite::{RaggedTensor, SparseTensor};
pub use conversion::{
    Calibration, Conversion, Converted, OutputError, Quantization, QuantizationReport, Target,
};
pub use error::{Error, ErrorKind, Result};
pub use export::SizeChoice;
pub use formats::Format;
pub use gradient::Gradient;
pub use model::Model;
pub use options::{Backend, Options};
pub use outputs::Outputs;
pub use report::{LeftOutOp, Report, UnsupportedOp};
pub use signature::Signature;
pub use spec::TensorSpec;
pub use tenfold_lite::quantize::{Layer as LayerError, Mode as QuantizationMode, Ranges};
pub use tenfold_tensor::{Complex32, Complex64, bf16, f16};
pub use tensor::{DType, Element, Tensor};
pub use training::{Loss, Metrics, Optimizer, Trainer, Training};
