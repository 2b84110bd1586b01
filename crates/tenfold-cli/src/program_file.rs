//! Reads the file that `opt` or `check` is given.

use std::io::{self, Read};
use std::path::Path;

use tenfold_ir::{Name, Result, error};
use tenfold_tensor::Buffer;

/// What errors call the file, and its bytes. `-` is standard input.
pub fn read(path: &Path) -> Result<(Name, Buffer)> {
    let (name, bytes) = if path == Path::new("-") {
        let mut bytes = Vec::new();
        (Name::new("<stdin>"), io::stdin().read_to_end(&mut bytes).map(|_| Buffer::new(bytes)))
    } else {
        // A pipe cannot be mapped.
        (
            Name::new(path.to_string_lossy()),
            Buffer::map(path).or_else(|_| std::fs::read(path).map(Buffer::new)),
        )
    };
    let bytes = bytes.map_err(|cause| error!("cannot read {name}: {cause}"))?;
    Ok((name, bytes))
}

/// Whether `bytes` are bytecode, a JAX export or a TensorFlow Lite model, and so not text.
pub fn is_binary(bytes: &[u8]) -> bool {
    tenfold_hlo::bytecode::is_bytecode(bytes)
        || tenfold_hlo::jax_export::is_export(bytes)
        || tenfold_lite::is_tflite(bytes)
}
