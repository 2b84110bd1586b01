//! Makes a module of plain StableHLO from a model's signatures.

use tenfold_hlo::passes::legalize_chlo;
use tenfold_hlo::{Build, Expr, ops};
use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::{eliminate_common_subexpressions, eliminate_dead_code};
use tenfold_ir::{
    Attributes, Builder, Context, DType, Dim, Error, List, Module, Name, Op, Position, Result,
    Shape, Type, ValueMap, ensure, error,
};
use tenfold_tf::host::runs_on_host;
use tenfold_tf::state::is_list_op;
use tenfold_tf::symbolic::{Argument, lower_keeping_sizes};

use crate::formats::Program;
use crate::{Signature, TensorSpec, report};

/// The attribute that lists the names of a function's arguments and results, between commas.
pub(crate) const PORT_NAMES: &str = "tf.entry_function";
const RESOURCE_NAME: &str = "tf.resource_name";

/// What is asked of one size of an input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SizeChoice {
    /// Just this size.
    Fixed(usize),
    /// As the model has it.
    Kept,
    /// Kept, and equal to all other sizes of this name.
    Named(String),
}

impl From<usize> for SizeChoice {
    fn from(size: usize) -> SizeChoice {
        SizeChoice::Fixed(size)
    }
}

/// A signature to export.
pub struct Export<'a> {
    /// What the function computes.
    pub signature: &'a Signature,
    /// The name of its function.
    pub name: &'a str,
    /// For each input, its sizes unless they stay as they are.
    pub shapes: Vec<Option<Vec<SizeChoice>>>,
}

/// A module with a function for each export, and one that gives the saved values of the variables
/// that they take, if there are any. The signatures must be of one model, and prepared.
pub fn stablehlo(exports: &[Export]) -> Result<Module> {
    let mut whole = Module::new();
    let mut variables = std::collections::BTreeMap::new();
    for export in exports {
        let program = export.signature.program().map_err(|error| error!("{error}"))?;
        let module = export.lower(program).at(export.signature.location())?;
        let main =
            func::find(&module, "main").ok_or_else(|| error!("there is no function @main"))?;
        let end = Position::End(whole.body());
        let function = Function(whole.import_op(&module, main.0, end, &mut ValueMap::default()));
        export.name_ports(program, &mut whole, function);
        let taken = program.bindings.reads.iter().filter_map(|name| program.variables.get(name));
        variables.extend(taken.map(|variable| (variable.name.clone(), variable.value.clone())));
    }
    if !variables.is_empty() {
        let build = |b: &Builder| {
            let values =
                |_: &[_]| Expr::finish_all(variables.values().map(|value| b.tensor(value.clone())));
            func::build(b, "saved_variables", &[], values)
        };
        let function = whole.edit(build)?;
        let names: Vec<&str> = variables.keys().map(Name::as_str).collect();
        whole.attributes_mut(function.0).set(PORT_NAMES, port_names(&[], &names));
    }
    tenfold_ir::verify(&whole)?;
    Ok(whole)
}

impl Export<'_> {
    fn lower(&self, program: &Program) -> Result<Module> {
        let inputs = self.signature.inputs().iter().zip(&self.shapes);
        let mut arguments: Vec<Argument> =
            inputs.map(|(spec, sizes)| argument(spec, sizes.as_deref())).collect::<Result<_>>()?;
        let variables =
            program.bindings.reads.iter().filter_map(|name| program.variables.get(name));
        arguments.extend(
            variables
                .map(|variable| Argument { ty: variable.value.ty().clone(), names: Vec::new() }),
        );
        let mut module = lower(program, &arguments)?;
        remove_checks(&mut module)?;
        eliminate_dead_code(&mut module);
        legalize_chlo(&mut module)?;
        eliminate_common_subexpressions(&mut module);
        eliminate_dead_code(&mut module);
        module.walk(module.root()).into_iter().try_for_each(|op| expect_plain(&module, op))?;
        Ok(module)
    }

    /// Variables follow the inputs, and their new values the outputs.
    fn name_ports(&self, program: &Program, module: &mut Module, function: Function) {
        let (inputs, outputs) = (self.signature.inputs(), self.signature.outputs());
        let (reads, writes) = (&program.bindings.reads, &program.bindings.writes);
        let (taken, given) = (function.argument_types(module), function.result_types(module));
        let variable = |name: &Name| Attributes::new().with(RESOURCE_NAME, name.clone());
        let mut arguments = vec![Attributes::new(); inputs.len()];
        for name in reads {
            let result =
                writes.iter().position(|own| own == name).map(|index| outputs.len() + index);
            let result = result.filter(|&result| given.get(result) == taken.get(arguments.len()));
            arguments.push(
                variable(name).with("tf.aliasing_output", result.map(|result| result as i32)),
            );
        }
        let results = outputs.iter().map(|_| Attributes::new()).chain(writes.iter().map(variable));
        let [inputs, outputs] = [(inputs, reads), (outputs, writes)].map(|(specs, variables)| {
            Vec::from_iter(
                specs.iter().map(TensorSpec::name).chain(variables.iter().map(Name::as_str)),
            )
        });
        let attributes = module.attributes_mut(function.0);
        attributes.set("sym_name", Name::new(self.name));
        attributes.set(PORT_NAMES, port_names(&inputs, &outputs));
        attributes.set("arg_attrs", (!reads.is_empty()).then_some(List(arguments)));
        attributes.set("res_attrs", (!writes.is_empty()).then(|| List(results.collect())));
    }
}

fn lower(program: &Program, arguments: &[Argument]) -> Result<Module> {
    let types: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
    if program.is_stablehlo {
        return program.specialize(&types);
    }
    let mut fused = program.module.clone();
    tenfold_tf::passes::fuse_into_weights(&mut fused)?;
    let (source, function) = (&fused, program.function);
    let lowered = match types.iter().all(|ty| ty.shape().is_static()) {
        true => tenfold_tf::specialize(source, function, &types),
        false => lower_keeping_sizes(source, function, arguments),
    };
    lowered.map_err(|error| with_host_ops(error, source, function))
}

pub(crate) fn port_names(inputs: &[&str], outputs: &[&str]) -> Attributes {
    let joined = |names: &[&str]| Name::from(names.join(","));
    Attributes::new().with("inputs", joined(inputs)).with("outputs", joined(outputs))
}

pub(crate) fn argument(spec: &TensorSpec, sizes: Option<&[SizeChoice]>) -> Result<Argument> {
    let (name, declared) = (spec.name(), spec.ty.shape());
    let is_numeric = spec.ty.storage().is_some_and(|dtype| dtype != DType::String);
    ensure!(is_numeric, "the input '{name}' is a {spec}, but StableHLO has only numbers");
    let Some(sizes) = sizes else {
        let help = format!("give --shape {name}=SIZES, with ? for each size that stays unknown");
        declared
            .rank()
            .ok_or_else(|| error!("the input '{name}' has an unknown rank").help(help))?;
        return Ok(Argument { ty: spec.ty.clone(), names: Vec::new() });
    };
    let (mut dims, mut names) = (vec![Dim::UNKNOWN; sizes.len()], Vec::new());
    for (axis, size) in sizes.iter().enumerate() {
        match size {
            SizeChoice::Fixed(size) => dims[axis] = Dim::from(*size),
            SizeChoice::Named(name) => names.push((axis, name.clone())),
            SizeChoice::Kept => {}
        }
    }
    let asked = Shape::from(&dims[..]);
    asked.check_limits()?;
    let shape = declared.merge(&asked);
    let shape = shape.ok_or_else(|| {
        error!("the input '{name}' is a {spec}, so it cannot have the shape {asked}")
    })?;
    Ok(Argument { ty: spec.ty.with_shape(shape), names })
}

/// If a host op is what failed, the error lists them all, since each must go.
fn with_host_ops(error: Error, module: &Module, function: Function) -> Error {
    let mut ops = report::reachable_ops(module, function);
    ops.retain(|&op| runs_on_host(module, op) || is_list_op(module, op));
    if !ops.iter().any(|&op| *module.location(op) == error.location) {
        return error;
    }
    let note = |error: Error, &op: &Op| {
        error.note(format!("{} is at {}", module.name(op), module.location(op)))
    };
    let error = error!("StableHLO has no form for the ops that run on the host");
    ops.iter()
        .fold(error, note)
        .help("export the part of the model that comes before them, with --fetch")
}

/// StableHLO cannot fail, so checks of data go. One that fails on every run is an error now.
fn remove_checks(module: &mut Module) -> Result<()> {
    for op in module.walk(module.root()) {
        let Some(check) = module.view::<ops::Check>(op) else { continue };
        let always_runs =
            module.parent_op(op).is_some_and(|parent| module.is::<func::FuncOp>(parent));
        let holds =
            check.condition.tensor().map(|truths| truths.scalars().all(|truth| !truth.is_zero()));
        if always_runs && holds == Some(false) {
            return Err(Error::new(check.message.replace("{}", "...")).at(module.location(op)));
        }
        module.erase(op);
    }
    Ok(())
}

fn expect_plain(module: &Module, op: Op) -> Result<()> {
    let name = module.name(op);
    let is_known =
        ["stablehlo.", "func.", "builtin."].iter().any(|dialect| name.starts_with(dialect));
    let has_strings =
        module.results(op).iter().any(|&x| module.ty(x).dtype() == Some(DType::String));
    let error = match (is_known, has_strings) {
        (true, false) => return Ok(()),
        (true, true) => error!("the model computes on strings, which StableHLO does not have"),
        (false, _) => error!("{name} has no form in StableHLO"),
    };
    Err(error.at(module.location(op)))
}
