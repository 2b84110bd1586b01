use crate::demo::fault;

#[test]
fn functions_agree_with_their_returns_and_calls() {
    for (text, expected) in [
        (
            "func.func @f() -> f32 { return }",
            "func.return has the operand types [], but @f declares [f32]",
        ),
        (
            "func.func @f() { call @g() : () -> () return }",
            "func.call refers to @g, which is not a function of this module",
        ),
        (
            "func.func @f() { %0 = call @f() : () -> i1 return }",
            "func.call has the result types [i1], but @f declares []",
        ),
        ("func.func @f()\nfunc.func @f()", "builtin.module defines the symbol @f twice"),
        ("func.return", "func.return must be directly inside a function"),
    ] {
        assert!(fault(text).ends_with(expected), "{}", fault(text));
    }
}

#[test]
fn ops_stand_where_they_may_and_fit_their_signatures() {
    for (body, expected) in [
        ("demo.log %x : f32", "func.func has a block that does not end in a return"),
        (
            r#""x.loop"() ({ ^a: "x.jump"()[^a] : () -> () }) : () -> () return"#,
            "x.jump may not jump to a region's first block",
        ),
        ("return return", "func.return must be the last op of its block"),
        (
            "%0 = demo.neg %0 : f32 return",
            "demo.neg uses operand #0 where its definition is not visible",
        ),
        (
            "demo.log %0 : f32 demo.scope { %0 = demo.neg %x : f32 demo.yield } : () -> () return",
            "demo.log uses operand #0 where its definition is not visible",
        ),
        ("%0 = demo.add %x : f32 return", "demo.add takes the operands (lhs, rhs), but got 1"),
        (
            "%0 = demo.add %x, %x : (f32, f32) -> i1 return",
            "demo.add gives f32, but its result is declared as i1",
        ),
        ("demo.scope {} : () -> () return", "demo.scope needs one block in each region"),
        ("\"demo.scope\"() : () -> () return", "demo.scope needs the region 'body'"),
    ] {
        let found = fault(&format!("func.func @f(%x: f32) {{ {body} }}"));
        assert!(found.ends_with(expected), "{found}");
    }
}
