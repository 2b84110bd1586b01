//! The form in which a function is differentiated: no calls, regions for its branches and loops,
//! lists in place of arrays and stacks, and each variable read once, at the top.

use std::collections::BTreeMap;

use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::{
    canonicalize, eliminate_common_subexpressions, eliminate_dead_code, eliminate_dead_symbols,
    inline_calls,
};
use tenfold_ir::{
    Block, Declared, Location, Module, Name, NewOp, Op, Position, Result, Value, Values, error,
};

use crate::ops;
use crate::passes::{hoist_loop_invariants, infer_shapes, propagate_constants, to_plain_functions};
use crate::runtime::ids::is_variant;
use crate::state::{self, Bindings};
use crate::term::Terms;

/// A variable of an [`open`] function.
#[derive(Debug, Clone)]
pub struct OpenVariable {
    /// The name that a loaded model gives it.
    pub name: Name,
    pub handle: Value,
    /// What it holds when the function starts.
    pub value: Value,
    /// Whether the function assigns to it, which it then does last.
    pub is_written: bool,
}

/// Readies `function` for [`gradients`](super::gradients), and gives the variables that it reads.
/// It may be a graph. It keeps its arguments and results, and becomes the only public function.
pub fn open(module: &mut Module, function: Function) -> Result<Vec<OpenVariable>> {
    let others = Vec::from_iter(func::all(module).filter(|&other| other != function));
    others.into_iter().for_each(|other| other.make_private(module));
    eliminate_dead_symbols(module);
    let ports = (function.argument_types(module).len(), function.result_types(module).len());
    to_plain_functions(module, true)?;
    rename_on_lists::<ops::StopGradient, ListStop>(module);
    state::decompose_resource_ops(module)?;
    super::custom::capture_values(module)?;
    state::arrays_to_lists(module)?;
    let handles = name_handles(module);
    state::lift_to_entry_functions(module)?;
    state::promote_resources_to_arguments(module)?;
    let bindings = Bindings::of(module, function, ports.0, ports.1);

    infer_shapes(module)?;
    propagate_constants(module);
    canonicalize(module)?;
    inline_calls(module)?;
    eliminate_common_subexpressions(module);
    hoist_loop_invariants(module);
    state::expand_in_regions(module, function)?;
    module.walk(function.0).into_iter().for_each(|op| refine_types(module, op));
    restore_variables(module, function, &bindings, &handles)
}

/// Makes plain functions of one that is [`open`], whose returned values may have changed.
pub fn close(module: &mut Module, function: Function) -> Result<()> {
    rename_on_lists::<ListStop, ops::StopGradient>(module);
    state::remove_unused_results(module)?;
    function.update_type(module);
    for name in ["arg_attrs", "res_attrs", "tf.entry_function"] {
        module.attributes_mut(function.0).remove(name);
    }
    state::regions_to_functional(module)?;
    eliminate_dead_symbols(module);
    infer_shapes(module)?;
    canonicalize(module)?;
    eliminate_common_subexpressions(module);
    eliminate_dead_code(module);
    Ok(())
}

/// The body of `function`, and the op that returns from it, before which gradients are built.
pub fn ends(module: &Module, function: Function) -> Result<(Block, Op)> {
    let ends = function.body(module).and_then(|body| Some((body, module.last_op(body)?)));
    ends.ok_or_else(|| error!("@{} has no body", function.name(module)))
}

/// The passes over state look through a `tf.StopGradient` of a list, so this stands for one.
type ListStop = ops::GuaranteeConst;

pub(super) fn stops_list(module: &Module, op: Op) -> bool {
    module.is::<ListStop>(op) && is_variant(module.ty(module.results(op)[0]))
}

fn rename_on_lists<Old: Declared, New: Declared>(module: &mut Module) {
    for op in module.walk(module.root()) {
        if module.is::<Old>(op) && is_variant(module.ty(module.results(op)[0])) {
            module.set_name(op, New::def().into());
        }
    }
}

/// Gives the results of `op` what its operands now tell of them.
pub(super) fn refine_types(module: &mut Module, op: Op) {
    let types = module.with_view(op, |view| view.result_types()).and_then(Result::ok);
    for (result, ty) in Values::from(module.results(op)).into_iter().zip(types.unwrap_or_default())
    {
        module.set_type(result, ty);
    }
}

type Handles = BTreeMap<Name, (NewOp, Location)>;

/// Makes each variable's name its `shared_name`, and gives the op that makes its handle.
fn name_handles(module: &mut Module) -> Handles {
    let mut handles = Handles::new();
    for op in module.walk(module.root()) {
        if module.is::<ops::VarHandleOp>(op) {
            let name = state::loaded_name(module, op);
            let parts = NewOp::like(module, op).map(|parts| (parts, module.location(op).clone()));
            handles.extend(parts.map(|parts| (name.clone(), parts)));
            module.attributes_mut(op).set("shared_name", name);
        }
    }
    handles
}

/// Turns the last arguments and results, which promotion has added, into reads and assignments.
fn restore_variables(
    module: &mut Module,
    function: Function,
    bindings: &Bindings,
    handles: &Handles,
) -> Result<Vec<OpenVariable>> {
    let (body, last) = ends(module, function)?;
    let first = module.ops(body).next().unwrap_or(last);
    let (arguments, mut made) = (Values::from(module.arguments(body)), BTreeMap::new());
    let inputs = arguments.len() - bindings.reads.len();
    let mut variables = Vec::new();
    module.edit(|b| {
        b.move_to(Position::Before(first));
        for name in bindings.reads.iter().chain(&bindings.writes) {
            let (parts, location) =
                handles.get(name).ok_or_else(|| error!("a variable cannot be an input"))?;
            if !made.contains_key(name) {
                b.set_location(location.clone());
                made.insert(name, b.build_one(parts.clone())?);
            }
        }
        for (name, &argument) in bindings.reads.iter().zip(&arguments[inputs..]) {
            b.set_location(handles[name].1.clone());
            let value = b.term(made[name]).read(&b.ty(argument)).finish()?;
            b.module_mut().replace_uses(argument, value);
            let is_written = bindings.writes.contains(name);
            variables.push(OpenVariable {
                name: name.clone(),
                handle: made[name],
                value,
                is_written,
            });
        }
        b.move_to(Position::Before(last));
        let returned = Values::from(b.module().operands(last));
        let (outputs, written) = returned.split_at(returned.len() - bindings.writes.len());
        for (name, value) in bindings.writes.iter().zip(written) {
            b.set_location(handles[name].1.clone());
            b.term(made[name]).assign(b.term(value));
        }
        b.module_mut().set_operands(last, outputs);
        Ok(())
    })?;
    module.retain_arguments(body, |index| index < inputs);
    function.update_type(module);
    Ok(variables)
}
