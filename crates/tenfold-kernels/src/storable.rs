//! Saves packed weights as bytes, and maps them back without a copy.
//!
//! A packed type needs one line, such as `storable!(PackedMatrix { isa, rows, columns, data });`,
//! which does not compile until it names every field. Only the build that saved some bytes may
//! restore them, and only once it has checked that they are intact: kernels trust their sizes.

use std::sync::{Arc, OnceLock};

use crate::buffer::{ALIGNMENT, SharedBytes};
use crate::{AlignedBuffer, Isa};

/// A value that can be saved and restored.
pub trait Storable: Sized {
    fn save<'a>(&'a self, saver: &mut Saver<'a>);

    fn restore(restorer: &mut Restorer) -> Option<Self>;
}

/// Implements [`Storable`] for a struct, given all its fields.
#[macro_export]
macro_rules! storable {
    ($type:ty { $($field:ident),* $(,)? }) => {
        impl $crate::Storable for $type {
            fn save<'a>(&'a self, saver: &mut $crate::Saver<'a>) {
                $($crate::Storable::save(&self.$field, saver);)*
            }

            fn restore(restorer: &mut $crate::Restorer) -> Option<Self> {
                Some(Self { $($field: $crate::Storable::restore(restorer)?,)* })
            }
        }
    };
}

/// The bytes of a value, in which large buffers are borrowed.
#[derive(Default)]
pub struct Saver<'a> {
    /// Small fields, and the buffer that follows them.
    closed: Vec<(Vec<u8>, &'a [u8])>,
    open: Vec<u8>,
}

impl<'a> Saver<'a> {
    pub fn of(value: &'a impl Storable) -> Saver<'a> {
        let mut saver = Saver::default();
        value.save(&mut saver);
        saver
    }

    /// The runs of bytes, in order.
    pub fn runs(&self) -> impl Iterator<Item = &[u8]> {
        let closed = self.closed.iter().flat_map(|(small, large)| [&small[..], large]);
        closed.chain([&self.open[..]])
    }

    pub fn bytes(&self) -> usize {
        self.runs().map(<[u8]>::len).sum()
    }

    /// Adds a value that is not a field, such as the number of an enum's case.
    pub fn number(&mut self, value: usize) {
        self.open.extend(value.to_le_bytes());
    }

    fn aligned(&mut self, bytes: &'a [u8]) {
        let padding = self.bytes().wrapping_neg() % ALIGNMENT;
        self.open.resize(self.open.len() + padding, 0);
        self.closed.push((std::mem::take(&mut self.open), bytes));
    }
}

/// Reads what a [`Saver`] gave.
pub struct Restorer {
    bytes: SharedBytes,
    position: usize,
}

impl Restorer {
    /// The value whose bytes these are. They must be aligned to 64, and never move or change.
    pub fn restore<T: Storable>(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Option<T> {
        let len = bytes.as_ref().len();
        let mut restorer = Restorer { bytes: Arc::new(bytes), position: 0 };
        T::restore(&mut restorer).filter(|_| restorer.position == len)
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let taken = *(*self.bytes).as_ref().get(self.position..)?.first_chunk()?;
        self.position += N;
        Some(taken)
    }
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Storable for $type {
            fn save(&self, saver: &mut Saver) {
                saver.open.extend(self.to_le_bytes());
            }

            fn restore(restorer: &mut Restorer) -> Option<Self> {
                restorer.take().map(Self::from_le_bytes)
            }
        }
    )*};
}

numbers!(u8 u16 u32 usize i8 i16 i32 i64 f32);

impl Storable for bool {
    fn save(&self, saver: &mut Saver) {
        saver.number(usize::from(*self));
    }

    fn restore(restorer: &mut Restorer) -> Option<Self> {
        Some(usize::restore(restorer)? != 0)
    }
}

impl Storable for Isa {
    fn save(&self, saver: &mut Saver) {
        saver.number(*self as usize);
    }

    fn restore(restorer: &mut Restorer) -> Option<Self> {
        let number = usize::restore(restorer)?;
        Isa::available().into_iter().find(|&isa| isa as usize == number)
    }
}

impl<T: Storable> Storable for Option<T> {
    fn save<'a>(&'a self, saver: &mut Saver<'a>) {
        saver.number(usize::from(self.is_some()));
        self.iter().for_each(|value| value.save(saver));
    }

    fn restore(restorer: &mut Restorer) -> Option<Self> {
        if bool::restore(restorer)? { T::restore(restorer).map(Some) } else { Some(None) }
    }
}

/// What a kernel finds out when it first runs is saved too.
impl<T: Storable> Storable for OnceLock<T> {
    fn save<'a>(&'a self, saver: &mut Saver<'a>) {
        let value = self.get();
        saver.number(usize::from(value.is_some()));
        value.into_iter().for_each(|value| value.save(saver));
    }

    fn restore(restorer: &mut Restorer) -> Option<Self> {
        Some(Option::<T>::restore(restorer)?.map_or_else(OnceLock::new, OnceLock::from))
    }
}

/// Its elements are copied. What is large belongs in an [`AlignedBuffer`].
impl<T: Storable> Storable for Vec<T> {
    fn save<'a>(&'a self, saver: &mut Saver<'a>) {
        saver.number(self.len());
        self.iter().for_each(|value| value.save(saver));
    }

    fn restore(restorer: &mut Restorer) -> Option<Self> {
        (0..usize::restore(restorer)?).map(|_| T::restore(restorer)).collect()
    }
}

impl<T: Storable, const N: usize> Storable for [T; N] {
    fn save<'a>(&'a self, saver: &mut Saver<'a>) {
        self.iter().for_each(|value| value.save(saver));
    }

    fn restore(restorer: &mut Restorer) -> Option<Self> {
        (0..N).map(|_| T::restore(restorer)).collect::<Option<Vec<T>>>()?.try_into().ok()
    }
}

impl Storable for AlignedBuffer {
    fn save<'a>(&'a self, saver: &mut Saver<'a>) {
        saver.number(self.len());
        saver.aligned(self.as_bytes());
    }

    fn restore(restorer: &mut Restorer) -> Option<Self> {
        let (len, start) =
            (usize::restore(restorer)?, restorer.position.next_multiple_of(ALIGNMENT));
        let buffer = AlignedBuffer::within(restorer.bytes.clone(), start, len)?;
        restorer.position = start + size_of_val(&*buffer);
        Some(buffer)
    }
}
