//! Numbers what ops refer to, and puts the file together.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use tenfold_ir::{Attribute, Location, Name, Type};
use tenfold_tensor::Buffer;

use super::output::Output;
use crate::bytecode::Version;
use crate::bytecode::codes::{MAGIC, PRODUCER_PREFIX, section, since};

/// Numbers items in the order in which they first come.
pub struct Numbered<T> {
    items: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Hash + Eq + Clone> Numbered<T> {
    pub fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

/// An encoded attribute or type.
pub struct Entry {
    pub dialect: usize,
    pub is_binary: bool,
    pub head: Output,
    /// A constant's elements follow the head. They are copied only into the finished file.
    pub elements: Option<Buffer>,
}

impl Entry {
    fn bytes(&self) -> [&[u8]; 2] {
        [&self.head.0, self.elements.as_deref().unwrap_or_default()]
    }

    fn size(&self) -> usize {
        self.bytes().iter().map(|part| part.len()).sum()
    }
}

/// Which dialect's types and attributes an op uses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Spelling {
    Vhlo,
    Builtin,
}

pub struct Tables {
    pub target: Version,
    pub strings: Numbered<Vec<u8>>,
    dialects: Numbered<usize>,
    /// The dialect, the name, and whether the properties have the op's own layout.
    op_names: Numbered<(usize, usize, bool)>,
    pub properties: Numbered<Output>,
    pub attributes: Vec<Entry>,
    pub types: Vec<Entry>,
    pub known_attributes: FxHashMap<(Attribute, Spelling), usize>,
    pub known_types: FxHashMap<(Type, Spelling), usize>,
    pub known_locations: FxHashMap<Location, usize>,
    known_op_names: FxHashMap<Name, usize>,
}

impl Tables {
    pub fn new(target: Version) -> Tables {
        Tables {
            target,
            strings: Numbered::default(),
            dialects: Numbered::default(),
            op_names: Numbered::default(),
            properties: Numbered::default(),
            attributes: Vec::new(),
            types: Vec::new(),
            known_attributes: FxHashMap::default(),
            known_types: FxHashMap::default(),
            known_locations: FxHashMap::default(),
            known_op_names: FxHashMap::default(),
        }
    }

    pub fn dialect(&mut self, name: &str) -> usize {
        self.dialects.number(self.strings.number(name.into()))
    }

    pub fn op_name(&mut self, full_name: &str, has_layout: bool) -> usize {
        if let Some(&number) = self.known_op_names.get(full_name) {
            return number;
        }
        let (dialect, name) = full_name.split_once('.').unwrap_or(("builtin", full_name));
        let stored = (self.dialect(dialect), self.strings.number(name.into()), has_layout);
        let number = self.op_names.number(stored);
        self.known_op_names.insert(full_name.into(), number);
        number
    }

    /// The whole file, given its section of ops.
    pub fn finish(self, ops: &Output) -> Vec<u8> {
        let container = self.target.container();
        let mut file = Output(MAGIC.to_vec());
        file.unsigned(container);
        file.0.extend(format!("{PRODUCER_PREFIX}{}\0", self.target).bytes());
        file.section(section::DIALECTS, &self.dialect_section(container));
        file.section(section::ENTRY_SIZES, &self.entry_sizes());
        file.section(section::OPS, ops);
        file.section(section::STRINGS, &self.string_section());
        if container >= since::PROPERTIES {
            let mut properties = Output::default();
            properties.count(self.properties.items.len());
            self.properties.items.iter().for_each(|item| properties.blob(&item.0));
            file.section(section::PROPERTIES, &properties);
        }
        let entries = || self.attributes.iter().chain(&self.types);
        let size = entries().map(Entry::size).sum();
        file.byte(section::ENTRIES);
        file.count(size);
        file.0.reserve_exact(size);
        entries().flat_map(Entry::bytes).for_each(|bytes| file.0.extend(bytes));
        file.0
    }

    fn dialect_section(&self, container: u64) -> Output {
        let mut output = Output::default();
        let flagged_since = |output: &mut Output, since, number, flag| match container >= since {
            true => output.flagged(number, flag),
            false => output.count(number),
        };
        output.count(self.dialects.items.len());
        for &name in &self.dialects.items {
            flagged_since(&mut output, since::DIALECT_VERSIONS, name, false);
        }
        if container >= since::OP_NAME_COUNT {
            output.count(self.op_names.items.len());
        }
        for group in self.op_names.items.chunk_by(|a, b| a.0 == b.0) {
            output.count(group[0].0);
            output.count(group.len());
            for &(_, name, has_layout) in group {
                flagged_since(&mut output, since::PROPERTIES, name, has_layout);
            }
        }
        output
    }

    fn entry_sizes(&self) -> Output {
        let mut output = Output::default();
        output.count(self.attributes.len());
        output.count(self.types.len());
        for entries in [&self.attributes, &self.types] {
            for group in entries.chunk_by(|a, b| a.dialect == b.dialect) {
                output.count(group[0].dialect);
                output.count(group.len());
                group.iter().for_each(|entry| output.flagged(entry.size(), entry.is_binary));
            }
        }
        output
    }

    fn string_section(&self) -> Output {
        let strings = &self.strings.items;
        let mut output = Output::default();
        output.counts(&strings.iter().rev().map(|string| string.len() + 1).collect::<Vec<_>>());
        strings.iter().for_each(|string| output.0.extend(string.iter().chain(&[0])));
        output
    }
}
