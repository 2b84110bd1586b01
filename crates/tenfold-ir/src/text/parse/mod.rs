//! Reads text in one pass, straight from the bytes into a module. Recursion follows nesting only,
//! which is limited.

mod aliases;
mod attributes;
mod elements;
mod formats;
mod locations;
mod numbers;
mod ops;
mod resources;
mod scopes;
mod tokens;
mod types;

use rustc_hash::FxHashMap;

pub use ops::OpParts;
pub use scopes::{Argument, ValueName};

use super::Source;
use crate::{
    Attribute, Error, Location, MAX_DEPTH, Module, Op, Registry, Result, Type, builtin, verify,
};

/// Reads and verifies a module. Ops at the top level go into an implicit one. An error points into
/// the text and quotes its line, whatever location the faulty op claims.
pub fn parse(source: &Source, registry: &Registry) -> Result<Module> {
    Parser::new(source, registry).file().map_err(|error| source.quote(error))
}

/// Reads one attribute that stands alone. Those of other dialects than `builtin` are kept as text.
pub fn parse_attribute(text: &str) -> Result<Attribute> {
    parse_attribute_with(text, &super::BUILTIN)
}

/// Like [`parse_attribute`], knowing the attributes of these dialects.
pub fn parse_attribute_with(text: &str, registry: &Registry) -> Result<Attribute> {
    parse_alone(text, registry, |p| p.attribute())
}

/// Reads one type that stands alone.
pub fn parse_type(text: &str) -> Result<Type> {
    parse_alone(text, &super::BUILTIN, |p| p.ty())
}

fn parse_alone<T>(
    text: &str,
    registry: &Registry,
    read: fn(&mut Parser) -> Result<T>,
) -> Result<T> {
    let source = Source::new("", text);
    let mut parser = Parser::new(&source, registry);
    let value = read(&mut parser).and_then(|value| {
        if parser.is_at_end() { Ok(value) } else { Err(parser.expected("the end of the text")) }
    });
    value.map_err(|error| crate::error!("cannot read {text:.80}: {}", error.message))
}

/// A position in a text, with the module read so far.
pub struct Parser<'a> {
    source: &'a Source<'a>,
    text: &'a str,
    position: usize,
    registry: &'a Registry,
    /// What has been read so far.
    pub module: Module,
    lines: LineCounter,
    scope: scopes::Scope<'a>,
    region_depth: usize,
    /// The nesting of the type, attribute or location being read.
    depth: usize,
    aliases: aliases::Aliases<'a>,
    /// Tensor types by their text. Most of a program's text is a few of them, repeated.
    tensor_types: FxHashMap<&'a str, Type>,
    resources: Option<resources::Blobs<'a>>,
    /// The bytes that sparse constants have been expanded to.
    expanded_bytes: usize,
    stated_locations: Vec<(Op, locations::Stated<'a>)>,
}

/// The last position whose line was asked for, so that asking in order takes linear time.
#[derive(Default)]
struct LineCounter {
    position: usize,
    line: u32,
    line_start: usize,
}

impl LineCounter {
    fn advance(&mut self, text: &str, position: usize) {
        let passed = &text[self.position..position];
        if let Some(last) = passed.rfind('\n') {
            self.line += passed.bytes().filter(|&byte| byte == b'\n').count() as u32;
            self.line_start = self.position + last + 1;
        }
        self.position = position;
    }

    fn location(&self, source: &Source) -> Location {
        let column = (self.position - self.line_start + 1) as u32;
        Location::text(source.name.clone(), source.first_line + self.line, column)
    }
}

impl<'a> Parser<'a> {
    fn new(source: &'a Source<'a>, registry: &'a Registry) -> Parser<'a> {
        Parser {
            source,
            text: &source.text,
            position: 0,
            registry,
            module: Module::new(),
            lines: LineCounter::default(),
            scope: scopes::Scope::default(),
            region_depth: 0,
            depth: 0,
            aliases: aliases::Aliases::default(),
            tensor_types: FxHashMap::default(),
            resources: None,
            expanded_bytes: 0,
            stated_locations: Vec::new(),
        }
    }

    fn file(mut self) -> Result<Module> {
        let body = self.module.body();
        let mut blocks = scopes::Blocks::default();
        while !self.is_at_end() {
            match self.peek() {
                b'#' | b'!' => self.alias_definition()?,
                b'{' if self.rest().starts_with("{-#") => drop(self.file_metadata()?),
                _ => self.operation(body, &mut blocks)?,
            }
        }
        self.check_blocks(&blocks)?;
        self.check_values()?;
        let only = self.module.last_op(body).filter(|_| self.module.ops(body).count() == 1);
        match only.filter(|&op| self.module.is::<builtin::ModuleOp>(op)) {
            Some(op) => self.module.set_root(op),
            None => {
                self.module.set_location(self.module.root(), Location::file(self.source.name()))
            }
        }
        verify(&self.module)?;
        for dialect in self.registry.dialects() {
            (dialect.verify_attributes)(&self.module)?;
        }
        self.apply_stated_locations()?;
        Ok(self.module)
    }

    /// The place of the next token.
    fn here(&mut self) -> Location {
        let position = self.mark();
        self.lines.advance(self.text, position);
        self.lines.location(self.source)
    }

    /// An error at a position that [`Parser::mark`] gave.
    pub fn error_at(&self, position: usize, message: impl Into<String>) -> Error {
        self.place(position, Error::new(message))
    }

    /// An error at the next token.
    pub fn error(&mut self, message: impl Into<String>) -> Error {
        let position = self.mark();
        self.error_at(position, message)
    }

    fn place(&self, position: usize, error: impl Into<Error>) -> Error {
        // The end of the text is shown just after the last token, where there is a line to quote.
        let position = position.min(self.text.trim_end().len());
        let mut lines = LineCounter::default();
        lines.advance(self.text, position);
        error.into().at(&lines.location(self.source))
    }

    /// Reads a part of a type, attribute or location.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.reach_depth(self.depth + 1)?;
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn reach_depth(&mut self, depth: usize) -> Result<()> {
        self.aliases.deepest = self.aliases.deepest.max(depth);
        if depth > MAX_DEPTH {
            let message = format!("types, attributes or locations nest more than {MAX_DEPTH} deep");
            return Err(self.error(message));
        }
        Ok(())
    }
}
