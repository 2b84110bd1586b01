//! The op with which test programs start several processes.

use tenfold_ir::{List, Result, Symbol, Types, ensure, family};

use crate::interpreter::{Data, Datum, Run, grid};
use crate::rules::{Rules, Style, op};

family![RunParallel];

op! {
    /// Runs `programs`, a row of partitions for each replica, at the same time. They take the
    /// inputs, and give the results, in turn. The `infeed` functions fill the queue of inputs.
    Effectful "interpreter.run_parallel" RunParallel(inputs: [Any])
        { infeed: Option<List<Symbol>>, programs: List<List<Symbol>> } -> [results]
}

impl Rules for RunParallel {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let lengths: Vec<usize> = self.programs.iter().map(|row| row.len()).collect();
        let is_grid = lengths
            .first()
            .is_some_and(|&first| first > 0 && lengths.iter().all(|&length| length == first));
        ensure!(is_grid, "needs rows of one length in 'programs', but got the lengths {lengths:?}");
        Ok(self.declared.all())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        ensure!(run.process().is_alone(), "interpreter.run_parallel cannot run inside another");
        let (mut inputs, mut programs) = (run.operands.iter().cloned(), Vec::new());
        for Symbol(name) in self.programs.iter().flat_map(|row| row.iter()) {
            let function = run.function(name)?;
            programs.push((
                function,
                inputs.by_ref().take(function.argument_types(run.module()).len()).collect(),
            ));
        }
        ensure!(
            inputs.len() == 0,
            "interpreter.run_parallel has {} inputs that no program takes",
            inputs.len()
        );
        let queue = |Symbol(name): &Symbol| {
            run.call(name, Data::new())?.into_iter().map(Datum::into_tensor).collect()
        };
        let infeed =
            self.infeed.iter().flat_map(|names| names.iter()).map(queue).collect::<Result<_>>()?;
        run.checked(grid::run(run.module(), self.programs[0].len(), programs, infeed)?)
    }
}
