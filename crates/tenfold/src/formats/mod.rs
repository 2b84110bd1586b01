//! Recognises a model's format by its content, and reads it. To add a format, give it a case in
//! [`Format`] and a row in [`READERS`].

mod archive;
pub(crate) mod editable;
mod foreign;
mod keras;
pub(crate) mod lite;
mod mlir;
pub mod model_folder;
mod program;
mod source;
pub(crate) mod stored;
pub(crate) mod tensorflow;
mod tuples;

use std::fmt;

use tenfold_ir::{Context, Module, Name, Result, error};
use tenfold_tensor::Buffer;

pub use mlir::has_tensorflow_ops;
pub(crate) use program::Program;
pub(crate) use source::Source;

use crate::{Options, TensorSpec};

/// A kind of model file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A folder written by TensorFlow 1 or 2.
    SavedModel,
    /// A frozen TensorFlow graph, in binary or text form.
    GraphDef,
    /// The `.meta` file of a TensorFlow 1 checkpoint, with the variables beside it.
    MetaGraph,
    /// MLIR text.
    Mlir,
    /// MLIR bytecode, such as a portable StableHLO artifact.
    Bytecode,
    /// What `jax.export` serializes.
    JaxExport,
    /// A TensorFlow Lite model.
    TfLite,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Format::SavedModel => "SavedModel",
            Format::GraphDef => "GraphDef",
            Format::MetaGraph => "MetaGraph",
            Format::Mlir => "MLIR text",
            Format::Bytecode => "MLIR bytecode",
            Format::JaxExport => "JAX export",
            Format::TfLite => "TensorFlow Lite",
        })
    }
}

/// A signature, as a reader gives it.
pub(crate) struct Entry {
    pub name: String,
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
    /// Called once, when the signature is first used.
    pub load: Box<dyn FnOnce() -> Result<Program> + Send>,
}

/// A format whose models are single files.
struct Reader {
    format: Format,
    recognises: fn(&[u8]) -> bool,
    /// Takes the file's name and bytes.
    read: fn(Name, Buffer, &Options) -> Result<Vec<Entry>>,
}

/// The first that recognises a file reads it.
const READERS: &[Reader] = &[
    Reader { format: Format::TfLite, recognises: tenfold_lite::is_tflite, read: lite::read },
    Reader {
        format: Format::Bytecode,
        recognises: tenfold_hlo::bytecode::is_bytecode,
        read: mlir::read,
    },
    Reader {
        format: Format::JaxExport,
        recognises: tenfold_hlo::jax_export::is_export,
        read: mlir::read,
    },
    Reader {
        format: Format::GraphDef,
        recognises: tenfold_tf::formats::is_text_graph_def,
        read: tensorflow::saved_graph,
    },
    Reader {
        format: Format::MetaGraph,
        recognises: tenfold_tf::formats::is_meta_graph,
        read: tensorflow::saved_graph,
    },
    Reader { format: Format::Mlir, recognises: mlir::is_text, read: mlir::read },
    Reader {
        format: Format::SavedModel,
        recognises: tenfold_tf::formats::is_saved_model,
        read: tensorflow::lone_saved_model,
    },
    Reader {
        format: Format::GraphDef,
        recognises: tenfold_tf::formats::is_graph_def,
        read: tensorflow::saved_graph,
    },
];

/// The whole module of a file that holds MLIR.
pub(crate) fn read_mlir(source: Source) -> Result<Module> {
    let location = source.location();
    let format = match &source {
        Source::Folder(_) => Format::SavedModel,
        Source::File { name, bytes } if tenfold_lite::is_tflite(bytes) => {
            return tenfold_lite::read(name.clone(), bytes);
        }
        Source::File { name, bytes } => {
            let reader = READERS.iter().find(|reader| (reader.recognises)(bytes));
            reader.ok_or_else(|| foreign::explain_file(name, bytes)).at(&location)?.format
        }
    };
    match (source, format) {
        (Source::File { name, bytes }, Format::Mlir | Format::Bytecode | Format::JaxExport) => {
            mlir::module(name, &bytes)
        }
        _ => Err(error!("expected MLIR or a JAX export, but found a {format}")),
    }
    .at(&location)
}

pub(crate) fn read(source: Source, options: &Options) -> Result<(Format, Vec<Entry>)> {
    let location = source.location();
    let read = match source {
        Source::Folder(folder) => {
            tensorflow::saved_model(&folder, options).map(|entries| (Format::SavedModel, entries))
        }
        Source::File { name, bytes } => {
            match READERS.iter().find(|reader| (reader.recognises)(&bytes)) {
                Some(reader) => {
                    (reader.read)(name, bytes, options).map(|entries| (reader.format, entries))
                }
                None => Err(foreign::explain_file(&name, &bytes)),
            }
        }
    };
    read.at(&location)
}
