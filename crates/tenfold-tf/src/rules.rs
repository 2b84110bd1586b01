//! The one place for an op: [`op!`] declares its signature, and [`Rules`] says what it means.

use tenfold_hlo::Expr;
use tenfold_ir::func::Function;
use tenfold_ir::{
    Builder, Module, Op, OpDef, OpView, Result, Signature, SymbolTable, Type, Types, Value, Values,
};

use crate::host::Kernel;
use crate::specialize::Lowering;
use crate::term::Term;

/// Declares a `tf` op in the syntax of [`tenfold_ir::declare_op!`]. The op must have [`Rules`].
macro_rules! op {
    ($(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident $($signature:tt)+) => {
        tenfold_ir::declare_op! {
            [$crate::rules::definition::<$view>()]
            $(#[doc = $doc])* $kind $name $view $($signature)+
        }
    };
}
pub(crate) use op;

/// Stands for the lowering in the [`Rules`] of an op that this pass replaces.
macro_rules! removed_by {
    ($pass:literal) => {
        const LOWERS: bool = false;

        fn lower(&self, _: &$crate::specialize::Lowering) -> tenfold_ir::Result<()> {
            tenfold_ir::bail!("is not supported here: the pass {} has not replaced it", $pass)
        }
    };
}
pub(crate) use removed_by;

/// What an op means. Messages leave out the op's name and read on from it: "needs rank 2".
pub(crate) trait Rules: Signature {
    /// For a plain call, the attribute that names the function.
    const CALLEE: Option<&'static str> = None;
    /// False for an op that an earlier pass must remove.
    const LOWERS: bool = true;
    /// How the op runs on the host when it gives strings, or takes some that are not constant. An op
    /// that only moves or compares strings needs none.
    const ON_STRINGS: Option<Kernel> = None;

    /// Rejects what TensorFlow rejects, as far as the operands are known.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// The result types of a verified op. Any size or rank of an operand may be unknown.
    fn infer(&self) -> Result<impl Each<Type>>;

    /// Builds the op from StableHLO. Every operand has a static shape, and `self.declared` holds
    /// what [`Rules::infer`] gave for them. Constants fold as they are built. This is not called
    /// for a pure op whose results are all empty.
    fn lower(&self, b: &Lowering) -> Result<impl Each<Value>>;

    /// Builds simpler `tf` ops with the same results and gradients, if there are any.
    fn simplify(&self, _: &Builder) -> Option<Values> {
        None
    }

    /// For an op that computes on a variable, builds a read, pure ops and an assignment instead.
    fn decompose<'b>(&self, _: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        Ok(None)
    }

    /// The additions, multiplications and other steps of arithmetic in one run, under the same
    /// conditions as [`Rules::lower`].
    fn flops(&self) -> u64 {
        0
    }
}

/// A `T` for each result: a rule gives one alone, or an array or a vector of them.
pub(crate) trait Each<T> {
    fn each(self) -> Result<impl IntoIterator<Item = T>>;
}

impl Each<Type> for Type {
    fn each(self) -> Result<impl IntoIterator<Item = Type>> {
        Ok([self])
    }
}

impl Each<Value> for Value {
    fn each(self) -> Result<impl IntoIterator<Item = Value>> {
        Ok([self])
    }
}

impl Each<Value> for Expr<'_> {
    fn each(self) -> Result<impl IntoIterator<Item = Value>> {
        Ok([self.finish()?])
    }
}

impl<T> Each<T> for () {
    fn each(self) -> Result<impl IntoIterator<Item = T>> {
        Ok([])
    }
}

impl<T, Item: Each<T>> Each<T> for Vec<Item> {
    fn each(self) -> Result<impl IntoIterator<Item = T>> {
        let mut all = Vec::with_capacity(self.len());
        for item in self {
            all.extend(item.each()?);
        }
        Ok(all)
    }
}

impl<T, Item: Each<T>, const N: usize> Each<T> for [Item; N] {
    fn each(self) -> Result<impl IntoIterator<Item = T>> {
        Vec::from(self).each()
    }
}

/// The rules that only this dialect has, in the form that an [`OpDef`] holds them.
pub(crate) struct DialectRules {
    pub lowers: bool,
    /// Gives the results and the FLOPs.
    pub lower: fn(&OpView, &Lowering) -> Result<(Values, u64)>,
    pub decompose: fn(&OpView, &Builder) -> Result<Option<Values>>,
    /// For a host op, how it runs.
    pub host: Option<Kernel>,
    pub on_strings: Option<Kernel>,
}

/// The table entry for `T`.
pub(crate) const fn definition<T: Rules>() -> OpDef {
    OpDef {
        infer: infer::<T>,
        simplify: |op, b| {
            let own = T::from_view(op).ok()?.simplify(b);
            own.or_else(|| crate::ops::identities::simplify(op, b))
        },
        verify_in_module: verify_references,
        callee: T::CALLEE,
        dialect_rules: &const {
            DialectRules {
                lowers: T::LOWERS,
                lower: lower::<T>,
                decompose: decompose::<T>,
                host: None,
                on_strings: T::ON_STRINGS,
            }
        },
        ..OpDef::of::<T>()
    }
}

fn infer<T: Rules>(op: &OpView) -> Result<Types> {
    let op = T::from_view(op)?;
    op.verify()?;
    Ok(op.infer()?.each()?.into_iter().collect())
}

fn lower<T: Rules>(op: &OpView, b: &Lowering) -> Result<(Values, u64)> {
    let op = T::from_view(op)?;
    Ok((op.lower(b)?.each()?.into_iter().collect(), op.flops()))
}

fn decompose<T: Rules>(op: &OpView, b: &Builder) -> Result<Option<Values>> {
    let terms = T::from_view(op)?.decompose(b)?;
    terms.map(|terms| terms.into_iter().map(Term::finish).collect()).transpose()
}

fn verify_references(module: &Module, op: Op, symbols: &SymbolTable) -> Result<()> {
    let names = module.referenced_symbols(op);
    names.iter().try_for_each(|name| Function::resolve(module, symbols, name).map(drop))?;
    crate::state::verify_callees(module, op, symbols)
}
