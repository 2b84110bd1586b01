//! Ops, regions and blocks.

use smallvec::SmallVec;

use super::Printer;
use crate::text::Format;
use crate::{Attribute, Block, Fallback, Name, Op, OpName, Region, TypeKind, Value, builtin, func};

/// How much of the current op its custom form has written.
#[derive(Default, Clone)]
pub(super) struct Progress {
    pub operands: usize,
    pub regions: usize,
    pub attributes: SmallVec<[&'static str; 6]>,
}

impl<'a> Printer<'a> {
    pub(super) fn operation(&mut self, op: Op) {
        self.result_names(self.module.results(op));
        let start = self.out.len();
        let outer = std::mem::take(&mut self.progress);
        if self.custom_form(op).is_none_or(|format| self.custom(op, format).is_none()) {
            self.out.truncate(start);
            self.generic_op(op);
        }
        self.progress = outer;
        if self.options.locations {
            self.trailing_location(self.module.location(op));
        }
    }

    fn custom_form(&self, op: Op) -> Option<Format> {
        let has_properties =
            matches!(self.module.op_name(op), OpName::Unknown { properties: Some(_), .. });
        let is_plain =
            !self.options.generic && !has_properties && self.module.successors(op).is_empty();
        self.registry.format(self.module.name(op)).filter(|_| is_plain)
    }

    fn custom(&mut self, op: Op, format: Format) -> Option<()> {
        let module = self.module;
        let parent = module.parent_op(op);
        let in_function = parent.is_some_and(|parent| module.is::<func::FuncOp>(parent));
        let in_module = parent.is_none_or(|parent| module.is::<builtin::ModuleOp>(parent));
        self.write(match module.name(op) {
            "func.return" if in_function => "return",
            "func.call" if in_function => "call",
            "builtin.module" if in_module => "module",
            name => name,
        });
        self.format(format, op)?;
        let Progress { operands, regions, .. } = self.progress;
        (operands == module.operands(op).len() && regions == module.regions(op).len()).then_some(())
    }

    /// Writes `op` in generic form, without the names of its results.
    pub fn generic_op(&mut self, op: Op) {
        self.generic_head(op);
        let regions = self.module.regions(op);
        if !regions.is_empty() {
            self.list(" (", regions, ")", |p, &region| p.region(region, true));
        }
        self.generic_tail(op);
    }

    /// Like [`Printer::generic_op`], for an op inside the one that is being written.
    pub fn inner_generic_op(&mut self, op: Op) {
        let outer = std::mem::take(&mut self.progress);
        self.generic_op(op);
        self.progress = outer;
    }

    fn generic_head(&mut self, op: Op) {
        let module = self.module;
        self.string(module.name(op).as_bytes());
        self.list("(", module.operands(op), ")", |p, &value| p.value(value));
        if !module.successors(op).is_empty() {
            self.list("[", module.successors(op), "]", |p, &block| p.block_name(block));
        }
        let properties = self.entries_of(op, true);
        if let OpName::Unknown { properties: Some(properties), .. } = module.op_name(op) {
            self.write(" <");
            self.attribute(properties);
            self.write(">");
        } else if !properties.is_empty() {
            self.write(" <");
            self.dictionary(properties);
            self.write(">");
        }
    }

    fn generic_tail(&mut self, op: Op) {
        let attributes = self.entries_of(op, false);
        if !attributes.is_empty() {
            self.write(" ");
            self.dictionary(attributes);
        }
        self.write(" : ");
        self.function_type(op);
    }

    /// The attributes of `op` that are its properties, or the others.
    fn entries_of(&self, op: Op, are_properties: bool) -> Vec<(&'a Name, &'a Attribute)> {
        let def = self.module.def(op).filter(|def| self.registry.syntax(def).has_properties);
        let is_property = |name: &str| {
            let declared = def.and_then(|def| def.attribute(name));
            declared.is_some_and(|declared| !matches!(declared.fallback, Fallback::Derived(_)))
        };
        let entries = self.module.attributes(op).iter();
        entries.filter(|(name, _)| is_property(name) == are_properties).collect()
    }

    /// `A, B`: the types of `values`.
    pub fn types_of(&mut self, values: &[Value]) {
        self.list("", values, "", |p, &value| p.ty(p.module.ty(value)));
    }

    /// `A`, or `(A, B)`.
    pub fn result_types(&mut self, op: Op) {
        let results = self.module.results(op);
        let is_function =
            |&value| matches!(self.module.ty(value).kind(), TypeKind::Function { .. });
        let is_bare = results.len() == 1 && !is_function(&results[0]);
        self.write(if is_bare { "" } else { "(" });
        self.types_of(results);
        self.write(if is_bare { "" } else { ")" });
    }

    /// `(A, B) -> C`
    pub fn function_type(&mut self, op: Op) {
        self.write("(");
        self.types_of(self.module.operands(op));
        self.write(") -> ");
        self.result_types(op);
    }

    /// `%name: type`
    pub fn argument(&mut self, value: Value) {
        self.value(value);
        self.write(": ");
        self.ty(self.module.ty(value));
    }

    /// Writes `{ ... }`. Without `with_arguments`, the custom form has named those of the first
    /// block.
    pub fn region(&mut self, region: Region, with_arguments: bool) {
        let module = self.module;
        self.word("{");
        for (index, &block) in module.blocks(region).iter().enumerate() {
            let needs_label = match module.arguments(block) {
                [] => module.last_op(block).is_none(),
                _ => with_arguments,
            };
            if index > 0 || needs_label {
                self.label(block);
            }
            self.indent += 1;
            for op in module.ops(block) {
                self.new_line();
                self.operation(op);
            }
            self.indent -= 1;
        }
        self.new_line();
        self.write("}");
        self.skip_region();
    }

    /// Counts the next region as written, for a form that implies it.
    pub fn skip_region(&mut self) {
        self.progress.regions += 1;
    }

    fn label(&mut self, block: Block) {
        self.new_line();
        self.block_name(block);
        let arguments = self.module.arguments(block);
        if !arguments.is_empty() {
            self.list("(", arguments, ")", |p, &value| p.argument(value));
        }
        self.write(":");
    }
}
