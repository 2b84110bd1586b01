//! Moves biases and activations into the builtin op before them. Exact.
//!
//! Before:  %y = "tfl.fully_connected"(%x, %w, %none)   %z = "tfl.add"(%y, %b)   "tfl.relu"(%z)
//!
//! After:   "tfl.fully_connected"(%x, %w, %b) {fused_activation_function = "RELU"}

use tenfold_ir::rewrite::greedily;
use tenfold_ir::{DType, Module, NewOp, Result};

use super::node::Node;
use crate::is_absent;
use crate::ops::Activation;

const ACTIVATION: &str = "fused_activation_function";
/// The ops whose last operand is a bias.
const WITH_BIAS: &[&str] = &[
    "tfl.conv_2d",
    "tfl.depthwise_conv_2d",
    "tfl.fully_connected",
    "tfl.transpose_conv",
    "tfl.conv_3d",
    "tfl.conv_3d_transpose",
];
const ARITHMETIC: &[&str] = &["tfl.add", "tfl.sub", "tfl.mul", "tfl.div"];

pub(super) fn fuse(module: &mut Module) -> Result<()> {
    let root = module.root();
    greedily(module, root, |b, op| {
        let Some(n) = Node::new(b, op) else { return Ok(None) };
        let fused = match n.name {
            "tfl.add" => with_bias(&n),
            "tfl.relu" => with_activation(&n, Activation::Relu),
            "tfl.relu6" => with_activation(&n, Activation::Relu6),
            _ => None,
        };
        fused.map(|fused| b.build(fused)).transpose()
    })
}

/// The op before `n`, if it has one of these names and can take on more.
fn open_producer(n: &Node, names: &[&str]) -> Option<NewOp> {
    let before = n.producer(0, names).filter(Node::has_one_use)?;
    let is_open = before.attr(ACTIVATION) == Some(Activation::None)
        && before.result().dtype() == Some(DType::F32);
    let declared = [before.result().merge(&n.result()).filter(|_| is_open)?].into();
    Some(NewOp { declared, ..NewOp::like(&n.b.module(), before.op)? })
}

fn with_activation(n: &Node, activation: Activation) -> Option<NewOp> {
    let before = open_producer(n, WITH_BIAS).or_else(|| open_producer(n, ARITHMETIC))?;
    Some(before.attribute(ACTIVATION, activation))
}

fn with_bias(n: &Node) -> Option<NewOp> {
    let mut before = open_producer(n, WITH_BIAS)?;
    let channels = *n.ty(0).shape().dims()?.last()?;
    let is_bias = n.is_constant(1) && n.ty(1).shape().dims() == Some(&[channels][..]);
    let bias = before.operands.last_mut().filter(|_| is_bias)?;
    let zeros = n.b.operand(*bias).tensor().filter(|it| it.bytes().iter().all(|&byte| byte == 0));
    (zeros.is_some() || is_absent(&n.b.ty(*bias))).then_some(())?;
    *bias = n.operands[1];
    Some(before.attribute(ACTIVATION, n.attr::<Activation>(ACTIVATION)))
}
