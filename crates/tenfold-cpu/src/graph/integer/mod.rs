//! Integer kernels, found in the plain arithmetic that quantized ops are spelled in. Every match
//! is exact, and what does not match runs as it is written.
//!
//! | spelled | becomes |
//! |---|---|
//! | a product of wide integers that are known to fit 16 bits | a product of the stored ones |
//! | multiply, add an offset, shift, add a zero point, clamp, narrow | its finish, or one primitive |
//! | the sum of two rescaled tensors of bytes | one plane |
//! | a gather from a constant vector, and what follows from the same bytes | one table |

mod chain;
mod narrowing;
mod pooling;
mod product;
mod range;
mod table;

use std::sync::Arc;

pub use product::{Operand, Spread};
use tenfold_integer::{Centred, Kind, Narrowing, Plane, Scaling, Sums, Table};
use tenfold_kernels::{ConvGeometry, PoolGeometry};
use tenfold_tensor::DType;

use super::{Graph, NodeOp};
use crate::view::View;

/// The first input of each is dense.
#[derive(Debug, Clone)]
pub enum IntegerOp {
    Product(IntegerProduct),
    MaxPool(PoolGeometry, Centred),
    /// Along the middle axis of this shape.
    Sum([usize; 3], Centred),
    Lookup(Arc<Table>),
    /// Each works on the result of the one before, a band of rows at a time.
    Pipeline(Vec<IntegerStage>),
}

#[derive(Debug, Clone)]
pub enum IntegerStage {
    /// Its right side is a weight.
    Convolution(IntegerProduct),
    MaxPool(PoolGeometry, Centred),
    /// With the number of the input that is its second operand.
    Sum(Plane, usize),
    Lookup(Arc<Table>),
}

#[derive(Debug, Clone)]
pub struct IntegerProduct {
    pub geometry: ConvGeometry,
    /// Of the two sides.
    pub forms: [Centred; 2],
    pub right: Right,
    pub sums: Sums,
    /// A bias and a scaling for each of the first columns, which the others repeat.
    pub finish: Option<(Vec<(i64, Scaling)>, Narrowing)>,
}

#[derive(Debug, Clone)]
pub enum Right {
    /// An HWIO filter that is packed once. A second input has the zero point of each image.
    Weight(View),
    /// The second input is an HWIO filter.
    Filter,
    /// The second input is `[outer, inner, depth, columns]`.
    Matrices,
}

const KINDS: [(DType, Kind); 5] = [
    (DType::I8, Kind::I8),
    (DType::U8, Kind::U8),
    (DType::I16, Kind::I16),
    (DType::I32, Kind::I32),
    (DType::I64, Kind::I64),
];

fn kind_of(dtype: DType) -> Option<Kind> {
    KINDS.into_iter().find(|pair| pair.0 == dtype).map(|pair| pair.1)
}

fn dtype_of(kind: Kind) -> DType {
    KINDS.into_iter().find(|pair| pair.1 == kind).map_or(DType::I64, |pair| pair.0)
}

/// The kind of an integer type of at most 16 bits, as quantized tensors have.
pub fn short_kind(dtype: DType) -> Option<Kind> {
    kind_of(dtype).filter(|kind| kind.width() <= 2)
}

impl Graph {
    fn add_integer(
        &mut self,
        op: IntegerOp,
        inputs: impl IntoIterator<Item = View>,
        kind: Kind,
        dims: &[usize],
    ) -> View {
        self.add(NodeOp::Integer(Box::new(op)), inputs, dtype_of(kind), dims)
    }
}
