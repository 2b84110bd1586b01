//! `Model::trainer`. `fixtures/make_training.py` has recorded the steps of Keras's optimisers.

use tenfold::{ErrorKind, Loss, Model, Optimizer, Tensor, Trainer, Training};

use crate::training::{FIXTURES, expect_recorded};

fn plain() -> Model {
    Model::load(format!("{FIXTURES}/plain")).unwrap()
}

fn usual() -> Training {
    Training::new(Loss::SparseCategoricalCrossentropy).learning_rate(0.05)
}

fn tokens(step: i32) -> Vec<i32> {
    (0..24).map(|at| (at * (step + 1) + at * at / 5) % 12).collect()
}

fn batch(step: i32) -> [(&'static str, Tensor); 2] {
    let labels = tokens(step).chunks(4).map(|row| i64::from(row[0] % 3)).collect();
    [
        ("tokens", Tensor::from_vec(&[6, 4], tokens(step)).unwrap()),
        ("label", Tensor::from_vec(&[6], labels).unwrap()),
    ]
}

fn losses(trainer: &mut Trainer, steps: std::ops::Range<i32>) -> Vec<f32> {
    steps.map(|step| trainer.step(batch(step)).unwrap().loss as f32).collect()
}

#[test]
fn each_optimizer_takes_the_steps_of_keras_and_saves_all_signatures() {
    for (name, optimizer) in [
        ("sgd", Optimizer::Sgd { momentum: 0.0 }),
        ("momentum", Optimizer::Sgd { momentum: 0.5 }),
        ("adagrad", Optimizer::Adagrad),
        ("adam", Optimizer::Adam),
    ] {
        let mut trainer = plain().trainer(&usual().optimizer(optimizer)).unwrap();
        let (losses, folder) = (losses(&mut trainer, 0..20), tempfile::tempdir().unwrap());
        trainer.save(folder.path()).unwrap();
        let saved = Model::load(folder.path()).unwrap();
        let summary = saved.signature("summary").unwrap().run([] as [(&str, Tensor); 0]).unwrap();
        expect_recorded(&format!("plain_{name}"), &losses, &summary["summary"]);
    }
}

#[test]
fn the_losses_are_their_formulas() {
    let [inputs, _] = batch(0);
    let outputs = plain().run([inputs.clone()]).unwrap();
    let scores = outputs["scores"].as_slice::<f32>().unwrap();
    let labels = Vec::from_iter((0..18).map(|at| [0.0_f32, 2.0, 0.25][at % 4 % 3]));
    let weights = [1.0_f32, 0.0, 2.0, 0.5, 1.0, 3.0];
    type Formula = fn(f32, f32) -> f32;
    let formulas: [(_, Formula); 5] = [
        ("categorical_crossentropy", |p, y| -3.0 * y * p.ln()),
        ("binary_crossentropy", |p, y| -y * p.ln() - (1.0 - y) * (1.0 - p).ln()),
        ("mse", |p, y| (p - y).powi(2)),
        ("mae", |p, y| (p - y).abs()),
        ("huber", |p, y| if y - p > 1.0 { y - p - 0.5 } else { (p - y).powi(2) / 2.0 }),
    ];
    for (name, formula) in formulas {
        let trainer = plain().trainer(&Training::new(Loss::named(name))).unwrap();
        let label = ("label", Tensor::from_vec(&[6, 3], labels.clone()).unwrap());
        let weight = ("sample_weight", Tensor::from_vec(&[6], weights.to_vec()).unwrap());
        let found = trainer.evaluate([inputs.clone(), label, weight]).unwrap().loss as f32;
        let each = (0..18).map(|at| formula(scores[at], labels[at]) * weights[at / 3] / 18.0);
        let expected: f32 = each.sum();
        assert!((found - expected).abs() < 1e-5, "{name}: {found} is not {expected}");
    }
    let own = plain().trainer(&Training::new(Loss::named("scores"))).unwrap();
    assert!((own.evaluate([inputs]).unwrap().loss - 1.0 / 3.0).abs() < 1e-6);
}

#[test]
fn only_the_chosen_variables_learn() {
    let trained = |training| plain().trainer(&training).map(|it| it.trained_variables().join(" "));
    assert_eq!(trained(usual()).unwrap(), "filter kernel scale table");
    assert_eq!(trained(usual().variables(["*l*"]).freeze(["*le"])).unwrap(), "filter kernel");
    assert_eq!(trained(usual().variables(["mean"])).unwrap(), "mean");
    for (training, message) in [
        (usual().variables(["kernal"]), "did you mean 'kernel'"),
        (usual().variables(["me*"]), "no variable is left"),
        (usual().learning_rate(f64::NAN), "the learning rate must be"),
        (Training::new(Loss::named("hubber")), "did you mean 'huber'"),
    ] {
        let error = trained(training).unwrap_err();
        assert!(error.kind() == ErrorKind::Input && error.to_string().contains(message), "{error}");
    }
}

#[test]
fn clipping_and_decay_set_the_length_of_a_step() {
    let flat = |trainer: &Trainer| -> Vec<f32> {
        let variables = trainer.variables().unwrap();
        variables.iter().flat_map(|(_, it)| it.as_slice::<f32>().unwrap().to_vec()).collect()
    };
    for decay in [0.0, 0.25] {
        let training = usual().optimizer(Optimizer::Sgd { momentum: 0.0 }).learning_rate(2.0);
        let mut trainer = plain().trainer(&training.clip_norm(0.01).weight_decay(decay)).unwrap();
        let before = flat(&trainer);
        trainer.step(batch(0)).unwrap();
        let moved = |(old, new): (f32, f32)| (new - old * (1.0 - 2.0 * decay as f32)).powi(2);
        let length = before.into_iter().zip(flat(&trainer)).map(moved).sum::<f32>().sqrt();
        assert!((length - 0.02).abs() < 1e-5, "{length}");
    }
}

#[test]
fn a_checkpoint_goes_on_with_the_same_steps() {
    let folder = tempfile::tempdir().unwrap();
    let (path, model) = (folder.path().join("state.npz"), plain());
    let (mut first, mut second) =
        (model.trainer(&usual()).unwrap(), model.trainer(&usual()).unwrap());
    losses(&mut first, 0..3);
    first.save_checkpoint(&path).unwrap();
    second.restore_checkpoint(&path).unwrap();
    assert_eq!(losses(&mut first, 3..6), losses(&mut second, 3..6));
    assert_eq!((second.steps(), second.variables()), (6, first.variables()));
    for other in [usual().optimizer(Optimizer::Adagrad), usual().freeze(["table"])] {
        let error = model.trainer(&other).unwrap().restore_checkpoint(&path).unwrap_err();
        assert!(error.to_string().contains("that it was made with"), "{error}");
    }
}

#[test]
fn a_loss_that_is_nan_stops_its_step_and_changes_nothing() {
    let mut trainer = plain().trainer(&usual().optimizer(Optimizer::Adagrad)).unwrap();
    losses(&mut trainer, 0..2);
    let (before, weight) = (trainer.variables(), Tensor::from_vec(&[1], vec![f32::NAN]).unwrap());
    let error = trainer.step(batch(2).into_iter().chain([("sample_weight", weight)])).unwrap_err();
    let text = error.to_string().to_lowercase();
    assert!(text.contains("the loss is nan") && text.contains("in step 3"), "{error}");
    assert_eq!((trainer.steps(), trainer.variables()), (2, before));
}

#[test]
fn training_from_scratch_starts_each_variable_by_its_use() {
    let fresh = |seed| plain().trainer(&usual().from_scratch(seed)).unwrap().variables().unwrap();
    assert_ne!(fresh(1), fresh(2));
    for ((name, value), limit) in fresh(1).iter().zip([6.0 / 21.0, 6.0 / 11.0, 1.0, 0.0025_f32]) {
        let most = value.as_slice::<f32>().unwrap().iter().fold(0.0, |most, x| x.abs().max(most));
        assert!((0.8..=1.0).contains(&(most / limit.sqrt())), "{name}: {value}");
    }
}
