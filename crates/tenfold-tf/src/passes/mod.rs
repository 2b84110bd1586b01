//! The passes of the `tf` dialect, and the pipeline that prepares an imported module.

mod export;
mod flows;
mod freeze;
mod fuse;
mod hoist;
mod sccp;
mod shape_inference;
mod standard;
#[cfg(test)]
mod tests;

use tenfold_ir::passes::{Pass, PassOptions, Pipeline};
use tenfold_ir::{Module, Registry, Result, ensure, error};

use crate::executor::passes::keeping_deadness;
use crate::state;

pub use export::optimize_for_export;
pub(crate) use export::to_plain_functions;
pub use freeze::{freeze_variables, writes_variable};
pub use fuse::{fold_batch_norms, fuse_into_weights};
pub use hoist::{hoist_loop_invariants, hoist_repeated_work};
pub use sccp::propagate_constants;
pub use shape_inference::infer_shapes;
pub(crate) use shape_inference::is_small;

pub(crate) const PASSES: &[Pass] = &[
    Pass::new(
        "tf-executor-update-control-dependencies",
        "Gives each graph just the control edges that its effects need",
        |module, _| state::update_control_dependencies(module),
    ),
    Pass::new(
        "tf-functional-control-flow-to-regions",
        "Gives branches and loops regions in place of functions",
        |module, _| state::functional_to_regions(module),
    ),
    Pass::new(
        "tf-region-control-flow-to-functional",
        "Moves the regions of branches and loops into functions",
        |module, _| state::regions_to_functional(module),
    ),
    Pass::new(
        "tf-remove-unused-while-results",
        "Removes the results of regions that nothing needs",
        |module, _| keeping_deadness(module, state::remove_unused_results),
    ),
    Pass::new(
        "tf-resource-device-inference",
        "Passes each resource's device on to the functions that use it",
        |module, _| state::infer_resource_devices(module),
    ),
    Pass::new(
        "tf-device-decompose-resource-ops",
        "Rewrites ops on variables as reads, pure ops and writes",
        |module, _| state::decompose_resource_ops(module),
    ),
    Pass::new(
        "tf-device-decompose-resource-ops-in-cluster",
        "Decomposes the ops on variables that clusters reach",
        |module, _| state::decompose_resource_ops_in_clusters(module),
    ),
    Pass::new(
        "tf-resource-op-lifting",
        "Moves reads and writes of variables out of clusters",
        |module, _| state::lift_out_of_clusters(module),
    ),
    Pass::new(
        "tf-resource-op-lifting-for-main-function",
        "Moves reads and writes out of calls, branches and loops",
        |module, _| state::lift_to_entry_functions(module),
    ),
    Pass::new(
        "tf-promote-resources-to-args",
        "Passes variables' values as arguments and results",
        |module, _| state::promote_resources_to_arguments(module),
    ),
    Pass::new(
        "tf-promote-var-handles-to-args",
        "Passes variables' handles as arguments",
        |module, _| state::promote_handles_to_arguments(module),
    ),
    Pass::new(
        "tf-device-mark-input-output-aliases",
        "Marks the arguments of clusters that a result can overwrite",
        |module, _| state::mark_input_output_aliases(module),
    ),
    Pass {
        name: "tf-stack-ops-decomposition",
        summary: "Replaces stacks with tensors",
        options: &[KEEP_DYNAMIC],
        run: |module, options| state::decompose_stacks(module, lists(options)),
    },
    Pass {
        name: "tf-tensor-array-ops-decomposition",
        summary: "Replaces tensor arrays with tensors",
        options: &[KEEP_DYNAMIC],
        run: |module, options| state::decompose_tensor_arrays(module, lists(options)),
    },
    Pass {
        name: "tf-tensor-list-ops-decomposition",
        summary: "Replaces tensor lists with tensors",
        options: &[KEEP_DYNAMIC],
        run: |module, options| state::decompose_tensor_lists(module, lists(options)),
    },
    Pass::new("tf-freeze-variables", "Replaces variables with their saved values", |module, _| {
        freeze_variables(module)
    }),
    Pass::new("sccp", "Propagates constants through branches, loops and calls", |module, _| {
        keeping_deadness(module, propagate_constants);
        Ok(())
    }),
    Pass::new("loop-invariant-code-motion", HOISTS, hoist_pass),
    Pass::new("tf-hoist-loop-invariant", HOISTS, hoist_pass),
    Pass::new(
        "tf-optimize",
        "Fuses constant scales and shifts into convolutions and matrix products",
        |module, _| fuse_into_weights(module),
    ),
    Pass::new(
        "tf-fold-batch-norms",
        "Folds each batch normalisation into weights, or into a scale and a shift",
        |module, _| fold_batch_norms(module),
    ),
    Pass {
        name: "tf-shape-inference",
        summary: "Refines result types, and folds small constants",
        options: &[MAX_ITERATIONS],
        run: |module, options| {
            if let Some(count) = options.get(MAX_ITERATIONS) {
                let is_number = count.parse::<i64>().is_ok();
                ensure!(is_number, "'{MAX_ITERATIONS}' must be an integer, but is '{count}'");
            }
            infer_shapes(module)
        },
    },
    standard::PASS,
];

/// The option that leaves the lists which run better on the host.
const KEEP_DYNAMIC: &str = "keep-dynamic";

/// TensorFlow's limit on its rounds of shape inference. One round is all that is needed here.
const MAX_ITERATIONS: &str = "max-iterations";

/// Whether the option `name` is switched on.
pub(crate) fn is_on(options: &PassOptions, name: &str) -> bool {
    !matches!(options.get(name), None | Some("false" | "0"))
}

fn lists(options: &PassOptions) -> state::Lists {
    if is_on(options, KEEP_DYNAMIC) { state::Lists::Fixed } else { state::Lists::All }
}

const HOISTS: &str = "Moves what cannot fail and never changes in front of its loop";

fn hoist_pass(module: &mut Module, _: &PassOptions) -> Result<()> {
    hoist_loop_invariants(module);
    Ok(())
}

/// What is done once to a model, whatever the shapes of its inputs turn out to be.
const LOAD_PIPELINE: &[&str] = &[
    "inline",
    "tf-region-control-flow-to-functional",
    "tf-device-decompose-resource-ops",
    // A sparse optimiser's step has become a loop.
    "tf-region-control-flow-to-functional",
    "tf-freeze-variables",
    "tf-stack-ops-decomposition",
    "tf-tensor-array-ops-decomposition",
    "tf-resource-op-lifting-for-main-function",
    "tf-promote-resources-to-args",
    "tf-tensor-list-ops-decomposition",
    "tf-shape-inference",
    "sccp",
    "canonicalize",
    "cse",
    "dce",
];

/// Inlines, freezes and simplifies a module that holds no unknown op.
pub fn prepare(module: &mut Module) -> Result<()> {
    crate::executor::lower(module)?;
    let registry = Registry::new([&crate::DIALECT]);
    let mut pipeline = Pipeline::default();
    // Without branches or loops, shape inference has folded all that there is.
    let has_flow =
        module.walk(module.root()).into_iter().any(|op| flows::branches_or_loops(module, op));
    for name in LOAD_PIPELINE.iter().filter(|&&name| has_flow || name != "sccp") {
        let pass = registry.pass(name).ok_or_else(|| error!("there is no pass {name}"))?;
        let options = pass.options.iter().filter(|&&option| option == KEEP_DYNAMIC);
        let options = options.map(|&option| (option.into(), "true".into()));
        pipeline.push(pass, PassOptions(options.collect()))?;
    }
    pipeline.run(module, |_| ())
}
