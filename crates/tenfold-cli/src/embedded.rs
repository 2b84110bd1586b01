//! Runs a command for another program, which gets as values what a user would read.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fmt::Display;
use std::io;

use clap::Parser;
use tenfold::Cancellation;

use crate::Arguments;
use crate::commands::Command;
pub use crate::failure::Failure;
pub use crate::stack::STACK_BYTES;

thread_local! {
    static CALLER: RefCell<Option<Caller>> = const { RefCell::new(None) };
}

struct Caller {
    messages: Vec<(String, String)>,
    interest: Cancellation,
}

/// How a command ended.
pub struct Outcome {
    /// The report of `inspect`; other commands give nothing.
    pub result: Result<Vec<u8>, Failure>,
    /// What it told on the way, each with its kind: `note`, `warning` or `error`.
    pub messages: Vec<(String, String)>,
}

/// Runs a command line that starts with the subcommand. The thread needs [`STACK_BYTES`].
/// Once `interest` is cancelled, the command's output is thrown away.
pub fn run(line: Vec<OsString>, interest: Cancellation) -> Outcome {
    CALLER.set(Some(Caller { messages: Vec::new(), interest }));
    let mut report = Vec::new();
    let result = match Arguments::try_parse_from(["tenfold".into()].into_iter().chain(line)) {
        Ok(Arguments { command: Command::Inspect(inspect) }) => inspect.write(&mut report),
        Ok(Arguments { command }) => command.run(),
        Err(error) => Err(usage(&error)),
    };
    let messages = CALLER.take().map(|caller| caller.messages).unwrap_or_default();
    Outcome { result: result.map(|()| report), messages }
}

/// The first paragraph of `error`. The others are for a terminal.
fn usage(error: &clap::Error) -> Failure {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default();
    Failure::Usage(first.trim_start_matches("error: ").trim_end().into())
}

/// Whether this thread keeps its messages, and so has kept this one.
pub(crate) fn keeps(kind: &str, message: &dyn Display) -> bool {
    let keep = |caller: &mut Caller| caller.messages.push((kind.into(), message.to_string()));
    CALLER.with_borrow_mut(|caller| caller.as_mut().map(keep).is_some())
}

/// Fails if the caller has stopped waiting, and so expects no file to change.
pub(crate) fn expect_interest() -> io::Result<()> {
    match CALLER.with_borrow(|caller| caller.as_ref().is_some_and(|it| it.interest.is_cancelled()))
    {
        true => Err(io::Error::other("the command was cancelled")),
        false => Ok(()),
    }
}
