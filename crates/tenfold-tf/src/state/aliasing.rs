//! Marks the arguments of a cluster's function whose memory can hold one of its results: those that
//! are read from a variable only for it, where the result is only assigned to the same variable.
//!
//! Before:  %old = "tf.ReadVariableOp"(%h)
//!          %new = "tf_device.cluster_func"(%old) {func = @f}
//!          "tf.AssignVariableOp"(%h, %new)
//!
//! After:   func @f(%old {tf.aliasing_output = 0})

use tenfold_ir::func::Function;
use tenfold_ir::{Context, Module, Op, Result, Symbol, SymbolTable, Value};

use super::promote::{ALIASING_OUTPUT, port_attributes, set_port_attributes};
use crate::device::ops::ClusterFunc;
use crate::ops;

pub fn mark_input_output_aliases(module: &mut Module) -> Result<()> {
    let symbols = SymbolTable::new(module, module.root());
    for op in module.walk(module.root()) {
        let is_launch = module.is::<ClusterFunc>(op);
        let Some(Symbol(name)) = module.attributes(op).value("func").filter(|_| is_launch) else {
            continue;
        };
        let function = Function::resolve(module, &symbols, &name).at(module.location(op))?;
        let mut arguments = port_attributes(module, function, "arg_attrs");
        for (attributes, &operand) in arguments.iter_mut().zip(module.operands(op)) {
            if let Some(result) = aliasing_result(module, op, operand) {
                attributes.set(ALIASING_OUTPUT, result);
            }
        }
        set_port_attributes(module, function, "arg_attrs", arguments);
    }
    Ok(())
}

fn aliasing_result(module: &Module, op: Op, operand: Value) -> Option<usize> {
    let read_from = |value: Value| {
        let read =
            module.producer::<ops::ReadVariableOp>(value).filter(|_| module.uses(value).len() == 1);
        read.map(|read| read.resource.value)
    };
    let handle = read_from(operand)?;
    let is_assigned_back = |&(_, &result): &(usize, &Value)| match module.uses(result) {
        [only] => {
            module.is::<ops::AssignVariableOp>(only.op) && module.operands(only.op)[0] == handle
        }
        _ => false,
    };
    let reads =
        module.operands(op).iter().filter(|&&other| read_from(other) == Some(handle)).count();
    let writes: Vec<_> = module.results(op).iter().enumerate().filter(is_assigned_back).collect();
    (reads == 1 && writes.len() == 1).then(|| writes[0].0)
}
