//! The three generations of the op that parses `tf.Example`.

use std::sync::Arc;

use super::columns::{Features, expect_batch, expect_count, keys_in, keys_of};
use crate::ops::prelude::*;

host_op! {
    /// The sparse, dense and ragged features of one example or of a vector of them.
    Pure "tf.ParseExampleV2" ParseExampleV2(
        serialized: Text,
        names: Text,
        sparse_keys: Text,
        dense_keys: Text,
        ragged_keys: Text,
        dense_defaults: [Tensor],
    ) {
        num_sparse: usize,
        sparse_types: List<DType> => |op| derived::group(op, 1),
        ragged_value_types: List<DType> => |op| derived::group(op, 4),
        ragged_split_types: List<DType> => |op| derived::group(op, 5),
        dense_shapes: List<Shape>,
    } -> [sparse_indices], [sparse_values], [sparse_shapes], [dense_values], [ragged_values],
        [ragged_row_splits]
}

impl ParseExampleV2 {
    fn features(&self) -> Features<'_> {
        Features {
            serialized: &self.serialized,
            sparse_types: &self.sparse_types,
            dense_defaults: &self.dense_defaults,
            dense_shapes: &self.dense_shapes,
            ragged_types: &self.ragged_value_types,
            split_types: &self.ragged_split_types,
            is_context: false,
        }
    }
}

impl HostRules for ParseExampleV2 {
    fn verify(&self) -> Result<()> {
        expect_batch(&self.serialized, Some(&self.names))?;
        expect_count("sparse_types", self.sparse_types.len(), self.num_sparse)?;
        self.features().verify()
    }

    fn infer(&self) -> Result<Vec<Type>> {
        self.features().types()
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let [sparse, dense, ragged] =
            [&self.sparse_keys, &self.dense_keys, &self.ragged_keys].map(|keys| keys_in([keys]));
        self.features().parse(&[sparse?, dense?, ragged?])
    }
}

host_op! {
    /// The sparse and dense features of a vector of examples.
    Pure "tf.ParseExample" ParseExample(
        serialized: Text,
        names: Text,
        sparse_keys: [Text],
        dense_keys: [Text],
        dense_defaults: [Tensor],
    ) {
        sparse_types: List<DType> => |op| derived::group(op, 1),
        dense_shapes: List<Shape>,
    } -> [sparse_indices], [sparse_values], [sparse_shapes], [dense_values]
}

impl ParseExample {
    fn features(&self) -> Features<'_> {
        Features::plain(
            &self.serialized,
            &self.sparse_types,
            &self.dense_defaults,
            &self.dense_shapes,
        )
    }
}

impl HostRules for ParseExample {
    fn verify(&self) -> Result<()> {
        expect_batch(&self.serialized, Some(&self.names))?;
        self.features().verify()
    }

    fn infer(&self) -> Result<Vec<Type>> {
        self.features().types()
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        self.features().parse(&[keys_in(&self.sparse_keys)?, keys_in(&self.dense_keys)?, vec![]])
    }
}

host_op! {
    /// The sparse and dense features of one example.
    Pure "tf.ParseSingleExample" ParseSingleExample(serialized: Text, dense_defaults: [Tensor]) {
        sparse_keys: List<Arc<[u8]>>,
        dense_keys: List<Arc<[u8]>>,
        sparse_types: List<DType> => |op| derived::group(op, 1),
        dense_shapes: List<Shape>,
    } -> [sparse_indices], [sparse_values], [sparse_shapes], [dense_values]
}

impl ParseSingleExample {
    fn features(&self) -> Features<'_> {
        Features::plain(
            &self.serialized,
            &self.sparse_types,
            &self.dense_defaults,
            &self.dense_shapes,
        )
    }
}

impl HostRules for ParseSingleExample {
    fn verify(&self) -> Result<()> {
        self.serialized.expect_rank("serialized", 0)?;
        self.features().verify()
    }

    fn infer(&self) -> Result<Vec<Type>> {
        self.features().types()
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        self.features().parse(&[keys_of(&self.sparse_keys), keys_of(&self.dense_keys), vec![]])
    }
}
