//! Builds StableHLO from formulas.
//!
//! An [`Expr`] has operators, NumPy's broadcasting and literals on either side. Nothing here
//! panics or needs `?`: the builder keeps the first error, and [`Expr::finish`] reports it.
//!
//! ```
//! use tenfold_hlo::{Build, Expr};
//! use tenfold_ir::{Builder, DType, Module, Type, func, smallvec};
//!
//! fn log_softmax(x: Expr) -> Expr {
//!     let z = x - x.max_keepdims(-1);
//!     z - z.exp().sum_keepdims(-1).log()
//! }
//!
//! let b = Builder::new(Module::new());
//! func::build(&b, "main", &[Type::ranked(&[2, 5], DType::F32)], |arguments| {
//!     Ok(smallvec![log_softmax(b.expr(arguments[0])).finish()?])
//! })?;
//! # Ok::<(), tenfold_ir::Error>(())
//! ```

mod arguments;
mod build;
mod elementwise;
mod indexing;
mod layout;
mod product;
mod reduction;

pub use arguments::{Axes, Axis, IntoExpr, Sizes, ToValue};
pub use build::Build;
use tenfold_ir::{Builder, DType, Declared, Dims, Elements, Error, NewOp, Result, Scalar, Type};
use tenfold_ir::{Value, Values, error};

/// A value being built, of known sizes. After an error it is a placeholder that acts as a
/// `float32` scalar and builds nothing.
#[derive(Clone, Copy)]
pub struct Expr<'b> {
    b: &'b Builder,
    value: Option<Value>,
}

impl<'b> Expr<'b> {
    pub fn builder(self) -> &'b Builder {
        self.b
    }

    /// The value, or the first error that any expression has met.
    pub fn finish(self) -> Result<Value> {
        self.b.check()?;
        self.value()
    }

    /// [`Expr::finish`] for several expressions.
    pub fn finish_all(exprs: impl IntoIterator<Item = Expr<'b>>) -> Result<Values> {
        exprs.into_iter().map(Expr::finish).collect()
    }

    fn value(self) -> Result<Value> {
        self.value.ok_or_else(|| error!("uses a value that could not be built"))
    }

    pub fn ty(self) -> Type {
        self.value.map_or_else(|| Type::ranked(&[], DType::F32), |value| self.b.ty(value))
    }

    /// The type of the elements as they are stored.
    pub fn dtype(self) -> DType {
        self.ty().storage().unwrap_or(DType::F32)
    }

    pub fn rank(self) -> usize {
        self.ty().shape().rank().unwrap_or(0)
    }

    /// The sizes. It is an error if one is unknown.
    pub fn dims(self) -> Dims {
        self.ty().static_dims().unwrap_or_else(|error| {
            self.b.fail(error);
            Dims::from_elem(1, self.rank())
        })
    }

    /// The size of one axis; negative axes count from the end.
    pub fn dim(self, axis: impl Axis) -> usize {
        self.dims().get(self.axis(axis)).copied().unwrap_or(1)
    }

    pub fn element_count(self) -> usize {
        self.dims().iter().product()
    }

    /// The index of an axis that may count from the end. It is an error if there is none.
    pub fn axis(self, axis: impl Axis) -> usize {
        axis.resolve(self.rank()).unwrap_or_else(|error| {
            self.b.fail(error);
            0
        })
    }

    /// The contents, if they are constant.
    pub fn constant(self) -> Option<Elements> {
        self.b.constant(self.value?)
    }

    /// A scalar of this element type.
    pub fn scalar_like(self, value: impl Into<Scalar>) -> Expr<'b> {
        self.b.scalar(self.dtype(), value)
    }

    /// A tensor of this type with `value` everywhere.
    pub fn full_like(self, value: impl Into<Scalar>) -> Expr<'b> {
        self.b.full(self.dtype(), self.dims(), value)
    }

    /// Keeps `error` in the builder, and gives a placeholder.
    pub fn fail(self, error: Error) -> Expr<'b> {
        Expr::from_result(self.b, Err(error))
    }

    /// Builds a `T` on this and `others`, as they are; `describe` adds attributes and types.
    pub fn op<T: Declared>(
        self,
        others: &[Expr<'b>],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> Expr<'b> {
        self.attempt(|| {
            let operands = values([self].iter().chain(others))?;
            self.b.build_one(describe(NewOp::new::<T>(&operands)))
        })
    }

    fn attempt(self, build: impl FnOnce() -> Result<Value>) -> Expr<'b> {
        Expr::from_result(self.b, self.value().and_then(|_| build()))
    }

    fn from_result(b: &'b Builder, result: Result<Value>) -> Expr<'b> {
        Expr { b, value: result.map_err(|error| b.fail(error)).ok() }
    }

    /// `count` expressions, which are placeholders if there was an error.
    fn from_results(b: &'b Builder, count: usize, results: Result<Values>) -> Vec<Expr<'b>> {
        match results {
            Ok(values) => values.iter().map(|value| b.expr(value)).collect(),
            Err(error) => vec![Expr::from_result(b, Err(error)); count],
        }
    }
}

fn values<'a, 'b: 'a>(exprs: impl IntoIterator<Item = &'a Expr<'b>>) -> Result<Values> {
    exprs.into_iter().map(|expr| expr.value()).collect()
}
