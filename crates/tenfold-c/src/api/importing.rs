//! Importing a GraphDef. A wrong option is reported by the import.

use tenfold_tf::formats::Endpoint;

use super::prelude::*;
use super::status::c_string;
use crate::failure::Failure;
use crate::graph::{Graph, ImportOptions, Imports, MappedInput};

/// The options name operations, which are looked up once the graph is known.
#[derive(Default)]
pub struct TF_ImportGraphDefOptions {
    plain: ImportOptions,
    mapped: Vec<(MappedInput, TF_Output)>,
    controls: Vec<Handle<TF_Operation>>,
    first_failure: Option<Failure>,
}

#[derive(Default)]
pub struct TF_ImportGraphDefResults {
    outputs: Vec<TF_Output>,
    operations: Vec<Handle<TF_Operation>>,
    /// What `missing_names` point to.
    names: Vec<CString>,
    missing_names: Vec<*const c_char>,
    missing_indices: Vec<c_int>,
}

fn change(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    edit: impl FnOnce(&mut TF_ImportGraphDefOptions) -> Result<()>,
) {
    quietly(|| {
        let opts = required(opts, "opts")?;
        let failure = edit(opts).err();
        opts.first_failure = opts.first_failure.take().or(failure);
        Ok(())
    });
}

impl TF_ImportGraphDefOptions {
    fn for_graph(&self, graph: &Graph) -> Result<ImportOptions> {
        if let Some(failure) = &self.first_failure {
            return Err(failure.clone().about("'options'"));
        }
        let mut options = self.plain.clone();
        let node = |oper: &Handle<TF_Operation>, name| graph.node_for(Some(oper.get(name)?), name);
        for (source, dst) in &self.mapped {
            let at = match source.1 {
                Some(_) => graph.tensor_for(dst, "dst")?,
                None => Endpoint { node: node(&dst.oper, "dst")?, index: 0 },
            };
            options.mapped.insert(source.clone(), at);
        }
        options.controls =
            self.controls.iter().map(|it| node(it, "oper")).collect::<Result<_>>()?;
        Ok(options)
    }
}

fn import(
    graph: Option<&TF_Graph>,
    graph_def: Option<&TF_Buffer>,
    options: Option<&TF_ImportGraphDefOptions>,
) -> Result<TF_ImportGraphDefResults> {
    let (mut graph, bytes) =
        (required(graph, "graph")?.lock(), TF_Buffer::read(graph_def, "graph_def")?);
    let options = required(options, "options")?.for_graph(&graph)?;
    let imports = graph.import_encoded(&bytes, &options).map_err(|it| it.about("'graph_def'"));
    let Imports { outputs, nodes, missing } = imports?;
    let mut results = TF_ImportGraphDefResults {
        outputs: outputs.into_iter().map(|at| graph.to_c(at)).collect(),
        operations: nodes.into_iter().map(|node| graph.handle(node)).collect(),
        names: missing.iter().map(|(name, _)| c_string(name)).collect(),
        missing_names: Vec::new(),
        missing_indices: missing
            .iter()
            .map(|(_, index)| index.map_or(-1, |it| it as c_int))
            .collect(),
    };
    results.missing_names = results.names.iter().map(|name| name.as_ptr()).collect();
    Ok(results)
}

/// Gives C the length and the address of an array of the results.
fn lend<T>(items: &mut [T], count: &Slots<c_int>, address: &Slots<*mut T>) -> Result<()> {
    count.set("count", items.len() as c_int)?;
    address.set("address", items.as_mut_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewImportGraphDefOptions() -> Box<TF_ImportGraphDefOptions> {
    Box::default()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteImportGraphDefOptions(opts: Option<Box<TF_ImportGraphDefOptions>>) {
    drop(opts);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetPrefix(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    prefix: Text,
) {
    change(opts, |opts| prefix.get("prefix").map(|prefix| opts.plain.prefix = prefix.into()));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetDefaultDevice(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    device: Text,
) {
    change(opts, |opts| {
        device.get("device").map(|device| opts.plain.default_device = device.into())
    });
}

/// Whether a node whose name is taken gets another. Otherwise that is an error.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetUniquifyNames(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    uniquify_names: c_uchar,
) {
    opts.into_iter().for_each(|opts| opts.plain.renames_nodes = uniquify_names != 0);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetUniquifyPrefix(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    uniquify_prefix: c_uchar,
) {
    opts.into_iter().for_each(|opts| opts.plain.renames_prefix = uniquify_prefix != 0);
}

/// The imported nodes take `dst`, which is in the graph, in place of their own tensor.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsAddInputMapping(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    src_name: Text,
    src_index: c_int,
    dst: TF_Output,
) {
    change(opts, |opts| {
        opts.mapped.push(((src_name.get("src_name")?.into(), src_index.try_into().ok()), dst));
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsRemapControlDependency(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    src_name: Text,
    dst: Handle<TF_Operation>,
) {
    TF_ImportGraphDefOptionsAddInputMapping(opts, src_name, -1, TF_Output { oper: dst, index: -1 });
}

/// All imported nodes wait for `oper`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsAddControlDependency(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    oper: Handle<TF_Operation>,
) {
    opts.into_iter().for_each(|opts| opts.controls.push(oper));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsAddReturnOutput(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    oper_name: Text,
    index: c_int,
) {
    change(opts, |opts| {
        let index = index.try_into().map_err(|_| error!("'index' is negative"))?;
        opts.plain.wanted_outputs.push((oper_name.get("oper_name")?.into(), index));
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsNumReturnOutputs(
    opts: Option<&TF_ImportGraphDefOptions>,
) -> c_int {
    opts.map_or(0, |opts| opts.plain.wanted_outputs.len() as c_int)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsAddReturnOperation(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    oper_name: Text,
) {
    change(opts, |opts| {
        oper_name.get("oper_name").map(|name| opts.plain.wanted_nodes.push(name.into()))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsNumReturnOperations(
    opts: Option<&TF_ImportGraphDefOptions>,
) -> c_int {
    opts.map_or(0, |opts| opts.plain.wanted_nodes.len() as c_int)
}

/// Adds all of the GraphDef, or nothing.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphImportGraphDef(
    graph: Option<&TF_Graph>,
    graph_def: Option<&TF_Buffer>,
    options: Option<&TF_ImportGraphDefOptions>,
    status: Status,
) {
    report(status, || import(graph, graph_def, options));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphImportGraphDefWithReturnOutputs(
    graph: Option<&TF_Graph>,
    graph_def: Option<&TF_Buffer>,
    options: Option<&TF_ImportGraphDefOptions>,
    return_outputs: Slots<TF_Output>,
    num_return_outputs: c_int,
    status: Status,
) {
    report(status, || {
        let wanted = required(options, "options")?.plain.wanted_outputs.len();
        let room = return_outputs.expect(num_return_outputs, "return_outputs")?;
        ensure!(room == wanted, "'num_return_outputs' is {room}, but the options name {wanted}");
        return_outputs.fill(room, "return_outputs", import(graph, graph_def, options)?.outputs)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphImportGraphDefWithResults(
    graph: Option<&TF_Graph>,
    graph_def: Option<&TF_Buffer>,
    options: Option<&TF_ImportGraphDefOptions>,
    status: Status,
) -> Option<Box<TF_ImportGraphDefResults>> {
    report(status, || Ok(Some(Box::new(import(graph, graph_def, options)?))))
}

/// The array belongs to `results`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefResultsReturnOutputs(
    results: Option<&mut TF_ImportGraphDefResults>,
    num_outputs: Slots<c_int>,
    outputs: Slots<*mut TF_Output>,
) {
    quietly(|| lend(&mut required(results, "results")?.outputs, &num_outputs, &outputs));
}

/// The array belongs to `results`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefResultsReturnOperations(
    results: Option<&mut TF_ImportGraphDefResults>,
    num_opers: Slots<c_int>,
    opers: Slots<*mut Handle<TF_Operation>>,
) {
    quietly(|| lend(&mut required(results, "results")?.operations, &num_opers, &opers));
}

/// The mapped inputs that the GraphDef does not have. The arrays belong to `results`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefResultsMissingUnusedInputMappings(
    results: Option<&mut TF_ImportGraphDefResults>,
    num_missing: Slots<c_int>,
    src_names: Slots<*mut *const c_char>,
    src_indexes: Slots<*mut c_int>,
) {
    quietly(|| {
        let results = required(results, "results")?;
        lend(&mut results.missing_names, &num_missing, &src_names)?;
        lend(&mut results.missing_indices, &num_missing, &src_indexes)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteImportGraphDefResults(results: Option<Box<TF_ImportGraphDefResults>>) {
    drop(results);
}
