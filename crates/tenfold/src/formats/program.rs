//! A signature's function, ready to be specialised for input shapes.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenfold_ir::func::Function;
use tenfold_ir::{Error, Module, Name, Result, Type};
use tenfold_tf::cluster::CallStacks;
use tenfold_tf::runtime::Runtime;
use tenfold_tf::state::{self, Bindings, Variable};

use crate::report::{self, Report, UnsupportedOp};
use crate::startup::Initializer;

pub(crate) struct Program {
    pub module: Module,
    pub function: Function,
    pub warnings: Vec<Error>,
    /// The ops and parameters as they were in the file.
    pub census: Report,
    pub unsupported: Vec<UnsupportedOp>,
    /// How its functions were called in the file.
    pub call_stacks: CallStacks,
    /// The variables that any signature of the model writes.
    pub variables: BTreeMap<Name, Variable>,
    /// Those that the function takes after its inputs and gives after its outputs.
    pub bindings: Bindings,
    /// What runs a TensorFlow program whose ops are all supported.
    pub runtime: Option<Runtime>,
    /// What fills the tables that it uses.
    pub initializer: Option<Arc<Initializer>>,
    pub is_stablehlo: bool,
}

impl Program {
    /// Prepares a module of `tf` ops. The variables that neither it nor other signatures write
    /// become constants.
    pub fn tensorflow(
        mut module: Module,
        function: Function,
        warnings: Vec<Error>,
        written_by_others: &[Variable],
    ) -> Result<Program> {
        let (mut variables, mut bindings) = (BTreeMap::new(), Bindings::default());
        let census = report::census(&module, function);
        let call_stacks = CallStacks::new(&module, function);
        // The passes rely on verified ops, and nothing after an unknown op could be verified.
        let mut unsupported = report::reachable_ops(&module, function);
        unsupported.retain(|&op| module.def(op).is_none());
        if unsupported.is_empty() {
            let (inputs, outputs) =
                (function.argument_types(&module), function.result_types(&module));
            let written =
                state::written_variables(&module).into_iter().chain(written_by_others.to_vec());
            variables.extend(written.map(|variable| (variable.name.clone(), variable)));
            state::keep_variables(&mut module, &variables);
            tenfold_tf::passes::prepare(&mut module)?;
            bindings = Bindings::of(&module, function, inputs.len(), outputs.len());
            unsupported = tenfold_tf::unsupported_ops(&module, function);
        }
        let unsupported = report::unsupported(&module, unsupported);
        Ok(Program {
            runtime: unsupported.is_empty().then(|| Runtime::new(&module)),
            module,
            function,
            warnings,
            census,
            unsupported,
            variables,
            bindings,
            initializer: None,
            call_stacks,
            is_stablehlo: false,
        })
    }

    /// Takes a verified module of StableHLO.
    pub fn stablehlo(module: Module, function: Function, warnings: Vec<Error>) -> Program {
        let census = report::census(&module, function);
        let unsupported = tenfold_hlo::unsupported_ops(&module, function);
        let unsupported = report::unsupported(&module, unsupported);
        let (variables, bindings) = Default::default();
        Program {
            module,
            function,
            warnings,
            census,
            unsupported,
            variables,
            bindings,
            call_stacks: CallStacks::default(),
            runtime: None,
            initializer: None,
            is_stablehlo: true,
        }
    }

    /// A module of static StableHLO, whose function `main` takes these types.
    pub fn specialize(&self, types: &[Type]) -> Result<Module> {
        match self.is_stablehlo {
            true => tenfold_hlo::specialize(&self.module, self.function, types),
            false => tenfold_tf::specialize(&self.module, self.function, types),
        }
    }

    pub fn flops(&self, types: &[Type]) -> Option<u64> {
        if self.is_stablehlo {
            return self.specialize(types).ok().map(|module| crate::flops::count(&module));
        }
        let saved = self.bindings.reads.iter().filter_map(|name| self.variables.get(name));
        let types = types.iter().chain(saved.map(|variable| variable.value.ty()));
        tenfold_tf::flops(&self.module, self.function, &Vec::from_iter(types.cloned())).ok()
    }
}
