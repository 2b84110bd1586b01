//! Runs parts of a model. The crate above this one has the back ends.

use tenfold_ir::func::Function;
use tenfold_ir::{Attributes, Module, Result, Tensor, Value, error};

use crate::{Port, Signature};

/// Gives a signature's outputs for its inputs, both in their order. Floats stand for quantized
/// elements.
pub type Call = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>>;

/// Prepares the only signature of a module of `tfl` ops.
pub type Loader<'a> = &'a dyn Fn(Module) -> Result<Call>;

/// The inputs of one call, in the order of the function's arguments.
#[derive(Debug, Clone)]
pub struct Sample {
    pub inputs: Vec<Tensor>,
    /// Where it comes from, in words.
    pub place: String,
}

impl Sample {
    /// Up to `most` of `all`, evenly spread.
    pub fn spread(all: &[Sample], most: usize) -> Vec<&Sample> {
        all.iter().step_by(all.len().div_ceil(most).max(1)).collect()
    }

    /// Adds to `error` which call it came from.
    pub fn blame(&self, error: tenfold_ir::Error) -> tenfold_ir::Error {
        error.note(format!("with the calibration data in {}", self.place))
    }
}

/// A call of `function` that gives `outputs`, in place of what it returns.
pub(super) fn load(
    loader: Loader,
    mut module: Module,
    function: Function,
    outputs: &[Value],
) -> Result<Call> {
    let body = function.body(&module);
    let (body, end) = body
        .and_then(|body| Some((body, module.last_op(body)?)))
        .ok_or_else(|| error!("the function has no body"))?;
    module.set_operands(end, outputs);
    function.update_type(&mut module);
    let root = module.root();
    *module.attributes_mut(root) = Attributes::new();
    let ports = |count: usize| Port::in_order((0..count).map(|place| place.to_string()));
    let (inputs, outputs) = (ports(module.arguments(body).len()), ports(outputs.len()));
    let function = function.name(&module).into();
    Signature { key: "main".into(), function, inputs, outputs }.add_to(&mut module);
    loader(module)
}
