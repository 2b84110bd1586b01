//! Failures, each with the status that the two protocols give it.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use axum::http::StatusCode;
use tenfold::ErrorKind;
use tonic::Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// gRPC clients refuse headers of more than 8 KB, and escaping can triple a message.
const MAX_MESSAGE_BYTES: usize = 2000;

/// Why the server did not start, a model did not load or a request was not answered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub(crate) code: Code,
    pub(crate) message: String,
    /// Where HTTP has a more exact status than that of the code.
    http: Option<StatusCode>,
}

macro_rules! error {
    ($code:ident, $($format:tt)*) => {
        $crate::error::Error::new(tonic::Code::$code, format!($($format)*))
    };
}

/// Returns an invalid argument, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err($crate::error::error!(InvalidArgument, $($format)*));
        }
    };
}

pub(crate) use {ensure, error};

impl Error {
    pub(crate) fn new(code: Code, mut message: String) -> Error {
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push_str("...");
        }
        Error { code, message, http: None }
    }

    pub(crate) fn with_http_status(self, status: StatusCode) -> Error {
        Error { http: Some(status), ..self }
    }

    /// Says what was being done.
    pub(crate) fn during(self, activity: impl fmt::Display) -> Error {
        Error { http: self.http, ..Error::new(self.code, format!("{activity}: {}", self.message)) }
    }

    pub(crate) fn http_status(&self) -> StatusCode {
        const CLIENT_CLOSED_REQUEST: u16 = 499;
        self.http.unwrap_or(match self.code {
            Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => {
                StatusCode::BAD_REQUEST
            }
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Cancelled => StatusCode::from_u16(CLIENT_CLOSED_REQUEST).unwrap_or_default(),
            Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        })
    }
}

/// Runs `work` so that a fault in Tenfold fails one request or one version, and not its thread.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(error!(Internal, "Tenfold has a fault; see the server's log")))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<tenfold::Error> for Error {
    fn from(error: tenfold::Error) -> Error {
        let code = match error.kind() {
            ErrorKind::Input | ErrorKind::Run => Code::InvalidArgument,
            ErrorKind::Model => Code::DataLoss,
            ErrorKind::Unsupported => Code::Unimplemented,
            ErrorKind::Cancelled => Code::Cancelled,
            ErrorKind::DeadlineExceeded => Code::DeadlineExceeded,
            _ => Code::Internal,
        };
        Error::new(code, error.to_string())
    }
}

impl From<tenfold_ir::Error> for Error {
    fn from(error: tenfold_ir::Error) -> Error {
        error!(InvalidArgument, "{error}")
    }
}

impl From<tenfold_tensor::TensorError> for Error {
    fn from(error: tenfold_tensor::TensorError) -> Error {
        error!(InvalidArgument, "{error}")
    }
}

impl From<Error> for tonic::Status {
    fn from(error: Error) -> tonic::Status {
        tonic::Status::new(error.code, error.message)
    }
}
