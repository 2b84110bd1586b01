//! The reference interpreter: each op's plain semantics, one op after another.
//!
//! It is the oracle for everything faster, and runs the ops that have no kernel. Sizes may be
//! unknown until run time. Values are freed after their last use, and subnormals are kept.

pub(crate) mod body;
mod context;
mod datum;
pub(crate) mod elements;
pub(crate) mod grid;
pub(crate) mod movement;
pub(crate) mod product;
mod schedule;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

pub(crate) use context::{Known, Run, single};
pub use datum::{Data, Datum};
use rustc_hash::FxHashMap;
use schedule::Schedule;
pub use schedule::captured_values;
use smallvec::SmallVec;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Block, Context, Elements, MAX_DEPTH, Module, Op, OpView, Result, Symbol};
use tenfold_ir::{SymbolTable, Tensor, Types, Value, builtin, ensure, error};

use crate::rules::{Semantics, Style};
use crate::{interrupt, quantization};

/// Finds the contents of a value that was computed elsewhere. Constants need not be found.
pub type Lookup<'a> = &'a dyn Fn(Value) -> Option<Datum>;

/// Runs a function that takes and returns tensors.
pub fn run(module: &Module, function: Function, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
    let arguments = arguments.iter().cloned().map(Datum::from).collect();
    let results = Interpreter::new(module).call(function, arguments)?;
    results.into_iter().map(Datum::into_tensor).collect()
}

/// Runs the functions and ops of one verified module. Making one costs nothing.
pub struct Interpreter<'m> {
    module: &'m Module,
    symbols: RefCell<FxHashMap<Op, SymbolTable>>,
    schedules: RefCell<FxHashMap<Block, Rc<Schedule>>>,
    depth: Cell<usize>,
    process: OnceCell<grid::Process>,
}

impl<'m> Interpreter<'m> {
    pub fn new(module: &'m Module) -> Interpreter<'m> {
        Interpreter {
            module,
            symbols: RefCell::default(),
            schedules: RefCell::default(),
            depth: Cell::new(0),
            process: OnceCell::new(),
        }
    }

    /// Runs `function` on `arguments`.
    pub fn call(&self, function: Function, arguments: Data) -> Result<Data> {
        let body = self.checked_body(function, &arguments).at(self.module.location(function.0))?;
        self.block(body, arguments, &|_| None)
    }

    /// Runs one op. `lookup` gives its operands and its [`captured_values`].
    pub fn evaluate(&self, op: Op, lookup: Lookup) -> Result<Data> {
        let location = self.module.location(op);
        let operands = self.read(self.module.operands(op), lookup).at(location)?;
        let results = if self.module.is::<func::Call>(op) {
            self.callee(op).and_then(|function| self.call(function, operands))
        } else {
            self.evaluate_by_rules(op, &operands, lookup)
        };
        results.at(location)
    }

    /// Runs an op that need not exist, whose operands are all constant.
    pub(crate) fn evaluate_constants(&self, view: &OpView) -> Result<Data> {
        let operands = view.operands.iter().map(|operand| Ok(operand.data()?.into()));
        let operands = &operands.collect::<Result<SmallVec<[Datum; 3]>>>()?;
        self.evaluate_view(&Run { interpreter: self, op: None, view, operands, lookup: &|_| None })
    }

    fn checked_body(&self, function: Function, arguments: &[Datum]) -> Result<Block> {
        let name = function.name(self.module);
        let body = function.body(self.module).ok_or_else(|| error!("@{name} has no body"))?;
        let parameters = self.module.arguments(body);
        let (expected, given) = (parameters.len(), arguments.len());
        ensure!(expected == given, "@{name} takes {expected} arguments, but got {given}");
        for (index, (argument, &parameter)) in arguments.iter().zip(parameters).enumerate() {
            let ty = self.module.ty(parameter);
            ensure!(
                argument.fits(ty),
                "argument {index} of @{name} must be a {ty}, but is a {}",
                argument.ty()
            );
        }
        Ok(body)
    }

    fn callee(&self, call: Op) -> Result<Function> {
        let Symbol(name) = self.module.attributes(call).require("callee")?;
        self.resolve(Some(call), &name)
    }

    /// The function that `name` means at `op`.
    fn resolve(&self, op: Option<Op>, name: &str) -> Result<Function> {
        let module = self.module;
        let mut around = std::iter::successors(op, |&inner| module.parent_op(inner));
        let scope = around.find(|&op| module.is::<builtin::ModuleOp>(op)).unwrap_or(module.root());
        let mut symbols = self.symbols.borrow_mut();
        let symbols = symbols.entry(scope).or_insert_with(|| SymbolTable::new(module, scope));
        Function::resolve(module, symbols, name)
    }

    fn read(&self, values: &[Value], lookup: Lookup) -> Result<Data> {
        let read = |&value: &Value| match (lookup(value), self.module.constant(value)) {
            (Some(datum), _) => Ok(datum),
            (None, Some(constant)) => Ok(constant.tensor()?.into()),
            (None, None) => {
                Err(error!("a {} is used before it is computed", self.module.ty(value)))
            }
        };
        values.iter().map(read).collect()
    }

    fn block(&self, block: Block, arguments: Data, outer: Lookup) -> Result<Data> {
        ensure!(self.depth.get() < MAX_DEPTH, "calls and regions nest more than {MAX_DEPTH} deep");
        self.depth.set(self.depth.get() + 1);
        let results = self.steps(block, arguments, outer);
        self.depth.set(self.depth.get() - 1);
        results
    }

    fn steps(&self, block: Block, arguments: Data, outer: Lookup) -> Result<Data> {
        let module = self.module;
        let schedule = self.schedule(block);
        interrupt::check()?;
        let mut values: FxHashMap<Value, Datum> =
            module.arguments(block).iter().copied().zip(arguments).collect();
        for (op, last_used) in &schedule.steps {
            interrupt::check()?;
            let results = self.evaluate(*op, &|x| values.get(&x).cloned().or_else(|| outer(x)))?;
            values.extend(module.results(*op).iter().copied().zip(results));
            for value in last_used {
                values.remove(value);
            }
        }
        self.read(module.returned(block), &|x| values.get(&x).cloned().or_else(|| outer(x)))
    }

    fn schedule(&self, block: Block) -> Rc<Schedule> {
        let mut schedules = self.schedules.borrow_mut();
        schedules.entry(block).or_insert_with(|| Rc::new(Schedule::of(self.module, block))).clone()
    }

    fn evaluate_by_rules(&self, op: Op, operands: &[Datum], lookup: Lookup) -> Result<Data> {
        let module = self.module;
        let def = module.def(op).ok_or_else(|| cannot_run(module.name(op)))?;
        let declared: Types = module.types(module.results(op));
        let (attributes, regions) = (module.attributes(op), module.regions(op));
        let mut view = module.view_of(def, module.operands(op), attributes, regions, &declared);
        let has_unknown_sizes = bind(&mut view, operands)?;
        let refined;
        if has_unknown_sizes {
            refined = view.result_types()?;
            view.declared = &refined;
        }
        self.evaluate_view(&Run { interpreter: self, op: Some(op), view: &view, operands, lookup })
    }

    fn evaluate_view(&self, run: &Run) -> Result<Data> {
        let view = run.view;
        let semantics = view.def.rules::<Semantics>().ok_or_else(|| cannot_run(view.def.name))?;
        let dequantizes = match semantics.style {
            // These pass on the errors of other ops, which are complete.
            Style::Raw => return (semantics.evaluate)(view, run),
            Style::Movement => !quantization::is_uniform(view),
            Style::Elementwise | Style::Numeric | Style::Product => quantization::is_involved(view),
        };
        let evaluate = |view: &OpView| (semantics.evaluate)(view, &Run { view, ..*run });
        let results = if dequantizes {
            quantization::around(view, semantics.style, evaluate)
        } else {
            evaluate(view)
        };
        results.map_err(|error| view.blame(error.about("failed:")))
    }
}

/// Makes the view's operands constant, and tells whether the op's types left any size unknown.
fn bind(view: &mut OpView, operands: &[Datum]) -> Result<bool> {
    let mut has_unknown_sizes = view.declared.iter().any(|ty| !ty.shape().is_static());
    for (operand, datum) in view.operands.iter_mut().zip(operands) {
        let Datum::Tensor(tensor) = datum else { continue };
        if !operand.shape().is_static() {
            has_unknown_sizes = true;
            operand.ty = operand.ty.with_shape(tensor.shape().into());
        }
        operand.constant = Some(Elements::new(operand.ty.clone(), tensor.clone())?);
    }
    Ok(has_unknown_sizes)
}

fn cannot_run(name: &str) -> tenfold_ir::Error {
    error!("{name} is not an op that the interpreter can run")
}
