//! The CPU back end: turns a function of static StableHLO into a flat list of kernel calls over
//! one arena.
//!
//! | stage | module |
//! |---|---|
//! | dropping rows that no result needs | `narrow` |
//! | input products out of recurrent loops | `hoist` |
//! | StableHLO to nodes and strided views | `translate` |
//! | matching softmax, attention, activations and padding as nodes are added | `graph` |
//! | epilogues and fused loops | `optimize`, `fused` |
//! | packing weights once for all plans | `weights` |
//! | kernel calls, their buffers, and running them | `steps`, `plan` |

mod fused;
mod graph;
mod hoist;
pub mod interrupt;
mod narrow;
mod optimize;
mod plan;
mod steps;
mod translate;
mod view;
mod weights;

use std::sync::Arc;

pub use plan::{Plan, StepTime};
use tenfold_ir::func::Function;
use tenfold_ir::{Module, Result};
use tenfold_kernels::{Context, Isa, ThreadPool};

/// What the plans of one model share: threads, packed weights and working memory.
#[derive(Clone)]
pub struct Engine {
    context: Context,
    weights: Arc<weights::Cache>,
    spare: Arc<plan::SpareMemory>,
}

impl Engine {
    /// With no count given, there is a thread for each CPU that the process may use.
    pub fn new(threads: Option<usize>) -> Engine {
        Engine::with_isa(threads, Isa::detect())
    }

    /// As [`Engine::new`], on an instruction set that this CPU has.
    pub fn with_isa(threads: Option<usize>, isa: Isa) -> Engine {
        let context = Context::new(isa, Arc::new(ThreadPool::new(threads.unwrap_or(0))));
        Engine { context, weights: Arc::default(), spare: Arc::default() }
    }

    pub fn threads(&self) -> usize {
        self.context.threads()
    }

    /// The threads, for work outside a plan.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Plans a function of a verified module. Nothing is folded: every op runs when the plan does.
    pub fn compile(&self, module: Module, function: Function) -> Result<Plan> {
        interrupt::never(|| self.plan(module, function))
    }

    fn plan(&self, mut module: Module, function: Function) -> Result<Plan> {
        narrow::unused_rows(&mut module)?;
        hoist::input_products(&mut module)?;
        let (mut graph, results) = translate::function(self.context.isa(), &module, function)?;
        optimize::run(self, &mut graph, &results)?;
        let arguments = function.argument_types(&module);
        Plan::new(self, graph, results, arguments, &Arc::new(module))
    }
}
