//! Splits a file into its tables, without decoding what they hold.

use tenfold_ir::{Result, ensure};

use super::cursor::Cursor;
use crate::bytecode::codes::{MAGIC, section, since};

/// An attribute or a type, as it is stored.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub dialect: &'a str,
    pub data: Cursor<'a>,
    /// Otherwise it is stored as text.
    pub is_binary: bool,
}

pub struct StoredName<'a> {
    pub dialect: &'a str,
    pub name: &'a str,
    /// Whether the writer knew the op, and so gave its properties a layout of their own.
    pub was_registered: bool,
}

#[derive(Default)]
pub struct Container<'a> {
    pub version: u64,
    pub size: usize,
    pub strings: Vec<&'a [u8]>,
    pub op_names: Vec<StoredName<'a>>,
    pub attributes: Vec<Entry<'a>>,
    pub types: Vec<Entry<'a>>,
    pub properties: Vec<Cursor<'a>>,
    /// The contents of each resource, if the file has them.
    pub resources: Vec<Option<&'a [u8]>>,
    pub ops: Cursor<'a>,
    dialects: Vec<&'a str>,
}

/// The container's version, what wrote the file, and the rest.
pub fn header(file: &[u8]) -> Result<(u64, &[u8], Cursor<'_>)> {
    ensure!(file.starts_with(MAGIC), "expected MLIR bytecode, but the file starts differently");
    let mut cursor = Cursor::new(file);
    cursor.take(MAGIC.len() as u64)?;
    let version = cursor.unsigned()?;
    let length = cursor.rest().iter().take_while(|&&byte| byte != 0).count();
    let producer = cursor.take(length as u64)?.rest();
    cursor.byte()?;
    Ok((version, producer, cursor))
}

impl<'a> Container<'a> {
    pub fn new(file: &'a [u8]) -> Result<Container<'a>> {
        let (version, _, mut cursor) = header(file)?;
        ensure!(
            version <= since::NEWEST,
            "the bytecode has format version {version}, which is newer than the {} that Tenfold \
             reads",
            since::NEWEST
        );
        let mut sections = [None; section::COUNT];
        while !cursor.is_empty() {
            let (id, contents) = cursor.section()?;
            match sections.get_mut(usize::from(id)) {
                Some(slot @ None) => *slot = Some(contents),
                _ => return Err(contents.corrupt(format_args!("section {id} is unexpected"))),
            }
        }
        let optional = |id: u8| sections[usize::from(id)].filter(|part| !part.is_empty());
        let required = |id: u8| {
            sections[usize::from(id)]
                .ok_or_else(|| cursor.corrupt(format_args!("section {id} is missing")))
        };
        let ops = required(section::OPS)?;
        let mut container = Container { version, size: file.len(), ops, ..Container::default() };
        container.strings = strings(required(section::STRINGS)?)?;
        container.read_dialects(required(section::DIALECTS)?)?;
        container.read_entries(required(section::ENTRY_SIZES)?, required(section::ENTRIES)?)?;
        if version >= since::PROPERTIES {
            container.properties = required(section::PROPERTIES)?.list(Cursor::blob)?;
        }
        if let Some(sizes) = optional(section::RESOURCE_SIZES) {
            container.read_resources(sizes, optional(section::RESOURCES).unwrap_or_default())?;
        }
        Ok(container)
    }

    /// A number, with a flag beside it if the container's version is at least `since`.
    fn flagged_since(&self, since: u64, cursor: &mut Cursor) -> Result<(u64, bool)> {
        if self.version >= since { cursor.flagged() } else { Ok((cursor.unsigned()?, false)) }
    }

    fn name(&self, cursor: &Cursor, index: u64) -> Result<&'a str> {
        const LONGEST_NAME: usize = 1024;
        let bytes = *cursor.lookup(&self.strings, index, "string")?;
        let name = (bytes.len() <= LONGEST_NAME).then(|| std::str::from_utf8(bytes).ok());
        name.flatten().ok_or_else(|| cursor.corrupt("a name is not a short text"))
    }

    fn read_dialects(&mut self, mut cursor: Cursor<'a>) -> Result<()> {
        self.dialects = cursor.list(|cursor| {
            let (index, has_version) = self.flagged_since(since::DIALECT_VERSIONS, cursor)?;
            if has_version {
                cursor.section()?;
            }
            self.name(cursor, index)
        })?;
        if self.version >= since::OP_NAME_COUNT {
            cursor.unsigned()?;
        }
        while !cursor.is_empty() {
            let dialect = *cursor.reference(&self.dialects, "dialect")?;
            for _ in 0..cursor.count()? {
                let (index, was_registered) = self.flagged_since(since::PROPERTIES, &mut cursor)?;
                let name = self.name(&cursor, index)?;
                self.op_names.push(StoredName { dialect, name, was_registered });
            }
        }
        Ok(())
    }

    fn read_entries(&mut self, mut sizes: Cursor<'a>, mut contents: Cursor<'a>) -> Result<()> {
        let (attributes, types) = (sizes.count()?, sizes.count()?);
        while self.attributes.len() < attributes + types {
            let dialect = *sizes.reference(&self.dialects, "dialect")?;
            for _ in 0..sizes.count()? {
                let (size, is_binary) = sizes.flagged()?;
                self.attributes.push(Entry { dialect, data: contents.take(size)?, is_binary });
            }
        }
        self.types = self.attributes.split_off(attributes);
        Ok(())
    }

    fn read_resources(&mut self, mut sizes: Cursor<'a>, mut contents: Cursor<'a>) -> Result<()> {
        const BLOB: u8 = 0;
        // The first groups belong to tools, and no attribute refers to them.
        let mut groups_of_tools = sizes.count()?;
        while !sizes.is_empty() {
            let _owner = sizes.unsigned()?;
            for _ in 0..sizes.count()? {
                let (_key, size, kind) = (sizes.unsigned()?, sizes.unsigned()?, sizes.byte()?);
                let mut data = contents.take(size)?;
                if groups_of_tools > 0 {
                    continue;
                }
                let blob = (kind == BLOB && size > 0).then(|| {
                    let (alignment, length) = (data.unsigned()?, data.unsigned()?);
                    data.align(alignment)?;
                    data.take(length)
                });
                self.resources.push(blob.transpose()?.map(|blob| blob.rest()));
            }
            groups_of_tools = groups_of_tools.saturating_sub(1);
        }
        Ok(())
    }
}

/// The lengths come first, last string first; each counts a closing zero byte.
fn strings(mut cursor: Cursor<'_>) -> Result<Vec<&[u8]>> {
    let lengths: Vec<u64> = cursor.list(Cursor::unsigned)?;
    let string = |&length: &u64| {
        let bytes = cursor.take(length)?.rest();
        Ok(bytes.split_last().map_or(bytes, |(_, text)| text))
    };
    lengths.iter().rev().map(string).collect()
}
