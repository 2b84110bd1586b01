//! The types of values.

use std::fmt;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;
use tenfold_tensor::{Dims, Tensor};

use crate::{DType, Dim, Name, Quantized, Result, Shape, error};

/// A shared, immutable type that compares by structure. Cloning is cheap.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Type(Arc<TypeKind>);

pub type Types = SmallVec<[Type; 1]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Signedness {
    Signless,
    Signed,
    Unsigned,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum TypeKind {
    Scalar(DType),
    /// An integer type that no [`DType`] covers, such as `i7` or `si32`.
    Integer {
        bits: u32,
        signedness: Signedness,
    },
    Index,
    Quantized(Quantized),
    /// `bounds` is empty, or has an entry for each axis: the most that an unknown size can be.
    Tensor {
        shape: Shape,
        element: Type,
        bounds: Vec<Dim>,
    },
    Tuple(Vec<Type>),
    Function {
        inputs: Vec<Type>,
        results: Vec<Type>,
    },
    /// `!stablehlo.token`.
    Token,
    None,
    /// `!tf_type.resource`, with the types of what it holds.
    Resource(Vec<Type>),
    /// `!tf_type.variant`, with the types of what it holds.
    Variant(Vec<Type>),
    /// Any other type, as its whole text.
    Opaque(Name),
}

impl Type {
    pub fn new(kind: TypeKind) -> Type {
        Type(Arc::new(kind))
    }

    pub fn tensor(shape: Shape, element: impl Into<Type>) -> Type {
        Type::new(TypeKind::Tensor { shape, element: element.into(), bounds: Vec::new() })
    }

    /// A tensor type of known sizes.
    pub fn ranked(dims: &[usize], element: impl Into<Type>) -> Type {
        Type::tensor(dims.into(), element)
    }

    pub fn unranked(element: impl Into<Type>) -> Type {
        Type::tensor(Shape::UNRANKED, element)
    }

    /// The type of `tensor`.
    pub fn of(tensor: &Tensor) -> Type {
        Type::ranked(tensor.shape(), tensor.dtype())
    }

    pub fn function(inputs: Vec<Type>, results: Vec<Type>) -> Type {
        Type::new(TypeKind::Function { inputs, results })
    }

    pub fn kind(&self) -> &TypeKind {
        &self.0
    }

    pub fn is_tensor(&self) -> bool {
        matches!(self.kind(), TypeKind::Tensor { .. })
    }

    /// A tensor's shape; any other type counts as a scalar.
    pub fn shape(&self) -> &Shape {
        static SCALAR: Shape = Shape::SCALAR;
        match self.kind() {
            TypeKind::Tensor { shape, .. } => shape,
            _ => &SCALAR,
        }
    }

    /// The sizes, which must all be known.
    pub fn static_dims(&self) -> Result<Dims> {
        self.shape().to_static().ok_or_else(|| error!("needs known sizes, but got {self}"))
    }

    /// A tensor's element type; any other type is its own.
    pub fn element(&self) -> &Type {
        match self.kind() {
            TypeKind::Tensor { element, .. } => element,
            _ => self,
        }
    }

    /// The element type, if it is a plain number or string.
    pub fn dtype(&self) -> Option<DType> {
        match self.element().kind() {
            TypeKind::Scalar(dtype) => Some(*dtype),
            _ => None,
        }
    }

    /// How a [`Tensor`] stores elements of this type, quantized and index ones included.
    pub fn storage(&self) -> Option<DType> {
        match self.element().kind() {
            TypeKind::Scalar(dtype) => Some(*dtype),
            TypeKind::Quantized(quantized) => Some(quantized.storage),
            TypeKind::Index => Some(DType::I64),
            TypeKind::Integer { bits, signedness } => {
                let signed = *signedness != Signedness::Unsigned;
                let fits = |dtype: &DType| {
                    dtype.is_integer() && dtype.is_signed() == signed && dtype.bits() >= *bits
                };
                DType::ALL.iter().copied().find(fits)
            }
            _ => None,
        }
    }

    /// The quantization of the elements, if they have one.
    pub fn quantized(&self) -> Option<&Quantized> {
        match self.element().kind() {
            TypeKind::Quantized(quantized) => Some(quantized),
            _ => None,
        }
    }

    /// A tensor of these elements in another shape.
    pub fn with_shape(&self, shape: Shape) -> Type {
        if self.is_tensor() && *self.shape() == shape {
            return self.clone();
        }
        Type::tensor(shape, self.element().clone())
    }

    /// A tensor of this shape and these bounds with other elements.
    pub fn with_element(&self, element: impl Into<Type>) -> Type {
        let bounds = match self.kind() {
            TypeKind::Tensor { bounds, .. } => bounds.clone(),
            _ => Vec::new(),
        };
        Type::new(TypeKind::Tensor { shape: self.shape().clone(), element: element.into(), bounds })
    }

    /// Whether one value could have both types.
    pub fn is_compatible(&self, other: &Type) -> bool {
        self == other || self.merge(other).is_some()
    }

    /// All that the two say about one value, or `None` if they disagree.
    pub fn merge(&self, other: &Type) -> Option<Type> {
        use TypeKind::{Resource, Tensor, Tuple, Variant};
        let merge_all = |a: &[Type], b: &[Type]| -> Option<Vec<Type>> {
            (a.len() == b.len()).then(|| a.iter().zip(b).map(|(a, b)| a.merge(b)).collect())?
        };
        let kind = match (self.kind(), other.kind()) {
            _ if self == other => return Some(self.clone()),
            (Tensor { bounds: a, .. }, Tensor { bounds: b, .. }) => {
                let shape = self.shape().merge(other.shape())?;
                let bounds = merge_bounds(&shape, a, b)?;
                Tensor { shape, element: self.element().merge(other.element())?, bounds }
            }
            (Tuple(a), Tuple(b)) => Tuple(merge_all(a, b)?),
            (Resource(a), Resource(_)) | (Variant(a), Variant(_)) if a.is_empty() => {
                return Some(other.clone());
            }
            (Resource(_), Resource(b)) | (Variant(_), Variant(b)) if b.is_empty() => {
                return Some(self.clone());
            }
            (Resource(a), Resource(b)) => Resource(merge_all(a, b)?),
            (Variant(a), Variant(b)) => Variant(merge_all(a, b)?),
            _ => return None,
        };
        Some(Type::new(kind))
    }
}

/// The tighter bound of each axis that is still unknown, or `None` if a size exceeds its bound.
fn merge_bounds(shape: &Shape, a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    let mut bounds = Vec::new();
    for axis in 0..a.len().max(b.len()) {
        let bound = [a, b].iter().filter_map(|bounds| bounds.get(axis)?.get()).min();
        match shape.dim(axis).get() {
            Some(size) if bound.is_some_and(|bound| size > bound) => return None,
            Some(_) => bounds.push(Dim::UNKNOWN),
            None => bounds.push(bound.into()),
        }
    }
    Some(if bounds.iter().any(|bound| bound.is_known()) { bounds } else { Vec::new() })
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Type {
        static SCALARS: LazyLock<Vec<Type>> = LazyLock::new(|| {
            DType::ALL.iter().map(|&dtype| Type::new(TypeKind::Scalar(dtype))).collect()
        });
        SCALARS[dtype as usize].clone()
    }
}

fn write_list<T: fmt::Display>(
    f: &mut fmt::Formatter<'_>,
    open: &str,
    items: &[T],
    close: &str,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.iter().enumerate() {
        write!(f, "{}{item}", if index > 0 { ", " } else { "" })?;
    }
    f.write_str(close)
}

/// Writes MLIR's syntax.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            TypeKind::Scalar(dtype) => f.write_str(dtype.name()),
            TypeKind::Integer { bits, signedness: Signedness::Signless } => write!(f, "i{bits}"),
            TypeKind::Integer { bits, signedness: Signedness::Signed } => write!(f, "si{bits}"),
            TypeKind::Integer { bits, signedness: Signedness::Unsigned } => write!(f, "ui{bits}"),
            TypeKind::Index => f.write_str("index"),
            TypeKind::Quantized(quantized) => quantized.fmt(f),
            TypeKind::Tensor { shape, element, bounds } => {
                f.write_str("tensor<")?;
                match shape.dims() {
                    Some(dims) => dims.iter().try_for_each(|dim| write!(f, "{dim}x"))?,
                    None => f.write_str("*x")?,
                }
                element.fmt(f)?;
                if !bounds.is_empty() {
                    write_list(f, ", #stablehlo.bounds<", bounds, ">")?;
                }
                f.write_str(">")
            }
            TypeKind::Tuple(types) => write_list(f, "tuple<", types, ">"),
            TypeKind::Function { inputs, results } => {
                write_list(f, "(", inputs, ") -> ")?;
                match results.as_slice() {
                    [one] if !matches!(one.kind(), TypeKind::Function { .. }) => one.fmt(f),
                    _ => write_list(f, "(", results, ")"),
                }
            }
            TypeKind::Token => f.write_str("!stablehlo.token"),
            TypeKind::None => f.write_str("none"),
            TypeKind::Resource(held) if held.is_empty() => f.write_str("!tf_type.resource"),
            TypeKind::Resource(held) => write_list(f, "!tf_type.resource<", held, ">"),
            TypeKind::Variant(held) if held.is_empty() => f.write_str("!tf_type.variant"),
            TypeKind::Variant(held) => write_list(f, "!tf_type.variant<", held, ">"),
            TypeKind::Opaque(text) => f.write_str(text),
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
