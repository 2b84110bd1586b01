//! Finds the nodes of a branch or a loop's part, and copies them into a function.

use rustc_hash::FxHashSet;
use tenfold_ir::func::{FuncOp, Function, Return};
use tenfold_ir::{
    Attributes, Block, Declared, Location, Op, Position, Result, Symbol, Types, Value, ValueMap,
    Values,
};

use super::Rewriter;
use crate::executor::deadness::{Condition, is_switch};
use crate::executor::nodes::{
    body, contents, control_of, detached, distinct, inputs, is_control, island, split_controls,
};
use crate::executor::ops::{Enter, Island, Merge};

/// The nodes that compute some values, in order.
pub(super) struct Slice {
    pub nodes: Vec<Op>,
    /// The values of an earlier branch, each with the result that hands it on.
    borrowed: Vec<(Value, Value)>,
    pub has_effects: bool,
}

/// What the slices of one branch op or loop take from outside.
#[derive(Default)]
pub(super) struct Boundary {
    data: Vec<Value>,
    controls: Vec<Value>,
    islands: Vec<Op>,
}

impl Boundary {
    pub fn data(&self) -> Values {
        distinct(self.data.iter().copied())
    }

    pub fn await_all(&mut self, tokens: &[Value]) {
        self.controls.extend_from_slice(tokens);
    }
}

impl Rewriter<'_> {
    /// The nodes with a condition among `inside` that `roots` need. It ends at a loop's merges.
    pub(super) fn slice(
        &mut self,
        roots: &[Value],
        inside: &[Condition],
        boundary: &mut Boundary,
    ) -> Result<Slice> {
        let module = &*self.module;
        let (mut pending, mut seen) = (roots.to_vec(), FxHashSet::default());
        let mut slice = Slice { nodes: Vec::new(), borrowed: Vec::new(), has_effects: false };
        while let Some(value) = pending.pop() {
            let condition = self.deadness.of_value(module, value);
            let (is_inside, is_token) = (inside.contains(&condition), is_control(module, value));
            let Some(node) = module.defining_op(value).filter(|_| is_inside) else {
                if is_token { &mut boundary.controls } else { &mut boundary.data }.push(value);
                continue;
            };
            if let Some(&stand_in) = self.handed_on.get(&value) {
                boundary.data.push(stand_in);
                slice.borrowed.push((value, stand_in));
                continue;
            }
            if is_token && let Some(&runner) = self.copied.get(&node) {
                boundary.controls.extend(runner);
                continue;
            }
            if module.is::<Merge>(node) || !seen.insert(node) {
                continue;
            }
            if module.is::<Island>(node) {
                slice.has_effects |= module.has_effects(node);
                if self.copied.contains_key(&node) && !self.may_run_again(node) {
                    let why =
                        "has effects, and both a branch or loop and a later part need its value";
                    return Err(self.fault(node, why));
                }
                pending.extend(inputs(module, node));
            } else if module.view::<Enter>(node).is_some_and(|enter| !enter.is_constant) {
                if !is_token {
                    return Err(self.fault(node, "must be constant, or feed a Merge"));
                }
                seen.remove(&node);
                continue;
            } else {
                let (data, controls) = split_controls(module, node);
                pending.push(data[0]);
                pending.extend(controls);
                pending.extend(
                    data.get(1).and_then(|&predicate| self.token_before(predicate, inside)),
                );
            }
            slice.nodes.push(node);
        }
        slice.nodes.sort_unstable_by_key(|node| self.positions[node]);
        for &node in slice.nodes.iter().filter(|&&node| module.is::<Island>(node)) {
            self.copied.insert(node, None);
            boundary.islands.push(node);
        }
        self.sliced.extend(&slice.nodes);
        Ok(slice)
    }

    /// The token of the island that gives a switch its predicate. The branch op takes the value
    /// that this is a copy of, and would otherwise lose what the copy waits for.
    fn token_before(&self, mut predicate: Value, inside: &[Condition]) -> Option<Value> {
        let module = &*self.module;
        let mut node = module.defining_op(predicate)?;
        while is_switch(module, node) && !inside.contains(&self.deadness.condition(node)) {
            predicate = module.operands(node)[0];
            node = module.defining_op(predicate)?;
        }
        let is_node = module.is::<Island>(node) && self.positions.contains_key(&node);
        is_node.then(|| control_of(module, node))
    }

    /// Copies the ops of `slice` to the end of `block`.
    pub(super) fn copy(&mut self, slice: &Slice, block: Block, map: &mut ValueMap) {
        let module = &mut *self.module;
        for &(value, stand_in) in &slice.borrowed {
            let given = map.get(stand_in);
            map.insert(value, given);
        }
        for &node in &slice.nodes {
            if module.is::<Island>(node) {
                for op in contents(module, node) {
                    module.clone_op(op, Position::End(block), map);
                }
                let yielded = map.get_all(module.operands(body(module, node).1));
                map.insert_all(module.results(node), &yielded);
            } else {
                let passed = map.get(module.operands(node)[0]);
                module.results(node).iter().for_each(|&output| map.insert(output, passed));
            }
        }
    }

    /// Makes a function of `slice` whose arguments stand for `parameters`. It returns what
    /// `results` gives for its block, in which the map leads.
    pub(super) fn function(
        &mut self,
        role: &str,
        slice: &Slice,
        parameters: &[Value],
        location: &Location,
        results: impl FnOnce(&mut tenfold_ir::Module, Block, &ValueMap) -> Values,
    ) -> Symbol {
        let (region, block) = self.module.create_body(&self.module.types::<Types>(parameters));
        let mut map = ValueMap::default();
        map.insert_all(parameters, self.module.arguments(block));
        self.copy(slice, block, &mut map);
        let module = &mut *self.module;
        let returned = results(module, block, &map);
        let end = detached::<Return>(module, &returned, &[], location);
        module.insert(end, Position::End(block));

        let name = self
            .names
            .fresh(&format!("{}_{role}", module.symbol_name(self.owner).unwrap_or("graph")));
        let attributes = Attributes::new().with("sym_name", name.clone());
        let op = module.create_op(
            FuncOp::def().into(),
            &[],
            &[],
            attributes,
            &[region],
            location.clone(),
        );
        // Outer functions are made last, and so come before those that they call.
        let after_owner = module.next_op(self.owner).map(Position::Before);
        let scope = module.parent_block(self.owner).map(Position::End);
        module.insert(op, after_owner.or(scope).expect("the owner is in a module"));
        Function(op).update_type(module);
        Function(op).make_private(module);
        Symbol(name)
    }

    /// Makes the island that runs `ops`, which call the functions made from `boundary`'s slices.
    pub(super) fn caller(
        &mut self,
        ops: &[Op],
        outputs: &[Value],
        boundary: Boundary,
        location: &Location,
    ) -> Op {
        let controls = distinct(boundary.controls);
        let caller =
            island(self.module, ops, outputs, &controls, location, Position::Before(self.fetch));
        let token = control_of(self.module, caller);
        self.copied.extend(boundary.islands.into_iter().map(|node| (node, Some(token))));
        caller
    }
}
