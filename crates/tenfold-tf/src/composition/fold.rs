//! Reads what is known of a composition's values, and resolves the ops that only ask about them.

use std::sync::LazyLock;

use tenfold_ir::{
    Attribute, DType, Elements, FloatBits, Module, NewOp, Op, OpDef, Result, Scalar, Shape, Tensor,
    Type, TypeKind, Value, Values, bail, ensure, error,
};

use super::expand::Expander;
use super::kinds::Kind;
use super::ops::{self, BuildList, Cast, Constant};
use crate::term::Terms;

/// The op of this name in the `arith` or `shape` dialect.
fn foreign(name: &str) -> &'static OpDef {
    static OPS: LazyLock<Vec<&OpDef>> = LazyLock::new(|| {
        let dialects =
            tenfold_hlo::DIALECTS.iter().filter(|it| ["arith", "shape"].contains(&it.name));
        dialects.flat_map(|dialect| dialect.ops()).collect()
    });
    OPS.iter().find(|def| def.name == name).expect("the dialect has the op")
}

impl Expander<'_> {
    /// The tensor behind a `!tfr.tensor`, once the op that gives it is a `tf` op.
    pub fn tensor(&self, mut value: Value) -> Option<Value> {
        while !self.b.ty(value).is_tensor() {
            value = self.b.producer::<Cast>(value)?.arg.value;
        }
        let is_foreign = {
            let module = self.b.module();
            module.defining_op(value).is_some_and(|op| module.name(op) == "arith.constant")
        };
        match self.b.constant(value).filter(|it| is_foreign && it.ty().dtype().is_some()) {
            Some(contents) => self.b.literal(contents).finish().ok(),
            None => Some(value),
        }
    }

    /// [`Expander::tensor`], where it must be known.
    pub fn resolved(&self, value: Value) -> Result<Value> {
        self.tensor(value).ok_or_else(|| {
            let module = self.b.module();
            let op = module.defining_op(value);
            let error = op.and_then(|op| {
                super::expand::expect_resolved(&module, module.parent_op(op).unwrap_or(op)).err()
            });
            let op = op.map_or("a value", |op| module.name(op));
            error.unwrap_or_else(|| {
                error!("{op} depends on what is not known before the model runs")
            })
        })
    }

    pub fn items(&self, list: Value) -> Option<Values> {
        Some(self.b.producer::<BuildList>(list)?.items.iter().map(|item| item.value).collect())
    }

    pub fn attribute(&self, value: Value) -> Option<Attribute> {
        let Some(contents) = self.b.constant(value) else {
            return self.b.producer::<Constant>(value).map(|constant| constant.value);
        };
        let (ty, dtype) = (contents.ty().clone(), contents.stored().dtype());
        Some(match contents.splat().filter(|_| !ty.is_tensor()) {
            Some(Scalar::Bool(value)) => Attribute::Bool(value),
            Some(Scalar::Int(value)) => Attribute::Int(value as i64, ty),
            Some(Scalar::Float(value)) => Attribute::Float(FloatBits::new(value), dtype),
            _ => Attribute::Elements(contents),
        })
    }

    pub fn integer(&self, value: Value) -> Option<i64> {
        let attribute = self.attribute(value)?;
        attribute.to().or(attribute.to::<bool>().map(i64::from))
    }

    /// A tensor as a `!tfr.tensor`.
    pub fn wrapped(&self, tensor: Value) -> Result<Value> {
        let ty = self.b.ty(tensor);
        ensure!(ty.is_tensor(), "needs tensors, but got {ty}");
        self.insert(NewOp::new::<Cast>(&[tensor]), &Kind::Tensor.plain())
    }

    pub fn literal(&self, contents: impl Into<Elements>) -> Result<Value> {
        self.wrapped(self.b.literal(contents).finish()?)
    }

    pub fn list(&self, items: &[Value]) -> Result<Value> {
        self.insert(NewOp::new::<BuildList>(items), &Kind::List.plain())
    }

    pub fn number(&self, value: Scalar, ty: &Type) -> Result<Value> {
        let dtype = ty.storage().ok_or_else(|| error!("cannot make a number of type {ty}"))?;
        self.foreign_constant(Elements::new(ty.clone(), Tensor::full(dtype, &[], value)?)?)
    }

    fn foreign_constant(&self, contents: Elements) -> Result<Value> {
        let op = NewOp::of(foreign("arith.constant"), &[]).attribute("value", contents.clone());
        self.insert(op, contents.ty())
    }

    /// An attribute as a value for an argument of type `ty`.
    pub fn constant(&self, value: &Attribute, ty: &Type) -> Result<Value> {
        if Kind::of(ty) != Kind::Number {
            let op = NewOp::new::<Constant>(&[]).attribute("value", value.clone());
            return self.insert(op, &Kind::Attribute.plain());
        }
        let range = ty.storage().and_then(DType::integer_range);
        let fits = |number: &Scalar| match (number, range) {
            (Scalar::Float(_), Some(_)) => false,
            (Scalar::Int(number), Some((least, most))) => (least..=most).contains(number),
            _ => true,
        };
        let number = scalar(value).map(|(number, _)| number).filter(fits);
        self.number(number.ok_or_else(|| error!("needs a {ty}, but got {}", value.describe()))?, ty)
    }

    /// A `!tfr.tensor` as a tensor of type `ty`, or of a more exact one.
    pub fn cast(&self, value: Value, ty: &Type) -> Result<Value> {
        let Some(tensor) = self.tensor(value) else {
            return self.insert(NewOp::new::<Cast>(&[value]), ty);
        };
        let (mut term, found) = (self.b.term(tensor), self.b.ty(tensor));
        ensure!(found.shape().merge(ty.shape()).is_some(), "needs a {ty}, but got a {found}");
        let element = ty.quantized().map_or(ty.element().clone(), |it| it.storage.into());
        if !found.element().is_compatible(&element) {
            term = term.cast(element);
        }
        term.ensure_shape(ty.shape()).finish()
    }

    /// The results of an op that is no call, branch or loop, if its operands tell them.
    pub fn fold(&self, source: &Module, op: Op, operands: &[Value]) -> Result<Option<Values>> {
        let Some(def) = source.def(op) else { return Ok(None) };
        let types: Vec<Type> = source.types(source.results(op));
        if ["arith", "shape"].contains(&def.dialect()) && source.regions(op).is_empty() {
            let declared = types.iter().map(without_shape_types).collect();
            let attributes = source.attributes(op).clone();
            return self
                .b
                .build(NewOp { attributes, declared, ..NewOp::of(def, operands) })
                .map(Some);
        } else if def.name.starts_with("tfr.quant_") {
            return self.quantization(source, op, operands);
        }
        let (Some(&first), [ty]) = (operands.first(), &types[..]) else {
            let is_empty_list =
                source.is::<BuildList>(op) && Kind::of(&types[0]) == Kind::Attribute;
            let empty =
                is_empty_list.then(|| self.constant(&Attribute::Array([].into()), &types[0]));
            return empty.map(|value| Ok([value?][..].into())).transpose();
        };
        let result = if source.is::<Cast>(op) && ty.is_tensor() {
            Some(self.cast(first, ty))
        } else if source.is::<ops::ConstantTensor>(op) {
            self.attribute(first).map(|value| self.constant_tensor(&value, ty))
        } else if source.is::<ops::Equal>(op) {
            let pair = self.attribute(first).zip(self.attribute(operands[1]));
            pair.map(|(a, b)| self.number(same(&a, &b).into(), ty))
        } else if source.is::<BuildList>(op) && Kind::of(ty) == Kind::Attribute {
            let items = operands.iter().map(|&item| self.attribute(item)).collect::<Option<_>>();
            items.map(|items| self.constant(&Attribute::Array(items), ty))
        } else if source.is::<ops::GetElement>(op) {
            self.items(first).zip(self.integer(operands[1])).map(|(items, index)| {
                let item = usize::try_from(index).ok().and_then(|index| items.get(index).copied());
                item.ok_or_else(|| error!("needs an index below {}, but got {index}", items.len()))
            })
        } else if source.is::<ops::GetLength>(op) {
            self.items(first).map(|items| self.number(items.len().into(), ty))
        } else if source.is::<ops::GetElementType>(op) {
            let element = self.tensor(first).map(|tensor| self.b.ty(tensor).element().clone());
            element.map(|element| self.constant(&Attribute::Type(element), ty))
        } else if source.is::<ops::GetShape>(op) {
            self.tensor(first).map(|tensor| {
                let op = NewOp::of(foreign("shape.shape_of"), &[tensor]);
                self.b.build_one(op.result(without_shape_types(ty)))
            })
        } else {
            None
        };
        result.map(|value| Ok([value?][..].into())).transpose()
    }

    fn constant_tensor(&self, value: &Attribute, ty: &Type) -> Result<Value> {
        let tensor = self.literal(elements(value)?)?;
        if ty.is_tensor() { self.cast(tensor, ty) } else { Ok(tensor) }
    }
}

fn without_shape_types(ty: &Type) -> Type {
    let index = || Type::new(TypeKind::Index);
    match ty.kind() {
        TypeKind::Opaque(name) if name == "!shape.shape" => {
            Type::tensor(Shape::of_rank(1), index())
        }
        TypeKind::Opaque(name) if name == "!shape.size" => index(),
        _ => ty.clone(),
    }
}

fn scalar(value: &Attribute) -> Option<(Scalar, DType)> {
    match value {
        &Attribute::Bool(value) => Some((value.into(), DType::Bool)),
        Attribute::Int(value, ty) => Some(((*value).into(), ty.storage()?)),
        Attribute::Float(value, dtype) => Some((value.get().into(), *dtype)),
        _ => None,
    }
}

/// A graph's integers have 64 bits, whatever a composition writes.
fn same(a: &Attribute, b: &Attribute) -> bool {
    match (a, b) {
        (Attribute::Int(a, _), Attribute::Int(b, _)) => a == b,
        (Attribute::Array(a), Attribute::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}

/// The tensor of a number, a string, or a list of them or of such lists.
pub(super) fn elements(value: &Attribute) -> Result<Elements> {
    if let Attribute::Elements(contents) = value {
        let is_plain = contents.ty().dtype().is_some();
        return Ok(if is_plain { contents.clone() } else { contents.tensor()?.into() });
    }
    let (mut shape, mut level) = (Vec::new(), vec![value]);
    while let Some(Attribute::Array(first)) = level.first().copied() {
        shape.push(first.len());
        let mut next = Vec::new();
        for item in level {
            match item {
                Attribute::Array(items) if items.len() == first.len() => next.extend(items.iter()),
                _ => bail!("needs lists of one length, but got {}", value.describe()),
            }
        }
        level = next;
    }
    let text = |item: &&Attribute| item.to::<std::sync::Arc<[u8]>>().map(|bytes| bytes.to_vec());
    if let Some(strings) =
        level.iter().map(text).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
    {
        return Ok(Tensor::from_strings(&shape, strings)?.into());
    }
    let numbers = level.into_iter().map(scalar).collect::<Option<Vec<_>>>();
    let numbers = numbers.filter(|numbers| numbers.iter().all(|number| number.1 == numbers[0].1));
    let numbers = numbers.ok_or_else(|| error!("cannot make a tensor of {}", value.describe()))?;
    let dtype = numbers.first().map_or(DType::I64, |number| number.1);
    Ok(Tensor::from_fn(dtype, &shape, |at| numbers[at].0)?.into())
}
