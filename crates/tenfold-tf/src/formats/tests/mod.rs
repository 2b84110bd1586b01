//! Tests on files that are built from our own messages. The `tenfold` crate tests TensorFlow's.

mod checkpoints;
mod constants;
mod graphs;

use super::proto::{TensorDim, TensorShape};

const FLOAT: i32 = 1;

fn shape(dims: &[i64]) -> TensorShape {
    TensorShape { dims: dims.iter().map(|&size| TensorDim { size }).collect(), unknown_rank: false }
}
