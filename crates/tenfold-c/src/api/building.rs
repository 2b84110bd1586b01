//! Building an operation. A wrong argument to a function that has no status is reported by
//! `TF_FinishOperation`.

use std::sync::Arc;

use tenfold_tf::formats::proto::NodeDef;

use super::prelude::*;
use super::status::TF_INVALID_ARGUMENT;
use crate::attributes;
use crate::failure::Failure;
use crate::graph::{Description, Given, Graph};

pub struct TF_OperationDescription {
    graph: Arc<TF_Graph>,
    description: Description,
    first_failure: Option<Failure>,
}

/// Changes a description, or notes why that failed.
pub(super) fn change(
    desc: Option<&mut TF_OperationDescription>,
    edit: impl FnOnce(&Graph, &mut Description) -> Result<()>,
) {
    quietly(|| {
        let desc = required(desc, "desc")?;
        let outcome = edit(&desc.graph.lock(), &mut desc.description);
        desc.first_failure = desc.first_failure.take().or(outcome.err());
        Ok(())
    });
}

/// The description must be given to `TF_FinishOperation`, which deletes it.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewOperation(
    graph: Option<&TF_Graph>,
    op_type: Text,
    oper_name: Text,
) -> Option<Box<TF_OperationDescription>> {
    quietly(|| {
        let (graph, description) = (required(graph, "graph")?.share()?, Description::default());
        let mut desc = TF_OperationDescription { graph, description, first_failure: None };
        change(Some(&mut desc), |_, description| {
            description.def =
                NodeDef::new(oper_name.get("oper_name")?, op_type.get("op_type")?, []);
            Ok(())
        });
        Ok(Some(Box::new(desc)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewOperationLocked(
    graph: Option<&TF_Graph>,
    op_type: Text,
    oper_name: Text,
) -> Option<Box<TF_OperationDescription>> {
    TF_NewOperation(graph, op_type, oper_name)
}

/// The device is kept in the graph, and everything runs on the CPU.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetDevice(desc: Option<&mut TF_OperationDescription>, device: Text) {
    change(desc, |_, description| {
        description.def.device = device.get("device")?.into();
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AddInput(desc: Option<&mut TF_OperationDescription>, input: TF_Output) {
    change(desc, |graph, description| {
        description.inputs.push(Given::One(graph.tensor_for(&input, "input")?));
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AddInputList(
    desc: Option<&mut TF_OperationDescription>,
    inputs: Items<TF_Output>,
    num_inputs: c_int,
) {
    change(desc, |graph, description| {
        description.inputs.push(Given::List(graph.tensors_for(&inputs, num_inputs, "inputs")?));
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AddControlInput(
    desc: Option<&mut TF_OperationDescription>,
    input: Option<&TF_Operation>,
) {
    change(desc, |graph, description| {
        description.controls.push(graph.node_for(input, "input")?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ColocateWith(
    desc: Option<&mut TF_OperationDescription>,
    op: Option<&TF_Operation>,
) {
    change(desc, |graph, Description { def, .. }| {
        let mut group = attributes::find_list(def, "_class").unwrap_or_default();
        group.strings.push(format!("loc:@{}", graph.def(graph.node_for(op, "op")?).name).into());
        group.strings.sort();
        group.strings.dedup();
        attributes::set(def, "_class", attributes::encode(attributes::list(group)));
        Ok(())
    });
}

/// Checks the operation's attributes, types and shapes, and adds it to its graph.
#[unsafe(no_mangle)]
pub extern "C" fn TF_FinishOperation(
    desc: Option<Box<TF_OperationDescription>>,
    status: Status,
) -> Handle<TF_Operation> {
    report(status, || {
        let TF_OperationDescription { graph, description, first_failure } =
            *required(desc, "desc")?;
        let subject = format!("the node '{}'", description.def.name);
        let mut graph = graph.lock();
        let added =
            first_failure.map_or_else(|| graph.add(description), |it| Err(it.about(subject)));
        // TensorFlow has this one code for all that is wrong with a description.
        let node = added.map_err(|failure| Failure { code: TF_INVALID_ARGUMENT, ..failure })?;
        Ok(graph.handle(node))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FinishOperationLocked(
    desc: Option<Box<TF_OperationDescription>>,
    status: Status,
) -> Handle<TF_Operation> {
    TF_FinishOperation(desc, status)
}
