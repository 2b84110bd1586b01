use std::path::{Path, PathBuf};

use tenfold_ir::text::{self, PrintOptions, Source};
use tenfold_ir::{Registry, Result};

pub fn registry() -> Registry {
    Registry::new(tenfold_hlo::DIALECTS.iter().copied())
}

fn reprint(source: &Source, registry: &Registry, generic: bool) -> Result<String> {
    let module = text::parse(source, registry)?;
    Ok(text::print(&module, registry, PrintOptions { generic, ..Default::default() }))
}

/// The custom form, after checking that it comes back from both forms.
pub fn round_trip(source: &Source, registry: &Registry) -> Result<String> {
    let module = text::parse(source, registry)?;
    let [custom, generic] = [false, true].map(|generic| {
        text::print(&module, registry, PrintOptions { generic, ..Default::default() })
    });
    for text in [&custom, &generic] {
        assert_eq!(reprint(&Source::new(source.name(), text), registry, false)?, custom);
    }
    Ok(custom)
}

#[test]
fn each_irregular_form_is_written_as_it_is_read() {
    let text = include_str!("forms.mlir");
    assert_eq!(round_trip(&Source::new("forms.mlir", text), &registry()).unwrap(), text);
}

#[test]
fn older_spellings_are_brought_up_to_date() {
    let text = r#"func.func @f(%x: tensor<?xf32, #stablehlo.type_extensions<bounds = [4]>>, %y: tensor<4xf32>) {
        %0 = "stablehlo.reverse"(%y) {dimensions = dense<0> : tensor<1xi64>} : (tensor<4xf32>) -> tensor<4xf32>
        stablehlo.custom_call "g"() : () -> ()
        return
    }"#;
    let generic = reprint(&Source::new("old.mlir", text), &registry(), true).unwrap();
    for expected in
        ["#stablehlo.bounds<4>", "dimensions = array<i64: 0>", "call_target_name = \"g\""]
    {
        assert!(generic.contains(expected), "{generic}");
    }
}

fn programs_under(folder: &Path) -> Vec<PathBuf> {
    let entries =
        std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let all =
        entries.flat_map(|path| if path.is_dir() { programs_under(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|suffix| suffix == "mlir")).collect()
}

#[test]
fn the_public_programs_survive_a_round_trip() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/stablehlo");
    if !folder.is_dir() {
        return println!("skipped: there is no {}", folder.display());
    }
    let (registry, mut faults) = (registry(), Vec::new());
    for path in programs_under(&folder) {
        let text = std::fs::read_to_string(&path).unwrap();
        let source = Source::new(path.strip_prefix(&folder).unwrap().to_string_lossy(), &text);
        let parts = source.split();
        faults.extend(parts.iter().filter_map(|part| round_trip(part, &registry).err()));
    }
    assert!(faults.is_empty(), "{} programs fail:\n{faults:#?}", faults.len());
}
