//! The targets of `stablehlo.custom_call`.

mod check;

use tenfold_ir::{Result, bail};

use crate::interpreter::{Data, Run};
use crate::ops::CustomCall;

/// Computes a call's results.
type Target = fn(&CustomCall, &Run) -> Result<Data>;

const TARGETS: &[&[(&str, Target)]] = &[check::TARGETS];

pub(crate) fn evaluate(call: &CustomCall, run: &Run) -> Result<Data> {
    let name = &call.call_target_name;
    match TARGETS.iter().copied().flatten().find(|target| target.0 == name) {
        Some((_, evaluate)) => evaluate(call, run),
        None => bail!("stablehlo.custom_call has the target @{name}, which Tenfold cannot run"),
    }
}
