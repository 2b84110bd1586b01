//! Lengthens the rows of loops over a few channels, such as an image's normalisation, by repeating
//! the constant for each channel. Exact.

use tenfold_ir::Result;

use crate::graph::{Graph, NodeOp, Reads};
use crate::view::{Axis, View};

/// Rows shorter than this spend more on their ends than on their elements.
const SHORT_ROW: usize = 32;
const MOST_REPEATS: usize = 128;

pub fn lengthen_short_rows(graph: &mut Graph, reads: &Reads) -> Result<()> {
    for id in graph.nodes.keys().filter(|&id| reads[id] > 0) {
        let node = &graph.nodes[id];
        let mut patterned = (0..node.inputs.len())
            .filter(|&at| !node.inputs[at].is_dense() && !node.inputs[at].is_uniform());
        let (NodeOp::Map(_), Some(at), None) = (&node.op, patterned.next(), patterned.next())
        else {
            continue;
        };
        let input = &node.inputs[at];
        let (NodeOp::Constant(tensor), &[Axis { size: rows, stride: 0 }, row]) =
            (&graph.node(input).op, &input.merged()[..])
        else {
            continue;
        };
        let Some(repeats) = (2..=MOST_REPEATS).rfind(|&repeats| {
            row.size < SHORT_ROW && rows >= 4 * repeats && rows.is_multiple_of(repeats)
        }) else {
            continue;
        };
        let repeated = tensor.take(&[repeats * row.size], |position| input.locate(position))?;
        let long_row: View = graph.constant(repeated);
        graph.nodes[id].inputs[at] = long_row.broadcast(&[rows / repeats, long_row.len()], [1]);
    }
    Ok(())
}
