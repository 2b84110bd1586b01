//! Decodes attributes, locations and types when they are first used, and keeps them.

use std::sync::Arc;

use tenfold_ir::{
    Attribute, Error, Location, MAX_DEPTH, Name, Registry, Result, Type, error, text,
};
use tenfold_tensor::Buffer;

use super::container::{Container, Entry};
use super::cursor::Cursor;

#[derive(Clone)]
pub enum Item {
    Attribute(Attribute),
    Location(Location),
    Type(Type),
}

/// The size of an item when all that it refers to is written out. Entries share their parts, so
/// a small file could otherwise describe an item too large to print or compare.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub depth: usize,
    parts: usize,
}

pub struct Entries<'a> {
    pub file: &'a Buffer,
    pub container: &'a Container<'a>,
    pub registry: &'a Registry,
    /// The attributes, and then the types.
    decoded: Vec<Option<(Item, Extent)>>,
    strings: Vec<Option<Arc<[u8]>>>,
    /// How many items are being decoded, each for the one before.
    pub nesting: usize,
    /// Of the item that is being decoded, so far.
    pub extent: Extent,
}

impl<'a> Entries<'a> {
    pub fn new(
        file: &'a Buffer,
        container: &'a Container<'a>,
        registry: &'a Registry,
    ) -> Entries<'a> {
        let decoded = vec![None; container.attributes.len() + container.types.len()];
        let strings = vec![None; container.strings.len()];
        Entries {
            file,
            container,
            registry,
            decoded,
            strings,
            nesting: 0,
            extent: Extent::default(),
        }
    }

    pub fn string(&mut self, cursor: &mut Cursor) -> Result<Arc<[u8]>> {
        let index = cursor.unsigned()?;
        let bytes = *cursor.lookup(&self.container.strings, index, "string")?;
        self.extent.parts += bytes.len() / 64;
        Ok(self.strings[index as usize].get_or_insert_with(|| bytes.into()).clone())
    }

    pub fn attribute(&mut self, cursor: &mut Cursor) -> Result<Attribute> {
        let index = cursor.unsigned()?;
        self.attribute_at(cursor, index)
    }

    /// An attribute whose index has a flag that says whether it is there.
    pub fn optional_attribute(&mut self, cursor: &mut Cursor) -> Result<Option<Attribute>> {
        let (index, is_present) = cursor.flagged()?;
        is_present.then(|| self.attribute_at(cursor, index)).transpose()
    }

    fn attribute_at(&mut self, cursor: &Cursor, index: u64) -> Result<Attribute> {
        let entry = cursor.lookup(&self.container.attributes, index, "attribute")?;
        match self.item(index as usize, entry)? {
            Item::Attribute(attribute) => Ok(attribute),
            _ => Err(cursor.corrupt("expected an attribute, but found a location")),
        }
    }

    /// A string attribute that is used as a name.
    pub fn name(&mut self, cursor: &mut Cursor) -> Result<Name> {
        // Names are copied, so a long one that is used often could take any amount of memory.
        const LONGEST_NAME: usize = 1 << 14;
        match self.attribute(cursor)? {
            Attribute::String(bytes) if bytes.len() <= LONGEST_NAME => {
                Ok(String::from_utf8_lossy(&bytes).into())
            }
            other => Err(cursor.corrupt(format_args!("expected a name, not {}", other.describe()))),
        }
    }

    pub fn location(&mut self, cursor: &mut Cursor) -> Result<Location> {
        let index = cursor.unsigned()?;
        let entry = cursor.lookup(&self.container.attributes, index, "attribute")?;
        match self.item(index as usize, entry)? {
            Item::Location(location) => Ok(location),
            _ => Err(cursor.corrupt("expected a location, but found an attribute")),
        }
    }

    pub fn ty(&mut self, cursor: &mut Cursor) -> Result<Type> {
        let index = cursor.unsigned()?;
        self.type_at(cursor, index)
    }

    pub fn type_at(&mut self, cursor: &Cursor, index: u64) -> Result<Type> {
        let entry = cursor.lookup(&self.container.types, index, "type")?;
        match self.item(self.container.attributes.len() + index as usize, entry)? {
            Item::Type(ty) => Ok(ty),
            _ => Err(cursor.corrupt("expected a type")),
        }
    }

    pub fn types(&mut self, cursor: &mut Cursor) -> Result<Vec<Type>> {
        cursor.list(|cursor| self.ty(cursor))
    }

    fn item(&mut self, slot: usize, entry: &Entry<'a>) -> Result<Item> {
        let (item, extent) = match self.decoded[slot].clone() {
            Some(known) => known,
            None if self.nesting >= MAX_DEPTH => return Err(too_deep()),
            None => {
                let outer = std::mem::take(&mut self.extent);
                self.nesting += 1;
                let item = self.decode(entry, slot >= self.container.attributes.len())?;
                self.nesting -= 1;
                let extent = std::mem::replace(&mut self.extent, outer);
                self.decoded[slot].insert((item, extent)).clone()
            }
        };
        if self.nesting > 0 {
            self.extent.depth = self.extent.depth.max(extent.depth + 1);
            self.extent.parts += extent.parts + 1;
            if self.extent.depth > MAX_DEPTH {
                return Err(too_deep());
            }
            if self.extent.parts > (1 << 20) + 16 * self.container.size {
                return Err(entry.data.corrupt("an attribute or a type has too many parts"));
            }
        }
        Ok(item)
    }

    fn decode(&mut self, entry: &Entry<'a>, is_type: bool) -> Result<Item> {
        let mut data = entry.data;
        if !entry.is_binary {
            let source = data.rest().strip_suffix(&[0]).and_then(|text| str::from_utf8(text).ok());
            let source = source.ok_or_else(|| data.corrupt("expected text"))?;
            return match is_type {
                true => text::parse_type(source).map(Item::Type),
                false => text::parse_attribute_with(source, self.registry).map(Item::Attribute),
            }
            .map_err(|error| data.corrupt(&error.message));
        }
        let (dialect, code) = (entry.dialect, data.unsigned()?);
        let item = match (dialect, is_type) {
            (_, true) => self.dialect_type(dialect, code, &mut data)?.map(Item::Type),
            ("builtin", _) => self.builtin_item(code, &mut data)?,
            ("sdy", _) => self.sharding_attribute(code, &mut data)?.map(Item::Attribute),
            _ => self.hlo_attribute(dialect, code, &mut data)?.map(Item::Attribute),
        };
        let what = if is_type { "type" } else { "attribute" };
        let item = item.ok_or_else(|| {
            error!("the bytecode has {what} number {code} of the dialect '{dialect}', which Tenfold does not know")
        })?;
        if !data.is_empty() {
            return Err(data.corrupt(format_args!("bytes are left after a {dialect} {what}")));
        }
        Ok(item)
    }
}

fn too_deep() -> Error {
    error!("the bytecode nests attributes or types more than {MAX_DEPTH} deep")
}
