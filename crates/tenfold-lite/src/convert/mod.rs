//! Converts prepared `tf` ops to `tfl` ops, in place, so that unknown sizes stay unknown.
//!
//! | step | where |
//! |---|---|
//! | `tf` ops become fewer and simpler `tf` ops | `tidying`, `folding`, `sizes`, `formulas`, `einsum`, `windows` |
//! | groups of ops become one builtin | `activations` |
//! | each other op becomes its builtin | `builtins`, `products`, `control` |
//! | biases and activations join the op before them | `fusion` |

mod activations;
mod assembly;
mod builtins;
mod control;
mod einsum;
mod folding;
mod formulas;
mod fusion;
mod node;
mod products;
mod sizes;
mod tidying;
mod windows;

pub use assembly::{Source, convert};
use rustc_hash::FxHashMap;
use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::{
    canonicalize, eliminate_common_subexpressions, eliminate_dead_code, eliminate_dead_symbols,
    inline_calls,
};
use tenfold_ir::rewrite::greedily;
use tenfold_ir::{Error, Module, NewOp, Op, Result, Type, Values, error};
use tenfold_tf::passes::{fold_batch_norms, infer_shapes};
use tenfold_tf::state::{Lists, decompose_tensor_lists};
use tenfold_tf::term::Term;

use self::node::Node;
use crate::ops;

/// Each round carries shapes through one more loop. Stopping early only leaves them vaguer.
const MOST_ROUNDS: usize = 16;

/// Gives what replaces an op's only result, if the rule applies.
type Rule = for<'b> fn(&Node<'b>) -> Option<Term<'b>>;

const SIMPLIFICATIONS: &[Rule] = &[
    tidying::passed_on,
    sizes::known_numbers,
    sizes::product_without_reshapes,
    sizes::simpler_reshape,
    sizes::reduction_with_axes,
    formulas::expand,
    einsum::expand,
    windows::dilated,
    windows::without_explicit_padding,
    windows::with_same_padding,
    windows::before_squeeze,
];

/// Converts `function`, for arguments of these types, and the functions that it uses. Gives an
/// error for each op that is left.
fn convert_in_place(module: &mut Module, function: Function, types: &[Type]) -> Result<Vec<Error>> {
    let others: Vec<Function> = func::all(module).filter(|&other| other != function).collect();
    others.into_iter().for_each(|other| other.make_private(module));
    module.attributes_mut(function.0).remove("sym_visibility");
    eliminate_dead_symbols(module);
    let body = function.body(module).ok_or_else(|| error!("the function has no body"))?;
    for (argument, ty) in module.arguments(body).to_vec().into_iter().zip(types) {
        module.set_type(argument, ty.clone());
    }
    function.update_type(module);
    let mut with_buffers = module.clone();
    // Lists that cannot be tensors stay, and are reported with the other ops.
    let uneven = ["tf.TensorListConcat", "tf.TensorListConcatV2", "tf.TensorListSplit"];
    let is_even = module.walk(module.root()).iter().all(|&op| !uneven.contains(&module.name(op)));
    if is_even && decompose_tensor_lists(&mut with_buffers, Lists::All).is_ok() {
        *module = with_buffers;
    }
    simplify(module)?;
    fold_batch_norms(module)?;
    rewrite(module, |n| formulas::batch_norm(n).or_else(|| n.apply(&[windows::channels_last])))?;
    simplify(module)?;
    rewrite(module, activations::recognize)?;
    let mut reasons = FxHashMap::default();
    rewrite(module, |n| {
        let built = folding::fold(n).map_or_else(|| builtins::convert(n), Ok);
        built.map_err(|reason| reasons.insert(n.op, reason)).ok()
    })?;
    convert_constants(module)?;
    fusion::fuse(module)?;
    eliminate_common_subexpressions(module);
    eliminate_dead_code(module);
    eliminate_dead_symbols(module);
    update_types(module);
    Ok(refusals(module, reasons))
}

fn simplify(module: &mut Module) -> Result<()> {
    for _ in 0..MOST_ROUNDS {
        infer_shapes(module)?;
        canonicalize(module)?;
        inline_calls(module)?;
        eliminate_common_subexpressions(module);
        eliminate_dead_symbols(module);
        let mut has_changed = false;
        rewrite(module, |n| {
            has_changed |= sizes::refine(n) | control::shape_buffers(n);
            let values = tidying::without_checks(n)
                .or_else(|| folding::fold(n))
                .or_else(|| control::buffer_sizes(n))
                .or_else(|| n.apply(SIMPLIFICATIONS));
            has_changed |= values.is_some();
            values
        })?;
        update_types(module);
        if !has_changed {
            break;
        }
    }
    Ok(())
}

/// Applies `rule` to the `tf` ops, other than constants, until it applies to none.
fn rewrite(module: &mut Module, mut rule: impl FnMut(&Node) -> Option<Values>) -> Result<()> {
    let root = module.root();
    greedily(module, root, |b, op| {
        let node = Node::new(b, op).filter(|n| !n.name.contains('.') && n.name != "Const");
        let values = node.and_then(|n| rule(&n));
        // A rule whose ops cannot be built does not apply.
        Ok(b.check().ok().and(values))
    })
}

fn convert_constants(module: &mut Module) -> Result<()> {
    let root = module.root();
    greedily(module, root, |b, op| {
        let node = Node::new(b, op).filter(|n| n.name == "Const");
        let Some(value) = node.and_then(|n| b.constant(n.results[0])) else { return Ok(None) };
        let constant = NewOp::new::<ops::PseudoConst>(&[]).result(value.ty().clone());
        b.build(constant.attribute("value", value)).map(Some)
    })
}

fn update_types(module: &mut Module) {
    let functions: Vec<Function> = func::all(module).collect();
    functions.into_iter().for_each(|function| function.update_type(module));
}

fn refusals(module: &Module, mut reasons: FxHashMap<Op, Error>) -> Vec<Error> {
    let ops = func::all(module).flat_map(|function| module.walk(function.0).into_iter().skip(1));
    let is_left = |&op: &Op| !module.name(op).starts_with("tfl.") && !module.is::<func::Return>(op);
    let refusal = |op: Op| {
        let reason = reasons.remove(&op).unwrap_or_else(builtins::no_builtin);
        error!("{} {}", module.name(op), reason.message).at(module.location(op))
    };
    ops.filter(is_left).map(refusal).collect()
}
