//! Hints on how a tensor is split over devices. On one device they change nothing.

use std::sync::Arc;

use super::prelude::*;

family![XlaSharding];

op! {
    /// Gives `input`, which is split over devices as `sharding` says.
    Pure "tf.XlaSharding" XlaSharding(input: Tensor)
        { sharding: Arc<[u8]> = [].into(), unspecified_dims: List<i64> = List::default() } -> output
}

impl Rules for XlaSharding {
    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.clone())
    }

    fn lower(&self, _: &Lowering) -> Result<Value> {
        Ok(self.input.value)
    }
}

gradients! { |op, g|
    XlaSharding() => g;
}
