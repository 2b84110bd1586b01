//! MLIR as text or bytecode, and JAX exports. Each public function is a signature.

use std::sync::Arc;

use tenfold_hlo::{bytecode, jax_export};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, Context, Error, Module, Name, Position, Result, Type, ValueMap, Values, ensure,
    error, text, verify,
};
use tenfold_tensor::Buffer;
use tenfold_tf::saved_model;
use tenfold_tf::state::{self, Variable};

use super::{Entry, Program};
use crate::export::PORT_NAMES;
use crate::internal::registry;
use crate::{Options, TensorSpec};

/// Whether `bytes` start as MLIR text does.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    let head = match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => &bytes[2..],
        _ => bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes),
    };
    // Without its zeros, the UTF-16 of these words is their ASCII.
    let is_wide = head.len() + 2 == bytes.len();
    let head: Vec<u8> =
        head.iter().copied().filter(|&byte| byte != 0 || !is_wide).take(256).collect();
    let starts = ["//", "module", "builtin.", "func.", "sdy.", "tfr.", "\"", "!", "{-#"];
    let start = head.trim_ascii_start();
    let is_alias = matches!(start, [b'#', next, ..] if next.is_ascii_alphabetic() || *next == b'_');
    (is_alias || starts.iter().any(|word| start.starts_with(word.as_bytes())))
        && head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// Reads and verifies a file in any of these formats.
pub(super) fn module(name: Name, bytes: &Buffer) -> Result<Module> {
    if jax_export::is_export(bytes) {
        return jax_export::read(bytes, &name, registry());
    }
    if !bytecode::is_bytecode(bytes) {
        return text::parse(&text::Source::from_bytes(name, bytes)?, registry());
    }
    let module = bytecode::read(bytes, &name, registry())?;
    verify(&module).map_err(|error| match error.location.is_unknown() {
        true => error,
        false => error.note(format!("in {name}")),
    })?;
    Ok(module)
}

pub(super) fn read(name: Name, bytes: Buffer, options: &Options) -> Result<Vec<Entry>> {
    let warnings = Vec::from_iter(newer_version(&bytes));
    let mut module = module(name, &bytes)?;
    if tenfold_lite::is_model(&module) {
        return super::lite::entries(module, options);
    }
    make_runnable(&mut module, options)?;
    let is_stablehlo = !has_tensorflow_ops(&module);
    let module = Arc::new(module);
    let entry = |function: Function| {
        let (shared, warnings) = (module.clone(), warnings.clone());
        let [inputs, results] = interface(&module, function, is_stablehlo);
        let kept = fetched(&results, &options.fetches).at(module.location(function.0));
        Entry {
            name: saved_model::signature_name(&module, function).into(),
            inputs,
            outputs: kept.iter().flatten().map(|&index| results[index].clone()).collect(),
            load: Box::new(move || {
                let mut module = Arc::unwrap_or_clone(shared);
                let written = state::written_variables(&module);
                let function = only_public(&mut module, function, &kept?);
                program(module, function, warnings, &written)
            }),
        }
    };
    let entries: Vec<Entry> = entry_functions(&module).map(entry).collect();
    ensure!(!entries.is_empty(), "the module has no public function to run");
    Ok(entries)
}

pub(super) fn make_runnable(module: &mut Module, options: &Options) -> Result<()> {
    ensure!(options.feeds.is_empty(), "only TensorFlow's graphs have named tensors to feed");
    options.library()?.expand(module)?;
    tenfold_tf::cluster::dissolve(module)?;
    saved_model::bind_inputs(module)?;
    tenfold_hlo::make_runnable(module)?;
    super::tuples::flatten_results(module)
}

pub(super) fn entry_functions(module: &Module) -> impl Iterator<Item = Function> {
    func::all(module)
        .filter(|function| module.is_public(function.0) && function.body(module).is_some())
}

/// The inputs and the outputs of a function.
pub(super) fn interface(
    module: &Module,
    function: Function,
    is_stablehlo: bool,
) -> [Vec<TensorSpec>; 2] {
    let ports = module.attributes(function.0).value::<Attributes>(PORT_NAMES);
    let names = |key| ports.as_ref().filter(|_| is_stablehlo)?.value::<Name>(key);
    let [inputs, outputs] = saved_model::port_names(module, function);
    [
        named(specs(inputs, "arg", function.argument_types(module)), names("inputs")),
        named(specs(outputs, "result", function.result_types(module)), names("outputs")),
    ]
}

fn newer_version(bytes: &[u8]) -> Option<Error> {
    let artifact =
        if jax_export::is_export(bytes) { jax_export::module_bytes(bytes)? } else { bytes };
    let version = bytecode::artifact_version(artifact).filter(|version| version.is_too_new())?;
    let current = bytecode::Version::CURRENT;
    Some(error!(
        "the bytecode is for StableHLO {version}, newer than {current}, but uses nothing new"
    ))
}

/// Without names, the inputs or outputs are numbered.
fn specs(names: Option<Vec<Name>>, prefix: &str, types: Vec<Type>) -> Vec<TensorSpec> {
    let name = |index: usize| {
        names.as_ref().map_or_else(|| format!("{prefix}{index}"), |all| all[index].to_string())
    };
    types.into_iter().enumerate().map(|(index, ty)| TensorSpec::new(name(index), ty)).collect()
}

/// Gives the ports the names between the commas of `names`, if each has one of its own.
fn named(mut specs: Vec<TensorSpec>, names: Option<Name>) -> Vec<TensorSpec> {
    let names: Vec<&str> = names.iter().flat_map(|names| names.split(',')).collect();
    let numbered = specs.iter().zip(&names).filter(|(spec, name)| spec.name != **name);
    let mut all = names.iter().copied().chain(numbered.map(|(spec, _)| spec.name()));
    let mut seen = rustc_hash::FxHashSet::from_iter([""]);
    if names.len() == specs.len() && all.all(|name| seen.insert(name)) {
        for (spec, name) in specs.iter_mut().zip(names).filter(|(spec, name)| spec.name != *name) {
            spec.alias = Some(std::mem::replace(&mut spec.name, name.into()));
        }
    }
    specs
}

/// Whether the module is in one of TensorFlow's dialects.
pub fn has_tensorflow_ops(module: &Module) -> bool {
    let is_tensorflow = |&op| {
        ["tf.", "tf_executor.", "tf_device.", "tfr."]
            .iter()
            .any(|start| module.name(op).starts_with(start))
    };
    module.walk(module.root()).iter().any(is_tensorflow)
}

/// The positions of the results that `fetches` name, or of all if there are none.
pub(super) fn fetched(results: &[TensorSpec], fetches: &[String]) -> Result<Vec<usize>> {
    let position = |fetch: &String| {
        results.iter().position(|spec| spec.answers_to(fetch)).ok_or_else(|| {
            let names: Vec<&str> = results.iter().map(TensorSpec::name).collect();
            error!("there is no output named '{fetch}'; the outputs are: {}", names.join(", "))
        })
    };
    if fetches.is_empty() {
        Ok((0..results.len()).collect())
    } else {
        fetches.iter().map(position).collect()
    }
}

/// Leaves one public function, which gives these results of `function`.
pub(super) fn only_public(module: &mut Module, function: Function, kept: &[usize]) -> Function {
    let is_whole = kept.iter().copied().eq(0..function.result_types(module).len());
    let others: Vec<Function> =
        func::all(module).filter(|&other| other != function || !is_whole).collect();
    // Other functions may call the original, so it keeps its results.
    let public = if is_whole { function } else { narrowed_copy(module, function, kept) };
    others.into_iter().for_each(|other| other.make_private(module));
    public
}

fn narrowed_copy(module: &mut Module, function: Function, kept: &[usize]) -> Function {
    let mut name = format!("{}_fetched", function.name(module));
    while func::find(module, &name).is_some() {
        name.push('_');
    }
    let copy = Function(module.clone_op(
        function.0,
        Position::End(module.body()),
        &mut ValueMap::default(),
    ));
    module.attributes_mut(copy.0).set("sym_name", Name::from(name));
    module.attributes_mut(copy.0).remove("res_attrs");
    let ends: Vec<_> =
        module.child_blocks(copy.0).filter_map(|block| module.last_op(block)).collect();
    for end in ends {
        if module.is::<func::Return>(end) {
            let returned: Values = kept.iter().map(|&index| module.operands(end)[index]).collect();
            module.set_operands(end, &returned);
        }
    }
    copy.update_type(module);
    copy
}

fn program(
    module: Module,
    function: Function,
    warnings: Vec<Error>,
    written: &[Variable],
) -> Result<Program> {
    match has_tensorflow_ops(&module) {
        true => Program::tensorflow(module, function, warnings, written),
        false => Ok(Program::stablehlo(module, function, warnings)),
    }
}
