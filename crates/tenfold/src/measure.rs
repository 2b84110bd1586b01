//! What `tenfold bench` looks at: steps, threads and memory.

pub use tenfold_cpu::Memory;
pub use tenfold_kernels::{Isa, Span, limits};
pub use tenfold_tf::runtime::StepTime;

use crate::backend::Engine;
use crate::{Model, Result, Signature, Tensor};

/// Runs `signature` once, and gives each run of a step, in order. No variable changes.
pub fn profile(signature: &Signature, inputs: &[(String, Tensor)]) -> Result<Vec<StepTime>> {
    signature.profile(inputs.iter().map(|(name, tensor)| (name, tensor)))
}

/// As [`profile`], and what each thread did in the steps that used several.
pub fn trace(
    signature: &Signature,
    inputs: &[(String, Tensor)],
) -> Result<(Vec<StepTime>, Vec<Span>)> {
    let (steps, spans) = match signature.engine() {
        Engine::Cpu(engine) => engine.context().pool().record(|| profile(signature, inputs)),
        _ => (profile(signature, inputs), Vec::new()),
    };
    Ok((steps?, spans))
}

/// What the model holds between calls, besides its files.
pub fn memory(model: &Model) -> Memory {
    match model.engine() {
        Engine::Cpu(engine) => engine.memory(),
        _ => Memory::default(),
    }
}

/// The instruction set of the model's kernels.
pub fn isa(model: &Model) -> Isa {
    match model.engine() {
        Engine::Cpu(engine) => engine.context().isa(),
        _ => Isa::detect(),
    }
}

/// The size of the weights that a signature reads, as they are in the model's files.
pub fn weight_bytes(signature: &Signature) -> Result<u64> {
    Ok(signature.program()?.census.parameter_bytes)
}
