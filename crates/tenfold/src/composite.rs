//! Sparse and ragged tensors, which a signature takes and gives as their dense components.

use tenfold_ir::{DType, ensure, error};
use tenfold_tf::formats::{SPARSE_KEYS, ragged_key};

use crate::error::Blame;
use crate::{ErrorKind, Outputs, Result, Signature, Tensor, TensorSpec};

/// A tensor that lists the elements that it has. In a signature, the components of `NAME` are
/// `NAME/indices`, `NAME/values` and `NAME/dense_shape`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SparseTensor {
    /// An `int64` matrix with the coordinates of each value in a row.
    pub indices: Tensor,
    /// A vector.
    pub values: Tensor,
    /// An `int64` vector with the size of each axis.
    pub dense_shape: Tensor,
}

/// A tensor whose rows differ in length. In a signature, the components of `NAME` are
/// `NAME/flat_values`, `NAME/row_splits_0`, `NAME/row_splits_1` and so on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RaggedTensor {
    /// The innermost rows, end to end.
    pub flat_values: Tensor,
    /// For each ragged axis from the outermost on, where each row starts and the last one ends.
    pub row_splits: Vec<Tensor>,
}

impl Signature {
    /// The entries that give `tensor` to [`Signature::run`] as the sparse input `name`.
    pub fn sparse_input(&self, name: &str, tensor: SparseTensor) -> Result<Vec<(String, Tensor)>> {
        self.components(name, true, vec![tensor.indices, tensor.values, tensor.dense_shape])
    }

    /// The entries that give `tensor` to [`Signature::run`] as the ragged input `name`.
    pub fn ragged_input(&self, name: &str, tensor: RaggedTensor) -> Result<Vec<(String, Tensor)>> {
        self.components(name, false, [vec![tensor.flat_values], tensor.row_splits].concat())
    }

    fn components(
        &self,
        name: &str,
        is_sparse: bool,
        tensors: Vec<Tensor>,
    ) -> Result<Vec<(String, Tensor)>> {
        let named = || {
            let kind = if is_sparse { "sparse" } else { "ragged" };
            let layout = Layout::find(self.inputs(), name).filter(|own| own.is_sparse == is_sparse);
            let Layout { positions, .. } =
                layout.ok_or_else(|| error!("there is no {kind} input named '{name}'"))?;
            let (wanted, found) = (positions.len() - 1, tensors.len() - 1);
            ensure!(wanted == found, "'{name}' has {wanted} ragged axes, but got {found}");
            Ok(positions.iter().map(|&at| self.inputs()[at].name.clone()).zip(tensors).collect())
        };
        let named: tenfold_ir::Result<_> = named();
        named.blame(ErrorKind::Input)
    }
}

impl Outputs {
    /// The sparse output `name`, if there is one.
    pub fn sparse(&self, name: &str) -> Option<SparseTensor> {
        let [indices, values, dense_shape] = self.components(name, true)?.try_into().ok()?;
        Some(SparseTensor { indices, values, dense_shape })
    }

    /// The ragged output `name`, if there is one.
    pub fn ragged(&self, name: &str) -> Option<RaggedTensor> {
        let mut row_splits = self.components(name, false)?;
        Some(RaggedTensor { flat_values: row_splits.remove(0), row_splits })
    }

    fn components(&self, name: &str, is_sparse: bool) -> Option<Vec<Tensor>> {
        let layout = Layout::named(&self.specs, name).filter(|own| own.is_sparse == is_sparse)?;
        Some(layout.positions.iter().map(|&at| self.tensors[at].clone()).collect())
    }
}

/// Where the components of one sparse or ragged tensor are among inputs or outputs.
#[derive(Debug, Clone)]
pub struct Layout {
    /// Whether it is sparse, and not ragged.
    pub is_sparse: bool,
    /// The indices, the values and the shape; or the values and then each vector of splits.
    pub positions: Vec<usize>,
}

impl Layout {
    /// The input `name`, however its components are named.
    pub fn find(specs: &[TensorSpec], name: &str) -> Option<Layout> {
        Layout::named(specs, name).or_else(|| Layout::numbered(specs, name))
    }

    /// The tensor whose components are named `name/KEY`.
    pub fn named(specs: &[TensorSpec], name: &str) -> Option<Layout> {
        let sparse = positions(specs, SPARSE_KEYS.iter().map(|key| format!("{name}/{key}")));
        if sparse.len() == SPARSE_KEYS.len() {
            return Some(Layout { is_sparse: true, positions: sparse });
        }
        let positions = positions(specs, (0..).map(|at| format!("{name}/{}", ragged_key(at))));
        (positions.len() > 1).then_some(Layout { is_sparse: false, positions })
    }

    /// TensorFlow 2 names the components of an input `name`, `name_1`, `name_2` and so on, and only
    /// their types tell what they make up.
    fn numbered(specs: &[TensorSpec], name: &str) -> Option<Layout> {
        let names = [name.into()].into_iter().chain((1..).map(|at| format!("{name}_{at}")));
        let mut positions = positions(specs, names);
        let form = |at: usize| Some((specs[at].ty.dtype()?, specs[at].ty.shape().rank()?));
        let forms: Vec<_> = positions.iter().map(|&at| form(at)).collect();
        if let [Some((DType::I64, 2)), Some((_, 1)), Some((DType::I64, 1)), ..] = forms[..]
            && specs[positions[0]].ty.shape().dim(1) == specs[positions[2]].ty.shape().dim(0)
        {
            return Some(Layout { is_sparse: true, positions: positions[..3].into() });
        }
        let splits = forms.get(1..)?.iter();
        let rank = splits.take_while(|form| matches!(form, Some((DType::I32 | DType::I64, 1))));
        positions.truncate(1 + rank.count());
        (positions.len() > 1).then_some(Layout { is_sparse: false, positions })
    }

    /// The position of the component `key`, such as `values`.
    pub fn component(&self, key: &str) -> Option<usize> {
        let is_it = |&at: &usize| match self.is_sparse {
            true => SPARSE_KEYS[at] == key,
            false => ragged_key(at) == key,
        };
        (0..self.positions.len()).find(is_it).map(|at| self.positions[at])
    }
}

/// The positions of the first of `names`, as far as they all exist.
fn positions(specs: &[TensorSpec], names: impl Iterator<Item = String>) -> Vec<usize> {
    names.map_while(|name| specs.iter().position(|spec| spec.name == name)).collect()
}
