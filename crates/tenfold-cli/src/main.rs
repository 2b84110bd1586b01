//! The `tenfold` command.

mod atomic_file;
mod commands;
mod failure;
mod graph_output;
mod inputs;
mod lite_check;
mod lite_output;
mod model_flags;
mod numpy;
mod opt;
mod outputs;
mod profile;
mod program_file;
mod stablehlo_output;
mod stack;
mod tfrecord;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use failure::Failure;

/// Runs TensorFlow and StableHLO models, without TensorFlow.
#[derive(Parser)]
#[command(name = "tenfold", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    let outcome = stack::with_room(|| command.run());
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
