//! Turns values into bytes and back. Only the build that wrote them reads them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenfold_ir::{Name, Tensor};
use tenfold_tensor::Buffer;

use super::contents::Contents;
use super::entry::ALIGNMENT;
use super::ir::{Numbered, Numbers};

pub(super) trait Codec: Sized {
    fn put(&self, to: &mut Encoder);

    fn get(from: &mut Decoder) -> Option<Self>;
}

pub(super) struct Encoder<'a> {
    contents: &'a Contents,
    bytes: Vec<u8>,
    /// The offset of each buffer that is written out, by its address and length.
    written: FxHashMap<(usize, usize), usize>,
    /// Set by a value that cannot be encoded.
    pub has_failed: bool,
    pub numbers: Numbers,
}

pub(super) struct Decoder<'a> {
    contents: &'a Contents,
    bytes: &'a Buffer,
    rest: &'a [u8],
    pub numbered: Numbered,
}

/// Tensors that lie in `contents` are only pointed to.
pub(super) fn encode(contents: &Contents, write: impl FnOnce(&mut Encoder)) -> Option<Vec<u8>> {
    let (bytes, written, has_failed, numbers) = Default::default();
    let mut encoder = Encoder { contents, bytes, written, has_failed, numbers };
    write(&mut encoder);
    (!encoder.has_failed).then_some(encoder.bytes)
}

/// Tensors share the bytes of `contents` and of `bytes`.
pub(super) fn decode<T: Codec>(contents: &Contents, bytes: &Buffer) -> Option<T> {
    let value =
        T::get(&mut Decoder { contents, bytes, rest: bytes, numbered: Numbered::default() });
    bytes.release(0..bytes.len());
    value
}

impl Encoder<'_> {
    pub fn put(&mut self, value: &impl Codec) {
        value.put(self);
    }

    pub fn list<'v, T: Codec + 'v>(&mut self, items: impl ExactSizeIterator<Item = &'v T>) {
        self.put(&items.len());
        items.for_each(|item| item.put(self));
    }

    pub fn run(&mut self, bytes: &[u8]) {
        self.put(&bytes.len());
        self.bytes.extend(bytes);
    }
}

impl<'a> Decoder<'a> {
    pub fn get<T: Codec>(&mut self) -> Option<T> {
        T::get(self)
    }

    pub fn list<T: Codec, C: FromIterator<T>>(&mut self) -> Option<C> {
        (0..self.get::<usize>()?).map(|_| self.get()).collect()
    }

    pub fn text(&mut self) -> Option<&'a str> {
        std::str::from_utf8(self.run()?).ok()
    }

    fn run(&mut self) -> Option<&'a [u8]> {
        let len: usize = self.get()?;
        self.rest.split_off(..len)
    }
}

/// Implements [`Codec`] for a struct, given all its fields.
macro_rules! record {
    ($type:ty { $($field:ident),* }) => {
        impl Codec for $type {
            fn put(&self, to: &mut Encoder) {
                $(to.put(&self.$field);)*
            }

            fn get(from: &mut Decoder) -> Option<Self> {
                Some(Self { $($field: from.get()?),* })
            }
        }
    };
}

/// Implements [`Codec`] for an enum, given a number and names for the fields of each case.
macro_rules! cases {
    ($type:ty: $($number:literal $case:ident $(($($item:ident),*))? $({$($field:ident),*})?,)*) => {
        impl Codec for $type {
            fn put(&self, to: &mut Encoder) {
                match self {
                    $(Self::$case $(($($item),*))? $({$($field),*})? => {
                        u64::put(&$number, to);
                        $($(to.put($item);)*)?
                        $($(to.put($field);)*)?
                    })*
                }
            }

            fn get(from: &mut Decoder) -> Option<Self> {
                match from.get::<u64>()? {
                    $($number => {
                        $($(let $item = from.get()?;)*)?
                        $($(let $field = from.get()?;)*)?
                        Some(Self::$case $(($($item),*))? $({$($field),*})?)
                    })*
                    _ => None,
                }
            }
        }
    };
}

/// Implements [`Codec`] for a type by way of another.
macro_rules! by_way_of {
    ($($type:ty as $other:ty: $there:expr, $back:expr;)*) => {$(
        impl Codec for $type {
            fn put(&self, to: &mut Encoder) {
                let there: fn(&$type) -> $other = $there;
                to.put(&there(self));
            }

            fn get(from: &mut Decoder) -> Option<Self> {
                let back: fn($other) -> Option<$type> = $back;
                back(from.get()?)
            }
        }
    )*};
}

pub(super) use {by_way_of, cases, record};

/// Seven bits to a byte, the lowest first.
impl Codec for u64 {
    fn put(&self, to: &mut Encoder) {
        let mut rest = *self;
        while rest >= 0x80 {
            to.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        to.bytes.push(rest as u8);
    }

    fn get(from: &mut Decoder) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *from.rest.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

by_way_of! {
    usize as u64: |&it| it as u64, |it| it.try_into().ok();
    u32 as u64: |&it| it.into(), |it| it.try_into().ok();
    i64 as u64: |&it| it as u64, |it| Some(it as i64);
    bool as u64: |&it| it.into(), |it| Some(it != 0);
    String as Name: |it| it.into(), |it| Some(it.into());
}

impl Codec for Name {
    fn put(&self, to: &mut Encoder) {
        to.run(self.as_bytes());
    }

    fn get(from: &mut Decoder) -> Option<Name> {
        from.text().map(Name::from)
    }
}

impl Codec for Arc<[u8]> {
    fn put(&self, to: &mut Encoder) {
        to.run(self);
    }

    fn get(from: &mut Decoder) -> Option<Self> {
        from.run().map(Arc::from)
    }
}

impl<T: Codec> Codec for Option<T> {
    fn put(&self, to: &mut Encoder) {
        to.list(self.iter());
    }

    fn get(from: &mut Decoder) -> Option<Self> {
        if from.get()? { from.get().map(Some) } else { Some(None) }
    }
}

impl<T: Codec> Codec for Vec<T> {
    fn put(&self, to: &mut Encoder) {
        to.list(self.iter());
    }

    fn get(from: &mut Decoder) -> Option<Self> {
        from.list::<T, _>()
    }
}

impl<T: Codec> Codec for Arc<T> {
    fn put(&self, to: &mut Encoder) {
        to.put(&**self);
    }

    fn get(from: &mut Decoder) -> Option<Self> {
        from.get().map(Arc::new)
    }
}

impl<A: Codec, B: Codec> Codec for (A, B) {
    fn put(&self, to: &mut Encoder) {
        to.put(&self.0);
        to.put(&self.1);
    }

    fn get(from: &mut Decoder) -> Option<Self> {
        Some((from.get()?, from.get()?))
    }
}

/// Implements [`Codec`] for a map from keys of this type.
macro_rules! maps {
    ($($map:ty: $key:ty, $value:ty;)*) => {$(
        impl Codec for $map {
            fn put(&self, to: &mut Encoder) {
                to.put(&self.iter().count());
                for (key, value) in self.iter() {
                    to.put(key);
                    to.put(value);
                }
            }

            fn get(from: &mut Decoder) -> Option<Self> {
                from.list::<($key, $value), _>()
            }
        }
    )*};
}

maps! {
    tenfold_ir::Attributes: Name, tenfold_ir::Attribute;
    BTreeMap<String, usize>: String, usize;
    BTreeMap<Name, tenfold_tf::state::Variable>: Name, tenfold_tf::state::Variable;
    FxHashMap<tenfold_ir::Location, usize>: tenfold_ir::Location, usize;
}

/// A place in one of the model's files, or else in these bytes, where it follows its first mention.
impl Codec for Buffer {
    fn put(&self, to: &mut Encoder) {
        to.put(&self.len());
        let origin = to.contents.locate(self);
        to.put(&origin);
        if origin.is_none() {
            let address = (self.as_ptr().addr(), self.len());
            let earlier = to.written.get(&address).copied();
            to.put(&earlier);
            if earlier.is_none() {
                to.bytes.resize(to.bytes.len().next_multiple_of(alignment(self.len())), 0);
                to.written.insert(address, to.bytes.len());
                to.bytes.extend(&**self);
            }
        }
    }

    fn get(from: &mut Decoder) -> Option<Buffer> {
        let len: usize = from.get()?;
        if let Some((file, offset)) = from.get()? {
            return from.contents.slice(file, offset, len);
        }
        let start = match from.get()? {
            Some(earlier) => earlier,
            None => {
                let start = (from.bytes.len() - from.rest.len()).next_multiple_of(alignment(len));
                from.rest = from.bytes.get(start.checked_add(len)?..)?;
                start
            }
        };
        from.bytes.slice(start..start.checked_add(len)?)
    }
}

fn alignment(len: usize) -> usize {
    if len < ALIGNMENT { size_of::<u64>() } else { ALIGNMENT }
}

impl Codec for Tensor {
    fn put(&self, to: &mut Encoder) {
        to.put(&self.dtype());
        to.list(self.shape().iter());
        to.put(&self.buffer().cloned());
        self.as_strings().unwrap_or_default().iter().for_each(|string| to.run(string));
    }

    fn get(from: &mut Decoder) -> Option<Tensor> {
        let (dtype, shape): (_, Vec<usize>) = from.get()?;
        if let Some(buffer) = from.get()? {
            return Tensor::from_buffer(dtype, &shape, buffer).ok();
        }
        let strings = (0..tenfold_tensor::element_count(&shape).ok()?).map(|_| from.run());
        Tensor::from_strings(&shape, strings.map(|it| it.map(Vec::from)).collect::<Option<_>>()?)
            .ok()
    }
}
