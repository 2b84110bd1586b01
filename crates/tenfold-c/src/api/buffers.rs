//! Buffers of bytes, which mostly hold protocol buffers.

use std::{ptr, slice};

use bytes::Bytes;

use super::prelude::*;

pub type TF_BufferDeallocator = Option<unsafe extern "C" fn(data: *mut c_void, length: usize)>;

#[derive(Clone, Default)]
#[repr(C)]
pub struct TF_Buffer {
    data: *const c_void,
    length: usize,
    data_deallocator: TF_BufferDeallocator,
}

unsafe extern "C" fn free(data: *mut c_void, _: usize) {
    // SAFETY: this is the deallocator only of the buffers that `TF_Buffer::of` has allocated.
    unsafe { libc::free(data) }
}

impl TF_Buffer {
    pub(crate) fn of(bytes: &[u8]) -> Result<TF_Buffer> {
        // SAFETY: any size may be asked for.
        let data = unsafe { libc::malloc(bytes.len().max(1)) };
        if data.is_null() {
            fail!(TF_RESOURCE_EXHAUSTED, "cannot allocate a buffer of {} bytes", bytes.len());
        }
        // SAFETY: `data` is new, and has room for the bytes.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), data.cast(), bytes.len()) };
        Ok(TF_Buffer { data, length: bytes.len(), data_deallocator: Some(free) })
    }

    /// A copy of the bytes of the argument `name`.
    pub(crate) fn read(buffer: Option<&TF_Buffer>, name: &str) -> Result<Bytes> {
        let &TF_Buffer { data, length, .. } = required(buffer, name)?;
        if length == 0 {
            return Ok(Bytes::new());
        }
        ensure!(!data.is_null(), "'{name}' has no data, but the length {length}");
        ensure!(length <= i32::MAX as usize, "'{name}' has {length} bytes, which no message does");
        // SAFETY: the caller promises that a buffer's data has its length.
        Ok(Bytes::copy_from_slice(unsafe { slice::from_raw_parts(data.cast(), length) }))
    }

    /// Gives the argument `name`, which must be empty, a copy of `bytes`.
    pub(crate) fn fill(buffer: Option<&mut TF_Buffer>, name: &str, bytes: &[u8]) -> Result<()> {
        let buffer = TF_Buffer::empty(buffer, name)?;
        *buffer = TF_Buffer::of(bytes)?;
        Ok(())
    }

    pub(crate) fn empty<'a>(
        buffer: Option<&'a mut TF_Buffer>,
        name: &str,
    ) -> Result<&'a mut TF_Buffer> {
        let buffer = required(buffer, name)?;
        ensure!(buffer.data.is_null(), "'{name}' must be an empty buffer");
        Ok(buffer)
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewBuffer() -> Box<TF_Buffer> {
    Box::default()
}

/// Copies the bytes.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewBufferFromString(proto: Data, proto_len: usize) -> Option<Box<TF_Buffer>> {
    quietly(|| Ok(Some(Box::new(TF_Buffer::of(proto.get(proto_len, "proto")?)?))))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteBuffer(buffer: Option<Box<TF_Buffer>>) {
    if let Some(&TF_Buffer { data, length, data_deallocator: Some(deallocate) }) = buffer.as_deref()
    {
        // SAFETY: a buffer's deallocator is for its data, and this is its only call.
        unsafe { deallocate(data.cast_mut(), length) };
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetBuffer(buffer: Option<&TF_Buffer>) -> TF_Buffer {
    buffer.cloned().unwrap_or_default()
}
