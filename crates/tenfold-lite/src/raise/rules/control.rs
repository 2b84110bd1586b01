//! Calls, branches, loops, variables and tables.

use tenfold_ir::{Name, NewOp, OpKind, Shape, Symbol, TypeKind, Values};
use tenfold_tf::ops::{IfRegion, Yield};

use super::prelude::*;
use crate::raise::variables;

pub(super) const RULES: Rules = &[
    ("call", Many(|n| call(n, "callee"))),
    ("stablehlo_composite", Many(|n| call(n, "decomposition"))),
    ("if", Many(branch)),
    ("stablehlo_case", Many(case)),
    ("while stablehlo_while", Many(repeat)),
    ("call_once", Many(call_once)),
    ("var_handle", One(|n| n.raiser.variables.handle(n.b, n.source(), n.op))),
    ("read_variable", Same("ReadVariableOp", &[])),
    (
        "assign_variable",
        Many(|n| match n.raiser.variables.settled.contains(&n.op) {
            true => Ok(vec![]),
            false => n.tf("AssignVariableOp", &n.rest(0), attributes!()),
        }),
    ),
    ("hashtable", Many(table)),
    (
        "hashtable_find",
        Many(|n| {
            n.tf("LookupTableFindV2", &[n.x(0), n.x(1), n.x(2).flatten().column(0)], attributes!())
        }),
    ),
    ("hashtable_import", Same("LookupTableImportV2", &[])),
    (
        "hashtable_size",
        One(|n| Ok(only(n.tf("LookupTableSizeV2", &[n.x(0)], attributes!()))?.flatten())),
    ),
];

fn callee(n: &Node, symbol: &Symbol, arguments: &[Term]) -> Result<Symbol> {
    n.raiser.callee(symbol, &Vec::from_iter(arguments.iter().map(|argument| argument.ty())))
}

fn call<'b>(n: &Node<'b>, option: &str) -> Result<Vec<Term<'b>>> {
    let arguments = n.rest(0);
    n.tf(
        "StatefulPartitionedCall",
        &arguments,
        attributes!(f = callee(n, &n.attr(option)?, &arguments)?),
    )
}

fn branch<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let arguments = n.rest(1);
    let [then_branch, else_branch] =
        ["then_branch", "else_branch"].map(|name| callee(n, &n.attr(name)?, &arguments));
    let branches = attributes!(then_branch = then_branch?, else_branch = else_branch?);
    n.tf("If", &[&[n.x(0).scalar()], &arguments[..]].concat(), branches)
}

fn case<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let (arguments, branches) = (n.rest(1), n.attr::<List<Symbol>>("branches")?);
    let branches =
        branches.iter().map(|branch| callee(n, branch, &arguments)).collect::<Result<_>>()?;
    n.tf(
        "Case",
        &[&[n.x(0).scalar()], &arguments[..]].concat(),
        attributes!(branches = List(branches)),
    )
}

fn repeat<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let arguments = n.rest(0);
    let (test, body) =
        (callee(n, &n.attr("cond")?, &arguments)?, callee(n, &n.attr("body")?, &arguments)?);
    n.raiser.tests.borrow_mut().insert(test.0.clone());
    n.tf("While", &arguments, attributes!(cond = test, body = body))
}

/// A variable of its own tells whether the function has run, unless it only gives first values.
fn call_once<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let (source, b, symbol) = (n.source(), n.b, n.attr::<Symbol>("session_init_function")?);
    let acts = |op| {
        source.kind(op) == OpKind::Effectful
            && !source.is::<ops::VarHandle>(op)
            && !n.raiser.variables.settled.contains(&op)
    };
    if !source.walk(n.raiser.resolve(&symbol)?.0).into_iter().any(acts) {
        return Ok(vec![]);
    }
    let (name, ty) = (format!("{} has run", symbol.0), Type::ranked(&[], DType::Bool));
    let has_run = variables::variable(b, name.into(), ty.clone(), Tensor::scalar(false).into())?;
    let skip = b.region::<Yield>(&[], |_| Ok(Values::new()))?;
    let run = b.region::<Yield>(&[], |_| {
        n.tf("StatefulPartitionedCall", &[], attributes!(f = callee(n, &symbol, &[])?))?;
        has_run.assign(b.literal(Tensor::scalar(true)));
        Ok(Values::new())
    })?;
    let choice =
        NewOp::new::<IfRegion>(&[has_run.read(&ty).finish()?]).attribute("is_stateless", false);
    b.build(choice.region(skip).region(run))?;
    Ok(vec![])
}

fn table<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let name = Name::from(format!("table_{}", n.attr::<i32>("table_id")?));
    let handle = Type::tensor(Shape::SCALAR, Type::new(TypeKind::Resource(vec![])));
    let options = n.same(&["key_dtype", "value_dtype"])?.with("shared_name", name);
    n.tf_giving("HashTableV2", &[], options, vec![handle])
}
