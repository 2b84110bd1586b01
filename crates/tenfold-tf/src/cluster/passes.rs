//! The passes over clusters, under TensorFlow's names.

use std::str::FromStr;

use tenfold_ir::passes::{Pass, PassOptions};
use tenfold_ir::{Module, Result, error};

use super::automatic::{self, Limits};
use super::{dissolve, formation, launches, outlining, outside, replication, sharding};

const MIN_SIZE: &str = "tf_xla_min_cluster_size";
const MAX_SIZE: &str = "tf_xla_max_cluster_size";
const IGNORES_DEADNESS: &str = "tf_xla_disable_deadness_safety_checks_for_debugging";
const IGNORES_VARIABLES: &str = "tf_xla_disable_resource_variable_safety_checks_for_debugging";
/// It changes nothing: a function's name is always unique in its module.
const OUTLINING_OPTIONS: &[&str] = &["globally-unique-func-names"];

pub(crate) const PASSES: &[Pass] = &[
    Pass {
        options: &[MIN_SIZE, MAX_SIZE, IGNORES_DEADNESS, IGNORES_VARIABLES],
        ..Pass::new(
            "tf-mark-for-compilation",
            "Chooses clusters in functions and graphs, and names each op's in _XlaCluster",
            mark_for_compilation,
        )
    },
    Pass::new(
        "tf-encapsulate-subgraphs",
        "Moves the ops of each _XlaCluster into a tf_device.cluster",
        |module, _| automatic::encapsulate(module),
    ),
    Pass::new(
        "tf-device-cluster-formation",
        "Moves the ops of each device into launches",
        |module, _| formation::form_launches(module),
    ),
    Pass::new(
        "tf-xla-cluster-formation",
        "Puts each outermost call that asks to be compiled into a cluster",
        |module, _| infallible(module, formation::cluster_compiled_calls),
    ),
    Pass::new(
        "tf-tpu-cluster-formation",
        "Moves the ops of each _replication_info into a cluster, and replicates it",
        |module, _| replication::form_replicated_clusters(module),
    ),
    Pass {
        options: OUTLINING_OPTIONS,
        ..Pass::new(
            "tf-device-cluster-outlining",
            "Moves the region of each cluster into a function",
            |module, _| outlining::outline_clusters(module),
        )
    },
    Pass {
        options: OUTLINING_OPTIONS,
        ..Pass::new(
            "tf-device-launch-outlining",
            "Moves the region of each launch into a function",
            |module, _| outlining::outline_launches(module),
        )
    },
    Pass::new(
        "tf-device-constant-sinking",
        "Copies constants into the clusters that use them",
        |module, _| infallible(module, outlining::sink_constants),
    ),
    Pass::new(
        "tf-device-attribute-to-launch",
        "Puts each op that names a device into a launch",
        |module, _| infallible(module, launches::attributes_to_launches),
    ),
    Pass::new(
        "tf-launch-to-device-attribute",
        "Replaces each launch with its ops, which then name its device",
        |module, _| launches::launches_to_attributes(module),
    ),
    Pass::new(
        "tf-device-convert-launch-func-to-tf-call",
        "Replaces each tf_device.launch_func with a call",
        |module, _| launches::launch_funcs_to_calls(module),
    ),
    Pass::new("tf-xla-inline-device-ops", "Replaces each cluster with its ops", |module, _| {
        launches::inline_clusters(module)
    }),
    Pass::new(
        "tf-device-dissolve",
        "Replaces every op of tf_device with plain ops for one device",
        |module, _| dissolve(module),
    ),
    Pass::new(
        "tf-mark-ops-for-outside-compilation",
        "Marks the ops in clusters that must run on the host",
        |module, _| infallible(module, outside::mark_for_outside_compilation),
    ),
    Pass::new(
        "tf-extract-head-tail-outside-compilation",
        "Moves marked ops before or after their cluster",
        |module, _| outside::extract_heads_and_tails(module),
    ),
    Pass::new(
        "tf-extract-outside-compilation",
        "Moves marked ops beside their cluster, with channels between",
        |module, _| outside::extract_outside_compilation(module),
    ),
    Pass::new(
        "tf-tpu-sharding-identification",
        "Gives the arguments and results of clusters' functions an mhlo.sharding",
        |module, _| sharding::identify_sharding(module),
    ),
];

fn mark_for_compilation(module: &mut Module, options: &PassOptions) -> Result<()> {
    let limits = Limits {
        min_size: option(options, MIN_SIZE, 4)?,
        max_size: option(options, MAX_SIZE, usize::MAX)?,
        checks_deadness: !switch(options, IGNORES_DEADNESS)?,
        checks_variables: !switch(options, IGNORES_VARIABLES)?,
    };
    automatic::mark_for_compilation(module, &limits);
    Ok(())
}

fn option<T: FromStr>(options: &PassOptions, name: &str, default: T) -> Result<T> {
    options.get(name).map_or(Ok(default), |text| {
        text.parse().map_err(|_| error!("the option {name} cannot be '{text}'"))
    })
}

/// A switch that is named without a value is on.
fn switch(options: &PassOptions, name: &str) -> Result<bool> {
    Ok(options.get(name) == Some("") || option(options, name, false)?)
}

fn infallible(module: &mut Module, pass: fn(&mut Module)) -> Result<()> {
    pass(module);
    Ok(())
}
