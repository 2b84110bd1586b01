//! The rules that each op of this crate gives, and their entry in the op table.

use tenfold_ir::{
    Builder, Declared, Module, NewOp, Op, OpDef, OpView, Result, Scalar, SymbolTable, Type, Types,
    Value, Values, smallvec,
};

use crate::interpreter::{Data, Run};
use crate::{Expr, fold};

/// Declares an op that implements [`Rules`]; the syntax is that of [`tenfold_ir::declare_op!`].
macro_rules! op {
    ($(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident $($rest:tt)*) => {
        tenfold_ir::declare_op! {
            [$crate::rules::definition::<$view>()]
            $(#[doc = $doc])* $kind $name $view $($rest)*
        }
    };
}
pub(crate) use op;

/// How an op treats its elements. This decides how it folds and what it does to quantized types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// Each element of the result depends on the operands' elements at the same position.
    Elementwise,
    /// Any other computation on numbers. Like an elementwise one, it never sees quantized types:
    /// its operands are dequantized and its results quantized.
    Numeric,
    /// A numeric op that sums products. On quantized operands alone it is as exact as integers.
    Product,
    /// It only copies elements, so quantized ones that keep their meaning stay as they are.
    Movement,
    /// It sees every value as it is stored.
    Raw,
}

/// Computes one element of an elementwise op; the caller rounds it to the result's type.
pub(crate) type ScalarFn = Box<dyn Fn(&[Scalar]) -> Scalar>;

/// The [`Rules::cost`] of an op that is never folded.
pub(crate) const NEVER_FOLD: usize = usize::MAX;

/// Everything about one op. Messages leave out its name and read on from it.
pub(crate) trait Rules: Declared {
    const STYLE: Style = Style::Numeric;

    /// Checks the op's constraints, and gives its result types.
    fn infer(&self) -> Result<Types>;

    /// Checks what depends on the op's surroundings, such as the functions that it names.
    fn verify_in_module(&self, _module: &Module, _symbols: &SymbolTable) -> Result<()> {
        Ok(())
    }

    /// The reference semantics. The op is verified, and is seen as it is in this run: each tensor
    /// operand is constant, and `declared` has the sizes that follow from them.
    fn evaluate(&self, run: &Run) -> Result<Data> {
        run.decomposition()
    }

    /// Builds the same results from more basic ops, if the op has such a form.
    fn decompose(&self, _b: &Builder) -> Result<Option<Values>> {
        Ok(None)
    }

    /// Builds simpler values that are exactly the op's results. Folding constants is automatic.
    fn simplify(&self, _b: &Builder) -> Option<Values> {
        None
    }

    /// Roughly how many steps evaluation takes beyond reading operands and writing results.
    fn cost(&self) -> usize {
        0
    }

    /// An elementwise op on single numbers, with which bodies of reductions run quickly.
    fn scalar_fn(&self) -> Option<ScalarFn> {
        None
    }
}

/// The parts of [`Rules`] that the IR does not know of, for an op of any type.
pub(crate) struct Semantics {
    pub style: Style,
    pub evaluate: fn(&OpView, &Run) -> Result<Data>,
    pub decompose: fn(&OpView, &Builder) -> Result<Option<Values>>,
    pub simplify: fn(&OpView, &Builder) -> Option<Values>,
    pub cost: fn(&OpView) -> usize,
    pub scalar_fn: fn(&OpView) -> Option<ScalarFn>,
}

pub(crate) const fn definition<T: Rules>() -> OpDef {
    OpDef {
        infer: |op| T::from_view(op)?.infer(),
        simplify: fold::simplify,
        verify_in_module: |module, op, symbols| {
            module.view::<T>(op).map_or(Ok(()), |op| op.verify_in_module(module, symbols))
        },
        dialect_rules: &const {
            Semantics {
                style: T::STYLE,
                evaluate: |op, run| T::from_view(op)?.evaluate(run),
                decompose: |op, b| T::from_view(op)?.decompose(b),
                simplify: |op, b| T::from_view(op).ok()?.simplify(b),
                cost: |op| T::from_view(op).map_or(NEVER_FOLD, |op| op.cost()),
                scalar_fn: |op| T::from_view(op).ok()?.scalar_fn(),
            }
        },
        ..OpDef::of::<T>()
    }
}

/// Builds `op`'s results from more basic ops at the builder's position, if it has such a form.
/// This is a pattern for [`tenfold_ir::rewrite::greedily`].
pub fn decompose(b: &Builder, op: Op) -> Result<Option<Values>> {
    let Some(parts) = NewOp::like(&b.module(), op) else { return Ok(None) };
    let Some(semantics) = parts.def.rules::<Semantics>() else { return Ok(None) };
    let NewOp { def, operands, attributes, regions, declared } = &parts;
    let view = b.module().view_of(def, operands, attributes, regions, declared);
    if crate::quantization::is_involved(&view) && semantics.style != Style::Raw {
        return Ok(None);
    }
    (semantics.decompose)(&view, b).map_err(|error| view.blame(error).at(&b.location()))
}

/// Whether each element of the op's result depends only on the operands' at the same position.
pub fn is_elementwise(def: &OpDef) -> bool {
    def.rules::<Semantics>().is_some_and(|semantics| semantics.style == Style::Elementwise)
}

/// The types of an op with one result.
pub(crate) fn one(ty: Type) -> Result<Types> {
    Ok(smallvec![ty])
}

/// The simplification of an op with one result.
pub(crate) fn just(value: Value) -> Option<Values> {
    Some(smallvec![value])
}

/// The decomposition of an op with one result.
pub(crate) fn results(result: Expr) -> Result<Option<Values>> {
    result.finish().map(just)
}
