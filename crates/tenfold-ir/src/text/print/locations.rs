//! Locations. Each is written once, as an alias at the end of the text.

use rustc_hash::FxHashMap;

use super::Printer;
use crate::{Location, LocationKind};

#[derive(Default)]
pub(super) struct Aliases {
    /// Shared locations are found by address, so that none is walked twice.
    by_address: FxHashMap<*const LocationKind, u32>,
    by_text: FxHashMap<String, u32>,
    pub definitions: String,
}

/// What goes between the parentheses of `loc(...)`, with no aliases.
pub(in crate::text) fn location_text(location: &Location) -> String {
    let mut printer = Printer::detached();
    printer.inline_location(location);
    printer.out
}

impl Printer<'_> {
    pub(super) fn trailing_location(&mut self, location: &Location) {
        self.write(" loc(");
        self.aliased_location(location);
        self.write(")");
    }

    fn inline_location(&mut self, location: &Location) {
        match location.kind() {
            Some(kind) => self.location(kind, Printer::inline_location),
            None => self.write("unknown"),
        }
    }

    fn aliased_location(&mut self, location: &Location) {
        let Some(kind) = location.kind() else { return self.write("unknown") };
        let address = std::ptr::from_ref(kind);
        let number = self.locations.by_address.get(&address).copied().unwrap_or_else(|| {
            let start = self.out.len();
            self.location(kind, Printer::aliased_location);
            self.locations.define(address, self.out.split_off(start))
        });
        self.numbered("#loc", number);
    }

    fn location(&mut self, kind: &LocationKind, inner: fn(&mut Self, &Location)) {
        match kind {
            LocationKind::File { file, line, column, end } => {
                self.string(file.as_bytes());
                self.display(format_args!(":{line}:{column}"));
                if let Some((end_line, end_column)) = *end {
                    self.write(" to ");
                    if end_line != *line {
                        self.display(end_line);
                    }
                    self.numbered(":", end_column);
                }
            }
            // TensorFlow names a node in a function `node@function`.
            LocationKind::Node { file, function, node } => {
                let separator = if function.is_empty() { "" } else { "@" };
                self.string(format!("{node}{separator}{function}").as_bytes());
                self.write("(");
                self.string(file.as_bytes());
                self.write(":0:0)");
            }
            LocationKind::Named { name, inner: place } => {
                self.string(name.as_bytes());
                if !place.is_unknown() {
                    self.list("(", [place], ")", inner);
                }
            }
            LocationKind::CallSite { callee, caller } => {
                self.list("callsite(", [callee], " at ", inner);
                self.list("", [caller], ")", inner);
            }
            LocationKind::Fused { locations, metadata } => {
                self.write("fused");
                if metadata.is_some() {
                    self.list("<", metadata, ">", Printer::attribute);
                }
                self.list("[", locations, "]", inner);
            }
        }
    }
}

impl Aliases {
    fn define(&mut self, address: *const LocationKind, text: String) -> u32 {
        let next = self.by_text.len() as u32;
        let number = *self.by_text.entry(text).or_insert_with_key(|text| {
            self.definitions.push_str(&format!("#loc{next} = loc({text})\n"));
            next
        });
        self.by_address.insert(address, number);
        number
    }
}
