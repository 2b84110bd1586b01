//! The elements of string tensors. TensorFlow's headers read, write and `free` them inline, so the
//! layout is theirs, for 64-bit little-endian machines.
//!
//! | type | the first word, shifted by two bits | the data |
//! |---|---|---|
//! | small | the size, in one byte | from the second byte |
//! | large | the size | at the third word, from `malloc`; the second is the capacity |
//! | offset | the size, in four bytes | as far from the string as the next four bytes say |
//! | view | the size | at the second word |

use std::{ptr, slice};

use super::prelude::*;

enumeration! {
    TF_TString_Type {
        TF_TSTR_SMALL = 0,
        TF_TSTR_LARGE = 1,
        TF_TSTR_OFFSET = 2,
        TF_TSTR_VIEW = 3,
    }
}

const _: () = assert!(cfg!(target_endian = "little") && size_of::<TF_TString>() == 24);

/// Leaves a byte for the size and one for the zero at the end.
const SMALL_CAPACITY: usize = size_of::<TF_TString>() - 2;

/// An element of a string tensor. Use it only through the `TF_String` functions.
#[derive(Default)]
#[repr(C)]
pub struct TF_TString {
    words: [usize; 3],
}

impl TF_TString {
    /// A string with a copy of `bytes`, which must be [released](TF_TString::release).
    pub(crate) fn of(bytes: &[u8]) -> Result<TF_TString> {
        let size = bytes.len();
        if size <= SMALL_CAPACITY {
            let mut raw = [0; size_of::<TF_TString>()];
            raw[0] = (size << 2) as u8;
            raw[1..=size].copy_from_slice(bytes);
            let (words, _) = raw.as_chunks();
            return Ok(TF_TString {
                words: std::array::from_fn(|at| usize::from_le_bytes(words[at])),
            });
        }
        let capacity = (size + 1).next_multiple_of(16) - 1;
        // SAFETY: any size may be asked for.
        let data = unsafe { libc::calloc(capacity + 1, 1) };
        if data.is_null() {
            fail!(TF_RESOURCE_EXHAUSTED, "cannot allocate a string of {size} bytes");
        }
        // SAFETY: `data` is new, and has room for the bytes.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), data.cast(), size) };
        Ok(TF_TString {
            words: [size << 2 | TF_TSTR_LARGE as usize, capacity, data.expose_provenance()],
        })
    }

    fn kind(&self) -> TF_TString_Type {
        (self.words[0] & 3) as TF_TString_Type
    }

    fn parts(&self) -> (*const u8, usize) {
        let ([first, second, third], own) = (self.words, ptr::from_ref(self).expose_provenance());
        let (address, size) = match self.kind() {
            TF_TSTR_SMALL => (own + 1, (first as u8 as usize >> 2).min(SMALL_CAPACITY)),
            TF_TSTR_LARGE => (third, first >> 2),
            TF_TSTR_OFFSET => (own + (first >> 32), first as u32 as usize >> 2),
            _ => (second, first >> 2),
        };
        (ptr::with_exposed_provenance(address), size)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match self.parts() {
            (data, _) if data.is_null() => &[],
            // SAFETY: a string is either from `TF_TString::of`, or the caller has initialised it.
            (data, size) => unsafe { slice::from_raw_parts(data, size) },
        }
    }

    /// Frees what it owns, and leaves it empty.
    pub(crate) fn release(&mut self) {
        if self.kind() == TF_TSTR_LARGE {
            // SAFETY: a large string owns memory from `malloc`, and forgets it here.
            unsafe { libc::free(ptr::with_exposed_provenance_mut(self.words[2])) };
        }
        *self = TF_TString::default();
    }
}

/// Makes an empty string of memory that is not initialised.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringInit(string: Slots<TF_TString>) {
    quietly(|| string.set("string", TF_TString::default()));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_StringCopy(string: Option<&mut TF_TString>, source: Data, size: usize) {
    quietly(|| {
        let string = required(string, "string")?;
        std::mem::replace(string, TF_TString::of(source.get(size, "source")?)?).release();
        Ok(())
    });
}

/// The bytes are not copied, and must outlive the string.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringAssignView(
    string: Option<&mut TF_TString>,
    source: *const c_char,
    size: usize,
) {
    if let Some(string) = string {
        string.release();
        string.words = [size << 2 | TF_TSTR_VIEW as usize, source.expose_provenance(), 0];
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_StringGetDataPointer(string: Option<&TF_TString>) -> *const c_char {
    string.map_or(ptr::null(), |string| string.parts().0.cast())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_StringGetType(string: Option<&TF_TString>) -> TF_TString_Type {
    string.map_or(TF_TSTR_SMALL, TF_TString::kind)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_StringGetSize(string: Option<&TF_TString>) -> usize {
    string.map_or(0, |string| string.parts().1)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_StringGetCapacity(string: Option<&TF_TString>) -> usize {
    string.map_or(0, |string| match string.kind() {
        TF_TSTR_SMALL => SMALL_CAPACITY,
        TF_TSTR_LARGE => string.words[1],
        _ => 0,
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_StringDealloc(string: Option<&mut TF_TString>) {
    string.into_iter().for_each(TF_TString::release);
}
