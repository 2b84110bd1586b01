//! What is left out. Each function exists so that bindings link. It sets `TF_UNIMPLEMENTED` if it has
//! a status, and gives null or zero.

use super::attribute_getters::TF_AttrType;
use super::functions::TF_Function;
use super::importing::{TF_ImportGraphDefOptions, TF_ImportGraphDefResults};
use super::prelude::*;
use super::sessions::{TF_DeviceList, TF_Session, TF_SessionOptions};

enumeration! {
    TFE_ContextDevicePlacementPolicy {
        TFE_DEVICE_PLACEMENT_EXPLICIT = 0,
        TFE_DEVICE_PLACEMENT_WARN = 1,
        TFE_DEVICE_PLACEMENT_SILENT = 2,
        TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3,
    }
}

pub type TF_LogListener = Option<extern "C" fn(message: *const c_char)>;

pub struct TF_ApiDefMap;
pub struct TF_DeprecatedSession;
pub struct TF_Library;
pub struct TF_Server;
pub struct TFE_Context;
pub struct TFE_ContextOptions;
pub struct TFE_Op;
pub struct TFE_TensorDebugInfo;
pub struct TFE_TensorHandle;

fn refuse(status: Status, function: &str, reason: &str) {
    report(status, || fail!(TF_UNIMPLEMENTED, "{function}: {reason}"))
}

/// Sets the argument if it is the status, and ignores any other.
macro_rules! take {
    (status $status:ident, $function:ident, $reason:literal) => {
        refuse($status, stringify!($function), $reason)
    };
    ($_:ident $other:ident, $function:ident, $reason:literal) => {
        let _ = $other;
    };
}

macro_rules! left_out {
    ($($reason:literal { $(fn $name:ident($($argument:ident: $ty:ty),*) $(-> $result:ty)?;)* })*) => {$($(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($($argument: $ty),*) $(-> $result)? {
            $(take!($argument $argument, $name, $reason);)*
            $(<$result>::default())?
        }
    )*)*};
}

left_out! {
    "eager execution is not supported; build a graph" {
        fn TFE_NewContextOptions() -> *mut TFE_ContextOptions;
        fn TFE_ContextOptionsSetConfig(options: *mut TFE_ContextOptions, proto: Data,
            proto_len: usize, status: Status);
        fn TFE_ContextOptionsSetAsync(options: *mut TFE_ContextOptions, enable: c_uchar);
        fn TFE_ContextOptionsSetDevicePlacementPolicy(options: *mut TFE_ContextOptions,
            policy: TFE_ContextDevicePlacementPolicy);
        fn TFE_DeleteContextOptions(options: *mut TFE_ContextOptions);
        fn TFE_NewContext(options: *const TFE_ContextOptions, status: Status) -> *mut TFE_Context;
        fn TFE_DeleteContext(context: *mut TFE_Context);
        fn TFE_ContextListDevices(context: *mut TFE_Context, status: Status) -> *mut TF_DeviceList;
        fn TFE_ContextClearCaches(context: *mut TFE_Context);
        fn TFE_ContextSetThreadLocalDevicePlacementPolicy(context: *mut TFE_Context,
            policy: TFE_ContextDevicePlacementPolicy);
        fn TFE_ContextGetDevicePlacementPolicy(context: *mut TFE_Context) -> TFE_ContextDevicePlacementPolicy;
        fn TFE_ContextSetServerDef(context: *mut TFE_Context, keep_alive_secs: c_int, proto: Data,
            proto_len: usize, status: Status);
        fn TFE_ContextAddFunctionDef(context: *mut TFE_Context, proto: Data, proto_len: usize,
            status: Status);
        fn TFE_ContextAddFunction(context: *mut TFE_Context, function: *mut TF_Function,
            status: Status);
        fn TFE_ContextRemoveFunction(context: *mut TFE_Context, name: Text, status: Status);
        fn TFE_ContextHasFunction(context: *mut TFE_Context, name: Text) -> c_uchar;
        fn TFE_ContextEnableRunMetadata(context: *mut TFE_Context);
        fn TFE_ContextDisableRunMetadata(context: *mut TFE_Context);
        fn TFE_ContextExportRunMetadata(context: *mut TFE_Context, buffer: *mut TF_Buffer,
            status: Status);
        fn TFE_ContextStartStep(context: *mut TFE_Context);
        fn TFE_ContextEndStep(context: *mut TFE_Context);
        fn TFE_NewTensorHandle(tensor: *const TF_Tensor, status: Status) -> *mut TFE_TensorHandle;
        fn TFE_DeleteTensorHandle(handle: *mut TFE_TensorHandle);
        fn TFE_TensorHandleDataType(handle: *mut TFE_TensorHandle) -> TF_DataType;
        fn TFE_TensorHandleNumDims(handle: *mut TFE_TensorHandle, status: Status) -> c_int;
        fn TFE_TensorHandleNumElements(handle: *mut TFE_TensorHandle, status: Status) -> i64;
        fn TFE_TensorHandleDim(handle: *mut TFE_TensorHandle, dim_index: c_int,
            status: Status) -> i64;
        fn TFE_TensorHandleDeviceName(handle: *mut TFE_TensorHandle, status: Status) -> Text;
        fn TFE_TensorHandleBackingDeviceName(handle: *mut TFE_TensorHandle, status: Status) -> Text;
        fn TFE_TensorHandleCopySharingTensor(handle: *mut TFE_TensorHandle,
            status: Status) -> *mut TFE_TensorHandle;
        fn TFE_TensorHandleResolve(handle: *mut TFE_TensorHandle, status: Status) -> *mut TF_Tensor;
        fn TFE_TensorHandleCopyToDevice(handle: *mut TFE_TensorHandle, context: *mut TFE_Context,
            device: Text, status: Status) -> *mut TFE_TensorHandle;
        fn TFE_TensorHandleTensorDebugInfo(handle: *mut TFE_TensorHandle,
            status: Status) -> *mut TFE_TensorDebugInfo;
        fn TFE_DeleteTensorDebugInfo(info: *mut TFE_TensorDebugInfo);
        fn TFE_TensorDebugInfoOnDeviceNumDims(info: *mut TFE_TensorDebugInfo) -> c_int;
        fn TFE_TensorDebugInfoOnDeviceDim(info: *mut TFE_TensorDebugInfo, dim_index: c_int) -> i64;
        fn TFE_NewOp(context: *mut TFE_Context, name: Text, status: Status) -> *mut TFE_Op;
        fn TFE_DeleteOp(op: *mut TFE_Op);
        fn TFE_OpGetName(op: *const TFE_Op, status: Status) -> Text;
        fn TFE_OpGetContext(op: *const TFE_Op, status: Status) -> *mut TFE_Context;
        fn TFE_OpSetDevice(op: *mut TFE_Op, device: Text, status: Status);
        fn TFE_OpGetDevice(op: *const TFE_Op, status: Status) -> Text;
        fn TFE_OpAddInput(op: *mut TFE_Op, input: *mut TFE_TensorHandle, status: Status);
        fn TFE_OpAddInputList(op: *mut TFE_Op, inputs: *mut *mut TFE_TensorHandle,
            num_inputs: c_int, status: Status);
        fn TFE_OpGetFlatInputCount(op: *const TFE_Op, status: Status) -> c_int;
        fn TFE_OpGetFlatInput(op: *const TFE_Op, index: c_int,
            status: Status) -> *mut TFE_TensorHandle;
        fn TFE_OpGetAttrType(op: *mut TFE_Op, attr_name: Text, is_list: *mut c_uchar,
            status: Status) -> TF_AttrType;
        fn TFE_OpNameGetAttrType(context: *mut TFE_Context, name: Text, attr_name: Text,
            is_list: *mut c_uchar, status: Status) -> TF_AttrType;
        fn TFE_OpSetAttrString(op: *mut TFE_Op, attr_name: Text, value: Data, length: usize);
        fn TFE_OpSetAttrInt(op: *mut TFE_Op, attr_name: Text, value: i64);
        fn TFE_OpSetAttrFloat(op: *mut TFE_Op, attr_name: Text, value: f32);
        fn TFE_OpSetAttrBool(op: *mut TFE_Op, attr_name: Text, value: c_uchar);
        fn TFE_OpSetAttrType(op: *mut TFE_Op, attr_name: Text, value: TF_DataType);
        fn TFE_OpSetAttrShape(op: *mut TFE_Op, attr_name: Text, dims: Items<i64>, num_dims: c_int,
            status: Status);
        fn TFE_OpSetAttrFunction(op: *mut TFE_Op, attr_name: Text, value: *const TFE_Op);
        fn TFE_OpSetAttrFunctionName(op: *mut TFE_Op, attr_name: Text, value: Text, length: usize);
        fn TFE_OpSetAttrTensor(op: *mut TFE_Op, attr_name: Text, value: *mut TF_Tensor,
            status: Status);
        fn TFE_OpSetAttrStringList(op: *mut TFE_Op, attr_name: Text, values: Items<Data>,
            lengths: Items<usize>, count: c_int);
        fn TFE_OpSetAttrIntList(op: *mut TFE_Op, attr_name: Text, values: Items<i64>, count: c_int);
        fn TFE_OpSetAttrFloatList(op: *mut TFE_Op, attr_name: Text, values: Items<f32>,
            count: c_int);
        fn TFE_OpSetAttrBoolList(op: *mut TFE_Op, attr_name: Text, values: Items<c_uchar>,
            count: c_int);
        fn TFE_OpSetAttrTypeList(op: *mut TFE_Op, attr_name: Text, values: Items<TF_DataType>,
            count: c_int);
        fn TFE_OpSetAttrShapeList(op: *mut TFE_Op, attr_name: Text, dims: *mut *const i64,
            num_dims: Items<c_int>, count: c_int, status: Status);
        fn TFE_OpSetAttrFunctionList(op: *mut TFE_Op, attr_name: Text, values: *mut *const TFE_Op,
            count: c_int);
        fn TFE_OpGetInputLength(op: *mut TFE_Op, name: Text, status: Status) -> c_int;
        fn TFE_OpGetOutputLength(op: *mut TFE_Op, name: Text, status: Status) -> c_int;
        fn TFE_Execute(op: *mut TFE_Op, results: *mut *mut TFE_TensorHandle,
            num_results: *mut c_int, status: Status);
    }
    "partial runs are not supported; use TF_SessionRun" {
        fn TF_SessionPRunSetup(session: *mut TF_Session, inputs: Items<TF_Output>, ninputs: c_int,
            outputs: Items<TF_Output>, noutputs: c_int, target_opers: Items<*const TF_Operation>,
            ntargets: c_int, handle: *mut Text, status: Status);
        fn TF_SessionPRun(session: *mut TF_Session, handle: Text, inputs: Items<TF_Output>,
            input_values: Items<*mut TF_Tensor>, ninputs: c_int, outputs: Items<TF_Output>,
            output_values: *mut *mut TF_Tensor, noutputs: c_int,
            target_opers: Items<*const TF_Operation>, ntargets: c_int, status: Status);
        fn TF_DeletePRunHandle(handle: Text);
    }
    "deprecated sessions are not supported; use TF_NewSession" {
        fn TF_NewDeprecatedSession(options: *const TF_SessionOptions,
            status: Status) -> *mut TF_DeprecatedSession;
        fn TF_CloseDeprecatedSession(session: *mut TF_DeprecatedSession, status: Status);
        fn TF_DeleteDeprecatedSession(session: *mut TF_DeprecatedSession, status: Status);
        fn TF_DeprecatedSessionListDevices(session: *mut TF_DeprecatedSession,
            status: Status) -> *mut TF_DeviceList;
        fn TF_Reset(options: *const TF_SessionOptions, containers: *mut Text, count: c_int,
            status: Status);
        fn TF_ExtendGraph(session: *mut TF_DeprecatedSession, proto: Data, proto_len: usize,
            status: Status);
        fn TF_Run(session: *mut TF_DeprecatedSession, run_options: *const TF_Buffer,
            input_names: *mut Text, inputs: *mut *mut TF_Tensor, ninputs: c_int,
            output_names: *mut Text, outputs: *mut *mut TF_Tensor, noutputs: c_int,
            targets: *mut Text, ntargets: c_int, run_metadata: *mut TF_Buffer, status: Status);
        fn TF_PRunSetup(session: *mut TF_DeprecatedSession, input_names: *mut Text, ninputs: c_int,
            output_names: *mut Text, noutputs: c_int, targets: *mut Text, ntargets: c_int,
            handle: *mut Text, status: Status);
        fn TF_PRun(session: *mut TF_DeprecatedSession, handle: Text, input_names: *mut Text,
            inputs: *mut *mut TF_Tensor, ninputs: c_int, output_names: *mut Text,
            outputs: *mut *mut TF_Tensor, noutputs: c_int, targets: *mut Text, ntargets: c_int,
            status: Status);
    }
    "TensorFlow's plug-ins cannot be loaded; the ops of TensorFlow Text are built in" {
        fn TF_LoadLibrary(path: Text, status: Status) -> *mut TF_Library;
        fn TF_GetOpList(library: *mut TF_Library) -> TF_Buffer;
        fn TF_DeleteLibraryHandle(library: *mut TF_Library);
        fn TF_LoadPluggableDeviceLibrary(path: Text, status: Status) -> *mut TF_Library;
        fn TF_DeletePluggableDeviceLibraryHandle(library: *mut TF_Library);
        fn TF_RegisterFilesystemPlugin(path: Text, status: Status);
    }
    "TensorFlow's kernels and documentation are not there to list; see `tenfold ops`" {
        fn TF_NewApiDefMap(op_list: *mut TF_Buffer, status: Status) -> *mut TF_ApiDefMap;
        fn TF_DeleteApiDefMap(map: *mut TF_ApiDefMap);
        fn TF_ApiDefMapPut(map: *mut TF_ApiDefMap, text: Text, text_len: usize, status: Status);
        fn TF_ApiDefMapGet(map: *mut TF_ApiDefMap, name: Text, name_len: usize,
            status: Status) -> *mut TF_Buffer;
        fn TF_GetAllRegisteredKernels(status: Status) -> *mut TF_Buffer;
        fn TF_GetRegisteredKernelsForOp(name: Text, status: Status) -> *mut TF_Buffer;
    }
    "it takes a C++ object; use TF_GraphImportGraphDefWithResults" {
        fn TF_GraphImportGraphDefWithResultsNoSerialization(graph: *mut TF_Graph,
            graph_def: *const TF_Buffer, options: *const TF_ImportGraphDefOptions,
            status: Status) -> *mut TF_ImportGraphDefResults;
    }
    "distributed execution is not supported" {
        fn TF_NewServer(proto: Data, proto_len: usize, status: Status) -> *mut TF_Server;
        fn TF_ServerStart(server: *mut TF_Server, status: Status);
        fn TF_ServerStop(server: *mut TF_Server, status: Status);
        fn TF_ServerJoin(server: *mut TF_Server, status: Status);
        fn TF_ServerTarget(server: *mut TF_Server) -> Text;
        fn TF_DeleteServer(server: *mut TF_Server);
    }
    "a finished operation cannot be changed" {
        fn TF_UpdateEdge(graph: *mut TF_Graph, new_src: TF_Output, dst: TF_Input, status: Status);
        fn TF_AddWhileInputHack(graph: *mut TF_Graph, new_src: TF_Output, dst: *mut TF_Operation,
            status: Status);
        fn TF_SetAttr(graph: *mut TF_Graph, op: *mut TF_Operation, attr_name: Text,
            proto: *mut TF_Buffer, status: Status);
        fn TF_ClearAttr(graph: *mut TF_Graph, op: *mut TF_Operation, attr_name: Text,
            status: Status);
        fn TF_SetHandleShapeAndType(graph: *mut TF_Graph, output: TF_Output, proto: Data,
            proto_len: usize, status: Status);
        fn TF_GetHandleShapeAndType(graph: *mut TF_Graph, output: TF_Output) -> *mut TF_Buffer;
    }
    "it has no effect on what a graph computes" {
        fn TF_SetFullType(graph: *mut TF_Graph, op: *mut TF_Operation, proto: *const TF_Buffer);
        fn TF_SetRequestedDevice(graph: *mut TF_Graph, op: *mut TF_Operation, device: Text);
        fn TF_SetRequireShapeInferenceFns(graph: *mut TF_Graph, require: bool);
        fn TF_RegisterLogListener(listener: TF_LogListener);
    }
}

/// Sessions of the graph then fail with `TF_UNIMPLEMENTED`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_AddOperationControlInput(
    graph: Option<&TF_Graph>,
    _op: Option<&TF_Operation>,
    _input: Option<&TF_Operation>,
) {
    graph.into_iter().for_each(|it| it.lock().refused_change = Some("TF_AddOperationControlInput"));
}

/// Sessions of the graph then fail with `TF_UNIMPLEMENTED`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_RemoveAllControlInputs(graph: Option<&TF_Graph>, _op: Option<&TF_Operation>) {
    graph.into_iter().for_each(|it| it.lock().refused_change = Some("TF_RemoveAllControlInputs"));
}
