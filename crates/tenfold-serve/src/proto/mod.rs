//! TensorFlow Serving's messages. Each is declared once, and that gives its Rust type, its wire
//! format, its text format and its descriptor for reflection.

mod config;
mod descriptors;
mod fields;
mod google;
mod serving;
mod tensorflow;

use bytes::Bytes;

pub use config::*;
pub use descriptors::Descriptors;
pub use fields::{Encoded, Schema};
pub use google::*;
pub use serving::*;
pub use tensorflow::*;

use crate::error::{Result, error};

/// Declares messages of one package, with `name = number: Type` for each field.
macro_rules! messages {
    ($package:literal; $(
        $(#[$doc:meta])* $name:ident { $($field:ident = $number:literal: $ty:ty),* $(,)? }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct $name {
            $(pub $field: $ty),*
        }

        #[allow(unused, clippy::match_single_binding)] // in a message without fields
        const _: () = {
            use bytes::{Buf, BufMut};
            use prost::encoding::{DecodeContext, WireType, skip_field};
            use $crate::proto::fields::{Field, Merged, Schema};

            impl prost::Message for $name {
                fn encode_raw(&self, out: &mut impl BufMut) {
                    $(self.$field.encode_field($number, out);)*
                }

                fn merge_field(
                    &mut self,
                    number: u32,
                    wire: WireType,
                    bytes: &mut impl Buf,
                    context: DecodeContext,
                ) -> Merged {
                    match number {
                        $($number => Field::merge(&mut self.$field, wire, bytes, context),)*
                        _ => skip_field(wire, number, bytes, context),
                    }
                }

                fn encoded_len(&self) -> usize {
                    0 $(+ self.$field.field_length($number))*
                }

                fn clear(&mut self) {
                    *self = Self::default();
                }
            }

            impl Schema for $name {
                const PACKAGE: &str = $package;
                const NAME: &str = stringify!($name);
                const TEXT_FIELDS: tenfold_tf::formats::text_format::Fields =
                    &[$((stringify!($field), $number, <$ty as Field>::TEXT)),*];

                fn describe_fields(all: &mut $crate::proto::Descriptors) {
                    $(<$ty as Field>::describe(stringify!($field), $number, all);)*
                }
            }
        };
    )*};
}

/// Declares an enumeration, whose `values` are pairs of a name and a number.
macro_rules! enumeration {
    ($(#[$doc:meta])* $package:literal $name:ident = $values:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq)]
        pub struct $name(pub i32);

        impl $name {
            fn values() -> impl Iterator<Item = (String, i32)> {
                $values.into_iter().map(|(name, number)| (name.into(), number))
            }

            pub fn name(self) -> String {
                Self::values().find(|value| value.1 == self.0).unwrap_or_default().0
            }
        }

        const _: () = {
            use bytes::{Buf, BufMut};
            use prost::encoding::{DecodeContext, WireType, int32};
            use tenfold_tf::formats::text_format::Kind;
            use $crate::proto::descriptors::{Descriptors, FieldType};
            use $crate::proto::fields::{Merged, Value};

            impl Value for $name {
                const KIND: Kind = Kind::Int;

                fn field_type(all: &mut Descriptors) -> FieldType {
                    all.enumeration($package, stringify!($name), Self::values().collect())
                }

                fn put(number: u32, value: &Self, out: &mut impl BufMut) {
                    int32::encode(number, &value.0, out);
                }

                fn take(
                    wire: WireType,
                    value: &mut Self,
                    bytes: &mut impl Buf,
                    context: DecodeContext,
                ) -> Merged {
                    int32::merge(wire, &mut value.0, bytes, context)
                }

                fn length(number: u32, value: &Self) -> usize {
                    int32::encoded_len(number, &value.0)
                }
            }
        };
    };
}

use {enumeration, messages};

/// Reads a message, whose fields of bytes share `bytes`.
pub fn decode<M: Schema>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|cause| error!(InvalidArgument, "expected a {}: {cause}", M::NAME))
}

/// Reads the text format in the file `name`.
pub fn from_text<M: Schema>(name: &str, text: &[u8]) -> tenfold_ir::Result<M> {
    let bytes = tenfold_tf::formats::text_format::from_text(&name.into(), text, M::TEXT_FIELDS)?;
    decode(bytes.into()).map_err(|error| tenfold_ir::error!("{name}: {error}"))
}
