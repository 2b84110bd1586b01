//! The REST API's routes and its JSON.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::client::{Folder, start, start_model};

#[test]
fn rows_and_columns_are_answered_in_kind() {
    let server = start_model(&[]);
    let predict = |body| server.post("m:predict", body).ok();
    assert_eq!(predict(json!({"instances": [1, 2.5]})), json!({"predictions": [2.5, 3.25]}));
    assert_eq!(predict(json!({"instances": [{"x": 1}]})), json!({"predictions": [2.5]}));
    assert_eq!(predict(json!({"inputs": {"x": [4], "other": 1}})), json!({"outputs": [4.0]}));
    let rows = json!([{"a": [1, 2], "b": "hi"}, {"b": {"b64": "/wA="}, "a": [3, 4]}]);
    assert_eq!(
        predict(json!({"instances": rows, "signature_name": "pair"})),
        json!({"predictions": [
            {"b_bytes": {"b64": "aGk="}, "sum": 3}, {"b_bytes": {"b64": "/wA="}, "sum": 7},
        ]})
    );
    assert_eq!(
        server.call("pair", json!({"a": [[]], "b": [""]})).ok(),
        json!({"outputs": {"b_bytes": [{"b64": ""}], "sum": [0]}})
    );
    assert_eq!(server.call("total", json!([1, 2])).ok(), json!({"outputs": 3.0}));

    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(br#"{"inputs": [0]}"#).unwrap();
    let (start, header) = ("POST /V1/Models/%6d/versions/1:Predict", "Content-Encoding: gzip\r\n");
    assert_eq!(
        server.send(start, header, packed.finish().unwrap()).ok(),
        json!({"outputs": [2.0]})
    );
}

#[test]
fn values_of_every_type_come_back_as_they_were() {
    let server = start_model(&[]);
    for (signature, text) in [
        ("bool", "[[true],[false]]"),
        ("int8", "[-128,127]"),
        ("uint8", "255"),
        ("int64", "[-9223372036854775808,9007199254740993]"),
        ("uint64", "[18446744073709551615]"),
        ("float16", "[65504.0,-Infinity,0.5]"),
        ("float32", "[NaN,Infinity,-Infinity,-0.0,0.1,1e-45]"),
        ("float64", "[0.1,5e-324,NaN]"),
        ("string", r#"["é\n\"\\",{"b64":"/w=="},""]"#),
        ("int32", "[[],[]]"),
    ] {
        let body = format!(r#"{{"inputs": {text}, "signature_name": "{signature}"}}"#);
        assert_eq!(
            server.post("m:predict", body).text(),
            (200, format!("{{\"outputs\":{text}}}\n"))
        );
    }
}

#[test]
fn floats_survive_a_client_that_reads_doubles() {
    const ROUNDS_TWICE: u32 = 0x15ae_43fd;
    let mut random = fastrand::Rng::with_seed(1);
    let bits = (0..2000).map(|_| random.u32(..)).chain([ROUNDS_TWICE, f32::MAX.to_bits()]);
    let floats: Vec<f32> = bits.map(f32::from_bits).filter(|value| value.is_finite()).collect();
    let body = start_model(&[]).call("float32", json!(floats)).ok();
    let back = body["outputs"].as_array().unwrap().iter().map(|own| own.as_f64().unwrap() as f32);
    assert_eq!(back.collect::<Vec<_>>(), floats);
}

#[test]
fn examples_are_classified_and_regressed() {
    let server = start_model(&[]);
    let examples = json!([{"x": 2.0}, {"x": [4.0], "shift": 0, "unread": ["a", {"b64": "AA"}]}]);
    let body =
        |name| json!({"signature_name": name, "context": {"shift": 10}, "examples": examples});
    assert_eq!(server.post("m:regress", body("regress")).ok(), json!({"results": [13.0, 4.0]}));
    assert_eq!(
        server.post("m:classify", body("classify")).ok(),
        json!({"results": [[["up", 13.0], ["down", -13.0]], [["up", 4.0], ["down", -4.0]]]})
    );
    server.post("m:classify", body("regress")).fails(400, "to 'classes', 'scores' or both");
    server.post("m:regress", json!({"examples": []})).fails(400, "Input is empty");
    server.post("m:regress", json!({"examples": [{"x": [1, "a"]}]})).fails(400, "feature 'x'");
    assert_eq!(server.metric(":tensorflow:serving:request_example_count_total"), 4.0);
    let strict =
        start_model(&["--enable_signature_method_name_check", "--enable_model_warmup=false"]);
    strict.post("m:regress", body("regress")).fails(400, "is for tensorflow/serving/predict");
}

#[test]
fn status_and_metadata_have_tensorflow_servings_form() {
    let server = start_model(&[]);
    let status = json!({"error_code": "OK", "error_message": ""});
    assert_eq!(
        server.get("/v1/models/m/versions/1").ok(),
        json!({"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": status}]})
    );
    let metadata = server.get("/v1/models/m/metadata").ok();
    assert_eq!(metadata["model_spec"], json!({"name": "m", "signature_name": "", "version": "1"}));
    let default = &metadata["metadata"]["signature_def"]["signature_def"]["serving_default"];
    let shape = json!({"dim": [{"size": "-1", "name": ""}], "unknown_rank": false});
    assert_eq!(
        default["inputs"],
        json!({"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "serving_default_x:0"}})
    );
    assert_eq!(default["method_name"], "tensorflow/serving/predict");
}

#[test]
fn bad_requests_are_told_what_is_wrong() {
    let server = start_model(&[]);
    let nested = |depth| format!(r#"{{"inputs": {}1{}}}"#, "[".repeat(depth), "]".repeat(depth));
    for (body, words) in [
        ("", "JSON Parse error: expected an object at offset: 0"),
        (r#"{"inputs": [1,]}"#, "expected a value at offset: 14"),
        (r#"{"inputs": [1 2]}"#, "expected ',' or ']'"),
        (r#"{"inputs": [1.]}"#, "expected a value"),
        (r#"{"inputs": "a\"#, "a string that ends"),
        (r#"{"inputs": "\ud800"}"#, "valid escapes"),
        (r#"{"inputs": [1]} x"#, "the end of the document"),
        (&nested(100_000), "64 levels of nesting"),
        (&nested(40), "no more than 32 deep"),
        ("{}", "Missing 'inputs' or 'instances' key"),
        (r#"{"inputs": [1], "instances": [1]}"#, "found both"),
        (r#"{"instances": []}"#, "No values in 'instances' array"),
        (r#"{"instances": 1}"#, "a list for 'instances'"),
        (
            r#"{"instances": [1, "a"]}"#,
            "instance 1: the input 'x': expected a value of type float32",
        ),
        (r#"{"instances": [1e39]}"#, "found 1e39"),
        (r#"{"instances": [[1], [1, 2]]}"#, "differ in length: 1 and 2"),
        (r#"{"instances": [[], 1]}"#, "side by side"),
        (r#"{"instances": [[1]]}"#, "wrong rank"),
        (r#"{"instances": [{"z": 1}]}"#, "no input named 'z'"),
        (r#"{"instances": [{"x": 1}, {}]}"#, "the input 'x' once"),
        (r#"{"inputs": {}}"#, "'x' is missing"),
        (r#"{"inputs": 1, "signature_name": "z"}"#, r#"name: "z" not found in signature def"#),
        (r#"{"inputs": 128, "signature_name": "int8"}"#, "int8, but found 128"),
        (r#"{"inputs": 1.5, "signature_name": "int8"}"#, "int8, but found 1.5"),
        (r#"{"inputs": {"b64": "*"}, "signature_name": "string"}"#, "not base64"),
        (r#"{"instances": [1], "signature_name": "pair"}"#, "an object with the inputs"),
        (r#"{"instances": [1], "signature_name": "total"}"#, "send 'inputs' instead"),
        (r#"{"inputs": [-1], "signature_name": "checked"}"#, "negative"),
    ] {
        server.post("m:predict", body).fails(400, words);
    }
    server.call("complex64", json!(1)).fails(501, "JSON cannot hold");
    server.post("z:predict", "{}").fails(404, "Servable not found for request: Latest(z)");
    server.post("m/versions/7:predict", "{}").fails(404, "Specific(m, 7)");
    server.post("m/labels/z:predict", "{}").fails(400, "Unrecognized servable version label: z");
    server.post("m:train", "{}").fails(400, "Malformed request: POST /v1/models/m:train");
    server.get("/v1/models/m:predict").fails(400, "Malformed request: GET");
    server.get("/v1/models").fails(400, "Missing model name");
    server.get("/v1/models/z").fails(404, "Could not find any versions of model z");
    server.get("/v1/models/m/versions/7").fails(404, "Could not find version 7 of model m");
    server.get("/").fails(404, "no page");
    let count = |labels| server.metric(&format!(":tensorflow:serving:request_count{{{labels}}}"));
    assert_eq!(count(r#"model_name="",status="NOT_FOUND""#), 2.0);
}

#[test]
fn tensorflow_lite_and_stablehlo_are_served() {
    let folder = Folder::new();
    let program = "func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
      %y = stablehlo.negate %x : tensor<?xi32>
      return %y : tensor<?xi32>
    }";
    folder.write("hlo/3/program.mlir", program);
    folder.write("hlo/3/README", "not a model");
    let server = start(&["--model_base_path", &folder.path("hlo")]);
    assert_eq!(server.call("serving_default", json!([1, 2])).ok(), json!({"outputs": [-1, -2]}));
    let all = &server.get("/v1/models/m/metadata").ok()["metadata"]["signature_def"];
    assert_eq!(all["signature_def"]["serving_default"]["inputs"]["arg0"]["dtype"], "DT_INT32");

    let lite = include_bytes!("../../../tenfold/tests/fixtures/signatures.tflite");
    folder.add_saved_model("both/1");
    folder.write("both/1/model.tflite", lite);
    let base = ["--model_base_path", &folder.path("both"), "--enable_model_warmup=false"];
    let server = start(&[&base[..], &["--prefer_tflite_model"]].concat());
    assert_eq!(server.call("flex", json!([0])).ok()["outputs"]["erf"], json!([0.0]));
    start(&base).call("flex", json!([0])).fails(400, "not found in signature def");
}
