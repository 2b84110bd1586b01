//! Converts prepared `tf` ops to `tfl` ops, in place, so that unknown sizes stay unknown.
//!
//! | step | where |
//! |---|---|
//! | StableHLO becomes `tf` ops | `stablehlo` |
//! | `tf` ops become fewer and simpler `tf` ops | `tidying`, `folding`, `sizes`, `idioms`, `transposes`, `formulas`, `slices`, `scatter`, `einsum`, `windows`, `scales` |
//! | groups of ops become one builtin | `activations`, `recurrent` |
//! | each other op becomes its builtin | `builtins`, `products`, `control`, `detection`, `state` |
//! | an op that has none is tried in other forms | `widening`, `expansion`, `flex` |
//! | biases and activations join the op before them | `fusion` |

mod activations;
mod assembly;
mod axes;
mod builtins;
mod control;
mod detection;
mod einsum;
mod expansion;
mod flex;
mod folding;
mod formulas;
mod fusion;
mod idioms;
mod node;
mod order;
mod products;
mod recurrent;
mod scales;
mod scatter;
mod sizes;
mod slices;
mod stablehlo;
mod state;
mod tidying;
mod transposes;
mod widening;
mod windows;

pub use assembly::{Source, convert, refuse_unknown_ops};
pub use order::order_by_numbers;
use rustc_hash::FxHashMap;
use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::{
    canonicalize, eliminate_common_subexpressions, eliminate_dead_code, eliminate_dead_symbols,
    inline_calls,
};
use tenfold_ir::rewrite::greedily;
use tenfold_ir::{Error, Module, NewOp, Op, Result, Values};
use tenfold_tf::passes::{fold_batch_norms, fuse_into_weights, infer_shapes};
use tenfold_tf::state::regions_to_functional;
use tenfold_tf::term::Term;

use self::assembly::Evaluate;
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
    idioms::with_axis_kept,
    idioms::recognize,
    slices::spelled_out,
    formulas::expand,
    scatter::expand,
    einsum::expand,
    transposes::merged,
    transposes::sunk,
    windows::dilated,
    windows::without_explicit_padding,
    windows::with_same_padding,
    scales::without_repeats,
    scales::before_view,
    scales::onto_factor,
    scales::onto_term,
];

/// Brings `tf` ops into the forms that have builtins. The ops of a `tf.XlaCallModule` that have
/// none add to `refusals`.
fn optimize(
    module: &mut Module,
    evaluate: Option<&Evaluate>,
    refusals: &mut Vec<Error>,
) -> Result<()> {
    regions_to_functional(module)?;
    simplify(module)?;
    let unwrapped =
        |n: &Node| expansion::unwrapped(n, refusals).or_else(|| control::nested_branches(n));
    if has_rewritten(module, unwrapped)? {
        return optimize(module, evaluate, refusals);
    }
    while evaluate.map_or(Ok(false), |evaluate| folding::fold_the_rest(module, evaluate))? {
        simplify(module)?;
    }
    fold_batch_norms(module)?;
    rewrite(module, |n| formulas::batch_norm(n).or_else(|| n.apply(&[windows::channels_last])))?;
    simplify(module)?;
    rewrite(module, |n| recurrent::fused(n).or_else(|| activations::recognize(n)))?;
    eliminate_dead_symbols(module);
    while has_rewritten(module, |n| n.apply(&[scales::into_next_weights]))? {}
    fuse_into_weights(module)?;
    let last: &[Rule] = &[
        transposes::merged,
        transposes::as_reshape,
        sizes::simpler_reshape,
        idioms::with_shared_difference,
    ];
    rewrite(module, |n| n.apply(last))
}

/// Makes builtins of the `tf` ops, with `fallback` as the last resort. Tells why each op is left.
fn legalize(
    module: &mut Module,
    fallback: fn(&Node) -> Option<Values>,
) -> Result<FxHashMap<Op, Error>> {
    let mut reasons = FxHashMap::default();
    rewrite(module, |n| {
        let reason = match folding::fold(n).map_or_else(|| builtins::convert(n), Ok) {
            Ok(values) => return Some(values),
            Err(reason) => reason,
        };
        // A fallback is dear, so it gets one try.
        reasons.insert(n.op, reason).is_none().then_some(())?;
        widening::widened(n).or_else(|| n.apply(&[widening::flattened])).or_else(|| fallback(n))
    })?;
    convert_constants(module)?;
    fusion::fuse(module)?;
    eliminate_common_subexpressions(module);
    eliminate_dead_code(module);
    eliminate_dead_symbols(module);
    update_types(module);
    Ok(reasons)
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
                .or_else(|| formulas::shapes(n))
                .or_else(|| formulas::cross_entropy(n))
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

fn has_rewritten(
    module: &mut Module,
    mut rule: impl FnMut(&Node) -> Option<Values>,
) -> Result<bool> {
    let mut has_changed = false;
    rewrite(module, |n| rule(n).inspect(|_| has_changed = true))?;
    Ok(has_changed)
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

/// The ops that are not of TensorFlow Lite.
fn leftovers(module: &Module) -> Vec<Op> {
    let ops = func::all(module).flat_map(|function| module.walk(function.0).into_iter().skip(1));
    ops.filter(|&op| !module.name(op).starts_with("tfl.") && !module.is::<func::Return>(op))
        .collect()
}
