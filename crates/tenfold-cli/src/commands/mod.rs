//! The subcommands, one in each file.

mod bench;
mod check;
mod convert;
mod inspect;
mod opt;
mod run;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compute a model's outputs
    Run(run::Run),
    /// Show a model's signatures, ops, parameters and FLOPs, and what is not supported
    Inspect(inspect::Inspect),
    /// Time loading, the first call and the calls after it
    Bench(bench::Bench),
    /// Write StableHLO as text, or as portable bytecode for a chosen version
    Convert(convert::Convert),
    /// Read MLIR, run passes on it, and write it
    Opt(opt::Opt),
    /// Run StableHLO programs that check themselves
    Check(check::Check),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Command::Run(command) => command.run(),
            Command::Inspect(command) => command.run(),
            Command::Opt(command) => command.run(),
            Command::Check(command) => command.run(),
            Command::Bench(command) => command.run(),
            Command::Convert(command) => command.run(),
        }
    }
}
