//! Bytecode and JAX exports: reading, and writing as text and as bytecode.

#![no_main]

use tenfold_fuzz::{REGISTRY, print, simplify};
use tenfold_hlo::{bytecode, jax_export};
use tenfold_tensor::Buffer;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = if jax_export::is_export(bytes) { jax_export::read } else { bytecode::read };
    if let Ok(module) = read(&Buffer::copy_of(bytes), "fuzz.mlirbc", &REGISTRY)
        && tenfold_ir::verify(&module).is_ok()
    {
        print(&module, false);
        let _ = bytecode::write(&module, bytecode::Version::CURRENT);
        simplify(module);
    }
});
