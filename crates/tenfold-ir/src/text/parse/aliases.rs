//! Aliases, and the types and attributes that are kept as text with their aliases filled in.
//!
//! Aliases can refer to each other, so a short text could stand for an enormous or very deep value.
//! Each therefore knows its full size and depth, which count wherever it is used.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::Parser;
use crate::text::{continues_identifier, print::location_text};
use crate::{Attribute, Location, Result, Type};

/// What all uses of aliases together may stand for: this many bytes, and so many more for each
/// byte of the text.
const EXPANSION_LIMIT: (usize, usize) = (1 << 24, 1 << 10);

#[derive(Clone)]
pub(super) enum Aliased {
    Type(Type),
    Attribute(Attribute),
    Location(Location),
}

#[derive(Default)]
pub(super) struct Aliases<'a> {
    /// Each alias with its full size and depth, by its name with the `#` or `!`.
    defined: FxHashMap<&'a str, (Aliased, usize, usize)>,
    /// The size of the aliases that have been used.
    pub expansion: usize,
    /// The greatest depth that was reached since the last definition began.
    pub deepest: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn alias_definition(&mut self) -> Result<()> {
        let (sigil, start) = (self.peek(), self.mark());
        let name = self.prefixed(sigil, "an alias")?;
        if name.contains('.') {
            return Err(self.error_at(start, "an alias may not have a dot in its name"));
        }
        self.expect("=")?;
        let outer = self.aliases.expansion;
        self.aliases.deepest = 0;
        let value = match sigil {
            b'!' => Aliased::Type(self.ty()?),
            _ if self.eat("loc") => Aliased::Location(self.parenthesized_location()?),
            _ => Aliased::Attribute(self.attribute()?),
        };
        let size = (self.aliases.expansion - outer).saturating_add(self.position - start);
        // Locations are written as aliases again, so they never grow.
        if matches!(value, Aliased::Location(_)) {
            self.aliases.expansion = outer;
        }
        if self.aliases.defined.insert(name, (value, size, self.aliases.deepest)).is_some() {
            return Err(self.error_at(start, format!("the alias {name} is defined twice")));
        }
        Ok(())
    }

    pub(super) fn defined_alias(&self, name: &str) -> Option<&Aliased> {
        self.aliases.defined.get(name).map(|(value, ..)| value)
    }

    /// The value of the alias `name`, which has just been read.
    pub(super) fn use_alias(&mut self, name: &str) -> Result<Aliased> {
        let Some((value, size, depth)) = self.aliases.defined.get(name).cloned() else {
            let message = format!("the alias {name} is not defined before this use");
            return Err(self.error_at(self.position - name.len(), message));
        };
        self.aliases.expansion = self.aliases.expansion.saturating_add(size);
        self.reach_depth((self.depth + depth).saturating_sub(1))?;
        if !matches!(value, Aliased::Location(_)) {
            self.check_expansion()?;
        }
        Ok(value)
    }

    fn check_expansion(&mut self) -> Result<()> {
        let limit = EXPANSION_LIMIT.0 + self.text.len().saturating_mul(EXPANSION_LIMIT.1);
        if self.aliases.expansion > limit {
            return Err(self.error(format!("aliases stand for more than {limit} bytes of text")));
        }
        Ok(())
    }

    /// A location where an attribute is expected.
    pub(super) fn location_attribute(&mut self, location: &Location) -> Result<Attribute> {
        self.check_expansion()?;
        Ok(Attribute::Opaque(format!("loc({})", location_text(location)).into()))
    }

    /// Copies the brackets that open here, if any do, and all that is between them.
    pub(super) fn copy_brackets(&mut self, out: &mut String) -> Result<()> {
        if !matches!(self.byte(0), b'<' | b'[') {
            return Ok(());
        }
        let start = self.position;
        let mut closers = Vec::new();
        loop {
            let before = self.position;
            let byte = self.peek();
            if self.position > before {
                out.push(' ');
            }
            match byte {
                b'"' => drop(write!(out, "\"{}\"", self.raw_string()?)),
                b'#' | b'!' => self.copy_name(out)?,
                b'-' if self.eat("->") => out.push_str("->"),
                _ => {
                    let Some(character) = self.rest().chars().next() else {
                        return Err(self.error_at(start, "this bracket is never closed"));
                    };
                    self.track_bracket(byte, &mut closers)?;
                    out.push(character);
                    self.position += character.len_utf8();
                }
            }
            if closers.is_empty() {
                return Ok(());
            }
        }
    }

    fn track_bracket(&mut self, byte: u8, closers: &mut Vec<u8>) -> Result<()> {
        let is_comparison = self.byte(1) == b'=' && closers.last() == Some(&b')');
        match byte {
            b'<' | b'>' if is_comparison => {}
            b'<' => closers.push(b'>'),
            b'(' => closers.push(b')'),
            b'[' => closers.push(b']'),
            b'{' => closers.push(b'}'),
            b'>' | b')' | b']' | b'}' => {
                if let Some(closer) = closers.pop().filter(|&closer| closer != byte) {
                    return Err(self.expected(&format!("'{}'", closer as char)));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Copies a name that starts with `#` or `!`, or what it stands for if it is an alias.
    fn copy_name(&mut self, out: &mut String) -> Result<()> {
        let start = self.position;
        self.position += 1;
        self.take_while(continues_identifier);
        let name = &self.text[start..self.position];
        let _ = match self.defined_alias(name).filter(|_| self.byte(0) != b'<') {
            None => out.write_str(name),
            Some(_) => match self.use_alias(name)? {
                Aliased::Type(ty) => write!(out, "{ty}"),
                Aliased::Attribute(attribute) => write!(out, "{attribute}"),
                Aliased::Location(place) => write!(out, "{}", self.location_attribute(&place)?),
            },
        };
        Ok(())
    }

    /// `name` and the brackets that follow it, as text.
    pub(super) fn opaque_text(&mut self, name: &str) -> Result<String> {
        let mut text = name.to_owned();
        if self.byte(0) == b'<' {
            self.copy_brackets(&mut text)?;
        }
        Ok(text)
    }
}
