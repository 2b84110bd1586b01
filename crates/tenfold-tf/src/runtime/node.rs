//! One host op as a step.

use tenfold_ir::{
    DType, Elements, Module, Op, OpDef, OpKind, OpView, Operand, Result, Type, Types, ensure, error,
};

use super::Call;
use super::datum::{Datum, Held, Helds};
use super::ids::is_opaque;
use crate::host::{Host, Kernel, Memo, kernel_of};

pub(super) struct Node {
    pub op: Op,
    def: &'static OpDef,
    kernel: Kernel,
    /// Those that are constant have their contents, written out.
    operands: Vec<Operand>,
    declared: Types,
    memo: Memo,
}

impl Node {
    pub fn new(module: &Module, op: Op) -> Result<Node> {
        let (def, kernel) = (module.def(op).zip(kernel_of(module, op)))
            .ok_or_else(|| error!("{} cannot run on the host", module.name(op)))?;
        let mut operands = Vec::from_iter(module.operands(op).iter().map(|&it| module.operand(it)));
        for constant in operands.iter_mut().flat_map(|operand| &mut operand.constant) {
            *constant = constant.tensor()?.into();
        }
        let declared = module.types(module.results(op));
        Ok(Node { op, def, kernel, operands, declared, memo: Memo::new() })
    }

    /// `inputs` are the operands that are not constant.
    pub fn run(&self, call: &Call, inputs: &mut Helds) -> Result<Helds> {
        let is_static = self.def.kind == OpKind::Pure && inputs.iter().all(|input| input.is_static);
        let mut view = OpView {
            def: self.def,
            operands: self.operands.iter().cloned().collect(),
            attributes: call.module.attributes(self.op),
            regions: Vec::new(),
            declared: &self.declared,
        };
        let variable = view.operands.iter_mut().filter(|operand| operand.constant.is_none());
        for (operand, input) in variable.zip(inputs.drain(..)) {
            let contents = Elements::from(input.datum.into_tensor()?);
            operand.ty = match operand.ty.dtype() {
                Some(_) => contents.ty().clone(),
                None => operand.ty.with_shape(contents.ty().shape().clone()),
            };
            operand.constant = Some(contents);
        }
        let results =
            (self.kernel)(&view, &Host::new(call.resources, &self.memo, Some(call.backend)))?;
        for (result, declared) in results.iter().zip(&self.declared) {
            ensure!(
                Some(result.dtype()) == stored_as(declared),
                "gives a {}, but its result is declared as {declared}",
                Type::of(result)
            );
        }
        Ok(results.into_iter().map(|it| Held { datum: Datum::Tensor(it), is_static }).collect())
    }
}

/// The element type that values of type `ty` have at run time.
pub(super) fn stored_as(ty: &Type) -> Option<DType> {
    if is_opaque(ty) { Some(DType::String) } else { ty.dereferenced().storage() }
}
