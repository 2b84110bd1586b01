//! The builtins with which a composition computes on quantized tensors.

use rustc_hash::FxHashMap;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    DType, Elements, Module, Name, Op, Quantized, Result, Tensor, Value, Values, bail, error,
};

use super::expand::Expander;
use super::ops;
use crate::term::Terms;

impl Expander<'_> {
    /// The results of a `tfr.quant_` op, if its operands tell them.
    pub fn quantization(
        &self,
        source: &Module,
        op: Op,
        operands: &[Value],
    ) -> Result<Option<Values>> {
        let results = if source.is::<ops::QuantActRange>(op) {
            self.activation_range(operands)
        } else if source.is::<ops::QuantParameters>(op) {
            self.tensor(operands[0]).map(|tensor| self.parameters(tensor))
        } else if source.is::<ops::QuantRawData>(op) {
            self.raw_data(operands[0])
        } else if source.is::<ops::QuantRescale>(op) {
            self.rescale(operands)
        } else {
            self.scale_factor(operands)
        };
        results.transpose()
    }

    fn activation_range(&self, operands: &[Value]) -> Option<Result<Values>> {
        let activation = self.attribute(operands[0])?;
        let (scale, zero) = (self.attribute(operands[1])?.to::<f64>()?, self.integer(operands[2])?);
        let bounds = match activation.to::<Name>().as_deref() {
            Some("NONE") => [None, None],
            Some("RELU") => [Some(0.0), None],
            Some("RELU6") => [Some(0.0), Some(6.0)],
            Some("RELU_N1_TO_1") => [Some(-1.0), Some(1.0)],
            _ => {
                let found = activation.describe();
                return Some(Err(error!(
                    "needs NONE, RELU, RELU6 or RELU_N1_TO_1, but got {found}"
                )));
            }
        };
        let quantize = |value: f64| ((value / scale).round() + zero as f64) as i8;
        let bounds = bounds.into_iter().zip([i8::MIN, i8::MAX]);
        let bounds = bounds.map(|(bound, limit)| i32::from(bound.map_or(limit, quantize)));
        Some(bounds.map(|bound| self.literal(Tensor::scalar(bound))).collect())
    }

    fn parameters(&self, tensor: Value) -> Result<Values> {
        let ty = self.b.ty(tensor);
        let Some(quantized) = self.quantized.get(&tensor).or(ty.quantized()) else {
            bail!("needs a quantized tensor, but got {ty}")
        };
        let shape = Vec::from_iter(quantized.axis.map(|_| quantized.scales.len()));
        let scales = quantized.scales.iter().map(|scale| scale.get() as f32).collect();
        let zeros = quantized.zero_points.iter().map(|&zero| zero as i32).collect();
        let both =
            [Tensor::from_vec::<f32>(&shape, scales)?, Tensor::from_vec::<i32>(&shape, zeros)?];
        both.into_iter().map(|tensor| self.literal(tensor)).collect()
    }

    /// [`store_as_integers`] has done the work.
    fn raw_data(&self, input: Value) -> Option<Result<Values>> {
        for &item in self.items(input).as_deref().unwrap_or(&[input]) {
            let ty = self.b.ty(self.tensor(item)?);
            if ty.quantized().is_some() {
                return Some(Err(error!("cannot reach the integers of a {ty} that other ops use")));
            }
        }
        Some(Ok([input][..].into()))
    }

    fn rescale(&self, operands: &[Value]) -> Option<Result<Values>> {
        let (input, scale) = (self.tensor(operands[0])?, self.tensor(operands[1])?);
        let zero = self.b.literal(Tensor::scalar(self.integer(operands[2])? as f32));
        let scaled = self.b.term(input).cast(DType::F32) * self.b.term(scale);
        let rounded = scaled.op::<crate::ops::Round>(&[], |op| op);
        let result = (rounded + zero).cast(DType::I32).finish();
        Some(result.and_then(|result| Ok([self.wrapped(result)?][..].into())))
    }

    fn scale_factor(&self, operands: &[Value]) -> Option<Result<Values>> {
        let output = self.attribute(operands[0])?.to::<f32>()?;
        let [input, filter] = self.items(operands[1])?[..] else {
            return Some(Err(error!("needs two scales, of an input and of a filter")));
        };
        let product = self.b.term(self.tensor(input)?) * self.b.term(self.tensor(filter)?);
        let factor = (product / self.b.literal(Tensor::scalar(output))).finish();
        Some(factor.and_then(|factor| Ok([self.wrapped(factor)?][..].into())))
    }
}

/// Gives the quantized values that only compositions see the type of their stored integers, and
/// tells what each stood for. The signature of a public function changes with them.
pub(super) fn store_as_integers(
    module: &mut Module,
    function: Function,
    is_composed: impl Fn(&Module, Op) -> bool,
) -> Result<FxHashMap<Value, Quantized>> {
    let is_public = module.is_public(function.0);
    let sees = |module: &Module, op| is_composed(module, op) || module.is::<ops::Cast>(op);
    let arguments = function.body(module).filter(|_| is_public).map(|body| module.arguments(body));
    let mut values = arguments.unwrap_or_default().to_vec();
    let makers = module.walk(function.0).into_iter();
    let makers = makers.filter(|&op| sees(module, op) || module.is::<crate::ops::Const>(op));
    values.extend(makers.flat_map(|op| module.results(op)));

    let mut found = FxHashMap::default();
    for value in values {
        let Some(quantized) = module.ty(value).quantized().cloned() else { continue };
        let is_seen = |op| sees(module, op) || (is_public && module.is::<func::Return>(op));
        if !module.uses(value).iter().all(|user| is_seen(user.op)) {
            continue;
        }
        let ty = module.ty(value).with_element(quantized.storage);
        if let Some((op, contents)) = module.defining_op(value).zip(module.constant(value).cloned())
        {
            let stored = contents.ty().with_element(quantized.storage);
            module
                .attributes_mut(op)
                .set("value", Elements::new(stored, contents.stored().clone())?);
        }
        module.set_type(value, ty);
        found.insert(value, quantized);
    }
    Ok(found)
}
