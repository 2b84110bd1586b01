//! Lowers a function to StableHLO that keeps its unknown sizes.
//!
//! Each tensor's sizes, and the elements of small integer tensors, are tracked as expressions of
//! the inputs' sizes. An op whose operands are static uses its ordinary lowering; any other needs a
//! rule in [`rules`].
//!
//! Before:  %s = tf.Shape(%x : tensor<?x3xf32>)
//!          %y = tf.Reshape(%x, tf.Pack(%s[0] * %s[1]))
//!
//! After:   %n = 3 * stablehlo.get_dimension_size %x, dim = 0
//!          %y = stablehlo.dynamic_reshape %x, [%n]

mod contents;
mod dynamic;
mod rules;
mod run_time;
mod size;
mod stand_ins;

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;
use size::{Algebra, Size};
use tenfold_hlo::{Build, Expr};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Block, Builder, Context, MAX_DEPTH, MAX_OPS, Module, Op, Position, Result, SymbolTable, Type,
    Value, ValueMap, Values, ensure, error,
};

use crate::specialize::Lowering;

/// An argument's type. Unknown sizes that have one name must be equal.
pub struct Argument {
    pub ty: Type,
    /// Axes with their names.
    pub names: Vec<(usize, String)>,
}

/// A module whose one function, `main`, computes `function` for arguments of any sizes that fit
/// these types. What the sizes must meet is checked by `@shape_assertion`, as in JAX's exports.
pub fn lower_keeping_sizes(
    source: &Module,
    function: Function,
    arguments: &[Argument],
) -> Result<Module> {
    let (builder, algebra) = (Builder::new(Module::new()), Algebra::default());
    let location = source.location(function.0);
    builder.set_location(location.clone());
    let types: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
    let build = |values: &[Value]| {
        let Position::End(entry) = builder.position() else { return Err(error!("has no body")) };
        let symbolic = Symbolic::new(&builder, source, &algebra, entry);
        let inputs = symbolic.bind(arguments, values)?;
        let results = symbolic.inline(function, &inputs)?;
        symbolic.assert_checks_of_sizes()?;
        let results = results.into_iter().map(|x| symbolic.dims(x).and(symbolic.settled(x)));
        Expr::finish_all(results.collect::<Result<Vec<_>>>()?)
    };
    func::build(&builder, "main", &types, build).at(location)?;
    builder.finish()
}

/// Where a function is lowered, with all that is known of its values.
struct Symbolic<'a> {
    b: &'a Builder,
    source: &'a Module,
    algebra: &'a Algebra,
    lowering: Lowering<'a>,
    /// The function's own block, which computes all sizes, so that every region can use them.
    entry: Block,
    /// The sizes of the values whose types lack some.
    sizes: RefCell<FxHashMap<Value, Vec<Size<'a>>>>,
    contents: RefCell<contents::Table<'a>>,
    computed: RefCell<run_time::Computed<'a>>,
    blanks: RefCell<FxHashMap<Value, rules::Blank<'a>>>,
    depth: Cell<usize>,
    ops_lowered: Cell<usize>,
}

impl<'a> Symbolic<'a> {
    fn new(b: &'a Builder, source: &'a Module, algebra: &'a Algebra, entry: Block) -> Self {
        Symbolic {
            b,
            source,
            algebra,
            lowering: Lowering::new(b, source, SymbolTable::new(source, source.root())),
            entry,
            sizes: RefCell::default(),
            contents: RefCell::default(),
            computed: RefCell::default(),
            blanks: RefCell::default(),
            depth: Cell::default(),
            ops_lowered: Cell::default(),
        }
    }

    fn bind(&self, arguments: &[Argument], values: &[Value]) -> Result<Vec<Expr<'a>>> {
        let mut named: FxHashMap<&str, Size<'a>> = FxHashMap::default();
        let mut inputs = Vec::new();
        for (argument, &value) in arguments.iter().zip(values) {
            let input = self.measured(self.b.expr(value))?;
            let dims = self.dims(input)?;
            for (axis, name) in &argument.names {
                let size = *dims.get(*axis).ok_or_else(|| error!("an input has no axis {axis}"))?;
                let first = *named.entry(name).or_insert(size);
                self.require_equal(first, size, &format!("the sizes named '{name}'"))?;
            }
            inputs.push(input);
        }
        Ok(inputs)
    }

    fn int(&self, value: i64) -> Size<'a> {
        self.algebra.constant(value)
    }

    /// The sizes of `x`.
    fn dims(&self, x: Expr<'a>) -> Result<Vec<Size<'a>>> {
        let (value, ty) = (x.finish()?, x.ty());
        let sizes = self.sizes.borrow();
        let size = |axis: usize| match ty.shape().dim(axis).get() {
            Some(size) => Some(self.int(size as i64)),
            None => sizes.get(&value)?.get(axis).copied(),
        };
        let dims = ty.shape().rank().and_then(|rank| (0..rank).map(size).collect());
        dims.ok_or_else(|| {
            error!("uses a {ty}, whose sizes do not follow from those of the inputs")
        })
    }

    /// Records that `x` has these sizes.
    fn sized(&self, x: Expr<'a>, dims: &[Size<'a>]) -> Result<Expr<'a>> {
        let value = x.finish()?;
        if !x.ty().shape().is_static() {
            self.sizes.borrow_mut().entry(value).or_insert_with(|| dims.to_vec());
        }
        Ok(x)
    }

    /// Makes each size that the type of `x` lacks an unknown of its own.
    fn measured(&self, x: Expr<'a>) -> Result<Expr<'a>> {
        let (value, ty) = (x.finish()?, x.ty());
        let is_outermost = self.b.position() == Position::End(self.entry);
        ensure!(ty.shape().is_static() || is_outermost, "gives new sizes inside a loop or branch");
        let size = |axis: usize| match ty.shape().dim(axis).get() {
            Some(size) => self.int(size as i64),
            None => self.algebra.axis(value, axis),
        };
        self.sized(x, &(0..x.rank()).map(size).collect::<Vec<_>>())
    }

    /// `x`, with all that has become known of it since it was made.
    fn settled(&self, x: Expr<'a>) -> Result<Expr<'a>> {
        let value = x.finish()?;
        if let Some(elements) = self.symbolic_contents(value) {
            let is_constant = elements.iter().all(|element| element.get().is_some());
            return if is_constant { self.tensor(&elements, &x.ty()) } else { Ok(x) };
        }
        if self.sizes.borrow().contains_key(&value) {
            self.reshape(x, &self.dims(x)?)
        } else {
            Ok(x)
        }
    }

    /// Lowers a function of the model in place, and gives its results.
    fn inline(&self, function: Function, arguments: &[Expr<'a>]) -> Result<Vec<Expr<'a>>> {
        let (source, body) = (self.source, self.lowering.body_of(function)?);
        let (name, parameters) = (function.name(source), source.arguments(body));
        let (given, taken) = (arguments.len(), parameters.len());
        ensure!(given == taken, "gives {given} arguments to @{name}, which takes {taken}");
        ensure!(self.depth.get() < MAX_DEPTH, "calls @{name} more than {MAX_DEPTH} calls deep");
        let mut lowered = ValueMap::default();
        lowered.insert_all(parameters, &Expr::finish_all(arguments.iter().copied())?);
        let find = |lowered: &ValueMap, values: &[Value]| -> Result<Vec<Expr<'a>>> {
            let find = |&value: &Value| Some(self.b.expr(lowered.find(value)?));
            let found: Option<_> = values.iter().map(find).collect();
            found.ok_or_else(|| error!("@{name} uses a value before its definition"))
        };
        let caller = self.b.location();
        self.depth.update(|depth| depth + 1);
        let mut ops = source.ops(body).filter(|&op| !source.is::<func::Return>(op));
        let done = ops.try_for_each(|op| -> Result<()> {
            let results = self.op(op, &find(&lowered, source.operands(op))?);
            lowered.insert_all(source.results(op), &results.at(source.location(op))?);
            Ok(())
        });
        self.depth.update(|depth| depth - 1);
        self.b.set_location(caller);
        done.and_then(|()| find(&lowered, source.returned(body)))
    }

    fn op(&self, op: Op, operands: &[Expr<'a>]) -> Result<Values> {
        self.ops_lowered.update(|count| count + 1);
        ensure!(self.ops_lowered.get() <= MAX_OPS, "the program has more than {MAX_OPS} ops");
        self.b.set_location(self.source.location(op).clone());
        let operands = operands.iter().map(|&x| self.settled(x)).collect::<Result<_>>()?;
        let results = rules::lower(self, op, operands)?;
        // Computing known elements afresh leaves the model's own arithmetic on shapes unused.
        let afresh = |x: Expr<'a>| match self.symbolic_contents(x.finish()?) {
            Some(elements) => self.tensor(&elements, &x.ty())?.finish(),
            None => x.finish(),
        };
        results.into_iter().map(afresh).collect()
    }
}
