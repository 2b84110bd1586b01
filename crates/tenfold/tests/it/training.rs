//! Training must follow TensorFlow, whose results `fixtures/make_training.py` has recorded.

use tenfold::{Model, Tensor};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/training");

/// Compares the loss of each step, and some of the weights after the last.
#[track_caller]
pub fn expect_recorded(name: &str, losses: &[f32], summary: &Tensor) {
    let recorded = std::fs::read_to_string(format!("{FIXTURES}/{name}.txt")).unwrap();
    for (line, found) in recorded.lines().zip([losses, summary.as_slice().unwrap()]) {
        let expected: Vec<f32> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        let agree = found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 5e-4);
        assert!(agree && found.len() == expected.len(), "{name}: {found:?} is not {expected:?}");
    }
}

#[test]
fn exported_optimizers_take_tensorflows_steps() {
    for name in ["adagrad", "adam", "looped"] {
        let model = Model::load(format!("{FIXTURES}/{name}")).unwrap();
        let step = |step: i32| model.run([("step", Tensor::from_vec(&[], vec![step]).unwrap())]);
        let steps: Vec<_> = (0..100).map(|at| step(at).unwrap()).collect();
        let losses =
            Vec::from_iter(steps.iter().map(|it| it["loss"].as_slice::<f32>().unwrap()[0]));
        expect_recorded(name, &losses, &steps[99]["summary"]);
    }
}
