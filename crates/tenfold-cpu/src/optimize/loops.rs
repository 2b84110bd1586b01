//! Groups elementwise nodes and row reductions into loops that make one pass over memory.
//!
//! The graph is walked backwards. A node joins the loop of its earliest reader if that loop can
//! index it, and is stored only if something outside reads it too. A loop runs where its last
//! member stood, so no cycle can arise. Linear in the nodes.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use tenfold_tensor::Dims;

use crate::graph::{Graph, Node, NodeId, NodeOp, Reads};
use crate::view::View;

/// Bounds the registers and streams of one loop.
const MOST_MEMBERS: usize = 48;
/// A loop that works on whole rows holds several in cache, so it does not seek out longer ones.
const LONGEST_ROW: usize = 1 << 15;

#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub node: NodeId,
    /// Whether it has one value for each row of the loop, not for each element.
    pub per_row: bool,
    /// Whether something outside the loop reads it.
    pub stored: bool,
}

#[derive(Debug, Clone)]
pub struct Loop {
    /// From the last to the first.
    pub members: Vec<Member>,
    /// The length of a row, if any member works on whole rows.
    pub row: Option<usize>,
    /// The element counts at which some input's stride changes, and the loop's length. Each
    /// divides the next, so they are the axes of a space in which every input is strided.
    cuts: BTreeSet<usize>,
}

impl Loop {
    fn empty(len: usize) -> Loop {
        Loop { members: Vec::new(), row: None, cuts: BTreeSet::from([1, len]) }
    }

    /// The sizes of the loop's axes, at least two; a row is the last.
    pub fn dims(&self) -> Dims {
        let mut dims: Dims = self
            .cuts
            .iter()
            .zip(self.cuts.iter().skip(1))
            .map(|(inner, outer)| outer / inner)
            .collect();
        dims.resize(dims.len().max(2), 1);
        dims.reverse();
        dims
    }

    pub fn member(&self, node: NodeId) -> Option<Member> {
        self.members.iter().find(|member| member.node == node).copied()
    }

    /// The loop with `id` as a new first member, if it fits. `readers` are the members that read it.
    fn with(&self, graph: &Graph, id: NodeId, readers: &[NodeId], stored: bool) -> Option<Loop> {
        let mut grown = self.clone();
        let node = &graph.nodes[id];
        let mut per_row = None;
        for &reader in readers {
            let reads_rows = !matches!(graph.nodes[reader].op, NodeOp::Map(_));
            let reader_per_row = self.member(reader)?.per_row && !reads_rows;
            for view in graph.nodes[reader].inputs.iter().filter(|view| view.node == id) {
                let wanted = if graph.is_whole(view) {
                    reader_per_row
                } else {
                    let row = graph
                        .spreads_rows(view)
                        .filter(|&row| row <= LONGEST_ROW && !reads_rows && !reader_per_row)?;
                    grown.set_row(row)?;
                    true
                };
                (*per_row.get_or_insert(wanted) == wanted).then_some(())?;
            }
        }
        let mut per_row = per_row.unwrap_or(false);
        match node.op {
            NodeOp::ReduceRows(_) if !per_row => {
                grown.widen(row_length(node))?;
                per_row = true;
            }
            NodeOp::Softmax if per_row => return None,
            NodeOp::ReduceRows(_) | NodeOp::Softmax => grown.set_row(row_length(node))?,
            _ => {}
        }
        let unit = if per_row && matches!(node.op, NodeOp::Map(_)) { grown.row? } else { 1 };
        node.inputs.iter().for_each(|input| grown.add_cuts(input, unit));
        grown.members.push(Member { node: id, per_row, stored });
        grown.is_regular().then_some(grown)
    }

    fn set_row(&mut self, row: usize) -> Option<()> {
        self.cuts.insert(row);
        (*self.row.get_or_insert(row) == row).then_some(())
    }

    /// Turns each element of the loop so far into a row.
    fn widen(&mut self, row: usize) -> Option<()> {
        self.row.is_none().then_some(())?;
        self.cuts = self.cuts.iter().map(|cut| cut * row).chain([1]).collect();
        self.members.iter_mut().for_each(|member| member.per_row = true);
        self.set_row(row)
    }

    fn add_cuts(&mut self, view: &View, unit: usize) {
        let mut cut = unit;
        for axis in view.merged().iter().rev() {
            cut *= axis.size;
            self.cuts.insert(cut);
        }
    }

    fn is_regular(&self) -> bool {
        let mut pairs = self.cuts.iter().zip(self.cuts.iter().skip(1));
        pairs.all(|(&inner, outer)| {
            outer.is_multiple_of(inner) && (inner > 1 || self.row.is_none_or(|row| row == *outer))
        })
    }
}

fn row_length(node: &Node) -> usize {
    node.inputs[0].axes.last().map_or(1, |axis| axis.size)
}

/// The loops of a graph.
#[derive(Default)]
pub struct Loops {
    loops: Vec<Loop>,
    loop_of: SecondaryMap<NodeId, Option<u32>>,
}

impl Loops {
    pub fn find(graph: &Graph, reads: &Reads) -> Loops {
        let mut readers = SecondaryMap::<NodeId, SmallVec<[NodeId; 2]>>::new();
        let mut loops = Loops::default();
        for (id, node) in graph.live(reads).rev() {
            let is_result = reads[id] as usize > readers[id].len();
            if matches!(node.op, NodeOp::Map(_) | NodeOp::ReduceRows(_) | NodeOp::Softmax)
                && loops.join(graph, id, &readers[id], is_result).is_none()
            {
                let alone = Loop::empty(node.len).with(graph, id, &[], true);
                loops.loop_of[id] = Some(loops.loops.len() as u32);
                loops
                    .loops
                    .push(alone.expect("inputs of one shape have cuts that divide each other"));
            }
            node.run_time_inputs().for_each(|input| readers[input.node].push(id));
        }
        loops
    }

    fn join(
        &mut self,
        graph: &Graph,
        id: NodeId,
        readers: &[NodeId],
        is_result: bool,
    ) -> Option<()> {
        let earliest = *readers.iter().min_by_key(|&&reader| self.position(reader))?;
        let index = self.loop_of[earliest]?;
        let target = &self.loops[index as usize];
        if target.members.len() >= MOST_MEMBERS
            || graph.nodes[earliest].stretch != graph.nodes[id].stretch
        {
            return None;
        }
        let inside: SmallVec<[NodeId; 4]> =
            readers.iter().copied().filter(|&reader| self.loop_of[reader] == Some(index)).collect();
        self.loops[index as usize] =
            target.with(graph, id, &inside, is_result || inside.len() < readers.len())?;
        self.loop_of[id] = Some(index);
        Some(())
    }

    /// The node in whose place `id` is computed.
    fn position(&self, id: NodeId) -> NodeId {
        self.loop_of[id].map_or(id, |index| self.loops[index as usize].members[0].node)
    }

    /// The loop that runs in the place of `id`, if there is one.
    pub fn ending_at(&self, id: NodeId) -> Option<&Loop> {
        self.loop_of[id]
            .filter(|_| self.position(id) == id)
            .map(|index| &self.loops[index as usize])
    }
}
