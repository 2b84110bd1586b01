//! `tenfold opt`: reads MLIR, runs passes on it, and writes it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use tenfold::internal::{read_mlir_bytes, registry};
use tenfold_ir::text::Source;

use crate::failure::{Failure, Result, tell};
use crate::opt::{Driver, Flags};
use crate::{atomic_file, program_file};

/// The flags depend on the passes that exist, so [`Flags`] reads them.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Opt {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Opt {
    pub fn run(self) -> Result<()> {
        let flags = Flags::read(self.arguments, |name| registry().pass(name).is_some());
        let flags = flags.unwrap_or_else(|error| error.exit());
        if flags.list_passes {
            return list_passes();
        }
        let mut log = io::stderr();
        let mut driver = Driver::new(&flags, registry(), &mut log)
            .map_err(|error| Failure::Usage(error.to_string()))?;
        let (name, bytes) = program_file::read(&flags.file)?;
        let outcome = match program_file::is_binary(&bytes) {
            true => driver.run_module(|| read_mlir_bytes(name, bytes)),
            false => driver.run_text(&Source::from_bytes(name, &bytes)?),
        };
        driver.report_timings();
        outcome.errors.iter().for_each(|error| tell("error", error));
        let written = match outcome.errors.is_empty() {
            _ if flags.output == Path::new("-") => {
                io::stdout().write_all(&outcome.output).map_err(Failure::from)
            }
            true => atomic_file::write(&flags.output, |file| file.write_all(&outcome.output)),
            false => Ok(()),
        };
        if outcome.errors.is_empty() { written } else { Err(Failure::new("")) }
    }
}

fn list_passes() -> Result<()> {
    let mut passes: Vec<_> = registry().passes().collect();
    passes.sort_by_key(|pass| pass.name);
    let width = passes.iter().map(|pass| pass.name.len()).max().unwrap_or(0);
    let mut out = io::stdout().lock();
    for pass in passes {
        write!(out, "--{:width$}  {}", pass.name, pass.summary)?;
        match pass.options {
            [] => writeln!(out)?,
            options => writeln!(out, " (options: {})", options.join(", "))?,
        }
    }
    Ok(())
}
