//! Makes a TensorFlow Lite model from a model's signatures.

use tenfold_ir::{Context, DType, Module, Result, Type, error};
use tenfold_lite::Source;

use crate::TensorSpec;
use crate::export::{Export, SizeChoice, argument};

/// A module of builtin `tfl` ops with a signature for each export, which must be prepared.
pub fn tflite(exports: &[Export]) -> Result<Module> {
    let sources = exports.iter().map(|export| source(export).at(export.signature.location()));
    tenfold_lite::convert(&sources.collect::<Result<Vec<_>>>()?)
}

fn source<'a>(export: &Export<'a>) -> Result<Source<'a>> {
    let signature = export.signature;
    let program = signature.program().map_err(|error| error!("{error}"))?;
    if program.is_stablehlo {
        let error = error!("StableHLO cannot be converted to TensorFlow Lite");
        return Err(error.help("convert a SavedModel, a GraphDef or MLIR of the tf dialect"));
    }
    if let Some(name) = program.bindings.writes.iter().chain(&program.bindings.reads).next() {
        return Err(error!(
            "the model writes the variable '{name}', which cannot be converted to TensorFlow Lite"
        ));
    }
    let inputs = signature.inputs().iter().zip(&export.shapes);
    let inputs = inputs.map(|(spec, sizes)| Ok((spec.name(), input_type(spec, sizes.as_deref())?)));
    Ok(Source {
        module: &program.module,
        function: program.function,
        key: export.name,
        inputs: inputs.collect::<Result<_>>()?,
        outputs: signature.outputs().iter().map(TensorSpec::name).collect(),
    })
}

fn input_type(spec: &TensorSpec, sizes: Option<&[SizeChoice]>) -> Result<Type> {
    // Only the shape is chosen here; the conversion names the ops that refuse an element type.
    let numbers = TensorSpec { ty: spec.ty.with_element(DType::F32), ..spec.clone() };
    let judged = if spec.ty.dtype() == Some(DType::String) { &numbers } else { spec };
    Ok(spec.ty.with_shape(argument(judged, sizes)?.ty.shape().clone()))
}
