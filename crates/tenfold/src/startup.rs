//! What stands between loading a program and calling it: the check on its file ops, and the
//! initialiser that fills the model's tables.

use std::sync::{Arc, LazyLock, OnceLock};

use tenfold_ir::Result;
use tenfold_tf::formats::Imported;
use tenfold_tf::host::Files;

use crate::backend::Engine;
use crate::formats::Program;
use crate::report;
use crate::variables::Store;

type Loader = Box<dyn FnOnce() -> Result<Program> + Send>;

/// It is imported and run when the first signature that uses a table needs it, once for all.
pub(crate) struct Initializer {
    program: LazyLock<Result<Program>, Loader>,
    outcome: OnceLock<Result<()>>,
}

impl Initializer {
    pub fn new(import: impl FnOnce() -> Result<Imported> + Send + 'static) -> Arc<Initializer> {
        let load = || {
            let Imported { module, function, warnings, .. } = import()?;
            Program::tensorflow(module, function, warnings, &[])
        };
        Arc::new(Initializer { program: LazyLock::new(Box::new(load)), outcome: OnceLock::new() })
    }

    fn program(&self) -> Result<&Program> {
        self.program.as_ref().map_err(Clone::clone)
    }

    pub fn run(&self, engine: &Engine, store: &Store) -> Result<()> {
        let run = || {
            let (program, mut arguments) = (self.program()?, Vec::new());
            report::expect_supported(&program.unsupported)?;
            store.read(program, &program.bindings.reads, &mut arguments)?;
            let Some(runtime) = &program.runtime else { return Ok(()) };
            let mut call = runtime.call(&program.module, engine, &store.resources);
            call.run(program.function, &mut arguments).map(drop)
        };
        let outcome = self
            .outcome
            .get_or_init(|| run().map_err(|error| error.note("while filling the model's tables")));
        outcome.clone()
    }
}

impl Program {
    /// Has `initializer` run before this program, if this uses tables.
    pub fn after(mut self, initializer: &Arc<Initializer>) -> Program {
        let uses_tables = self.census.ops.keys().any(|name| name.contains("HashTable"));
        self.initializer = uses_tables.then(|| initializer.clone());
        self
    }

    /// Adds to the unsupported ops those of the initialiser, and those that `files` refuses.
    pub fn restricted_to(mut self, files: &Files) -> Result<Program> {
        let first = self.initializer.as_ref().map(|first| first.program()).transpose()?;
        let mut more = first.map_or(Vec::new(), |first| first.unsupported.clone());
        // An unknown op has kept paths from becoming constants.
        for program in first.into_iter().chain([&self]).filter(|program| program.runtime.is_some())
        {
            let mut ops = report::reachable_ops(&program.module, program.function);
            ops.retain(|&op| files.refuses(&program.module, op));
            more.extend(report::unsupported(&program.module, ops));
        }
        self.unsupported.extend(more);
        self.unsupported.sort_by(|a, b| a.name.cmp(&b.name));
        self.unsupported.dedup_by(|a, b| a.name == b.name);
        Ok(self)
    }
}
