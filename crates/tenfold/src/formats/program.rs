//! A signature's function, ready to be specialised for input shapes.

use tenfold_ir::func::Function;
use tenfold_ir::{Error, Module, Result, Type};

use crate::report::{self, Report, UnsupportedOp};

pub(crate) struct Program {
    pub module: Module,
    pub function: Function,
    pub warnings: Vec<Error>,
    /// The ops and parameters as they were in the file.
    pub census: Report,
    pub unsupported: Vec<UnsupportedOp>,
    is_stablehlo: bool,
}

impl Program {
    /// Prepares a module of `tf` ops.
    pub fn tensorflow(
        mut module: Module,
        function: Function,
        warnings: Vec<Error>,
    ) -> Result<Program> {
        let census = report::census(&module, function);
        // The passes rely on verified ops, and nothing after an unknown op could be verified.
        let mut unsupported = report::reachable_ops(&module, function);
        unsupported.retain(|&op| module.def(op).is_none());
        if unsupported.is_empty() {
            tenfold_tf::passes::prepare(&mut module)?;
            unsupported = tenfold_tf::unsupported_ops(&module, function);
        }
        let unsupported = report::unsupported(&module, unsupported);
        Ok(Program { module, function, warnings, census, unsupported, is_stablehlo: false })
    }

    /// Takes a verified module of StableHLO.
    pub fn stablehlo(module: Module, function: Function, warnings: Vec<Error>) -> Program {
        let census = report::census(&module, function);
        let unsupported = tenfold_hlo::unsupported_ops(&module, function);
        let unsupported = report::unsupported(&module, unsupported);
        Program { module, function, warnings, census, unsupported, is_stablehlo: true }
    }

    /// A module of static StableHLO, whose function `main` takes these types.
    pub fn specialize(&self, types: &[Type]) -> Result<Module> {
        match self.is_stablehlo {
            true => tenfold_hlo::specialize(&self.module, self.function, types),
            false => tenfold_tf::specialize(&self.module, self.function, types),
        }
    }

    pub fn flops(&self, types: &[Type]) -> Option<u64> {
        match self.is_stablehlo {
            true => self.specialize(types).ok().map(|module| crate::flops::count(&module)),
            false => tenfold_tf::flops(&self.module, self.function, types).ok(),
        }
    }
}
