use super::{assert_says, files, fixture, floats};
use crate::{DType, ErrorKind, Model, Options, Tensor};

fn signatures() -> Model {
    Model::load(fixture("signatures")).unwrap()
}

#[test]
fn a_signature_describes_itself() {
    let model = signatures();
    let names = Vec::from_iter(model.signatures().iter().map(|signature| signature.name()));
    assert_eq!(names, ["checked", "count", "log", "serving_default"]);
    let x = model.default_signature().unwrap().input("x").unwrap();
    assert_eq!((x.dtype(), x.shape()), (Some(DType::F32), Some(vec![None, Some(2)])));
    assert!(model.signatures().iter().all(|signature| signature.warnings().is_empty()));
    assert_says(
        model.signature("serving").unwrap_err(),
        &["checked, count", "mean 'serving_default'"],
    );
}

#[test]
fn an_input_with_a_default_may_be_left_out() {
    let outputs = signatures().run([("x", floats(&[1, 2], &[1.0, 2.0]))]).unwrap();
    assert_eq!(outputs["y"], floats(&[1, 2], &[2.5, 6.5]));
}

#[test]
fn threads_share_a_model_over_more_shapes_than_it_keeps_plans_for() {
    let model = signatures();
    let call_with_many_shapes = |first: usize| {
        for rows in (0..40).map(|step| (first + step) % 40) {
            let x = floats(&[rows, 2], &[1.0, 1.0].repeat(rows));
            let outputs = model.run([("x", x), ("shift", Tensor::scalar(first as f32))]).unwrap();
            assert_eq!(
                outputs["y"],
                floats(&[rows, 2], &[2.0 + first as f32, 3.0 + first as f32].repeat(rows))
            );
        }
    };
    std::thread::scope(|scope| {
        for first in 0..4 {
            scope.spawn(move || call_with_many_shapes(first));
        }
    });
}

#[test]
fn wrong_inputs_say_what_was_found_and_expected_and_where() {
    let model = signatures();
    let good = floats(&[1, 2], &[0.0; 2]);
    let cases = [
        (vec![("shfit", good.clone())], "no input named 'shfit'", "did you mean 'shift'?"),
        (vec![], "the input 'x' is missing", "expected 'x': float32 [?, 2]"),
        (vec![("x", good.clone()), ("x", good)], "'x' is given twice", ""),
        (
            vec![("x", Tensor::from_vec(&[1, 2], vec![0_i32; 2]).unwrap())],
            "element type",
            "found int32 [1, 2]",
        ),
        (vec![("x", floats(&[2], &[0.0; 2]))], "wrong rank", "give it the shape [1, 2]"),
        (
            vec![("x", floats(&[1, 3], &[0.0; 3]))],
            "size on axis 1",
            "expected float32 [?, 2], but found float32 [1, 3]",
        ),
    ];
    for (inputs, what, detail) in cases {
        let error = model.run(inputs).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert_says(error, &[what, detail, "saved_model.pb, signature serving_default"]);
    }
}

#[test]
fn unsupported_ops_are_listed_together_and_block_only_their_signature() {
    let model = signatures();
    let log = model.signature("log").unwrap();
    let unsupported = log.inspect([]).unwrap().unsupported;
    let counts = Vec::from_iter(unsupported.iter().map(|op| (op.name.as_str(), op.count)));
    assert_eq!(counts, [("tf.HistogramSummary", 2), ("tf.MergeSummary", 1)]);
    let error = log.prepare().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_says(error, &["tf.HistogramSummary, tf.MergeSummary", "node MergeSummary"]);
    model.default_signature().unwrap().prepare().unwrap();
}

#[test]
fn a_failed_assertion_is_an_error_of_that_call_alone() {
    let model = signatures();
    let run = |value| model.signature("checked").unwrap().run([("x", floats(&[1], &[value]))]);
    assert_eq!(run(-1.0).unwrap_err().kind(), ErrorKind::Run);
    assert_says(run(-1.0).unwrap_err(), &["x must be positive"]);
    assert_eq!(run(1.0).unwrap()["output_0"], floats(&[1], &[2.0]));
}

#[test]
fn a_report_counts_for_the_given_shapes() {
    let report = signatures().default_signature().unwrap().inspect([("x", &[5, 2][..])]).unwrap();
    assert_eq!((report.parameters, report.parameter_bytes, report.flops), (2, 8, Some(20)));
    assert_eq!(report.ops["tf.Mul"], 1);
}

#[test]
fn models_load_from_memory() {
    let model = Options::new().load_files(files("sharded")).unwrap();
    let outputs = model.run([("n", Tensor::scalar(0_i32))]).unwrap();
    assert_eq!(outputs["output_0"].as_slice::<i32>().unwrap(), Vec::from_iter(0..300));

    let graph = std::fs::read(fixture("placeholders.pb")).unwrap();
    let model = Options::new().fetches(["strings:0"]).load_bytes(graph).unwrap();
    let words = Tensor::from_strings(&[2], ["a", "bc"]).unwrap();
    assert_eq!(model.run([("strings", &words)]).unwrap()["strings:0"], words);
}

#[test]
fn tags_choose_the_graph_and_fetches_reach_inside_it() {
    let load = |options: Options| options.load(fixture("version_one"));
    assert_says(load(Options::new().tags(["gpu"])).unwrap_err(), &["'gpu'", "'train' and 'serve'"]);
    assert_says(load(Options::new().tags(["train"])).unwrap_err(), &["no signatures"]);
    let unsigned = load(Options::new().tags(["train"]).fetches(["product"])).unwrap();
    let outputs = unsigned.run([("x:0", floats(&[1, 2], &[0.0, 1.0]))]).unwrap();
    assert_eq!(outputs["product"], floats(&[1, 4], &[4.0, 5.0, 6.0, 7.0]));
    let weights = load(Options::new().fetches(["weights/part_0"])).unwrap();
    assert!(weights.default_signature().unwrap().inputs()[0].is_optional());
    let model = load(Options::new().fetches(["product:0", "sum"])).unwrap();
    let outputs = model.run([("x", floats(&[1, 2], &[1.0, 0.0]))]).unwrap();
    assert_eq!(outputs["product:0"], floats(&[1, 4], &[0.0, 1.0, 2.0, 3.0]));
    assert_eq!(outputs["sum"], floats(&[1, 4], &[1.0, 2.0, 3.0, 4.0]));
}

#[test]
fn mlir_functions_are_signatures_with_numbered_inputs_and_outputs() {
    let text = "
        func.func @main(%x: tensor<?x2xf32>) -> (tensor<?x2xf32>, tensor<?x3xf32>) {
          %w = stablehlo.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
          %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
            : (tensor<?x2xf32>, tensor<2x3xf32>) -> tensor<?x3xf32>
          %1 = stablehlo.negate %x : tensor<?x2xf32>
          return %1, %0 : tensor<?x2xf32>, tensor<?x3xf32>
        }";
    let model = Model::from_bytes(text).unwrap();
    let report = model.default_signature().unwrap().inspect([("arg0", &[5, 2][..])]).unwrap();
    assert_eq!((report.parameters, report.flops), (6, Some(5 * 3 * 2 * 2 + 5 * 2)));

    let run = |fetch| {
        Options::new()
            .fetches([fetch])
            .load_bytes(text)?
            .run([("arg0", floats(&[1, 2], &[1.0, 1.0]))])
    };
    let outputs = run("result1").unwrap();
    assert_eq!(Vec::from_iter(outputs.iter()), [("result1", &floats(&[1, 3], &[5.0, 7.0, 9.0]))]);
    assert_says(run("result2").unwrap_err(), &["'result2'", "result0, result1"]);
}
