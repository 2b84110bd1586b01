//! Puts converted signatures together as one model.

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, Error, List, Module, Name, Position, Result, Symbol, Type, ValueMap, error,
};

use crate::file::TENSORS;
use crate::{Port, Signature};

/// A signature to convert.
pub struct Source<'a> {
    /// Prepared `tf` ops, with the variables frozen.
    pub module: &'a Module,
    pub function: Function,
    /// The signature's name.
    pub key: &'a str,
    /// The name of each argument, and its type, which may be more precise than the function's.
    pub inputs: Vec<(&'a str, Type)>,
    /// The name of each result.
    pub outputs: Vec<&'a str>,
}

/// A verified module of builtin `tfl` ops with these signatures, of which the first is `@main`.
/// The error lists every op that cannot be converted.
pub fn convert(sources: &[Source]) -> Result<Module> {
    let (mut model, mut refusals) = (Module::new(), Vec::new());
    for (index, source) in sources.iter().enumerate() {
        let mut module = source.module.clone();
        let types: Vec<Type> = source.inputs.iter().map(|(_, ty)| ty.clone()).collect();
        refusals.extend(super::convert_in_place(&mut module, source.function, &types)?);
        let entry: Name = if index == 0 { "main".into() } else { format!("main_{index}").into() };
        rename_functions(&mut module, source.function, &entry);
        name_tensors(&mut module, source);
        for function in func::all(&module) {
            let end = Position::End(model.body());
            model.import_op(&module, function.0, end, &mut ValueMap::default());
        }
        let inputs = Port::in_order(source.inputs.iter().map(|(name, _)| *name));
        let outputs = Port::in_order(source.outputs.iter().copied());
        Signature { key: source.key.into(), function: entry, inputs, outputs }.add_to(&mut model);
    }
    if !refusals.is_empty() {
        return Err(listed(&refusals));
    }
    tenfold_ir::verify(&model)?;
    Ok(model)
}

fn listed(refusals: &[Error]) -> Error {
    let mut seen = FxHashSet::default();
    let lines = refusals.iter().map(|it| format!("{}, at {}", it.message, it.location));
    let lines: Vec<String> = lines.filter(|line| seen.insert(line.clone())).collect();
    let ops = if lines.len() == 1 { "op" } else { "ops" };
    let error = error!("{} {ops} cannot be converted to TensorFlow Lite", lines.len());
    lines.into_iter().fold(error, Error::note).help("cut the model with --feed and --fetch")
}

/// Calls `function` `entry`, and puts that before the other names, so that signatures do not clash.
/// TensorFlow's attributes of functions go.
fn rename_functions(module: &mut Module, function: Function, entry: &Name) {
    let inner = |name: &str| Name::from(format!("{entry}.{name}"));
    for op in module.walk(module.root()) {
        for role in ["cond", "body", "then_branch", "else_branch"] {
            if let Some(Symbol(name)) = module.attributes(op).value(role) {
                module.attributes_mut(op).set(role, Symbol(inner(&name)));
            }
        }
    }
    for each in func::all(module).collect::<Vec<_>>() {
        let name = if each == function { entry.clone() } else { inner(each.name(module)) };
        *module.attributes_mut(each.0) = Attributes::new().with("sym_name", name);
        each.update_type(module);
        if each != function {
            each.make_private(module);
        }
    }
}

/// Gives tensors the names of their ports, for callers that use no signatures.
fn name_tensors(module: &mut Module, source: &Source) {
    let record = |name: &str| Attributes::new().with("name", Name::new(name));
    let records = List(source.inputs.iter().map(|(name, _)| record(name)).collect());
    module.attributes_mut(source.function.0).set(TENSORS, records);
    let Some(body) = source.function.body(module) else { return };
    for (value, name) in module.returned(body).to_vec().into_iter().zip(&source.outputs) {
        let tenfold_ir::Source::Result(op, place) = module.source(value) else { continue };
        let mut records: List<Attributes> =
            module.attributes(op).value(TENSORS).unwrap_or_default();
        records.0.resize(module.results(op).len(), Attributes::new());
        if records[place].is_empty() && source.inputs.iter().all(|(input, _)| input != name) {
            records.0[place] = record(name);
            module.attributes_mut(op).set(TENSORS, records);
        }
    }
}
