//! Binds a function's input shapes and lowers it to static StableHLO, in one walk.
//!
//! Each op is verified again on its now static operands and lowered through a folding builder, so
//! shape arithmetic has become constant by the time that an op needs it. Calls are inlined.
//!
//! Before:  %s = tf.Shape(%x : tensor<?x3xf32>)      with %x bound to tensor<2x3xf32>
//!          %y = tf.Reshape(%v, %s)
//!
//! After:   %y = stablehlo.reshape %v : tensor<2x3xf32>

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use rustc_hash::FxHashSet;
use tenfold_hlo::{Build, Expr};
use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::{eliminate_common_subexpressions, eliminate_dead_code};
use tenfold_ir::{
    Block, Builder, Context, Elements, Error, MAX_DEPTH, MAX_OPS, Module, Op, OpKind, OpView,
    Result, Shape, Symbol, SymbolTable, Type, Types, Value, ValueMap, Values, bail, ensure, error,
};

use crate::ops;
use crate::rules::DialectRules;
use crate::runtime::ids;
use crate::term::ORIGIN;

/// A module whose one function, `main`, computes `function` for arguments of these static types.
pub fn specialize(source: &Module, function: Function, arguments: &[Type]) -> Result<Module> {
    let (mut module, _) = lower(source, function, arguments)?;
    // Dead code goes first, so that fewer ops are hashed.
    eliminate_dead_code(&mut module);
    eliminate_common_subexpressions(&mut module);
    crate::passes::hoist_repeated_work(&mut module);
    Ok(module)
}

/// The steps of arithmetic in one run of `function` on arguments of these static types. A
/// multiply-add counts as two, a loop's body counts once, and so does each branch.
pub fn flops(source: &Module, function: Function, arguments: &[Type]) -> Result<u64> {
    Ok(lower(source, function, arguments)?.1)
}

/// The ops that cannot be lowered, in `function` and in the functions that it reaches.
pub fn unsupported_ops(source: &Module, function: Function) -> Vec<Op> {
    let symbols = SymbolTable::new(source, source.root());
    let (mut pending, mut seen) = (vec![function.0], FxHashSet::from_iter([function.0]));
    let mut unsupported = Vec::new();
    while let Some(function) = pending.pop() {
        for op in source.child_blocks(function).flat_map(|block| source.ops(block)) {
            let is_plumbing = source.is::<func::Return>(op)
                || source.is::<func::Call>(op)
                || crate::state::is_list_op(source, op);
            if !is_plumbing && !dialect_rules(source, op).is_some_and(|rules| rules.lowers) {
                unsupported.push(op);
            }
            let callees = source.referenced_symbols(op).into_iter();
            let callees = callees.filter_map(|name| symbols.get(&name));
            pending.extend(callees.filter(|&callee| seen.insert(callee)));
        }
    }
    unsupported
}

/// The results of `op`, if they are constant and cheap to compute, and computing them cannot fail.
pub fn fold(source: &Module, op: Op) -> Option<Vec<Elements>> {
    let reads_shapes_only = reads_shapes_only(source, op);
    let is_known = |&operand: &Value| {
        source.constant(operand).is_some()
            || (reads_shapes_only && source.ty(operand).shape().is_static())
    };
    if source.kind(op) != OpKind::Pure || !source.operands(op).iter().all(is_known) {
        return None;
    }
    let builder = Builder::new(Module::new());
    let stand_in = |&operand: &Value| match source.constant(operand) {
        Some(elements) => builder.tensor(elements.clone()).finish().ok(),
        None => Some(builder.module_mut().create_placeholder(source.ty(operand).clone())),
    };
    let operands: Values = source.operands(op).iter().map(stand_in).collect::<Option<_>>()?;
    // Without symbols, calls and loops are left alone.
    let results = Lowering::new(&builder, source, SymbolTable::default()).op(op, &operands).ok()?;
    let module = builder.finish().ok()?;
    if module.ops(module.body()).any(|op| module.has_effects(op)) {
        return None;
    }
    results.iter().map(|&result| module.constant(result).cloned()).collect()
}

pub(crate) fn reads_shapes_only(module: &Module, op: Op) -> bool {
    module.is::<ops::ShapeOf>(op)
        || module.is::<ops::ShapeN>(op)
        || module.is::<ops::Size>(op)
        || module.is::<ops::Rank>(op)
}

fn lower(source: &Module, function: Function, arguments: &[Type]) -> Result<(Module, u64)> {
    let location = source.location(function.0);
    let declared = function.argument_types(source);
    let fits = |(given, declared): (&Type, &Type)| {
        given.shape().is_static() && given.is_compatible(declared)
    };
    if arguments.len() != declared.len() || !arguments.iter().zip(&declared).all(fits) {
        let name = function.name(source);
        let error = error!("@{name} takes {declared:?} with known sizes, but got {arguments:?}");
        return Err(error.at(location));
    }
    let builder = Builder::new(Module::new());
    builder.set_location(location.clone());
    let lowering = Lowering::new(&builder, source, SymbolTable::new(source, source.root()));
    func::build(&builder, "main", arguments, |arguments| lowering.inline(function, arguments))
        .at(location)?;
    let flops = lowering.flops.get();
    Ok((builder.finish()?, flops))
}

/// An error of the op `name`, as one of the op that it was decomposed from, if there is one.
fn renamed(error: Error, name: &str, origin: Option<&str>) -> Error {
    let Some((origin, rest)) = origin.zip(error.message.strip_prefix(name)) else { return error };
    error.help.iter().fold(error!("{origin}{rest}"), Error::help)
}

fn dialect_rules(module: &Module, op: Op) -> Option<&'static DialectRules> {
    module.def(op)?.rules()
}

/// Where an op builds its lowering: a [`Builder`] that can also reach the model's functions.
pub(crate) struct Lowering<'a> {
    builder: &'a Builder,
    source: &'a Module,
    symbols: SymbolTable,
    /// The name of the op being lowered.
    subject: Cell<&'a str>,
    depth: Cell<usize>,
    ops_lowered: Cell<usize>,
    flops: Cell<u64>,
    /// In a cluster of the runtime, strings are lowered as numbers.
    strings: Option<&'a RefCell<ids::Constants>>,
}

impl Deref for Lowering<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.builder
    }
}

/// What rules use.
impl Lowering<'_> {
    /// Stops the run where `condition` is false. The message reads on from the op's name, and
    /// shows the next of `shown` for each `{}`.
    pub fn require(&self, condition: Expr, message: &str, shown: &[Expr]) {
        self.builder.require(condition, &format!("{} {message}", self.subject.get()), shown);
    }

    /// Lowers a function of the model in place, and gives its results.
    pub fn call(&self, callee: &Symbol, arguments: &[Expr]) -> Result<Vec<Expr<'_>>> {
        let arguments = Expr::finish_all(arguments.iter().copied())?;
        let results = self.inline(self.function(callee)?, &arguments)?;
        Ok(results.iter().map(|result| self.expr(result)).collect())
    }

    /// Runs `build`, and takes back all that it built unless it succeeds and `keeps` its result.
    pub fn tentatively<R>(
        &self,
        build: impl FnOnce() -> Result<R>,
        keeps: impl FnOnce(&R) -> bool,
    ) -> Result<R> {
        let (first, location) = (self.module().ops_created(), self.location());
        let (subject, depth, flops) = (self.subject.get(), self.depth.get(), self.flops.get());
        let result = build();
        let result = self.check().and(result);
        if !result.as_ref().is_ok_and(keeps) {
            let mut module = self.module_mut();
            (first..module.ops_created())
                .rev()
                .for_each(|op| module.erase(Op::from_u32(op as u32)));
            self.subject.set(subject);
            self.depth.set(depth);
            self.flops.set(flops);
            self.set_location(location);
        }
        result
    }

    /// Whether `callee` gives its argument `index` back, untouched, as its result `index`.
    pub fn passes_through(&self, callee: &Symbol, index: usize) -> Result<bool> {
        let (source, body) = (self.source, self.body_of(self.function(callee)?)?);
        let Some(mut result) = source.returned(body).get(index).copied() else { return Ok(false) };
        while let Some(identity) = source.producer::<ops::Identity>(result) {
            result = identity.input.value;
        }
        Ok(source.arguments(body).get(index) == Some(&result))
    }
}

impl<'a> Lowering<'a> {
    pub fn new(builder: &'a Builder, source: &'a Module, symbols: SymbolTable) -> Lowering<'a> {
        let (subject, depth, ops_lowered, flops) = Default::default();
        Lowering { builder, source, symbols, subject, depth, ops_lowered, flops, strings: None }
    }

    pub fn of_cluster(
        builder: &'a Builder,
        source: &'a Module,
        strings: &'a RefCell<ids::Constants>,
    ) -> Lowering<'a> {
        let symbols = SymbolTable::new(source, source.root());
        Lowering { strings: Some(strings), ..Lowering::new(builder, source, symbols) }
    }

    /// Whether a loop that has been written out since [`Module::ops_created`] was `first` should run
    /// on the host instead.
    pub fn has_unrolled_enough(&self, first: usize) -> bool {
        const MOST_OPS: usize = 50_000;
        self.strings.is_some() && self.module().ops_created() - first > MOST_OPS
    }

    /// `values`, with each constant string as its number.
    fn numbered(&self, values: &[Value]) -> Result<Values> {
        let number = |&value: &Value| match (self.strings, self.constant(value)) {
            (Some(strings), Some(constant)) if ids::is_opaque(constant.ty()) => {
                self.tensor(strings.borrow_mut().number(&constant)?).finish()
            }
            _ => Ok(value),
        };
        values.iter().map(number).collect()
    }

    pub fn function(&self, callee: &Symbol) -> Result<Function> {
        Function::resolve(self.source, &self.symbols, &callee.0)
    }

    pub fn body_of(&self, function: Function) -> Result<Block> {
        let name = function.name(self.source);
        function.body(self.source).ok_or_else(|| error!("calls @{name}, which has no body"))
    }

    fn inline(&self, function: Function, arguments: &[Value]) -> Result<Values> {
        let (source, body) = (self.source, self.body_of(function)?);
        let (name, parameters) = (function.name(source), source.arguments(body));
        ensure!(
            parameters.len() == arguments.len(),
            "gives {} arguments to @{name}, which takes {}",
            arguments.len(),
            parameters.len()
        );
        ensure!(self.depth.get() < MAX_DEPTH, "calls @{name} more than {MAX_DEPTH} calls deep");
        self.depth.update(|depth| depth + 1);
        let (caller, caller_location) = (self.subject.get(), self.location());
        let mut lowered = ValueMap::default();
        lowered.insert_all(parameters, arguments);
        let find = |lowered: &ValueMap, values: &[Value]| -> Result<Values> {
            let found: Option<Values> = values.iter().map(|&value| lowered.find(value)).collect();
            found.ok_or_else(|| error!("@{name} uses a value before its definition"))
        };
        for op in source.ops(body).filter(|&op| !source.is::<func::Return>(op)) {
            let results = find(&lowered, source.operands(op)).and_then(|found| self.op(op, &found));
            lowered.insert_all(source.results(op), &results.at(source.location(op))?);
        }
        self.depth.update(|depth| depth - 1);
        self.subject.set(caller);
        self.set_location(caller_location);
        self.numbered(&find(&lowered, source.returned(body))?)
    }

    /// Lowers an op of the source, whose operands have become `operands`.
    pub fn op(&self, op: Op, operands: &[Value]) -> Result<Values> {
        let (source, name) = (self.source, self.source.name(op));
        self.ops_lowered.update(|count| count + 1);
        ensure!(self.ops_lowered.get() <= MAX_OPS, "the program has more than {MAX_OPS} ops");
        let origin = source.attributes(op).get(ORIGIN).and_then(|origin| origin.as_str());
        self.subject.set(origin.unwrap_or(name));
        self.set_location(source.location(op).clone());
        if let Some(call) = source.view::<func::Call>(op) {
            return self.inline(self.function(&call.callee)?, operands);
        }
        let (Some(def), Some(rules)) = (source.def(op), dialect_rules(source, op)) else {
            bail!("{name} is not supported")
        };
        // TensorFlow does not hold a kernel to the result shapes that a graph has on record.
        let without_shape = |&result: &Value| source.ty(result).with_shape(Shape::UNRANKED);
        let mut declared: Types = source.results(op).iter().map(without_shape).collect();
        let (mut operands, mut attributes) = (operands, source.attributes(op));
        let numbered;
        if let Some(strings) = self.strings.filter(|_| ids::works_on_numbers(source, op)) {
            let admitted = strings.borrow_mut().admit(source, op)?;
            numbered = (self.numbered(operands)?, admitted);
            (operands, attributes) = (&numbered.0, &numbered.1);
            declared = declared.iter().map(ids::numbered).collect();
        }
        let view = self.module().view_of(def, operands, attributes, &[], &declared);
        let types = view.result_types().map_err(|error| renamed(error, name, origin))?;
        let view = OpView { declared: &types, ..view };
        // An error that has its place already is about an op of a function that this one calls.
        self.results(&view, rules).map_err(|error| match error.location.is_unknown() {
            true => renamed(view.blame(error), name, origin),
            false => error,
        })
    }

    fn results(&self, op: &OpView, rules: &DialectRules) -> Result<Values> {
        if let Some(results) = self.empty_results(op) {
            return results;
        }
        let (results, flops) = (rules.lower)(op, self)?;
        self.check()?;
        self.flops.update(|total| total.saturating_add(flops));
        let types: Types = self.module().types(&results);
        let agrees = types.len() == op.declared.len()
            && types.iter().zip(op.declared).all(|(ty, declared)| ty.is_compatible(declared));
        ensure!(agrees, "gives {types:?}, but its results are declared as {:?}", op.declared);
        Ok(results)
    }

    /// An op whose results have no elements computes nothing, so no lowering has to handle it.
    fn empty_results(&self, op: &OpView) -> Option<Result<Values>> {
        let is_empty = |ty: &Type| ty.shape().is_static() && ty.shape().element_count() == 0;
        let is_numeric = |ty: &Type| ty.dtype().is_some_and(|dtype| dtype.width() > 0);
        let computes_nothing = op.def.kind == OpKind::Pure
            && !op.declared.is_empty()
            && op.declared.iter().all(|ty| is_empty(ty) && is_numeric(ty));
        let empty = |ty: &Type| Some(self.full(ty.dtype()?, ty.shape().to_static()?, 0));
        computes_nothing.then(|| Expr::finish_all(op.declared.iter().filter_map(empty)))
    }
}
