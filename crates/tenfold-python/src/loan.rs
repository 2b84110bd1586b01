//! Lends an array's memory to one call.
//!
//! Tensors are immutable, and a model may keep an input: as a variable, in a table, or as the key
//! of a plan. Python may change the array afterwards, so what is still held then becomes a copy.

#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock};

use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use tenfold_tensor::Buffer;

struct Memory {
    start: *const u8,
    len: usize,
    copy: OnceLock<Buffer>,
    _array: Py<PyUntypedArray>,
}

// SAFETY: the bytes are only read, and `_array` keeps them alive on any thread.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    fn bytes(&self) -> &[u8] {
        match self.copy.get() {
            Some(copy) => copy,
            None if self.len == 0 => &[],
            // SAFETY: a contiguous array has this many bytes, and NumPy does not resize one that is
            // referred to. The caller must not write to it during the call, as the manual says.
            None => unsafe { std::slice::from_raw_parts(self.start, self.len) },
        }
    }
}

struct Borrower(Arc<Memory>);

impl AsRef<[u8]> for Borrower {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// It must be dropped after the caller's own tensors, and before Python goes on.
pub struct Loan(Arc<Memory>);

impl Loan {
    /// `None` if the elements are not in row-major order without gaps.
    pub fn of(array: &Bound<'_, PyUntypedArray>) -> Option<Loan> {
        array.is_c_contiguous().then(|| {
            // SAFETY: the pointer is that of a live array.
            let start = unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data };
            Loan(Arc::new(Memory {
                start: start.cast_const().cast(),
                len: array.len() * array.dtype().itemsize(),
                copy: OnceLock::new(),
                _array: array.clone().unbind(),
            }))
        })
    }

    pub fn buffer(&self) -> Buffer {
        Buffer::new(Borrower(self.0.clone()))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) > 1 {
            self.0.copy.get_or_init(|| Buffer::copy_of(self.0.bytes()));
        }
    }
}
