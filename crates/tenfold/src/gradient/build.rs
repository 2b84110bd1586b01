//! Turns a signature into one that gives its gradients.

use tenfold_hlo::Build;
use tenfold_ir::text::{self, PrintOptions};
use tenfold_ir::{
    Builder, Context, Elements, Location, Module, Position, Result, Value, Values, ensure, error,
    func,
};
use tenfold_tf::formats::{Imported, Port, export_saved_model, suggest};
use tenfold_tf::gradient::{self as tf, OpenVariable, ends, is_inexact};
use tenfold_tf::term::Terms;

use super::Gradient;
use crate::error::Blame;
use crate::export::{PORT_NAMES, port_names};
use crate::formats::editable::Editable;
use crate::{ErrorKind, Tensor};

/// A model that gives gradients, ready to be written.
pub struct Derivative(Editable);

/// What a gradient is taken by.
struct Source {
    name: String,
    value: Value,
    is_variable: bool,
    /// Whether the caller has named it, and so expects a gradient.
    is_named: bool,
}

/// `values` replace the saved ones of their variables. Errors are at `location`, or more exact.
pub fn derivative(
    mut model: Editable,
    wanted: &Gradient,
    values: &[(String, Tensor)],
    location: &Location,
) -> crate::Result<Derivative> {
    let imported = &mut model.imported;
    fix_shapes(imported, wanted, model.is_stablehlo).at(location).blame(ErrorKind::Input)?;
    let variables = open(imported, model.is_stablehlo).at(location).blame(ErrorKind::Model)?;
    start_from(&mut imported.module, &variables, values);
    let sources = sources(imported, wanted, &variables).at(location).blame(ErrorKind::Input)?;
    let targets = targets(imported, wanted).at(location).blame(ErrorKind::Input)?;
    let kept = imported.outputs.iter().zip(&targets).filter(|_| wanted.keeps_outputs);
    let mut outputs = Vec::from_iter(kept.map(|(port, target)| (port.name.clone(), target.0)));

    let b = Builder::new(std::mem::take(&mut imported.module));
    let (_, end) = ends(&b.module(), imported.function).blame(ErrorKind::Model)?;
    b.move_to(Position::Before(end));
    let found = differentiate(&b, &targets, &sources, model.is_stablehlo);
    for (source, found) in sources.iter().zip(found.at(location).blame(ErrorKind::Unsupported)?) {
        let named = outputs_for(&b, source, found, wanted, model.is_stablehlo);
        outputs.extend(named.at(location).blame(ErrorKind::Input)?);
    }
    imported.module = b.finish().at(location).blame(ErrorKind::Unsupported)?;
    close(imported, outputs, model.is_stablehlo).at(location).blame(ErrorKind::Input)?;
    Ok(Derivative(model))
}

/// Replaces the saved values of some variables.
pub(crate) fn start_from(module: &mut Module, all: &[OpenVariable], values: &[(String, Tensor)]) {
    for (name, value) in values {
        let variable = all.iter().find(|variable| variable.name == name);
        if let Some(op) = variable.and_then(|it| module.defining_op(it.handle)) {
            module.attributes_mut(op).set("_value", Elements::from(value.0.clone()));
        }
    }
}

/// In the name of a graph's tensor, `:0` is optional.
fn is_called(own: &str, name: &str) -> bool {
    own.strip_suffix(":0").unwrap_or(own) == name.strip_suffix(":0").unwrap_or(name)
}

/// An input of StableHLO that has a name also answers to `arg0` and so on.
pub(crate) fn find_input(inputs: &[Port], name: &str) -> Option<usize> {
    let by_place = || name.strip_prefix("arg")?.parse().ok().filter(|&place| place < inputs.len());
    inputs.iter().position(|port| is_called(&port.name, name)).or_else(by_place)
}

fn fix_shapes(imported: &mut Imported, wanted: &Gradient, is_stablehlo: bool) -> Result<()> {
    let Imported { module, function, inputs, .. } = imported;
    let (body, _) = ends(module, *function)?;
    for (name, sizes) in &wanted.shapes {
        let place = find_input(inputs, name).ok_or_else(|| error!("there is no input '{name}'"))?;
        let (declared, fixed) = (&inputs[place].ty, inputs[place].ty.with_shape(sizes[..].into()));
        fixed.shape().check_limits()?;
        ensure!(
            declared.is_compatible(&fixed),
            "the input '{name}' is a {declared}, not a {fixed}"
        );
        if !is_stablehlo {
            module.set_type(module.arguments(body)[place], fixed.clone());
        }
        inputs[place] = Port { name: inputs[place].name.clone(), ty: fixed, default: None };
    }
    function.update_type(module);
    match inputs.iter().find(|port| is_stablehlo && !port.ty.shape().is_static()) {
        Some(Port { name, ty, .. }) => {
            let error =
                error!("StableHLO is differentiated for known sizes, but '{name}' is a {ty}");
            Err(error.help(format!("fix its sizes, as with --shape {name}=1x8")))
        }
        None => Ok(()),
    }
}

fn open(imported: &mut Imported, is_stablehlo: bool) -> Result<Vec<OpenVariable>> {
    let Imported { module, function, inputs, .. } = imported;
    if !is_stablehlo {
        return tf::open(module, *function);
    }
    let types = Vec::from_iter(inputs.iter().map(|port| port.ty.clone()));
    *module = tenfold_hlo::gradient::open(module, *function, &types)?;
    *function = func::find(module, "main").ok_or_else(|| error!("there is no function @main"))?;
    Ok(Vec::new())
}

fn sources(
    imported: &Imported,
    wanted: &Gradient,
    variables: &[OpenVariable],
) -> Result<Vec<Source>> {
    let Imported { module, function, inputs, .. } = imported;
    let arguments = module.arguments(ends(module, *function)?.0);
    let has_gradient = |value| module.ty(value).dtype().is_some_and(is_inexact);
    let mut sources = Vec::new();
    for name in &wanted.sources {
        let variable =
            || variables.iter().find(|it| is_called(&it.name, name)).map(|it| (it.value, true));
        let found =
            find_input(inputs, name).map(|place| (arguments[place], false)).or_else(variable);
        let Some((value, is_variable)) = found else {
            let names = inputs.iter().map(|port| port.name.as_str());
            let names = Vec::from_iter(names.chain(variables.iter().map(|it| it.name.as_str())));
            let listed = names.iter().take(12).copied().chain((names.len() > 12).then_some("..."));
            let error = error!("there is no input or variable '{name}' that the outputs can use");
            return Err(suggest(
                error.note(format!("there are: {}", Vec::from_iter(listed).join(", "))),
                name,
                names,
            ));
        };
        ensure!(has_gradient(value), "'{name}' is a {}, which has no gradient", module.ty(value));
        sources.push(Source { name: name.clone(), value, is_variable, is_named: true });
    }
    for variable in variables.iter().filter(|it| wanted.has_all_variables && has_gradient(it.value))
    {
        if !wanted.sources.iter().any(|name| is_called(&variable.name, name)) {
            let (name, value) = (variable.name.to_string(), variable.value);
            sources.push(Source { name, value, is_variable: true, is_named: false });
        }
    }
    ensure!(!sources.is_empty(), "there is no input or variable to differentiate by");
    Ok(sources)
}

/// Each output, with the new input for its initial gradient if there is to be one.
fn targets(imported: &mut Imported, wanted: &Gradient) -> Result<Vec<(Value, Option<Value>)>> {
    let Imported { module, function, inputs, outputs, .. } = imported;
    let names = Vec::from_iter(outputs.iter().map(|port| port.name.as_str())).join(", ");
    let is_chosen = !wanted.outputs.is_empty() || outputs.len() == 1;
    ensure!(is_chosen, "one of the outputs must be named to be differentiated: {names}");
    let (body, _) = ends(module, *function)?;
    let mut targets = Vec::new();
    for (Port { name, .. }, value) in outputs.iter().zip(Values::from(module.returned(body))) {
        let ty = module.ty(value).clone();
        ensure!(
            ty.dtype().is_some_and(is_inexact),
            "the output '{name}' is a {ty}, which has no gradient"
        );
        targets.push((value, wanted.has_initial.then(|| module.add_argument(body, ty.clone()))));
        if wanted.has_initial {
            let name = format!("initial_{name}");
            ensure!(
                inputs.iter().all(|port| port.name != name),
                "the model already has an input '{name}'"
            );
            inputs.push(Port { name, ty, default: None });
        }
    }
    Ok(targets)
}

fn differentiate(
    b: &Builder,
    targets: &[(Value, Option<Value>)],
    sources: &[Source],
    is_stablehlo: bool,
) -> Result<Vec<Option<tf::Gradient>>> {
    let sources = Vec::from_iter(sources.iter().map(|source| source.value));
    if !is_stablehlo {
        return tf::gradients(b, targets, &sources);
    }
    let dense = tenfold_hlo::gradient::gradients(b, targets, &sources)?;
    Ok(dense.into_iter().map(|found| found.map(tf::Gradient::Dense)).collect())
}

fn outputs_for(
    b: &Builder,
    source: &Source,
    found: Option<tf::Gradient>,
    wanted: &Gradient,
    is_stablehlo: bool,
) -> Result<Vec<(String, Value)>> {
    let name = format!("grad_{}", source.name);
    let value = match found {
        Some(tf::Gradient::Rows { indices, values }) if source.is_variable && !wanted.is_dense => {
            return Ok(vec![
                (format!("{name}_indices"), indices),
                (format!("{name}_values"), values),
            ]);
        }
        Some(found) => found.dense(b, source.value)?,
        None if !source.is_named => return Ok(Vec::new()),
        None if !wanted.allows_unconnected => {
            let error = error!("no gradient reaches '{}'", source.name).note(
                "the outputs do not depend on it, or only through integers or a StopGradient",
            );
            return Err(error.help("allow unconnected inputs to get zeros for it"));
        }
        None if is_stablehlo => b.expr(source.value).full_like(0).finish()?,
        None => b.term(source.value).zeros_like().finish()?,
    };
    Ok(vec![(name, value)])
}

fn close(imported: &mut Imported, named: Vec<(String, Value)>, is_stablehlo: bool) -> Result<()> {
    let Imported { module, function, inputs, outputs, .. } = imported;
    let (names, values): (Vec<String>, Values) = named.into_iter().unzip();
    ensure!(!names.is_empty(), "no gradient reaches any variable");
    let mut seen = rustc_hash::FxHashSet::default();
    if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
        return Err(error!("two outputs would have the name '{name}'"));
    }
    module.set_operands(ends(module, *function)?.1, &values);
    if is_stablehlo {
        tenfold_ir::passes::eliminate_dead_code(module);
        tenfold_ir::passes::eliminate_common_subexpressions(module);
        function.update_type(module);
        let taken = Vec::from_iter(inputs.iter().map(|port| port.name.as_str()));
        let ports = port_names(&taken, &Vec::from_iter(names.iter().map(String::as_str)));
        module.attributes_mut(function.0).set(PORT_NAMES, ports);
    } else {
        tf::close(module, *function)?;
    }
    let typed = names.into_iter().zip(function.result_types(module));
    *outputs = typed.map(|(name, ty)| Port { name, ty, default: None }).collect();
    Ok(())
}

impl Derivative {
    /// The model as MLIR text, if it was StableHLO.
    pub fn stablehlo(&self) -> Option<String> {
        let (module, registry) = (&self.0.imported.module, crate::internal::registry());
        self.0.is_stablehlo.then(|| text::print(module, registry, PrintOptions::default()))
    }

    /// The files of the model as a SavedModel, by their paths in its folder.
    pub fn saved_model(self) -> Result<Vec<(String, Vec<u8>)>> {
        let Editable { mut imported, startup, is_stablehlo } = self.0;
        if is_stablehlo {
            let (b, types) =
                (Builder::new(Module::new()), imported.function.argument_types(&imported.module));
            let call =
                |arguments: &[Value]| tenfold_tf::ops::call_module(&b, imported.module, arguments);
            imported.function = func::build(&b, "main", &types, call)?;
            imported.module = b.finish()?;
        }
        export_saved_model(vec![("serving_default".into(), imported)], startup)
    }
}
