//! What a caller chooses about quantization, and what it is told.

use tenfold_lite::quantize::{Layer, Mode, Ranges, Settings};

use super::{Calibration, Calls, Target};
use crate::error::Blame;
use crate::{DType, ErrorKind, Model, Result};

/// How a [`Conversion`](crate::Conversion) quantizes a model.
///
/// ```
/// use tenfold::{Calibration, Conversion, DType, Model, Quantization, QuantizationMode, Target, Tensor};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
/// let model = Model::load("examples/digits/saved_model")?;
///
/// // Eight images of vertical strokes.
/// let pixels = (0..8 * 28 * 28).map(|at| if at % 28 / 2 == 3 + at / 784 { 255.0_f32 } else { 0.0 });
/// let images = Tensor::from_vec(&[8, 28, 28, 1], pixels.collect())?;
///
/// let int8 = Quantization::new(QuantizationMode::Int8)
///     .calibration(Calibration::examples([("image", images)]))
///     .input_type(DType::U8);
/// let converted = model.convert(&Conversion::to(Target::TfLite).quantize(int8))?;
/// assert!(converted.quantization().unwrap().errors.iter().all(|output| output.error < 0.2));
/// # Ok::<(), tenfold::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Quantization {
    settings: Settings,
    data: Vec<Calibration>,
    pub(super) checks: bool,
}

impl Quantization {
    /// With floats for inputs and outputs. The modes with integer activations need
    /// [calibration](Quantization::calibration), or a model with fake quantization.
    pub fn new(mode: Mode) -> Quantization {
        Quantization { settings: Settings::new(mode), data: Vec::new(), checks: true }
    }

    /// Adds typical inputs.
    pub fn calibration(mut self, data: Calibration) -> Quantization {
        self.data.push(data);
        self
    }

    /// How each tensor's range follows from the calibration data.
    pub fn ranges(mut self, ranges: Ranges) -> Quantization {
        self.settings.ranges = ranges;
        self
    }

    /// The type of the inputs that were floats: `I8` or `U8` with 8-bit activations, or `I16` with
    /// 16-bit ones. If the outputs are integers too, no op may stay in floats.
    pub fn input_type(mut self, dtype: DType) -> Quantization {
        self.settings.ends.inputs = dtype.0;
        self
    }

    /// As [`Quantization::input_type`], for the outputs.
    pub fn output_type(mut self, dtype: DType) -> Quantization {
        self.settings.ends.outputs = dtype.0;
        self
    }

    /// Whether ops may stay in floats between integer inputs and outputs.
    pub fn allow_float_ops(mut self, allows_float_ops: bool) -> Quantization {
        self.settings.allows_float_ops = allows_float_ops;
        self
    }

    /// Leaves the layers in floats that have this name, or this op, such as `tfl.softmax`. A `*` at
    /// the end stands for any text.
    pub fn keep_float(mut self, layers: impl Into<String>) -> Quantization {
        self.settings.kept.push(layers.into());
        self
    }

    /// Whether to [rank the layers](QuantizationReport::layers), which runs a model for each.
    pub fn rank_layers(mut self, ranks_layers: bool) -> Quantization {
        self.settings.ranks_layers = ranks_layers;
        self
    }

    /// Leaves the worst layers in floats, until no output's [error](OutputError::error) on the
    /// calibration data is above this.
    pub fn max_error(mut self, error: f64) -> Quantization {
        self.settings.max_error = Some(error);
        self
    }

    /// Whether to measure the [errors](QuantizationReport::errors), which is the default.
    pub fn check(self, checks: bool) -> Quantization {
        Quantization { checks, ..self }
    }

    pub(super) fn settings(&self, target: Target) -> Settings {
        Settings { is_for_stablehlo: target != Target::TfLite, ..self.settings.clone() }
    }

    /// The calls of each signature of `model` that is given any.
    pub(super) fn calls(&self, model: &Model) -> Result<Vec<Calls>> {
        for name in self.data.iter().filter_map(|data| data.signature.as_ref()) {
            model.signature(name)?;
        }
        let mut all = Vec::new();
        for signature in model.signatures() {
            let mut calls = Calls::new(signature);
            for data in &self.data {
                data.add_to(&mut calls, signature).blame(ErrorKind::Input)?;
            }
            all.extend(Some(calls).filter(|calls| !calls.samples().is_empty()));
        }
        Ok(all)
    }
}

/// How quantization went.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct QuantizationReport {
    /// For each output, how far the new file is from its source on the calibration data.
    pub errors: Vec<OutputError>,
    /// The layers, the worst first, if they were ranked.
    pub layers: Vec<Layer>,
    /// The ops of a `.tflite` file that compute on floats, in a mode with integer activations.
    pub float_ops: Vec<String>,
}

/// How far an output of a quantized model is from that of its source.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct OutputError {
    /// The name of the signature.
    pub signature: String,
    /// The name of the output.
    pub output: String,
    /// The root mean square of the differences, over that of the source's values. For an output that
    /// is not of floats, the share of elements that differ.
    pub error: f64,
    /// The largest difference of two elements.
    pub largest_difference: f64,
    /// On how many calls it was measured.
    pub calls: usize,
}
