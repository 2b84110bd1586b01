//! Sessions. Any number of threads may run one at once, and its graph may grow meanwhile.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use tenfold_tensor::limits::memory_budget;
use tenfold_tf::formats::proto;

use super::prelude::*;
use crate::session::{Config, RunOptions, Session};

#[derive(Default)]
pub struct TF_SessionOptions {
    config: Config,
    is_remote: bool,
}

pub struct TF_Session {
    session: Session,
    is_closed: AtomicBool,
}

/// It always holds just the CPU.
pub struct TF_DeviceList;

impl TF_SessionOptions {
    /// The configuration in the argument `name`. Null stands for the defaults.
    fn config(options: Option<&TF_SessionOptions>, name: &str) -> Result<Config> {
        if options.is_some_and(|options| options.is_remote) {
            fail!(TF_UNIMPLEMENTED, "'{name}' has a target, but sessions run only in this process");
        }
        Ok(options.map(|options| options.config.clone()).unwrap_or_default())
    }
}

impl TF_Session {
    fn new(session: Session) -> Option<Box<TF_Session>> {
        Some(Box::new(TF_Session { session, is_closed: AtomicBool::new(false) }))
    }
}

fn run_options_of(buffer: Option<&TF_Buffer>) -> Result<RunOptions> {
    let bytes = buffer.map_or(Ok(Bytes::new()), |_| TF_Buffer::read(buffer, "run_options"))?;
    Ok(proto::decode(&bytes, "RunOptions in 'run_options'")?)
}

/// `value`, if `index` is that of the only device.
fn of_device<T>(list: Option<&TF_DeviceList>, index: c_int, value: T) -> Result<T> {
    required(list, "list")?;
    ensure!(index == 0, "'index' is {index}, but there is one device");
    Ok(value)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewSessionOptions() -> Box<TF_SessionOptions> {
    Box::default()
}

/// Only the empty target, which is this process, is supported.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetTarget(options: Option<&mut TF_SessionOptions>, target: Text) {
    options
        .into_iter()
        .for_each(|it| it.is_remote = target.bytes().is_some_and(|it| !it.is_empty()));
}

/// Of the `ConfigProto`, `intra_op_parallelism_threads` and `operation_timeout_in_ms` have an effect.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetConfig(
    options: Option<&mut TF_SessionOptions>,
    proto: Data,
    proto_len: usize,
    status: Status,
) {
    report(status, || {
        let bytes = Bytes::copy_from_slice(proto.get(proto_len, "proto")?);
        required(options, "options")?.config = proto::decode(&bytes, "a ConfigProto in 'proto'")?;
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteSessionOptions(options: Option<Box<TF_SessionOptions>>) {
    drop(options);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewSession(
    graph: Option<&TF_Graph>,
    opts: Option<&TF_SessionOptions>,
    status: Status,
) -> Option<Box<TF_Session>> {
    report(status, || {
        let config = TF_SessionOptions::config(opts, "opts")?;
        Ok(TF_Session::new(Session::new(required(graph, "graph")?.share()?, &config)))
    })
}

/// Imports the graph that has just these tags into `graph`, and gives a session with its variables
/// and tables. `run_options` and `meta_graph_def` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn TF_LoadSessionFromSavedModel(
    session_options: Option<&TF_SessionOptions>,
    run_options: Option<&TF_Buffer>,
    export_dir: Text,
    tags: Items<Text>,
    tags_len: c_int,
    graph: Option<&TF_Graph>,
    meta_graph_def: Option<&mut TF_Buffer>,
    status: Status,
) -> Option<Box<TF_Session>> {
    report(status, || {
        let config = TF_SessionOptions::config(session_options, "session_options")?;
        run_options_of(run_options)?;
        let tags = tags.get(tags_len, "tags")?.iter().map(|tag| tag.get("tags").map(String::from));
        let tags: Vec<String> = tags.collect::<Result<_>>()?;
        let (graph, path) = (required(graph, "graph")?.share()?, export_dir.get("export_dir")?);
        let wanted =
            meta_graph_def.map(|it| TF_Buffer::empty(Some(it), "meta_graph_def")).transpose()?;
        let (session, meta_graph) = Session::load(graph, &config, path.as_ref(), &tags)?;
        if let Some(buffer) = wanted {
            *buffer = TF_Buffer::of(&meta_graph)?;
        }
        Ok(TF_Session::new(session))
    })
}

/// Computes `outputs` from `inputs`, and runs `target_opers`. The caller deletes the new tensors in
/// `output_values`, which are null if it fails. Of `run_options`, which may be null, `timeout_in_ms`
/// has an effect. `run_metadata` stays empty.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SessionRun(
    session: Option<&TF_Session>,
    run_options: Option<&TF_Buffer>,
    inputs: Items<TF_Output>,
    input_values: Items<Handle<TF_Tensor>>,
    ninputs: c_int,
    outputs: Items<TF_Output>,
    output_values: Slots<Option<Box<TF_Tensor>>>,
    noutputs: c_int,
    target_opers: Items<Option<&TF_Operation>>,
    ntargets: c_int,
    run_metadata: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        // The caller may use one array for both, so the inputs are read first.
        let read = |value: &Handle<TF_Tensor>| {
            TF_Tensor::read(value.get("input_values").ok(), "input_values")
        };
        let values: Result<Vec<_>> = input_values
            .get(ninputs, "input_values")
            .and_then(|all| all.iter().map(read).collect());
        output_values.fill(noutputs, "output_values", std::iter::repeat_with(|| None))?;
        let TF_Session { session, is_closed } = required(session, "session")?;
        if is_closed.load(Ordering::Relaxed) {
            fail!(TF_CANCELLED, "'session' has been closed");
        }
        run_metadata.map(|it| TF_Buffer::empty(Some(it), "run_metadata")).transpose()?;
        let graph = session.graph.lock();
        let feeds =
            graph.tensors_for(&inputs, ninputs, "inputs")?.into_iter().zip(values?).collect();
        let fetches = graph.tensors_for(&outputs, noutputs, "outputs")?;
        let targets = graph.nodes_for(&target_opers, ntargets, "target_opers")?;
        drop(graph);
        let results = session.run(&run_options_of(run_options)?, feeds, fetches, targets)?;
        let tensors: Vec<_> = results.iter().map(TF_Tensor::of).collect::<Result<_>>()?;
        output_values.fill(noutputs, "output_values", tensors.into_iter().map(Some))
    });
}

/// A session always sees all of its graph, so this has nothing to do.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ExtendSession(session: Option<&TF_Session>, status: Status) {
    report(status, || required(session, "session").map(drop));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CloseSession(session: Option<&TF_Session>, status: Status) {
    report(status, || {
        required(session, "session").map(|it| it.is_closed.store(true, Ordering::Relaxed))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteSession(session: Option<Box<TF_Session>>, status: Status) {
    report(status, || {
        drop(session);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SessionListDevices(
    session: Option<&TF_Session>,
    status: Status,
) -> Option<Box<TF_DeviceList>> {
    report(status, || required(session, "session").map(|_| Some(Box::new(TF_DeviceList))))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteDeviceList(list: Option<Box<TF_DeviceList>>) {
    drop(list);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListCount(list: Option<&TF_DeviceList>) -> c_int {
    list.is_some().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListName(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: Status,
) -> *const c_char {
    report(status, || {
        of_device(list, index, c"/job:localhost/replica:0/task:0/device:CPU:0".as_ptr())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListType(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: Status,
) -> *const c_char {
    report(status, || of_device(list, index, c"CPU".as_ptr()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListMemoryBytes(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: Status,
) -> i64 {
    report_or(status, -1, || of_device(list, index, memory_budget().try_into().unwrap_or(i64::MAX)))
}

/// It tells one run of the program from another.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListIncarnation(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: Status,
) -> u64 {
    report(status, || of_device(list, index, std::process::id().into()))
}
