//! What `tenfold opt` does, apart from reading and writing files.

mod expectations;
mod flags;
mod pipeline;

use std::io::Write;
use std::time::{Duration, Instant};

use tenfold_hlo::bytecode::{self, Version};
use tenfold_ir::passes::Pipeline;
use tenfold_ir::text::{self, PrintOptions, Source};
use tenfold_ir::{Error, Module, Op, Registry, Result};
use tenfold_tf::composition::Library;

pub use flags::Flags;

/// One use of `opt`.
pub struct Driver<'a> {
    flags: &'a Flags,
    registry: &'a Registry,
    pipeline: Pipeline,
    library: Library,
    /// Where the modules after each pass and the timings go.
    log: &'a mut dyn Write,
    timings: Vec<(&'static str, Duration)>,
}

/// The output of the parts that succeeded, and the errors of the others.
#[derive(Default)]
pub struct Outcome {
    pub output: Vec<u8>,
    pub errors: Vec<Error>,
}

impl<'a> Driver<'a> {
    /// Fails if the flags name a pass or an option that does not exist.
    pub fn new(
        flags: &'a Flags,
        registry: &'a Registry,
        log: &'a mut dyn Write,
    ) -> Result<Driver<'a>> {
        let mut pipeline = Pipeline::default();
        pipeline.verify_each = flags.verify_each;
        for text in &flags.pass_pipeline {
            pipeline::append(&mut pipeline, text, registry)?;
        }
        let library = tenfold::internal::read_library(&flags.op_library)?;
        Ok(Driver { flags, registry, pipeline, library, log, timings: Vec::new() })
    }

    /// Transforms a text, or each of its parts.
    pub fn run_text(&mut self, source: &Source) -> Outcome {
        let whole;
        let parts = if self.flags.split_input_file {
            whole = source.split();
            &whole[..]
        } else {
            std::slice::from_ref(source)
        };
        let mut outcome = Outcome::default();
        for (index, part) in parts.iter().enumerate() {
            if index > 0 {
                outcome.output.extend(b"\n// -----\n");
            }
            let registry = self.registry;
            let error = self.transform(|| text::parse(part, registry), &mut outcome.output).err();
            let errors = match self.flags.verify_diagnostics {
                true => expectations::compare(part, error),
                false => Vec::from_iter(error),
            };
            outcome.errors.extend(errors.into_iter().map(|error| part.quote(error)));
        }
        outcome
    }

    /// Transforms the module that `read` gives.
    pub fn run_module(&mut self, read: impl FnOnce() -> Result<Module>) -> Outcome {
        let mut output = Vec::new();
        let errors = Vec::from_iter(self.transform(read, &mut output).err());
        Outcome { output, errors }
    }

    fn transform(
        &mut self,
        read: impl FnOnce() -> Result<Module>,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        let start = Instant::now();
        let mut module = read()?;
        self.spend("read and verify", start.elapsed());
        let lent = self.apply_library(&mut module)?;
        self.run_passes(&mut module)?;
        lent.into_iter().for_each(|op| module.erase(op));
        let start = Instant::now();
        let written = match self.flags.emit_bytecode {
            true => {
                bytecode::write(&module, self.flags.target_version.unwrap_or(Version::CURRENT))?
            }
            false => text::print(&module, self.registry, self.print_options()).into_bytes(),
        };
        if output.is_empty() {
            *output = written;
        } else {
            output.extend(written);
        }
        self.spend("write", start.elapsed());
        if !self.flags.split_input_file {
            // The process is about to end, which frees it all at once.
            std::mem::forget(module);
        }
        Ok(())
    }

    /// Writes the library's ops out, unless passes are named for that. Then it gives the functions
    /// that the module has been lent.
    fn apply_library(&self, module: &mut Module) -> Result<Vec<Op>> {
        if self.flags.pass_pipeline.iter().any(|passes| passes.contains("tfr-")) {
            return Ok(self.library.lend_to(module));
        } else if !self.library.is_empty() {
            self.library.expand(module)?;
        }
        Ok(Vec::new())
    }

    fn run_passes(&mut self, module: &mut Module) -> Result<()> {
        let (start, options) = (Instant::now(), self.print_options());
        let mut timings = Vec::new();
        self.pipeline.run(module, |report| {
            timings.push((report.pass.name, report.time));
            if self.flags.mlir_print_ir_after_all {
                let text = text::print(report.module, self.registry, options);
                let _ = writeln!(
                    self.log,
                    "// -----// IR Dump After {} //----- //\n{text}",
                    report.pass.name
                );
            }
        })?;
        let in_passes = timings.iter().map(|&(_, time)| time).sum();
        timings.extend(
            (!timings.is_empty()).then(|| ("verify", start.elapsed().saturating_sub(in_passes))),
        );
        timings.into_iter().for_each(|(name, time)| self.spend(name, time));
        Ok(())
    }

    fn print_options(&self) -> PrintOptions {
        PrintOptions {
            generic: self.flags.mlir_print_op_generic,
            locations: self.flags.mlir_print_debuginfo,
            elide_above: self.flags.mlir_elide_elementsattrs_if_larger,
        }
    }

    fn spend(&mut self, stage: &'static str, time: Duration) {
        match self.timings.iter_mut().find(|(name, _)| *name == stage) {
            Some((_, total)) => *total += time,
            None => self.timings.push((stage, time)),
        }
    }

    /// Logs how long each stage took, if the flags ask for it.
    pub fn report_timings(mut self) {
        if self.flags.mlir_timing {
            let total: Duration = self.timings.iter().map(|&(_, time)| time).sum();
            self.timings.push(("Total", total));
            let _ = writeln!(self.log, "Execution time report");
            for (name, time) in self.timings {
                let share = 100.0 * time.div_duration_f64(total.max(Duration::from_nanos(1)));
                let _ = writeln!(self.log, "{:10.4} s ({share:5.1}%)  {name}", time.as_secs_f64());
            }
        }
    }
}
