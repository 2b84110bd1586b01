use tenfold_ir::text::{self, PrintOptions, Source};
use tenfold_ir::{Registry, Result};

fn registry() -> Registry {
    Registry::new(tenfold_hlo::DIALECTS.iter().copied())
}

fn reprint(source: &Source, registry: &Registry, generic: bool) -> Result<String> {
    let module = text::parse(source, registry)?;
    Ok(text::print(&module, registry, PrintOptions { generic, ..Default::default() }))
}

/// The custom form, after checking that it comes back from both forms.
fn round_trip(source: &Source, registry: &Registry) -> Result<String> {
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
