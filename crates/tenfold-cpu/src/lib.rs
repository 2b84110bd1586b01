//! The CPU back end: turns a function of static StableHLO into a flat list of kernel calls over
//! one arena.
//!
//! | stage | module |
//! |---|---|
//! | cutting a large batch into slices | `batch` |
//! | dropping rows that no result needs | `narrow` |
//! | input products out of recurrent loops | `hoist` |
//! | StableHLO to nodes and strided views | `translate` |
//! | matching softmax, attention, activations and padding as nodes are added | `graph` |
//! | epilogues and fused loops | `optimize`, `fused` |
//! | packing weights once for all plans | `weights`, `shelf` |
//! | kernel calls, their buffers, and running them | `steps`, `plan` |

mod batch;
mod fused;
mod graph;
mod hoist;
mod narrow;
mod optimize;
mod plan;
mod shelf;
mod steps;
mod translate;
mod view;
mod weights;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batch::Batch;
pub use plan::Plan;
pub use shelf::Shelf;
use tenfold_hlo::interrupt;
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

/// What an engine holds between calls.
#[derive(Debug, Clone, Copy, Default)]
pub struct Memory {
    pub packed_bytes: usize,
    /// The part of the packed weights that is mapped from the shelf.
    pub restored_bytes: usize,
    pub arena_bytes: usize,
}

impl Engine {
    /// With no count given, there is a thread for each CPU that the process may use.
    pub fn new(threads: Option<usize>) -> Engine {
        Engine::with_isa(threads, Isa::detect())
    }

    /// As [`Engine::new`], on an instruction set that this CPU has.
    pub fn with_isa(threads: Option<usize>, isa: Isa) -> Engine {
        Engine::on(Context::new(isa, Arc::new(ThreadPool::new(threads.unwrap_or(0)))), None)
    }

    /// On this context. It looks for packed weights on `shelf`, and leaves new ones there.
    pub fn on(context: Context, shelf: Option<Box<dyn Shelf>>) -> Engine {
        Engine { context, weights: Arc::new(weights::Cache::new(shelf)), spare: Arc::default() }
    }

    pub fn memory(&self) -> Memory {
        Memory { arena_bytes: self.spare.arena_bytes(), ..self.weights.memory() }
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
        self.compile_in_slices(module, function, |batch| batch::best_count(batch, &self.context))
    }

    /// As [`Engine::compile`], in `count` slices if the function has a batch that they divide.
    pub fn compile_sliced(&self, module: Module, function: Function, count: usize) -> Result<Plan> {
        self.compile_in_slices(module, function, |batch| batch.divides_into(count).then_some(count))
    }

    fn compile_in_slices(
        &self,
        module: Module,
        function: Function,
        count: impl FnOnce(&Batch) -> Option<usize>,
    ) -> Result<Plan> {
        interrupt::never(|| {
            if let Some(batch) = Batch::of(&module, function)
                && let Some(count) = count(&batch)
                && let slice = self.plan(batch.slice(count)?, function)?
                && let Some(plan) = slice.repeated(count, &module, function)
            {
                return Ok(plan);
            }
            self.plan(module, function)
        })
    }

    fn plan(&self, mut module: Module, function: Function) -> Result<Plan> {
        narrow::unused_rows(&mut module)?;
        hoist::input_products(&mut module)?;
        let (mut graph, results) = translate::function(self.context.isa(), &module, function)?;
        let unfused = plan::Unfused::of(&graph);
        optimize::run(self, &mut graph, &results)?;
        let arguments = function.argument_types(&module);
        Plan::new(self, graph, unfused, results, arguments, &Arc::new(module))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
