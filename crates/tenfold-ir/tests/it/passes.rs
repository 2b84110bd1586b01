use tenfold_ir::{Module, NewOp, Position, ValueMap, func, passes, rewrite, smallvec, verify};

use crate::demo::{Neg, parse, print, registry};

fn assert_rewrites(pass: &str, before: &str, after: &str) {
    let mut module = parse(before).unwrap();
    (registry().pass(pass).unwrap().run)(&mut module, &Default::default()).unwrap();
    verify(&module).unwrap();
    assert_eq!(print(&module), print(&parse(after).unwrap()));
}

fn main_of(body: &str) -> String {
    format!("func.func @main(%x: f32) -> f32 {{ {body} }}")
}

#[test]
fn cse_merges_equal_ops_and_regions() {
    let scope = "demo.scope { %n = demo.neg %x : f32 demo.yield %n : f32 } : () -> f32";
    assert_rewrites(
        "cse",
        &main_of(&format!("%a = {scope} %b = {scope} %c = demo.add %a, %b : f32 return %c : f32")),
        &main_of(&format!("%a = {scope} %c = demo.add %a, %a : f32 return %c : f32")),
    );
}

#[test]
fn cse_keeps_effects_other_attributes_and_inner_values() {
    let text = main_of(
        "demo.log %x : f32 demo.log %x : f32
         %a = demo.scope { %n = demo.neg %x : f32 demo.yield %n : f32 } : () -> f32
         %b = demo.neg %x : f32 %c = demo.neg %x {tag} : f32 return %b : f32",
    );
    assert_rewrites("cse", &text, &text);
}

#[test]
fn dce_removes_chains_but_not_effects() {
    let effect =
        "demo.scope { demo.log %x : f32 demo.yield } : () -> () %u = \"x.unknown\"() : () -> f32";
    assert_rewrites(
        "dce",
        &main_of(&format!(
            "%a = demo.neg %x : f32 %b = demo.neg %a : f32 {effect} return %x : f32"
        )),
        &main_of(&format!("{effect} return %x : f32")),
    );
}

#[test]
fn canonicalize_applies_rules_until_none_applies() {
    let chain: String = (0..1001).map(|n| format!("%{} = demo.neg %{n} : f32\n", n + 1)).collect();
    assert_rewrites(
        "canonicalize",
        &main_of(&format!("%0 = demo.neg %x : f32 {chain} return %1001 : f32")),
        &main_of("return %x : f32"),
    );
}

#[test]
fn a_rewrite_that_never_ends_is_an_error() {
    let mut module = parse(&main_of("%0 = demo.neg %x : f32 return %0 : f32")).unwrap();
    let root = module.root();
    let result = rewrite::greedily(&mut module, root, |b, op| {
        let Some(again) = NewOp::like(&b.module(), op).filter(|_| b.module().is::<Neg>(op)) else {
            return Ok(None);
        };
        Ok(Some(smallvec![b.build_one(again)?]))
    });
    assert_eq!(result.unwrap_err().message, "rewriting demo.neg does not come to an end");
}

#[test]
fn inline_expands_nested_calls_and_keeps_recursive_ones() {
    let function = |name: &str, op: &str| {
        format!(
            "func.func private @{name}(%x: f32) -> f32 {{ %0 = {op} : (f32) -> f32 return %0 : f32 }}"
        )
    };
    let recursive = function("again", "call @again(%x)");
    let main = |op| {
        main_of(&format!(
            "%0 = {op} : (f32) -> f32 %1 = call @again(%0) : (f32) -> f32 return %1 : f32"
        ))
    };
    assert_rewrites(
        "inline",
        &[
            main("call @a(%x)"),
            function("a", "call @b(%x)"),
            function("b", "demo.neg %x"),
            recursive.clone(),
        ]
        .concat(),
        &[main("demo.neg %x"), recursive].concat(),
    );
}

#[test]
fn inline_refuses_exponential_growth() {
    let link = |n: usize| {
        let call = format!("call @f{}() : () -> ()", n + 1);
        format!("func.func @f{n}() {{ {call} {call} return }}")
    };
    let text = (0..40).map(link).collect::<String>() + "func.func @f40() { return }";
    let error = passes::inline_calls(&mut parse(&text).unwrap()).unwrap_err();
    assert!(error.message.contains("more than 10000000 ops"), "{error}");
}

#[test]
fn symbol_dce_follows_references_in_any_attribute() {
    let kept = "func.func @main() attributes {uses = [{f = @a}, @m::@b]} { return }
        func.func private @a()
        module @m attributes {sym_visibility = \"private\"} {}";
    assert_rewrites("symbol-dce", &format!("{kept} func.func private @unused()"), kept);
}

#[test]
fn a_copy_keeps_blocks_and_forward_uses() {
    let source = parse(&main_of(
        "\"x.jump\"()[^b] : () -> () ^a: return %0 : f32 ^b: %0 = demo.neg %x : f32 \"x.jump\"()[^a] : () -> ()",
    ))
    .unwrap();
    let mut copy = Module::new();
    let main = func::find(&source, "main").unwrap();
    copy.import_op(&source, main.0, Position::End(copy.body()), &mut ValueMap::default());
    verify(&copy).unwrap();
    assert_eq!(print(&copy), print(&source));
}
