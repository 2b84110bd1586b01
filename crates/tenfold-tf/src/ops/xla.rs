//! The op in which jax2tf stores a StableHLO module.

use std::sync::{Arc, LazyLock};

use tenfold_hlo::jax_export::Convention;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Error, Location, Module, NewOp, Position, Registry, verify};
use tenfold_tensor::Buffer;

use super::prelude::*;
use crate::term::Terms;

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

gradients! { |op, g|
    XlaCallModule() => {
        let (b, wanted) = (op.b, op.wanted_operands());
        let (source, main) = op.view::<XlaCallModule>()?.program().map_err(inside)?;
        let types = Vec::from_iter(op.x.iter().map(|x| x.ty()));
        ensure!(types.iter().all(|ty| ty.shape().is_static()), "needs known sizes, but got {types:?}");
        let mut module = tenfold_hlo::gradient::open(&source, main, &types).map_err(inside)?;
        let given = Vec::from_iter((0..op.y.len()).filter(|&result| op.given[result].is_some()));
        return_gradients(&mut module, &given, &wanted).map_err(inside)?;
        let operands = op.x.iter().chain(op.given.iter().flatten()).map(|x| x.finish());
        let mut results = call_module(b, module, &operands.collect::<Result<Values>>()?)?.into_iter();
        Vec::from_iter((0..op.x.len()).map(|at| Some(b.term(wanted.contains(&at).then(|| results.next())??))))
    };
}

/// Makes `@main` also take the gradients of these results, and give those of these arguments.
fn return_gradients(module: &mut Module, results: &[usize], arguments: &[usize]) -> Result<()> {
    let main = func::find(module, "main").ok_or_else(|| error!("the module has no @main"))?;
    let (body, end) = crate::gradient::ends(module, main)?;
    let targets = Vec::from_iter(results.iter().map(|&result| {
        let target = module.returned(body)[result];
        (target, Some(module.add_argument(body, module.ty(target).clone())))
    }));
    let sources =
        Vec::from_iter(arguments.iter().map(|&argument| module.arguments(body)[argument]));
    let gradients = module.edit(|b| {
        b.move_to(Position::Before(end));
        let each =
            tenfold_hlo::gradient::gradients(b, &targets, &sources)?.into_iter().zip(&sources);
        Expr::finish_all(each.map(|(g, x)| g.map_or_else(|| b.expr(x).full_like(0), |g| b.expr(g))))
    })?;
    module.set_operands(end, &gradients);
    main.update_type(module);
    Ok(())
}

/// Builds a `tf.XlaCallModule` of the `@main` of a module of StableHLO and CHLO.
pub fn call_module(b: &Builder, mut module: Module, arguments: &[Value]) -> Result<Values> {
    /// What TensorFlow has read since version 2.19.
    const READABLE: &str = "1.8.0";
    tenfold_ir::passes::eliminate_dead_code(&mut module);
    tenfold_hlo::passes::legalize_chlo(&mut module)?;
    let main = func::find(&module, "main").ok_or_else(|| error!("the module has no @main"))?;
    let (types, bytes) =
        (main.result_types(&module), tenfold_hlo::bytecode::write(&module, READABLE.parse()?)?);
    let call = NewOp::new::<XlaCallModule>(arguments)
        .attribute("version", 9_i64)
        .attribute("module", Arc::<[u8]>::from(bytes))
        .attribute("Sout", List(types.iter().map(|ty| ty.shape().clone()).collect()))
        .attribute("Tout", List(types.iter().map(|ty| ty.element().clone()).collect()))
        .attribute("platforms", List::from([Name::new("CPU")]));
    b.build(call)
}
