//! The `tenfold` command, as a library so that the Python package holds it too.

mod allocations;
mod atomic_file;
mod commands;
pub mod embedded;
mod failure;
mod graph_output;
mod inputs;
mod lite_check;
mod model_flags;
mod opt;
mod outputs;
mod profile;
mod program_file;
mod quantized_output;
mod stablehlo_output;
mod stack;
mod trace;
mod view;

use std::ffi::OsString;

use clap::Parser;
use tenfold::internal::numpy;

use commands::Command;
use failure::Failure;

/// Runs TensorFlow and StableHLO models, without TensorFlow.
#[derive(Parser)]
#[command(name = "tenfold", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// Runs a command line, which starts with the program's name, and gives the exit status.
pub fn main(line: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command } = Arguments::parse_from(line);
    let outcome = stack::with_room(|| command.run());
    outcome.map_or_else(Failure::report, |()| 0)
}
