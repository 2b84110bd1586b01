//! The dialect's types, which are kept as text. `!tfr.tensor<T>` names the attribute that holds its
//! element type, and `!tfr.tensor_list<[N, T]>` also the one that holds its length.

use std::sync::LazyLock;

use tenfold_ir::{DType, Type, TypeKind};

/// What a value is, to a composition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// `!tfr.tensor`
    Tensor,
    /// `!tfr.tensor_list`
    List,
    /// `!tfr.attr`
    Attribute,
    /// A boolean, integer, index or float.
    Number,
    /// `vector<...>`
    Vector,
    /// `tensor<...>`
    Builtin,
    /// `!shape.shape`
    Shape,
    Other,
}

impl Kind {
    pub fn of(ty: &Type) -> Kind {
        match ty.kind() {
            TypeKind::Opaque(text) => match text.split('<').next().unwrap_or_default() {
                "!tfr.tensor" => Kind::Tensor,
                "!tfr.tensor_list" => Kind::List,
                "!tfr.attr" => Kind::Attribute,
                "!shape.shape" => Kind::Shape,
                "vector" => Kind::Vector,
                _ => Kind::Other,
            },
            TypeKind::Scalar(_) | TypeKind::Integer { .. } | TypeKind::Index => Kind::Number,
            TypeKind::Tensor { .. } => Kind::Builtin,
            _ => Kind::Other,
        }
    }

    pub fn holds_tensors(self) -> bool {
        matches!(self, Kind::Tensor | Kind::List)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Kind::Tensor => "!tfr.tensor",
            Kind::List => "!tfr.tensor_list",
            Kind::Attribute => "!tfr.attr",
            Kind::Number => "a number",
            Kind::Vector => "a vector",
            Kind::Builtin => "a tensor",
            Kind::Shape => "!shape.shape",
            Kind::Other => "another type",
        }
    }

    /// The type without any keys, of one of the dialect's own kinds.
    pub fn plain(self) -> Type {
        static TYPES: LazyLock<[Type; 3]> = LazyLock::new(|| {
            let kinds = [Kind::Tensor, Kind::List, Kind::Attribute];
            kinds.map(|kind| Type::new(TypeKind::Opaque(kind.describe().into())))
        });
        TYPES[(self as usize).min(2)].clone()
    }
}

/// The attributes that a tensor's or a list's type names.
pub(super) fn keys(ty: &Type) -> Vec<&str> {
    let TypeKind::Opaque(text) = ty.kind() else { return Vec::new() };
    let inside = text.split_once('<').map_or("", |(_, rest)| rest);
    inside.split(['[', ']', ',', ' ', '>']).filter(|key| !key.is_empty()).collect()
}

/// The element type that a key such as `i32_` stands for.
pub(super) fn fixed_element(key: &str) -> Option<Type> {
    DType::from_name(key.strip_suffix('_')?).map(Type::from)
}
