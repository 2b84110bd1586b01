//! Follows handles through identities, calls, branches and loops, in one walk of each function.
//!
//! As in TensorFlow, a function's arguments are distinct resources unless they share a
//! `tf._resource_arg_unique_id`, and none is a variable that the function names itself.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tenfold_ir::func::Function;
use tenfold_ir::{Block, Module, Name, Op, Source, SymbolTable, Value};

use super::{callees_first, is_handle, passed_on_by, variable_name};
use crate::state::control_flow::{Flow, condition_and_body, yielded};
use crate::state::promote::port_attributes;

/// A variable, table, array or stack, as one function sees it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resource {
    /// What the function is given at this position.
    Argument(usize),
    /// The variable of this container and name.
    Named(Name, Name),
    /// What this op makes.
    Made(Op),
}

type Resources = SmallVec<[Resource; 1]>;

/// The resources that each handle of a module can stand for.
pub struct Aliases {
    pub(super) symbols: SymbolTable,
    pub(super) order: Vec<Function>,
    /// A handle that is missing can stand for any.
    known: FxHashMap<Value, Resources>,
}

impl Aliases {
    pub fn new(module: &Module) -> Aliases {
        let symbols = SymbolTable::new(module, module.root());
        let order = callees_first(module, &symbols);
        let mut aliases = Aliases { symbols, order: order.clone(), known: FxHashMap::default() };
        for function in order {
            let Some(body) = function.body(module) else { continue };
            let (attributes, mut first) =
                (port_attributes(module, function, "arg_attrs"), FxHashMap::default());
            for (index, (&argument, attributes)) in
                module.arguments(body).iter().zip(attributes).enumerate()
            {
                let id = attributes.value::<i64>("tf._resource_arg_unique_id");
                let index = id.map_or(index, |id| *first.entry(id).or_insert(index));
                aliases.set(module, argument, Some(smallvec![Resource::Argument(index)]));
            }
            aliases.block(module, body);
        }
        aliases
    }

    /// What `handle` can stand for, in order, or `None` if that could be anything.
    pub fn resources(&self, handle: Value) -> Option<&[Resource]> {
        self.known.get(&handle).map(|resources| &resources[..])
    }

    /// What a caller that passes `arguments` knows a callee's resource as.
    pub(super) fn at_call(&self, resource: &Resource, arguments: &[Value]) -> Option<Resources> {
        match resource {
            Resource::Argument(index) => self.known.get(arguments.get(*index)?).cloned(),
            _ => Some(smallvec![resource.clone()]),
        }
    }

    /// What a function is given at each call by `op`. In a loop, its results cover every step.
    pub(super) fn arguments_of(module: &Module, op: Op, flow: Flow) -> &[Value] {
        if flow == Flow::While {
            module.results(op)
        } else {
            &module.operands(op)[flow.selectors()..]
        }
    }

    fn set(&mut self, module: &Module, value: Value, resources: Option<Resources>) {
        if let Some(resources) = resources.filter(|_| is_handle(module.ty(value))) {
            self.known.insert(value, resources);
        }
    }

    fn block(&mut self, module: &Module, block: Block) {
        for op in module.ops(block) {
            if Flow::of_regions(module, op) == Some(Flow::While) {
                let [condition, body] = condition_and_body(module, op);
                for (index, operand) in module.operands(op).iter().enumerate() {
                    if is_handle(module.ty(*operand)) && self.is_invariant(module, op, index) {
                        for value in [
                            module.arguments(condition),
                            module.arguments(body),
                            module.results(op),
                        ] {
                            self.set(module, value[index], self.known.get(operand).cloned());
                        }
                    }
                }
            }
            module.child_blocks(op).for_each(|inner| self.block(module, inner));
            for (index, &result) in module.results(op).iter().enumerate() {
                if is_handle(module.ty(result)) {
                    self.set(module, result, self.result(module, op, index));
                }
            }
        }
    }

    /// Whether the body of the loop `op` yields its argument `index` in the same place.
    fn is_invariant(&self, module: &Module, op: Op, index: usize) -> bool {
        let [_, body] = condition_and_body(module, op);
        let earlier = |&value: &Value| {
            let Source::Result(inner, at) = module.source(value) else { return None };
            match (Flow::of_regions(module, inner), Flow::of_functional(module, inner)) {
                (Some(Flow::While), _) => {
                    self.is_invariant(module, inner, at).then(|| module.operands(inner)[at])
                }
                (_, Some((Flow::Call | Flow::While, callees))) => {
                    match self.returned(module, &callees.last()?.0, at)? {
                        [Resource::Argument(from)] if callees.len() == 1 || *from == at => {
                            module.operands(inner).get(*from).copied()
                        }
                        _ => None,
                    }
                }
                _ => passed_on_by(module, value),
            }
        };
        let sources = std::iter::successors(Some(yielded(module, body)[index]), earlier);
        sources.last() == Some(module.arguments(body)[index])
    }

    /// What the result `index` of a function is, as that function sees it.
    fn returned(&self, module: &Module, name: &str, index: usize) -> Option<&[Resource]> {
        let body = Function::resolve(module, &self.symbols, name).ok()?.body(module)?;
        self.resources(*module.returned(body).get(index)?)
    }

    fn result(&self, module: &Module, op: Op, index: usize) -> Option<Resources> {
        if let Some(source) = passed_on_by(module, module.results(op)[index]) {
            return self.known.get(&source).cloned();
        }
        if let Some((flow, callees)) = Flow::of_functional(module, op) {
            let arguments = &module.operands(op)[flow.selectors()..];
            if flow == Flow::While {
                let is_invariant =
                    self.returned(module, &callees[1].0, index)? == [Resource::Argument(index)];
                return self.known.get(arguments.get(index)?).cloned().filter(|_| is_invariant);
            }
            let returned = callees.iter().map(|callee| self.returned(module, &callee.0, index));
            let returned: Vec<&[Resource]> = returned.collect::<Option<_>>()?;
            return union(
                returned.into_iter().flatten().map(|resource| self.at_call(resource, arguments)),
            );
        }
        let is_wrapper = matches!(module.name(op), "tf_executor.island" | "tf_executor.graph");
        match Flow::of_regions(module, op) {
            Some(Flow::While) => return None,
            None if !is_wrapper => {}
            _ => {
                let each = module
                    .child_blocks(op)
                    .map(|block| self.known.get(yielded(module, block).get(index)?).cloned());
                return union(each);
            }
        }
        match module.name(op) {
            "tf.VarHandleOp" => Some(smallvec![
                variable_name(module, op).map_or(Resource::Made(op), |(container, name)| {
                    Resource::Named(container, name)
                })
            ]),
            "tf.MlirLocalVarOp" | "tf.StackV2" | "tf.TensorArrayV3" => {
                Some(smallvec![Resource::Made(op)])
            }
            // These give a handle in another frame, or one to state that belongs to the operand's.
            "tf_executor.Enter"
            | "tf_executor.Exit"
            | "tf_executor.Switch"
            | "tf.TensorArrayGradV3" => self.known.get(module.operands(op).first()?).cloned(),
            _ => None,
        }
    }
}

fn union(sets: impl Iterator<Item = Option<Resources>>) -> Option<Resources> {
    let mut all = Resources::new();
    for set in sets {
        all.extend(set?);
    }
    all.sort();
    all.dedup();
    Some(all)
}
