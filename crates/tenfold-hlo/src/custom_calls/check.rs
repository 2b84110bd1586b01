//! The custom calls with which test programs check themselves.

use tenfold_ir::{Result, Tensor, bail};

use super::Target;
use crate::interpreter::{Data, Known, single};
use crate::ops::CustomCall;
use crate::ops::expect::Nearness;

pub(super) const TARGETS: &[(&str, Target)] = &[
    ("check.expect_eq", |call, _| expect(call, Nearness::Equal)),
    ("check.expect_almost_eq", |call, _| expect(call, Nearness::Within(1e-3))),
    ("check.expect_close", |call, _| expect(call, Nearness::Ulps(0, 3))),
    ("check.eq", |call, _| {
        expect(call, Nearness::Within(1e-4))?;
        single(Tensor::scalar(true))
    }),
];

fn expect(call: &CustomCall, nearness: Nearness) -> Result<Data> {
    let name = &call.call_target_name;
    let [actual, expected] = &call.inputs[..] else {
        bail!("@{name} needs 2 operands, but got {}", call.inputs.len())
    };
    nearness.expect(name, &actual.data()?, &expected.data()?).map(|()| Data::new())
}
