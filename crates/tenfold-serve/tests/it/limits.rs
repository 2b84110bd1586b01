//! Clients that are large, slow or unknown, and the end of the server.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::client::{Folder, Pending, eventually, start_model, try_start};

const PREDICT: &str = "POST /v1/models/m:predict";

#[test]
fn large_requests_are_refused() {
    let server = start_model(&["--max_request_bytes=1000", "--max_pending_bytes=1500"]);
    server.send(PREDICT, "", vec![b' '; 4 << 20]).fails(413, "--max_request_bytes is 1000");
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&[b' '; 100_000]).unwrap();
    server
        .send(PREDICT, "Content-Encoding: gzip\r\n", packed.finish().unwrap())
        .fails(413, "bytes");
    let examples = json!({"context": {"a": "a".repeat(300)}, "examples": [{}, {}, {}]});
    server.post("m:regress", examples).fails(413, "bytes");
    server.call("int64", json!(vec![0; 100])).ok();
    server.call("int64", json!(vec![0; 200])).fails(413, "bytes");
    server.call("string", json!(vec![""; 100])).fails(413, "bytes");
    server.post("m:regress", json!({"examples": vec![json!({}); 100]})).fails(413, "bytes");
    server.post("m:regress", json!({"examples": [{"x": vec![0; 200]}]})).fails(413, "bytes");

    let mut chunked = server.connect();
    let head = "Connection: close\r\nTransfer-Encoding: chunked";
    write!(chunked, "{PREDICT} HTTP/1.1\r\n{head}\r\n\r\n800\r\n{:2048}\r\n0\r\n\r\n", "").unwrap();
    Pending(chunked).fails(413, "bytes");

    let padded = |body: &str| server.send(PREDICT, "", format!("{body:900}"));
    let holder = padded(r#"{"signature_name": "spin", "inputs": [Infinity]}"#);
    eventually("it is held", || server.metric("tenfold_pending_bytes") == 900.0);
    padded(r#"{"inputs": [0]}"#).fails(429, "overloaded");
    drop(holder);
    eventually("it is given back", || server.metric("tenfold_pending_bytes") == 0.0);
    padded(r#"{"inputs": [0]}"#).ok();
}

#[test]
fn slow_clients_time_out() {
    let server = start_model(&["--client_timeout_in_ms=300"]);
    let (silent, mut unfinished, mut stalled) =
        (server.connect(), server.connect(), server.connect());
    let silent_grpc = TcpStream::connect(server.0.grpc_address().unwrap()).unwrap();
    write!(unfinished, "{PREDICT} HTTP/1.1\r\nHost").unwrap();
    stalled
        .write_all(format!("{PREDICT} HTTP/1.1\r\nContent-Length: 9\r\n\r\n{{").as_bytes())
        .unwrap();
    Pending(stalled).fails(408, "stalled after 1 bytes");
    for mut stream in [silent, unfinished, silent_grpc] {
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        stream.read_to_end(&mut Vec::new()).expect("the server hangs up");
    }
}

#[test]
fn a_token_guards_all_but_the_probes() {
    let folder = Folder::new();
    let server = start_model(&["--bearer_token_file", &folder.write("tokens", "old\n\nnew\n")]);
    let status =
        |path: &str, header: &str| server.send(&format!("GET {path}"), header, "").text().0;
    for path in ["/v1/models/m", "/metrics"] {
        assert_eq!(status(path, "Authorization: bearer new\r\n"), 200);
        for header in ["", "Authorization: Bearer \r\n", "Authorization: Bearer ne\r\n"] {
            assert_eq!(status(path, header), 401);
        }
    }
    server.call("", json!([0])).fails(401, "Bearer");
    eventually("it is ready", || status("/readyz", "") == 200);
    assert_eq!(status("/healthz", ""), 200);
    let flags = ["--model_base_path=none", "--bearer_token_file", &folder.write("empty", "\n")];
    assert!(try_start(&flags).is_err());
}

#[test]
fn metrics_and_cors_follow_their_flags() {
    let folder = Folder::new();
    let file = folder.write("monitoring", r#"prometheus_config { enable: true, path: "/stats" }"#);
    let server =
        start_model(&["--monitoring_config_file", &file, "--rest_api_enable_cors_support"]);
    server.call("", json!([0])).ok();
    let (page, labels) = (server.get("/stats").text().1, r#"model_name="m",API="predict""#);
    let sample = format!(r#"request_latency_bucket{{{labels},entrypoint="REST",le="+Inf"}} 1"#);
    assert!(page.contains(&sample), "{page}");
    assert_eq!(server.get("/metrics").text().0, 404);
    let mut response = String::new();
    server.send("OPTIONS /v1/models/m:predict", "", "").0.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200") && response.contains("allow-origin: *"));
}

#[test]
fn a_broken_ssl_config_is_not_quoted() {
    let folder = Folder::new();
    for text in ["server_key: SECRET", r#"server_key: "SECRET""#] {
        let flags = ["--model_base_path=none", "--ssl_config_file", &folder.write("ssl", text)];
        let message = try_start(&flags).err().unwrap().to_string();
        assert!(message.contains("expected") && !message.contains("SECRET"), "{message}");
    }
}

#[test]
fn a_server_that_stops_answers_what_it_has_taken() {
    let folder = Folder::new();
    let file = folder.write("batching", "batch_timeout_micros { value: 1500000 }");
    let server = start_model(&["--enable_batching", "--batching_parameters_file", &file]);
    let (pending, _idle) = (server.call("", json!([0])), server.connect());
    eventually("it is taken", || server.metric("tenfold_pending_bytes") > 0.0);
    drop(server);
    assert_eq!(pending.ok()["outputs"], json!([2.0]));
}
