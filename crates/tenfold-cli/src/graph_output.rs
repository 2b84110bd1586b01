//! The part of `tenfold convert` that writes TensorFlow's formats and dialects.

use std::io::Write;
use std::path::{Path, PathBuf};

use tenfold::internal;
use tenfold_ir::text::{self, PrintOptions};
use tenfold_ir::{Context, Location, Module, ensure, func};
use tenfold_tf::formats::{
    Imported, Port, Selection, Startup, export_graph_def, export_saved_model, graph_def_to_text,
};
use tenfold_tf::saved_model;

use crate::atomic_file;
use crate::failure::{Failure, Result, tell};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Dialect {
    /// Optimised functions of TensorFlow's ops
    Tf,
    /// The graph as it is in the file, with its control edges and frames
    #[value(name = "tf_executor")]
    TfExecutor,
}

#[derive(clap::Args)]
pub struct GraphFlags {
    /// The form in which to write a TensorFlow model [default: tf, or StableHLO if OUT is MLIR]
    #[arg(long, value_enum)]
    pub dialect: Option<Dialect>,

    /// The signature to write [default: all for a SavedModel, else the only one or serving_default]
    #[arg(long, value_name = "NAME")]
    pub signature: Option<String>,

    /// The tags of the graph to take from a SavedModel [default: serve]
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    pub tags: Option<Vec<String>>,

    /// A tensor of a GraphDef or MetaGraph that becomes an input
    #[arg(long, value_name = "TENSOR")]
    pub feed: Vec<String>,

    /// An output or a graph's tensor to keep, in place of all outputs
    #[arg(long, value_name = "TENSOR")]
    pub fetch: Vec<String>,

    /// A file of tfr functions that define missing or custom ops in terms of others
    #[arg(long, value_name = "FILE")]
    pub op_library: Vec<PathBuf>,
}

impl GraphFlags {
    /// The options that load the chosen part of a model.
    pub fn options(&self) -> tenfold::Options {
        let mut options = tenfold::Options::new().feeds(&self.feed).fetches(&self.fetch);
        options = self.op_library.iter().fold(options, tenfold::Options::op_library);
        if let Some(tags) = &self.tags {
            options = options.tags(tags);
        }
        options
    }

    /// Writes `model` in the format that the suffix of `output` names.
    pub fn convert(&self, model: &Path, output: &Path) -> Result<()> {
        let suffix = output.extension().and_then(|suffix| suffix.to_str());
        let (mut signatures, mut startup) = self.import(model)?;
        if suffix.is_some() && signatures.len() > 1 {
            let names = Vec::from_iter(signatures.iter().map(|(name, _)| name.as_str())).join(", ");
            let choose =
                Failure::Usage(format!("choose one of the signatures with --signature: {names}"));
            signatures.retain(|(name, _)| name == "serving_default" || name == "main");
            (signatures.len() == 1).then_some(()).ok_or(choose)?;
        }
        let location = Location::file(model.to_string_lossy());
        let is_optimized = self.dialect != Some(Dialect::TfExecutor);
        let chosen = signatures.iter_mut().map(|(_, signature)| signature).filter(|_| is_optimized);
        let modules = chosen.chain(&mut startup.initializer).map(|part| &mut part.module);
        tenfold_tf::passes::optimize_for_export(modules).at(&location)?;
        if suffix.is_none() {
            let files = export_saved_model(signatures, startup).at(&location)?;
            return write_saved_model(output, &files);
        }
        let (_, signature) =
            signatures.pop().ok_or_else(|| Failure::new("the model has no signatures"))?;
        let bytes = match suffix {
            Some("mlir") => {
                text::print(&signature.module, internal::registry(), PrintOptions::default())
                    .into_bytes()
            }
            Some("pbtxt") => {
                graph_def_to_text(&export_graph_def(signature, startup.initializer).at(&location)?)?
                    .into_bytes()
            }
            _ => export_graph_def(signature, startup.initializer).at(&location)?,
        };
        atomic_file::write(output, |file| file.write_all(&bytes))
    }

    fn import(&self, path: &Path) -> Result<(Vec<(String, Imported)>, Startup)> {
        let Some(model) = internal::open_stored(path, self.tags.as_deref())? else {
            return Ok((self.functions(path)?, Startup::default()));
        };
        let mut model = model.with_library(internal::read_library(&self.op_library)?);
        let selection = Selection {
            signature: self.signature.as_deref(),
            feeds: &self.feed,
            fetches: &self.fetch,
        };
        let signatures = model.import(&selection).at(&Location::file(path.to_string_lossy()))?;
        signatures
            .iter()
            .flat_map(|(_, signature)| &signature.warnings)
            .for_each(|warning| tell("warning", warning));
        let startup = model.startup(&signatures).at(&Location::file(path.to_string_lossy()))?;
        Ok((signatures, startup))
    }

    /// The signatures of a TensorFlow Lite model, in TensorFlow's ops.
    fn raised(&self, module: &Module) -> tenfold_ir::Result<Vec<(String, Imported)>> {
        let mut entries = tenfold_lite::Entry::all(module)?;
        if let Some(name) = &self.signature {
            entries.retain(|entry| entry.name == *name);
            ensure!(!entries.is_empty(), "there is no signature named '{name}'");
        }
        let has_signatures = !tenfold_lite::Signature::all(module)?.is_empty();
        let raise = |entry: tenfold_lite::Entry| {
            let name = if has_signatures { entry.name.clone() } else { "serving_default".into() };
            Ok((name, tenfold_lite::raise(module, &entry.cut(module, &self.feed, &self.fetch)?)?))
        };
        entries.into_iter().map(raise).collect()
    }

    /// The public functions of an MLIR file, as signatures.
    fn functions(&self, path: &Path) -> Result<Vec<(String, Imported)>> {
        let mut module = internal::read_mlir(path)?;
        if tenfold_lite::is_model(&module) {
            return self
                .raised(&module)
                .map_err(|error| error.at(&Location::file(path.to_string_lossy())).into());
        }
        if !self.feed.is_empty() || !self.fetch.is_empty() {
            return Err(Failure::Usage(
                "--feed and --fetch are for TensorFlow's formats only".into(),
            ));
        }
        internal::read_library(&self.op_library)?.expand(&mut module)?;
        tenfold_tf::cluster::dissolve(&mut module)?;
        saved_model::bind_inputs(&mut module)?;
        let is_chosen = |function: &func::Function| match &self.signature {
            Some(name) => {
                function.name(&module) == name
                    || saved_model::signature_name(&module, *function) == name
            }
            None => module.is_public(function.0),
        };
        let signature = |function: func::Function| {
            let entry =
                module.attributes(function.0).value::<tenfold_ir::Attributes>("tf.entry_function");
            let [input_keys, output_keys] = saved_model::port_names(&module, function);
            let ports = |key, stem, keys: Option<Vec<tenfold_ir::Name>>, types: Vec<_>| {
                let names = entry
                    .as_ref()
                    .and_then(|entry| entry.value::<tenfold_ir::Name>(key))
                    .unwrap_or_default();
                let mut names = names.split(',').filter(|name| !name.is_empty()).map(String::from);
                let mut keys = keys.into_iter().flatten().map(String::from);
                let port = |(index, ty)| Port {
                    name: keys.next().or(names.next()).unwrap_or_else(|| format!("{stem}{index}")),
                    ty,
                    default: None,
                };
                types.into_iter().enumerate().map(port).collect()
            };
            let inputs = ports("inputs", "arg", input_keys, function.argument_types(&module));
            let outputs = ports("outputs", "result", output_keys, function.result_types(&module));
            (
                saved_model::signature_name(&module, function).into(),
                Imported { module: module.clone(), function, inputs, outputs, warnings: vec![] },
            )
        };
        let signatures: Vec<_> = func::all(&module).filter(is_chosen).map(signature).collect();
        if signatures.is_empty() {
            return Err(Failure::new(format!("{} has no such function", path.display())));
        }
        Ok(signatures)
    }
}

pub fn write_saved_model(path: &Path, files: &[(String, Vec<u8>)]) -> Result<()> {
    crate::embedded::expect_interest()?;
    Ok(internal::write_model_folder(path, files)?)
}
