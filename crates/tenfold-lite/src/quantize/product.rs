//! Convolutions and fully connected ops whose weights are constant.

use std::borrow::Cow;

use tenfold_ir::{Builder, DType, Module, Op, Result, Tensor, Value, error};
use tenfold_quant::{Affine, Distribution, Filter, Rounded, Rounding, Width, transposed};

use super::edit::{contents, element, literal};
use super::kernels::{channels, is_float, name};
use crate::is_absent;

/// The operand that holds the weights, in every product.
pub(super) const WEIGHTS: usize = 1;
/// The least that a sum is multiplied by. Kernels refuse much less.
const LEAST_MULTIPLIER: f32 = 1.0 / (1 << 28) as f32;

pub(super) struct Product {
    pub op: Op,
    pub input_place: usize,
    pub input: Value,
    pub output: Value,
    pub is_depthwise: bool,
    /// Whether other ops use the same weights.
    pub is_shared: bool,
    is_transposed: bool,
    bias_place: usize,
    bias: Option<Tensor>,
    weights: Tensor,
}

/// Weights in the order of a [`Filter`].
pub(super) struct Rows<'a> {
    weights: Cow<'a, [f32]>,
    window: [usize; 2],
    inputs: usize,
}

impl Rows<'_> {
    pub fn filter(&self) -> Filter<'_> {
        Filter { weights: &self.weights, window: self.window, inputs: self.inputs }
    }
}

impl Product {
    /// `op`, if it is a product of floats whose weights and bias are constants that fit each other.
    pub fn of(module: &Module, op: Op) -> Option<Product> {
        let name = name(module, op);
        let (input_place, bias_place, rank) = match name {
            "conv_2d" | "depthwise_conv_2d" => (0, 2, 4),
            "transpose_conv" => (2, 3, 4),
            "fully_connected" => (0, 2, 2),
            _ => return None,
        };
        let (operands, &[output]) = (module.operands(op), module.results(op)) else { return None };
        let floats = |value| contents(module, value).ok().filter(|_| is_float(module, value));
        let bias = match operands.get(bias_place).filter(|&&bias| !is_absent(module.ty(bias))) {
            Some(&bias) => Some(floats(bias)?),
            None => None,
        };
        let product = Product {
            op,
            input_place,
            input: *operands.get(input_place).filter(|&&input| is_float(module, input))?,
            output,
            is_depthwise: name == "depthwise_conv_2d",
            is_shared: module.uses(operands[WEIGHTS]).len() > 1,
            is_transposed: name == "transpose_conv",
            bias_place,
            bias,
            weights: floats(operands[WEIGHTS]).filter(|it| it.rank() == rank && !it.is_empty())?,
        };
        let is_one_filter = !product.is_depthwise || product.weights.shape()[0] == 1;
        let has_fitting_bias = product.bias.iter().all(|bias| bias.len() == product.outputs());
        (is_one_filter && has_fitting_bias).then_some(product)
    }

    /// The axis of the weights that runs along the outputs.
    fn axis(&self) -> usize {
        if self.is_depthwise { 3 } else { 0 }
    }

    pub fn outputs(&self) -> usize {
        self.weights.shape()[self.axis()]
    }

    pub fn weight_count(&self) -> usize {
        self.weights.len()
    }

    /// The input's channels, if each weight meets just one of them, in one group or a group each.
    pub fn plain_channels(&self, module: &Module) -> Option<usize> {
        channels(module, self.input).filter(|size| self.weights.shape().last() == Some(size))
    }

    pub fn rows(&self) -> Rows<'_> {
        let weights = self.weights.words::<f32>();
        match *self.weights.shape() {
            [_, height, width, outputs] if self.is_depthwise => Rows {
                weights: transposed(&weights, outputs).into(),
                window: [height, width],
                inputs: 1,
            },
            [_, height, width, inputs] => Rows { weights, window: [height, width], inputs },
            _ => Rows { weights, window: [1, 1], inputs: self.weights.shape()[1] },
        }
    }

    /// A tensor like the weights, from the order of a [`Filter`].
    fn in_own_order<T: tenfold_tensor::Element>(&self, rows: Vec<T>) -> Result<Tensor> {
        let taps = rows.len() / self.outputs();
        let values = if self.is_depthwise { transposed(&rows, taps) } else { rows };
        Ok(Tensor::from_vec(self.weights.shape(), values)?)
    }

    fn biases(&self) -> Vec<f32> {
        self.bias.as_ref().map_or_else(|| vec![0.0; self.outputs()], |bias| bias.words().into())
    }

    fn set_bias(&self, b: &Builder, bias: Value) {
        let mut operands = b.module().operands(self.op).to_vec();
        operands.resize(self.bias_place, bias);
        operands.push(bias);
        b.module_mut().set_operands(self.op, &operands);
    }

    pub fn set_weights(&self, b: &Builder, weights: Value) {
        b.module_mut().set_operand(self.op, WEIGHTS, weights);
    }

    /// Multiplies each output by a factor, and undoes one of each input. A list may be empty.
    pub fn rescale(&self, b: &Builder, outputs: &[f32], inputs: &[f32]) -> Result<()> {
        let weights = self.in_own_order(self.rows().filter().rescaled(outputs, inputs))?;
        self.set_weights(b, literal(b, weights)?);
        if self.bias.is_some() && !outputs.is_empty() {
            let biases = self.biases().into_iter().zip(outputs).map(|(bias, by)| bias * by);
            self.set_bias(b, literal(b, Tensor::vector(biases.collect()))?);
        }
        Ok(())
    }

    /// The weights in 8 bits, suited to the `input` that calibration saw.
    fn round(&self, input: Option<&Distribution>, known: Rounding) -> Result<Rounded> {
        let rows = self.rows();
        let mut filter = rows.filter();
        let faults = filter.first_fault().into_iter().chain(self.biases());
        if let Some(fault) = faults.into_iter().find(|x| !x.is_finite()) {
            return Err(error!("has {fault} among its weights, which cannot be quantized"));
        }
        if self.is_transposed {
            // Its taps go to different outputs, so their errors do not add up.
            filter = Filter::matrix(filter.weights, filter.taps() * filter.inputs);
        }
        let is_aligned = |input: &&Distribution| {
            let is_dense = self.weights.rank() == 2;
            let groups = input.channels() / filter.inputs;
            !self.is_transposed
                && groups * filter.inputs == input.channels()
                && if is_dense { groups == 1 } else { self.outputs().is_multiple_of(groups) }
        };
        let input = input.filter(is_aligned);
        let means = input.map(Distribution::means).unwrap_or_default();
        // Shared weights must come out the same for every use, to be stored once.
        let variances = input.filter(|_| !self.is_shared).map(Distribution::variances);
        let variances = variances.unwrap_or_default();
        Ok(filter.round(&Rounding { means: &means, variances: &variances, ..known }))
    }

    /// The weights in 16 bits, unless one is too large for them.
    pub fn halved(&self) -> Option<Tensor> {
        let length = self.weights.len() / self.outputs();
        self.in_own_order(tenfold_quant::halved(&self.rows().weights, Some(length))?).ok()
    }

    /// The quantized constant for `rounded`.
    pub fn constant(&self, b: &Builder, rounded: Rounded) -> Result<Value> {
        let element = element(DType::I8, &rounded.scales, 0, self.axis());
        crate::constant(b, self.in_own_order(rounded.stored)?, element)
    }

    /// Makes the weights and the bias integers, for an input and an output of these types.
    pub fn quantize(
        &self,
        b: &Builder,
        [from, to]: [Affine; 2],
        (input, drifts): (Option<&Distribution>, &[f32]),
    ) -> Result<()> {
        // A sum needs room beside its bias.
        let room = if from.width == Width::Bits8 { 2_f32.powi(30) } else { 2_f32.powi(46) };
        let least = |bias: f32| (bias.abs() / room).max(to.scale * LEAST_MULTIPLIER) / from.scale;
        let least_scales = &Vec::from_iter(self.biases().into_iter().map(least));
        let rounded =
            self.round(input, Rounding { least_scales, drifts, ..Rounding::default() })?;
        let steps: Vec<f32> = rounded.scales.iter().map(|scale| scale * from.scale).collect();
        let biases = self.corrected_biases(&rounded).into_iter().zip(&steps);
        let biases = biases.map(|(bias, &step)| (f64::from(bias) / f64::from(step)).round());
        let biases = match from.width {
            Width::Bits8 => Tensor::vector(biases.map(|bias| bias as i32).collect()),
            Width::Bits16 => Tensor::vector(biases.map(|bias| bias as i64).collect()),
        };
        let element = element(biases.dtype(), &steps, 0, 0);
        self.set_bias(b, crate::constant(b, biases, element)?);
        self.set_weights(b, self.constant(b, rounded)?);
        Ok(())
    }

    /// Rounds the weights, and gives the op the bias that suits them.
    pub fn round_with_float_bias(
        &self,
        b: &Builder,
        input: Option<&Distribution>,
    ) -> Result<Rounded> {
        let rounded = self.round(input, Rounding::default())?;
        if input.is_some() {
            self.set_bias(b, literal(b, Tensor::vector(self.corrected_biases(&rounded)))?);
        }
        Ok(rounded)
    }

    /// Gives the op the floats that its rounded weights stand for.
    pub fn round_in_floats(&self, b: &Builder, input: Option<&Distribution>) -> Result<()> {
        let rounded = self.round_with_float_bias(b, input)?;
        let rows = rounded.stored.chunks(self.weights.len() / self.outputs()).zip(&rounded.scales);
        let weights = rows.flat_map(|(row, scale)| row.iter().map(move |&x| f32::from(x) * scale));
        self.set_weights(b, literal(b, self.in_own_order(weights.collect())?)?);
        Ok(())
    }

    fn corrected_biases(&self, rounded: &Rounded) -> Vec<f32> {
        self.biases().into_iter().zip(&rounded.shifts).map(|(bias, shift)| bias - shift).collect()
    }
}
