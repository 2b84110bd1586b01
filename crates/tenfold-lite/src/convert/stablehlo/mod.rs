//! Translates StableHLO to the `tf` ops that have builtins, with unknown sizes kept.
//!
//! Before:  %wide = stablehlo.broadcast_in_dim %b, dims = [1]   %y = stablehlo.add %x, %wide
//!
//! After:   %y = "tf.AddV2"(%x, %b)
//!
//! A broadcast is put off for as long as only elementwise ops use it, since builtins broadcast.

mod control;
mod elementwise;
mod indexing;
mod layout;
mod products;
mod reductions;
mod step;

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

use prelude::*;
use rustc_hash::FxHashMap;
use tenfold_ir::rewrite::greedily;
use tenfold_ir::{Block, Builder, Error, Module, NewOp, Op, OpKind, Value, Values, func};

/// Whether the error function stays one op, which only a GELU can take.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Erf {
    Kept,
    Expanded,
}

/// Builds what `@main` of the specialised `source` gives for `arguments`. Each op that has no
/// translation adds to `refusals`, and gets a stand-in.
pub(super) fn inline(
    b: &Builder,
    (mut source, erf): (Module, Erf),
    arguments: &[Value],
    refusals: &mut Vec<Error>,
) -> Result<Values> {
    let root = source.root();
    greedily(&mut source, root, |b, op| {
        let is_expanded = |name: &str| erf == Erf::Expanded && name.starts_with("chlo.erf");
        let has_rule = |name: &str| find(name).is_some() && !is_expanded(name);
        if has_rule(b.module().name(op)) { Ok(None) } else { tenfold_hlo::decompose(b, op) }
    })?;
    let body = func::find(&source, "main").and_then(|main| main.body(&source));
    let body = body.ok_or_else(|| error!("there is no function @main"))?;
    let (values, found, is_mapped) = Default::default();
    let translation = Translation { b, source: &source, values, refusals: found, is_mapped };
    let location = b.location();
    let results = translation.block(body, &terms(b, arguments)).and_then(finish_all);
    b.set_location(location);
    refusals.extend(translation.refusals.take());
    results
}

/// A module whose one function, `@main`, is the translation of that of `source`.
pub(super) fn translate(source: (Module, Erf), refusals: &mut Vec<Error>) -> Result<Module> {
    let main = func::find(&source.0, "main").ok_or_else(|| error!("there is no function @main"))?;
    let (b, types) = (Builder::new(Module::new()), main.argument_types(&source.0));
    b.set_location(source.0.location(main.0).clone());
    func::build(&b, "main", &types, |arguments| inline(&b, source, arguments, refusals))?;
    b.finish()
}

fn terms<'b>(b: &'b Builder, values: &[Value]) -> Vec<Term<'b>> {
    values.iter().map(|value| b.term(value)).collect()
}

/// What a value has become: `x`, which has yet to be broadcast to `sizes` if there are any.
#[derive(Clone, Copy)]
struct Spread<'b> {
    x: Term<'b>,
    sizes: Option<Term<'b>>,
}

impl<'b> From<Term<'b>> for Spread<'b> {
    fn from(x: Term<'b>) -> Spread<'b> {
        Spread { x, sizes: None }
    }
}

/// Builds an op's results. Messages leave out the op's name and read on from it.
#[derive(Clone, Copy)]
enum Rule {
    /// A function of the operands' elements.
    Each(for<'b> fn(&Step<'_, 'b>, &[Term<'b>]) -> Result<Term<'b>>),
    Lazy(for<'b> fn(&Step<'_, 'b>) -> Result<Spread<'b>>),
    One(for<'b> fn(&Step<'_, 'b>) -> Result<Term<'b>>),
    Many(for<'b> fn(&Step<'_, 'b>) -> Result<Vec<Term<'b>>>),
}

/// Rules, each for the ops that it names. Those of StableHLO are named without their dialect.
type Rules = &'static [(&'static str, Rule)];

fn find(name: &str) -> Option<Rule> {
    static BY_NAME: LazyLock<FxHashMap<&str, Rule>> = LazyLock::new(|| {
        let families = [
            control::RULES,
            elementwise::RULES,
            indexing::RULES,
            layout::RULES,
            products::RULES,
            reductions::RULES,
        ];
        let each = |&(names, rule): &(&'static str, Rule)| {
            names.split_whitespace().map(move |name| (name, rule))
        };
        families.into_iter().flatten().flat_map(each).collect()
    });
    BY_NAME.get(name.trim_start_matches("stablehlo.")).copied()
}

struct Translation<'b> {
    b: &'b Builder,
    source: &'b Module,
    values: RefCell<FxHashMap<Value, Spread<'b>>>,
    refusals: RefCell<Vec<Error>>,
    /// Whether a region of scalars is being applied to whole tensors.
    is_mapped: Cell<bool>,
}

impl<'b> Translation<'b> {
    fn spread(&self, value: Value) -> Spread<'b> {
        let known = self.values.borrow().get(&value).copied();
        known.unwrap_or_else(|| Term::failed(self.b, error!("uses an unknown value")).into())
    }

    fn whole(&self, value: Value) -> Term<'b> {
        let Spread { x, sizes } = self.spread(value);
        let Some(sizes) = sizes else { return x };
        let (own, wanted) = (x.ty(), self.source.ty(value));
        let count = wanted.shape().element_count().get();
        let adds_nothing = count.is_some() && count == own.shape().element_count().get();
        self.typed(if adds_nothing { x.reshape(sizes) } else { x.broadcast_to(sizes) }, value)
    }

    /// `x`, which has learnt what the type of `value` tells.
    fn typed(&self, x: Term<'b>, value: Value) -> Term<'b> {
        let (found, declared) = (x.ty(), self.source.ty(value));
        match (x.finish(), found.merge(declared)) {
            (Ok(_), _) if self.is_mapped.get() => {}
            (Ok(built), Some(merged)) => self.b.module_mut().set_type(built, merged),
            (Ok(_), None) => self.b.fail(error!("would give {found} for {declared}")),
            (Err(error), _) => self.b.fail(error),
        }
        x
    }

    fn block(&self, block: Block, arguments: &[Term<'b>]) -> Result<Vec<Term<'b>>> {
        let source = self.source;
        let given = source.arguments(block).iter().zip(arguments);
        self.values.borrow_mut().extend(given.map(|(&value, &x)| (value, x.into())));
        for op in source.ops(block).filter(|&op| source.kind(op) != OpKind::Terminator) {
            self.b.set_location(source.location(op).clone());
            let results = match self.op(op) {
                Err(error) if !self.is_mapped.get() => self.refuse(op, &error)?,
                results => results?,
            };
            self.values.borrow_mut().extend(source.results(op).iter().copied().zip(results));
        }
        Ok(source.returned(block).iter().map(|&value| self.whole(value)).collect())
    }

    fn op(&self, op: Op) -> Result<Vec<Spread<'b>>> {
        let n = Step::new(self, op);
        let rule = find(n.name).ok_or_else(super::builtins::no_builtin)?;
        let mut types = n.operands.iter().chain(n.results).map(|&value| self.source.ty(value));
        if let Some(ty) = types.find(|ty| ty.dtype().is_none() || ty.shape().rank().is_none()) {
            bail!("has no builtin op for {ty}");
        }
        let is_mappable = matches!(rule, Each(_)) || n.name == "constant";
        ensure!(is_mappable || !self.is_mapped.get(), "has no builtin op for its region");
        let results = match rule {
            Each(rule) => elementwise::apply(&n, rule).map(|result| vec![result]),
            Lazy(rule) => rule(&n).map(|result| vec![result]),
            One(rule) => rule(&n).map(|result| vec![result.into()]),
            Many(rule) => rule(&n).map(|results| results.into_iter().map(Into::into).collect()),
        };
        for (result, &value) in results.iter().flatten().zip(n.results) {
            if result.sizes.is_none() {
                self.typed(result.x, value);
            }
        }
        self.b.check().and(results)
    }

    /// The stand-in keeps the ops around it, so that their refusals are found too.
    fn refuse(&self, op: Op, error: &Error) -> Result<Vec<Spread<'b>>> {
        let (source, name) = (self.source, tenfold_hlo::describe_op(self.source, op));
        self.refusals.borrow_mut().push(error!("{name} {}", error.message).at(source.location(op)));
        let operands = source.operands(op).iter().map(|&value| self.spread(value).x);
        let stand_in = NewOp::new::<crate::ops::Custom>(&finish_all(operands.collect())?);
        let stand_in = NewOp { declared: source.types(source.results(op)), ..stand_in };
        let results = self.b.build(stand_in.attribute("custom_code", text(&name)))?;
        Ok(terms(self.b, &results).into_iter().map(Into::into).collect())
    }
}

/// What every family's file uses.
mod prelude {
    pub(super) use tenfold_ir::{DType, List, Result, bail, ensure, error};

    pub(super) use super::Rule::{Each, Lazy, Many, One};
    pub(super) use super::step::Step;
    pub(super) use super::{Rules, Spread};
    pub(super) use crate::convert::axes::{
        inverse, lengths, packed, product, spread_along, transposed, vector,
    };
    pub(super) use crate::raise::formulas::{
        Formulas, Term, Terms, attributes, finish_all, join, stack, text,
    };
}
