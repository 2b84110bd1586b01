//! Raises `tfl` ops to `tf` ops, which is how a model is run or converted. Unknown sizes stay
//! unknown. Where the two differ in meaning, the result has LiteRT's.
//!
//! Before:  %y = "tfl.fully_connected"(%x, %w, %b) {fused_activation_function = "RELU"}
//!
//! After:   %y = tf.Relu(tf.BiasAdd(tf.MatMul(tf.Reshape(%x), %w), %b))
//!
//! A quantized tensor becomes the integers that store it, and its ops become integer arithmetic.

mod constants;
mod entry;
pub(crate) mod formulas;
mod integer;
mod node;
mod rules;
mod variables;

use std::cell::RefCell;

pub use entry::{Entry, tensor_index};
use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Block, Builder, Context, DType, Module, Name, Op, OpKind, Result, Shape, Symbol, SymbolTable,
    Type, Value, ValueMap, Values, ensure, error,
};
use tenfold_tf::formats::{Imported, Port};

use crate::ops;
use formulas::{Formulas, Term, Terms};
use node::Node;
use variables::Variables;

/// A module of `tf` ops whose one public function computes `entry` of the verified `source`.
/// What cannot be raised becomes an unknown op, so that all such ops can be listed at once.
pub fn raise(source: &Module, entry: &Entry) -> Result<Imported> {
    let argument = |(_, value): &(String, Value)| {
        let ty = plain(source.ty(*value));
        if entry.is_resizable { without_sizes(&ty) } else { ty }
    };
    let arguments: Vec<Type> = entry.inputs.iter().map(argument).collect();
    let (module, function) = Raiser::new(source, 0).module(entry, &arguments)?;
    let ports = |named: &[(String, Value)], types: Vec<Type>| {
        let port = |((name, _), ty): (&(String, Value), Type)| Port {
            name: name.clone(),
            ty,
            default: None,
        };
        named.iter().zip(types).map(port).collect()
    };
    let outputs = ports(&entry.outputs, function.result_types(&module));
    Ok(Imported {
        module,
        function,
        inputs: ports(&entry.inputs, arguments),
        outputs,
        warnings: vec![],
    })
}

/// The type of a tensor's raised form: no quantization, and at least a byte for each integer.
pub fn plain(ty: &Type) -> Type {
    match ty.storage() {
        Some(DType::I2 | DType::I4) => ty.with_element(DType::I8),
        Some(DType::U2 | DType::U4) => ty.with_element(DType::U8),
        Some(dtype) => ty.with_element(dtype),
        None => ty.clone(),
    }
}

fn without_sizes(ty: &Type) -> Type {
    ty.with_shape(ty.shape().rank().map_or(Shape::UNRANKED, Shape::of_rank))
}

struct Raiser<'a> {
    source: &'a Module,
    symbols: SymbolTable,
    variables: Variables,
    /// How many regions of StableHLO ops this is inside.
    depth: usize,
    /// The name of each function's raised form for some argument types.
    callees: RefCell<FxHashMap<(Function, Vec<Type>), Name>>,
    pending: RefCell<Vec<(Function, Vec<Type>, Name)>>,
    /// The raised functions that loops test. Their one element may have any rank in a file.
    tests: RefCell<FxHashSet<Name>>,
}

impl<'a> Raiser<'a> {
    fn new(source: &'a Module, depth: usize) -> Raiser<'a> {
        let symbols = SymbolTable::new(source, source.root());
        let variables = Variables::of(source, &symbols);
        let (callees, pending, tests) = Default::default();
        Raiser { source, symbols, variables, depth, callees, pending, tests }
    }

    fn module(&self, entry: &Entry, arguments: &[Type]) -> Result<(Module, Function)> {
        let b = Builder::new(Module::new());
        let function = self.function(&b, "main", entry, arguments)?;
        loop {
            let Some((callee, arguments, name)) = self.pending.borrow_mut().pop() else { break };
            let entry = Entry::whole(self.source, callee)?;
            self.function(&b, &name, &entry, &arguments)?.make_private(&mut b.module_mut());
        }
        Ok((b.finish()?, function))
    }

    fn resolve(&self, callee: &Symbol) -> Result<Function> {
        Function::resolve(self.source, &self.symbols, &callee.0)
    }

    /// The raised form of `callee`, which is built later. Its sizes are left open, because a
    /// subgraph is resized to fit its arguments.
    fn callee(&self, callee: &Symbol, arguments: &[Type]) -> Result<Symbol> {
        let function = self.resolve(callee)?;
        let declared = function.argument_types(self.source);
        let (name, given, taken) = (&callee.0, arguments.len(), declared.len());
        ensure!(given == taken, "gives {given} arguments to @{name}, which takes {taken}");
        let open = |(given, declared): (&Type, &Type)| match given.dtype() {
            Some(_) => without_sizes(&given.with_shape(given.shape().join(declared.shape()))),
            None => given.clone(),
        };
        let arguments: Vec<Type> = arguments.iter().zip(&declared).map(open).collect();
        let mut callees = self.callees.borrow_mut();
        let fresh = Name::from(format!("{name}_{}", callees.len()));
        let name = callees.entry((function, arguments.clone())).or_insert_with(|| {
            self.pending.borrow_mut().push((function, arguments, fresh.clone()));
            fresh
        });
        Ok(Symbol(name.clone()))
    }

    fn function(&self, b: &Builder, name: &str, entry: &Entry, types: &[Type]) -> Result<Function> {
        let (source, location) = (self.source, self.source.location(entry.function.0));
        b.set_location(location.clone());
        func::build(b, name, types, |arguments| {
            let mut raised = ValueMap::default();
            entry
                .inputs
                .iter()
                .zip(arguments)
                .for_each(|((_, old), &new)| raised.insert(*old, new));
            for op in entry.needed_ops(source)? {
                b.set_location(source.location(op).clone());
                let results = self.op(b, op, &raised).at(source.location(op))?;
                for (&old, new) in source.results(op).iter().zip(results) {
                    raised.insert(old, raised.find(old).unwrap_or(new));
                }
            }
            b.set_location(location.clone());
            let is_test = self.tests.borrow().contains(name);
            let results = entry.outputs.iter().map(|(_, value)| self.term(b, *value, &raised));
            results.map(|result| if is_test { result.scalar() } else { result }.finish()).collect()
        })
        .at(location)
    }

    /// The raised form of `value`, which for a variable tensor is what it holds now.
    fn term<'b>(&self, b: &'b Builder, value: Value, raised: &ValueMap) -> Term<'b> {
        match raised.find(value) {
            Some(handle) if self.is_state(value) => {
                b.term(handle).read(&Type::unranked(plain(self.source.ty(value)).element().clone()))
            }
            Some(raised) => b.term(raised),
            None => Term::failed(b, error!("needs a tensor that is not among the inputs")),
        }
    }

    fn is_state(&self, value: Value) -> bool {
        self.source.defining_op(value).is_some_and(|op| self.source.is::<ops::State>(op))
    }

    fn op(&self, b: &Builder, op: Op, raised: &ValueMap) -> Result<Values> {
        let (source, name) = (self.source, self.source.name(op));
        let node = Node { b, raiser: self, op, raised };
        let results = rules::apply(&node).and_then(formulas::finish_all);
        let results =
            b.check().and(results).map_err(|error| match error.message.starts_with("tf.") {
                true => error.note(format!("this is part of {name}")),
                false => error.about(name),
            })?;
        let (given, declared) = (results.len(), source.results(op));
        ensure!(
            given == declared.len(),
            "{name} has {given} results, but {} are declared",
            declared.len()
        );
        for (&result, &declared) in
            results.iter().zip(declared).filter(|pair| !self.is_state(*pair.1))
        {
            let (found, declared) = (b.ty(result), plain(source.ty(declared)));
            ensure!(
                found.element().is_compatible(declared.element()),
                "{name} gives {found}, but its result is declared as {declared}"
            );
        }
        Ok(results)
    }
}

fn body_of(source: &Module, function: Function) -> Result<Block> {
    function.body(source).ok_or_else(|| error!("@{} has no body", function.name(source)))
}

/// The ops of `body` that give `results` from `given`, and those for which `acts` holds, in order.
fn slice(
    source: &Module,
    body: Block,
    (given, results): (&FxHashSet<Value>, impl Iterator<Item = Value>),
    acts: impl Fn(Op) -> bool,
) -> Vec<Op> {
    let mut needed: FxHashSet<Value> = results.collect();
    let mut ops: Vec<Op> = source.ops(body).collect();
    ops.reverse();
    ops.retain(|&op| {
        let is_needed = |value: &Value| needed.contains(value) && !given.contains(value);
        let keeps = source.kind(op) != OpKind::Terminator
            && !source.is::<ops::NoValue>(op)
            && (source.results(op).iter().any(is_needed) || acts(op));
        if keeps {
            needed.extend(source.operands(op));
        }
        keeps
    });
    ops.reverse();
    ops
}
