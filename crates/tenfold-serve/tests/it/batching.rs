//! Queues and batches. A call that never ends holds the only thread while requests gather.

use serde_json::{Value, json};

use crate::client::{Client, Folder, Pending, eventually, start_model, try_start};

const QUEUED: &str = "tenfold_queued_requests";

/// The timeout keeps quick calls from passing the queue.
fn start(parameters: &str, flags: &[&str]) -> Client {
    let folder = Folder::new();
    let usual = "num_batch_threads { value: 1 } batch_timeout_micros { value: 1 }";
    let file = folder.write("batching", format!("{usual} {parameters}"));
    start_model(&[&["--enable_batching=true", "--batching_parameters_file", &file], flags].concat())
}

fn enqueue(server: &Client, send: impl FnOnce() -> Pending) -> Pending {
    let (before, pending) = (server.metric(QUEUED), send());
    eventually("a request waits", || server.metric(QUEUED) > before);
    pending
}

/// The outputs or errors of requests that all waited together, and how many calls they took.
fn together(server: &Client, signature: &str, inputs: Value) -> (Value, f64) {
    let (spin, calls) = (server.block(), server.metric("tenfold_batch_size_count"));
    let send = |inputs: &Value| enqueue(server, || server.call(signature, inputs.clone()));
    let pending: Vec<Pending> = inputs.as_array().unwrap().iter().map(send).collect();
    drop(spin);
    let outputs = pending.into_iter().map(|pending| match pending.json() {
        (200, body) => body["outputs"].clone(),
        (status, _) => json!({"status": status}),
    });
    (outputs.collect(), server.metric("tenfold_batch_size_count") - calls)
}

#[test]
fn requests_that_wait_together_run_together() {
    let server = start("max_batch_size { value: 4 }", &[]);
    let inputs = json!([[0], [2, 4], [6], [8], [0, 0, 0, 0, 0]]);
    let outputs = json!([[2.0], [3.0, 4.0], [5.0], [6.0], [2.0, 2.0, 2.0, 2.0, 2.0]]);
    assert_eq!(together(&server, "", inputs), (outputs, 2.0));
    assert_eq!(
        together(&server, "string", json!([["a"], ["b", "c"]])).0,
        json!([["a"], ["b", "c"]])
    );
}

#[test]
fn lengths_are_padded_together_only_when_asked() {
    let inputs =
        json!([{"a": [[1]], "b": [""]}, {"a": [[2, 3]], "b": [""]}, {"a": [[4]], "b": [""]}]);
    let sums = |parameters| {
        let (outputs, calls) = together(&start(parameters, &[]), "pair", inputs.clone());
        ((0..3).map(|at| outputs[at]["sum"][0].as_i64().unwrap()).collect(), calls)
    };
    assert_eq!(sums(""), (vec![1, 5, 4], 2.0));
    assert_eq!(sums("pad_variable_length_inputs: true"), (vec![2, 5, 8], 1.0));
}

#[test]
fn batching_never_changes_an_answer() {
    let server = start("", &[]);
    for (signature, inputs, outputs) in [
        ("centered", json!([[1], [1]]), json!([[0.0], [0.0]])),
        ("centered", json!([[1, 3], [10]]), json!([[-1.0, 1.0], [0.0]])),
        ("running", json!([[1, 3], [10]]), json!([[1.0, 4.0], [10.0]])),
        ("total", json!([[1, 3], [10]]), json!([4.0, 10.0])),
        ("words", json!([["a b"], ["c d"]]), json!([[["a", "b"]], [["c", "d"]]])),
        ("words", json!([["a b"], ["c"]]), json!([[["a", "b"]], [["c"]]])),
        ("count", json!([[0], [0]]), json!([[2.0], [3.0]])),
        ("checked", json!([[4], [-1], [9]]), json!([[2.0], {"status": 400}, [3.0]])),
    ] {
        assert_eq!(together(&server, signature, inputs).0, outputs, "{signature}");
    }
    assert_eq!(together(&server, "checked", json!([[4], [9]])), (json!([[2.0], [3.0]]), 1.0));
}

#[test]
fn rows_that_meet_only_for_rare_data_are_never_batched() {
    let server = start("", &[]);
    assert_eq!(together(&server, "capped", json!([[1], [2]])), (json!([[1.0], [2.0]]), 2.0));
    let texts = json!([["1"], ["2"]]);
    assert_eq!(together(&server, "capped_text", texts), (json!([[1.0], [2.0]]), 2.0));

    let spin = server.block();
    let calls = server.metric("tenfold_batch_size_count");
    let body = |x| json!({"signature_name": "regress", "examples": [{"x": x}]});
    let pending = [2.0, 4.0].map(|x| enqueue(&server, || server.post("m:regress", body(x))));
    drop(spin);
    assert_eq!(pending.map(|pending| pending.ok()["results"][0].clone()), [3.0, 4.0]);
    assert_eq!(server.metric("tenfold_batch_size_count"), calls + 1.0);
}

#[test]
fn only_ops_along_the_rows_keep_a_program_from_batches() {
    let folder = Folder::new();
    let sort = |axis| {
        format!(
            r#""stablehlo.sort"(%x) ({{
              ^bb0(%a: tensor<f32>, %b: tensor<f32>):
                %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
                stablehlo.return %less : tensor<i1>
            }}) {{dimension = {axis} : i64}} : (tensor<?x2xf32>) -> tensor<?x2xf32>"#
        )
    };
    let reverse = |axis| format!("stablehlo.reverse %x, dims = [{axis}] : tensor<?x2xf32>");
    for (op, calls) in [(sort(0), 2.0), (sort(-1), 1.0), (reverse(0), 2.0), (reverse(1), 1.0)] {
        let program = format!(
            "func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {{
              %y = {op}
              return %y : tensor<?x2xf32>
            }}"
        );
        let server = start(
            "max_batch_size { value: 2 } batch_timeout_micros { value: 3600000000 }",
            &["--model_base_path", &folder.write("model.mlir", program)],
        );
        let pending = [(); 2].map(|()| server.call("", json!([[1, 1]])));
        assert_eq!(pending.map(Pending::ok), [(); 2].map(|()| json!({"outputs": [[1.0, 1.0]]})));
        assert_eq!(server.metric("tenfold_batch_size_count"), calls, "{op}");
    }
}

#[test]
fn batches_grow_to_an_allowed_size() {
    let server = start("max_batch_size { value: 8 } allowed_batch_sizes: [4, 8]", &[]);
    assert_eq!(server.call("", json!([0, 2])).ok()["outputs"], json!([2.0, 3.0]));
    assert_eq!(server.metric("tenfold_batch_size_sum"), 4.0);
    assert_eq!(server.call("centered", json!([1, 3])).ok()["outputs"], json!([-1.0, 1.0]));

    let folder = Folder::new();
    let file = folder.write("batching", "max_batch_size { value: 8 } allowed_batch_sizes: 4");
    let flags =
        ["--model_base_path=none", "--enable_batching", "--batching_parameters_file", &file];
    assert!(try_start(&flags).err().unwrap().to_string().contains("largest batch, 8"));
}

#[test]
fn a_full_batch_or_a_near_deadline_does_not_wait() {
    let server =
        start("max_batch_size { value: 2 } batch_timeout_micros { value: 3600000000 }", &[]);
    let first = enqueue(&server, || server.call("", json!([0])));
    assert_eq!(server.call("", json!([2])).ok()["outputs"], json!([3.0]));
    first.ok();
    server.send("POST /v1/models/m:predict", "x-timeout-ms: 3000\r\n", r#"{"inputs": [0]}"#).ok();
}

#[test]
fn high_priority_goes_first_and_low_does_not_starve() {
    let server = start("", &[]);
    let spin = server.block();
    let send = |priority| {
        let (header, body) = (
            format!("x-priority: {priority}\r\n"),
            r#"{"signature_name": "count", "inputs": [-1]}"#,
        );
        enqueue(&server, || server.send("POST /v1/models/m:predict", &header, body))
    };
    let pending = ["low", "normal", "high", "high", "high", "high"].map(send);
    drop(spin);
    let turns = pending.map(|pending| pending.ok()["outputs"][0].as_f64().unwrap());
    assert_eq!(turns, [4.0, 2.0, 1.0, 3.0, 5.0, 6.0]);
}

#[test]
fn a_full_queue_refuses_at_once_and_recovers() {
    let server = start("", &["--max_queued_requests=2"]);
    let spin = server.block();
    let [kept, leaving] = [(); 2].map(|()| enqueue(&server, || server.call("count", json!([0]))));
    server.call("count", json!([0])).fails(429, "overloaded");
    let urgent = enqueue(&server, || server.spin("x-priority: high\r\n"));
    drop((leaving, urgent));
    eventually("those that left are gone", || server.metric(QUEUED) == 1.0);
    drop(spin);
    assert_eq!(kept.ok()["outputs"], json!([2.0]));
    assert_eq!(server.call("count", json!([0])).ok()["outputs"], json!([3.0]));
    let cancelled = r#":tensorflow:serving:request_count{model_name="m",status="CANCELLED"}"#;
    eventually("they are counted", || server.metric(cancelled) == 3.0);
}

#[test]
fn a_deadline_ends_a_call_that_waits_or_runs() {
    let server = start("", &[]);
    let spin = server.block();
    server.spin("x-timeout-ms: 20\r\n").fails(504, "deadline");
    drop(spin);
    server.spin("x-timeout-ms: 50\r\n").fails(504, "deadline");
    assert_eq!(server.call("spin", json!([3])).ok()["outputs"], json!([3.0]));
}

#[test]
fn a_call_that_is_usually_quick_can_still_be_stopped() {
    let server = start_model(&["--rest_api_num_threads=1", "--rest_api_timeout_in_ms=0"]);
    (0..20).for_each(|_| drop(server.call("spin", json!([0])).ok()));
    drop(server.block());
    server.call("spin", json!([0])).ok();
}
