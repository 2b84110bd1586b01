//! Reads one signature for a transformation, with its variables and custom gradients as they are.

use tenfold_ir::{Context, Module, Result, error};
use tenfold_tf::formats::{Imported, Port, Selection, Startup, StoredModel, suggest};
use tenfold_tf::saved_model::signature_name;

use super::{Source, has_tensorflow_ops, mlir, read_mlir, stored};
use crate::model::DEFAULT_SIGNATURES;
use crate::{Options, TensorSpec};

/// A signature as a function of `tf` ops, or of StableHLO.
pub struct Editable {
    /// The function, with its inputs and outputs.
    pub imported: Imported,
    /// What fills its tables.
    pub startup: Startup,
    /// Whether it has no `tf` ops.
    pub is_stablehlo: bool,
}

/// The outputs are `fetches`, or all of the signature's if there are none.
pub(crate) fn read(
    source: Source,
    options: &Options,
    signature: Option<&str>,
    fetches: &[String],
) -> Result<Editable> {
    let location = source.location();
    match stored::open(source.clone(), options.tags.as_deref())? {
        Some(model) => {
            of_stored(&mut model.with_library(options.library()?), options, signature, fetches)
        }
        None => of_module(source, options, signature, fetches),
    }
    .at(&location)
}

pub(crate) fn of_stored(
    model: &mut StoredModel,
    options: &Options,
    signature: Option<&str>,
    fetches: &[String],
) -> Result<Editable> {
    let names = match &*model {
        StoredModel::SavedModel(model) => model.signatures().map(String::from).collect(),
        StoredModel::Graph(_) => vec!["main".into()],
    };
    let signature = Some(names[choose(&names, signature)?].as_str());
    let mut all =
        model.import_differentiable(&Selection { signature, feeds: &options.feeds, fetches })?;
    let startup = model.startup(&all)?;
    let (_, imported) = all.pop().ok_or_else(|| error!("the model has no signatures"))?;
    Ok(Editable { imported, startup, is_stablehlo: false })
}

fn of_module(
    source: Source,
    options: &Options,
    signature: Option<&str>,
    fetches: &[String],
) -> Result<Editable> {
    let (mut module, startup) = (read_mlir(source)?, Startup::default());
    if tenfold_lite::is_model(&module) {
        let mut entries = tenfold_lite::Entry::all(&module)?;
        let names = Vec::from_iter(entries.iter().map(|entry| entry.name.clone()));
        let entry = entries.swap_remove(choose(&names, signature)?);
        let entry = entry.cut(&module, &options.feeds, fetches)?;
        expect_no_hybrid_op(&module)?;
        return Ok(Editable {
            imported: tenfold_lite::raise(&module, &entry)?,
            startup,
            is_stablehlo: false,
        });
    }
    mlir::make_runnable(&mut module, options)?;
    let (functions, is_stablehlo) =
        (Vec::from_iter(mlir::entry_functions(&module)), !has_tensorflow_ops(&module));
    let names = Vec::from_iter(functions.iter().map(|&it| signature_name(&module, it).to_string()));
    let function = functions[choose(&names, signature)?];
    let [inputs, outputs] = mlir::interface(&module, function, is_stablehlo);
    let kept = mlir::fetched(&outputs, fetches)?;
    let function = mlir::only_public(&mut module, function, &kept);
    let port =
        |spec: &TensorSpec| Port { name: spec.name.clone(), ty: spec.ty.clone(), default: None };
    let (inputs, outputs) =
        (inputs.iter().map(port).collect(), kept.iter().map(|&at| port(&outputs[at])).collect());
    let imported = Imported { module, function, inputs, outputs, warnings: Vec::new() };
    Ok(Editable { imported, startup, is_stablehlo })
}

/// Such an op rounds its input as it runs, so only the input's range would get a gradient.
fn expect_no_hybrid_op(module: &Module) -> Result<()> {
    for op in module.walk(module.root()) {
        let types = || module.operands(op).iter().map(|&operand| module.ty(operand));
        if module.regions(op).is_empty()
            && !module.results(op).is_empty()
            && types().any(|ty| ty.quantized().is_some())
            && types().any(|ty| ty.dtype().is_some_and(|dtype| dtype.is_float()))
        {
            let error = error!("{} has quantized weights, and no gradient", module.name(op));
            return Err(error.at(module.location(op)).help("differentiate the float model"));
        }
    }
    Ok(())
}

/// The place among `names` of the signature that is wanted, or else of the default one.
fn choose(names: &[String], wanted: Option<&str>) -> Result<usize> {
    let find = |wanted| names.iter().position(|name| name == wanted);
    let found = match wanted {
        Some(wanted) => find(wanted).ok_or_else(|| {
            suggest(
                error!("there is no signature named '{wanted}'"),
                wanted,
                names.iter().map(String::as_str),
            )
        }),
        None if names.len() == 1 => Ok(0),
        None => DEFAULT_SIGNATURES
            .into_iter()
            .find_map(find)
            .ok_or_else(|| error!("the model has no default signature, so one must be named")),
    };
    found.map_err(|error| error.note(format!("the signatures are: {}", names.join(", "))))
}
