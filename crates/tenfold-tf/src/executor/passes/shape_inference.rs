//! Refines the types in a graph, through the back edges of its loops.
//!
//! A loop's variable is first taken to keep the type that it enters with. Where the body gives
//! another, the two are joined and the users visited again. A type can only lose one size at a
//! time, so each node is visited a bounded number of times.
//!
//! Before:  %v, %i, %c = tf_executor.Merge %entered, %next : (tensor<2xf32>, tensor<*xf32>) -> (tensor<*xf32>, ...)
//!
//! After:   %v, %i, %c = tf_executor.Merge %entered, %next : tensor<2xf32>

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tenfold_ir::func::{Function, Return};
use tenfold_ir::{Elements, Module, Op, OpKind, Source as Origin, Type, Types, Value, Values};

use crate::executor::deadness::{back_edge, is_switch};
use crate::executor::nodes::{body, contents, graphs, split_controls};
use crate::executor::ops::{Enter, Exit, Island, Merge, Sink};

/// Refines the types in every graph.
pub fn infer_graph_shapes(module: &mut Module) {
    for graph in graphs(module) {
        let nodes = contents(module, graph);
        let positions = nodes.iter().copied().zip(0..).collect();
        let (stated, pending) = (FxHashMap::default(), BTreeSet::new());
        let mut inference = Inference { module, positions, stated, pending, visited: 0 };
        for (position, &node) in nodes.iter().enumerate() {
            inference.visited = position + 1;
            inference.node(node);
        }
        while let Some(position) = inference.pending.pop_first() {
            inference.node(nodes[position]);
        }
        refine_results(module, graph);
    }
}

/// Gives the graph's results the fetched types, where only the function's own callers see them.
fn refine_results(module: &mut Module, graph: Op) {
    let end = module.next_op(graph).filter(|&end| module.is::<Return>(end));
    let function = end.and_then(|end| module.parent_op(end));
    let is_entry = |&function: &Op| module.attributes(function).get("tf.entry_function").is_some();
    let Some(function) = function.filter(is_entry) else { return };
    for index in 0..module.results(graph).len() {
        let fetched = module.ty(module.operands(body(module, graph).1)[index]).clone();
        module.set_type(module.results(graph)[index], fetched);
    }
    Function(function).update_type(module);
}

struct Inference<'a> {
    module: &'a mut Module,
    positions: FxHashMap<Op, usize>,
    /// The type that each value had before it was first inferred, which holds in any case.
    stated: FxHashMap<Value, Type>,
    /// The nodes to visit again.
    pending: BTreeSet<usize>,
    /// How many nodes have had their first visit.
    visited: usize,
}

impl Inference<'_> {
    fn node(&mut self, node: Op) {
        let module = &*self.module;
        let (data, results) =
            (Values::from(split_controls(module, node).0), Values::from(module.results(node)));
        if module.is::<Island>(node) {
            contents(module, node).into_iter().for_each(|op| self.op(op));
            for (index, &output) in results[..results.len() - 1].iter().enumerate() {
                let yielded = self.module.operands(body(self.module, node).1)[index];
                self.set(output, self.module.ty(yielded).clone());
            }
        } else if module.is::<Sink>(node) {
            let Some(source) = module.defining_op(data[0]) else { return };
            let (output, ty) = (module.results(source)[0], module.ty(data[1]).clone());
            self.stated.insert(output, ty.clone());
            self.module.set_type(output, ty);
            self.revisit_users(output);
        } else if module.is::<Merge>(node) {
            let known = data.iter().filter(|&input| {
                back_edge(module, *input).is_none() || self.stated.contains_key(input)
            });
            let joined =
                known.map(|&input| module.ty(input).dereferenced()).reduce(|a, b| join(&a, &b));
            joined.into_iter().for_each(|ty| self.learn(results[0], &ty));
        } else if is_switch(module, node) || module.is::<Enter>(node) || module.is::<Exit>(node) {
            let ty = module.ty(data[0]).dereferenced();
            results[..results.len() - 1].iter().for_each(|&output| self.learn(output, &ty));
        }
    }

    fn op(&mut self, op: Op) {
        let module = &*self.module;
        let is_plain =
            |def: &&tenfold_ir::OpDef| def.dialect() == "tf" && def.kind != OpKind::Constant;
        let Some(def) = module.def(op).filter(is_plain) else { return };
        let results = Values::from(module.results(op));
        let stated = |value: &Value| self.stated.get(value).unwrap_or(module.ty(*value)).clone();
        let stated: Types = results.iter().map(stated).collect();
        let mut view = module.view_of(
            def,
            module.operands(op),
            module.attributes(op),
            module.regions(op),
            &stated,
        );
        view.operands
            .iter_mut()
            .for_each(|operand| operand.constant = constant(module, operand.value));
        // What an op rejects under an assumption that may yet be widened is no error.
        let types = view.result_types().unwrap_or_else(|_| stated.clone());
        drop(view);
        results.into_iter().zip(types).for_each(|(result, ty)| self.learn(result, &ty));
    }

    /// Notes that `value` can have the type `ty`.
    fn learn(&mut self, value: Value, ty: &Type) {
        let current = self.module.ty(value).clone();
        let (stated, is_first) = match self.stated.get(&value) {
            Some(stated) => (stated.clone(), false),
            None => (current.clone(), true),
        };
        let ty = stated.merge(ty).unwrap_or_else(|| stated.clone());
        self.stated.insert(value, stated);
        self.set(value, if is_first { ty } else { join(&current, &ty) });
    }

    fn set(&mut self, value: Value, ty: Type) {
        if *self.module.ty(value) != ty {
            self.module.set_type(value, ty);
            self.revisit_users(value);
        }
    }

    fn revisit_users(&mut self, value: Value) {
        let module = &*self.module;
        let node_of = |op| {
            std::iter::successors(Some(op), |&op| module.parent_op(op))
                .find_map(|op| self.positions.get(&op))
        };
        let own = module
            .defining_op(value)
            .filter(|op| !self.positions.contains_key(op))
            .and_then(node_of);
        let users = module.uses(value).iter().filter_map(|user| node_of(user.op));
        self.pending.extend(users.filter(|&user| *user < self.visited && Some(user) != own));
    }
}

/// The contents of `value`, looking into the island that gives it.
fn constant(module: &Module, value: Value) -> Option<Elements> {
    match module.source(value) {
        Origin::Result(op, index) if module.is::<Island>(op) => {
            module.constant(*module.operands(body(module, op).1).get(index)?).cloned()
        }
        _ => module.constant(value).cloned(),
    }
}

/// What holds of a value that has one of two types.
fn join(a: &Type, b: &Type) -> Type {
    use tenfold_ir::TypeKind::{Resource, Variant};
    if a == b || !a.is_tensor() {
        return a.clone();
    }
    let element = match a.element().kind() {
        _ if a.element() == b.element() => a.element().clone(),
        Resource(_) => Type::new(Resource(vec![])),
        Variant(_) => Type::new(Variant(vec![])),
        _ => a.element().clone(),
    };
    Type::tensor(a.shape().join(b.shape()), element)
}
