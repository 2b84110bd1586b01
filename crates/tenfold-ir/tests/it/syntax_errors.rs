use crate::demo::{fault, parse};

#[test]
fn an_error_shows_its_line_with_a_caret() {
    let error =
        parse("func.func @f(%x: f32) {\n  demo.log %x : f64 loc(\"a.py\":1:1)\n}").unwrap_err();
    let expected = "%x has the type f32, but is used as f64
  --> in.mlir:2:12
  2 |   demo.log %x : f64 loc(\"a.py\":1:1)
    |            ^";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn faults_in_ops_name_their_place_and_rule() {
    for (text, expected) in [
        ("demo.log %x : f32", "1:10: %x is not defined here"),
        ("x.y", "1:1: x.y is not a known op"),
        ("func.func @f() {\n", "1:17: expected an op, but found the end of the text"),
        ("%a, %b = \"x.y\"() : () -> f32", "1:10: x.y has 1 result types, but 2 results are named"),
        ("%a = \"x.y\"() : () -> f32\n%a = \"x.y\"() : () -> f32", "2:1: %a is defined twice"),
        ("%a = \"x.y\"() : () -> f32\ndemo.log %a#1 : f32", "2:10: %a has 1 values, so no #1"),
        ("\"x.y\"() : (f32) -> ()", "1:1: x.y has 0 operands, but 1 operand types"),
        ("\"x.y\"()[^b] : () -> ()", "1:9: ^b is not a block of this region"),
        ("\"x.y\"() : () -> () loc(#l)", "1:24: #l is not defined as a location"),
    ] {
        assert_eq!(fault(text), expected);
    }
}

#[test]
fn faults_in_attributes_name_their_place_and_rule() {
    for (text, expected) in [
        ("256 : i8", "1:6: i8 needs an integer from -128 to 255, but got 256"),
        ("-1 : ui8", "1:6: ui8 needs an integer from 0 to 255, but got -1"),
        ("0x10000 : f16", "1:6: 0x10000 is not a bit pattern of f16"),
        ("{a, a}", "1:6: the attribute 'a' is given twice"),
        ("#b", "1:6: the alias #b is not defined before this use"),
        ("\"a\nb\"", "1:6: this string does not end on its line"),
        ("tensor<2xfloat>", "1:15: expected a type, but found 'float'"),
        (
            "dense<[1, 2]> : tensor<3xi8>",
            "1:6: the elements have the shape [2], but their type has [3]",
        ),
        (
            "dense<[[1], 2]> : tensor<2xi8>",
            "1:18: this row has the shape [], but the first has [1]",
        ),
        (
            "dense<1> : tensor<?xi8>",
            "1:6: a constant must be a tensor of known sizes, but got tensor<?xi8>",
        ),
        ("dense<\"0x010203\"> : tensor<2xi8>", "1:6: shape [2] needs 2 bytes, but there are 3"),
        ("sparse<[[2]], [1]> : tensor<2xi8>", "1:6: the sparse index [2] is outside the shape [2]"),
    ] {
        assert_eq!(fault(&format!("#a = {text}")), expected);
    }
}
