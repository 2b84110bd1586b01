//! A model of TensorFlow 1 whose calls share state. `fixtures/sessions/make.py` asserts that
//! TensorFlow gives the values that these tests expect.

use tenfold::{Model, Result, Tensor};

fn model() -> Model {
    Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/sessions/model")).unwrap()
}

fn call(model: &Model, signature: &str, x: Tensor) -> Result<Tensor> {
    Ok(model.signature(signature)?.run([("x", x)])?.get("y").unwrap().clone())
}

fn row() -> Tensor {
    Tensor::from_vec(&[1, 2], vec![1_f32, 2.0]).unwrap()
}

#[test]
fn a_kept_tensor_lasts_until_it_is_deleted() {
    let model = model();
    let handle = call(&model, "keep", row()).unwrap();
    let kept = call(&model, "fetch", handle.clone()).unwrap();
    assert_eq!(kept.as_slice::<f32>().unwrap(), [2.0, 4.0]);
    call(&model, "delete", handle.clone()).unwrap();
    for signature in ["fetch", "delete"] {
        let error = call(&model, signature, handle.clone()).unwrap_err().to_string();
        assert!(error.contains("does not exist"), "{error}");
    }
}

#[test]
fn batches_loops_and_critical_sections_reach_variables() {
    let model = model();
    let calls = [
        ("batched", [3.0, 8.0]),
        ("counted", [10.0, 14.0]),
        ("locked", [4.0, 6.0]),
        ("locked", [5.0, 8.0]),
        ("batched", [5.0, 16.0]),
        ("selected", [8.0, 10.0]),
    ];
    for (signature, expected) in calls {
        let y = call(&model, signature, row()).unwrap();
        assert_eq!(y.as_slice::<f32>().unwrap(), expected, "{signature}");
    }
}
