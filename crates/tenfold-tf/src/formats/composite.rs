//! Sparse and ragged inputs and outputs of signatures, each of which becomes its components.

use std::collections::BTreeMap;

use super::proto::{
    SignatureDef, Structure, TensorDim, TensorInfo, TensorShape, TensorSpec, TypeSpec,
};

const INT64: i32 = 9;
/// The classes of a [`TypeSpec`].
const SPARSE: i32 = 1;
const RAGGED: i32 = 3;

/// What follows the name of a sparse tensor, and a slash, in the name of each component.
pub const SPARSE_KEYS: [&str; 3] = ["indices", "values", "dense_shape"];

/// The same for a ragged tensor, whose values come before its splits.
pub fn ragged_key(component: usize) -> String {
    component.checked_sub(1).map_or("flat_values".into(), |axis| format!("row_splits_{axis}"))
}

fn key(class: i32, component: usize) -> String {
    match (class, SPARSE_KEYS.get(component)) {
        (SPARSE, Some(&key)) => key.into(),
        (RAGGED, _) => ragged_key(component),
        _ => format!("component_{component}"),
    }
}

fn spec(name: String, dtype: i32, sizes: Option<Vec<i64>>) -> TensorSpec {
    let dims = sizes.iter().flatten().map(|&size| TensorDim { size }).collect();
    TensorSpec { name, dtype, shape: Some(TensorShape { dims, unknown_rank: sizes.is_none() }) }
}

fn sparse_components(dtype: i32, shape: Option<&TensorShape>) -> Vec<TensorSpec> {
    let rank =
        shape.filter(|shape| !shape.unknown_rank).map_or(-1, |shape| shape.dims.len() as i64);
    let parts = [(INT64, vec![-1, rank]), (dtype, vec![-1]), (INT64, vec![rank])];
    let named = SPARSE_KEYS.into_iter().zip(parts);
    named.map(|(key, (dtype, sizes))| spec(key.into(), dtype, Some(sizes))).collect()
}

/// The components of a sparse or ragged argument or result of a function, named by their keys.
pub fn components(composite: &TypeSpec) -> Option<Vec<TensorSpec>> {
    let state: &[Structure] = &composite.state.as_ref()?.tuple.as_ref()?.items;
    match (composite.class, state) {
        (SPARSE, [shape, values]) => Some(sparse_components(values.dtype?, shape.shape.as_ref())),
        (RAGGED, [shape, values, rank, splits]) => {
            let rank = usize::try_from(rank.integer?).ok();
            let rank = rank.filter(|&rank| rank <= tenfold_tensor::limits::MAX_RANK)?;
            let dims = shape.shape.as_ref().filter(|shape| !shape.unknown_rank);
            let sizes = dims.map(|shape| {
                let inner = shape.dims.iter().skip(rank + 1).map(|dim| dim.size);
                [-1].into_iter().chain(inner).collect()
            });
            let (values, splits) = (spec(ragged_key(0), values.dtype?, sizes), splits.dtype?);
            let splits = (1..=rank).map(|at| spec(ragged_key(at), splits, Some(vec![-1])));
            Some([values].into_iter().chain(splits).collect())
        }
        _ => None,
    }
}

/// Replaces each sparse or composite input and output with its components.
pub fn flatten(signature: &mut SignatureDef) {
    for infos in [&mut signature.inputs, &mut signature.outputs] {
        for (name, info) in std::mem::take(infos) {
            add(infos, name, info);
        }
    }
}

/// The decoder limits how deep this goes.
fn add(infos: &mut BTreeMap<String, TensorInfo>, name: String, info: TensorInfo) {
    if let Some(sparse) = info.sparse {
        let tensors = [sparse.indices, sparse.values, sparse.dense_shape];
        let specs = sparse_components(info.dtype, info.shape.as_ref());
        for (tensor, spec) in tensors.into_iter().zip(specs) {
            let part = TensorInfo::dense(tensor, spec.dtype, spec.shape);
            add(infos, format!("{name}/{}", spec.name), part);
        }
    } else if let Some(composite) = info.composite {
        let class = composite.spec.map_or(0, |spec| spec.class);
        for (index, part) in composite.components.into_iter().enumerate() {
            add(infos, format!("{name}/{}", key(class, index)), part);
        }
    } else {
        infos.insert(name, info);
    }
}
