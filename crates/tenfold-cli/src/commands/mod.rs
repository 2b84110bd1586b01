//! The subcommands, one in each file.

mod bench;
mod check;
mod completions;
mod convert;
mod diff;
mod grad;
mod inspect;
mod ops;
mod opt;
mod run;
mod serve;
mod stream;
mod train;
mod tune;
mod view;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compute a model's outputs
    Run(run::Run),
    /// Show a model's signatures, ops, parameters and FLOPs, and what is not supported
    Inspect(inspect::Inspect),
    /// Write a web page that shows a model's graph, its clusters and where its time goes
    View(view::View),
    /// Time loading, the first call and the calls after it
    Bench(bench::Bench),
    /// Time the kernel choices on this CPU, and save them for later loads
    Tune(tune::Tune),
    /// Serve models over TensorFlow Serving's gRPC and REST protocols
    Serve(Box<tenfold_serve::Flags>),
    /// Write a model as MLIR, a portable StableHLO artifact, a GraphDef or a SavedModel
    Convert(convert::Convert),
    /// Write a model that computes the gradients of another
    Grad(grad::Grad),
    /// Train a model's variables on a data set, and write it as a SavedModel
    Train(train::Train),
    /// Read MLIR, run passes on it, and write it
    Opt(opt::Opt),
    /// Run StableHLO programs that check themselves
    Check(check::Check),
    /// Name the differences between two TensorFlow models
    Diff(diff::Diff),
    /// List the TensorFlow ops that run, or show the signature of one
    Ops(ops::Ops),
    /// Print the script that completes commands and flags in a shell
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Command::Run(command) => command.run(),
            Command::Inspect(command) => command.run(),
            Command::View(command) => command.run(),
            Command::Opt(command) => command.run(),
            Command::Check(command) => command.run(),
            Command::Completions(command) => command.run(),
            Command::Bench(command) => command.run(),
            Command::Tune(command) => command.run(),
            Command::Serve(flags) => serve::run(*flags),
            Command::Convert(command) => command.run(),
            Command::Grad(command) => command.run(),
            Command::Train(command) => command.run(),
            Command::Ops(command) => command.run(),
            Command::Diff(command) => command.run(),
        }
    }
}
