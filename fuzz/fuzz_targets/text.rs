//! MLIR text: reading, writing and reading again, and simplifying.

#![no_main]

use tenfold_fuzz::{REGISTRY, round_trip, simplify};
use tenfold_ir::text::{self, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Source::from_bytes("fuzz.mlir", bytes);
    if let Ok(module) = source.and_then(|source| text::parse(&source, &REGISTRY)) {
        round_trip(&module);
        simplify(module);
    }
});
