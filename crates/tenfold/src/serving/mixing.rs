//! Finds where the rows of a batch meet, even if only rare data would show it in the results.
//!
//! The program is typed for a prime number of rows, so that their axis can be told in any shape. An
//! op mixes rows if it works along that axis, or takes it and gives a result without it or with it twice:
//!
//! `%most = "tf.Max"(%x, %axis) : (tensor<1013x8xf32>, tensor<i32>) -> tensor<8xf32>`
//!
//! It does not see a gather from other rows, nor past a shape that depends on data.

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Module, Op, SymbolTable, Tensor, Type, Value};
use tenfold_tf::passes::infer_shapes;

use crate::Signature;
use crate::formats::Program;

const ROWS: usize = 1013;
const SHAPE_READERS: [&str; 3] = ["tf.Shape", "tf.Size", "tf.Rank"];

/// The name of an op that mixes rows on the way to an output, for inputs whose rows are like these.
pub fn row_mixer(signature: &Signature, inputs: &[Tensor]) -> Option<String> {
    let typed = signature.inputs().iter().zip(inputs).map(|(spec, input)| {
        let dims = [&[ROWS], input.shape().get(1..)?].concat();
        Some(spec.ty.with_shape(dims[..].into()))
    });
    let types: Vec<Type> = typed.collect::<Option<_>>()?;
    let (module, main) = typed_for(signature.program().ok()?, &types)?;
    let mixes = |&op: &Op| works_along_rows(&module, op) || merges_rows(&module, op);
    sources_of_outputs(&module, main).into_iter().find(mixes).map(|op| module.name(op).into())
}

/// A program with host ops has no static form, but most of its shapes can be inferred.
fn typed_for(program: &Program, types: &[Type]) -> Option<(Module, Function)> {
    if let Ok(module) = program.specialize(types) {
        return func::find(&module, "main").map(|main| (module, main));
    }
    let mut module = program.module.clone();
    let arguments = module.arguments(program.function.body(&module)?).to_vec();
    for (argument, ty) in arguments.into_iter().zip(types) {
        module.set_type(argument, ty.clone());
    }
    infer_shapes(&mut module).ok()?;
    Some((module, program.function))
}

/// Leaves out what only assertions need: a batch that fails one is taken apart anyway.
fn sources_of_outputs(module: &Module, main: Function) -> Vec<Op> {
    let symbols = SymbolTable::new(module, module.root());
    let (mut sources, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![main.0]);
    while let Some(op) = pending.pop() {
        let returned = module.child_blocks(op).flat_map(|block| module.returned(block));
        let needed = module.operands(op).iter().chain(returned);
        let callees = module.referenced_symbols(op).into_iter().flat_map(|name| symbols.get(&name));
        let next = needed.filter_map(|&value| module.defining_op(value)).chain(callees);
        pending.extend(next.filter(|&op| seen.insert(op)));
        sources.push(op);
    }
    sources
}

fn is_rows(size: &usize) -> bool {
    *size > 0 && size.is_multiple_of(ROWS)
}

fn works_along_rows(module: &Module, op: Op) -> bool {
    let first = module.operands(op).first();
    let Some(shape) = first.and_then(|&first| module.ty(first).shape().to_static()) else {
        return false;
    };
    let list = |name| module.attributes(op).value::<Vec<usize>>(name).unwrap_or_default();
    let is_worked = |axis: usize| match module.name(op) {
        "stablehlo.sort" => {
            let sorted: i64 = module.attributes(op).value("dimension").unwrap_or(-1);
            sorted.rem_euclid(shape.len() as i64) as usize == axis
        }
        "stablehlo.reverse" => list("dimensions").contains(&axis),
        "stablehlo.reduce_window" => list("window_dimensions").get(axis) > Some(&1),
        _ => false,
    };
    (0..shape.len()).any(|axis| is_rows(&shape[axis]) && is_worked(axis))
}

fn merges_rows(module: &Module, op: Op) -> bool {
    let sizes = |value: Value| {
        let dims = module.ty(value).shape().dims().unwrap_or_default();
        dims.iter().filter_map(|dim| dim.get())
    };
    // The bounds of ragged rows are one more than those.
    let has_rows = |value| sizes(value).any(|size| is_rows(&size) || size == ROWS + 1);
    let is_mixed = |&result: &Value| {
        let ty = module.ty(result);
        let is_filled = ty.shape().element_count().get().is_some_and(|count| count > 0);
        let has_lost_them = ty.storage().is_some() && is_filled && !has_rows(result);
        has_lost_them || sizes(result).filter(is_rows).count() > 1
    };
    let gives_rows = |&operand: &Value| module.constant(operand).is_none() && has_rows(operand);
    // A loop has its counter, and a parser the shapes of sparse tensors, beside results with rows.
    let results = module.results(op);
    !results.is_empty()
        && results.iter().all(is_mixed)
        && module.operands(op).iter().any(gives_rows)
        && !SHAPE_READERS.iter().any(|name| module.name(op).starts_with(name))
}
