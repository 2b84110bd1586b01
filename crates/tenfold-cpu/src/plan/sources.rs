//! Tells which of a model's ops each step stands for, after fusion has merged their nodes.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use tenfold_ir::Location;

use super::schedule::Entry;
use crate::graph::{Graph, NodeId};

/// A step that stands for more is named by these.
const MOST_SOURCES: usize = 32;

type Inputs = SmallVec<[NodeId; 4]>;

/// The location and the inputs that each node had before fusion, until a step claims it.
#[derive(Default)]
pub struct Unfused(SecondaryMap<NodeId, Option<(Location, Inputs)>>);

impl Unfused {
    pub fn of(graph: &Graph) -> Unfused {
        let mut unfused = Unfused::default();
        for (id, node) in graph.nodes.iter() {
            if node.recipe_size.is_none() && !node.inputs.is_empty() {
                let inputs = node.inputs.iter().map(|input| input.node).collect();
                unfused.0[id] = Some((node.location.clone(), inputs));
            }
        }
        unfused
    }

    /// The step's own location, and those of the nodes that lead to it from earlier steps. Steps
    /// must ask in their order.
    pub(super) fn claim(&mut self, entry: &Entry) -> Arc<[Location]> {
        let mut pending = Vec::from_iter(entry.writes.iter().copied().chain([entry.node]));
        let mut claimed = Vec::new();
        while let Some(id) = pending.pop() {
            if let Some((location, inputs)) = self.0[id].take() {
                claimed.push((id, location));
                pending.extend(inputs);
            }
        }
        claimed.sort_by_key(|(id, _)| *id);
        let mut sources = vec![entry.location.clone()];
        for (_, location) in claimed {
            if sources.len() < MOST_SOURCES && !sources.contains(&location) {
                sources.push(location);
            }
        }
        sources.into()
    }
}
