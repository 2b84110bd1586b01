//! An error with one of TensorFlow's codes.

use tenfold::ErrorKind;

use crate::api::status::{
    TF_CANCELLED, TF_Code, TF_DEADLINE_EXCEEDED, TF_FAILED_PRECONDITION, TF_INVALID_ARGUMENT,
    TF_UNIMPLEMENTED,
};

#[derive(Clone)]
pub struct Failure {
    pub code: TF_Code,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(code: TF_Code, message: impl ToString) -> Failure {
        Failure { code, message: message.to_string() }
    }

    /// Puts `subject` before the message.
    pub fn about(self, subject: impl std::fmt::Display) -> Failure {
        Failure { message: format!("{subject}: {}", self.message), ..self }
    }
}

/// So `bail!` and `ensure!` blame the caller's arguments.
impl From<tenfold_ir::Error> for Failure {
    fn from(error: tenfold_ir::Error) -> Failure {
        Failure::new(TF_INVALID_ARGUMENT, error)
    }
}

impl From<tenfold_tensor::TensorError> for Failure {
    fn from(error: tenfold_tensor::TensorError) -> Failure {
        Failure::new(TF_INVALID_ARGUMENT, error)
    }
}

/// An error of a session.
impl From<tenfold::Error> for Failure {
    fn from(error: tenfold::Error) -> Failure {
        let code = match error.kind() {
            ErrorKind::Unsupported => TF_UNIMPLEMENTED,
            ErrorKind::Input => TF_FAILED_PRECONDITION,
            ErrorKind::Cancelled => TF_CANCELLED,
            ErrorKind::DeadlineExceeded => TF_DEADLINE_EXCEEDED,
            _ => TF_INVALID_ARGUMENT,
        };
        Failure::new(code, error.to_string().replace("give --allow-files", ALLOW_FILES_HELP))
    }
}

const ALLOW_FILES_HELP: &str = "set TENFOLD_ALLOW_FILES=1";

/// Returns a [`Failure`] with a code and a formatted message.
macro_rules! fail {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::failure::Failure::new($crate::api::status::$code, format!($($message)+)))
    };
}
pub(crate) use fail;
