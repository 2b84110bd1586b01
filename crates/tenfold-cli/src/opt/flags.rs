//! The flags of `opt`, which are spelled as those of MLIR's own tools are.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, CommandFactory, Parser};
use tenfold_hlo::bytecode::Version;

/// Read MLIR, run passes on it, and write it
#[derive(Parser)]
#[command(
    bin_name = "tenfold opt",
    override_usage = "tenfold opt [OPTIONS] [--PASS[=OPTIONS]]... [FILE]",
    after_help = "Passes run in the order given. Every flag may also be spelled with one dash.",
    args_override_self = true
)]
pub struct Flags {
    /// MLIR as text or bytecode, or a JAX export; - is standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,

    /// Where to write; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    pub output: PathBuf,

    /// Passes to run, such as builtin.module(inline,func.func(canonicalize,cse))
    #[arg(short, long, value_name = "PIPELINE")]
    pub pass_pipeline: Vec<String>,

    /// A file of tfr functions that define missing or custom ops in terms of others
    #[arg(long, value_name = "FILE")]
    pub op_library: Vec<PathBuf>,

    /// List the passes
    #[arg(long)]
    pub list_passes: bool,

    /// Treat the parts between lines that read "// -----" separately
    #[arg(long)]
    pub split_input_file: bool,

    /// Succeed if the errors are those that expected-error comments name
    #[arg(long)]
    pub verify_diagnostics: bool,

    /// Verify the module after each pass
    #[arg(long, value_name = "BOOL", default_value = "true", default_missing_value = "true")]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub verify_each: bool,

    /// Write a portable StableHLO artifact, in place of text
    #[arg(long, conflicts_with = "split_input_file")]
    pub emit_bytecode: bool,

    /// The oldest version of StableHLO that must read the artifact [default: the newest]
    #[arg(long, value_name = "X.Y.Z", requires = "emit_bytecode")]
    pub target_version: Option<Version>,

    /// Write every op in generic form
    #[arg(long)]
    pub mlir_print_op_generic: bool,

    /// Write each op's location
    #[arg(long)]
    pub mlir_print_debuginfo: bool,

    /// Leave out the contents of constants with more elements than this
    #[arg(long, value_name = "N")]
    pub mlir_elide_elementsattrs_if_larger: Option<usize>,

    /// Show the module after each pass, on standard error
    #[arg(long)]
    pub mlir_print_ir_after_all: bool,

    /// Show how long each stage takes, on standard error
    #[arg(long)]
    pub mlir_timing: bool,

    /// Changes nothing: unknown ops are always allowed
    #[arg(long)]
    allow_unregistered_dialect: bool,

    /// Changes nothing: passes run on one thread
    #[arg(long, hide = true)]
    mlir_disable_threading: bool,
}

impl Flags {
    /// Reads the arguments that follow `opt`. A flag for which `is_pass` holds adds to the pipeline.
    pub fn read(
        arguments: Vec<OsString>,
        is_pass: impl Fn(&str) -> bool,
    ) -> Result<Flags, clap::Error> {
        let command = Flags::command();
        let is_flag = |name: &str| {
            name == "help" || command.get_arguments().any(|flag| flag.get_long() == Some(name))
        };
        let respell = |argument: &str| {
            let bare = argument.strip_prefix("--").or(argument.strip_prefix('-'))?;
            let (name, options) = bare.split_once('=').unwrap_or((bare, ""));
            match (is_flag(name), is_pass(name)) {
                (true, _) => Some(format!("--{bare}")),
                (_, true) => Some(format!("--pass-pipeline={name}{{{options}}}")),
                // Otherwise a misspelled pass with one dash would be read as several short flags.
                _ => (name.len() > 1).then(|| format!("--{bare}")),
            }
        };
        let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
        let arguments = arguments.into_iter().enumerate().map(|(index, argument)| {
            argument
                .to_str()
                .filter(|_| index < end)
                .and_then(respell)
                .map_or(argument, OsString::from)
        });
        Flags::try_parse_from(std::iter::once("opt".into()).chain(arguments))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_keep_their_order_in_any_spelling() {
        let arguments =
            ["-b", "in.mlir", "-pass-pipeline", "c", "--a=x=1 y", "-mlir-timing", "-o", "out"];
        let flags =
            Flags::read(arguments.map(OsString::from).into(), |name| ["a", "b"].contains(&name))
                .unwrap();
        assert_eq!(flags.pass_pipeline, ["b{}", "c", "a{x=1 y}"]);
        assert!(flags.mlir_timing && flags.verify_each);
        assert_eq!((flags.file, flags.output), ("in.mlir".into(), "out".into()));
    }
}
