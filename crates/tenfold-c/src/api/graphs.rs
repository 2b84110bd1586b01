//! Graphs, and the shapes and values of their tensors.

use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};

use prost::Message;
use tenfold_ir::{Dim, Shape};
use tenfold_tf::formats::Endpoint;
use tenfold_tf::formats::proto::{ListedOp, OpList, Versions};

use super::prelude::*;
use crate::graph::{Graph, Operation, SharedGraph};
use crate::registry;
use crate::session::{Config, RunOptions, Session};

pub type TF_Graph = SharedGraph;

pub type TF_Operation = Operation;

/// The output of an operation at an index.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TF_Output {
    pub oper: Handle<TF_Operation>,
    pub index: c_int,
}

/// The input of an operation at an index.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TF_Input {
    pub oper: Handle<TF_Operation>,
    pub index: c_int,
}

impl Default for TF_Output {
    fn default() -> TF_Output {
        TF_Output { oper: Handle::default(), index: -1 }
    }
}

/// Between the graph's positions and what C has for them.
impl Graph {
    pub(crate) fn handle(&self, node: usize) -> Handle<TF_Operation> {
        Handle::of(&self.nodes[node].operation)
    }

    pub(crate) fn to_c(&self, at: Endpoint) -> TF_Output {
        TF_Output { oper: self.handle(at.node), index: at.index as c_int }
    }

    /// The node of the argument `name`.
    pub(crate) fn node_for(&self, operation: Option<&TF_Operation>, name: &str) -> Result<usize> {
        let operation = required(operation, name)?;
        let foreign =
            || error!("'{name}' has the node {:?}, which is in another graph", operation.name);
        Ok(self.position_of(operation).ok_or_else(foreign)?)
    }

    /// The tensor of the argument `name`.
    pub(crate) fn tensor_for(&self, output: &TF_Output, name: &str) -> Result<Endpoint> {
        let node = self.node_for(Some(output.oper.get(name)?), name)?;
        let (index, count) = (output.index, self.nodes[node].outputs.len());
        match usize::try_from(index) {
            Ok(index) if index < count => Ok(Endpoint { node, index }),
            _ => fail!(
                TF_OUT_OF_RANGE,
                "'{name}' has output {index} of '{}', which has {count}",
                self.def(node).name
            ),
        }
    }

    pub(crate) fn tensors_for(
        &self,
        outputs: &Items<TF_Output>,
        count: c_int,
        name: &str,
    ) -> Result<Vec<Endpoint>> {
        outputs.get(count, name)?.iter().map(|output| self.tensor_for(output, name)).collect()
    }

    pub(crate) fn nodes_for(
        &self,
        operations: &Items<Option<&TF_Operation>>,
        count: c_int,
        name: &str,
    ) -> Result<Vec<usize>> {
        operations
            .get(count, name)?
            .iter()
            .map(|&operation| self.node_for(operation, name))
            .collect()
    }
}

/// A shape with -1 for each unknown size, or with the rank -1 if that is unknown.
pub(crate) fn shape_for(dims: &Items<i64>, rank: c_int, name: &str) -> Result<Shape> {
    if rank < 0 {
        return Ok(Shape::UNRANKED);
    }
    let sizes = dims.get(rank, name)?;
    ensure!(sizes.iter().all(|&size| size >= -1), "'{name}' has a size below -1");
    let shape: Shape = sizes.iter().map(|&size| Dim::from_signed(size)).collect();
    shape.check_limits().map_err(|error| error.about(format_args!("'{name}':")))?;
    Ok(shape)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewGraph() -> *mut TF_Graph {
    // Rust never frees the main thread's handle. Unless this holds it, valgrind takes it for a leak.
    static FIRST_THREAD: OnceLock<Thread> = OnceLock::new();
    FIRST_THREAD.get_or_init(thread::current);
    Arc::into_raw(SharedGraph::new()).cast_mut()
}

/// The graph and its operations live on for as long as a session has them.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteGraph(graph: Slots<TF_Graph>) {
    delete(graph.address(0));
}

/// Gives up the share that [`TF_NewGraph`] has handed out.
pub(super) fn delete(graph: *mut TF_Graph) {
    if !graph.is_null() {
        // SAFETY: the pointer is from `TF_NewGraph`, and its holder deletes it once.
        drop(unsafe { Arc::from_raw(graph) });
    }
}

/// It gives null if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphOperationByName(
    graph: Option<&TF_Graph>,
    oper_name: Text,
) -> Handle<TF_Operation> {
    quietly(|| {
        let graph = required(graph, "graph")?.lock();
        Ok(graph
            .find(oper_name.get("oper_name")?)
            .map(|node| graph.handle(node))
            .unwrap_or_default())
    })
}

/// Walks the operations, from a `pos` of 0 until it gives null.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphNextOperation(
    graph: Option<&TF_Graph>,
    pos: Option<&mut usize>,
) -> Handle<TF_Operation> {
    quietly(|| {
        let (graph, next) = (required(graph, "graph")?.lock(), required(pos, "pos")?);
        ensure!(*next < graph.nodes.len(), "there are no more");
        *next += 1;
        Ok(graph.handle(*next - 1))
    })
}

/// Adds to what is known of a tensor's shape.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphSetTensorShape(
    graph: Option<&TF_Graph>,
    output: TF_Output,
    dims: Items<i64>,
    num_dims: c_int,
    status: Status,
) {
    report(status, || {
        let mut graph = required(graph, "graph")?.lock();
        let at = graph.tensor_for(&output, "output")?;
        graph.refine_shape(at, &shape_for(&dims, num_dims, "dims")?)
    });
}

/// It gives -1 if the rank is unknown.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphGetTensorNumDims(
    graph: Option<&TF_Graph>,
    output: TF_Output,
    status: Status,
) -> c_int {
    report_or(status, -1, || {
        let mut graph = required(graph, "graph")?.lock();
        let at = graph.tensor_for(&output, "output")?;
        Ok(graph.shape(at).rank().map_or(-1, |rank| rank as c_int))
    })
}

/// `num_dims` must be the rank. An unknown size is -1.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphGetTensorShape(
    graph: Option<&TF_Graph>,
    output: TF_Output,
    dims: Slots<i64>,
    num_dims: c_int,
    status: Status,
) {
    report(status, || {
        let mut graph = required(graph, "graph")?.lock();
        let at = graph.tensor_for(&output, "output")?;
        let shape = graph.shape(at);
        let rank = shape.rank().map_or(-1, |rank| rank as c_int);
        ensure!(rank == num_dims, "'num_dims' is {num_dims}, but the rank is {rank}");
        let sizes = shape.dims().unwrap_or_default().iter().map(|size| size.to_signed());
        dims.fill(rank.max(0), "dims", sizes).map(drop)
    });
}

/// Gives 1 and a new tensor if the value depends on no placeholder and no state, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TryEvaluateConstant(
    graph: Option<&TF_Graph>,
    output: TF_Output,
    result: Slots<Option<Box<TF_Tensor>>>,
    status: Status,
) -> c_uchar {
    report(status, || {
        result.set("result", None)?;
        let shared = required(graph, "graph")?;
        let mut graph = shared.lock();
        let at = graph.tensor_for(&output, "output")?;
        graph.infer_shapes();
        let varies = |node: usize| {
            graph.def(node).op.starts_with("Placeholder")
                || graph.nodes[node].definition.as_ref().is_none_or(|op| op.is_stateful)
        };
        let value = match &graph.output(at).known.value {
            Some(value) => (graph.output(at).dtype, value.tensor()?),
            None if graph.needed_by([at.node], |_| false).into_iter().any(varies) => return Ok(0),
            None => {
                drop(graph);
                let session = Session::new(shared.share()?, &Config::default());
                session.run(&RunOptions::default(), Vec::new(), vec![at], Vec::new())?.remove(0)
            }
        };
        result.set("result", Some(TF_Tensor::of(&value)?))?;
        Ok(1)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphToGraphDef(
    graph: Option<&TF_Graph>,
    output_graph_def: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        let bytes = required(graph, "graph")?.lock().to_graph_def();
        TF_Buffer::fill(output_graph_def, "output_graph_def", &bytes)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphVersions(
    graph: Option<&TF_Graph>,
    output_version_def: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        let versions = Versions { producer: required(graph, "graph")?.lock().producer };
        TF_Buffer::fill(output_version_def, "output_version_def", &versions.encode_to_vec())
    });
}

/// The `OpDef` of an op or function, without documentation or the allowed values of attributes.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphGetOpDef(
    graph: Option<&TF_Graph>,
    op_name: Text,
    output_op_def: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        let op = required(graph, "graph")?.lock().definition(op_name.get("op_name")?)?;
        TF_Buffer::fill(output_op_def, "output_op_def", &op.encode_to_vec())
    });
}

/// An `OpList` of the ops that a graph can hold. `tenfold ops` lists those that run.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetAllOpList() -> Option<Box<TF_Buffer>> {
    quietly(|| {
        let public = registry::names().filter(|name| !name.starts_with('_'));
        let ops = public.filter_map(registry::find).map(|op| ListedOp::clone(&op)).collect();
        Ok(Some(Box::new(TF_Buffer::of(&OpList { ops }.encode_to_vec())?)))
    })
}

/// Adds the gradient of the sum of all `y` for each `x`, and writes them to `dy`. `dx` is null, or
/// has the initial gradient of each `y`. Where no gradient arrives, `oper` is null.
#[unsafe(no_mangle)]
pub extern "C" fn TF_AddGradients(
    graph: Option<&TF_Graph>,
    y: Items<TF_Output>,
    ny: c_int,
    x: Items<TF_Output>,
    nx: c_int,
    dx: Items<TF_Output>,
    status: Status,
    dy: Slots<TF_Output>,
) {
    TF_AddGradientsWithPrefix(graph, Text::default(), y, ny, x, nx, dx, status, dy);
}

/// The new nodes are in the scope `prefix`, which must be new. Null stands for `gradients`,
/// `gradients_1` and so on.
#[unsafe(no_mangle)]
pub extern "C" fn TF_AddGradientsWithPrefix(
    graph: Option<&TF_Graph>,
    prefix: Text,
    y: Items<TF_Output>,
    ny: c_int,
    x: Items<TF_Output>,
    nx: c_int,
    dx: Items<TF_Output>,
    status: Status,
    dy: Slots<TF_Output>,
) {
    report(status, || {
        let mut graph = required(graph, "graph")?.lock();
        let (ys, xs) = (graph.tensors_for(&y, ny, "y")?, graph.tensors_for(&x, nx, "x")?);
        let seeds = graph.tensors_for(&dx, if dx.is_null() { 0 } else { ny }, "dx")?;
        let targets = Vec::from_iter((0..ys.len()).map(|at| (ys[at], seeds.get(at).copied())));
        dy.expect(nx, "dy")?;
        let found = graph.add_gradients(prefix.optional("prefix")?, &targets, &xs)?;
        let outputs = found.into_iter().map(|at| at.map(|at| graph.to_c(at)).unwrap_or_default());
        dy.fill(nx, "dy", outputs).map(drop)
    });
}
