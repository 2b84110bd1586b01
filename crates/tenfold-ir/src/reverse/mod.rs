//! Reverse-mode differentiation, for any dialect that gives a [`Calculus`].
//!
//! One sweep goes backwards over the ops that lie on a path from a source to a target, and builds
//! each one's gradient from its rule. Branches and loops must have regions, which may use the values
//! around them. Linear in the ops, times the depth at which they are nested.
//!
//! The gradient of a complex value is `dL/dRe + i dL/dIm`, as in TensorFlow.

mod branches;
mod captures;
mod contributions;
mod loops;
mod paths;

use std::collections::BTreeMap;

pub use contributions::{Contribution, Contributions};
use rustc_hash::FxHashSet;

use crate::{Block, Builder, Context, Module, Op, Position, Result, Type, Value, ValueMap, Values};

/// How gradients pass through an op.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// By its rule.
    Plain,
    /// Not at all: its results count as constants.
    Constant,
    /// Its operand picks a region, which yields its results.
    Branch,
    /// Its regions are a condition and a body, whose arguments start as its operands.
    Loop,
}

/// A gradient whose terms are not added up yet.
#[derive(Debug, Clone)]
pub struct Sum<Part> {
    pub wholes: Values,
    pub parts: Vec<Part>,
}

impl<Part> Default for Sum<Part> {
    fn default() -> Self {
        Sum { wholes: Values::new(), parts: Vec::new() }
    }
}

/// What a rule is asked for.
pub struct Step {
    pub op: Op,
    /// The gradient of each result that has one.
    pub given: Vec<Option<Value>>,
    /// Whether each operand's gradient is needed.
    pub wanted: Vec<bool>,
}

/// How a loop's gradient gets the values of each step.
#[derive(Debug, Clone, Copy)]
pub enum Taping {
    /// From tapes for this many steps, which is just how many there will be.
    Counted(Value),
    /// From tapes that grow with each step.
    Growing,
    /// By running the loop again up to that step.
    Replay,
}

/// What a dialect knows about derivatives. Methods build at the builder's position.
pub trait Calculus {
    type Part: Clone;

    /// Whether values of this type have gradients.
    fn is_continuous(&self, ty: &Type) -> bool;

    fn role(&self, module: &Module, op: Op) -> Role;

    /// The contribution to each operand, in order. Those that are left out are none.
    fn rule(&self, b: &Builder, step: &Step) -> Result<Vec<Option<Contribution<Self::Part>>>>;

    /// Adds up the gradient of `of`. An empty sum is zeros.
    fn total(&self, b: &Builder, of: Value, sum: Sum<Self::Part>) -> Result<Value>;

    /// Whether `op` would give other results, or do something twice, if it ran again.
    fn has_state(&self, module: &Module, op: Op) -> bool;

    /// Any value of the type of `like`, built without it, for a branch that does not compute it.
    fn stand_in(&self, b: &Builder, like: Value) -> Result<Value>;

    /// Whether `value`, of a loop's body, is better computed again than kept for every step.
    fn is_recomputed(&self, module: &Module, value: Value, varies: &dyn Fn(Value) -> bool) -> bool;

    /// Makes `users`, which are in a loop's gradient, use something smaller than `value` if they
    /// can. The builder is at the end of the body that `value` belongs to.
    fn abridge(&self, _b: &Builder, _value: Value, _users: &[Op]) -> Result<()> {
        Ok(())
    }

    /// The builder is before the loop.
    fn taping(&self, b: &Builder, of_loop: Op) -> Result<Taping>;

    /// An empty tape for values such as `like`, built without it.
    fn new_tape(&self, b: &Builder, taping: Taping, like: Value) -> Result<Value>;

    /// Takes a tape, a step's number and its value, and gives the new tape.
    fn write_tape(&self, b: &Builder, taping: Taping, operands: [Value; 3]) -> Result<Value>;

    fn read_tape(&self, b: &Builder, tape: Value, step: Value, like: Value) -> Result<Value>;

    /// A scalar of the type that counts steps.
    fn count(&self, b: &Builder, count: i32) -> Result<Value>;

    fn add_counts(&self, b: &Builder, first: Value, second: Value) -> Result<Value>;

    fn subtract_counts(&self, b: &Builder, first: Value, second: Value) -> Result<Value>;

    fn is_less(&self, b: &Builder, first: Value, second: Value) -> Result<Value>;
}

/// Builds the gradients of `sources`, given those of some targets in `seeds`, through the ops that
/// come before the builder in its block. Their loops and branches may gain results. A source from
/// which no path leads to a target has no gradient.
pub fn differentiate<C: Calculus>(
    b: &Builder,
    calculus: &C,
    seeds: &[(Value, Value)],
    sources: &[Value],
) -> Result<Vec<Option<Sum<C::Part>>>> {
    let (block, end) = place(b);
    let module = b.module();
    let ops = block.into_iter().flat_map(|block| module.ops(block));
    let ops = Vec::from_iter(ops.take_while(|&op| Some(op) != end));
    drop(module);
    sweep(b, calculus, &ops, seeds, sources)
}

/// The rule of an op whose first results are what `formula` builds from its operands.
pub fn through<C: Calculus>(
    b: &Builder,
    calculus: &C,
    step: &Step,
    formula: impl FnOnce(&[Value]) -> Result<Values>,
) -> Result<Vec<Option<Contribution<C::Part>>>> {
    let (first, operands) = (b.module().ops_created(), Values::from(b.module().operands(step.op)));
    // Stand-ins keep apart the operands that are one value, or depend on each other.
    let (mut taken, mut sources) = (operands.clone(), Values::new());
    for (operand, _) in taken.iter_mut().zip(&step.wanted).filter(|(_, is_wanted)| **is_wanted) {
        let ty = b.ty(*operand);
        *operand = b.module_mut().create_placeholder(ty);
        sources.push(*operand);
    }
    let seeds = formula(&taken)?.into_iter().zip(&step.given);
    let seeds = Vec::from_iter(seeds.filter_map(|(result, &given)| Some((result, given?))));
    let built = (first..b.module().ops_created()).map(|index| Op::from_u32(index as u32));
    let built = Vec::from_iter(built.filter(|&op| b.module().parent_block(op) == place(b).0));
    let (mut sums, mut totals) =
        (sweep(b, calculus, &built, &seeds, &sources)?.into_iter(), Vec::new());
    for (&operand, &is_wanted) in operands.iter().zip(&step.wanted) {
        let sum = is_wanted.then(|| sums.next()).flatten().flatten();
        totals.push(sum.map(|sum| calculus.total(b, operand, sum)).transpose()?);
    }
    let mut originals = ValueMap::default();
    originals.insert_all(&taken, &operands);
    sources.iter().for_each(|&source| b.module_mut().replace_uses(source, originals.get(source)));
    Ok(totals.into_iter().map(|total| Some(Contribution::Whole(originals.get(total?)))).collect())
}

/// The builder's block, and the op that it builds before.
fn place(b: &Builder) -> (Option<Block>, Option<Op>) {
    match b.position() {
        Position::Before(op) => (b.module().parent_block(op), Some(op)),
        Position::End(block) => (Some(block), None),
    }
}

fn sweep<C: Calculus>(
    b: &Builder,
    calculus: &C,
    ops: &[Op],
    seeds: &[(Value, Value)],
    sources: &[Value],
) -> Result<Vec<Option<Sum<C::Part>>>> {
    let targets = Vec::from_iter(seeds.iter().map(|&(target, _)| target));
    let on_path = paths::between(&b.module(), calculus, sources, &targets);
    let sweep = Sweep { b, calculus, on_path, sources: sources.iter().copied().collect() };
    let location = b.location();
    let sums = sweep.ops(ops, seeds)?;
    b.set_location(location);
    Ok(sources.iter().map(|source| sums.get(source).cloned()).collect())
}

/// Sorted, so that the same program always gives the same gradient.
type Sums<Part> = BTreeMap<Value, Sum<Part>>;

struct Sweep<'a, C> {
    b: &'a Builder,
    calculus: &'a C,
    on_path: FxHashSet<Value>,
    sources: FxHashSet<Value>,
}

impl<C: Calculus> Sweep<'_, C> {
    /// Gives the gradients of the sources, and of what `ops` use but do not compute.
    fn ops(&self, ops: &[Op], seeds: &[(Value, Value)]) -> Result<Sums<C::Part>> {
        let mut sums = Sums::new();
        for &(target, seed) in seeds {
            self.add(&mut sums, target, Contribution::Whole(seed));
        }
        for &op in ops.iter().rev() {
            if self.b.module().results(op).iter().any(|result| sums.contains_key(result)) {
                let location = self.b.module().location(op).clone();
                self.b.set_location(location.clone());
                self.op(op, &mut sums).at(&location)?;
            }
        }
        Ok(sums)
    }

    fn op(&self, op: Op, sums: &mut Sums<C::Part>) -> Result<()> {
        let module = self.b.module();
        let role = self.calculus.role(&module, op);
        let (operands, results) =
            (Values::from(module.operands(op)), Values::from(module.results(op)));
        let uses_path =
            |&inner: &Op| module.operands(inner).iter().any(|x| self.on_path.contains(x));
        let is_passed = role != Role::Constant && module.walk(op).iter().any(uses_path);
        drop(module);
        if !is_passed {
            return Ok(());
        }
        let mut given = Vec::new();
        for result in results {
            let sum = match self.sources.contains(&result) {
                true => sums.get(&result).cloned(),
                false => sums.remove(&result),
            };
            given.push(sum.map(|sum| self.calculus.total(self.b, result, sum)).transpose()?);
        }
        match role {
            Role::Branch => self.branch(op, &given, sums),
            Role::Loop => self.repeat(op, &given, sums),
            _ => {
                let wanted = operands.iter().map(|x| self.on_path.contains(x)).collect();
                let contributions = self.calculus.rule(self.b, &Step { op, given, wanted })?;
                for (&operand, contribution) in operands.iter().zip(contributions) {
                    contribution.into_iter().for_each(|it| self.add(sums, operand, it));
                }
                Ok(())
            }
        }
    }

    fn add(&self, sums: &mut Sums<C::Part>, to: Value, contribution: Contribution<C::Part>) {
        if self.on_path.contains(&to) {
            let sum = sums.entry(to).or_default();
            match contribution {
                Contribution::Whole(value) => sum.wholes.push(value),
                Contribution::Part(part) => sum.parts.push(part),
            }
        }
    }

    /// Sweeps `forward` into `backward`, from the gradients of what it yields.
    fn block(
        &self,
        forward: Block,
        backward: Block,
        given: &[Option<Value>],
    ) -> Result<Sums<C::Part>> {
        let ops = Vec::from_iter(self.b.module().ops(forward));
        let yielded = Values::from(self.b.module().returned(forward));
        let seeds = yielded.into_iter().zip(given).filter_map(|(y, &seed)| Some((y, seed?)));
        let mut sums = self.b.within(backward, || self.ops(&ops, &Vec::from_iter(seeds)))?;
        let module = self.b.module();
        let is_inside = |value| module.defining_op(value).and_then(|op| module.parent_block(op));
        sums.retain(|&value, _| is_inside(value) != Some(forward));
        Ok(sums)
    }
}
