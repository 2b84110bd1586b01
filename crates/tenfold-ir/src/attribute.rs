//! Attributes: the constant data that ops carry.

use std::sync::Arc;

use tenfold_tensor::Tensor;

use crate::{AttributeValue, DType, Result, Scalar, Shape, Type, ensure, error};

/// A short string that is cheap to clone.
pub type Name = smol_str::SmolStr;

/// An `f64` that compares and hashes by its bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FloatBits(u64);

impl FloatBits {
    pub fn new(value: f64) -> FloatBits {
        FloatBits(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl std::fmt::Debug for FloatBits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(f)
    }
}

/// A reference to a function or another named op of the nearest enclosing module.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Symbol(pub Name);

/// A constant. Cloning is cheap.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Attribute {
    Unit,
    Bool(bool),
    /// An integer or index. An unsigned 64-bit one keeps its bits.
    Int(i64, Type),
    Float(FloatBits, DType),
    /// Bytes, which need not be UTF-8.
    String(Arc<[u8]>),
    Type(Type),
    Symbol(Symbol),
    /// `[1, "two"]`
    Array(Arc<[Attribute]>),
    /// `{a = 1}`
    Dict(Arc<Attributes>),
    /// `dense<[1, 2]> : tensor<2xi32>`
    Elements(Elements),
    /// `array<i64: 1, 2>`, as a tensor of rank 1.
    DenseArray(Arc<Tensor>),
    /// `#tf_type.shape<2x?>`
    Shape(Arc<Shape>),
    /// `#stablehlo<precision HIGH>` has the kind `stablehlo.precision` and the case `HIGH`.
    Enum(Arc<(Name, Name)>),
    /// `#stablehlo.dot<lhs_contracting_dimensions = [1]>` has the kind `stablehlo.dot`.
    Struct(Arc<(Name, Attributes)>),
    /// Any other attribute, as its whole text.
    Opaque(Name),
}

impl Attribute {
    pub fn string(bytes: impl AsRef<[u8]>) -> Attribute {
        Attribute::String(bytes.as_ref().into())
    }

    pub fn enum_case(kind: impl Into<Name>, case: impl Into<Name>) -> Attribute {
        Attribute::Enum(Arc::new((kind.into(), case.into())))
    }

    pub fn structure(kind: impl Into<Name>, fields: Attributes) -> Attribute {
        Attribute::Struct(Arc::new((kind.into(), fields)))
    }

    /// The text of a string attribute that is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Attribute::String(bytes) => std::str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The value as a `T`, if it is one.
    pub fn to<T: AttributeValue>(&self) -> Option<T> {
        T::from_attribute(self)
    }

    /// A few words on the value, for messages.
    pub fn describe(&self) -> String {
        match self {
            Attribute::Unit => "no value".into(),
            Attribute::Bool(value) => value.to_string(),
            Attribute::Int(value, _) => value.to_string(),
            Attribute::Float(value, _) => format!("{value:?}"),
            Attribute::String(bytes) => {
                format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(80)]))
            }
            Attribute::Type(ty) => format!("the type {ty}"),
            Attribute::Symbol(symbol) => format!("@{}", symbol.0),
            Attribute::Array(items) if items.len() > 8 => {
                format!("a list of {} items", items.len())
            }
            Attribute::Array(items) => {
                format!(
                    "[{}]",
                    items.iter().map(Attribute::describe).collect::<Vec<_>>().join(", ")
                )
            }
            Attribute::Dict(_) => "a dictionary".into(),
            Attribute::Elements(elements) => format!("a {}", elements.ty()),
            Attribute::DenseArray(tensor) => tensor.to_string(),
            Attribute::Shape(shape) => format!("the shape {shape}"),
            Attribute::Enum(case) => format!("the {} {}", case.0, case.1),
            Attribute::Struct(structure) => format!("a #{}", structure.0),
            Attribute::Opaque(text) => text.chars().take(80).collect(),
        }
    }
}

/// Named attributes, sorted by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Attributes(Vec<(Name, Attribute)>);

impl Attributes {
    pub const fn new() -> Attributes {
        Attributes(Vec::new())
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(key, _)| key.as_str().cmp(name))
    }

    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.position(name).ok().map(|index| &self.0[index].1)
    }

    /// The attribute `name` as a `T`, if it is there and is one.
    pub fn value<T: AttributeValue>(&self, name: &str) -> Option<T> {
        self.get(name)?.to()
    }

    /// The attribute `name` as a `T`, or an error that says what is there instead.
    pub fn require<T: AttributeValue>(&self, name: &str) -> Result<T> {
        crate::attribute_value::decode(name, self.get(name))
    }

    /// Sets `name`, or removes it if `value` is `None`.
    pub fn set(&mut self, name: impl Into<Name>, value: impl AttributeValue) {
        let name = name.into();
        match (self.position(&name), value.into_attribute()) {
            (Ok(index), Some(value)) => self.0[index].1 = value,
            (Ok(index), None) => drop(self.0.remove(index)),
            (Err(index), Some(value)) => self.0.insert(index, (name, value)),
            (Err(_), None) => {}
        }
    }

    pub fn with(mut self, name: impl Into<Name>, value: impl AttributeValue) -> Attributes {
        self.set(name, value);
        self
    }

    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        self.position(name).ok().map(|index| self.0.remove(index).1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Name, &Attribute)> {
        self.0.iter().map(|(name, value)| (name, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Of entries with one name, the first is kept.
impl FromIterator<(Name, Attribute)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (Name, Attribute)>>(entries: I) -> Attributes {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Attributes(entries)
    }
}

/// A constant tensor with its type. A splat stores its one value alone. Cloning is cheap.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Elements(Arc<(Type, Tensor)>);

impl Elements {
    /// `data` has the sizes of `ty`, or has rank 0 and fills it.
    pub fn new(ty: Type, data: Tensor) -> Result<Elements> {
        let dims = ty
            .shape()
            .to_static()
            .ok_or_else(|| error!("a constant needs known sizes, but got {ty}"))?;
        ty.shape().check_limits()?;
        let fits =
            ty.storage() == Some(data.dtype()) && (data.rank() == 0 || data.shape() == &dims[..]);
        ensure!(fits, "a constant of type {ty} cannot hold a {}", Type::of(&data));
        Ok(Elements(Arc::new((ty, data))))
    }

    pub fn ty(&self) -> &Type {
        &self.0.0
    }

    /// What is stored: the whole tensor, or the one value of a splat.
    pub fn stored(&self) -> &Tensor {
        &self.0.1
    }

    /// Whether one stored value stands for every element.
    pub fn is_splat(&self) -> bool {
        self.stored().len() == 1
    }

    /// The stored number of a splat.
    pub fn splat(&self) -> Option<Scalar> {
        (self.is_splat() && self.stored().dtype() != DType::String).then(|| self.stored().at(0))
    }

    /// The whole tensor; a splat is expanded within the memory budget.
    pub fn tensor(&self) -> Result<Tensor> {
        let dims = self.ty().static_dims()?;
        if self.stored().shape() == &dims[..] {
            return Ok(self.stored().clone());
        }
        Ok(self.stored().take(&dims, |_| 0)?)
    }
}

impl From<Tensor> for Elements {
    fn from(tensor: Tensor) -> Elements {
        Elements(Arc::new((Type::of(&tensor), tensor)))
    }
}
