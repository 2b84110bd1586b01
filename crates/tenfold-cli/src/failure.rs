//! How a command ends when it does not succeed.

use std::io::{self, Write};

use tenfold::ErrorKind;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, PartialEq)]
pub enum Failure {
    /// A bad model or input, a failed check or a difference; and whose fault it is, if known.
    Error(String, Option<ErrorKind>),
    /// Flags that make no sense together.
    Usage(String),
    /// The reader of standard output has gone, as `head` does when it has enough.
    ClosedPipe,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Failure::Error(message.into(), None)
    }

    /// Prints the message, unless it is empty, and gives the exit status.
    pub fn report(self) -> u8 {
        let (message, status) = match self {
            Failure::Error(message, _) => (message, 1),
            Failure::Usage(message) => (message, 2),
            Failure::ClosedPipe => return 0,
        };
        if !message.is_empty() {
            tell("error", message);
        }
        status
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn tell(kind: &str, message: impl std::fmt::Display) {
    if !crate::embedded::keeps(kind, &message) {
        let _ = writeln!(io::stderr(), "{kind}: {message}");
    }
}

/// For writes to standard output. Errors of files get their path where they arise.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
            _ => Failure::new(format!("cannot write the output: {error}")),
        }
    }
}

impl From<tenfold_ir::Error> for Failure {
    fn from(error: tenfold_ir::Error) -> Failure {
        Failure::new(error.to_string())
    }
}

impl From<tenfold::Error> for Failure {
    fn from(error: tenfold::Error) -> Failure {
        Failure::Error(error.to_string(), Some(error.kind()))
    }
}
