//! The op in which jax2tf stores a StableHLO module.

use std::sync::{Arc, LazyLock};

use tenfold_hlo::jax_export::Convention;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Error, Location, Module, Registry, verify};
use tenfold_tensor::Buffer;

use super::prelude::*;

family![XlaCallModule];

/// What errors call the bytecode, in place of a file's name.
const MODULE: &str = "its module";

op! {
    /// Runs `@main` of the StableHLO bytecode in `module`.
    Effectful "tf.XlaCallModule" XlaCallModule(args: [Tensor]) {
        version: i64,
        module: Arc<[u8]>,
        result_shapes "Sout": List<Shape>,
        result_elements "Tout": List<Type> => derived::elements,
        dim_args_spec: List<Name> = List::default(),
        platforms: List<Name> = List::default(),
        function_list: List<Symbol> = List::default(),
        has_token_input_output: bool = false,
        disabled_checks: List<Name> = List::default(),
        use_shardy_partitioner: bool = false,
    } -> [output]
}

impl XlaCallModule {
    /// The module, whose constants share the attribute's bytes, and its `@main`.
    fn program(&self) -> Result<(Module, Function)> {
        static REGISTRY: LazyLock<Registry> =
            LazyLock::new(|| Registry::new(tenfold_hlo::DIALECTS.iter().copied()));
        let bytes = Buffer::new(self.module.clone());
        let mut module = tenfold_hlo::bytecode::read(&bytes, MODULE, &REGISTRY)?;
        verify(&module)?;
        let platforms: Vec<&str> = self.platforms.iter().map(Name::as_str).collect();
        let convention = Convention {
            platform_index: Convention::platform_index(&platforms),
            effects: 0,
            dropped_arguments: Vec::new(),
            checks_shapes: !self.disabled_checks.iter().any(|check| check == "shape_assertions"),
        };
        convention.apply(&mut module)?;
        let main = func::find(&module, "main").ok_or_else(|| error!("the module has no @main"))?;
        Ok((module, main))
    }
}

/// Turns an error about the module into one about the op that holds it.
fn inside(error: Error) -> Error {
    let outer = error!("cannot run its module: {}", error.message);
    let outer = error.notes.iter().fold(outer, Error::note);
    match error.location.is_unknown() || error.location == Location::file(MODULE) {
        true => outer,
        false => outer.note(format!("at {}", error.location)),
    }
}

impl Rules for XlaCallModule {
    fn verify(&self) -> Result<()> {
        ensure!(
            self.dim_args_spec.is_empty(),
            "has version {}, whose 'dim_args_spec' is not supported; convert the model with JAX \
             0.4.7 or newer",
            self.version
        );
        let (shapes, elements) = (self.result_shapes.len(), self.result_elements.len());
        ensure!(shapes == elements, "has {elements} result types, but {shapes} shapes");
        let (module, main) = self.program().map_err(inside)?;
        match tenfold_hlo::unsupported_ops(&module, main).first() {
            Some(&op) => {
                bail!("holds {}, which is not supported", tenfold_hlo::describe_op(&module, op))
            }
            None => Ok(()),
        }
    }

    fn infer(&self) -> Result<Vec<Type>> {
        let results = self.result_shapes.iter().zip(self.result_elements.iter());
        Ok(results.map(|(shape, element)| Type::tensor(shape.clone(), element.clone())).collect())
    }

    fn lower(&self, b: &Lowering) -> Result<Vec<Value>> {
        let arguments: Values = self.args.iter().map(|argument| argument.value).collect();
        let results = self
            .program()
            .and_then(|(module, main)| tenfold_hlo::inline_function(b, &module, main, &arguments));
        Ok(results.map_err(inside)?.into_vec())
    }
}
