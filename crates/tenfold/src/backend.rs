//! Turns static StableHLO into something that runs.

use tenfold_ir::func::Function;
use tenfold_ir::{Module, Result, Tensor, error};

use crate::{Backend, Options};

/// What all plans of one model share.
pub(crate) enum Engine {
    Cpu(tenfold_cpu::Engine),
    Reference,
}

/// A program for one set of input shapes.
pub(crate) enum Plan {
    Cpu(tenfold_cpu::Plan),
    Reference(Module, Function),
}

impl Engine {
    pub fn new(options: &Options) -> Engine {
        match options.backend {
            Backend::Cpu => Engine::Cpu(tenfold_cpu::Engine::new(options.threads)),
            Backend::Reference => Engine::Reference,
        }
    }

    pub fn threads(&self) -> usize {
        match self {
            Engine::Cpu(engine) => engine.threads(),
            Engine::Reference => 1,
        }
    }

    pub fn compile(&self, module: Module, function: Function) -> Result<Plan> {
        match self {
            Engine::Cpu(engine) => engine.compile(module, function).map(Plan::Cpu),
            Engine::Reference => Ok(Plan::Reference(module, function)),
        }
    }
}

impl Plan {
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match self {
            Plan::Cpu(plan) => plan.run(inputs),
            Plan::Reference(module, function) => {
                tenfold_hlo::interpreter::run(module, *function, inputs)
            }
        }
    }

    pub fn profile(&self, inputs: &[Tensor]) -> Result<Vec<tenfold_cpu::StepTime>> {
        match self {
            Plan::Cpu(plan) => plan.profile(inputs),
            Plan::Reference(..) => Err(error!("only the CPU back end has steps to time")),
        }
    }
}
