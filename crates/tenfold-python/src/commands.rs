//! The `tenfold` command, for a terminal and for Python's functions.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use tenfold::{Cancellation, ErrorKind};
use tenfold_cli::embedded::{self, Failure, Outcome};

use crate::errors::exception;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

/// Runs a command line as the program does, and gives the exit status.
#[pyfunction]
pub fn main(py: Python<'_>, line: Vec<OsString>) -> u8 {
    py.detach(|| {
        let status = tenfold_cli::main(line);
        // Only a Rust program does this by itself.
        let _ = io::stdout().flush();
        status
    })
}

/// Runs a command, calls `tell(kind, message)` for what it had to say, and gives its report.
///
/// After Ctrl-C, the command's thread is left to end by itself, and writes no file.
#[pyfunction]
pub fn command(line: Vec<OsString>, tell: &Bound<'_, PyAny>) -> PyResult<String> {
    let (py, (sender, receiver)) = (tell.py(), mpsc::channel());
    let (receiver, interest) = (Mutex::new(receiver), Cancellation::new());
    let shared = interest.clone();
    thread::Builder::new()
        .name("tenfold-command".into())
        .stack_size(embedded::STACK_BYTES)
        .spawn(move || drop(sender.send(embedded::run(line, shared))))?;
    let wait =
        || receiver.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(SIGNAL_INTERVAL);
    let Outcome { result, messages } = loop {
        match py.detach(wait) {
            Ok(outcome) => break outcome,
            Err(mpsc::RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| interest.cancel())?
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                return Err(exception(py, None, "the command panicked, which is a bug in Tenfold"));
            }
        }
    };
    messages.into_iter().try_for_each(|message| tell.call1(message).map(drop))?;
    match result {
        Ok(report) => Ok(String::from_utf8_lossy(&report).into()),
        Err(Failure::Error(message, kind)) => Err(exception(py, kind, message)),
        Err(Failure::Usage(message)) => Err(exception(py, Some(ErrorKind::Input), message)),
        Err(Failure::ClosedPipe) => Err(io::Error::from(io::ErrorKind::BrokenPipe).into()),
    }
}
