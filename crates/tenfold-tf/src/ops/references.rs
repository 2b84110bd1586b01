//! The variables of TensorFlow 1, which are passed by reference. They are replaced with resources
//! or constants, so they have no lowerings.

use super::prelude::*;

family![VariableV2, Assign, AssignAdd, AssignSub, ScatterUpdate, ScatterAdd, ScatterSub];

op! {
    /// A reference to a variable.
    Effectful "tf.VariableV2" VariableV2() {
        shape: Shape => derived::shape,
        dtype: Type => |op| Some(tenfold_ir::Attribute::Type(op.declared.first()?.dereferenced().element().clone())),
        container: Name = "".into(),
        shared_name: Name = "".into(),
        saved "_value": Option<Elements>,
    } -> output
}

impl Rules for VariableV2 {
    const LOWERS: bool = false;

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(self.shape.clone(), self.dtype.clone()).reference())
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        not_replaced()
    }
}

macro_rules! writers {
    ($($doc:literal $name:literal $view:ident($($operands:tt)*) { $($attributes:tt)* })*) => {$(
        op! {
            #[doc = $doc]
            Effectful $name $view(variable: T, $($operands)*) { $($attributes)* } -> output_ref
        }

        impl Rules for $view {
            const LOWERS: bool = false;

            fn infer(&self) -> Result<Type> {
                Ok(self.variable.ty.reference())
            }

            fn lower(&self, _: &Lowering) -> Result<()> {
                not_replaced()
            }
        }
    )*};
}

writers! {
    "Gives a variable a value." "tf.Assign" Assign(value: T)
        { validate_shape: bool = true, use_locking: bool = true }
    "Adds to a variable." "tf.AssignAdd" AssignAdd(value: T) { use_locking: bool = false }
    "Subtracts from a variable." "tf.AssignSub" AssignSub(value: T) { use_locking: bool = false }
    "Replaces rows of a variable." "tf.ScatterUpdate" ScatterUpdate(indices: Index, updates: T)
        { use_locking: bool = true }
    "Adds to rows of a variable." "tf.ScatterAdd" ScatterAdd(indices: Index, updates: T)
        { use_locking: bool = false }
    "Subtracts from rows of a variable." "tf.ScatterSub" ScatterSub(indices: Index, updates: T)
        { use_locking: bool = false }
}

fn not_replaced() -> Result<()> {
    bail!("uses a reference variable outside a graph, which is not supported")
}
