//! Reading variables. Once a model is frozen, a handle is lowered to the value behind it.

use tenfold_ir::TypeKind;

use super::prelude::*;

family![VarHandleOp, ReadVariableOp, ResourceGather, DisableCopyOnRead];

op! {
    /// A handle to a variable. Freezing stores the variable's value in `_value`.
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
    fn infer(&self) -> Result<Type> {
        let held = Type::tensor(self.shape.clone(), self.dtype.clone());
        Ok(Type::ranked(&[], Type::new(TypeKind::Resource(vec![held]))))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Value> {
        bail!("has no lowering")
    }
}

op! {
    /// The value of a variable.
    Effectful "tf.ReadVariableOp" ReadVariableOp(resource: Resource)
        { dtype: Type => derived::element } -> value
}

impl Rules for ReadVariableOp {
    fn infer(&self) -> Result<Type> {
        variable_type(&self.resource, &self.dtype)
    }

    fn lower<'b>(&self, _: &'b Lowering) -> Result<Value> {
        Ok(self.resource.value)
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
    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(self.dtype.clone()))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Value> {
        bail!("has no lowering")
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

    fn lower<'b>(&self, _: &'b Lowering) -> Result<()> {
        Ok(())
    }
}

/// The type of the variable behind `handle`, which is read as elements of type `element`.
fn variable_type(handle: &Operand, element: &Type) -> Result<Type> {
    let read = Type::unranked(element.clone());
    let Some(held) = derived::held(&handle.ty) else { return Ok(read) };
    held.merge(&read).ok_or_else(|| error!("reads {element} from a variable of type {held}"))
}
