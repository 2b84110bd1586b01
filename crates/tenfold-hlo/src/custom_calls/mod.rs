//! The targets of `stablehlo.custom_call` that JAX and TensorFlow emit.

mod assertion;
mod call;
mod check;
mod linalg;
mod lowerings;

pub use linalg::factorizations;

pub(crate) use assertion::{check_assertion, remove_assertions};
use call::Inline;
pub(crate) use call::{Call, bind_shape_operands};
use tenfold_ir::{Attributes, Builder, Module, Result, Tensor, Value, Values, func, smallvec};

use crate::interpreter::{Data, Datum, Interpreter, Known, Run};
use crate::ops::{self, CustomCall};
use crate::{Build, chlo, inline_function};

/// The target that hides an argument's new type from its users until shapes are refined.
pub(crate) const REFINED_ARGUMENT: &str = "stablehlo.shape_refinement_operand_wrapper";
/// The attribute that lists which operands are the shapes of the results.
pub(crate) const SHAPE_OPERANDS: &str = "indices_of_shape_operands";
const SHAPE_ASSERTION: &str = "shape_assertion";

/// Computes the results of a call that checks a test program.
type Target = fn(&CustomCall, &Run) -> Result<Data>;

enum Handler {
    /// The call only says where its operands are kept, which changes nothing on one device.
    Identity,
    Assertion,
    /// Builds the results from ordinary ops.
    Lower(fn(&Call, &Builder, Inline) -> Result<Values>),
    Compute(fn(&Call, &[Tensor]) -> Result<Vec<Tensor>>),
    Check(Target),
}

fn handler(target: &str) -> Option<Handler> {
    use Handler::{Assertion, Check, Identity, Lower};
    if let Some(&(_, check)) = check::TARGETS.iter().find(|(name, _)| *name == target) {
        return Some(Check(check));
    }
    Some(match target {
        SHAPE_ASSERTION => Assertion,
        REFINED_ARGUMENT
        | "Sharding"
        | "LayoutConstraint"
        | "MoveToDevice"
        | "MoveToHost"
        | "annotate_device_placement"
        | "xla.sdy.FuncResultSharding"
        | "xla.sdy.PropagationBarrier"
        | "xla.sdy.ShardingGroup" => Identity,
        "SPMDFullToShardShape"
        | "SPMDShardToFullShape"
        | "xla.sdy.GlobalToLocalShape"
        | "xla.sdy.LocalToGlobalShape" => Lower(lowerings::whole_shard),
        "AllocateBuffer" => Lower(lowerings::zeros),
        "mhlo.erf" => Lower(lowerings::plain::<ops::Erf>),
        "mhlo.tan" => Lower(lowerings::plain::<ops::Tan>),
        "mhlo.acos" => Lower(lowerings::plain::<chlo::Acos>),
        "mhlo.acosh" => Lower(lowerings::plain::<chlo::Acosh>),
        "mhlo.asin" => Lower(lowerings::plain::<chlo::Asin>),
        "mhlo.asinh" => Lower(lowerings::plain::<chlo::Asinh>),
        "mhlo.atanh" => Lower(lowerings::plain::<chlo::Atanh>),
        "mhlo.cosh" => Lower(lowerings::plain::<chlo::Cosh>),
        "mhlo.sinh" => Lower(lowerings::plain::<chlo::Sinh>),
        "mhlo.topk" | "stablehlo.dynamic_top_k" => Lower(lowerings::top_k),
        "ApproxTopK" | "stablehlo.dynamic_approx_top_k" => Lower(lowerings::approximate_top_k),
        "stablehlo.dynamic_reduce_window" => Lower(lowerings::reduce_window),
        "stablehlo.dynamic_rng_bit_generator" => Lower(lowerings::random_bits),
        "cu_threefry2x32_ffi" | "hip_threefry2x32_ffi" => Lower(lowerings::threefry),
        _ => return linalg::handler(target),
    })
}

/// Whether a custom call with these attributes can run.
pub(crate) fn is_known(attributes: &Attributes) -> bool {
    attributes.get("call_target_name").and_then(|name| handler(name.as_str()?)).is_some()
}

pub(crate) fn evaluate(op: &CustomCall, run: &Run) -> Result<Data> {
    let mut call = Call::of(run.view)?;
    match handler(&call.target).ok_or_else(|| call.unknown())? {
        Handler::Identity => Ok(run.operands.iter().take(op.declared.len()).cloned().collect()),
        Handler::Check(check) => check(op, run),
        Handler::Compute(compute) => {
            let results =
                compute(&call, &call.operands.data()?).map_err(|error| call.blame(error))?;
            let results = results.into_iter().map(Datum::from);
            Ok(if call.returns_tuple {
                smallvec![Datum::Tuple(results.collect())]
            } else {
                results.collect()
            })
        }
        Handler::Assertion | Handler::Lower(_) => {
            let b = Builder::new(Module::new());
            let lowered = func::build(&b, "lowered", &[], |_| {
                for operand in &mut call.operands {
                    operand.value = b.tensor(operand.data()?).finish()?;
                }
                let mut inline = |name: &str, arguments: &[Value]| {
                    inline_function(&b, run.module(), run.function(name)?, arguments)
                };
                Ok(call.lower(&b, &mut inline)?.unwrap_or_default())
            })?;
            Interpreter::new(&b.finish()?).call(lowered, Data::new())
        }
    }
}
