//! Decodes the types of the builtin, VHLO, StableHLO and quant dialects.

use tenfold_ir::{
    Attribute, DType, Dim, FloatBits, Quantized, Result, Shape, Signedness, Type, TypeKind, bail,
    ensure, error,
};

use super::cursor::Cursor;
use super::entries::Entries;
use crate::bytecode::codes::{BOUNDS, UNKNOWN_SIZE, VHLO_SCALARS, builtin_type, vhlo_type};

impl Entries<'_> {
    /// `None` if the dialect has no type with this code.
    pub fn dialect_type(
        &mut self,
        dialect: &str,
        code: u64,
        data: &mut Cursor,
    ) -> Result<Option<Type>> {
        use {builtin_type as builtin, vhlo_type as vhlo};
        let opaque = |text: String| Type::new(TypeKind::Opaque(text.into()));
        Ok(Some(match (dialect, code) {
            ("builtin", builtin::INTEGER) => integer(data)?,
            ("builtin", builtin::INDEX) | ("vhlo", vhlo::INDEX) => Type::new(TypeKind::Index),
            ("builtin", builtin::NONE) | ("vhlo", vhlo::NONE) => Type::new(TypeKind::None),
            ("builtin", builtin::TF32) | ("vhlo", vhlo::TF32) => opaque("tf32".into()),
            ("builtin", builtin::FUNCTION) | ("vhlo", vhlo::FUNCTION) => {
                Type::function(self.types(data)?, self.types(data)?)
            }
            ("builtin", builtin::TUPLE) | ("vhlo", vhlo::TUPLE) => {
                Type::new(TypeKind::Tuple(self.types(data)?))
            }
            ("builtin", builtin::COMPLEX) | ("vhlo", vhlo::COMPLEX) => {
                match self.element(data)?.kind() {
                    TypeKind::Scalar(DType::F32) => DType::C64.into(),
                    TypeKind::Scalar(DType::F64) => DType::C128.into(),
                    _ => bail!("complex numbers need parts of type f32 or f64"),
                }
            }
            ("builtin", builtin::TENSOR) | ("vhlo", vhlo::TENSOR) => self.tensor(data)?,
            ("builtin", builtin::UNRANKED_TENSOR) | ("vhlo", vhlo::UNRANKED_TENSOR) => {
                Type::unranked(self.element(data)?)
            }
            ("builtin", builtin::BOUNDED_TENSOR) | ("vhlo", vhlo::BOUNDED_TENSOR) => {
                let encoding = self.attribute(data)?;
                bounded(&self.tensor(data)?, &encoding)?
            }
            ("builtin", builtin::MEMREF) | ("vhlo", vhlo::BUFFER) => {
                let tensor = self.tensor(data)?;
                if dialect == "builtin" {
                    let _layout = data.unsigned()?;
                }
                opaque(tensor.to_string().replacen("tensor", "memref", 1))
            }
            ("stablehlo", 0) | ("vhlo", vhlo::TOKEN) => Type::new(TypeKind::Token),
            ("stablehlo", 1) | ("vhlo", vhlo::FUTURE) => {
                let held = self.types(data)?;
                ensure!(held.iter().all(Type::is_tensor), "a future holds only tensors");
                let tuple = Type::new(TypeKind::Tuple(held)).to_string();
                opaque(tuple.replacen("tuple", "!stablehlo.future", 1))
            }
            ("vhlo", vhlo::WITNESS) => opaque("!shape.witness".into()),
            ("quant", 4) | ("vhlo", vhlo::QUANTIZED) => self.quantized(data, false)?,
            ("quant", 5) | ("vhlo", vhlo::QUANTIZED_PER_AXIS) => self.quantized(data, true)?,
            ("builtin", _) => {
                return Ok(builtin::FLOATS
                    .iter()
                    .find(|row| row.0 == code)
                    .map(|row| row.1.into()));
            }
            ("vhlo", _) => {
                return Ok(VHLO_SCALARS.iter().find(|row| row.0 == code).map(|row| row.1.into()));
            }
            _ => return Ok(None),
        }))
    }

    fn element(&mut self, data: &mut Cursor) -> Result<Type> {
        let ty = self.ty(data)?;
        match ty.kind() {
            TypeKind::Tensor { .. } | TypeKind::Tuple(_) | TypeKind::Function { .. } => {
                Err(data.corrupt("expected an element type"))
            }
            _ => Ok(ty),
        }
    }

    fn tensor(&mut self, data: &mut Cursor) -> Result<Type> {
        let shape: Shape = data.list(|data| match data.signed()? {
            size @ (UNKNOWN_SIZE | 0..) => Ok(Dim::from_signed(size)),
            size => Err(data.corrupt(format_args!("a tensor has the size {size}"))),
        })?;
        shape.check_limits()?;
        Ok(Type::tensor(shape, self.element(data)?))
    }

    fn quantized(&mut self, data: &mut Cursor, per_axis: bool) -> Result<Type> {
        let is_signed = data.unsigned()? & 1 == 1;
        let (storage, expressed) = (self.element(data)?, self.element(data)?);
        let bits = storage.dtype().filter(|dtype| dtype.is_integer()).map(DType::bits);
        let is_storage = |dtype: &DType| {
            dtype.is_integer() && dtype.is_signed() == is_signed && Some(dtype.bits()) == bits
        };
        let unsupported = || error!("quantizing {expressed} as {storage} is not supported");
        let storage = DType::ALL.iter().copied().find(is_storage).ok_or_else(unsupported)?;
        let expressed =
            expressed.dtype().filter(|dtype| dtype.is_float()).ok_or_else(unsupported)?;
        let scale = |data: &mut Cursor| data.double().map(FloatBits::new);
        let quantized = if per_axis {
            let axis = Some(data.unsigned()? as usize);
            let range = (data.signed()?, data.signed()?);
            let (scales, zero_points) = (data.list(scale)?, data.list(Cursor::signed)?);
            Quantized { storage, range, expressed, axis, scales, zero_points }
        } else {
            let (scales, zero_points) = (vec![scale(data)?], vec![data.signed()?]);
            let range = (data.signed()?, data.signed()?);
            Quantized { storage, range, expressed, axis: None, scales, zero_points }
        };
        let (scales, (min, max)) = (quantized.scales.len(), quantized.range);
        if scales == 0 || scales != quantized.zero_points.len() || min > max {
            return Err(data.corrupt("a quantized type has parameters that do not fit together"));
        }
        Ok(Type::new(TypeKind::Quantized(quantized)))
    }
}

fn integer(data: &mut Cursor) -> Result<Type> {
    let packed = data.unsigned()?;
    let bits = u32::try_from(packed >> 2).map_err(|_| data.corrupt("an integer is too wide"))?;
    let (signedness, prefix) = match packed & 3 {
        0 => (Signedness::Signless, "i"),
        1 => (Signedness::Signed, "si"),
        _ => (Signedness::Unsigned, "ui"),
    };
    let dtype = DType::from_name(&format!("{prefix}{bits}"));
    Ok(dtype.map_or_else(|| Type::new(TypeKind::Integer { bits, signedness }), Type::from))
}

fn bounded(tensor: &Type, encoding: &Attribute) -> Result<Type> {
    let bounds = match encoding {
        Attribute::Struct(bounds) if bounds.0 == BOUNDS => bounds.1.value::<Vec<i64>>("bounds"),
        _ => None,
    };
    let Some(bounds) = bounds.filter(|bounds| Some(bounds.len()) == tensor.shape().rank()) else {
        bail!("{tensor} has {} as its encoding, but only bounds are supported", encoding.describe())
    };
    let (shape, element) = (tensor.shape().clone(), tensor.element().clone());
    let bounds = bounds.into_iter().map(Dim::from_signed).collect();
    Ok(Type::new(TypeKind::Tensor { shape, element, bounds }))
}
