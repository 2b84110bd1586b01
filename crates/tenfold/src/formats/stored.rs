//! Opens a TensorFlow model to convert or compare it.

use tenfold_ir::{Context, Result};
use tenfold_tf::formats::{Folder, SAVED_MODEL_FILE, SavedGraph, SavedModel, StoredModel};

use super::{Format, READERS, Source, foreign};

/// `None` if the model is of another kind.
pub(crate) fn open(source: Source, tags: Option<&[String]>) -> Result<Option<StoredModel>> {
    let location = source.location();
    let saved_model =
        |folder| SavedModel::open(&folder, tags, 1).map(StoredModel::SavedModel).map(Some);
    match source {
        Source::Folder(folder) => saved_model(folder),
        Source::File { name, bytes } => {
            match READERS
                .iter()
                .find(|reader| (reader.recognises)(&bytes))
                .map(|reader| reader.format)
            {
                Some(Format::SavedModel) => {
                    saved_model(Folder::Memory([(SAVED_MODEL_FILE.into(), bytes)].into()))
                }
                Some(Format::GraphDef | Format::MetaGraph) => {
                    SavedGraph::open(name, bytes).map(StoredModel::Graph).map(Some)
                }
                Some(_) => Ok(None),
                None => Err(foreign::explain_file(&name, &bytes)),
            }
        }
    }
    .at(&location)
}
