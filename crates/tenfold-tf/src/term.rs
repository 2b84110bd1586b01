//! Builds `tf` ops from formulas, for operands of any shape, known or not. Nothing here needs `?`:
//! the builder keeps the first error.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tenfold_hlo::expr::ToValue;
use tenfold_ir::{
    Builder, DType, Declared, Elements, Module, Name, NewOp, Op, Result, Scalar, Shape, Tensor,
    Type, Value, Values, error,
};

use crate::ops;

/// The attribute that names the op which another was decomposed from. Errors use that name.
pub(crate) const ORIGIN: &str = "_origin";

/// The name under which errors of `op` are reported.
pub(crate) fn origin(module: &Module, op: Op) -> &str {
    module.attributes(op).get(ORIGIN).and_then(|origin| origin.as_str()).unwrap_or(module.name(op))
}

/// A value being built. After an error it builds nothing.
#[derive(Clone, Copy)]
pub struct Term<'b> {
    b: &'b Builder,
    value: Option<Value>,
}

/// Starts terms.
pub trait Terms {
    fn term(&self, value: impl ToValue) -> Term<'_>;

    fn literal(&self, contents: impl Into<Elements>) -> Term<'_>;

    fn int(&self, value: i32) -> Term<'_> {
        self.literal(Tensor::scalar(value))
    }

    fn ints(&self, values: &[i32]) -> Term<'_> {
        self.literal(Tensor::vector(values.to_vec()))
    }

    /// Builds a `T` with `N` results; `describe` adds its attributes.
    fn terms<'b, T: Declared, const N: usize>(
        &'b self,
        operands: &[Term<'b>],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> [Term<'b>; N];
}

impl Terms for Builder {
    fn term(&self, value: impl ToValue) -> Term<'_> {
        Term { b: self, value: Some(value.to_value()) }
    }

    fn literal(&self, contents: impl Into<Elements>) -> Term<'_> {
        let [term] = self.terms::<ops::Const, 1>(&[], |op| op.attribute("value", contents.into()));
        term
    }

    fn terms<'b, T: Declared, const N: usize>(
        &'b self,
        operands: &[Term<'b>],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> [Term<'b>; N] {
        let operands: Option<Values> = operands.iter().map(|operand| operand.value).collect();
        let results = operands.and_then(|operands| {
            self.build(describe(NewOp::new::<T>(&operands))).map_err(|error| self.fail(error)).ok()
        });
        let results = results.unwrap_or_default();
        std::array::from_fn(|index| Term { b: self, value: results.get(index).copied() })
    }
}

macro_rules! functions {
    ($($method:ident $op:ident($($other:ident),*),)*) => {$(
        pub fn $method(self $(, $other: Term<'b>)*) -> Term<'b> {
            self.op::<ops::$op>(&[$($other),*], |op| op)
        }
    )*};
}

impl<'b> Term<'b> {
    functions! {
        abs Abs(), exp Exp(), rsqrt Rsqrt(), sign Sign(), sqrt Sqrt(), square Square(),
        pow Pow(exponent), maximum Maximum(other), and LogicalAnd(other), eq Equal(other),
        ne NotEqual(other), lt Less(other), gt Greater(other),
        ge GreaterEqual(other), select SelectV2(on_true, on_false), reshape Reshape(sizes),
        broadcast_to BroadcastTo(sizes), zeros_like ZerosLike(), size Size(), shape ShapeOf(),
    }

    /// The value, or the first error that any term has met.
    pub fn finish(self) -> Result<Value> {
        self.b.check()?;
        self.value.ok_or_else(|| error!("uses a value that could not be built"))
    }

    /// The value, unless it could not be built.
    pub(crate) fn value(self) -> Option<Value> {
        self.value
    }

    pub fn builder(self) -> &'b Builder {
        self.b
    }

    pub fn ty(self) -> Type {
        self.value.map_or_else(|| Type::unranked(DType::F32), |value| self.b.ty(value))
    }

    /// Builds a `T` on this and `others`; `describe` adds its attributes.
    pub fn op<T: Declared>(
        self,
        others: &[Term<'b>],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> Term<'b> {
        let [term] = self.b.terms::<T, 1>(&[&[self], others].concat(), describe);
        term.folded()
    }

    /// Builds the op that a graph calls `name` on this and `others`, and gives its first result.
    pub fn named(
        self,
        name: &str,
        others: &[Term<'b>],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> Term<'b> {
        let Some(def) = crate::formats::find_op(name) else {
            return Term::failed(self.b, error!("needs tf.{name}, which is not supported"));
        };
        self.op::<ops::Identity>(others, |op| describe(NewOp { def, ..op }))
    }

    /// A term that stands for `error`.
    pub fn failed(b: &'b Builder, error: tenfold_ir::Error) -> Term<'b> {
        b.fail(error);
        Term { b, value: None }
    }

    /// Sizes become constants at once, so that the types built from them are exact.
    fn folded(self) -> Term<'b> {
        let ty = self.ty();
        let holds_sizes = ty.dtype() == Some(DType::I32)
            && ty.shape().element_count().get().is_some_and(|count| count <= 64);
        let module = self.b.module();
        let op = self.value.filter(|_| holds_sizes).and_then(|value| module.defining_op(value));
        let constants = op.and_then(|op| crate::fold(&module, op));
        drop(module);
        match constants.as_deref() {
            Some([constant]) => self.b.literal(constant.clone()),
            _ => self,
        }
    }

    /// A scalar with the same element type.
    pub fn scalar_like(self, value: impl Into<Scalar>) -> Term<'b> {
        let ty = self.ty();
        let dtype = ty.dtype().ok_or_else(|| error!("cannot compute with {ty}"));
        match dtype.and_then(|dtype| Ok(Tensor::full(dtype, &[], value)?)) {
            Ok(scalar) => self.b.literal(scalar),
            Err(error) => {
                self.b.fail(error);
                Term { value: None, ..self }
            }
        }
    }

    pub fn cast(self, element: impl Into<Type>) -> Term<'b> {
        self.op::<ops::Cast>(&[], |op| op.attribute("DstT", element.into()))
    }

    /// This, with a check that it has `shape` unless its type proves so.
    pub fn ensure_shape(self, shape: &Shape) -> Term<'b> {
        let ty = self.ty();
        if ty.shape().merge(shape).as_ref() == Some(ty.shape()) {
            return self;
        }
        self.op::<ops::EnsureShape>(&[], |op| op.attribute("shape", shape.clone()))
    }

    pub fn flatten(self) -> Term<'b> {
        self.reshape(self.b.ints(&[-1]))
    }

    pub fn expand_dims(self, axis: i32) -> Term<'b> {
        self.op::<ops::ExpandDims>(&[self.b.int(axis)], |op| op)
    }

    /// This and `other`, joined along the first axis.
    pub fn concat(self, other: Term<'b>) -> Term<'b> {
        self.op::<ops::ConcatV2>(&[other, self.b.int(0)], |op| op)
    }

    /// This vector with the scalar `first` before it.
    pub fn after(self, first: Term<'b>) -> Term<'b> {
        first.expand_dims(0).concat(self)
    }

    /// The size of one axis.
    pub fn dim(self, axis: i32) -> Term<'b> {
        self.sizes_from(axis, "shrink_axis_mask")
    }

    /// The sizes of the axes from `axis` on.
    pub fn dims_from(self, axis: i32) -> Term<'b> {
        self.sizes_from(axis, "end_mask")
    }

    fn sizes_from(self, axis: i32, mask: &'static str) -> Term<'b> {
        let bounds = [axis, axis + 1, 1].map(|bound| self.b.ints(&[bound]));
        self.shape().op::<ops::StridedSlice>(&bounds, |op| op.attribute(mask, 1_i64))
    }

    /// A tensor of these sizes with the scalar `value` everywhere.
    pub fn fill(self, value: Term<'b>) -> Term<'b> {
        self.op::<ops::Fill>(&[value], |op| op)
    }

    /// The integers from 0 up to this one.
    pub fn range(self) -> Term<'b> {
        self.scalar_like(0).op::<ops::Range>(&[self, self.scalar_like(1)], |op| op)
    }

    /// A reduction of all elements, such as [`ops::All`].
    pub fn reduce<T: Declared>(self) -> Term<'b> {
        self.flatten().op::<T>(&[self.b.int(0)], |op| op)
    }

    /// The slices at `indices` along the first axis. A bad index is an error of the op `origin`.
    pub fn gather(self, indices: Term<'b>, origin: &str) -> Term<'b> {
        self.op::<ops::GatherV2>(&[indices, self.b.int(0)], blame(origin))
    }

    /// Stops the run unless this scalar is true. Each `{}` in `message` shows the next of `shown`.
    pub fn require(self, origin: &str, message: &str, shown: &[Term<'b>]) {
        let (mut operands, mut shown) = (vec![self], shown.iter());
        for piece in message.split("{}").map(str::trim) {
            let text = Tensor::from_strings(&[], vec![piece.into()]).ok();
            operands.extend(text.filter(|_| !piece.is_empty()).map(|text| self.b.literal(text)));
            operands.extend(shown.next());
        }
        let [] = self.b.terms::<ops::Assert, 0>(&operands, blame(origin));
    }

    /// The value of the variable, of type `ty`, that this is a handle to.
    pub fn read(self, ty: &Type) -> Term<'b> {
        self.op::<ops::ReadVariableOp>(&[], |op| op.result(ty.clone()))
    }

    /// Gives `value` to the variable that this is a handle to.
    pub fn assign(self, value: Term<'b>) {
        let [] = self.b.terms::<ops::AssignVariableOp, 0>(&[self, value], |op| op);
    }
}

/// Describes an op whose errors are those of the op `origin`.
pub(crate) fn blame(origin: &str) -> impl FnOnce(NewOp) -> NewOp {
    move |op| op.attribute(ORIGIN, Name::new(origin))
}

/// `shape` as the `element_shape` operand of a list op spells it.
pub(crate) fn shape_literal<'b>(b: &'b Builder, shape: &Shape) -> Term<'b> {
    let size = |dim: &tenfold_ir::Dim| dim.to_signed();
    match shape.dims() {
        Some(dims) => b.literal(Tensor::vector(dims.iter().map(size).collect())).cast(DType::I32),
        None => b.int(-1),
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident,)*) => {$(
        impl<'b> $operator for Term<'b> {
            type Output = Term<'b>;

            fn $method(self, other: Term<'b>) -> Term<'b> {
                self.op::<ops::$op>(&[other], |op| op)
            }
        }

        impl<'b> $operator<i32> for Term<'b> {
            type Output = Term<'b>;

            fn $method(self, other: i32) -> Term<'b> {
                self.$method(self.scalar_like(other))
            }
        }

        impl<'b> $operator<Term<'b>> for i32 {
            type Output = Term<'b>;

            fn $method(self, other: Term<'b>) -> Term<'b> {
                other.scalar_like(self).$method(other)
            }
        }
    )*};
}
operators!(Add add AddV2, Sub sub Sub, Mul mul Mul, Div div Div,);

impl<'b> Neg for Term<'b> {
    type Output = Term<'b>;

    fn neg(self) -> Term<'b> {
        self.op::<ops::Neg>(&[], |op| op)
    }
}
