//! How each Rust type is a field of a message.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes};
use prost::DecodeError;
use prost::encoding::{self, DecodeContext, WireType};
use prost_types::field_descriptor_proto::Type;
use tenfold_tf::formats::text_format::{Fields, Kind};

use super::descriptors::{Descriptors, FieldType};

pub type Merged = Result<(), DecodeError>;

/// Two bytes on the wire can be an item of hundreds in memory.
const MAX_LIST_BYTES: usize = 64 << 20;

/// A message that `messages!` declares.
pub trait Schema: prost::Message + Default + PartialEq {
    const PACKAGE: &str;
    const NAME: &str;
    const TEXT_FIELDS: Fields;

    fn describe_fields(all: &mut Descriptors);
}

/// A number, string, enumeration or message.
pub trait Value: Default + PartialEq {
    const KIND: Kind;

    fn field_type(all: &mut Descriptors) -> FieldType;
    fn put(number: u32, value: &Self, out: &mut impl BufMut);
    fn take(wire: WireType, value: &mut Self, bytes: &mut impl Buf, _: DecodeContext) -> Merged;
    fn length(number: u32, value: &Self) -> usize;

    fn put_list(number: u32, list: &[Self], out: &mut impl BufMut) {
        list.iter().for_each(|value| Self::put(number, value, out));
    }

    fn take_list(
        wire: WireType,
        list: &mut Vec<Self>,
        bytes: &mut impl Buf,
        context: DecodeContext,
    ) -> Merged {
        expect_room::<Self>(list.len())?;
        let mut value = Self::default();
        Self::take(wire, &mut value, bytes, context).map(|()| list.push(value))
    }

    fn list_length(number: u32, list: &[Self]) -> usize {
        list.iter().map(|value| Self::length(number, value)).sum()
    }
}

/// A value, or an option, list or map of values.
pub trait Field {
    const TEXT: Kind;

    fn describe(name: &str, number: i32, all: &mut Descriptors);
    fn encode_field(&self, number: u32, out: &mut impl BufMut);
    fn merge(&mut self, wire: WireType, bytes: &mut impl Buf, context: DecodeContext) -> Merged;
    fn field_length(&self, number: u32) -> usize;
}

/// A message that stays as it was on the wire.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Encoded<M>(pub Bytes, PhantomData<M>);

impl<M> Encoded<M> {
    pub fn new(bytes: impl Into<Bytes>) -> Encoded<M> {
        Encoded(bytes.into(), PhantomData)
    }
}

/// A field that a config file may have, but that means nothing here.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Unread;

#[allow(deprecated)] // prost has no other way to make its error
fn expect_room<T>(count: usize) -> Merged {
    match count * size_of::<T>() < MAX_LIST_BYTES {
        true => Ok(()),
        false => Err(DecodeError::new(format!("a field has more than {count} items"))),
    }
}

macro_rules! scalars {
    ($($ty:ty: $coding:ident $described:ident $kind:ident $($packed:ident)?,)*) => {$(
        impl Value for $ty {
            const KIND: Kind = Kind::$kind;

            fn field_type(_: &mut Descriptors) -> FieldType {
                (Type::$described, None)
            }

            fn put(number: u32, value: &Self, out: &mut impl BufMut) {
                encoding::$coding::encode(number, value, out);
            }

            fn take(
                wire: WireType,
                value: &mut Self,
                bytes: &mut impl Buf,
                context: DecodeContext,
            ) -> Merged {
                encoding::$coding::merge(wire, value, bytes, context)
            }

            fn length(number: u32, value: &Self) -> usize {
                encoding::$coding::encoded_len(number, value)
            }

            $(scalars!($packed $coding);)?
        }
    )*};
    (packed $coding:ident) => {
        fn put_list(number: u32, list: &[Self], out: &mut impl BufMut) {
            encoding::$coding::encode_packed(number, list, out);
        }

        fn take_list(
            wire: WireType,
            list: &mut Vec<Self>,
            bytes: &mut impl Buf,
            context: DecodeContext,
        ) -> Merged {
            encoding::$coding::merge_repeated(wire, list, bytes, context)
        }

        fn list_length(number: u32, list: &[Self]) -> usize {
            encoding::$coding::encoded_len_packed(number, list)
        }
    };
}

scalars! {
    bool: bool Bool Bool packed,
    i32: int32 Int32 Int packed,
    i64: int64 Int64 Int packed,
    u32: uint32 Uint32 Int packed,
    u64: uint64 Uint64 Int packed,
    f32: float Float Float packed,
    f64: double Double Double packed,
    String: string String Bytes,
    Bytes: bytes Bytes Bytes,
}

impl<M: Schema> Value for M {
    const KIND: Kind = Kind::Message(|| M::TEXT_FIELDS);

    fn field_type(all: &mut Descriptors) -> FieldType {
        (Type::Message, Some(all.message::<M>()))
    }

    fn put(number: u32, value: &M, out: &mut impl BufMut) {
        encoding::message::encode(number, value, out);
    }

    fn take(wire: WireType, value: &mut M, bytes: &mut impl Buf, context: DecodeContext) -> Merged {
        encoding::message::merge(wire, value, bytes, context)
    }

    fn length(number: u32, value: &M) -> usize {
        encoding::message::encoded_len(number, value)
    }
}

impl<M: Schema> Value for Encoded<M> {
    const KIND: Kind = M::KIND;

    fn field_type(all: &mut Descriptors) -> FieldType {
        M::field_type(all)
    }

    fn put(number: u32, value: &Self, out: &mut impl BufMut) {
        Value::put(number, &value.0, out);
    }

    fn take(wire: WireType, value: &mut Self, bytes: &mut impl Buf, at: DecodeContext) -> Merged {
        Value::take(wire, &mut value.0, bytes, at)
    }

    fn length(number: u32, value: &Self) -> usize {
        Value::length(number, &value.0)
    }
}

impl<T: Value> Field for T {
    const TEXT: Kind = T::KIND;

    fn describe(name: &str, number: i32, all: &mut Descriptors) {
        all.field(name, number, false, T::field_type);
    }

    fn encode_field(&self, number: u32, out: &mut impl BufMut) {
        if *self != T::default() {
            T::put(number, self, out);
        }
    }

    fn merge(&mut self, wire: WireType, bytes: &mut impl Buf, context: DecodeContext) -> Merged {
        T::take(wire, self, bytes, context)
    }

    fn field_length(&self, number: u32) -> usize {
        if *self == T::default() { 0 } else { T::length(number, self) }
    }
}

impl<T: Value> Field for Option<T> {
    const TEXT: Kind = T::KIND;

    fn describe(name: &str, number: i32, all: &mut Descriptors) {
        T::describe(name, number, all);
    }

    fn encode_field(&self, number: u32, out: &mut impl BufMut) {
        self.iter().for_each(|value| T::put(number, value, out));
    }

    fn merge(&mut self, wire: WireType, bytes: &mut impl Buf, context: DecodeContext) -> Merged {
        T::take(wire, self.get_or_insert_default(), bytes, context)
    }

    fn field_length(&self, number: u32) -> usize {
        self.as_ref().map_or(0, |value| T::length(number, value))
    }
}

impl<T: Value> Field for Vec<T> {
    const TEXT: Kind = T::KIND;

    fn describe(name: &str, number: i32, all: &mut Descriptors) {
        all.field(name, number, true, T::field_type);
    }

    fn encode_field(&self, number: u32, out: &mut impl BufMut) {
        T::put_list(number, self, out);
    }

    fn merge(&mut self, wire: WireType, bytes: &mut impl Buf, context: DecodeContext) -> Merged {
        T::take_list(wire, self, bytes, context)
    }

    fn field_length(&self, number: u32) -> usize {
        T::list_length(number, self)
    }
}

impl<T: Value> Field for BTreeMap<String, T> {
    const TEXT: Kind =
        Kind::Message(|| const { &[("key", 1, Kind::Bytes), ("value", 2, T::KIND)] });

    fn describe(name: &str, number: i32, all: &mut Descriptors) {
        all.map(name, number, T::field_type);
    }

    fn encode_field(&self, number: u32, out: &mut impl BufMut) {
        let (put, length) = (<String as Value>::put, String::length);
        encoding::btree_map::encode(put, length, T::put, T::length, number, self, out);
    }

    fn merge(&mut self, wire: WireType, bytes: &mut impl Buf, context: DecodeContext) -> Merged {
        encoding::check_wire_type(WireType::LengthDelimited, wire)?;
        expect_room::<(String, T)>(self.len())?;
        encoding::btree_map::merge(<String as Value>::take, T::take, self, bytes, context)
    }

    fn field_length(&self, number: u32) -> usize {
        encoding::btree_map::encoded_len(String::length, T::length, number, self)
    }
}

impl Field for Unread {
    const TEXT: Kind = Kind::Ignored;

    fn describe(_: &str, _: i32, _: &mut Descriptors) {}

    fn encode_field(&self, _: u32, _: &mut impl BufMut) {}

    fn merge(&mut self, wire: WireType, bytes: &mut impl Buf, context: DecodeContext) -> Merged {
        encoding::skip_field(wire, 0, bytes, context)
    }

    fn field_length(&self, _: u32) -> usize {
        0
    }
}
