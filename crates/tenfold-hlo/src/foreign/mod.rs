//! The dialects that exporters mix with StableHLO, and MHLO, its forerunner.
//!
//! `arith`, `shape` and `tensor` mostly compute sizes, so they fold away once those are known.

mod arith;
mod implied;
mod mhlo;
mod quant;
mod shape;
mod tensor;

use tenfold_ir::{
    Builder, Dialect, Elements, Module, NewOp, Operand, Result, Shape, Tensor, Type, TypeKind,
    Values,
};

use crate::interpreter::Known;
use crate::rules::just;

pub(crate) static ARITH: Dialect =
    Dialect { families: &[arith::OPS], syntax: arith::SYNTAX, ..Dialect::named("arith") };
pub(crate) static MHLO: Dialect =
    Dialect { passes: mhlo::PASSES, syntax: crate::syntax::MHLO, ..Dialect::named("mhlo") };
pub(crate) static QUANT: Dialect =
    Dialect { families: &[quant::OPS], syntax: quant::SYNTAX, ..Dialect::named("quant") };
pub(crate) static SHAPE: Dialect = Dialect {
    families: &[shape::OPS, shape::demands::OPS],
    syntax: shape::SYNTAX,
    ..Dialect::named("shape")
};
pub(crate) static TENSOR: Dialect =
    Dialect { families: &[tensor::OPS], syntax: tensor::SYNTAX, ..Dialect::named("tensor") };

/// The most elements that these dialects fold: enough for any list of sizes.
const MOST_FOLDED: usize = 256;

/// Makes a verified module runnable: MHLO becomes StableHLO, and the `shape` dialect's own types
/// become indices and tensors of them. Any other module stays as it is.
pub fn make_runnable(module: &mut Module) -> Result<()> {
    mhlo::legalize(module)?;
    replace_types(module, |name| match name {
        shape::SHAPE => Some(Type::tensor(Shape::of_rank(1), index())),
        shape::SIZE => Some(index()),
        _ => None,
    });
    Ok(())
}

/// Replaces the types that are kept as text, in values and in functions' signatures.
fn replace_types(module: &mut Module, replacement: fn(&str) -> Option<Type>) {
    for op in module.walk(module.root()) {
        let arguments = module.child_blocks(op).flat_map(|block| module.arguments(block));
        let values: Values = arguments.chain(module.results(op)).copied().collect();
        for value in values {
            if let Some(ty) = replaced(module.ty(value), replacement) {
                module.set_type(value, ty);
            }
        }
        let signature = module.attributes(op).value::<Type>("function_type");
        if let Some(ty) = signature.and_then(|ty| replaced(&ty, replacement)) {
            module.attributes_mut(op).set("function_type", ty);
        }
    }
}

fn replaced(ty: &Type, replacement: fn(&str) -> Option<Type>) -> Option<Type> {
    let all = |types: &[Type]| {
        types.iter().map(|ty| replaced(ty, replacement).unwrap_or(ty.clone())).collect()
    };
    match ty.kind() {
        TypeKind::Opaque(text) => replacement(text),
        TypeKind::Tuple(types) => Some(Type::new(TypeKind::Tuple(all(types)))),
        TypeKind::Function { inputs, results } => Some(Type::function(all(inputs), all(results))),
        _ => None,
    }
}

fn index() -> Type {
    Type::new(TypeKind::Index)
}

/// `ty` with other elements; a type that is not a tensor is its one element.
fn with_element(ty: &Type, element: impl Into<Type>) -> Type {
    if ty.is_tensor() { ty.with_element(element) } else { element.into() }
}

/// The contents of a constant operand that is small enough to fold.
fn small(operand: &Operand) -> Result<Tensor> {
    let count = operand.shape().element_count();
    tenfold_ir::ensure!(count.get() <= Some(MOST_FOLDED), "has too many elements to fold");
    operand.data()
}

/// An `arith.constant` for the one result of an op, if it could be computed.
fn folded(b: &Builder, declared: &[Type], result: Result<Tensor>) -> Option<Values> {
    let (declared, result) = (declared.first()?, result.ok()?);
    let ty = if declared.is_tensor() {
        declared.with_shape(result.shape().into())
    } else {
        declared.clone()
    };
    let value = Elements::new(ty.clone(), result).ok()?;
    just(
        b.build_one(NewOp::new::<arith::Constant>(&[]).attribute("value", value).result(ty))
            .ok()?,
    )
}

/// Gives ops their rules from two functions: one that checks the op and gives its result's type,
/// and one that computes the result, reading operands with `read`.
macro_rules! computed {
    ($($view:ty: |$op:ident, $read:pat_param| $infer:expr, $compute:expr;)*) => {
        $(impl $crate::rules::Rules for $view {
            const STYLE: $crate::rules::Style = $crate::rules::Style::Raw;

            fn infer(&self) -> tenfold_ir::Result<tenfold_ir::Types> {
                #[allow(unused_variables)]
                let $op = self;
                $crate::rules::one($infer)
            }

            fn evaluate(&self, _: &$crate::interpreter::Run) -> tenfold_ir::Result<$crate::interpreter::Data> {
                let read: $crate::foreign::Read = $crate::interpreter::Known::data;
                let compute = |$op: &Self, $read: $crate::foreign::Read| -> tenfold_ir::Result<tenfold_ir::Tensor> { Ok($compute) };
                $crate::interpreter::single(compute(self, read).map_err(|error| {
                    error.about(format_args!("{} failed:", <Self as tenfold_ir::Signature>::NAME))
                })?)
            }

            fn simplify(&self, b: &tenfold_ir::Builder) -> Option<tenfold_ir::Values> {
                let compute = |$op: &Self, $read: $crate::foreign::Read| -> tenfold_ir::Result<tenfold_ir::Tensor> { Ok($compute) };
                $crate::foreign::folded(b, &self.declared, compute(self, $crate::foreign::small))
            }

            // The usual folding would make a `stablehlo.constant`, which cannot hold indices.
            fn cost(&self) -> usize {
                $crate::rules::NEVER_FOLD
            }
        })*
    };
}
use computed;

/// Gives the contents of an operand.
type Read = fn(&Operand) -> Result<Tensor>;
