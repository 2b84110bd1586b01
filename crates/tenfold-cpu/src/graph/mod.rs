//! The back end's own form of a program: a list of nodes, each a flat run of elements that it
//! computes from views of earlier nodes.
//!
//! Reshapes, transposes, slices and broadcasts exist only as [`View`]s, so the matchers in this
//! module see the same structure however an exporter spelled it.

mod activation;
mod attention;
mod convolution;
mod elementwise;
mod integer;
mod movement;
mod op;
mod product;
mod reduce;
mod softmax;

pub use convolution::Window;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
pub use integer::{IntegerOp, IntegerProduct, IntegerStage, Operand, Right, Spread, short_kind};
pub use movement::Padding;
pub use op::*;
use smallvec::SmallVec;
use tenfold_ir::Location;
use tenfold_kernels::Isa;
use tenfold_tensor::{DType, Tensor};

use crate::view::View;

/// The most nodes that an expression over constants may have to count as a weight.
const LARGEST_RECIPE: usize = 32;

/// A constant this large may be added just to round, as in `(x + c) - c`, so it is never combined
/// with another.
pub const ROUNDING_CONSTANT: f32 = 1024.0;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);
entity_impl!(NodeId, "n");

/// How often each node is read.
pub type Reads = SecondaryMap<NodeId, u32>;

#[derive(Debug, Clone)]
pub struct Node {
    pub op: NodeOp,
    pub inputs: SmallVec<[View; 2]>,
    /// `None` for a value that the arena cannot hold, such as a token or a string tensor.
    pub dtype: Option<DType>,
    pub len: usize,
    /// Nodes of one stretch have no jump or assignment between them.
    pub stretch: u32,
    /// If only constants go into the node, the size of that expression.
    pub recipe_size: Option<usize>,
    pub location: Location,
}

impl Node {
    /// The bytes of one element.
    pub fn width(&self) -> usize {
        self.dtype.map_or(0, DType::width)
    }

    /// The inputs but for a weight that is packed in advance.
    pub fn run_time_inputs(&self) -> impl Iterator<Item = &View> {
        let is_packed = matches!(&self.op, NodeOp::Product(product) if product.packed);
        self.inputs
            .iter()
            .enumerate()
            .filter(move |&(side, _)| !is_packed || side != 1)
            .map(|(_, input)| input)
    }
}

pub struct Graph {
    pub isa: Isa,
    pub nodes: PrimaryMap<NodeId, Node>,
    /// The location of the nodes added from now on.
    pub location: Location,
    curves: activation::Curves,
    stretch: u32,
    labels: usize,
}

impl Graph {
    pub fn new(isa: Isa) -> Graph {
        let (nodes, curves) = Default::default();
        Graph { isa, nodes, location: Location::UNKNOWN, curves, stretch: 0, labels: 0 }
    }

    /// Adds a node whose elements are a dense tensor of shape `dims`.
    pub fn add(
        &mut self,
        op: NodeOp,
        inputs: impl IntoIterator<Item = View>,
        dtype: DType,
        dims: &[usize],
    ) -> View {
        View::dense(self.push(op, inputs, Some(dtype), dims.iter().product()), dims)
    }

    /// Adds a node that has no elements in the arena.
    pub fn add_opaque(&mut self, op: NodeOp, inputs: impl IntoIterator<Item = View>) -> View {
        View::dense(self.push(op, inputs, None, 1), &[])
    }

    fn push(
        &mut self,
        op: NodeOp,
        inputs: impl IntoIterator<Item = View>,
        dtype: Option<DType>,
        len: usize,
    ) -> NodeId {
        let inputs: SmallVec<[View; 2]> = inputs.into_iter().collect();
        let recipe_size = match op {
            NodeOp::Constant(_) => Some(1),
            NodeOp::Map(_) | NodeOp::Assemble(_) | NodeOp::Reverse(_) => {
                let below: Option<usize> =
                    inputs.iter().map(|input| self.node(input).recipe_size).sum();
                below.map(|size| size + 1).filter(|&size| size <= LARGEST_RECIPE)
            }
            _ => None,
        };
        self.stretch += u32::from(matches!(op, NodeOp::Control(_) | NodeOp::Assign(_)));
        let (stretch, location) = (self.stretch, self.location.clone());
        self.nodes.push(Node { op, inputs, dtype, len, stretch, recipe_size, location })
    }

    pub fn constant(&mut self, tensor: Tensor) -> View {
        let (dtype, dims) = (tensor.dtype(), tenfold_tensor::Dims::from(tensor.shape()));
        self.add(NodeOp::Constant(tensor), [], dtype, &dims)
    }

    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn label_count(&self) -> usize {
        self.labels
    }

    pub fn node(&self, view: &View) -> &Node {
        &self.nodes[view.node]
    }

    /// The element type of a view of a node that has elements.
    pub fn dtype(&self, view: &View) -> DType {
        self.node(view).dtype.expect("only the interpreter is given opaque values")
    }

    /// Whether `view` is all of its node, in order.
    pub fn is_whole(&self, view: &View) -> bool {
        view.offset == 0 && view.len() == self.node(view).len && view.is_dense()
    }

    /// The node that `view` is all of, in order.
    pub fn whole(&self, view: &View) -> Option<&Node> {
        self.is_whole(view).then(|| self.node(view))
    }

    /// The number that `view` repeats, if it is a constant.
    pub fn uniform(&self, view: &View) -> Option<f64> {
        match &self.node(view).op {
            NodeOp::Constant(tensor) if view.is_uniform() && !tensor.is_empty() => {
                Some(tensor.at(view.offset).to_f64())
            }
            _ => None,
        }
    }

    /// How often each node is read at run time by `results`, by effects, and by what they need.
    pub fn count_reads(&self, results: &[View]) -> Reads {
        let mut reads = Reads::new();
        results.iter().for_each(|result| reads[result.node] += 1);
        for (id, node) in self.nodes.iter().rev() {
            if reads[id] > 0 || node.op.must_stay() {
                node.run_time_inputs().for_each(|input| reads[input.node] += 1);
            }
        }
        reads
    }

    /// The nodes that must run, in order.
    pub fn live<'a>(
        &'a self,
        reads: &'a Reads,
    ) -> impl DoubleEndedIterator<Item = (NodeId, &'a Node)> {
        self.nodes.iter().filter(|(id, node)| reads[*id] > 0 || node.op.must_stay())
    }
}
