use prost::Message;
use tenfold_ir::{Result, Tensor, Type, func, verify};
use tenfold_tensor::Buffer;

use super::{FLOAT, shape};
use crate::formats::proto::{AttrKind, GraphDef, NodeDef, TensorProto, Versions};
use crate::formats::{Imported, Port, import_graph_def, is_graph_def};

fn node(name: &str, op: &str, inputs: &[&str]) -> NodeDef {
    NodeDef::new(name, op, inputs.iter().map(|&input| input.into()))
}

fn placeholder(name: &str, dims: &[i64]) -> NodeDef {
    node(name, "Placeholder", &[])
        .with("dtype", AttrKind::Type(FLOAT))
        .with("shape", AttrKind::Shape(shape(dims)))
}

fn scalar(name: &str, value: f32) -> NodeDef {
    let value = TensorProto { dtype: FLOAT, floats: vec![value], ..TensorProto::default() };
    node(name, "Const", &[])
        .with("dtype", AttrKind::Type(FLOAT))
        .with("value", AttrKind::Tensor(value.into()))
}

fn import_with(
    nodes: Vec<NodeDef>,
    producer: i32,
    feeds: &[&str],
    fetches: &[&str],
) -> Result<Imported> {
    let bytes =
        GraphDef { nodes, library: None, versions: Some(Versions { producer }) }.encode_to_vec();
    assert!(is_graph_def(&bytes));
    let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect::<Vec<String>>();
    import_graph_def("g.pb".into(), Buffer::new(bytes), &owned(feeds), &owned(fetches))
}

fn import(nodes: Vec<NodeDef>) -> Result<Imported> {
    import_with(nodes, 2000, &[], &[])
}

fn run(Imported { mut module, function, .. }: Imported, input: &[f32]) -> Result<Vec<f32>> {
    crate::passes::prepare(&mut module)?;
    verify(&module)?;
    let input = Tensor::vector(input.into());
    let module = crate::specialize(&module, function, &[Type::of(&input)])?;
    let results =
        tenfold_hlo::interpreter::run(&module, func::find(&module, "main").unwrap(), &[input])?;
    Ok(results[0].as_slice()?.into())
}

fn names(ports: &[Port]) -> Vec<&str> {
    ports.iter().map(|port| port.name.as_str()).collect()
}

#[test]
fn a_long_chain_in_reverse_order_runs() {
    const LENGTH: usize = 100_000;
    let link = |at: usize| node(&format!("n{at}"), "Neg", &[&format!("n{}", at - 1)]);
    let nodes = (1..=LENGTH).rev().map(link).chain([placeholder("n0", &[-1])]).collect();
    assert_eq!(run(import(nodes).unwrap(), &[3.0]).unwrap(), [3.0]);
}

#[test]
fn outputs_are_the_unused_nodes_and_inputs_are_what_they_need() {
    let split = node("halves", "Unpack", &["x"]).with("num", AttrKind::Int(2));
    let nodes =
        vec![placeholder("spare", &[]), scalar("leftover", 1.0), placeholder("x", &[2]), split];
    let imported = import(nodes).unwrap();
    assert_eq!(names(&imported.inputs), ["x"]);
    assert_eq!(names(&imported.outputs), ["halves", "halves:1"]);
}

#[test]
fn feeding_a_tensor_cuts_off_what_computes_it() {
    let decoded = node("decoded", "Mystery", &["x"]).with("T", AttrKind::Type(FLOAT));
    let nodes = vec![
        placeholder("x", &[]),
        decoded,
        node("y", "Neg", &["decoded"]),
        node("z", "Abs", &["y"]),
    ];
    let imported = import_with(nodes, 2000, &["decoded:0"], &["y:0"]).unwrap();
    assert_eq!(
        (names(&imported.inputs), names(&imported.outputs)),
        (vec!["decoded:0"], vec!["y:0"])
    );
    assert_eq!(run(imported, &[1.0, -2.0]).unwrap(), [-1.0, 2.0]);
}

#[test]
fn an_assertion_behind_control_edges_runs() {
    let nodes = || {
        vec![
            placeholder("x", &[1]),
            scalar("zero", 0.0),
            node("first", "Squeeze", &["x"]),
            node("positive", "Greater", &["first", "zero"]),
            node("check", "Assert", &["positive", "first"]),
            node("checks", "NoOp", &["^check", "^x"]),
            node("y", "Identity", &["x", "^checks"]),
        ]
    };
    assert_eq!(run(import(nodes()).unwrap(), &[2.0]).unwrap(), [2.0]);
    let error = run(import(nodes()).unwrap(), &[-2.0]).unwrap_err();
    assert_eq!(error.location.to_string(), "g.pb, node check");
}

#[test]
fn omitted_attributes_have_defaults_and_unknown_ones_warn_once() {
    let leaky = |name, input| {
        let known = node(name, "LeakyRelu", &[input]).with("T", AttrKind::Type(FLOAT));
        known.with("_class", AttrKind::Int(1)).with("novelty", AttrKind::Bool(true))
    };
    let imported = import(vec![placeholder("x", &[-1]), leaky("a", "x"), leaky("b", "a")]).unwrap();
    assert_eq!(
        Vec::from_iter(imported.warnings.iter().map(ToString::to_string)),
        ["tf.LeakyRelu has the unknown attribute 'novelty', which is ignored\n  --> g.pb, node a"]
    );
    assert_eq!(run(imported, &[-100.0]).unwrap(), [-4.0]);
}

#[test]
fn unknown_ops_are_all_imported_even_in_a_loop() {
    let nodes = vec![
        placeholder("x", &[]),
        node("merge", "Merge", &["x", "next"]),
        node("pair", "Mystery", &["merge"]),
        node("next", "NextIteration", &["pair:1"]).with("T", AttrKind::Type(FLOAT)),
        node("y", "Relu", &["pair"]),
    ];
    let Imported { module, function, .. } = import(nodes).unwrap();
    let unknown = module.walk(function.0).into_iter().filter(|&op| module.def(op).is_none());
    assert_eq!(Vec::from_iter(unknown.map(|op| module.name(op))), ["tf.Mystery"]);
}

#[test]
fn old_graphs_write_an_unknown_shape_as_a_scalar() {
    let input_type = |producer| {
        let nodes = vec![placeholder("x", &[]), node("y", "Neg", &["x"])];
        import_with(nodes, producer, &[], &[]).unwrap().inputs[0].ty.to_string()
    };
    assert_eq!([input_type(21), input_type(22)], ["tensor<*xf32>", "tensor<f32>"]);
}

#[test]
fn malformed_graphs_say_what_and_where() {
    let cases = [
        (
            vec![node("y", "Neg", &["inputt"])],
            "no node named 'inputt'\n  --> g.pb, node y\n  help: did you mean 'input'?",
        ),
        (vec![node("y", "Neg", &["input:1"])], "node 'input' has no output 1\n  --> g.pb, node y"),
        (
            vec![node("y", "Neg", &["a"]), node("a", "Neg", &["b"]), node("b", "Neg", &["a"])],
            "cycle",
        ),
        (vec![node("input", "Neg", &["input"])], "two nodes are named 'input'"),
        (
            vec![node("y", "AddV2", &["input"])],
            "takes the operands (x, y), but got 1\n  --> g.pb, node y",
        ),
        (
            vec![node("v", "VariableV2", &[]), node("y", "Neg", &["v"])],
            "the variable 'v' has no saved value",
        ),
        (
            vec![node("y", "PartitionedCall", &[]).with("f", AttrKind::Placeholder("f".into()))],
            "attribute 'f'",
        ),
    ];
    for (nodes, expected) in cases {
        let message =
            import([vec![placeholder("input", &[])], nodes].concat()).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
