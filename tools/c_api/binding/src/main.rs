//! Runs two SavedModels, and then trains a line, saves it and loads it again.

use std::error::Error;

use tensorflow::train::{AdadeltaOptimizer, MinimizeOptions, Optimizer};
use tensorflow::{
    DataType, Graph, Operation, SavedModelBuilder, SavedModelBundle, Scope, Session,
    SessionOptions, SessionRunArgs, Tensor, TensorInfo, TensorType, Variable, ops,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn load(path: &str) -> Result<(Graph, SavedModelBundle)> {
    let mut graph = Graph::new();
    let bundle = SavedModelBundle::load(&SessionOptions::new(), ["serve"], &mut graph, path)?;
    Ok((graph, bundle))
}

fn call<In: TensorType, Out: TensorType>(
    path: &str,
    [signature, input, output]: [&str; 3],
    value: &Tensor<In>,
) -> Result<Vec<Out>> {
    let (graph, bundle) = load(path)?;
    let signature = bundle.meta_graph_def().get_signature(signature)?;
    let (input, output) = (signature.get_input(input)?, signature.get_output(output)?);
    let find = |info: &TensorInfo| graph.operation_by_name_required(&info.name().name);
    let mut run = SessionRunArgs::new();
    run.add_feed(&find(input)?, input.name().index, value);
    let token = run.request_fetch(&find(output)?, output.name().index);
    bundle.session.run(&mut run)?;
    Ok(run.fetch::<Out>(token)?.to_vec())
}

fn fetch(session: &Session, operation: &Operation) -> Result<f32> {
    let mut run = SessionRunArgs::new();
    let token = run.request_fetch(operation, 0);
    session.run(&mut run)?;
    Ok(run.fetch::<f32>(token)?[0])
}

/// Learns that 3 is the slope which takes 2 to 6.
fn train_and_save(path: &str) -> Result<()> {
    let scope = &mut Scope::new_root_scope();
    let slope = Variable::builder().const_initial_value(0.0_f32).data_type(DataType::Float);
    let slope = slope.build(&mut scope.with_op_name("slope"))?;
    let product = ops::mul(slope.output().clone(), ops::constant(2.0_f32, scope)?, scope)?;
    let loss = ops::square(ops::sub(product, ops::constant(6.0_f32, scope)?, scope)?, scope)?;
    let mut optimizer = AdadeltaOptimizer::new();
    optimizer.set_learning_rate(ops::constant(1.0_f32, scope)?);
    optimizer.set_epsilon(ops::constant(1e-3_f32, scope)?);
    let mut variables = vec![slope];
    let options = MinimizeOptions::default().with_variables(&variables);
    let (slots, step) = optimizer.minimize(scope, loss.into(), options)?;
    variables.extend(slots);
    let mut builder = SavedModelBuilder::new();
    builder.add_collection("train", &variables).add_tag("serve");
    let saver = builder.inject(scope)?;

    let session = Session::new(&SessionOptions::new(), &scope.graph())?;
    let steps = std::iter::repeat_n(&step, 200);
    for target in variables.iter().map(Variable::initializer).chain(steps) {
        let mut run = SessionRunArgs::new();
        run.add_target(target);
        session.run(&mut run)?;
    }
    Ok(saver.save(&session, &scope.graph(), path)?)
}

fn main() -> Result<()> {
    let stroke = (0..28 * 28).map(|at| if (13..16).contains(&(at % 28)) { 255.0_f32 } else { 0.0 });
    let image = Tensor::new(&[1, 28, 28, 1]).with_values(&Vec::from_iter(stroke))?;
    let names = ["serving_default", "image", "digit"];
    assert_eq!(call::<f32, i64>("examples/digits/saved_model", names, &image)?, [1]);

    let words = Tensor::new(&[3]).with_values(&["cat", "dog", "emu"].map(String::from))?;
    let (path, names) = ("crates/tenfold/tests/fixtures/text/tables", ["look_up", "words", "ids"]);
    assert_eq!(call::<String, i64>(path, names, &words)?, [0, 1, 5]);

    let folder = std::env::temp_dir().join(format!("tenfold-binding-{}", std::process::id()));
    let path = folder.to_string_lossy();
    train_and_save(&path)?;
    let (graph, bundle) = load(&path)?;
    let slope = fetch(&bundle.session, &graph.operation_by_name_required("slope")?)?;
    std::fs::remove_dir_all(&folder)?;
    assert!((slope - 3.0).abs() < 0.05, "the slope is {slope}");
    println!("the tensorflow crate: two SavedModels run, and one is trained, saved and loaded");
    Ok(())
}
