//! Reading variables. Freezing or promotion replaces these ops, so they have no lowerings.

use tenfold_ir::TypeKind;

use super::prelude::*;
use crate::term::{Term, Terms, blame};

family![VarHandleOp, ReadVariableOp, ResourceGather, DisableCopyOnRead];

op! {
    /// A handle to a variable. Importing stores the saved value in `_value`, for freezing.
    Effectful "tf.VarHandleOp" VarHandleOp() {
        container: Name = "".into(),
        shared_name: Name = "".into(),
        debug_name: Name = "".into(),
        dtype: Type => derived::held_element,
        shape: Shape => derived::held_shape,
        allowed_devices: List<Name> = List::default(),
        frozen "_value": Option<Elements>,
    } -> resource
}

impl Rules for VarHandleOp {
    const LOWERS: bool = false;

    fn infer(&self) -> Result<Type> {
        let held = Type::tensor(self.shape.clone(), self.dtype.clone());
        Ok(Type::ranked(&[], Type::new(TypeKind::Resource(vec![held]))))
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        not_frozen()
    }
}

op! {
    /// The value of a variable.
    Effectful "tf.ReadVariableOp" ReadVariableOp(resource: Resource)
        { dtype: Type => derived::element } -> value
}

impl Rules for ReadVariableOp {
    const LOWERS: bool = false;

    fn infer(&self) -> Result<Type> {
        variable_type(&self.resource, &self.dtype)
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        not_frozen()
    }
}

op! {
    /// The slices of a variable at `indices`, along the first axis after the batch axes.
    Effectful "tf.ResourceGather" ResourceGather(resource: Resource, indices: Index) {
        batch_dims: i64 = 0,
        validate_indices: bool = true,
        dtype: Type => derived::element,
    } -> output
}

impl Rules for ResourceGather {
    const LOWERS: bool = false;

    fn infer(&self) -> Result<Type> {
        let params = variable_type(&self.resource, &self.dtype)?;
        let batch_rank = super::gather::batch_rank(self.batch_dims, &self.indices)?;
        let axis = batch_rank.map(|rank| rank as i64);
        Ok(params.with_shape(super::gather::shape(
            params.shape(),
            &self.indices,
            axis,
            batch_rank,
        )?))
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        let params = b.term(&self.resource).read(&variable_type(&self.resource, &self.dtype)?);
        let axis = match super::gather::batch_rank(self.batch_dims, &self.indices)? {
            Some(rank) => b.int(rank as i32),
            None => b.term(&self.indices).shape().size() + self.batch_dims as i32,
        };
        let describe = |op| blame("tf.ResourceGather")(op).attribute("batch_dims", self.batch_dims);
        Ok(Some(vec![params.op::<super::GatherV2>(&[b.term(&self.indices), axis], describe)]))
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        not_frozen()
    }
}

op! {
    /// A hint about how a variable is stored; it changes no value.
    Pure "tf.DisableCopyOnRead" DisableCopyOnRead(resource: Resource)
}

impl Rules for DisableCopyOnRead {
    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        Ok(())
    }
}

/// The type of the variable behind `handle`, which is read as elements of type `element`.
fn variable_type(handle: &Operand, element: &Type) -> Result<Type> {
    let read = Type::unranked(element.clone());
    let Some(held) = derived::held(&handle.ty) else { return Ok(read) };
    held.merge(&read).ok_or_else(|| error!("reads {element} from a variable of type {held}"))
}

fn not_frozen() -> Result<()> {
    bail!("uses a variable whose value is not fixed when the model loads, which is not supported")
}
