//! Functions. Once a graph has one, its name can be used as an op's.

use bytes::Bytes;

use super::prelude::*;
use super::status::c_string;
use crate::attributes;
use crate::graph::{Function, Outline};

pub struct TF_Function {
    function: Function,
    name: CString,
}

pub struct TF_FunctionOptions;

impl TF_Function {
    fn new(function: Function) -> Box<TF_Function> {
        Box::new(TF_Function { name: c_string(&function.name), function })
    }
}

/// Each of `items` with its name, if `names` is not null.
fn named<T>(
    items: Vec<T>,
    names: &Items<Text>,
    argument: &str,
) -> Result<Vec<(T, Option<String>)>> {
    let names = names.get(if names.is_null() { 0 } else { items.len() }, argument)?;
    let name = |index: usize| names.get(index).map(|name| name.get(argument).map(String::from));
    items.into_iter().zip(0..).map(|(item, index)| Ok((item, name(index).transpose()?))).collect()
}

/// Makes a function of `opers`, or if `num_opers` is -1, of all operations but those of the inputs.
/// `output_names` and `description` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphToFunction(
    fn_body: Option<&TF_Graph>,
    fn_name: Text,
    append_hash_to_fn_name: c_uchar,
    num_opers: c_int,
    opers: Items<Option<&TF_Operation>>,
    ninputs: c_int,
    inputs: Items<TF_Output>,
    noutputs: c_int,
    outputs: Items<TF_Output>,
    output_names: Items<Text>,
    opts: Option<&TF_FunctionOptions>,
    description: Text,
    status: Status,
) -> Option<Box<TF_Function>> {
    TF_GraphToFunctionWithControlOutputs(
        fn_body,
        fn_name,
        append_hash_to_fn_name,
        num_opers,
        opers,
        ninputs,
        inputs,
        noutputs,
        outputs,
        output_names,
        0,
        Items::default(),
        Items::default(),
        opts,
        description,
        status,
    )
}

/// The control outputs run on each call, although no output needs them.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphToFunctionWithControlOutputs(
    fn_body: Option<&TF_Graph>,
    fn_name: Text,
    append_hash_to_fn_name: c_uchar,
    num_opers: c_int,
    opers: Items<Option<&TF_Operation>>,
    ninputs: c_int,
    inputs: Items<TF_Output>,
    noutputs: c_int,
    outputs: Items<TF_Output>,
    output_names: Items<Text>,
    ncontrol_outputs: c_int,
    control_outputs: Items<Option<&TF_Operation>>,
    control_output_names: Items<Text>,
    _opts: Option<&TF_FunctionOptions>,
    description: Text,
    status: Status,
) -> Option<Box<TF_Function>> {
    report(status, || {
        let graph = required(fn_body, "fn_body")?.lock();
        let body = (num_opers != -1).then(|| graph.nodes_for(&opers, num_opers, "opers"));
        let outputs = graph.tensors_for(&outputs, noutputs, "outputs")?;
        let controls = graph.nodes_for(&control_outputs, ncontrol_outputs, "control_outputs")?;
        let function = graph.to_function(Outline {
            name: fn_name.get("fn_name")?.into(),
            is_hashed: append_hash_to_fn_name != 0,
            description: description.optional("description")?.unwrap_or_default().into(),
            body: body.transpose()?.map(FromIterator::from_iter),
            inputs: graph.tensors_for(&inputs, ninputs, "inputs")?,
            outputs: named(outputs, &output_names, "output_names")?,
            control_outputs: named(controls, &control_output_names, "control_output_names")?,
        })?;
        Ok(Some(TF_Function::new(function)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionImportFunctionDef(
    proto: Data,
    proto_len: usize,
    status: Status,
) -> Option<Box<TF_Function>> {
    report(status, || {
        let function = Function::read(Bytes::copy_from_slice(proto.get(proto_len, "proto")?), true);
        Ok(Some(TF_Function::new(function.map_err(|failure| failure.about("'proto'"))?)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionToFunctionDef(
    func: Option<&TF_Function>,
    output_func_def: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        TF_Buffer::fill(
            output_func_def,
            "output_func_def",
            &required(func, "func")?.function.encoded,
        )
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionName(func: Option<&TF_Function>) -> *const c_char {
    func.map_or(std::ptr::null(), |func| func.name.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionSetAttrValueProto(
    func: Option<&mut TF_Function>,
    attr_name: Text,
    proto: Data,
    proto_len: usize,
    status: Status,
) {
    report(status, || {
        let value = attributes::checked(proto.get(proto_len, "proto")?)?;
        required(func, "func")?.function.set_attribute(attr_name.get("attr_name")?, value);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionGetAttrValueProto(
    func: Option<&TF_Function>,
    attr_name: Text,
    output_attr_value: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        let value = required(func, "func")?.function.attribute(attr_name.get("attr_name")?)?;
        TF_Buffer::fill(output_attr_value, "output_attr_value", &value)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteFunction(func: Option<Box<TF_Function>>) {
    drop(func);
}

/// `grad` may be null. It is kept in the graph, but `TF_AddGradients` cannot use it.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphCopyFunction(
    graph: Option<&TF_Graph>,
    func: Option<&TF_Function>,
    grad: Option<&TF_Function>,
    status: Status,
) {
    report(status, || {
        let (mut graph, function) =
            (required(graph, "graph")?.lock(), &required(func, "func")?.function);
        graph.add_function(function)?;
        let Some(TF_Function { function: gradient, .. }) = grad else { return Ok(()) };
        graph.add_function(gradient)?;
        graph.register_gradient(&function.name, &gradient.name)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphNumFunctions(graph: Option<&TF_Graph>) -> c_int {
    graph.map_or(0, |graph| graph.lock().live.functions().len() as c_int)
}

/// It gives how many it has written. The caller deletes them.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphGetFunctions(
    graph: Option<&TF_Graph>,
    funcs: Slots<Box<TF_Function>>,
    max_func: c_int,
    status: Status,
) -> c_int {
    report(status, || {
        let graph = required(graph, "graph")?.lock();
        Ok(funcs.fill(max_func, "funcs", graph.functions().map(TF_Function::new))? as c_int)
    })
}
