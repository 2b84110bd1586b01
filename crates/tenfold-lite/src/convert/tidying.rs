//! Removes the ops that compute nothing. TensorFlow Lite has no assertions, so they go too.

use tenfold_ir::{OpKind, Values, func};
use tenfold_tf::term::Term;

use super::node::Node;

/// The operand that an op only hands on.
pub(super) fn passed_on<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    if n.name == "XlaDynamicUpdateSlice" {
        return (n.ty(0).shape().is_static() && n.ty(0) == n.ty(1)).then(|| n.x(1));
    }
    let is_idle = match n.name {
        "Identity" | "StopGradient" | "PreventGradient" | "Snapshot" | "EnsureShape"
        | "CheckNumerics" => true,
        "Cast" => n.ty(0).element() == n.result().element(),
        "Transpose" => n.ints(1)?.into_iter().zip(0..).all(|(from, to)| from == to),
        "Tile" => n.ints(1)?.iter().all(|&multiple| multiple == 1),
        "Pad" | "PadV2" | "MirrorPad" => n.ints(1)?.iter().all(|&edge| edge == 0),
        "Sum" | "Mean" | "Prod" | "Max" | "Min" | "All" | "Any" | "ReverseV2" => {
            n.ints(1)?.is_empty()
        }
        "Slice" | "BroadcastTo" => n.ty(0).shape().is_static() && n.ty(0) == n.result(),
        "StridedSlice" => {
            let is_forward = n.ints(3)?.iter().all(|&step| step > 0);
            is_forward && n.ty(0).shape().is_static() && n.ty(0) == n.result()
        }
        "AddN" => n.operands.len() == 1,
        "ConcatV2" => n.operands.len() == 2,
        "_ShapeBuffer" => !super::control::may_shape_buffer(n),
        _ => false,
    };
    is_idle.then(|| n.x(0))
}

/// As [`passed_on`], for ops with any number of results.
pub(super) fn without_checks(n: &Node) -> Option<Values> {
    match n.name {
        "Assert" | "PrintV2" | "NoOp" => Some(Values::new()),
        "IdentityN" => Some(n.operands.clone()),
        "If" if is_spent(n) => Some(n.results.iter().map(|_| n.operands[0]).collect()),
        _ => None,
    }
}

/// Whether a branch has no use now that the assertions in it are gone.
fn is_spent(n: &Node) -> bool {
    let module = n.b.module();
    let is_pure = |name: &tenfold_ir::Name| {
        let ops = func::find(&module, name).map(|function| module.walk(function.0));
        ops.is_some_and(|ops| ops.iter().all(|&op| module.kind(op) != OpKind::Effectful))
    };
    n.results.iter().all(|&result| module.uses(result).is_empty())
        && module.referenced_symbols(n.op).iter().all(is_pure)
}
