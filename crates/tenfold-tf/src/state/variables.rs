//! Which variables a loaded model must keep, and how a prepared function takes and gives them.

use std::collections::BTreeMap;

use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, Declared, Elements, LocationKind, Module, Name, Op, Position, Type, TypeKind, Value,
};

use super::analysis::{Effects, Resource, variable_name};
use super::promote::{ALIASING_OUTPUT, RESOURCE_NAME, port_attributes};
use crate::ops;
use crate::passes::writes_variable;

/// A variable with its saved value.
#[derive(Debug, Clone)]
pub struct Variable {
    /// The name of its node, or else its `shared_name`.
    pub name: Name,
    /// The type of all values that it can have.
    pub ty: Type,
    pub value: Elements,
}

/// The variables with saved values that the public functions may write.
pub fn written_variables(module: &Module) -> Vec<Variable> {
    if !super::has_op(module, |op| writes_variable(module.name(op))) {
        return Vec::new();
    }
    // Reference variables get their handles in lowering. A graph that fails it never runs.
    if !crate::executor::graphs(module).is_empty() {
        let mut lowered = module.clone();
        let is_known = !super::has_op(module, |op| module.def(op).is_none());
        let has_lowered = is_known && crate::executor::lower(&mut lowered).is_ok();
        return if has_lowered { written_through_handles(&lowered) } else { Vec::new() };
    }
    written_through_handles(module)
}

fn written_through_handles(module: &Module) -> Vec<Variable> {
    written_handles(module).into_iter().filter_map(|op| variable(module, op)).collect()
}

/// The `tf.VarHandleOp`s whose variables the public functions may write.
pub(super) fn written_handles(module: &Module) -> Vec<Op> {
    let (effects, public) =
        (Effects::new(module), func::all(module).filter(|each| module.is_public(each.0)));
    let effects: Vec<_> = public.map(|function| effects.of(module, function.0)).collect();
    let is_written = |&op: &Op| {
        let named =
            variable_name(module, op).map(|(container, name)| Resource::Named(container, name));
        let resource = named.unwrap_or(Resource::Made(op));
        effects.iter().any(|effect| effect.writes_any || effect.writes.contains(&resource))
    };
    let handles =
        module.walk(module.root()).into_iter().filter(|&op| module.is::<ops::VarHandleOp>(op));
    handles.filter(is_written).collect()
}

/// Takes their saved values from these variables, so that they are not frozen, and makes their
/// names their `shared_name`.
pub fn keep_variables(module: &mut Module, kept: &BTreeMap<Name, Variable>) {
    if kept.is_empty() {
        return;
    }
    for op in module.walk(module.root()) {
        if let Some(variable) =
            variable(module, op).filter(|variable| kept.contains_key(&variable.name))
        {
            let attributes = module.attributes_mut(op);
            attributes.remove("_value");
            attributes.set("shared_name", variable.name);
        } else if let Some(LocationKind::Node { function, node, .. }) = module.location(op).kind()
            && let Some(variable) = kept.get(node).filter(|_| function.is_empty())
            && module.is::<ops::Const>(op)
        {
            read_in_place_of(module, op, variable);
        }
    }
}

/// Importing has made a constant of a reference variable that its own signature only reads.
fn read_in_place_of(module: &mut Module, constant: Op, variable: &Variable) {
    let location = module.location(constant).clone();
    let named = Attributes::new().with("shared_name", variable.name.clone());
    let ty = Type::ranked(&[], Type::new(TypeKind::Resource(vec![variable.ty.clone()])));
    let handle = module.create_op(ops::VarHandleOp::def().into(), &[], &[ty], named, &[], location);
    module.insert(handle, Position::Before(constant));
    module.set_name(constant, ops::ReadVariableOp::def().into());
    module.set_operands(constant, &[module.results(handle)[0]]);
    *module.attributes_mut(constant) = Attributes::new();
}

fn variable(module: &Module, op: Op) -> Option<Variable> {
    let (ty, value) = match module.view::<ops::VarHandleOp>(op) {
        Some(handle) => (Type::tensor(handle.shape, handle.dtype), handle.frozen?),
        None => {
            let value = module.view::<ops::VariableV2>(op)?.saved?;
            (value.ty().clone(), value)
        }
    };
    Some(Variable { name: loaded_name(module, op), ty, value })
}

/// The name that a loaded model gives the variable which `op` makes.
pub(crate) fn loaded_name(module: &Module, op: Op) -> Name {
    let text = |name| module.attributes(op).value::<Name>(name).unwrap_or_default();
    let (container, shared_name) = (text("container"), text("shared_name"));
    match module.location(op).kind() {
        Some(LocationKind::Node { node, .. }) => node.clone(),
        _ if shared_name.is_empty() => format!("variable at {}", module.location(op)).into(),
        _ if container.is_empty() => shared_name,
        _ => format!("{container}/{shared_name}").into(),
    }
}

/// The variables that promotion has made the last arguments and results of a function.
#[derive(Debug, Clone, Default)]
pub struct Bindings {
    pub reads: Vec<Name>,
    pub writes: Vec<Name>,
    /// The positions in `reads` of the large variables of which a call changes only a part.
    pub updated_in_place: Vec<usize>,
}

impl Bindings {
    /// For a function that had this many arguments and results before its promotion.
    pub fn of(module: &Module, function: Function, arguments: usize, results: usize) -> Bindings {
        let name =
            |attributes: &Attributes| attributes.value::<Name>(RESOURCE_NAME).unwrap_or_default();
        let given = port_attributes(module, function, "arg_attrs").split_off(arguments);
        let mut writes: Vec<Name> =
            port_attributes(module, function, "res_attrs").iter().map(name).collect();
        let mut updated_in_place = Vec::new();
        for (position, attributes) in given.iter().enumerate() {
            let output = attributes.value::<usize>(ALIASING_OUTPUT);
            if output
                .is_some_and(|output| updates_part(module, function, arguments + position, output))
            {
                updated_in_place.push(position);
            }
            if let Some(write) = output.and_then(|index| writes.get_mut(index)) {
                *write = name(attributes);
            }
        }
        let (reads, writes) = (given.iter().map(name).collect(), writes.split_off(results));
        Bindings { reads, writes, updated_in_place }
    }
}

/// Whether the result `output` is the large argument `input`, after scatters or writes of slices.
fn updates_part(module: &Module, function: Function, input: usize, output: usize) -> bool {
    /// A smaller variable is copied, so that calls which read it need not wait.
    const FEWEST_ELEMENTS: usize = 4096;
    let Some(body) = function.body(module) else { return false };
    let (argument, Some(&result)) =
        (module.arguments(body)[input], module.returned(body).get(output))
    else {
        return false;
    };
    let is_update = |&op: &Op| {
        let name = module.name(op);
        name.starts_with("tf.TensorScatter")
            || ["tf.XlaDynamicUpdateSlice", "tf.Reshape", "tf.EnsureShape"].contains(&name)
    };
    let before =
        |&value: &Value| Some(module.operands(module.defining_op(value).filter(is_update)?)[0]);
    let count = module.ty(argument).shape().element_count().get();
    count.is_none_or(|count| count >= FEWEST_ELEMENTS)
        && std::iter::successors(before(&result), before).last() == Some(argument)
}
