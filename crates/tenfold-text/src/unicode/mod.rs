//! Unicode as ICU has it: encodings, scripts, normal forms and classes of characters.

mod encodings;
mod normalize;
mod scripts;

use std::ops::RangeInclusive;

pub use encodings::Encoding;
pub use normalize::Form;
use regex_syntax::hir::{Class, HirKind};
pub(crate) use scripts::is_script_name;
pub use scripts::script;

/// The character that `bytes` begin with and its length, or else the length of what is malformed.
/// There must be a byte.
pub fn first_character(bytes: &[u8]) -> (Option<char>, usize) {
    if bytes[0].is_ascii() {
        return (Some(bytes[0].into()), 1);
    }
    let chunk = bytes[..bytes.len().min(4)].utf8_chunks().next().expect("there is a byte");
    match chunk.valid().chars().next() {
        Some(character) => (Some(character), character.len_utf8()),
        None => (None, chunk.invalid().len()),
    }
}

/// Whether a byte of UTF-8 continues a character.
pub fn is_trail(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// The members of a class in the syntax of the `regex` crate, in order.
pub(crate) fn class_ranges(class: &str) -> Vec<RangeInclusive<char>> {
    match regex_syntax::parse(class).map(|class| class.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => {
            class.iter().map(|range| range.start()..=range.end()).collect()
        }
        Ok(HirKind::Literal(only)) => {
            String::from_utf8_lossy(&only.0).chars().map(|c| c..=c).collect()
        }
        _ => Vec::new(),
    }
}
