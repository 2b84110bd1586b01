//! What the model server needs to know of a model, beyond the public API.

mod mixing;

use tenfold_ir::{Name, Tensor, Type};
use tenfold_tensor::Buffer;
use tenfold_tf::formats::Folder;

pub use mixing::row_mixer;

use crate::formats::Source;
use crate::{Model, Options, Result, Signature};

/// Loads a model that is one file, which errors call `name`.
pub fn load_file(name: Name, bytes: Buffer, options: &Options) -> Result<Model> {
    Model::read(Source::of_bytes(name, bytes), options)
}

/// Loads a SavedModel.
pub fn load_folder(folder: Folder, options: &Options) -> Result<Model> {
    Model::read(Ok(Source::Folder(folder)), options)
}

/// The files of a SavedModel, even if they came in an archive.
pub fn folder(model: &Model) -> Option<&Folder> {
    model.store.resources.files().folder.as_ref()
}

/// Whether a call may change a variable or a table, so that it must run exactly once.
pub fn writes_state(signature: &Signature) -> bool {
    const TABLE_WRITERS: [&str; 3] =
        ["tf.LookupTableInsert", "tf.LookupTableRemove", "tf.LookupTableImport"];
    signature.program().is_ok_and(|program| {
        let module = &program.module;
        let writes = |op| TABLE_WRITERS.iter().any(|name| module.name(op).starts_with(name));
        !program.bindings.writes.is_empty() || module.walk(module.root()).into_iter().any(writes)
    })
}

/// Whether every size in a call is known to follow from the sizes of these inputs, which are all
/// of the signature's, in order.
pub fn has_static_shapes(signature: &Signature, inputs: &[Tensor]) -> bool {
    let typed = signature.inputs().iter().zip(inputs);
    let types: Vec<Type> =
        typed.map(|(spec, input)| spec.ty.with_shape(input.shape().into())).collect();
    signature.program().is_ok_and(|program| {
        program.bindings.reads.is_empty() && program.specialize(&types).is_ok()
    })
}
