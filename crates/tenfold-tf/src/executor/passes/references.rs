//! Replaces the reference variables of TensorFlow 1, in one walk.
//!
//! In a graph that writes none, each becomes its saved value. Otherwise it becomes a resource,
//! which is read where an op needs its value. `tf.Identity` of a variable shares its memory in
//! TensorFlow and sees later writes, so it passes the handle on.
//!
//! Before:  %r = "tf.AssignAdd"(%variable, %x)
//!          %y = "tf.Neg"(%r)
//!
//! After:   "tf.AssignAddVariableOp"(%handle, %x)
//!          %v = "tf.ReadVariableOp"(%handle)
//!          %y = "tf.Neg"(%v)

use rustc_hash::FxHashMap;
use tenfold_ir::{
    Attributes, Constraint, Declared, Module, Op, Position, Result, Type, TypeKind, Types, Value,
    Values, error,
};

use crate::executor::deadness::is_switch;
use crate::executor::nodes::{body, contents, detached, graphs, island_around, split_controls};
use crate::executor::ops::{Enter, Island, Sink};
use crate::ops::{
    Const, Identity, MlirLocalVarOp, ReadVariableOp, TemporaryVariable, VarHandleOp, VariableV2,
    resource_twin,
};

/// Leaves no reference type in any graph.
pub fn references_to_resources(module: &mut Module) -> Result<()> {
    replace_references(module, false)
}

/// With `is_shared`, something else writes to the variables, so none becomes a constant.
pub(crate) fn replace_references(module: &mut Module, is_shared: bool) -> Result<()> {
    for graph in graphs(module) {
        let ops = module.walk(graph);
        let is_written =
            is_shared || ops.iter().any(|&op| resource_twin(module.name(op)).is_some());
        if ops.iter().any(|&op| module.is::<VariableV2>(op) || module.is::<TemporaryVariable>(op)) {
            Converter { module, is_written, held: FxHashMap::default() }.graph(graph)?;
        }
    }
    Ok(())
}

struct Converter<'a> {
    module: &'a mut Module,
    is_written: bool,
    /// The type of the variable behind each value that has become a handle.
    held: FxHashMap<Value, Type>,
}

impl Converter<'_> {
    fn graph(&mut self, graph: Op) -> Result<()> {
        for node in contents(self.module, graph) {
            if !self.module.is::<Island>(node) {
                self.control_flow(node);
                continue;
            }
            contents(self.module, node).into_iter().try_for_each(|op| self.op(op))?;
            let yielded = Values::from(self.module.operands(body(self.module, node).1));
            for (index, value) in yielded.into_iter().enumerate() {
                let output = self.module.results(node)[index];
                self.module.set_type(output, self.module.ty(value).clone());
                self.held.extend(self.held.get(&value).cloned().map(|held| (output, held)));
            }
        }
        self.read_before_node(body(self.module, graph).1, 0);
        for value in Values::from(self.module.results(graph)) {
            self.module.set_type(value, self.module.ty(value).dereferenced());
        }
        let returns = self
            .module
            .parent_op(graph)
            .filter(|&op| self.module.is::<tenfold_ir::func::FuncOp>(op));
        returns.into_iter().for_each(|op| tenfold_ir::func::Function(op).update_type(self.module));
        Ok(())
    }

    fn make_handle(&mut self, value: Value, held: Type) {
        self.module
            .set_type(value, Type::ranked(&[], Type::new(TypeKind::Resource(vec![held.clone()]))));
        self.held.insert(value, held);
    }

    fn control_flow(&mut self, node: Op) {
        let module = &*self.module;
        let results = Values::from(module.results(node));
        let outputs = match is_switch(module, node) {
            true => &results[..results.len() - 1],
            false => &results[..results.len().min(1)],
        };
        let passed = module.operands(node).first().and_then(|input| self.held.get(input)).cloned();
        let is_constant = module.view::<Enter>(node).is_some_and(|enter| enter.is_constant);
        if let Some(held) = passed.filter(|_| is_constant || is_switch(module, node)) {
            outputs.iter().for_each(|&output| self.make_handle(output, held.clone()));
            return self.read_before_node(node, 1);
        }
        self.read_before_node(node, 0);
        for &output in outputs {
            self.module.set_type(output, self.module.ty(output).dereferenced());
        }
        if let [token, input, ..] = *self.module.operands(node)
            && let Some(source) =
                self.module.defining_op(token).filter(|_| self.module.is::<Sink>(node))
        {
            self.module.set_type(self.module.results(source)[0], self.module.ty(input).clone());
        }
    }

    /// Gives `node` values for the handles among its operands from `first` on.
    fn read_before_node(&mut self, node: Op, first: usize) {
        let (data, controls) = split_controls(self.module, node);
        let (count, controls) = (data.len(), Values::from(controls));
        for index in first..count {
            if let Some(read) = self.read(node, index) {
                let island = island_around(self.module, read, &controls, Position::Before(node));
                self.module.set_operand(node, index, self.module.results(island)[0]);
            }
        }
    }

    /// An op, in no block yet, that reads operand `index` of `user` if that is a handle.
    fn read(&mut self, user: Op, index: usize) -> Option<Op> {
        let (handle, location) =
            (self.module.operands(user)[index], self.module.location(user).clone());
        let ty = self.held.get(&handle)?.clone();
        Some(detached::<ReadVariableOp>(self.module, &[handle], &[ty], &location))
    }

    fn op(&mut self, op: Op) -> Result<()> {
        if let Some(variable) = self.module.view::<VariableV2>(op) {
            self.variable(op, variable);
            return Ok(());
        }
        if self.module.is::<TemporaryVariable>(op) {
            let value = self.module.results(op)[0];
            self.module.set_name(op, MlirLocalVarOp::def().into());
            *self.module.attributes_mut(op) = Attributes::new();
            self.make_handle(value, self.module.ty(value).dereferenced());
            return Ok(());
        }
        let first = self.module.operands(op).first().copied();
        let held = first.and_then(|first| self.held.get(&first)).cloned();
        if let Some(held) = held.clone().filter(|_| self.module.is::<Identity>(op)) {
            self.make_handle(self.module.results(op)[0], held);
            return Ok(());
        }
        let twin = resource_twin(self.module.name(op));
        let ports = twin.into_iter().flat_map(|twin| twin.operands);
        let handles = ports.filter(|port| port.constraints.contains(&Constraint::Resource)).count();
        for user in self.module.walk(op) {
            let first = if user == op { handles } else { 0 };
            for index in first..self.module.operands(user).len() {
                if let Some(read) = self.read(user, index) {
                    self.module.insert(read, Position::Before(user));
                    self.module.set_operand(user, index, self.module.results(read)[0]);
                }
            }
        }
        let Some(twin) = twin else {
            for result in Values::from(self.module.results(op)) {
                self.module.set_type(result, self.module.ty(result).dereferenced());
            }
            return Ok(());
        };
        let (location, module) = (self.module.location(op).clone(), &mut *self.module);
        let are_fixed =
            module.operands(op).iter().take(handles).all(|it| self.held.contains_key(it));
        let Some(handle) = first.filter(|_| are_fixed) else {
            return Err(error!(
                "{} must write to a variable that is not chosen at run time",
                module.name(op)
            )
            .at(&location));
        };
        let (operands, mut attributes) =
            (Values::from(module.operands(op)), module.attributes(op).clone());
        attributes.remove("validate_shape");
        // Most of these ops give their reference back, where their twins give nothing.
        let types: Types =
            module.types(&module.results(op)[..twin.results.len().min(module.results(op).len())]);
        let new = module.create_op(twin.into(), &operands, &types, attributes, &[], location);
        module.insert(new, Position::Before(op));
        let value = module.results(new).first().copied().unwrap_or(handle);
        module.replace_op(op, &vec![value; module.results(op).len()]);
        Ok(())
    }

    fn variable(&mut self, op: Op, variable: VariableV2) {
        let (location, module) = (self.module.location(op).clone(), &mut *self.module);
        let declared = module.ty(module.results(op)[0]).dereferenced();
        let held = variable.saved.as_ref().map_or(declared, |saved| saved.ty().clone());
        let is_constant = variable.saved.is_some() && !self.is_written;
        let (def, attributes) = match is_constant {
            true => (Const::def(), Attributes::new().with("value", variable.saved)),
            false => {
                let attributes = Attributes::new().with("container", variable.container);
                let attributes = attributes.with("shared_name", variable.shared_name);
                (VarHandleOp::def(), attributes.with("_value", variable.saved))
            }
        };
        let new = module.create_op(
            def.into(),
            &[],
            std::slice::from_ref(&held),
            attributes,
            &[],
            location,
        );
        module.insert(new, Position::Before(op));
        let value = module.results(new)[0];
        module.replace_op(op, &[value]);
        if !is_constant {
            self.make_handle(value, held);
        }
    }
}
