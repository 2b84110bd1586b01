use tenfold_ir::text::{self, PrintOptions, Source, parse_attribute, parse_type};
use tenfold_ir::{Attribute, DType};

use crate::demo::{parse, print, registry};

#[test]
fn types_are_written_as_they_are_read() {
    for text in [
        "tensor<0x?x3xcomplex<f32>>",
        "tensor<*xf8E4M3FN>",
        "tensor<?x2xi7, #stablehlo.bounds<4, ?>>",
        "tensor<4xf32, #sparse_tensor.encoding<{ map = (d0) -> (d0 : compressed) }>>",
        "tensor<2x!quant.uniform<i8<-127:127>:f32:0, {5.0e-1:3,2.5e-1}>>",
        "tensor<!quant.uniform<u8:bf16, 1.25e0:-2>>",
        "tensor<!tf_type.resource<tensor<2x!tf_type.string>>>",
        "tensor<*x!tf_type.variant>",
        "tuple<tuple<>, !stablehlo.token, index, none, si32, ui4>",
        "(f32) -> ((i1) -> ())",
        "memref<4x?xf32, strided<[?, 1]>>",
        "!other<\"a > b\">",
    ] {
        assert_eq!(parse_type(text).unwrap().to_string(), text);
    }
}

#[test]
fn attributes_are_written_as_they_are_read() {
    for text in [
        r#"{a, "b c" = [1, 2 : i32, 1.500000e+00, true, unit], d = "\22\00\\"}"#,
        "18446744073709551615 : ui64",
        "0x7F800001 : f32",
        "[0xFFF0000000000000 : f64]",
        "1.0000001e-07 : f32",
        "@a::@\"b c\"",
        "array<i1: true, false>",
        "array<i64>",
        "dense<[[1, -2], [3, 4]]> : tensor<2x2xi4>",
        "dense<(1.000000e+00,0x7FC00000)> : tensor<9xcomplex<f32>>",
        r#"dense<["a>", "b"]> : tensor<2x!tf_type.string>"#,
        "dense<> : tensor<0x2xf32>",
        "dense<2> : tensor<0xi8>",
        "dense<[1, 2]> : vector<2xi32>",
        "dense_resource<__elided__> : tensor<9xf32>",
        "#tf_type.shape<2x?>",
        "#tf_type.shape<*>",
        "#tf_type.shape<>",
        "#tf_type.func<@f, {a = 1 : i64}>",
        "#tf_type<tensor_proto : \"0x08\"> : tensor<!tf_type.variant>",
        "affine_set<(d0) : (d0 >= 0)>",
        "loc(callsite(\"f\"(\"a.py\":1:2 to :5) at fused<\"x\">[unknown]))",
    ] {
        assert_eq!(parse_attribute(text).unwrap().to_string(), text);
    }
}

#[test]
fn other_spellings_mean_the_same() {
    for (text, same) in [
        ("255 : i8", "-1 : i8"),
        ("0x7F : i7", "-1 : i7"),
        ("1 : i1", "true"),
        (r#"dense<"0x0000803F00000040"> : tensor<2xf32>"#, "dense<[1.0, 2.]> : tensor<2xf32>"),
        (r#"dense<"0x0500"> : tensor<3xi16>"#, "dense<5> : tensor<3xi16>"),
        (r#"dense<"0x05"> : tensor<3xi1>"#, "dense<[1, 0, 1]> : tensor<3xi1>"),
        (r#"dense<"0x010001"> : tensor<3xi1>"#, "dense<[true, false, true]> : tensor<3xi1>"),
        (
            "sparse<[[0, 1], [1, 0]], [5, 6]> : tensor<2x2xi8>",
            "dense<[[0, 5], [6, 0]]> : tensor<2x2xi8>",
        ),
        ("dense<[[], // a > b\n []]> : tensor<2x0xi8>", "dense<> : tensor<2x0xi8>"),
    ] {
        assert_eq!(parse_attribute(text).unwrap(), parse_attribute(same).unwrap(), "{text}");
    }
}

#[test]
fn every_float_keeps_its_bits() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float()) {
        let spread =
            (0..3000_u64).map(|n| n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - dtype.bits()));
        // 0x15AE43FD is an f32 whose shortest digits are misread by way of f64.
        for bits in spread.chain((dtype == DType::F32).then_some(0x15AE_43FD)) {
            let name = dtype.name();
            for text in
                [format!("{bits:#X} : {name}"), format!("dense<{bits:#X}> : tensor<{name}>")]
            {
                let read = parse_attribute(&text).unwrap();
                assert_eq!(parse_attribute(&read.to_string()).unwrap(), read, "{text}");
            }
        }
    }
}

const PROGRAM: &str = r#"module @m attributes {x.y = 1 : i32} {
  func.func private @"a b"(f32 {x.z}) -> (f32 {x.r = "s"})
  func.func @main(%arg0: f32) -> f32 attributes {x.inline} {
    %0:2 = "x.pair"(%arg0) <{p = 1 : i64}> ({
    ^bb0(%arg1: i1):
      "x.use"(%4) : (f32) -> ()
      %4 = func.call @"a b"(%arg0) : (f32) -> f32
    }, {
    }) {q} : (f32) -> (f32, i1)
    "x.branch"(%0#1)[^bb2, ^bb1] : (i1) -> ()
  ^bb1:
    return %3 : f32
  ^bb2(%1: f32):
    %2 = builtin.unrealized_conversion_cast %1 : f32 to i32
    %3 = demo.add %1, %0#0 : f32
    "x.jump"()[^bb1] : () -> ()
  }
}
"#;

#[test]
fn a_program_survives_both_forms() {
    let module = parse(PROGRAM).unwrap();
    assert_eq!(print(&module), PROGRAM);
    let generic =
        text::print(&module, &registry(), PrintOptions { generic: true, ..Default::default() });
    assert!(generic.contains(r#""func.call"(%arg0) <{callee = @"a b"}>"#), "{generic}");
    assert_eq!(print(&parse(&generic).unwrap()), PROGRAM);
    assert_eq!(print(&parse(&module.to_string()).unwrap()), PROGRAM);
}

#[test]
fn line_ends_and_byte_order_marks_change_nothing() {
    let windows = format!("\u{feff}// note\n{PROGRAM}").replace('\n', "\r\n");
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.as_bytes(), &wide] {
        let source = Source::from_bytes("in.mlir", bytes).unwrap();
        assert_eq!(print(&text::parse(&source, &registry()).unwrap()), PROGRAM);
    }
}

#[test]
fn aliases_and_resources_are_filled_in() {
    let module = parse(
        r#"!t = tensor<2xi16>
        #a = [1, 2]
        "x.op"() {a = #a, o = #x.y<#a, !t>, r = dense_resource<blob> : !t} : () -> ()
        {-# dialect_resources: { builtin: { blob: "0x0200000007000800" } } #-}"#,
    );
    let expected =
        "{a = [1, 2], o = #x.y<[1, 2], tensor<2xi16>>, r = dense<[7, 8]> : tensor<2xi16>}";
    assert!(print(&module.unwrap()).contains(expected));
}

#[test]
fn locations_survive_a_round_trip() {
    let options = PrintOptions { locations: true, ..Default::default() };
    let written = |text: &str| text::print(&parse(text).unwrap(), &registry(), options);
    let once = written(
        "\"x.a\"() : () -> () loc(#later)\n  \"x.b\"() : () -> ()\n#later = loc(\"n\"(\"f.py\":3:4))",
    );
    for expected in [r#"#loc0 = loc("f.py":3:4)"#, r#"loc("n"(#loc0))"#, r#"loc("in.mlir":2:3)"#] {
        assert!(once.contains(expected), "{once}");
    }
    assert_eq!(written(&once), once);
}

#[test]
fn large_constants_are_written_as_bytes_or_left_out() {
    let data = tenfold_ir::Tensor::vector((0..200).collect::<Vec<i32>>());
    let attribute = Attribute::Elements(data.into());
    assert!(attribute.to_string().starts_with("dense<\"0x0000000001000000"));
    assert_eq!(parse_attribute(&attribute.to_string()).unwrap(), attribute);
    let module = parse(&format!("\"x.op\"() {{v = {attribute}}} : () -> ()")).unwrap();
    assert!(format!("{module:#}").contains("dense_resource<__elided__> : tensor<200xi32>"));
}

#[test]
fn parts_keep_their_line_numbers() {
    let source = Source::new("in.mlir", "// one\r\n// -----\r\n\r\n  oops\r\n");
    let parts = source.split();
    assert_eq!(parts.len(), 2);
    assert_eq!(
        text::parse(&parts[1], &registry()).unwrap_err().location.to_string(),
        "in.mlir:4:3"
    );
}

#[test]
fn numbered_names_may_come_in_any_order() {
    let define = |name: &str| format!("%{name} = \"x.y\"() : () -> f32\n");
    let text: String =
        ["30", "7", "07", "0", "00", "20", "31", "99999999999999999999"].map(define).concat();
    assert!(print(&parse(&format!("{text} demo.log %30 : f32")).unwrap()).contains("demo.log %0 "));
    for name in ["30", "31", "07"] {
        assert!(
            parse(&(text.clone() + &define(name))).unwrap_err().message.ends_with("defined twice")
        );
    }
}
