//! Runs a command for another program, which gets as values what a user would read.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fmt::Display;

use clap::Parser;

use crate::Arguments;
use crate::commands::Command;
pub use crate::failure::Failure;
pub use crate::stack::STACK_BYTES;

thread_local! {
    static MESSAGES: RefCell<Option<Vec<(String, String)>>> = const { RefCell::new(None) };
}

/// How a command ended.
pub struct Outcome {
    /// The report of `inspect`; other commands give nothing.
    pub result: Result<Vec<u8>, Failure>,
    /// What it told on the way, each with its kind: `note`, `warning` or `error`.
    pub messages: Vec<(String, String)>,
}

/// Runs a command line that starts with the subcommand. The thread needs [`STACK_BYTES`].
pub fn run(line: Vec<OsString>) -> Outcome {
    MESSAGES.set(Some(Vec::new()));
    let mut report = Vec::new();
    let result = match Arguments::try_parse_from(["tenfold".into()].into_iter().chain(line)) {
        Ok(Arguments { command: Command::Inspect(inspect) }) => inspect.write(&mut report),
        Ok(Arguments { command }) => command.run(),
        Err(error) => Err(usage(&error)),
    };
    Outcome { result: result.map(|()| report), messages: MESSAGES.take().unwrap_or_default() }
}

/// The first paragraph of `error`. The others are for a terminal.
fn usage(error: &clap::Error) -> Failure {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default();
    Failure::Usage(first.trim_start_matches("error: ").trim_end().into())
}

/// Whether this thread keeps its messages, and so has kept this one.
pub(crate) fn keeps(kind: &str, message: &dyn Display) -> bool {
    MESSAGES.with_borrow_mut(|kept| {
        kept.as_mut().map(|kept| kept.push((kind.into(), message.to_string()))).is_some()
    })
}
