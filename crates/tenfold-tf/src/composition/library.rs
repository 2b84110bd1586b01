//! A set of `tfr` functions, and the names that tie them to ops.

use std::sync::Arc;

use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, Builder, Module, Name, Op, Position, Result, SymbolTable, Type, ValueMap, Values,
    error,
};

use super::expand::{Expander, Steps, expect_resolved, remove_unused};
use super::ops::Func;
use super::verify::NAME;
use crate::state::port_attributes;

/// Definitions of ops. Cloning is cheap.
#[derive(Clone, Default)]
pub struct Library {
    pub(super) module: Arc<Module>,
    symbols: SymbolTable,
}

/// A function of plain `tf` ops that computes one use of a defined op.
pub(crate) struct Instance {
    pub function: Function,
    /// For each output of the op: its name, if the definition gives one, and how many tensors.
    pub outputs: Vec<(Option<Name>, usize)>,
}

impl Library {
    /// Adds the `tfr` functions of a verified module. An op may have only one definition.
    pub fn add(&mut self, source: &Module) -> Result<()> {
        for op in functions(source) {
            let name = source.symbol_name(op).unwrap_or_default();
            let has_body = |module, op| Function(op).body(module).is_some();
            match self.symbols.get(name) {
                Some(_) if !has_body(source, op) => continue,
                Some(earlier) if has_body(&self.module, earlier) => {
                    let first = format!("the first is at {}", self.module.location(earlier));
                    let error = error!("@{name} has a second definition");
                    return Err(error.note(first).at(source.location(op)));
                }
                Some(earlier) => Arc::make_mut(&mut self.module).erase(earlier),
                None => {}
            }
            let module = Arc::make_mut(&mut self.module);
            module.import_op(source, op, Position::End(module.body()), &mut ValueMap::default());
        }
        self.symbols = SymbolTable::new(&self.module, self.module.root());
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.module.last_op(self.module.body()).is_none()
    }

    /// Replaces each op of `module` that this library or the module itself defines with plain `tf`
    /// ops, and removes the module's `tfr` functions.
    pub fn expand(&self, module: &mut Module) -> Result<()> {
        let own = functions(module);
        if self.is_empty() && own.is_empty() {
            return Ok(());
        }
        let mut library = self.clone();
        library.add(module)?;
        own.into_iter().for_each(|op| module.erase(op));
        super::passes::run(module, &library, Steps::ALL)?;
        tenfold_ir::verify(module)
    }

    /// Copies the functions whose names `module` lacks into it, and gives the copies.
    pub fn lend_to(&self, module: &mut Module) -> Vec<Op> {
        let (taken, end) = (SymbolTable::new(module, module.root()), Position::End(module.body()));
        let is_new =
            |&op: &Op| self.module.symbol_name(op).is_some_and(|it| taken.get(it).is_none());
        let new = functions(&self.module).into_iter().filter(is_new);
        new.map(|op| module.import_op(&self.module, op, end, &mut ValueMap::default())).collect()
    }

    /// Whether the library defines the op with this name, such as `MyAddN`.
    pub(crate) fn defines(&self, op: &str) -> bool {
        self.definition(op).is_some()
    }

    /// The attributes that the composition of `op` takes as arguments.
    pub(crate) fn attributes_of(&self, op: &str) -> Vec<Name> {
        let ports = self.definition(op).map(|it| port_attributes(&self.module, it, "arg_attrs"));
        ports.into_iter().flatten().filter_map(|port| port.value(NAME)).collect()
    }

    pub(super) fn definition(&self, op: &str) -> Option<Function> {
        (!self.is_empty()).then(|| self.with_body(&function_name(op)))?
    }

    pub(super) fn with_body(&self, name: &str) -> Option<Function> {
        self.symbols.get(name).map(Function).filter(|it| it.body(&self.module).is_some())
    }

    /// The declaration that gives the signature of what `name` calls.
    pub(super) fn signature(&self, name: &str) -> Option<Function> {
        self.symbols.get(&format!("{name}_")).or_else(|| self.symbols.get(name)).map(Function)
    }

    /// Builds a private function `name` that computes `op` for operands of these types.
    pub(crate) fn instantiate(
        &self,
        b: &Builder,
        name: &str,
        op: &str,
        (types, attributes): (&[Type], &Attributes),
    ) -> Result<Instance> {
        let definition = self.definition(op).ok_or_else(|| error!("tf.{op} has no definition"))?;
        let mut counts = Vec::new();
        let simplified = b.set_simplifies(true);
        let function = func::build(b, name, types, |arguments| {
            let mut expander = Expander::new(b, self, Steps::ALL);
            let outputs = expander.compose(op, definition, arguments, attributes, None)?;
            counts.extend(outputs.iter().map(Vec::len));
            let tensors = outputs.concat().into_iter().map(|output| expander.resolved(output));
            tensors.collect::<Result<Values>>()
        });
        b.set_simplifies(simplified);
        let (function, mut module) = (function?, b.module_mut());
        function.make_private(&mut module);
        remove_unused(&mut module, function.0);
        expect_resolved(&module, function.0)?;
        let names = port_attributes(&self.module, definition, "res_attrs").into_iter();
        Ok(Instance { function, outputs: names.map(|each| each.value(NAME)).zip(counts).collect() })
    }
}

fn functions(module: &Module) -> Vec<Op> {
    module.ops(module.body()).filter(|&op| module.is::<Func>(op)).collect()
}

/// `MyAddN` is defined by `tf__my_add_n`.
fn function_name(op: &str) -> String {
    let mut name = String::from("tf_");
    for letter in op.chars() {
        name.extend(letter.is_ascii_uppercase().then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// The reverse of [`function_name`].
pub(super) fn op_name(function: &str) -> Option<String> {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        String::from_iter(
            letters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(letters),
        )
    };
    Some(function.strip_prefix("tf__")?.split('_').map(capitalised).collect())
}
