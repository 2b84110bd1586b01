//! Starts servers, and speaks plain HTTP to them.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Parser;
use serde_json::{Value, json};
use tempfile::TempDir;
use tenfold_serve::{Error, Flags, Server};

/// See `make.py` beside it.
pub const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/model");
/// Only a fault takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
}

pub struct Client(pub Server);

pub fn try_start(flags: &[&str]) -> Result<Client, Error> {
    let usual = [
        "serve",
        "--host=127.0.0.1",
        "--port=any",
        "--rest_api_port=any",
        "--model_name=m",
        "--file_system_poll_wait_seconds=0.02",
        "--model_config_file_poll_wait_seconds=0.02",
        "--drain_timeout_seconds=20",
    ];
    Server::start(Arguments::try_parse_from(usual.iter().chain(flags)).unwrap().flags).map(Client)
}

pub fn start(flags: &[&str]) -> Client {
    try_start(flags).unwrap()
}

/// Serves [`MODEL`] as `m`.
pub fn start_model(flags: &[&str]) -> Client {
    start(&[&["--model_base_path", MODEL], flags].concat())
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A request that has been sent. Dropping it hangs up.
pub struct Pending(pub TcpStream);

impl Pending {
    pub fn text(mut self) -> (u16, String) {
        let mut response = String::new();
        self.0.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").expect("a response");
        (head[9..12].parse().unwrap(), body.into())
    }

    pub fn json(self) -> (u16, Value) {
        let (status, text) = self.text();
        (status, serde_json::from_str(&text).expect(&text))
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        let (status, body) = self.json();
        assert_eq!(status, 200, "{body}");
        body
    }

    #[track_caller]
    pub fn fails(self, status: u16, words: &str) {
        let (found, body) = self.json();
        assert!(
            found == status && body["error"].as_str().unwrap().contains(words),
            "{found} {body}"
        );
    }
}

impl Client {
    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.0.rest_address().unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// `start` is a method and a path, and each of `headers` ends its line.
    pub fn send(&self, start: &str, headers: &str, body: impl AsRef<[u8]>) -> Pending {
        let (mut stream, body) = (self.connect(), body.as_ref());
        let (length, usual) = (body.len(), "Host: test\r\nConnection: close\r\n");
        let head = format!("{start} HTTP/1.1\r\n{usual}{headers}Content-Length: {length}\r\n\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        Pending(stream)
    }

    pub fn get(&self, path: &str) -> Pending {
        self.send(&format!("GET {path}"), "", "")
    }

    /// `target` follows `/v1/models/`.
    pub fn post(&self, target: &str, body: impl ToString) -> Pending {
        self.send(&format!("POST /v1/models/{target}"), "", body.to_string())
    }

    pub fn call(&self, signature: &str, inputs: Value) -> Pending {
        self.post("m:predict", json!({"signature_name": signature, "inputs": inputs}))
    }

    /// Keeps a thread of the server busy, until it is dropped.
    pub fn spin(&self, headers: &str) -> Pending {
        let body = r#"{"signature_name": "spin", "inputs": [Infinity]}"#;
        self.send("POST /v1/models/m:predict", headers, body)
    }

    /// The same, once it has a thread.
    pub fn block(&self) -> Pending {
        let started = || self.metric(":tensorflow:serving:batching_session:queuing_latency_count");
        let (before, spin) = (started(), self.spin(""));
        eventually("a thread is busy", || started() > before);
        spin
    }

    /// The sum of the samples that begin so.
    pub fn metric(&self, start: &str) -> f64 {
        let page = self.get("/monitoring/prometheus/metrics").text().1;
        let samples = page.lines().filter(|line| line.starts_with(start));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// The factor of the [`scaling`] model that answers at `target`.
    pub fn factor(&self, target: &str) -> Option<i64> {
        let (_, body) = self.post(&format!("{target}:predict"), json!({"instances": [1]})).json();
        body["predictions"][0].as_f64().map(|factor| factor as i64)
    }

    /// Each version of `model` as `3 END DATA_LOSS`, the highest first.
    pub fn states(&self, model: &str) -> Vec<String> {
        let body = self.get(&format!("/v1/models/{model}")).json().1;
        let words = |own: &Value| {
            let words = [&own["version"], &own["state"], &own["status"]["error_code"]];
            words.map(|word| word.as_str().unwrap()).join(" ")
        };
        body["model_version_status"].as_array().into_iter().flatten().map(words).collect()
    }

    pub fn await_states(&self, model: &str, states: &[&str]) {
        eventually(&format!("{model} is {states:?}"), || self.states(model) == states);
    }
}

/// A model that multiplies by `factor`.
pub fn scaling(factor: i64) -> String {
    format!(
        r#"func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {{
  %factor = "tf.Const"() {{value = dense<{factor}.0> : tensor<f32>}} : () -> tensor<f32>
  %y = "tf.Mul"(%x, %factor) : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}}"#
    )
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Puts a whole file in place, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let (path, staged) = (PathBuf::from(self.path(name)), self.path(".staged"));
        fs::write(&staged, contents).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(staged, &path).unwrap();
        self.path(name)
    }

    /// Adds a version of `model` that multiplies by its number.
    pub fn add_version(&self, model: &str, number: i64) {
        self.write(&format!("{model}/{number}/model.mlir"), scaling(number));
    }

    /// Copies [`MODEL`] to `name`.
    pub fn add_saved_model(&self, name: &str) {
        for file in [
            "assets.extra/tf_serving_warmup_requests",
            "variables/variables.index",
            "variables/variables.data-00000-of-00001",
            "saved_model.pb",
        ] {
            self.write(&format!("{name}/{file}"), fs::read(Path::new(MODEL).join(file)).unwrap());
        }
    }
}
