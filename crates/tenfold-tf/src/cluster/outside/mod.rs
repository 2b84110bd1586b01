//! Outside compilation: the ops of a cluster that run on the host.
//!
//! | step | where |
//! |---|---|
//! | choosing them | `mark` |
//! | moving them before or after the cluster | `head_tail` |
//! | moving the others beside it, with channels between | `extract` |
//! | undoing that, to run on one device | `rejoin` |

mod extract;
mod head_tail;
mod mark;
mod rejoin;

pub(super) use extract::extract_outside_compilation;
pub(super) use head_tail::extract_heads_and_tails;
pub(super) use mark::mark_for_outside_compilation;
pub(super) use rejoin::rejoin;
use tenfold_ir::{Attributes, List, Module, Name, Op};

const OUTSIDE: &str = "_xla_outside_compilation";

/// On the device: sends its operands under `send_key`, and gives what comes under `recv_key`.
const HOST_COMPUTE: &str = "tf._XlaHostComputeMlir";
/// On the device: sends the choice of a branch or loop.
const SEND_TO_HOST: &str = "tf.XlaSendToHost";
const RECEIVE_AT_HOST: &str = "tf._XlaRecvAtHost";
const SEND_FROM_HOST: &str = "tf._XlaSendFromHost";
/// Names the compiled program to the two ops above, as their last operand.
const PROGRAM_KEY: &str = "tf._XlaCompileMlirPlaceholderProgramKey";

fn is_marked(module: &Module, op: Op) -> bool {
    module.attributes(op).get(OUTSIDE).is_some()
}

fn unmark(module: &mut Module, op: Op) {
    module
        .walk(op)
        .into_iter()
        .for_each(|inner| drop(module.attributes_mut(inner).remove(OUTSIDE)));
}

/// The attributes of a launch on the first CPU among the module's `tf.devices`.
fn on_host(module: &Module) -> Attributes {
    let devices = module.attributes(module.root());
    let listed = devices.value::<List<Name>>("tf.devices").map(|list| list.0);
    let named = devices.value::<Attributes>("tf.devices");
    let named = named.iter().flat_map(Attributes::iter).map(|(name, _)| name.clone());
    let host = listed.into_iter().flatten().chain(named).find(|name| name.contains("device:CPU:"));
    let host = host.unwrap_or_else(|| "/job:localhost/replica:0/task:0/device:CPU:0".into());
    Attributes::new().with("device", host)
}
