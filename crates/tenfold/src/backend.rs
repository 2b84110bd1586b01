//! Turns static StableHLO into something that runs.

use std::ops::Range;

use tenfold_ir::func::Function;
use tenfold_ir::{Module, Result, Tensor, bail};
use tenfold_tf::runtime::{self, StepTime};

use crate::{Backend, Options};

/// What all plans of one model share.
pub(crate) enum Engine {
    Cpu(tenfold_cpu::Engine),
    Reference,
}

/// A program for one set of input shapes.
enum Plan {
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
}

impl runtime::Backend for Engine {
    fn compile(&self, module: Module, function: Function) -> Result<Box<dyn runtime::Plan>> {
        Ok(Box::new(match self {
            Engine::Cpu(engine) => Plan::Cpu(engine.compile(module, function)?),
            Engine::Reference => Plan::Reference(module, function),
        }))
    }

    fn parallel_ranges(&self, items: usize, nanos: usize, body: &(dyn Fn(Range<usize>) + Sync)) {
        match self {
            Engine::Cpu(engine) => {
                engine.context().parallel_ranges(items, nanos, &|range, _| body(range));
            }
            Engine::Reference => body(0..items),
        }
    }
}

impl runtime::Plan for Plan {
    fn run(&self, inputs: &mut [Tensor]) -> Result<Vec<Tensor>> {
        match self {
            Plan::Cpu(plan) => plan.run_in_place(inputs),
            Plan::Reference(module, function) => {
                tenfold_hlo::interpreter::run(module, *function, inputs)
            }
        }
    }

    fn profile(&self, inputs: &[Tensor]) -> Result<Vec<StepTime>> {
        let Plan::Cpu(plan) = self else { bail!("only the CPU back end has steps to time") };
        let step = |tenfold_cpu::StepTime { kernel, location, flops, time }| StepTime {
            kernel,
            location,
            flops,
            time,
        };
        Ok(plan.profile(inputs)?.into_iter().map(step).collect())
    }
}
