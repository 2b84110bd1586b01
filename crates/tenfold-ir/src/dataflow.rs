//! A sparse, conditional solver for forward dataflow problems.
//!
//! It finds a fact for each value, through branches, loops and calls, and looks only at the blocks
//! that the facts leave reachable. A function has one set of facts for all its callers. An op is
//! visited again only when a fact that it needs changes, so the cost is the number of uses times
//! the height of the lattice.

use std::collections::VecDeque;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::{Block, Module, Op, OpKind, SymbolTable, Value, Values, func};

/// How an op runs blocks: those of its regions, or the bodies of functions.
#[derive(Debug, Clone)]
pub enum Flow {
    /// One of `blocks` runs on `arguments`, and returns the op's results. A call has no `selector`.
    Choice { selector: Option<Value>, blocks: Vec<Block>, arguments: Values },
    /// `body` runs on the operands, and then on its own results, while `condition` returns true.
    Loop { condition: Block, body: Block },
}

/// A lattice of facts, and what ops do to them.
pub trait Analysis {
    type Fact: Clone + PartialEq;

    /// The fact that holds for every value.
    fn unknown(&self) -> Self::Fact;

    /// A fact that holds whenever either does. Joining again and again must come to an end.
    fn join(&self, a: &Self::Fact, b: &Self::Fact) -> Self::Fact;

    /// `None` for an op that runs no blocks, or runs them in a way that is not known.
    fn flow(&self, module: &Module, op: Op) -> Option<Flow>;

    /// The facts of the results of an op with no effects and no regions, if any are known.
    fn transfer(&self, module: &Module, op: Op, operands: &[Self::Fact])
    -> Option<Vec<Self::Fact>>;

    /// The block that `op` is sure to choose. For a loop, 0 is to go on and 1 to stop.
    fn chosen(&self, module: &Module, op: Op, selector: &Self::Fact) -> Option<usize>;
}

/// What [`solve`] has found.
pub struct Solution<Fact: Clone> {
    facts: SecondaryMap<Value, Option<Fact>>,
    reached: EntitySet<Block>,
}

impl<Fact: Clone> Solution<Fact> {
    /// `None` for a value that no run computes.
    pub fn fact(&self, value: Value) -> Option<&Fact> {
        self.facts[value].as_ref()
    }

    pub fn is_reached(&self, block: Block) -> bool {
        self.reached.contains(block)
    }
}

/// Solves `analysis` for the functions of the root module.
pub fn solve<A: Analysis>(module: &Module, analysis: &A) -> Solution<A::Fact> {
    let mut solver = Solver {
        module,
        analysis,
        solution: Solution { facts: SecondaryMap::new(), reached: EntitySet::new() },
        waiting: FxHashMap::default(),
        queue: VecDeque::new(),
        queued: EntitySet::new(),
    };
    for function in func::all(module).filter(|function| module.is_public(function.0)) {
        solver.enter_blindly(function.0);
    }
    let symbols = SymbolTable::new(module, module.root());
    for op in module.walk(module.root()) {
        let names = module.referenced_symbols(op);
        match (!names.is_empty() || !module.regions(op).is_empty())
            .then(|| analysis.flow(module, op))
        {
            Some(Some(Flow::Choice { blocks, .. })) => solver.wait_for(&blocks, op),
            Some(Some(Flow::Loop { condition, body })) => solver.wait_for(&[condition, body], op),
            _ => names.iter().filter_map(|name| symbols.get(name)).for_each(|function| {
                solver.enter_blindly(function);
            }),
        }
    }
    while let Some(op) = solver.queue.pop_front() {
        solver.queued.remove(op);
        solver.visit(op);
    }
    solver.solution
}

struct Solver<'a, A: Analysis> {
    module: &'a Module,
    analysis: &'a A,
    solution: Solution<A::Fact>,
    /// The ops that take what each block returns.
    waiting: FxHashMap<Block, Vec<Op>>,
    queue: VecDeque<Op>,
    queued: EntitySet<Op>,
}

impl<A: Analysis> Solver<'_, A> {
    fn wait_for(&mut self, blocks: &[Block], op: Op) {
        blocks.iter().for_each(|&block| self.waiting.entry(block).or_default().push(op));
    }

    fn enqueue(&mut self, op: Op) {
        let block = self.module.parent_block(op);
        if block.is_some_and(|block| self.solution.is_reached(block)) && self.queued.insert(op) {
            self.queue.push_back(op);
        }
    }

    fn reach(&mut self, block: Block) {
        let module = self.module;
        if self.solution.reached.insert(block) {
            module.ops(block).for_each(|op| self.enqueue(op));
        }
    }

    /// Reaches the blocks of `op`, knowing nothing of their arguments.
    fn enter_blindly(&mut self, op: Op) {
        let module = self.module;
        for block in module.child_blocks(op) {
            self.reach(block);
            self.give_up(module.arguments(block));
        }
    }

    fn give_up(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.admit(value, self.analysis.unknown()));
    }

    fn admit(&mut self, value: Value, fact: A::Fact) {
        let (module, known) = (self.module, &mut self.solution.facts[value]);
        let joined = Some(match known {
            Some(known) => self.analysis.join(known, &fact),
            None => fact,
        });
        if *known != joined {
            *known = joined;
            module.uses(value).iter().for_each(|user| self.enqueue(user.op));
        }
    }

    fn pass(&mut self, sources: &[Value], targets: &[Value]) {
        for (&source, &target) in sources.iter().zip(targets) {
            if let Some(fact) = self.solution.fact(source).cloned() {
                self.admit(target, fact);
            }
        }
    }

    fn visit(&mut self, op: Op) {
        let module = self.module;
        if module.kind(op) == OpKind::Terminator {
            let waiting = module.parent_block(op).and_then(|block| self.waiting.get(&block));
            return waiting.cloned().into_iter().flatten().for_each(|op| self.enqueue(op));
        }
        match self.analysis.flow(module, op) {
            Some(Flow::Choice { selector, blocks, arguments }) => {
                self.choice(op, selector, &blocks, &arguments);
            }
            Some(Flow::Loop { condition, body }) => self.repeat(op, condition, body),
            None => self.compute(op),
        }
    }

    fn choice(&mut self, op: Op, selector: Option<Value>, blocks: &[Block], arguments: &[Value]) {
        let module = self.module;
        let chosen = match selector.map(|selector| self.solution.fact(selector)) {
            Some(Some(fact)) => self.analysis.chosen(module, op, fact),
            Some(None) => return,
            None => None,
        };
        for &block in chosen.and_then(|index| blocks.get(index..=index)).unwrap_or(blocks) {
            self.reach(block);
            self.pass(arguments, module.arguments(block));
            self.pass(module.returned(block), module.results(op));
        }
    }

    /// The facts of a loop's results hold for its state before every step too.
    fn repeat(&mut self, op: Op, condition: Block, body: Block) {
        let (module, state) = (self.module, self.module.results(op));
        self.reach(condition);
        self.pass(module.operands(op), state);
        let answer = module.returned(condition).first().and_then(|&it| self.solution.fact(it));
        if answer.is_some_and(|fact| self.analysis.chosen(module, op, fact) != Some(1)) {
            self.reach(body);
            self.pass(module.returned(body), state);
            self.pass(state, module.arguments(body));
        }
        self.pass(state, module.arguments(condition));
    }

    fn compute(&mut self, op: Op) {
        let (module, results) = (self.module, self.module.results(op));
        let is_pure = matches!(module.kind(op), OpKind::Pure | OpKind::Constant);
        if !is_pure || !module.regions(op).is_empty() {
            if module.kind(op) != OpKind::Isolated {
                self.enter_blindly(op);
            }
            return self.give_up(results);
        }
        let operands = module.operands(op).iter().map(|&value| self.solution.fact(value).cloned());
        let Some(operands) = operands.collect::<Option<Vec<_>>>() else { return };
        match self.analysis.transfer(module, op, &operands) {
            Some(facts) if facts.len() == results.len() => {
                results.iter().zip(facts).for_each(|(&result, fact)| self.admit(result, fact));
            }
            _ => self.give_up(results),
        }
    }
}
