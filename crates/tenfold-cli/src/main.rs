//! The `tenfold` command.

mod atomic_file;
mod commands;
mod failure;
mod inputs;
mod model_flags;
mod numpy;
mod opt;
mod outputs;
mod profile;
mod program_file;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use failure::Failure;

/// Enough for the deepest nesting that the readers accept, even in a debug build.
const STACK_BYTES: usize = 256 << 20;

/// Runs TensorFlow and StableHLO models, without TensorFlow.
#[derive(Parser)]
#[command(name = "tenfold", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| command.run());
    let outcome = match worker {
        Ok(worker) => worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Err(Failure::new(format!("cannot start a thread: {error}"))),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
