//! What an op's rules see of it. A view need not belong to an op that exists, so the same rules
//! serve an op that is about to be built and one whose operands are being specialised.

use std::ops::Deref;

use smallvec::SmallVec;

use crate::attribute_value::decode;
use crate::{
    AttributeDef, AttributeValue, Attributes, DType, Declared, Dim, Dims, Elements, Fallback,
    Module, Op, OpDef, PortDef, Region, Result, Shape, Tensor, Type, Types, Value, ensure, error,
};

/// An operand, with its contents if they are constant. A reference counts as what it refers to.
#[derive(Debug, Clone)]
pub struct Operand {
    pub value: Value,
    pub ty: Type,
    pub constant: Option<Elements>,
}

impl Operand {
    pub fn shape(&self) -> &Shape {
        self.ty.shape()
    }

    pub fn rank(&self) -> Option<usize> {
        self.shape().rank()
    }

    /// See [`Shape::dim`].
    pub fn dim(&self, axis: usize) -> Dim {
        self.shape().dim(axis)
    }

    /// The sizes, which must all be known.
    pub fn static_dims(&self) -> Result<Dims> {
        self.ty.static_dims()
    }

    /// The element type, which must be a plain number or string.
    pub fn dtype(&self) -> Result<DType> {
        self.ty.dtype().ok_or_else(|| error!("does not support operands of type {}", self.ty))
    }

    /// The contents, if they are constant.
    pub fn tensor(&self) -> Option<Tensor> {
        self.constant.as_ref()?.tensor().ok()
    }

    /// The contents, if they are constant integers and few enough to be sizes or axes.
    pub fn ints(&self) -> Option<Vec<i64>> {
        crate::Attribute::Elements(self.constant.clone()?).to()
    }

    /// The one integer that the operand holds, if it is constant.
    pub fn int(&self) -> Option<i64> {
        self.ints().filter(|values| values.len() == 1).map(|values| values[0])
    }
}

/// A region, with the types that enter and leave it.
#[derive(Debug, Clone)]
pub struct Body {
    pub region: Region,
    pub arguments: Vec<Type>,
    pub results: Vec<Type>,
}

/// The result types that an op was given. None are given when a builder leaves them to inference.
#[derive(Debug, Clone)]
pub struct DeclaredTypes(Types);

impl DeclaredTypes {
    pub fn new(types: &[Type]) -> DeclaredTypes {
        DeclaredTypes(types.iter().cloned().collect())
    }

    /// The type of the only result, for ops that cannot infer it.
    pub fn one(&self) -> Result<&Type> {
        ensure!(self.0.len() == 1, "needs one result type, but got {}", self.0.len());
        Ok(&self.0[0])
    }

    pub fn all(&self) -> Types {
        self.0.clone()
    }
}

impl Deref for DeclaredTypes {
    type Target = [Type];

    fn deref(&self) -> &[Type] {
        &self.0
    }
}

/// The parts of an op.
#[derive(Debug, Clone)]
pub struct OpView<'a> {
    pub def: &'static OpDef,
    pub operands: SmallVec<[Operand; 3]>,
    pub attributes: &'a Attributes,
    pub regions: Vec<Body>,
    pub declared: &'a [Type],
}

/// An op's operands, dealt out to the entries of its signature.
pub struct OperandGroups<'a> {
    rest: &'a [Operand],
    sizes: smallvec::IntoIter<[usize; 8]>,
}

impl<'a> OperandGroups<'a> {
    /// The operands of the next entry.
    pub fn next_group(&mut self) -> &'a [Operand] {
        let (group, rest) = self.rest.split_at(self.sizes.next().unwrap_or(0));
        self.rest = rest;
        group
    }
}

impl OpView<'_> {
    /// Splits the operands. Variadic entries have the sizes in `operandSegmentSizes`, or else
    /// equal ones.
    pub fn operand_groups(&self, ports: &[PortDef]) -> Result<OperandGroups<'_>> {
        let count = self.operands.len();
        let variadic = ports.iter().filter(|port| port.variadic).count();
        let fixed = ports.len() - variadic;
        let stated = (variadic > 1)
            .then(|| self.attributes.value::<Vec<usize>>("operandSegmentSizes"))
            .flatten();
        let each = count.saturating_sub(fixed) / variadic.max(1);
        let sizes: SmallVec<[usize; 8]> = match stated {
            Some(sizes) => sizes.into(),
            None => ports.iter().map(|port| if port.variadic { each } else { 1 }).collect(),
        };
        let fits = sizes.len() == ports.len()
            && ports
                .iter()
                .zip(&sizes)
                .all(|(port, &size)| size == 1 || (port.variadic && size <= count))
            && sizes.iter().sum::<usize>() == count;
        if !fits {
            let name =
                |port: &PortDef| format!("{}{}", port.name, if port.variadic { "..." } else { "" });
            let names: Vec<String> = ports.iter().map(name).collect();
            return Err(error!("takes the operands ({}), but got {count}", names.join(", ")));
        }
        Ok(OperandGroups { rest: &self.operands, sizes: sizes.into_iter() })
    }

    /// The value of a declared attribute, stored or not.
    pub fn attribute<T: AttributeValue>(&self, def: &AttributeDef) -> Result<T> {
        match (self.attributes.get(def.name), def.fallback) {
            (None, Fallback::Default(default)) => decode(def.name, default().as_ref()),
            (None, Fallback::Derived(derive)) => decode(def.name, derive(self).as_ref()),
            (stored, _) => decode(def.name, stored),
        }
    }
}

impl Module {
    pub fn operand(&self, value: Value) -> Operand {
        Operand {
            value,
            ty: self.ty(value).dereferenced(),
            constant: self.constant(value).cloned(),
        }
    }

    pub fn region_body(&self, region: Region) -> Body {
        let (arguments, results) = match self.entry(region) {
            Some(block) => (self.types(self.arguments(block)), self.types(self.returned(block))),
            None => Default::default(),
        };
        Body { region, arguments, results }
    }

    /// A view of an op with these parts, which need not exist.
    pub fn view_of<'a>(
        &self,
        def: &'static OpDef,
        operands: &[Value],
        attributes: &'a Attributes,
        regions: &[Region],
        declared: &'a [Type],
    ) -> OpView<'a> {
        let operands = operands.iter().map(|&value| self.operand(value)).collect();
        let regions = regions.iter().map(|&region| self.region_body(region)).collect();
        OpView { def, operands, attributes, regions, declared }
    }

    /// Calls `read` with a view of `op`, unless the op is unknown.
    pub fn with_view<R>(&self, op: Op, read: impl FnOnce(&OpView) -> R) -> Option<R> {
        let declared: Types = self.types(self.results(op));
        Some(read(&self.view_of(
            self.def(op)?,
            self.operands(op),
            self.attributes(op),
            self.regions(op),
            &declared,
        )))
    }

    /// The typed view of `op`, if it is a well-formed `T`.
    pub fn view<T: Declared>(&self, op: Op) -> Option<T> {
        if self.is::<T>(op) { self.with_view(op, T::from_view)?.ok() } else { None }
    }

    /// The typed view of the op that defines `value`, if it is a `T`.
    pub fn producer<T: Declared>(&self, value: Value) -> Option<T> {
        self.view(self.defining_op(value)?)
    }
}
