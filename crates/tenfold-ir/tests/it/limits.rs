use tenfold_ir::{MAX_DEPTH, Position, ValueMap, passes, verify};

use crate::demo::{fault, parse, print};

fn nest(open: &str, middle: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), middle, &close.repeat(depth)].concat()
}

/// Texts that nest one construct each, `depth` deep or just under.
fn nested_texts(depth: usize) -> Vec<String> {
    let holding = |value: String| format!("\"x.op\"() {{a = {value}}} : () -> ()");
    let deepest_attribute = holding(nest("{a = ", "1", "}", MAX_DEPTH - 2));
    vec![
        nest("\"x.op\"() ({", &deepest_attribute, "}) : () -> ()", depth - 1),
        nest("module {", "", "}", depth),
        nest("func.func @f() {", "", "return }", depth - 1),
        nest("demo.scope {", "", "demo.yield } : () -> ()", depth - 1),
        holding(nest("[", "", "]", depth)),
        holding(nest("tuple<", "", ">", depth - 1)),
        holding(nest("(", "", ") -> ()", depth - 1)),
        holding(nest("tensor<!tf_type.variant<", "f32", ">>", depth / 2 - 1)),
        format!("\"x.op\"() : () -> () loc({})", nest("fused[", "", "]", depth)),
    ]
}

#[test]
fn the_deepest_nesting_fits_a_small_stack() {
    let work = || {
        for text in nested_texts(MAX_DEPTH) {
            let mut module = parse(&text).unwrap();
            assert_eq!(print(&parse(&print(&module)).unwrap()), print(&module));
            let first = module.last_op(module.body()).unwrap();
            let copy = module.clone_op(first, Position::Before(first), &mut ValueMap::default());
            passes::eliminate_common_subexpressions(&mut module);
            module.erase(copy);
            passes::canonicalize(&mut module).unwrap();
            verify(&module).unwrap();
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}

#[test]
fn deeper_nesting_is_refused() {
    for text in [MAX_DEPTH + 2, 100_000].into_iter().flat_map(nested_texts) {
        assert!(fault(&text).ends_with("more than 256 deep"), "{text:.40}");
    }
}

#[test]
fn aliases_cannot_hide_depth_or_size() {
    let chain = |count: usize, body: fn(usize) -> String| {
        let links = (0..count).map(|index| format!("#a{} = {}\n", index + 1, body(index)));
        format!("#a0 = 1\n{}", links.collect::<String>())
    };
    assert!(fault(&chain(300, |last| format!("[#a{last}]"))).ends_with("more than 256 deep"));
    assert!(
        fault(&chain(60, |last| format!("[#a{last}, #a{last}]")))
            .contains("aliases stand for more")
    );
}

#[test]
fn high_ranks_and_huge_constants_are_refused() {
    assert!(parse(&format!("!t = tensor<{}f32>", "1x".repeat(32))).is_ok());
    assert!(fault(&format!("!t = tensor<{}f32>", "1x".repeat(33))).ends_with("limit of 32"));
    assert!(fault("!t = tensor<4294967296x4294967296xf32>").contains("too many elements"));
    assert!(fault("#a = dense<0.0> : tensor<1000000x1000000x1000xf32>").contains("too large"));
}
