//! Sparse and ragged tensors in signatures. `make_records.py` makes the models.

use tenfold::{Model, RaggedTensor, SparseTensor, Tensor};

/// Components that TensorFlow 2 has numbered, and ones that have keys.
fn models() -> [Model; 2] {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/records");
    ["composites", "functions"].map(|name| Model::load(format!("{folder}/{name}")).unwrap())
}

fn longs(values: &[i64]) -> Tensor {
    Tensor::from_vec(&[values.len()], values.into()).unwrap()
}

#[test]
fn a_sparse_tensor_goes_in_and_out() {
    let with = |values: [f32; 2]| SparseTensor {
        indices: longs(&[0, 1, 2, 0]).reshape(&[2, 2]).unwrap(),
        values: Tensor::from_vec(&[2], values.into()).unwrap(),
        dense_shape: longs(&[3, 2]),
    };
    for model in models() {
        let (signature, x) = (model.signature("sparse").unwrap(), with([1.0, 2.5]));
        let outputs = signature.run(signature.sparse_input("x", x.clone()).unwrap()).unwrap();
        assert_eq!(outputs.sparse("doubled"), Some(with([2.0, 5.0])));
        assert_eq!((outputs.sparse("sums"), outputs.ragged("doubled")), (None, None));
        let keyed =
            [("x/indices", x.indices), ("x/values", x.values), ("x/dense_shape", x.dense_shape)];
        assert_eq!(
            signature.run(keyed).unwrap()["sums"].as_slice::<f32>().unwrap(),
            [1.0, 0.0, 2.5]
        );
    }
}

#[test]
fn a_ragged_tensor_goes_in_and_out() {
    let with = |values: &[i64]| RaggedTensor {
        flat_values: longs(values),
        row_splits: vec![longs(&[0, 2, 2]), longs(&[0, 1, 3])],
    };
    for model in models() {
        let signature = model.signature("ragged").unwrap();
        let outputs =
            signature.run(signature.ragged_input("x", with(&[1, 2, 3])).unwrap()).unwrap();
        assert_eq!(outputs.ragged("next"), Some(with(&[2, 3, 4])));
        let shallow = signature.ragged_input("x", outputs.ragged("totals").unwrap());
        assert!(shallow.unwrap_err().to_string().contains("has 2 ragged axes, but got 1"));
        assert!(signature.ragged_input("y", with(&[])).is_err());
    }
}
