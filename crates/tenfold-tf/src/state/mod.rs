//! Turns programs with state into pure functions. `docs/state.md` tells how the passes fit together.
//!
//! | part | where |
//! |---|---|
//! | functional and region control flow | `control_flow/` |
//! | what handles stand for, and what ops do to them | [`Aliases`], [`Effects`], `dependencies` |
//! | variables | `decompose`, `lifting`, `promote`, `aliasing`, `devices` |
//! | tensor lists, arrays and stacks | `lists/` |
//! | what a loaded model keeps | [`written_variables`], [`keep_variables`], [`Bindings`] |
//! | what a session keeps | [`bind_to_session`] |

mod aliasing;
mod analysis;
mod control_flow;
mod decompose;
mod dependencies;
mod devices;
mod lifting;
mod lists;
mod promote;
mod session;
mod variables;

pub use aliasing::mark_input_output_aliases;
pub(crate) use analysis::callees_first;
pub use analysis::{Aliases, Effect, Effects, Resource};
pub(crate) use control_flow::{
    Flow, expand_in_regions, is_defined_in, restore_types, verify_callees,
};
pub use control_flow::{functional_to_regions, regions_to_functional, remove_unused_results};
pub use decompose::{decompose_resource_ops, decompose_resource_ops_in_clusters};
pub use dependencies::update_control_dependencies;
pub use devices::infer_resource_devices;
pub use lifting::{lift_out_of_clusters, lift_to_entry_functions};
pub(crate) use lists::arrays_to_lists;
pub use lists::is_list_op;
pub use lists::{Lists, decompose_stacks, decompose_tensor_arrays, decompose_tensor_lists};
pub(crate) use promote::{port_attributes, set_port_attributes};
pub use promote::{promote_handles_to_arguments, promote_resources_to_arguments};
pub(crate) use session::session_name;
pub use session::{Holdings, bind_to_session};
use tenfold_ir::{Module, Op};
pub(crate) use variables::loaded_name;
pub use variables::{Bindings, Variable, keep_variables, written_variables};

use crate::device::ops::Cluster;

/// Lets a pass return at once from a module that has nothing for it.
fn has_op(module: &Module, is_wanted: impl Fn(Op) -> bool) -> bool {
    module.walk(module.root()).into_iter().any(is_wanted)
}

fn clusters(module: &Module) -> Vec<Op> {
    clusters_in(module, module.root())
}

fn clusters_in(module: &Module, scope: Op) -> Vec<Op> {
    module.walk(scope).into_iter().filter(|&op| module.is::<Cluster>(op)).collect()
}
