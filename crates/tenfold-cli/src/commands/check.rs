//! `tenfold check`: runs StableHLO programs that check themselves.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tenfold::internal::{Runner, read_mlir_bytes, registry};
use tenfold_hlo::ops::RunParallel;
use tenfold_ir::func::{FuncOp, Function};
use tenfold_ir::text::{self, Source};
use tenfold_ir::{Error, Location, Module, ensure, error};

use crate::failure::{Failure, Result, tell};
use crate::model_flags::BackendFlags;
use crate::program_file;

#[derive(clap::Args)]
pub struct Check {
    /// MLIR files, whose parts are separated by "// -----"; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    backend: BackendFlags,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let mut checker =
            Checker { runner: Runner::new(&self.backend.options())?, passed: 0, failed: 0 };
        for path in &self.files {
            if let Err(error) = checker.file(path) {
                checker.fail(error);
            }
        }
        let Checker { passed, failed, .. } = checker;
        let written = writeln!(io::stdout(), "{passed} passed, {failed} failed");
        if failed > 0 { Err(Failure::new("")) } else { Ok(written?) }
    }
}

struct Checker {
    runner: Runner,
    passed: usize,
    failed: usize,
}

impl Checker {
    fn fail(&mut self, error: Error) {
        self.failed += 1;
        tell("error", error);
    }

    fn file(&mut self, path: &Path) -> tenfold_ir::Result<()> {
        let (name, bytes) = program_file::read(path)?;
        let before = self.passed + self.failed;
        let file = Location::file(name.clone());
        if program_file::is_binary(&bytes) {
            for error in self.module(read_mlir_bytes(name.clone(), bytes)) {
                self.fail(error.at(&file));
            }
        } else {
            for part in Source::from_bytes(name.clone(), &bytes)?.split() {
                for error in self.module(text::parse(&part, registry())) {
                    self.fail(part.quote(error.at(&file)));
                }
            }
        }
        ensure!(self.passed + self.failed > before, "{name} has no program to run");
        Ok(())
    }

    /// Runs the programs of a module, and gives their errors.
    fn module(&mut self, module: tenfold_ir::Result<Module>) -> Vec<Error> {
        let (module, programs) = match module.and_then(programs) {
            Ok(found) => found,
            Err(error) => return vec![error],
        };
        let run = |&function: &Function| {
            let error = self.program(&module, function).err()?;
            Some(
                error
                    .at(module.location(function.0))
                    .note(format!("running @{}", function.name(&module))),
            )
        };
        let errors: Vec<Error> = programs.iter().filter_map(run).collect();
        self.passed += programs.len() - errors.len();
        errors
    }

    fn program(&self, module: &Module, function: Function) -> tenfold_ir::Result<()> {
        let starts_processes =
            module.walk(function.0).into_iter().find(|&op| module.is::<RunParallel>(op));
        if let Some(op) = starts_processes.filter(|_| !self.runner.is_reference()) {
            return Err(error!("programs of several processes, with collectives, run on the reference interpreter alone")
                .at(module.location(op))
                .help("use --backend reference"));
        }
        self.runner.run(module, function)
    }
}

/// In each module, `main`, or else every public function that takes no arguments.
fn programs(mut module: Module) -> tenfold_ir::Result<(Module, Vec<Function>)> {
    tenfold_hlo::make_runnable(&mut module)?;
    let mut programs = Vec::new();
    for scope in module.scopes() {
        let members = module.child_blocks(scope).flat_map(|block| module.ops(block));
        let functions: Vec<Function> =
            members.filter(|&op| module.is::<FuncOp>(op)).map(Function).collect();
        let main = functions.iter().find(|function| function.name(&module) == "main");
        let can_run = |function: &&Function| {
            function.body(&module).is_some_and(|body| module.arguments(body).is_empty())
        };
        let before = programs.len();
        match main {
            Some(main) => programs.extend(Some(main).filter(can_run)),
            None => programs.extend(
                functions.iter().filter(can_run).filter(|function| module.is_public(function.0)),
            ),
        }
        if let Some(function) = main.or(functions.first()).filter(|_| programs.len() == before) {
            return Err(error!(
                "a program must be @main or a public function, with a body and no arguments"
            )
            .at(module.location(function.0))
            .help("tenfold run gives a function its arguments"));
        }
    }
    Ok((module, programs))
}
