//! What a caller can choose about quantization.

use std::fmt;
use std::str::FromStr;

use tenfold_ir::{DType, Result, bail, ensure};
use tenfold_quant::Width;

/// The calls of each signature on which a model is checked, and on which each layer is judged.
pub(super) const FEW_CALLS: usize = 8;
/// The same for holding a model to its largest error.
const MANY_CALLS: usize = 256;

/// What becomes smaller. It is read from, and written as, its name in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Weights have 8 bits, and products quantize their inputs as they run.
    Dynamic,
    /// Weights are floats of 16 bits.
    Float16,
    /// Weights and activations have 8 bits.
    Int8,
    /// Weights have 8 bits, and activations 16.
    Int16x8,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Mode, String> {
        let mut modes = [Mode::Dynamic, Mode::Float16, Mode::Int8, Mode::Int16x8].into_iter();
        let found = modes.find(|mode| mode.to_string() == text);
        found.ok_or_else(|| "expected dynamic, float16, int8 or int16x8".into())
    }
}

impl Mode {
    /// The integers of activations, unless they stay floats.
    pub(super) fn width(self) -> Option<Width> {
        match self {
            Mode::Dynamic | Mode::Float16 => None,
            Mode::Int8 => Some(Width::Bits8),
            Mode::Int16x8 => Some(Width::Bits16),
        }
    }
}

/// How a tensor's range follows from what calibration saw.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Ranges {
    /// From the least value to the greatest.
    MinMax,
    /// It ends at this percentile, and at 100 less this one.
    Percentile(f64),
    /// The one for which rounding and clipping together err the least. This is the default.
    LeastError,
}

impl FromStr for Ranges {
    type Err = String;

    fn from_str(text: &str) -> Result<Ranges, String> {
        let percentile = text.strip_prefix("percentile=").and_then(|number| number.parse().ok());
        match (text, percentile) {
            ("min-max", _) => Ok(Ranges::MinMax),
            ("least-error", _) => Ok(Ranges::LeastError),
            ("percentile", _) => Ok(Ranges::Percentile(99.99)),
            (_, Some(number)) => Ok(Ranges::Percentile(number)),
            _ => Err("expected min-max, least-error, percentile or percentile=P".into()),
        }
    }
}

/// The elements of a model's float inputs and outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ends {
    pub inputs: DType,
    pub outputs: DType,
}

impl Ends {
    pub(super) const FLOAT: Ends = Ends { inputs: DType::F32, outputs: DType::F32 };

    pub fn are_floats(self) -> bool {
        self == Ends::FLOAT
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub mode: Mode,
    pub ranges: Ranges,
    pub ends: Ends,
    /// Whether ops may stay in floats, although the inputs and outputs are integers.
    pub allows_float_ops: bool,
    /// Names of layers or ops that stay in floats. A `*` at the end stands for any text.
    pub kept: Vec<String>,
    /// Whether to rank the layers by the error that they add.
    pub ranks_layers: bool,
    /// The [error](super::Tally::error) that the worst layers stay in floats to keep within.
    pub max_error: Option<f64>,
    /// Whether the result is for StableHLO, where only products have integers.
    pub is_for_stablehlo: bool,
}

impl Settings {
    pub fn new(mode: Mode) -> Settings {
        Settings {
            mode,
            ranges: Ranges::LeastError,
            ends: Ends::FLOAT,
            allows_float_ops: false,
            kept: Vec::new(),
            ranks_layers: false,
            max_error: None,
            is_for_stablehlo: false,
        }
    }

    /// Fails if the choices make no sense together.
    pub fn validate(&self) -> Result<()> {
        for ty in [self.ends.inputs, self.ends.outputs] {
            let needed = match ty {
                DType::F32 => continue,
                DType::I8 | DType::U8 => Mode::Int8,
                DType::I16 => Mode::Int16x8,
                _ => bail!("inputs and outputs can be float32, int8, uint8 or int16, but not {ty}"),
            };
            let mode = self.mode;
            ensure!(mode == needed, "inputs or outputs of {ty} need the mode {needed}, not {mode}");
            ensure!(
                !self.is_for_stablehlo,
                "inputs and outputs of {ty} are for .tflite files only"
            );
        }
        let is_sound = self.max_error.is_none_or(|error| error > 0.0 && error.is_finite());
        ensure!(is_sound, "the largest error must be a number above 0");
        if let Ranges::Percentile(number) = self.ranges {
            let is_sound = number > 50.0 && number <= 100.0;
            ensure!(is_sound, "a percentile must be above 50 and up to 100, but got {number}");
        }
        Ok(())
    }

    /// Whether activations have integers, and so need ranges.
    pub fn has_ranges(&self) -> bool {
        self.mode.width().is_some()
    }

    /// On how many calls of each signature the model's error is measured.
    pub fn checked_calls(&self) -> usize {
        if self.max_error.is_some() { MANY_CALLS } else { FEW_CALLS }
    }

    /// Whether every op should have integers.
    pub(super) fn is_strict(&self) -> bool {
        let Ends { inputs, outputs } = self.ends;
        inputs != DType::F32
            && outputs != DType::F32
            && self.kept.is_empty()
            && !self.allows_float_ops
            && self.max_error.is_none()
    }
}
