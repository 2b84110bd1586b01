//! `tenfold ops`, and the reasons for ops that are left out.

use serde_json::Value;

use crate::program::{fails, stdout, tenfold};

#[test]
fn ops_are_listed_by_family() {
    let listed = stdout(&mut tenfold(&["ops"]));
    assert!(listed.contains("\ndistinct\n  host      ListDiff Unique "), "{listed}");
    let all: Value = serde_json::from_str(&stdout(&mut tenfold(&["ops", "--json"]))).unwrap();
    let runs = |name: &str| {
        &all["ops"].as_array().unwrap().iter().find(|op| op["name"] == name).unwrap()["runs"]
    };
    assert_eq!([runs("Conv2D"), runs("Unique"), runs("Switch")], ["compiled", "host", "rewritten"]);
    assert_eq!(all["excluded"][0]["family"], "tf.data");
}

#[test]
fn an_op_shows_its_signature() {
    let shown = stdout(&mut tenfold(&["ops", "tf.matmul"]));
    for line in [
        "MatMul (matmul, compiled)",
        "b: a tensor of the type of a",
        "transpose_a = false",
        "output     product",
    ] {
        assert!(shown.contains(line), "no {line:?} in:\n{shown}");
    }
    fails(&mut tenfold(&["ops", "SegmentS"]), 1, &["SparseSegmentSum"]);
}

#[test]
fn an_op_that_is_left_out_comes_with_its_reason() {
    fails(&mut tenfold(&["ops", "FIFOQueueV2"]), 1, &["queue and reader ops", "feed the tensors"]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.pbtxt");
    std::fs::write(&path, r#"node { name: "next" op: "IteratorGetNext" }"#).unwrap();
    fails(
        tenfold(&["run", "--fetch", "next"]).arg(&path),
        1,
        &["tf.IteratorGetNext", "tf.data ops", "signature"],
    );
}
