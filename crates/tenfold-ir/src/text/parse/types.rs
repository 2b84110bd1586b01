//! Types.

use tenfold_tensor::limits::MAX_RANK;

use super::Parser;
use super::aliases::Aliased;
use crate::{DType, Dim, FloatBits, Quantized, Result, Shape, Signedness, Type, TypeKind};

/// Types that Tenfold computes nothing with, and keeps as text.
const OPAQUE: [&str; 5] = ["vector", "memref", "tf32", "f80", "f128"];
const WIDEST_INTEGER: u32 = (1 << 24) - 1;

impl<'a> Parser<'a> {
    pub fn ty(&mut self) -> Result<Type> {
        self.nested(|p| match p.peek() {
            b't' if p.eat("tensor") => p.cached_tensor_type(),
            b'(' => p.function_type().map(|(inputs, results)| Type::function(inputs, results)),
            b'!' => p.dialect_type(),
            _ if p.eat("tuple") => Ok(Type::new(TypeKind::Tuple(p.list("<", ">", Parser::ty)?))),
            _ if p.eat("complex") => p.complex_type(),
            _ => p.named_type(),
        })
    }

    /// `A, B`: one type or more.
    pub fn types(&mut self) -> Result<Vec<Type>> {
        let mut types = vec![self.ty()?];
        while self.eat(",") {
            types.push(self.ty()?);
        }
        Ok(types)
    }

    /// `(A, B) -> C`, as its inputs and results.
    pub fn function_type(&mut self) -> Result<(Vec<Type>, Vec<Type>)> {
        let inputs = self.list("(", ")", Parser::ty)?;
        self.expect("->")?;
        Ok((inputs, self.result_types()?))
    }

    /// `A`, or `(A, B)`.
    pub fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.peek() == b'(' { self.list("(", ")", Parser::ty) } else { Ok(vec![self.ty()?]) }
    }

    fn named_type(&mut self) -> Result<Type> {
        let start = self.mark();
        let name = self.identifier("a type")?;
        if let Some(dtype) = DType::from_name(name) {
            return Ok(dtype.into());
        }
        Ok(Type::new(match name {
            "index" => TypeKind::Index,
            "none" => TypeKind::None,
            _ if OPAQUE.contains(&name) => TypeKind::Opaque(self.opaque_text(name)?.into()),
            _ => integer_type(name).ok_or_else(|| {
                self.position = start;
                self.expected("a type")
            })?,
        }))
    }

    fn complex_type(&mut self) -> Result<Type> {
        self.expect("<")?;
        let part = self.ty()?;
        self.expect(">")?;
        Ok(match part.kind() {
            TypeKind::Scalar(DType::F32) => DType::C64.into(),
            TypeKind::Scalar(DType::F64) => DType::C128.into(),
            _ => Type::new(TypeKind::Opaque(format!("complex<{part}>").into())),
        })
    }

    fn cached_tensor_type(&mut self) -> Result<Type> {
        self.expect("<")?;
        let start = self.position;
        let plain = self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'?');
        let is_plain = self.byte(0) == b'>';
        if let Some(ty) = self.tensor_types.get(plain).filter(|_| is_plain).cloned() {
            self.position += 1;
            self.reach_depth(self.depth + 1)?;
            return Ok(ty);
        }
        self.position = start;
        let ty = self.tensor_type()?;
        if is_plain {
            self.tensor_types.insert(plain, ty.clone());
        }
        Ok(ty)
    }

    fn tensor_type(&mut self) -> Result<Type> {
        let shape = self.shape(true)?;
        let start = self.mark();
        let element = self.ty()?;
        use TypeKind::{Function, Tensor, Tuple};
        if matches!(element.kind(), Tensor { .. } | Tuple(_) | Function { .. } | TypeKind::None) {
            return Err(
                self.error_at(start, format!("a tensor cannot have elements of type {element}"))
            );
        }
        let ty = Type::tensor(shape, element);
        self.check_quantized_axis(&ty, start)?;
        let ty = if self.eat(",") { self.encoded(&ty)? } else { ty };
        self.expect(">")?;
        Ok(ty)
    }

    /// `2x?x3` or `*`, with an `x` at the end if an element type follows.
    pub(super) fn shape(&mut self, has_element: bool) -> Result<Shape> {
        let start = self.mark();
        let is_unranked = self.eat("*");
        let mut dims = Vec::new();
        while is_unranked || matches!(self.peek(), b'?' | b'0'..=b'9') {
            if !is_unranked {
                dims.push(self.dim()?);
            }
            if dims.len() > MAX_RANK {
                return Err(
                    self.error_at(start, format!("the rank is above the limit of {MAX_RANK}"))
                );
            }
            match self.peek() {
                b'x' => self.position += 1,
                _ if has_element => return Err(self.expected("'x'")),
                _ => break,
            }
            if is_unranked {
                break;
            }
        }
        let shape = if is_unranked { Shape::UNRANKED } else { dims.into_iter().collect() };
        shape.check_limits().map_err(|error| self.place(start, error))?;
        Ok(shape)
    }

    fn dim(&mut self) -> Result<Dim> {
        if self.eat("?") {
            return Ok(Dim::UNKNOWN);
        }
        let start = self.mark();
        let size = self.take_while(|byte| byte.is_ascii_digit()).parse().map(Dim::from_signed);
        size.map_err(|_| {
            self.position = start;
            self.expected("'?' or a size below 2^63")
        })
    }

    /// `ty` with the encoding that comes next.
    fn encoded(&mut self, ty: &Type) -> Result<Type> {
        let start = self.mark();
        let bounds = if self.eat("#stablehlo.bounds") {
            self.list("<", ">", Parser::dim)?
        } else if self.eat("#stablehlo.type_extensions") || self.eat("#mhlo.type_extensions") {
            self.expect_all("< bounds =")?;
            let bounds = self.list("[", "]", Parser::dim)?;
            self.expect(">")?;
            bounds
        } else {
            let (plain, encoding) = (ty.to_string(), self.attribute()?);
            let text = format!("{}, {encoding}>", &plain[..plain.len() - 1]);
            return Ok(Type::new(TypeKind::Opaque(text.into())));
        };
        let shape = ty.shape().clone();
        let is_allowed =
            |(axis, bound): (usize, &Dim)| !(bound.is_known() && shape.dim(axis).is_known());
        if shape.rank() != Some(bounds.len()) || !bounds.iter().enumerate().all(is_allowed) {
            let rule = "one bound for each axis, and '?' where the size is known";
            return Err(
                self.error_at(start, format!("shape {shape} needs {rule}, but got {bounds:?}"))
            );
        }
        let bounds = if bounds.iter().any(|bound| bound.is_known()) { bounds } else { Vec::new() };
        Ok(Type::new(TypeKind::Tensor { shape, element: ty.element().clone(), bounds }))
    }

    fn dialect_type(&mut self) -> Result<Type> {
        let start = self.mark();
        let name = self.prefixed(b'!', "a type")?;
        let has_body = self.byte(0) == b'<';
        let mut held = || if has_body { self.list("<", ">", Parser::ty) } else { Ok(Vec::new()) };
        Ok(Type::new(match name {
            "!tf_type.resource" => TypeKind::Resource(held()?),
            "!tf_type.variant" => TypeKind::Variant(held()?),
            "!tf_type.string" => TypeKind::Scalar(DType::String),
            "!stablehlo.token" => TypeKind::Token,
            "!quant.uniform" => {
                let body = self.position;
                match self.quantized()? {
                    Some(quantized) => TypeKind::Quantized(quantized),
                    None => {
                        self.position = body;
                        TypeKind::Opaque(self.opaque_text(name)?.into())
                    }
                }
            }
            _ if has_body || name.contains('.') => TypeKind::Opaque(self.opaque_text(name)?.into()),
            _ => match self.use_alias(name)? {
                Aliased::Type(ty) => return Ok(ty),
                _ => return Err(self.error_at(start, format!("{name} is not a type"))),
            },
        }))
    }

    /// `<i8<-127:127>:f32:0, {0.5:1, 0.25}>`. Gives `None` for a type with a scale for each block.
    fn quantized(&mut self) -> Result<Option<Quantized>> {
        self.expect("<")?;
        let (storage, range) = self.quantized_storage()?;
        self.expect(":")?;
        let start = self.mark();
        let expressed = self.optional_identifier().and_then(DType::from_name);
        let Some(expressed) = expressed.filter(|dtype| dtype.is_float()) else {
            return Err(self.error_at(start, "a quantized type must stand for a float type"));
        };
        let axis = match self.eat(":") {
            true if self.peek() == b'{' => return Ok(None),
            true => Some(self.integer()?),
            false => None,
        };
        self.expect(",")?;
        let parameters = match axis {
            Some(_) => self.list("{", "}", Parser::scale_and_zero_point)?,
            None => vec![self.scale_and_zero_point()?],
        };
        if parameters.is_empty() {
            return Err(self.error_at(start, "a quantized type needs at least one scale"));
        }
        self.expect(">")?;
        let (scales, zero_points) = parameters.into_iter().unzip();
        Ok(Some(Quantized { storage, range, expressed, axis, scales, zero_points }))
    }

    fn quantized_storage(&mut self) -> Result<(DType, (i64, i64))> {
        let start = self.mark();
        let name = self.optional_identifier().unwrap_or_default();
        let storage = DType::from_name(name.trim_start_matches('s'))
            .or_else(|| DType::from_name(&name.replacen('u', "ui", 1)))
            // TensorFlow Lite keeps the bias for 16-bit activations in 64 bits.
            .filter(|&dtype| dtype.is_integer() && (dtype.bits() <= 32 || dtype == DType::I64));
        let Some((storage, (least, most))) = storage.and_then(|s| Some((s, s.integer_range()?)))
        else {
            let message =
                "a quantized type must be stored as an integer of up to 32 bits, or as i64";
            return Err(self.error_at(start, message));
        };
        let (least, most) = (least as i64, most as i64);
        if !self.eat("<") {
            return Ok((storage, (least, most)));
        }
        let min = self.integer()?;
        self.expect(":")?;
        let max = self.integer()?;
        self.expect(">")?;
        if min < least || max > most || min >= max {
            let message =
                format!("{name} needs a range within {least}:{most}, but got {min}:{max}");
            return Err(self.error_at(start, message));
        }
        Ok((storage, (min, max)))
    }

    fn scale_and_zero_point(&mut self) -> Result<(FloatBits, i64)> {
        let start = self.mark();
        let scale = self.float()?;
        if !(scale.is_finite() && scale > 0.0) {
            return Err(self
                .error_at(start, format!("a scale must be positive and finite, but got {scale}")));
        }
        Ok((FloatBits::new(scale), if self.eat(":") { self.integer()? } else { 0 }))
    }

    fn check_quantized_axis(&self, ty: &Type, position: usize) -> Result<()> {
        let Some(Quantized { axis: Some(axis), scales, .. }) = ty.quantized() else {
            return Ok(());
        };
        let (shape, count) = (ty.shape(), scales.len());
        if shape.rank().is_some_and(|rank| *axis >= rank) || !shape.dim(*axis).is_compatible(count)
        {
            let message = format!("{count} scales along axis {axis} do not fit the shape {shape}");
            return Err(self.error_at(position, message));
        }
        Ok(())
    }
}

fn integer_type(name: &str) -> Option<TypeKind> {
    let (signedness, digits) = match name.split_once('i')? {
        ("", digits) => (Signedness::Signless, digits),
        ("s", digits) => (Signedness::Signed, digits),
        ("u", digits) => (Signedness::Unsigned, digits),
        _ => return None,
    };
    let bits = digits.parse().ok().filter(|&bits| bits <= WIDEST_INTEGER)?;
    (digits == format!("{bits}")).then_some(TypeKind::Integer { bits, signedness })
}
