//! The values that programs compute.

use std::sync::Arc;

use smallvec::SmallVec;
use tenfold_ir::{Result, Tensor, Type, TypeKind, bail};

/// A value at run time. A quantized tensor holds its stored integers. Cloning is cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Datum {
    Tensor(Tensor),
    Token,
    Tuple(Arc<[Datum]>),
}

/// The operands or results of an op.
pub type Data = SmallVec<[Datum; 1]>;

impl Datum {
    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Datum::Tensor(tensor) => Ok(tensor),
            other => bail!("expected a tensor, but found a {}", other.ty()),
        }
    }

    pub fn ty(&self) -> Type {
        match self {
            Datum::Tensor(tensor) => Type::of(tensor),
            Datum::Token => Type::new(TypeKind::Token),
            Datum::Tuple(items) => {
                Type::new(TypeKind::Tuple(items.iter().map(Datum::ty).collect()))
            }
        }
    }

    /// Whether this can be a value of type `ty`.
    pub fn fits(&self, ty: &Type) -> bool {
        match (self, ty.kind()) {
            (Datum::Tensor(tensor), TypeKind::Tensor { .. }) => {
                ty.storage() == Some(tensor.dtype())
                    && ty.is_compatible(&ty.with_shape(tensor.shape().into()))
            }
            (Datum::Tensor(number), _) => {
                number.rank() == 0 && ty.storage() == Some(number.dtype())
            }
            (Datum::Tuple(items), TypeKind::Tuple(types)) => {
                items.len() == types.len()
                    && items.iter().zip(types).all(|(item, ty)| item.fits(ty))
            }
            (datum, kind) => matches!((datum, kind), (Datum::Token, TypeKind::Token)),
        }
    }
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Datum {
        Datum::Tensor(tensor)
    }
}
