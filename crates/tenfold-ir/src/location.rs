//! Where an op came from.

use std::fmt;
use std::sync::Arc;

use crate::{Attribute, Name};

/// A place in a source file or a model. Cloning is cheap.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Location(Option<Arc<LocationKind>>);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum LocationKind {
    /// A place in a text file, counted from 1. Line 0 means the file as a whole.
    File {
        file: Name,
        line: u32,
        column: u32,
        end: Option<(u32, u32)>,
    },
    /// A node of a TensorFlow graph. `function` is empty for the main graph.
    Node {
        file: Name,
        function: Name,
        node: Name,
    },
    Named {
        name: Name,
        inner: Location,
    },
    CallSite {
        callee: Location,
        caller: Location,
    },
    Fused {
        locations: Vec<Location>,
        metadata: Option<Attribute>,
    },
}

impl Location {
    pub const UNKNOWN: Location = Location(None);

    pub fn new(kind: LocationKind) -> Location {
        Location(Some(Arc::new(kind)))
    }

    /// A whole file.
    pub fn file(file: impl Into<Name>) -> Location {
        Location::text(file, 0, 0)
    }

    pub fn text(file: impl Into<Name>, line: u32, column: u32) -> Location {
        Location::new(LocationKind::File { file: file.into(), line, column, end: None })
    }

    pub fn node(file: Name, function: Name, node: Name) -> Location {
        Location::new(LocationKind::Node { file, function, node })
    }

    pub fn kind(&self) -> Option<&LocationKind> {
        self.0.as_deref()
    }

    pub fn is_unknown(&self) -> bool {
        self.0.is_none()
    }
}

/// Writes the innermost place, for people.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            None => f.write_str("an unknown place"),
            Some(LocationKind::File { file, line: 0, .. }) => f.write_str(file),
            Some(LocationKind::File { file, line, column, .. }) => {
                write!(f, "{file}:{line}:{column}")
            }
            Some(LocationKind::Node { file, function, node }) => {
                f.write_str(file)?;
                let parts = [("function", function), ("node", node)];
                let mut named = parts.iter().filter(|(_, name)| !name.is_empty());
                named.try_for_each(|(part, name)| write!(f, ", {part} {name}"))
            }
            Some(LocationKind::Named { name, inner }) if inner.is_unknown() => f.write_str(name),
            Some(LocationKind::Named { name, inner }) => write!(f, "{inner}, {name}"),
            Some(LocationKind::CallSite { callee, .. }) => callee.fmt(f),
            Some(LocationKind::Fused { locations, .. }) => locations
                .iter()
                .find(|place| !place.is_unknown())
                .unwrap_or(&Location::UNKNOWN)
                .fmt(f),
        }
    }
}
