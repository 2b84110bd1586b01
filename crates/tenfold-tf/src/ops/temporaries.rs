//! References of TensorFlow 1 that last for one call.

use super::prelude::*;
use crate::rules::removed_by;

family![TemporaryVariable, DestroyTemporaryVariable, RefSelect];

op! {
    /// A reference to a variable that has no value yet. An assignment may give it another shape.
    Effectful "tf.TemporaryVariable" TemporaryVariable() {
        shape: Shape => derived::shape,
        dtype: Type,
        var_name: Name = "".into(),
    } -> output
}

impl Rules for TemporaryVariable {
    removed_by!("tf-references-to-resources");

    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(self.dtype.clone()).reference())
    }
}

op! {
    /// The last value of a temporary variable.
    Pure "tf.DestroyTemporaryVariable" DestroyTemporaryVariable(variable: Tensor) { var_name: Name }
        -> value
}

impl Rules for DestroyTemporaryVariable {
    fn infer(&self) -> Result<Type> {
        Ok(self.variable.ty.dereferenced())
    }

    fn lower(&self, _: &Lowering) -> Result<Value> {
        Ok(self.variable.value)
    }
}

host_op! {
    /// The value of the variable at `index`. Nothing can be written through the result.
    Pure "tf.RefSelect" RefSelect(index: Index, inputs: [T]) -> output
}

impl HostRules for RefSelect {
    fn verify(&self) -> Result<()> {
        self.index.expect_rank("index", 0)
    }

    fn infer(&self) -> Result<Type> {
        let first = super::operands::first("inputs", &self.inputs)?;
        let shape = self.inputs.iter().fold(first.shape().clone(), |all, it| all.join(it.shape()));
        Ok(first.ty.dereferenced().with_shape(shape))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (index, count) = (super::collector::integer("index", &self.index)?, self.inputs.len());
        let chosen = usize::try_from(index).ok().and_then(|index| self.inputs.get(index));
        chosen
            .ok_or_else(|| error!("needs an index in [0, {count}), but got {index}"))?
            .data()
            .cloned()
    }
}
