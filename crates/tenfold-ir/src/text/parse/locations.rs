//! Locations.

use super::Parser;
use super::aliases::Aliased;
use crate::{Location, LocationKind, Name, Result};

/// The location that an op claims.
pub(in crate::text) enum Stated<'a> {
    Known(Location),
    /// An alias, which may be defined further on, and where it is used.
    Alias(&'a str, usize),
}

impl<'a> Parser<'a> {
    /// `loc(...)` after an op or an argument, if it is there.
    pub(in crate::text) fn trailing_location(&mut self) -> Result<Option<Stated<'a>>> {
        if !self.eat("loc") {
            return Ok(None);
        }
        self.expect("(")?;
        let (start, expansion) = (self.mark(), self.aliases.expansion);
        let stated = match self.peek() {
            b'#' => Stated::Alias(self.prefixed(b'#', "an alias")?, start),
            _ => Stated::Known(self.location()?),
        };
        self.aliases.expansion = expansion;
        self.expect(")")?;
        Ok(Some(stated))
    }

    pub(super) fn apply_stated_locations(&mut self) -> Result<()> {
        for (op, stated) in std::mem::take(&mut self.stated_locations) {
            let location = match stated {
                Stated::Known(location) => location,
                Stated::Alias(name, position) => match self.defined_alias(name) {
                    Some(Aliased::Location(location)) => location.clone(),
                    _ => {
                        return Err(
                            self.error_at(position, format!("{name} is not defined as a location"))
                        );
                    }
                },
            };
            self.module.set_location(op, location);
        }
        Ok(())
    }

    pub(super) fn parenthesized_location(&mut self) -> Result<Location> {
        self.expect("(")?;
        let location = self.location()?;
        self.expect(")")?;
        Ok(location)
    }

    fn location(&mut self) -> Result<Location> {
        self.nested(|p| match p.peek() {
            b'"' => p.file_or_name(),
            b'#' => p.location_alias(),
            _ if p.eat("unknown") => Ok(Location::UNKNOWN),
            _ if p.eat("callsite") => p.call_site(),
            _ if p.eat("fused") => p.fused(),
            _ => Err(p.expected("a location")),
        })
    }

    fn location_alias(&mut self) -> Result<Location> {
        let start = self.mark();
        let name = self.prefixed(b'#', "an alias")?;
        match self.use_alias(name)? {
            Aliased::Location(location) => Ok(location),
            _ => Err(self.error_at(start, format!("{name} is not defined as a location"))),
        }
    }

    fn file_or_name(&mut self) -> Result<Location> {
        // A path need not be UTF-8, and is only ever shown.
        let name = Name::new(String::from_utf8_lossy(&self.string()?));
        if self.eat(":") {
            return self.file_location(name);
        }
        let inner =
            if self.peek() == b'(' { self.parenthesized_location()? } else { Location::UNKNOWN };
        Ok(Location::new(LocationKind::Named { name, inner }))
    }

    /// `3`, `3:4`, `3:4 to :9` or `3:4 to 5:6`.
    fn file_location(&mut self, file: Name) -> Result<Location> {
        let line = self.integer()?;
        let column = if self.eat(":") { self.integer()? } else { 0 };
        let mut end = None;
        if self.eat("to") {
            let end_line = if self.peek() == b':' { line } else { self.integer()? };
            self.expect(":")?;
            end = Some((end_line, self.integer()?));
        }
        Ok(Location::new(LocationKind::File { file, line, column, end }))
    }

    fn call_site(&mut self) -> Result<Location> {
        self.expect("(")?;
        let callee = self.location()?;
        self.expect("at")?;
        let caller = self.location()?;
        self.expect(")")?;
        Ok(Location::new(LocationKind::CallSite { callee, caller }))
    }

    fn fused(&mut self) -> Result<Location> {
        let mut metadata = None;
        if self.eat("<") {
            metadata = Some(self.attribute()?);
            self.expect(">")?;
        }
        let locations = self.list("[", "]", Parser::location)?;
        Ok(Location::new(LocationKind::Fused { locations, metadata }))
    }
}
