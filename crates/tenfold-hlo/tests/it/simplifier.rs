//! The simplifier's output. `TENFOLD_REFRESH=1` rewrites the expected file; read that diff.

use std::path::Path;

use tenfold_ir::passes::canonicalize;
use tenfold_ir::text::{PrintOptions, Source, print};
use tenfold_ir::verify;

use crate::programs::{read, registry};

#[test]
fn programs_simplify_as_expected() {
    let registry = registry();
    let mut module =
        read(&Source::new("simplifier.mlir", include_str!("simplifier.mlir")), &registry).unwrap();
    canonicalize(&mut module).unwrap();
    verify(&module).unwrap();
    let found = print(&module, &registry, PrintOptions::default());
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/simplifier.expected.mlir");
    if std::env::var_os("TENFOLD_REFRESH").is_some() {
        std::fs::write(&file, &found).unwrap();
    }
    assert_eq!(found, std::fs::read_to_string(file).unwrap());
}
