//! What a node can compute.

use std::sync::Arc;

use tenfold_kernels::vector::{BinaryOp, ReduceOp, UnaryOp};
use tenfold_kernels::{Activation, ConvGeometry, PoolOp};
use tenfold_tensor::{Dims, Tensor};

use super::{IntegerOp, NodeId, Window};
use crate::view::{Axes, View};

#[derive(Debug, Clone)]
pub enum NodeOp {
    Argument(usize),
    Constant(Tensor),
    /// Storage that [`NodeOp::Assign`] writes: a loop's state or a branch's result.
    Variable,
    Assign(NodeId),
    Control(Control),
    /// Works element by element on inputs of one shape.
    Map(ScalarOp),
    /// Reduces the last axis of its input, which is dense along it.
    ReduceRows(ReduceOp),
    /// Reduces the middle axis of a dense `[outer, count, inner]` input.
    ReduceMiddle(ReduceOp),
    /// Along the last axis of its input, which is dense along it.
    Softmax,
    /// Folds the last axis. Inputs: `f32` values, their indices, and a scalar of each to start from.
    Select(Selection),
    /// The indices of so many of the largest in each row of a dense `f32` matrix, largest first.
    TopK(usize),
    /// Copies each input to its place, in order. Together they cover the node.
    Assemble(Vec<Placement>),
    /// Copies its input with these axes reversed.
    Reverse(Dims),
    /// Inputs: the two sides, then those of the [`Fused`] parts.
    Product(Box<Product>),
    Pool {
        op: PoolOp,
        window: [Window; 2],
    },
    /// Inputs: a dense NHWC image, and the dense gradient of what was made of it.
    Backward(Box<Backward>),
    /// Inputs: a dense image, and perhaps the projection's residual.
    Separable(Box<Separable>),
    /// Inputs: queries, keys, values, then perhaps a factor, then perhaps a bias, each
    /// `[batch, heads, rows, columns]`.
    Attention(Attention),
    /// Inputs: the first slice, and a dense tensor of its start indices.
    Gather(Box<Gather>),
    /// Inputs: the first slice, then a scalar start for each entry.
    DynamicSlice(Vec<Start>),
    /// Inputs: the dense operand, the update, then a scalar start for each entry.
    DynamicUpdate {
        starts: Vec<Start>,
        target: Axes,
    },
    /// Inputs: the operand, its index vectors, and a window of updates for each, all dense.
    Scatter(Box<Scatter>),
    Integer(Box<IntegerOp>),
    /// An op that runs its reference loop. Its [`NodeOp::Result`]s follow it directly.
    Interpreted(Box<Interpreted>),
    Result,
}

impl NodeOp {
    /// Whether it gives its first input with some elements changed.
    pub fn is_update(&self) -> bool {
        matches!(self, NodeOp::DynamicUpdate { .. } | NodeOp::Scatter(_))
    }

    pub fn must_stay(&self) -> bool {
        match self {
            NodeOp::Assign(_) | NodeOp::Control(_) => true,
            NodeOp::Interpreted(op) => op.has_effects,
            _ => false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ScalarOp {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Activation(Activation),
    Compare(Comparison),
    Bits(BitOp),
    Libm(LibmOp),
    Integer(tenfold_integer::Elementwise),
    Remainder,
    Select,
    /// To the node's element type.
    Convert,
}

/// The other two orders come from exchanging the operands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BitOp {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRightLogical,
    ShiftRightArithmetic,
}

/// Functions that have no vector form, but should not break a fused loop in two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LibmOp {
    Power,
    LogPlusOne,
    ExpMinusOne,
}

#[derive(Debug, Clone, Copy)]
pub struct Selection {
    /// Whether the new value, and whether the new index, replaces the one kept so far. It is
    /// indexed by how the kept value compares with the new (less, equal, greater, kept is NaN, new
    /// is NaN, both are), and then by how the indices do.
    pub takes: [[[bool; 2]; 3]; 6],
    /// Which of the two is the node's result.
    pub wants_index: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Label(pub usize);

#[derive(Debug, Clone)]
pub enum Control {
    Label(Label),
    Jump(Label),
    /// Goes to the label that its scalar input indexes, or to the last if that is out of range.
    Switch(Vec<Label>),
}

/// Where in a node a copy goes.
#[derive(Debug, Clone)]
pub struct Placement {
    pub offset: usize,
    pub axes: Axes,
}

impl From<View> for Placement {
    fn from(view: View) -> Placement {
        Placement { offset: view.offset, axes: view.axes }
    }
}

/// How a run-time index moves a slice. The index is clamped to `0..=limit`.
#[derive(Debug, Clone, Copy)]
pub struct Start {
    pub limit: usize,
    pub stride: usize,
}

#[derive(Debug, Clone)]
pub struct Gather {
    /// An entry for each component of an index vector.
    pub starts: Vec<Start>,
    /// How the slice moves with the position of its index vector, for batching axes.
    pub batch: Axes,
}

#[derive(Debug, Clone)]
pub struct Scatter {
    /// An entry for each component of an index vector. A window beyond a limit is dropped.
    pub starts: Vec<Start>,
    /// How the window moves with the position of its index vector, for batching axes.
    pub batch: Axes,
    /// The first window, in the result.
    pub window: Axes,
    pub combination: Combination,
}

/// What a scatter makes of an old element and a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Combination {
    Replace,
    Add,
    Subtract,
    Multiply,
    Minimum,
    Maximum,
}

/// A matrix product or convolution, whose result is a matrix with a column for each feature.
#[derive(Debug, Clone)]
pub struct Product {
    pub kind: ProductKind,
    pub columns: usize,
    /// Whether the right side is a weight, which is packed once.
    pub packed: bool,
    pub fused: Fused,
}

#[derive(Debug, Clone)]
pub enum ProductKind {
    /// `[batch.., rows, depth] × [batch.., depth, columns]`, stored as the `output` axes say.
    MatMul { output: Axes },
    /// A dense NHWC image and an HWIO filter.
    Convolution(ConvGeometry),
}

/// Makes a product `activation((left * input_scale × right) * scale + bias + residual)`.
#[derive(Debug, Clone, Default)]
pub struct Fused {
    pub scale: Option<Arc<[f32]>>,
    pub bias: Option<Arc<[f32]>>,
    /// The position among the node's inputs of a `[rows, columns]` view with dense rows.
    pub residual: Option<usize>,
    /// The position among the node's inputs of a dense `[groups of rows, depth]` view.
    pub input_scale: Option<usize>,
    pub activation: Activation,
}

/// A gradient that has a kernel of its own.
#[derive(Debug, Clone, Copy)]
pub enum Backward {
    Filter(ConvGeometry),
    MaxPool(tenfold_kernels::PoolGeometry),
}

/// A depthwise convolution with a 1 × 1 convolution before it, after it, or both.
#[derive(Debug, Clone)]
pub struct Separable {
    pub geometry: ConvGeometry,
    pub expand: Option<Stage>,
    pub depthwise: Stage,
    pub project: Option<Stage>,
}

#[derive(Debug, Clone)]
pub struct Stage {
    /// An HWIO weight.
    pub filter: View,
    pub fused: Fused,
}

#[derive(Debug, Clone)]
pub struct Attention {
    pub scale: f32,
    pub has_factor: bool,
    pub output: Axes,
}

#[derive(Debug, Clone)]
pub struct Interpreted {
    pub op: tenfold_ir::Op,
    /// The value that each input stands for.
    pub values: Vec<tenfold_ir::Value>,
    /// A view of the node for each result.
    pub results: Vec<View>,
    pub has_effects: bool,
    /// Whether the op does nothing if its first input is true throughout.
    pub is_check: bool,
}
