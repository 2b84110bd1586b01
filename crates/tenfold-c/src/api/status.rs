//! Statuses.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::prelude::*;
use crate::failure::Failure;

enumeration! {
    TF_Code {
        TF_OK = 0,
        TF_CANCELLED = 1,
        TF_UNKNOWN = 2,
        TF_INVALID_ARGUMENT = 3,
        TF_DEADLINE_EXCEEDED = 4,
        TF_NOT_FOUND = 5,
        TF_ALREADY_EXISTS = 6,
        TF_PERMISSION_DENIED = 7,
        TF_RESOURCE_EXHAUSTED = 8,
        TF_FAILED_PRECONDITION = 9,
        TF_ABORTED = 10,
        TF_OUT_OF_RANGE = 11,
        TF_UNIMPLEMENTED = 12,
        TF_INTERNAL = 13,
        TF_UNAVAILABLE = 14,
        TF_DATA_LOSS = 15,
        TF_UNAUTHENTICATED = 16,
    }
}

#[derive(Default)]
pub struct TF_Status {
    code: TF_Code,
    message: CString,
    payloads: BTreeMap<CString, CString>,
}

/// Where a function tells how it went. It may be null.
pub type Status<'a> = Option<&'a mut TF_Status>;

pub type TF_PayloadVisitor =
    Option<extern "C" fn(key: *const c_char, value: *const c_char, capture: *mut c_void)>;

/// `text` as a C string, with `?` for each zero.
pub fn c_string(text: impl AsRef<[u8]>) -> CString {
    let bytes = text.as_ref().iter().map(|&byte| if byte == 0 { b'?' } else { byte });
    CString::new(Vec::from_iter(bytes)).unwrap_or_default()
}

fn set(status: Status, code: TF_Code, message: impl AsRef<[u8]>) {
    if let Some(status) = status.filter(|status| code != TF_OK || status.code != TF_OK) {
        let message = c_string(if code == TF_OK { &[] } else { message.as_ref() });
        *status = TF_Status { code, message, payloads: BTreeMap::new() };
    }
}

/// Runs `work` and sets `status`. If it fails or panics, the result is `failed`.
pub fn report_or<T>(status: Status, failed: T, work: impl FnOnce() -> Result<T>) -> T {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Failure::new(TF_INTERNAL, format!("this is a bug in Tenfold: {text}")))
    });
    match &outcome {
        Ok(_) => set(status, TF_OK, ""),
        Err(Failure { code, message }) => set(status, *code, message),
    }
    outcome.unwrap_or(failed)
}

/// As [`report_or`], with null or zero for a failure.
pub fn report<T: Default>(status: Status, work: impl FnOnce() -> Result<T>) -> T {
    report_or(status, T::default(), work)
}

/// As [`report`], for a function that has no status.
pub fn quietly<T: Default>(work: impl FnOnce() -> Result<T>) -> T {
    report(None, work)
}

fn code_of(error: &io::Error) -> TF_Code {
    match error.kind() {
        ErrorKind::NotFound => TF_NOT_FOUND,
        ErrorKind::AlreadyExists => TF_ALREADY_EXISTS,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => TF_PERMISSION_DENIED,
        ErrorKind::InvalidInput | ErrorKind::InvalidFilename => TF_INVALID_ARGUMENT,
        ErrorKind::TimedOut => TF_DEADLINE_EXCEEDED,
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::OutOfMemory => {
            TF_RESOURCE_EXHAUSTED
        }
        ErrorKind::IsADirectory | ErrorKind::NotADirectory | ErrorKind::DirectoryNotEmpty => {
            TF_FAILED_PRECONDITION
        }
        ErrorKind::Unsupported => TF_UNIMPLEMENTED,
        _ => TF_UNKNOWN,
    }
}

/// The version of TensorFlow whose interface this is.
#[unsafe(no_mangle)]
pub extern "C" fn TF_Version() -> *const c_char {
    c"2.21.0".as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewStatus() -> Box<TF_Status> {
    Box::default()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteStatus(status: Option<Box<TF_Status>>) {
    drop(status);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetStatus(status: Status, code: TF_Code, message: Text) {
    set(status, code, message.bytes().unwrap_or_default());
}

/// `error_code` is a value of `errno`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetStatusFromIOError(status: Status, error_code: c_int, context: Text) {
    let cause = io::Error::from_raw_os_error(error_code);
    let context = String::from_utf8_lossy(context.bytes().unwrap_or_default());
    set(
        status,
        if error_code == 0 { TF_OK } else { code_of(&cause) },
        format!("{context}; {cause}"),
    );
}

/// Only a status that is not `TF_OK` keeps payloads.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetPayload(status: Status, key: Text, value: Text) {
    if let (Some(status), Some(key), Some(value)) = (status, key.bytes(), value.bytes())
        && status.code != TF_OK
    {
        status.payloads.insert(c_string(key), c_string(value));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ForEachPayload(
    status: Option<&TF_Status>,
    visitor: TF_PayloadVisitor,
    capture: *mut c_void,
) {
    if let (Some(status), Some(visit)) = (status, visitor) {
        status
            .payloads
            .iter()
            .for_each(|(key, value)| visit(key.as_ptr(), value.as_ptr(), capture));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetCode(status: Option<&TF_Status>) -> TF_Code {
    status.map_or(TF_INVALID_ARGUMENT, |status| status.code)
}

/// It is valid until the status is next set.
#[unsafe(no_mangle)]
pub extern "C" fn TF_Message(status: Option<&TF_Status>) -> *const c_char {
    status.map_or(c"'status' is null", |status| &status.message).as_ptr()
}
