//! Host ops: those that are not compiled, because they compute on strings, keep state, or give
//! results whose shapes depend on data. They run between compiled clusters.

mod files;
mod resources;
pub mod rows;

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;

pub use files::{ASSETS, FILES_HELP, Files};
pub use resources::Resources;
use tenfold_hlo::Build;
use tenfold_ir::{
    Builder, DType, Elements, Module, Op, OpDef, OpKind, OpView, Operand, Result, Signature,
    Tensor, Type, Types, Value, Values, bail, ensure, error,
};
use tenfold_tensor::Element;

use crate::rules::{DialectRules, Each};
use crate::runtime::Backend;
use crate::specialize::Lowering;

/// Declares a `tf` op in the syntax of [`tenfold_ir::declare_op!`]. It must have [`HostRules`].
macro_rules! host_op {
    ($(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident $($signature:tt)+) => {
        tenfold_ir::declare_op! {
            [$crate::host::definition::<$view>()]
            $(#[doc = $doc])* $kind $name $view $($signature)+
        }
    };
}
pub(crate) use host_op;

/// What a host op means. Messages leave out the op's name and read on from it: "needs rank 2".
pub(crate) trait HostRules: Signature {
    /// Rejects what TensorFlow rejects, as far as the operands are known. It runs on load, and
    /// again before each [`HostRules::run`], when all is known.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// The result types of a verified op. Any size or rank of an operand may be unknown.
    fn infer(&self) -> Result<impl Each<Type>>;

    /// Builds `tf` ops that compile and have the same results and gradients, if there are any.
    fn simplify(&self, _: &Builder) -> Option<Values> {
        None
    }

    /// Computes the results of a verified op. Each operand has its [`Contents`], which may be
    /// empty, and `self.declared` holds the result types that the graph has on record.
    fn run(&self, host: &Host) -> Result<impl Each<Tensor>>;
}

impl Each<Tensor> for Tensor {
    fn each(self) -> Result<impl IntoIterator<Item = Tensor>> {
        Ok([self])
    }
}

/// What a running op can reach beyond its operands.
pub(crate) struct Host<'a> {
    pub resources: &'a Resources,
    memo: &'a Memo,
    /// What lends threads, unless the op is being folded.
    backend: Option<&'a dyn Backend>,
}

/// What one node keeps from run to run.
pub(crate) type Memo = OnceLock<Box<dyn Any + Send + Sync>>;

impl<'a> Host<'a> {
    pub fn new(
        resources: &'a Resources,
        memo: &'a Memo,
        backend: Option<&'a dyn Backend>,
    ) -> Host<'a> {
        Host { resources, memo, backend }
    }

    /// Calls `body` on ranges that together are `0..items`, on several threads if that pays for work
    /// that takes one thread about `nanos` nanoseconds in all.
    pub fn parallel_ranges(
        &self,
        items: usize,
        nanos: usize,
        body: &(dyn Fn(Range<usize>) + Sync),
    ) {
        match self.backend {
            Some(backend) => backend.parallel_ranges(items, nanos, body),
            None => body(0..items),
        }
    }

    /// What `make` gave when this node first ran, such as a compiled pattern. A node has one.
    pub fn memo<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<&'a T> {
        if self.memo.get().is_none() {
            let _ = self.memo.set(Box::new(make()?));
        }
        let kept = self.memo.get().and_then(|kept| kept.downcast_ref());
        kept.ok_or_else(|| error!("keeps values of two types"))
    }
}

/// The data of a running op's operand. A handle to a resource holds its name, as a string.
pub(crate) trait Contents {
    fn data(&self) -> Result<&Tensor>;

    fn strings(&self) -> Result<&[Vec<u8>]> {
        Ok(self.data()?.as_strings()?)
    }

    fn slice<T: Element>(&self) -> Result<&[T]> {
        Ok(self.data()?.as_slice()?)
    }

    /// The elements of any integer type.
    fn i64s(&self) -> Result<Vec<i64>> {
        match self.data()?.dtype() {
            DType::I64 => Ok(self.slice()?.to_vec()),
            DType::I32 => Ok(self.slice::<i32>()?.iter().map(|&value| value.into()).collect()),
            _ => Ok(self.data()?.to_i64s()?),
        }
    }
}

impl Contents for Operand {
    fn data(&self) -> Result<&Tensor> {
        self.constant.as_ref().map(Elements::stored).ok_or_else(|| error!("needs a tensor"))
    }
}

/// Whether `op` itself is left out of every cluster, whatever the functions that it calls hold.
pub fn runs_on_host(module: &Module, op: Op) -> bool {
    kernel_of(module, op).is_some() || crate::state::is_list_op(module, op)
}

/// How `op` runs on the host, if it must.
pub(crate) fn kernel_of(module: &Module, op: Op) -> Option<Kernel> {
    let rules = module.def(op)?.rules::<DialectRules>()?;
    let is_text = |value: &&Value| module.ty(**value).dtype() == Some(DType::String);
    let computes_text = || {
        module.operands(op).iter().filter(is_text).any(|&text| module.constant(text).is_none())
            || module.results(op).iter().any(|result| is_text(&result))
    };
    rules.host.or(rules.on_strings.filter(|_| computes_text()))
}

/// Verifies an op on its operands' contents, and runs it.
pub(crate) type Kernel = fn(&OpView, &Host) -> Result<Vec<Tensor>>;

/// The table entry for `T`.
pub(crate) const fn definition<T: HostRules>() -> OpDef {
    OpDef {
        infer: infer::<T>,
        simplify: |op, b| T::from_view(op).ok()?.simplify(b),
        dialect_rules: &const {
            DialectRules {
                lowers: true,
                lower: fold,
                decompose: |_, _| Ok(None),
                host: Some(run::<T>),
                on_strings: None,
            }
        },
        ..OpDef::of::<T>()
    }
}

fn infer<T: HostRules>(op: &OpView) -> Result<Types> {
    let op = T::from_view(op)?;
    op.verify()?;
    Ok(op.infer()?.each()?.into_iter().collect())
}

fn run<T: HostRules>(op: &OpView, host: &Host) -> Result<Vec<Tensor>> {
    let op = T::from_view(op)?;
    op.verify()?;
    Ok(op.run(host)?.each()?.into_iter().collect())
}

/// A pure host op lowers to constants if its operands are constant, and otherwise not at all.
fn fold(op: &OpView, b: &Lowering) -> Result<(Values, u64)> {
    let kernel = op.def.rules::<DialectRules>().and_then(|rules| rules.host);
    let Some(kernel) = kernel.filter(|_| op.def.kind == OpKind::Pure) else {
        bail!("runs on the host, and has no form in StableHLO")
    };
    let mut op = op.clone();
    for operand in &mut op.operands {
        let contents = operand.constant.as_ref().filter(|_| operand.ty.dtype().is_some());
        let contents =
            contents.ok_or_else(|| error!("runs on the host, and has no form in StableHLO"))?;
        operand.constant = Some(contents.tensor()?.into());
    }
    let mut values = Values::new();
    for result in kernel(&op, &Host::new(&Resources::default(), &Memo::new(), None))? {
        ensure!(result.dtype() != DType::String, "gives strings, which StableHLO does not have");
        values.push(b.tensor(result).finish()?);
    }
    Ok((values, 0))
}
