//! TensorFlow's reference types, such as `tensor<2x!tf_type.f32ref>`: a variable of TensorFlow 1,
//! which an op can read as a tensor or write to.

use crate::{DType, Type, TypeKind};

const NAMES: &[(&str, DType)] = &[
    ("f32", DType::F32),
    ("f64", DType::F64),
    ("half", DType::F16),
    ("bfloat16", DType::BF16),
    ("bool", DType::Bool),
    ("int8", DType::I8),
    ("int16", DType::I16),
    ("int32", DType::I32),
    ("int64", DType::I64),
    ("uint8", DType::U8),
    ("uint16", DType::U16),
    ("uint32", DType::U32),
    ("uint64", DType::U64),
    ("complex64", DType::C64),
    ("complex128", DType::C128),
    ("string", DType::String),
];

impl Type {
    /// A reference to a tensor of this type. A type that has none stays as it is.
    pub fn reference(&self) -> Type {
        match NAMES.iter().find(|&&(_, dtype)| self.is_tensor() && Some(dtype) == self.dtype()) {
            Some((name, _)) => {
                self.with_element(Type::new(TypeKind::Opaque(format!("!tf_type.{name}ref").into())))
            }
            None => self.clone(),
        }
    }

    pub fn is_reference(&self) -> bool {
        self.referred().is_some()
    }

    /// What a reference refers to. Any other type stays as it is.
    pub fn dereferenced(&self) -> Type {
        match self.referred() {
            Some(dtype) if self.is_tensor() => self.with_element(dtype),
            Some(dtype) => dtype.into(),
            None => self.clone(),
        }
    }

    fn referred(&self) -> Option<DType> {
        let TypeKind::Opaque(text) = self.element().kind() else { return None };
        let name = text.strip_prefix("!tf_type.")?.strip_suffix("ref")?;
        NAMES.iter().find(|(known, _)| *known == name).map(|&(_, dtype)| dtype)
    }
}
