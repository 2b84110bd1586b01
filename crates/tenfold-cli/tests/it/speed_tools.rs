//! The cache, tuning, traces and the figures on memory.

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::program::{DIGITS, Folder, fails, stdout, tenfold};

fn figures(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

fn bench(cache: &str, more: &[&str]) -> Value {
    figures(tenfold(&["bench", DIGITS, "--runs", "3"]).args(more).env("TENFOLD_CACHE_DIR", cache))
}

#[test]
fn a_second_process_maps_the_weights_that_the_first_packed() {
    let folder = Folder::new();
    let cached = |more| bench(&folder.path("cache"), more)["cached_weights_mb"].as_f64().unwrap();
    assert_eq!(cached(&["--no-cache"]), 0.0);
    assert!(!folder.0.path().join("cache").exists());
    assert_eq!(cached(&[]), 0.0);
    assert!(cached(&[]) > 0.0);
    assert_eq!(cached(&["--no-cache"]), 0.0);
}

#[test]
fn bench_tells_of_memory_sources_and_threads() {
    let trace = Folder::new();
    let (path, shape) = (trace.path("trace.json"), "image=64x28x28x1");
    let found = bench("off", &["--profile", "--trace", &path, "--threads", "2", "--shape", shape]);
    for key in ["weights_mb", "packed_weights_mb", "arena_mb", "peak_gflops"] {
        assert!(found[key].as_f64().unwrap() > 0.0, "{key}");
    }
    // The lists of arguments and results, and each of the two results' own.
    assert!((1..=12).contains(&found["allocations_per_call"].as_u64().unwrap()), "{found}");
    let steps = found["steps"].as_array().unwrap();
    let dense = steps.iter().find(|step| step["source"] == "sequential/dense/MatMul").unwrap();
    assert!(dense["sources"].as_array().unwrap().contains(&json!("sequential/dense/BiasAdd")));
    assert!(dense["share_of_peak"].as_f64().unwrap() > 0.0);

    let trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["name"] == "thread_name").count(), 2);
    assert!(events.iter().any(|event| event["args"]["sources"] == dense["sources"]));
    assert!(events.iter().any(|event| event["args"]["tasks"].as_u64() > Some(0)));
}

#[test]
fn bench_takes_turns() {
    let printed = stdout(tenfold(&["bench", DIGITS, "--turns"]).write_stdin("0\n0.01\n"));
    assert_eq!(printed.lines().filter(|line| line.parse::<f64>().unwrap() > 0.0).count(), 3);
    fails(tenfold(&["bench", DIGITS, "--turns"]).write_stdin("soon\n"), 1, &["'soon'"]);
}

#[test]
fn tune_times_every_choice_and_saves_a_profile() {
    let folder = Folder::new();
    let mut tune = tenfold(&["tune", "--seconds", "0"]);
    let found = figures(tune.env("TENFOLD_CACHE_DIR", folder.path("")));
    assert!(found["profile"].as_str().unwrap().starts_with(&folder.path("")));
    let choices = found["choices"].as_array().unwrap();
    assert!(choices.iter().any(|choice| choice["name"] == "winograd_percent"));
    for choice in choices {
        assert!(choice["ms"][choice["chosen"].as_str().unwrap()].as_f64().unwrap() > 0.0);
    }
    fails(&mut tenfold(&["tune", "--reset"]), 1, &["the cache is off"]);
}
