//! What an op's `evaluate` rule can reach.

use tenfold_ir::func::{self, Function};
use tenfold_ir::{Body, Builder, DType, DeclaredTypes, Dims, Module, Op, OpView, Operand, Result};
use tenfold_ir::{Tensor, Type, bail, error, smallvec};

use super::grid::Process;
use super::{Data, Datum, Interpreter, Lookup, cannot_run};
use crate::fold;
use crate::rules::Semantics;

/// One evaluation of one op.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(super) interpreter: &'a Interpreter<'a>,
    /// `None` while an op that is being built is folded.
    pub(super) op: Option<Op>,
    pub view: &'a OpView<'a>,
    /// All operands, for ops that also take tokens or tuples.
    pub operands: &'a [Datum],
    pub(super) lookup: Lookup<'a>,
}

impl<'a> Run<'a> {
    pub fn module(&self) -> &'a Module {
        self.interpreter.module
    }

    /// Runs one of the op's regions.
    pub fn body(&self, body: &Body, arguments: Data) -> Result<Data> {
        let block = self.module().entry(body.region).ok_or_else(|| error!("a region is empty"))?;
        self.interpreter.block(block, arguments, self.lookup)
    }

    /// The function that the op means by `name`.
    pub fn function(&self, name: &str) -> Result<Function> {
        self.interpreter.resolve(self.op, name)
    }

    pub fn call(&self, name: &str, arguments: Data) -> Result<Data> {
        self.interpreter.call(self.function(name)?, arguments)
    }

    pub fn process(&self) -> &'a Process {
        self.interpreter.process.get_or_init(Process::alone)
    }

    /// `results`, if they have the op's types, which verifying it could not make sure of.
    pub fn checked(&self, results: Data) -> Result<Data> {
        let declared = self.view.declared;
        let fits = |(result, ty): (&Datum, &Type)| result.fits(ty);
        if results.len() != declared.len() || !results.iter().zip(declared).all(fits) {
            let found: Vec<Type> = results.iter().map(Datum::ty).collect();
            bail!("the results are declared as {declared:?}, but turned out to be {found:?}");
        }
        Ok(results)
    }

    /// Runs the ops that this one decomposes into.
    pub fn decomposition(&self) -> Result<Data> {
        let cannot_run = || cannot_run(self.view.def.name);
        let semantics = self.view.def.rules::<Semantics>().ok_or_else(cannot_run)?;
        let b = Builder::new(Module::new());
        let function = func::build(&b, "decomposition", &[], |_| {
            let mut view = self.view.clone();
            for operand in &mut view.operands {
                operand.value =
                    fold::constant(&b, operand.constant.clone().ok_or_else(cannot_run)?)?;
            }
            let results = (semantics.decompose)(&view, &b);
            b.check()?;
            results?.ok_or_else(cannot_run)
        })?;
        self.checked(Interpreter::new(&b.finish()?).call(function, Data::new())?)
    }
}

/// Reads what is certain while an op is evaluated.
pub(crate) trait Known {
    type Contents;

    fn data(&self) -> Result<Self::Contents>;
}

impl Known for Operand {
    type Contents = Tensor;

    fn data(&self) -> Result<Tensor> {
        self.constant
            .as_ref()
            .ok_or_else(|| error!("expected a tensor, but got {}", self.ty))?
            .tensor()
    }
}

impl Known for [Operand] {
    type Contents = Vec<Tensor>;

    fn data(&self) -> Result<Vec<Tensor>> {
        self.iter().map(Operand::data).collect()
    }
}

/// The stored element type and the sizes of the first result.
impl Known for DeclaredTypes {
    type Contents = (DType, Dims);

    fn data(&self) -> Result<(DType, Dims)> {
        let ty = self.first().ok_or_else(|| error!("has no result"))?;
        let dtype = ty.storage().ok_or_else(|| error!("cannot compute a {ty}"))?;
        Ok((dtype, ty.static_dims()?))
    }
}

/// The results of an op that gives one tensor.
pub(crate) fn single(tensor: Tensor) -> Result<Data> {
    Ok(smallvec![tensor.into()])
}
