//! What an operation is, and how it is connected. A function with no status gives null or zero for a
//! wrong argument.

use std::ptr;

use prost::Message;
use tenfold_tf::formats::Endpoint;
use tenfold_tf::formats::proto::{ListedOp, ListedPort};

use super::prelude::*;
use crate::graph::{Graph, Node, Output};
use crate::registry;

fn of_node<T: Default>(
    oper: Option<&TF_Operation>,
    read: impl FnOnce(&Graph, &Node) -> Result<T>,
) -> T {
    quietly(|| required(oper, "oper")?.with(|graph, node| read(graph, &graph.nodes[node])))
}

fn of_output<T: Default>(output: TF_Output, read: impl FnOnce(&Graph, &Output) -> Result<T>) -> T {
    of_node(output.oper.get("oper").ok(), |graph, _| {
        read(graph, graph.output(graph.tensor_for(&output, "output")?))
    })
}

fn of_input<T: Default>(input: TF_Input, read: impl FnOnce(&Graph, &Node, usize) -> T) -> T {
    of_node(input.oper.get("oper").ok(), |graph, node| {
        let index = usize::try_from(input.index).ok().filter(|&index| index < node.inputs.len());
        Ok(index.map(|index| read(graph, node, index)).unwrap_or_default())
    })
}

fn list_length(
    oper: Option<&TF_Operation>,
    name: Text,
    status: Status,
    ports: fn(&ListedOp) -> &[ListedPort],
) -> c_int {
    report_or(status, -1, || {
        required(oper, "oper")?.with(|graph, node| {
            let (name, def) = (name.get("arg_name")?, graph.def(node));
            let port = graph.nodes[node]
                .definition
                .iter()
                .flat_map(|op| ports(op))
                .find(|it| it.name == name);
            let port = port
                .ok_or_else(|| error!("'arg_name' is '{name}', which {} does not have", def.op))?;
            Ok(registry::types_of(port, def)?.len() as c_int)
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationName(oper: Option<&TF_Operation>) -> *const c_char {
    oper.map_or(ptr::null(), |oper| oper.name.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOpType(oper: Option<&TF_Operation>) -> *const c_char {
    oper.map_or(ptr::null(), |oper| oper.op.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationDevice(oper: Option<&TF_Operation>) -> *const c_char {
    oper.map_or(ptr::null(), |oper| oper.device.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationNumOutputs(oper: Option<&TF_Operation>) -> c_int {
    of_node(oper, |_, node| Ok(node.outputs.len() as c_int))
}

/// A reference to a variable has the number of its type, plus 100.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOutputType(oper_out: TF_Output) -> TF_DataType {
    of_output(oper_out, |_, output| Ok(output.dtype))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOutputListLength(
    oper: Option<&TF_Operation>,
    arg_name: Text,
    status: Status,
) -> c_int {
    list_length(oper, arg_name, status, |op| &op.outputs)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationNumInputs(oper: Option<&TF_Operation>) -> c_int {
    of_node(oper, |_, node| Ok(node.inputs.len() as c_int))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationInputType(oper_in: TF_Input) -> TF_DataType {
    of_input(oper_in, |_, node, index| node.input_types[index])
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationInputListLength(
    oper: Option<&TF_Operation>,
    arg_name: Text,
    status: Status,
) -> c_int {
    list_length(oper, arg_name, status, |op| &op.inputs)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationInput(oper_in: TF_Input) -> TF_Output {
    of_input(oper_in, |graph, node, index| graph.to_c(node.inputs[index]))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationAllInputs(
    oper: Option<&TF_Operation>,
    inputs: Slots<TF_Output>,
    max_inputs: c_int,
) {
    of_node(oper, |graph, node| {
        inputs.fill(max_inputs, "inputs", node.inputs.iter().map(|&at| graph.to_c(at)))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOutputNumConsumers(oper_out: TF_Output) -> c_int {
    of_output(oper_out, |_, output| Ok(output.consumers.len() as c_int))
}

/// It gives how many there are, which may be more than it has written.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOutputConsumers(
    oper_out: TF_Output,
    consumers: Slots<TF_Input>,
    max_consumers: c_int,
) -> c_int {
    of_output(oper_out, |graph, output| {
        let to_c =
            |at: &Endpoint| TF_Input { oper: graph.handle(at.node), index: at.index as c_int };
        consumers.fill(max_consumers, "consumers", output.consumers.iter().map(to_c))?;
        Ok(output.consumers.len() as c_int)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationNumControlInputs(oper: Option<&TF_Operation>) -> c_int {
    of_node(oper, |_, node| Ok(node.controls.len() as c_int))
}

/// It gives how many there are, which may be more than it has written.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetControlInputs(
    oper: Option<&TF_Operation>,
    control_inputs: Slots<Handle<TF_Operation>>,
    max_control_inputs: c_int,
) -> c_int {
    of_node(oper, |graph, node| {
        let handles = node.controls.iter().map(|&control| graph.handle(control));
        control_inputs.fill(max_control_inputs, "control_inputs", handles)?;
        Ok(node.controls.len() as c_int)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationNumControlOutputs(oper: Option<&TF_Operation>) -> c_int {
    of_node(oper, |_, node| Ok(node.followers.len() as c_int))
}

/// It gives how many there are, which may be more than it has written.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetControlOutputs(
    oper: Option<&TF_Operation>,
    control_outputs: Slots<Handle<TF_Operation>>,
    max_control_outputs: c_int,
) -> c_int {
    of_node(oper, |graph, node| {
        let handles = node.followers.iter().map(|&follower| graph.handle(follower));
        control_outputs.fill(max_control_outputs, "control_outputs", handles)?;
        Ok(node.followers.len() as c_int)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationToNodeDef(
    oper: Option<&TF_Operation>,
    output_node_def: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        let bytes =
            required(oper, "oper")?.with(|graph, node| Ok(graph.def(node).encode_to_vec()))?;
        TF_Buffer::fill(output_node_def, "output_node_def", &bytes)
    });
}
