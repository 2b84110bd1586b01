//! Writes text. Any module can be written, even one that does not verify.

mod attributes;
mod elements;
mod formats;
mod locations;
mod names;
mod ops;

use std::fmt::{self, Write};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub(super) use locations::location_text;

use super::{BUILTIN, continues_identifier, starts_identifier};
use crate::{Attribute, Module, Registry, Type, TypeKind};

/// How to write a module.
#[derive(Debug, Clone, Copy, Default)]
pub struct PrintOptions {
    /// Write every op in generic form.
    pub generic: bool,
    /// Write each op's location.
    pub locations: bool,
    /// Leave out the contents of constants that have more elements than this and are not splats.
    pub elide_above: Option<usize>,
}

/// Writes `module` with the custom forms that `registry` knows.
pub fn print(module: &Module, registry: &Registry, options: PrintOptions) -> String {
    let mut printer = Printer::new(module, registry, options);
    printer.names = names::Names::of(module);
    printer.operation(module.root());
    printer.write("\n");
    printer.out.push_str(&printer.locations.definitions);
    printer.out
}

/// The text written so far.
pub struct Printer<'a> {
    module: &'a Module,
    registry: &'a Registry,
    options: PrintOptions,
    out: String,
    indent: usize,
    names: names::Names,
    /// The text of each type by its address, which holding the type keeps in use.
    types: FxHashMap<*const TypeKind, (Type, String)>,
    locations: locations::Aliases,
    progress: ops::Progress,
}

impl Printer<'static> {
    /// A printer for what stands outside any module.
    fn detached() -> Printer<'static> {
        static EMPTY: LazyLock<Module> = LazyLock::new(Module::new);
        Printer::new(&EMPTY, &BUILTIN, PrintOptions::default())
    }
}

impl<'a> Printer<'a> {
    fn new(module: &'a Module, registry: &'a Registry, options: PrintOptions) -> Printer<'a> {
        Printer {
            module,
            registry,
            options,
            out: String::new(),
            indent: 0,
            names: names::Names::default(),
            types: FxHashMap::default(),
            locations: locations::Aliases::default(),
            progress: ops::Progress::default(),
        }
    }

    pub fn module(&self) -> &'a Module {
        self.module
    }

    pub fn write(&mut self, text: &str) {
        self.out.push_str(text);
    }

    pub fn display(&mut self, value: impl fmt::Display) {
        // Writing to a string cannot fail.
        let _ = write!(self.out, "{value}");
    }

    /// Writes a space, unless one or an opening bracket was just written.
    pub fn space(&mut self) {
        if !self.out.ends_with([' ', '(', '[']) {
            self.out.push(' ');
        }
    }

    /// Writes `text` after a [`Printer::space`].
    pub fn word(&mut self, text: &str) {
        self.space();
        self.write(text);
    }

    /// Starts a line at the current indentation.
    pub fn new_line(&mut self) {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n("  ", self.indent));
    }

    /// Writes items between brackets, separated by commas.
    pub fn list<T>(
        &mut self,
        open: &str,
        items: impl IntoIterator<Item = T>,
        close: &str,
        mut item: impl FnMut(&mut Self, T),
    ) {
        self.write(open);
        for (index, value) in items.into_iter().enumerate() {
            if index > 0 {
                self.write(", ");
            }
            item(self, value);
        }
        self.write(close);
    }

    /// `[1, 2]`
    pub fn integers(&mut self, values: &[i64]) {
        self.list("[", values, "]", Printer::display);
    }

    pub fn ty(&mut self, ty: &Type) {
        let entry = self.types.entry(std::ptr::from_ref(ty.kind()));
        self.out.push_str(&entry.or_insert_with(|| (ty.clone(), ty.to_string())).1);
    }

    fn string(&mut self, bytes: &[u8]) {
        self.out.push('"');
        for &byte in bytes {
            match byte {
                b'\\' => self.write("\\\\"),
                b' '..=b'~' if byte != b'"' => self.out.push(byte.into()),
                _ => self.display(format_args!("\\{byte:02X}")),
            }
        }
        self.out.push('"');
    }

    /// Writes `name` bare if it can be, and otherwise as a string.
    fn key(&mut self, name: &str) {
        let mut bytes = name.bytes();
        if bytes.next().is_some_and(starts_identifier) && bytes.all(continues_identifier) {
            self.write(name);
        } else {
            self.string(name.as_bytes());
        }
    }

    fn symbol(&mut self, name: &str) {
        self.write("@");
        self.key(name);
    }
}

/// Writes MLIR, with the ops of dialects other than `builtin` and `func` in generic form; [`print`]
/// knows their custom forms. `{:#}` leaves out the contents of large constants.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options =
            PrintOptions { elide_above: f.alternate().then_some(16), ..Default::default() };
        f.write_str(&print(self, &BUILTIN, options))
    }
}

/// Writes MLIR without the contents of large constants.
impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:#}")
    }
}

/// Writes MLIR's syntax.
impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::detached();
        printer.attribute(self);
        f.write_str(&printer.out)
    }
}
