//! Packs weights once for all of a model's plans, and evaluates expressions over constants.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustc_hash::FxHashMap;
use tenfold_ir::Result;
use tenfold_kernels::{ConvAlgorithm, FilterView, PackedFilter, PackedMatrix};
use tenfold_tensor::Tensor;

use crate::graph::{Graph, NodeOp};
use crate::steps::matrix;
use crate::view::{Axes, View};
use crate::{Engine, Plan};

/// Constants up to this many bytes may have been folded afresh for each plan, so they are known by
/// their contents. Larger ones are known by their address, which leaves their pages untouched.
const LARGEST_FOLDED: usize = 128 << 10;

/// One step in the making of a weight, in prefix order.
#[derive(PartialEq, Eq, Hash)]
enum Ingredient {
    View(usize, Axes),
    Op(String),
    Contents(Tensor),
    Address(usize, usize, tenfold_tensor::DType),
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    recipe: Vec<Ingredient>,
    scale: Vec<u32>,
    algorithm: Option<ConvAlgorithm>,
}

/// A packed weight. It keeps its sources alive, so that no other tensor takes their addresses.
pub struct Packed<T> {
    pub weight: T,
    _sources: Vec<Tensor>,
}

/// The packed weights that some plan still uses.
#[derive(Default)]
pub struct Cache(Mutex<FxHashMap<Key, Weak<dyn Any + Send + Sync>>>);

impl Engine {
    /// How many weights are packed for the plans that exist.
    pub fn packed_weights(&self) -> usize {
        let cache = self.weights.0.lock().unwrap_or_else(PoisonError::into_inner);
        cache.values().filter(|packed| packed.strong_count() > 0).count()
    }

    /// The packed form of a constant matrix, with each column times its `scale`.
    pub(crate) fn packed_matrix(
        &self,
        graph: &Graph,
        view: &View,
        scale: Option<&[f32]>,
    ) -> Result<Arc<Packed<PackedMatrix>>> {
        self.packed(graph, view, scale, None, |data, consumed| {
            PackedMatrix::pack(&self.context, matrix(data, &view.axes), scale, consumed)
        })
    }

    /// The packed form of a constant HWIO filter, with each output channel times its `scale`.
    pub(crate) fn packed_filter(
        &self,
        graph: &Graph,
        view: &View,
        scale: Option<&[f32]>,
        algorithm: ConvAlgorithm,
    ) -> Result<Arc<Packed<PackedFilter>>> {
        self.packed(graph, view, scale, Some(algorithm), |data, _| {
            PackedFilter::pack(&self.context, algorithm, filter(data, &view.axes), scale)
        })
    }

    fn packed<T: Send + Sync + 'static>(
        &self,
        graph: &Graph,
        view: &View,
        scale: Option<&[f32]>,
        algorithm: Option<ConvAlgorithm>,
        pack: impl FnOnce(&[f32], &(dyn Fn(Range<usize>) + Sync)) -> T,
    ) -> Result<Arc<Packed<T>>> {
        let (mut recipe, mut sources) = (Vec::new(), Vec::new());
        describe(graph, view, &mut recipe, &mut sources);
        let key = Key {
            recipe,
            scale: bytemuck::cast_slice(scale.unwrap_or_default()).to_vec(),
            algorithm,
        };
        // Held while packing, so that two threads that need one weight pack it once.
        let mut cache = self.weights.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(packed) =
            cache.get(&key).and_then(Weak::upgrade).and_then(|packed| packed.downcast().ok())
        {
            return Ok(packed);
        }
        tenfold_tensor::limits::check_allocation(view.len(), size_of::<f32>())?;
        let tensor = self.evaluate(graph, view)?;
        let release = |elements: Range<usize>| {
            let byte = |element: usize| (view.offset + element) * size_of::<f32>();
            tensor
                .buffer()
                .inspect(|buffer| buffer.release(byte(elements.start)..byte(elements.end)));
        };
        let weight = pack(&tensor.words()[view.offset..], &release);
        if cache.len() == cache.capacity() {
            cache.retain(|_, packed| packed.strong_count() > 0);
        }
        let packed = Arc::new(Packed { weight, _sources: sources.clone() });
        cache.insert(key, Arc::downgrade(&packed) as Weak<dyn Any + Send + Sync>);
        sources
            .iter()
            .filter_map(Tensor::buffer)
            .for_each(|buffer| buffer.release(0..buffer.len()));
        Ok(packed)
    }

    /// The elements of a view of an `f32` expression over constants.
    pub(crate) fn constant_floats(&self, graph: &Graph, view: &View) -> Result<Vec<f32>> {
        let tensor = self.evaluate(graph, view)?;
        let words = tensor.words::<f32>();
        Ok(match view.is_dense() {
            true => words[view.offset..][..view.len()].to_vec(),
            false => (0..view.len()).map(|position| words[view.locate(position)]).collect(),
        })
    }

    /// All of the node under `view`, which is an expression over constants.
    fn evaluate(&self, graph: &Graph, view: &View) -> Result<Tensor> {
        if let NodeOp::Constant(tensor) = &graph.node(view).op {
            return Ok(tensor.clone());
        }
        let mut alone = Graph::new(graph.isa);
        let result = View::dense(transplant(graph, view, &mut alone).node, &[graph.node(view).len]);
        Ok(Plan::new(self, alone, vec![result], Vec::new(), &Arc::default())?
            .run(&[])?
            .swap_remove(0))
    }
}

/// An HWIO filter with these axes.
pub fn filter<'a>(data: &'a [f32], axes: &Axes) -> FilterView<'a> {
    FilterView {
        data,
        shape: std::array::from_fn(|axis| axes[axis].size),
        strides: std::array::from_fn(|axis| axes[axis].stride),
    }
}

/// Recursion is bounded by the size of a recipe.
fn describe(graph: &Graph, view: &View, recipe: &mut Vec<Ingredient>, sources: &mut Vec<Tensor>) {
    let node = graph.node(view);
    recipe.push(Ingredient::View(view.offset, view.axes.clone()));
    let NodeOp::Constant(tensor) = &node.op else {
        recipe.push(Ingredient::Op(format!(
            "{:?} {:?} {}",
            node.op,
            node.dtype,
            node.inputs.len()
        )));
        return node.inputs.iter().for_each(|input| describe(graph, input, recipe, sources));
    };
    recipe.push(match tensor.buffer().filter(|buffer| buffer.len() > LARGEST_FOLDED) {
        Some(buffer) => Ingredient::Address(buffer.as_ptr().addr(), buffer.len(), tensor.dtype()),
        None => Ingredient::Contents(tensor.clone()),
    });
    sources.push(tensor.clone());
}

/// Copies the expression under `view` into another graph.
fn transplant(from: &Graph, view: &View, to: &mut Graph) -> View {
    let mut node = from.node(view).clone();
    node.inputs = node.inputs.iter().map(|input| transplant(from, input, to)).collect();
    View { node: to.nodes.push(node), ..view.clone() }
}
