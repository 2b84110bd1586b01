//! The pointers that C passes in, which are checked for null here and read nowhere else.
//!
//! Rust code cannot make one of these wrappers from a raw pointer. So each holds what a C caller
//! passed, and that caller has promised what the header says: a pointer that is not null is valid
//! during the call, for as many items as its count says.

use std::ffi::{CStr, c_char, c_void};
use std::{ptr, slice};

use tenfold_ir::{ensure, error};

use crate::failure::Result;

/// The argument `name`, which must not be null.
pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    Ok(argument.ok_or_else(|| error!("'{name}' is null"))?)
}

/// The number of items in the array `name`.
fn count_of(is_null: bool, count: impl TryInto<usize>, width: usize, name: &str) -> Result<usize> {
    let count = count.try_into().map_err(|_| error!("the length of '{name}' is negative"))?;
    ensure!(count <= isize::MAX as usize / width, "the length of '{name}' is too large");
    ensure!(count == 0 || !is_null, "'{name}' is null, but its length is {count}");
    Ok(count)
}

/// A string that ends with a zero.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: the caller's promise.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn optional(&self, name: &str) -> Result<Option<&str>> {
        let text = self.bytes().map(str::from_utf8).transpose();
        Ok(text.map_err(|_| error!("'{name}' is not UTF-8"))?)
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        required(self.optional(name)?, name)
    }
}

/// An array to read.
#[repr(transparent)]
pub struct Items<T>(*const T);

impl<T> Items<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn get(&self, count: impl TryInto<usize>, name: &str) -> Result<&[T]> {
        Ok(match count_of(self.is_null(), count, size_of::<T>(), name)? {
            0 => &[],
            // SAFETY: the caller's promise.
            count => unsafe { slice::from_raw_parts(self.0, count) },
        })
    }
}

/// Bytes to read.
#[repr(transparent)]
pub struct Data(*const c_void);

impl Data {
    pub fn get(&self, length: usize, name: &str) -> Result<&[u8]> {
        Ok(match count_of(self.0.is_null(), length, 1, name)? {
            0 => &[],
            // SAFETY: the caller's promise.
            length => unsafe { slice::from_raw_parts(self.0.cast(), length) },
        })
    }
}

/// An array to write, which may not be initialised.
#[repr(transparent)]
pub struct Slots<T>(*mut T);

impl<T> Slots<T> {
    /// Checks that there is room for `count` items, before any work is done.
    pub fn expect(&self, count: impl TryInto<usize>, name: &str) -> Result<usize> {
        count_of(self.0.is_null(), count, size_of::<T>(), name)
    }

    /// Writes at most `count` of `items`, and gives how many.
    pub fn fill(
        &self,
        count: impl TryInto<usize>,
        name: &str,
        items: impl IntoIterator<Item = T>,
    ) -> Result<usize> {
        let mut written = 0;
        for item in items.into_iter().take(self.expect(count, name)?) {
            // SAFETY: the caller's promise, and `written` is less than `count`.
            unsafe { self.0.add(written).write(item) };
            written += 1;
        }
        Ok(written)
    }

    pub fn set(&self, name: &str, item: T) -> Result<()> {
        self.fill(1, name, [item]).map(drop)
    }

    /// The address of the item at `position`.
    pub fn address(&self, position: usize) -> *mut T {
        self.0.wrapping_add(position)
    }
}

/// Bytes to write.
#[repr(transparent)]
pub struct Room(*mut c_void);

impl Room {
    pub fn bytes(&self) -> Slots<u8> {
        Slots(self.0.cast())
    }
}

/// Something of the library's that C holds on to, and that its owner keeps at one address.
#[repr(transparent)]
pub struct Handle<T>(*const T);

impl<T> Handle<T> {
    pub fn of(target: &T) -> Handle<T> {
        Handle(target)
    }

    pub fn get(&self, name: &str) -> Result<&T> {
        // SAFETY: only handles that C has passed in are read, for which the caller's promise holds.
        required(unsafe { self.0.as_ref() }, name)
    }
}

impl<T> Default for Handle<T> {
    fn default() -> Handle<T> {
        Handle(ptr::null())
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Handle<T> {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Default for Items<T> {
    fn default() -> Items<T> {
        Items(ptr::null())
    }
}
