//! Makes a TensorFlow Lite model from a model's signatures.

use tenfold_ir::{Context, DType, Module, Name, Result, Tensor, Type, error, func};
use tenfold_lite::Source;

use crate::export::{Export, SizeChoice, argument};
use crate::formats::{Entry, Program};
use crate::{Signature, TensorSpec, report};

/// A module of builtin `tfl` ops with a signature for each export.
pub fn tflite(exports: &[Export]) -> Result<Module> {
    convert(exports, false, false)
}

/// As [`tflite`], but an op that has no builtin becomes a Flex op.
pub fn tflite_with_flex(exports: &[Export]) -> Result<Module> {
    convert(exports, true, false)
}

/// `pins_ranges` keeps the ranges that the model was trained with, for quantization.
pub(crate) fn convert(exports: &[Export], allows_flex: bool, pins_ranges: bool) -> Result<Module> {
    let sources =
        exports.iter().map(|export| source(export, allows_flex).at(export.signature.location()));
    let mut pinned = Vec::new();
    let mut sources = sources.collect::<Result<Vec<_>>>()?;
    for source in sources.iter().filter(|_| pins_ranges) {
        let mut module = source.module.clone();
        tenfold_lite::quantize::pin_trained_ranges(&mut module)?;
        pinned.push(module);
    }
    sources.iter_mut().zip(&pinned).for_each(|(source, module)| source.module = module);
    tenfold_lite::convert(&sources)
}

fn source<'a>(export: &Export<'a>, allows_flex: bool) -> Result<Source<'a>> {
    let signature = export.signature;
    let program = signature.program().map_err(|error| error!("{error}"))?;
    let (module, function) = (&program.module, program.function);
    if !program.is_stablehlo {
        tenfold_lite::refuse_unknown_ops(
            module,
            &report::reachable_ops(module, function),
            allows_flex,
        )?;
        signature.prepare().map_err(|error| error!("{error}"))?;
    }
    let variables = |names: &[Name]| {
        let find = |name| {
            program.variables.get(name).ok_or_else(|| error!("the variable '{name}' has no value"))
        };
        names.iter().map(find).collect::<Result<_>>()
    };
    let inputs = signature.inputs().iter().zip(&export.shapes);
    let inputs = inputs.map(|(spec, sizes)| Ok((spec.name(), input_type(spec, sizes.as_deref())?)));
    Ok(Source {
        module,
        function,
        is_stablehlo: program.is_stablehlo,
        key: export.name,
        inputs: inputs.collect::<Result<_>>()?,
        outputs: signature.outputs().iter().map(TensorSpec::name).collect(),
        reads: variables(&program.bindings.reads)?,
        writes: variables(&program.bindings.writes)?,
        evaluate: Box::new(move |module, function| evaluate(signature, module, function)),
        allows_flex,
    })
}

/// Runs a function that takes nothing, and sees the tables of `signature`.
fn evaluate(
    signature: &Signature,
    module: Module,
    function: func::Function,
) -> Result<Vec<Tensor>> {
    let types = function.result_types(&module).into_iter().enumerate();
    let outputs = types.map(|(at, ty)| TensorSpec::new(format!("result{at}"), ty)).collect();
    let program = Program::tensorflow(module, function, Vec::new(), &[])?;
    let load = Box::new(|| Ok(program));
    let entry = Entry { name: "constants".into(), inputs: vec![], outputs, load };
    let none: [(&str, crate::Tensor); 0] = [];
    let results = signature.sibling(entry).run(none).map_err(|error| error!("{error}"))?;
    Ok(results.tensors.into_iter().map(|tensor| tensor.0).collect())
}

fn input_type(spec: &TensorSpec, sizes: Option<&[SizeChoice]>) -> Result<Type> {
    // Only the shape is chosen here; the conversion names the ops that refuse an element type.
    let numbers = TensorSpec { ty: spec.ty.with_element(DType::F32), ..spec.clone() };
    let judged = if spec.ty.dtype() == Some(DType::String) { &numbers } else { spec };
    Ok(spec.ty.with_shape(argument(judged, sizes)?.ty.shape().clone()))
}
