//! Makes of a function the module that a plugin compiles: `@main`, with its weights as arguments
//! and no op that only Tenfold knows.

mod checks;
mod failures;

pub use checks::Checks;
use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_hlo::attributes::ComparisonType;
use tenfold_hlo::ops::Compare;
use tenfold_ir::func::Function;
use tenfold_ir::passes::{eliminate_dead_code, inline_calls};
use tenfold_ir::{
    Attribute, Attributes, Block, List, Module, Name, Position, Result, SymbolTable, Tensor, Type,
    ValueMap, error,
};

/// A smaller constant stays in the program, where the compiler can fold it.
const FEWEST_WEIGHTS: usize = 1024;
const PARTITIONS: &str = "mhlo.num_partitions";

pub struct Program {
    pub module: Module,
    pub main: Function,
    /// The values of the last arguments.
    pub weights: Vec<Tensor>,
    /// They take the last results.
    pub checks: Checks,
    pub partitions: usize,
    /// Whether its shardings are Shardy's, and not GSPMD's.
    pub uses_shardy: bool,
}

/// The number of devices that a module's shardings are for.
pub fn partitions(module: &Module) -> usize {
    module.attributes(module.root()).value::<usize>(PARTITIONS).unwrap_or(1).max(1)
}

impl Program {
    /// Without shardings of its own, the function's batch is shared among `devices`.
    pub fn new(source: &Module, function: Function, devices: usize) -> Result<Program> {
        let (mut module, main) = isolate(source, function);
        inline_calls(&mut module)?;
        module.attributes_mut(main.0).set("sym_name", Name::new("main"));
        tenfold_hlo::passes::legalize_chlo(&mut module)?;
        let body = main.body(&module).ok_or_else(|| error!("the function has no body"))?;
        let (inputs, results) = (main.argument_types(&module), main.result_types(&module));
        let checks = Checks::take(&mut module, body)?;
        eliminate_dead_code(&mut module);
        mark_signed_comparisons(&mut module);
        let weights = pass_weights(&mut module, main, body)?;
        main.update_type(&mut module);

        let own = partitions(source);
        let rows = |ty: &Type| ty.static_dims().ok()?.first().copied();
        let batch =
            results.first().and_then(rows).filter(|&it| own == 1 && devices > 1 && it >= devices);
        let is_batch = |ty: &Type| batch.is_some() && rows(ty) == batch;
        let partitions = if inputs.iter().any(is_batch) { devices } else { own };
        let mut ports = [
            ("arg_attrs", inputs.len() + weights.len()),
            ("res_attrs", module.returned(body).len()),
        ]
        .map(|(name, count)| (name, own_shardings(&module, main, name, count, own)));
        let mut unclaimed = Vec::from_iter(results.iter().map(Some));
        for (attributes, ty) in ports[0].1.iter_mut().zip(&inputs) {
            // On several devices the tiles would have to match too, and the compiler chooses those.
            let heir = unclaimed.iter().position(|result| *result == Some(ty));
            if let Some(heir) = heir.filter(|_| partitions == 1) {
                unclaimed[heir] = None;
                attributes.set("tf.aliasing_output", heir as i32);
            }
            if is_batch(ty) {
                let others = ",1".repeat(ty.static_dims()?.len() - 1);
                let tiles = format!("{{devices=[{devices}{others}]<=[{devices}]}}");
                attributes.set("mhlo.sharding", Attribute::string(tiles));
            }
        }
        for (name, attributes) in ports {
            module.attributes_mut(main.0).set(name, List(attributes));
        }
        let root = module.root();
        module.attributes_mut(root).set(PARTITIONS, partitions as i32);
        let uses_shardy = module.ops(module.body()).any(|op| module.name(op) == "sdy.mesh");
        Ok(Program { module, main, weights, checks, partitions, uses_shardy })
    }
}

/// A module with `function` as its one public function, all that it calls, and the meshes.
fn isolate(source: &Module, function: Function) -> (Module, Function) {
    let scope = source.parent_op(function.0).unwrap_or(source.root());
    let (symbols, mut module) = (SymbolTable::new(source, scope), Module::new());
    let end = Position::End(module.body());
    let mut import = |op| module.import_op(source, op, end, &mut ValueMap::default());
    let members = source.child_blocks(scope).flat_map(|block| source.ops(block));
    for mesh in members.filter(|&op| source.name(op) == "sdy.mesh") {
        import(mesh);
    }
    let main = Function(import(function.0));
    let (mut pending, mut seen, mut called) = (vec![function.0], FxHashSet::default(), Vec::new());
    while let Some(caller) = pending.pop() {
        for name in source.walk(caller).into_iter().flat_map(|op| source.referenced_symbols(op)) {
            if let Ok(callee) = Function::resolve(source, &symbols, &name)
                && seen.insert(callee)
            {
                pending.push(callee.0);
                called.push(Function(import(callee.0)));
            }
        }
    }
    called.into_iter().for_each(|callee| callee.make_private(&mut module));
    module.attributes_mut(main.0).remove("sym_visibility");
    (module, main)
}

/// Some plugins fold a comparison of integers as unsigned unless it says otherwise.
fn mark_signed_comparisons(module: &mut Module) {
    for op in module.walk(module.root()) {
        let compared = module.view::<Compare>(op).and_then(|compare| compare.lhs.ty.dtype());
        if compared.is_some_and(|dtype| dtype.is_signed()) {
            module.attributes_mut(op).set("compare_type", ComparisonType::Signed);
        }
    }
}

/// Turns the large constants into arguments, and gives their values.
fn pass_weights(module: &mut Module, main: Function, body: Block) -> Result<Vec<Tensor>> {
    let (mut weights, mut arguments) = (Vec::new(), FxHashMap::default());
    for op in module.walk(main.0) {
        let &[result] = module.results(op) else { continue };
        let Some(elements) = module.constant(result) else { continue };
        let (ty, tensor) = (elements.ty().clone(), elements.stored().clone());
        // The bodies of reductions and the like cannot see the function's arguments.
        let mut owners = std::iter::successors(module.parent_op(op), |&op| module.parent_op(op));
        let is_control =
            |name| ["while", "if", "case"].iter().any(|it| name == format!("stablehlo.{it}"));
        let owner = owners.find(|&owner| !is_control(module.name(owner)));
        if tensor.len() < FEWEST_WEIGHTS || ty.dtype().is_none() || owner != Some(main.0) {
            continue;
        }
        let key = (tensor.bytes().as_ptr().addr(), ty.clone());
        let argument = *arguments.entry(key).or_insert_with(|| {
            weights.push(tensor);
            module.add_argument(body, ty)
        });
        module.replace_op(op, &[argument]);
    }
    Ok(weights)
}

/// The attributes of `count` arguments or results, with only what tells a compiler where they are.
fn own_shardings(
    module: &Module,
    main: Function,
    name: &str,
    count: usize,
    partitions: usize,
) -> Vec<Attributes> {
    let own = module.attributes(main.0).value::<List<Attributes>>(name).unwrap_or_default().0;
    let shardings = |index: usize| {
        let mut kept = Attributes::new();
        for key in ["mhlo.sharding", "sdy.sharding"].into_iter().filter(|_| partitions > 1) {
            own.get(index).and_then(|all| all.get(key)).inspect(|&it| kept.set(key, it.clone()));
        }
        kept
    };
    (0..count).map(shardings).collect()
}
