//! Converts the cases of `tf_ops`, and random StableHLO, to TensorFlow Lite, and runs the files.
//!
//! `TENFOLD_KEEP_CONVERSIONS` names a folder for them, from which `tools/lite/kept.py` runs them in
//! LiteRT. Without it, only a third of the cases are converted. `TENFOLD_PROGRAMS` asks for more
//! random programs.

use std::cell::Cell;
use std::path::Path;

use tenfold::internal::{self, Export, inner, public, registry};
use tenfold::{Backend, Model, Options, Signature};
use tenfold_hlo::random::Program;
use tenfold_ir::text::{self, PrintOptions};
use tenfold_ir::{Builder, Module, Result, Tensor, func};

use crate::tf_ops::{accepted, assert_no_faults};

const KEEP: &str = "TENFOLD_KEEP_CONVERSIONS";

fn load(file: Vec<u8>) -> tenfold::Result<Model> {
    Options::new().backend(Backend::Reference).threads(1).load_bytes(file)
}

/// Keeps `bytes` as the file `name`, if that is asked for.
fn keep(name: &str, bytes: impl FnOnce() -> Vec<u8>) {
    if let Some(folder) = std::env::var_os(KEEP) {
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(Path::new(&folder).join(name.replace(['/', ' '], "_")), bytes()).unwrap();
    }
}

/// A model whose outputs are these tensors.
fn stored(tensors: impl IntoIterator<Item = Tensor>) -> Vec<u8> {
    let b = Builder::new(Module::new());
    let constant = |tensor: Tensor| tenfold_lite::constant(&b, tensor.clone(), tensor.dtype());
    func::build(&b, "main", &[], |_| tensors.into_iter().map(constant).collect()).unwrap();
    tenfold_lite::write(&b.finish().unwrap()).unwrap().to_vec()
}

/// The file, unless the conversion is refused. `values` gives inputs and then the right outputs.
fn convert(
    label: &str,
    export: Export,
    values: impl FnOnce(&Signature) -> Vec<Tensor>,
) -> Result<Option<Vec<u8>>> {
    let signature = export.signature;
    let file = match internal::tflite(&[export]).and_then(|module| tenfold_lite::write(&module)) {
        Ok(file) => file.to_vec(),
        Err(error) if error.message.contains("TensorFlow Lite") => {
            keep(&format!("{label}.refused"), || error.to_string().into());
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    keep(&format!("{label}.tflite"), || file.clone());
    keep(&format!("{label}.values"), || stored(values(signature)));
    Ok(Some(file))
}

/// Each case must give TensorFlow's values, or be refused. Gives how many were converted.
fn count_converted(kind: &str, is_kept: fn(usize) -> bool) -> usize {
    let converted = Cell::new(0);
    let step = if std::env::var_os(KEEP).is_some() { 1 } else { 3 };
    let cases = accepted().into_iter().skip(usize::from(step > 1 && is_kept(0))).step_by(step);
    assert_no_faults(cases.collect(), |case| {
        let model = case.load(Backend::Reference).unwrap();
        let signature = model.default_signature().unwrap();
        let shapes = crate::export::shapes(case, signature, is_kept);
        let values = |signature: &Signature| {
            let ports = signature.inputs().iter().chain(signature.outputs());
            ports.map(|port| case.value(port.name().trim_end_matches(":0"))).collect()
        };
        let export = Export { signature, name: "main", shapes };
        match convert(&format!("{} {kind}", case.label), export, values) {
            Ok(file) => case.fault_of(load(file.inspect(|_| converted.update(|count| count + 1))?)),
            Err(error) => Some(error.to_string()),
        }
    });
    converted.get()
}

#[test]
fn fixed_shapes_give_tensorflows_values() {
    let count = count_converted("fixed", |_| false);
    assert!(count > 400, "only {count} cases were converted");
}

#[test]
fn unknown_sizes_give_tensorflows_values() {
    let count = count_converted("unknown", |_| true);
    assert!(count > 400, "only {count} cases were converted");
}

/// Tells whether the program could be converted.
fn check_program(seed: u64) -> Result<bool, Box<dyn std::error::Error>> {
    let program = Program::from_seed(seed)?;
    let model = load(text::print(&program.module, registry(), PrintOptions::default()).into())?;
    let signature = model.default_signature()?;
    let export = Export { signature, name: "main", shapes: vec![None; program.inputs.len()] };
    let values = |_: &Signature| {
        let outputs =
            tenfold_hlo::interpreter::run(&program.module, program.function, &program.inputs);
        [program.inputs.clone(), outputs.unwrap()].concat()
    };
    let Some(file) = convert(&format!("stablehlo {seed}"), export, values)? else {
        return Ok(false);
    };
    let inputs = signature.inputs().iter().zip(&program.inputs);
    let outputs =
        load(file)?.run(inputs.map(|(spec, input)| (spec.name(), public(input.clone()))))?;
    program
        .expect_results(&Vec::from_iter(outputs.iter().map(|(_, output)| inner(output).clone())))?;
    Ok(true)
}

#[test]
fn stablehlo_gives_the_interpreters_values() {
    let count = std::env::var("TENFOLD_PROGRAMS").map_or(60, |count| count.parse().unwrap());
    let (mut converted, mut faults) = (0, Vec::new());
    for seed in 0..count {
        match check_program(seed) {
            Ok(is_converted) => converted += u64::from(is_converted),
            Err(error) => faults.push(format!("seed {seed}: {error}")),
        }
    }
    assert!(faults.is_empty(), "{} programs fail:\n{}", faults.len(), faults.join("\n"));
    assert!(converted > count / 3, "only {converted} programs were converted");
}
