//! The subcommands, one in each file.

mod bench;
mod inspect;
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
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Command::Run(command) => command.run(),
            Command::Inspect(command) => command.run(),
            Command::Bench(command) => command.run(),
        }
    }
}
