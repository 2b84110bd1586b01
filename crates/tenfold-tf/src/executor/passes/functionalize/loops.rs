//! Makes one `tf.While` of a frame. Its state is the frame's merges, and then what the frame only
//! reads.

use tenfold_ir::{Attributes, Declared, Op, Result, Types, Value, ValueMap, Values};

use super::Rewriter;
use super::slice::Boundary;
use crate::executor::deadness::{Condition, Kind, back_edge};
use crate::executor::nodes::{detached, split_controls};
use crate::executor::ops::Exit;
use crate::ops::{Identity, StatelessWhile, While};

/// A value that changes from one iteration to the next.
struct Variable {
    first: Value,
    current: Value,
    next: Value,
}

impl Rewriter<'_> {
    /// `ends` are the exits and the sinks of one frame.
    pub(super) fn make_loop(&mut self, ends: &[Op]) -> Result<()> {
        let (exits, sinks): (Vec<Op>, Vec<Op>) =
            ends.iter().partition(|&&end| self.module.is::<Exit>(end));
        let after = self.shared_condition(&exits, 0, ends[0])?;
        let (frame, location) =
            (self.deadness.parent(after), self.module.location(exits[0]).clone());
        let &Kind::Branch { predicate, .. } = self.deadness.kind(after) else {
            return Err(self.fault(exits[0], "must follow a loop's Switch"));
        };
        let body =
            if sinks.is_empty() { frame } else { self.shared_condition(&sinks, 1, ends[0])? };
        let agrees = sinks.is_empty()
            || *self.deadness.kind(body) == Kind::Branch { predicate, index: 1, count: 2 };
        if !agrees {
            return Err(self.fault(sinks[0], "follows another LoopCond than the loop's exits"));
        }

        let mut boundary = Boundary::default();
        let (variables, mut test_roots) = self.variables(frame, &mut boundary)?;
        if !self.closed.insert(frame) || variables.len() != sinks.len() {
            return Err(self.fault(
                exits[0],
                "ends a loop that needs its own result, or another loop's state",
            ));
        }
        // These run once more than the body, whether or not the predicate needs them.
        test_roots.extend(self.frame_effects.remove(&frame).unwrap_or_default());
        test_roots.push(predicate);
        let roots = |ends: &[Op], first| -> Values {
            ends.iter().flat_map(|&end| &self.module.operands(end)[first..]).copied().collect()
        };
        let (body_roots, exit_roots) = (roots(&sinks, 1), roots(&exits, 0));
        let test = self.slice(&test_roots, &[frame], &mut boundary)?;
        let step = self.slice(&body_roots, &[frame, body], &mut boundary)?;
        let last = self.slice(&exit_roots, &[frame, after], &mut boundary)?;

        let read = boundary.data();
        let state: Values =
            variables.iter().map(|variable| variable.current).chain(read.clone()).collect();
        let cond =
            self.function("cond", &test, &state, &location, |_, _, map| map.get_all(&[predicate]));
        let body = self.function("body", &step, &state, &location, |_, _, map| {
            let next = variables.iter().map(|variable| variable.next).chain(read.clone());
            next.map(|value| map.get(value)).collect()
        });
        let has_effects = test.has_effects || step.has_effects;
        let def = if has_effects { While::def() } else { StatelessWhile::def() };
        let attributes = Attributes::new().with("cond", cond).with("body", body);
        let attributes = attributes.with("is_stateless", has_effects.then_some(false));
        let operands: Values =
            variables.iter().map(|variable| variable.first).chain(read).collect();
        let module = &mut *self.module;
        let types: Types = module.types(&state);
        let op = module.create_op(def.into(), &operands, &types, attributes, &[], location.clone());

        let (scratch, mut map) = (module.create_block(), ValueMap::default());
        map.insert_all(&state[..variables.len()], module.results(op));
        self.copy(&last, scratch, &mut map);
        let module = &mut *self.module;
        let mut ops: Vec<Op> = [op].into_iter().chain(module.ops(scratch)).collect();
        let outputs: Values = exits.iter().map(|&exit| module.results(exit)[0]).collect();
        let mut results = Values::new();
        for (&exit, &output) in exits.iter().zip(&outputs) {
            let (mut value, ty) = (map.get(module.operands(exit)[0]), module.ty(output).clone());
            if *module.ty(value) != ty {
                ops.push(detached::<Identity>(module, &[value], &[ty], &location));
                value = module.results(ops[ops.len() - 1])[0];
            }
            results.push(value);
        }
        let island = self.caller(&ops, &results, boundary, &location);
        self.replace(island, self.deadness.parent(frame), &outputs, &exits);
        Ok(())
    }

    /// The condition of all the inputs of `ends`, which must be the output `side` of one loop's
    /// switches.
    fn shared_condition(&self, ends: &[Op], side: usize, blamed: Op) -> Result<Condition> {
        let module = &*self.module;
        let condition = |&end: &Op| {
            let conditions = module.operands(end)[side..].iter();
            let mut conditions = conditions.map(|&input| self.deadness.of_value(module, input));
            conditions.find(|&condition| self.deadness.loop_of(module, condition, side).is_some())
        };
        match ends.first().and_then(condition) {
            Some(first) if ends.iter().all(|end| condition(end) == Some(first)) => Ok(first),
            _ => Err(self
                .fault(blamed, "must follow a Switch on the one LoopCond of a loop with an Exit")),
        }
    }

    /// The variables of `frame`, and the tokens that its merges wait for.
    fn variables(
        &mut self,
        frame: Condition,
        boundary: &mut Boundary,
    ) -> Result<(Vec<Variable>, Values)> {
        let (module, mut variables, mut tokens) = (&*self.module, Vec::new(), Values::new());
        for merge in self.loop_merges.remove(&frame).unwrap_or_default() {
            let (data, controls) = split_controls(module, merge);
            let sink = data.iter().find_map(|&input| back_edge(module, input));
            let first = data.iter().find(|&&input| back_edge(module, input).is_none());
            let (Some(sink), Some(enter)) =
                (sink, first.and_then(|&first| module.defining_op(first)))
            else {
                return Err(self.fault(merge, "must merge an Enter with a NextIteration"));
            };
            if self.deadness.loop_of(module, self.deadness.condition(sink), 1) != Some(frame) {
                return Err(self.fault(sink, "must lie in the body of the loop that it feeds"));
            }
            if !module.uses(module.results(merge)[1]).is_empty() {
                return Err(
                    self.fault(merge, "belongs to a loop, so its second output cannot be used")
                );
            }
            let holds = |&token: &Value| {
                self.deadness.holds_in(self.deadness.of_value(module, token), frame)
            };
            if !controls.iter().all(holds) {
                return Err(self.fault(merge, "waits for a node of another branch or loop"));
            }
            boundary.await_all(split_controls(module, enter).1);
            tokens.extend_from_slice(controls);
            let (first, next) = (module.operands(enter)[0], module.operands(sink)[1]);
            variables.push(Variable { first, current: module.results(merge)[0], next });
        }
        Ok((variables, tokens))
    }
}
