//! Runs passes in order.

use std::time::{Duration, Instant};

use crate::{Module, Name, Result, ensure, verify};

/// A named transformation of a whole module.
pub struct Pass {
    pub name: &'static str,
    pub summary: &'static str,
    /// The names of the options that it takes.
    pub options: &'static [&'static str],
    pub run: fn(&mut Module, &PassOptions) -> Result<()>,
}

impl Pass {
    /// A pass with no options.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        run: fn(&mut Module, &PassOptions) -> Result<()>,
    ) -> Pass {
        Pass { name, summary, options: &[], run }
    }
}

/// The `name=value` options given to a pass.
#[derive(Debug, Clone, Default)]
pub struct PassOptions(pub Vec<(Name, String)>);

impl PassOptions {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// What a pipeline tells its observer after each pass.
pub struct PassReport<'a> {
    pub pass: &'static Pass,
    pub module: &'a Module,
    pub time: Duration,
}

/// Passes to run in order.
#[derive(Default)]
pub struct Pipeline {
    passes: Vec<(&'static Pass, PassOptions)>,
    /// Whether to verify the module after each pass.
    pub verify_each: bool,
}

impl Pipeline {
    pub fn push(&mut self, pass: &'static Pass, options: PassOptions) -> Result<()> {
        for (name, _) in &options.0 {
            let known = pass.options;
            ensure!(
                known.contains(&name.as_str()),
                "the pass {} has no option '{name}'; it has {known:?}",
                pass.name
            );
        }
        self.passes.push((pass, options));
        Ok(())
    }

    pub fn run(&self, module: &mut Module, mut observe: impl FnMut(PassReport)) -> Result<()> {
        for (pass, options) in &self.passes {
            let start = Instant::now();
            (pass.run)(module, options)?;
            let time = start.elapsed();
            if self.verify_each {
                verify(module)
                    .map_err(|error| error.note(format!("after the pass {}", pass.name)))?;
            }
            observe(PassReport { pass, module, time });
        }
        Ok(())
    }
}
