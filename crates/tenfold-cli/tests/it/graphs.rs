//! TensorFlow 1 graphs: running, converting and comparing them.

use std::fs;

use serde_json::{Value, json};

use crate::program::{DIGITS, Folder, fails, outputs, stdout, tenfold};

fn node(name: &str, op: &str, inputs: &[&str], attributes: &[(&str, &str)]) -> String {
    let mut text = format!("node {{ name: '{name}' op: '{op}' input: {inputs:?}");
    for (key, value) in attributes {
        text += &format!(" attr {{ key: '{key}' value {{ {value} }} }}");
    }
    text + " }\n"
}

const INT: (&str, &str) = ("T", "type: DT_INT32");

fn constant(name: &str, value: i32, controls: &[&str]) -> String {
    let tensor = format!("tensor {{ dtype: DT_INT32 tensor_shape {{}} int_val: {value} }}");
    node(name, "Const", controls, &[("dtype", "type: DT_INT32"), ("value", &tensor)])
}

fn input() -> String {
    node("x", "Placeholder", &[], &[("dtype", "type: DT_INT32"), ("shape", "shape {}")])
}

/// `while x < 100: x = x * x if x < 10 else x + x`
fn nested() -> String {
    [
        input(),
        node("enter", "Enter", &["x"], &[INT, ("frame_name", "s: 'loop'")]),
        node("now", "Merge", &["enter", "next"], &[INT]),
        constant("hundred", 100, &["^now"]),
        node("less", "Less", &["now", "hundred"], &[INT]),
        node("test", "LoopCond", &["less"], &[]),
        node("step", "Switch", &["now", "test"], &[INT]),
        node("body", "Identity", &["step:1"], &[INT]),
        constant("ten", 10, &["^body"]),
        node("small", "Less", &["body", "ten"], &[INT]),
        node("side", "Switch", &["body", "small"], &[INT]),
        node("square", "Mul", &["side:1", "side:1"], &[INT]),
        node("twice", "AddV2", &["side", "side"], &[INT]),
        node("either", "Merge", &["twice", "square"], &[INT]),
        node("next", "NextIteration", &["either"], &[INT]),
        node("y", "Exit", &["step"], &[INT]),
        "versions { producer: 1000 }".into(),
    ]
    .concat()
}

impl Folder {
    fn convert(&self, model: &str, name: &str, flags: &[&str]) -> String {
        stdout(tenfold(&["convert", model, "-o", &self.path(name)]).args(flags));
        self.path(name)
    }

    /// The one output of a model whose one input is `input`.
    fn run(&self, model: &str, input: &str, x: i32) -> Value {
        let input = format!("{input}={}", self.file("x.json", x.to_string()));
        let all = outputs(&mut tenfold(&["run", model, "--input", &input]));
        all.as_object().unwrap().values().next().unwrap().clone()
    }
}

#[test]
fn a_branch_in_a_loop_runs_in_every_form() {
    let folder = Folder::new();
    let source = folder.file("graph.pbtxt", nested());
    let frames = ["--dialect", "tf_executor"];
    for model in [
        source.clone(),
        folder.convert(&source, "out.pb", &[]),
        folder.convert(&source, "out.pbtxt", &[]),
        folder.convert(&source, "frames.pb", &frames),
        folder.convert(&source, "saved", &[]),
        folder.convert(&source, "frames.mlir", &frames),
        folder.convert(&source, "functions.mlir", &["--dialect", "tf"]),
    ] {
        let input = if model.ends_with(".mlir") { "arg0" } else { "x" };
        // 3, 9, 81, 162
        assert_eq!(folder.run(&model, input, 3), json!(162), "{model}");
        assert_eq!(folder.run(&model, input, 100), json!(100), "{model}");
    }
}

#[test]
fn an_invalid_graph_is_refused_at_its_node() {
    let folder = Folder::new();
    for (from, to, parts) in [
        ("'NextIteration'", "'Identity'", &["cycle with no NextIteration", ", node "][..]),
        (r#"["side", "side"]"#, r#"["side", "sde"]"#, &["no node named 'sde'", "node twice"]),
        (r#"["side", "side"]"#, r#"["^ten", "side"]"#, &["where data belongs", "node twice"]),
        (r#"["twice", "square"]"#, r#"["twice", "ten"]"#, &["each branch", "node either"]),
        (r#"["now", "test"]"#, r#"["now"]"#, &["takes 2 inputs, but got 1", "node step"]),
        ("op: 'Exit'", "opp: 'Exit'", &["no field 'opp'", "graph.pbtxt:16:"]),
    ] {
        let model = folder.file("graph.pbtxt", nested().replace(from, to));
        fails(&mut tenfold(&["run", &model, "--fetch", "y"]), 1, parts);
    }
}

#[test]
fn an_op_that_cannot_run_is_exported_unless_it_is_custom() {
    let folder = Folder::new();
    let graph = |op| folder.file("graph.pbtxt", &(input() + &node("y", op, &["x"], &[INT])));
    let exported = folder.convert(&graph("AsString"), "out.pbtxt", &[]);
    assert!(fs::read_to_string(&exported).unwrap().contains("DT_STRING"));
    fails(
        &mut tenfold(&["convert", &graph("Mystery"), "-o", &exported]),
        1,
        &["tf.Mystery", "node y"],
    );
}

#[test]
fn a_long_chain_of_branches_needs_no_recursion() {
    let mut graph = input() + &constant("zero", 0, &[]) + &node("m0", "Identity", &["x"], &[INT]);
    graph += &node("p", "Less", &["x", "zero"], &[INT]);
    for at in 1..=1000 {
        let (switch, negated) = (format!("s{at}"), format!("n{at}"));
        graph += &node(&switch, "Switch", &[&format!("m{}", at - 1), "p"], &[INT]);
        graph += &node(&negated, "Neg", &[&format!("{switch}:1")], &[INT]);
        graph += &node(&format!("m{at}"), "Merge", &[&switch, &negated], &[INT]);
    }
    let folder = Folder::new();
    let text =
        folder.convert(&folder.file("chain.pbtxt", &graph), "chain.mlir", &["--dialect", "tf"]);
    assert_eq!(fs::read_to_string(text).unwrap().matches("tf.StatelessIf").count(), 1000);
}

#[test]
fn an_exported_saved_model_gives_the_same_values() {
    let folder = Folder::new();
    let run =
        |model| outputs(&mut tenfold(&["run", model, "--inputs", "examples/digits/inputs.npz"]));
    let saved = folder.convert(DIGITS, "saved", &[]);
    assert_eq!(run(&saved), run(DIGITS));
    folder.convert(DIGITS, "saved", &[]);
    folder.file("saved/notes.txt", "mine");
    fails(&mut tenfold(&["convert", DIGITS, "-o", &saved]), 1, &["would remove notes.txt"]);
}

#[test]
fn diff_names_each_difference_and_ignores_order() {
    let folder = Folder::new();
    let weight = |value: &str| {
        let tensor = format!(
            "tensor {{ dtype: DT_FLOAT tensor_shape {{ dim {{ size: 2 }} }} float_val: [1, {value}] }}"
        );
        node("w", "Const", &[], &[("value", &tensor)])
    };
    let a = folder.file(
        "a.pbtxt",
        [input(), weight("2"), node("y", "Neg", &["x", "^w", "^x"], &[])].concat(),
    );
    let y = node("y", "Neg", &["x:0", "^x", "^w"], &[("_class", "i: 1")]);
    let b = folder.file("b.pbtxt", [y, weight("2.001"), input()].concat());
    assert_eq!(stdout(&mut tenfold(&["diff", &a, &b, "--ignore-internal", "--rtol", "0.01"])), "");
    let c = folder.file("c.pbtxt", [weight("3"), node("y", "Abs", &["w"], &[])].concat());
    let printed = tenfold(&["diff", &a, &c]).assert().code(1).get_output().stdout.clone();
    let printed = String::from_utf8(printed).unwrap();
    for line in [
        "node x: only in A",
        "node w: attribute value differs in 1 of 2 elements; element 1 is",
        "node y: the op is Neg in A, but Abs in B",
        "node y: input 0 is x in A, but w in B",
        "node y: control input w (^w) is only in A",
    ] {
        assert!(printed.contains(line), "no {line:?} in:\n{printed}");
    }
    fails(&mut tenfold(&["diff", &a, &b]), 1, &["2 differences"]);
}

#[test]
fn a_saved_model_in_mlir_runs_and_converts_under_its_own_names() {
    let (folder, source) = (Folder::new(), "crates/tenfold-cli/tests/passes/saved_model_bind.mlir");
    assert_eq!(folder.run(source, "x", 2), json!(42));
    assert_eq!(folder.run(&folder.convert(source, "saved", &[]), "x", 2), json!(42));
}

#[test]
fn internal_attributes_are_exported_unless_they_name_what_is_gone() {
    let folder = Folder::new();
    let marks = [INT, ("_mark", "s: 'kept'"), ("_class", "list { s: 'loc:@x' s: 'loc:@gone' }")];
    let graph = folder.file("graph.pbtxt", &(input() + &node("y", "Neg", &["x"], &marks)));
    let export = |dialect| {
        fs::read_to_string(folder.convert(&graph, "out.pbtxt", &["--dialect", dialect])).unwrap()
    };
    let whole = export("tf_executor");
    assert!(
        whole.contains("kept") && whole.contains("loc:@x") && !whole.contains("gone"),
        "{whole}"
    );
    assert!(export("tf").contains("kept"));
}

#[test]
fn optimisers_and_counters_write_through_references() {
    let folder = Folder::new();
    let variable = "tensor<!tf_type.int32ref>";
    let module = format!(
        r#"func.func @main(%x: tensor<i32>) -> tensor<i32> {{
          %r = tf_executor.graph {{
            %v, %c0 = tf_executor.island wraps "tf.VariableV2"() {{shared_name = "v", _value = dense<50> : tensor<i32>}} : () -> {variable}
            %w, %c1 = tf_executor.island wraps "tf.ApplyGradientDescent"(%v, %x, %x) : ({variable}, tensor<i32>, tensor<i32>) -> {variable}
            %n, %c2 = tf_executor.island wraps "tf.CountUpTo"(%w) {{limit = 45}} : ({variable}) -> tensor<i32>
            %y, %c3 = tf_executor.island wraps "tf.AddV2"(%n, %w) : (tensor<i32>, {variable}) -> tensor<i32>
            tf_executor.fetch %y : tensor<i32>
          }}
          return %r : tensor<i32>
        }}"#
    );
    assert_eq!(folder.run(&folder.file("step.mlir", &module), "arg0", 3), json!(41 + 42));
}
