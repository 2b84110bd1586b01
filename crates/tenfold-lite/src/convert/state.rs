//! Variables and lookup tables. A subgraph that runs once gives them their contents.

use std::collections::BTreeMap;

use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Builder, DType, Elements, Module, Name, NewOp, Op, Position, Result, Shape, Symbol, Tensor,
    Type, TypeKind, Value, ValueMap, Values, error,
};
use tenfold_tf::formats::find_op;

use super::node::Node;
use super::{Source, rewrite};
use crate::raise::formulas::{Formulas, Term, Terms, finish_all};
use crate::{constant, ops};

const INITIALIZER: &str = "initialize";

/// What the subgraph that runs once must set, for all signatures.
#[derive(Default)]
pub(super) struct State {
    variables: BTreeMap<Name, Elements>,
    /// The keys and values of the builtin tables, in the order of their ids.
    tables: Vec<[Tensor; 2]>,
    /// Each other table's module of one op, with its keys and values.
    flex_tables: Vec<(Module, [Tensor; 2])>,
}

fn handle_type() -> Type {
    Type::tensor(Shape::SCALAR, Type::new(TypeKind::Resource(vec![])))
}

fn variable(b: &Builder, name: &Name) -> Result<Value> {
    let op = NewOp::new::<ops::VarHandle>(&[]).attribute("shared_name", name.clone());
    b.build_one(op.result(handle_type()))
}

fn table(b: &Builder, id: usize, [keys, values]: &[Tensor; 2]) -> Result<Value> {
    let op = NewOp::new::<ops::Hashtable>(&[])
        .attribute("table_id", id as i32)
        .attribute("key_dtype", Type::from(keys.dtype()))
        .attribute("value_dtype", Type::from(values.dtype()));
    b.build_one(op.result(handle_type()))
}

/// The builtin tables map strings to 64-bit integers, or those to strings.
fn for_builtin(contents: &[Tensor; 2]) -> Option<[Tensor; 2]> {
    let [keys, values] = contents.clone().map(|tensor| match tensor.dtype() {
        DType::I32 => tensor.cast(DType::I64).ok(),
        DType::I64 | DType::String => Some(tensor),
        _ => None,
    });
    Some([keys?, values?]).filter(|[keys, values]| keys.dtype() != values.dtype())
}

fn wide(x: Term) -> Term {
    if x.dtype() == Some(DType::String) { x } else { x.to(DType::I64) }
}

fn lookup(n: &Node) -> Result<Values> {
    let (b, ty) = (n.b, n.result());
    let (op, ty) = match n.name {
        "LookupTableSizeV2" => {
            (NewOp::new::<ops::HashtableSize>(&n.operands), Type::ranked(&[1], DType::I64))
        }
        _ => {
            let operands = vec![n.x(0), wide(n.x(1)), wide(n.x(2)).flatten()];
            let found = operands[2].ty().with_shape(n.ty(1).shape().clone());
            (
                NewOp::new::<ops::HashtableFind>(&finish_all(operands)?),
                found.merge(&ty).unwrap_or(found),
            )
        }
    };
    let found = b.term(b.build_one(op.result(ty))?);
    let found = if n.name == "LookupTableSizeV2" { found.scalar() } else { found };
    finish_all(vec![n.result().dtype().map_or(found, |dtype| found.to(dtype))])
}

/// The keys and values that loading the model has put in the table of the op `table`.
fn contents(module: &Module, table: Op, source: &Source) -> Result<[Tensor; 2]> {
    let mut types = Vec::new();
    for name in ["key_dtype", "value_dtype"] {
        types.push(Type::unranked(module.attributes(table).require::<Type>(name)?));
    }
    let unreadable = || error!("tables cannot be read");
    let export = find_op("LookupTableExportV2").ok_or_else(unreadable)?;
    let b = Builder::new(Module::new());
    let function = func::build(&b, "main", &[], |_| {
        let mut copies = ValueMap::default();
        b.module_mut().import_op(module, table, b.position(), &mut copies);
        let handle = copies.get_all(module.results(table));
        b.build(NewOp { declared: types.clone().into(), ..NewOp::of(export, &handle) })
    })?;
    (source.evaluate)(b.finish()?, function)?.try_into().map_err(|_| unreadable())
}

impl State {
    /// Makes the tables builtin if they all can be: a handle in a loop does not tell its table.
    pub fn convert_tables(&mut self, module: &mut Module, source: &Source) -> Result<()> {
        const SERVED: [&str; 3] =
            ["tf.HashTableV2", "tf.LookupTableFindV2", "tf.LookupTableSizeV2"];
        let all = module.walk(module.root());
        let names = all.iter().map(|&op| module.name(op)).filter(|name| name.contains("Table"));
        let mut are_builtin = names.clone().all(|name| SERVED.contains(&name));
        let mut tables: Vec<(Op, [Tensor; 2])> = Vec::new();
        for &op in all.iter().filter(|&&op| module.name(op).contains("HashTable")) {
            // One that nothing has filled yet is filled by the signature itself.
            let is_alone = module.operands(op).is_empty();
            match is_alone.then(|| contents(module, op, source)) {
                Some(Ok(contents)) => tables.push((op, contents)),
                Some(Err(_)) => are_builtin = false,
                None if source.allows_flex => {
                    let error =
                        error!("{} cannot be converted to TensorFlow Lite", module.name(op));
                    return Err(error.at(module.location(op)));
                }
                None => are_builtin = false,
            }
        }
        if !are_builtin || tables.iter().any(|(_, contents)| for_builtin(contents).is_none()) {
            for (op, contents) in tables.into_iter().filter(|(_, [keys, _])| !keys.is_empty()) {
                let mut alone = Module::new();
                alone.import_op(module, op, Position::End(alone.body()), &mut ValueMap::default());
                self.flex_tables.push((alone, contents));
            }
            return Ok(());
        }
        rewrite(module, |n| match n.name {
            "HashTableV2" => {
                let contents = for_builtin(&tables.iter().find(|(op, _)| *op == n.op)?.1)?;
                let id = self.tables.iter().position(|known| *known == contents);
                let id = id.unwrap_or(self.tables.len());
                let handle = table(n.b, id, &contents).ok()?;
                self.tables.extend((id == self.tables.len()).then_some(contents));
                Some([handle][..].into())
            }
            "LookupTableFindV2" | "LookupTableSizeV2" => lookup(n).ok(),
            _ => None,
        })
    }

    /// Reads the variables that `function` takes last, and assigns those that it gives last.
    pub fn bind_variables(
        &mut self,
        module: &mut Module,
        function: Function,
        source: &Source,
    ) -> Result<()> {
        let used = source.reads.iter().chain(&source.writes);
        self.variables.extend(used.map(|variable| (variable.name.clone(), variable.value.clone())));
        let body = function.body(module).ok_or_else(|| error!("the function has no body"))?;
        let (Some(first), Some(last)) = (module.ops(body).next(), module.last_op(body)) else {
            return Ok(());
        };
        let given = module.arguments(body)[source.inputs.len()..].to_vec();
        module.edit(|b| {
            b.set_location(b.module().location(function.0).clone());
            b.move_to(Position::Before(first));
            for (argument, read) in given.into_iter().zip(&source.reads) {
                let op = NewOp::new::<ops::ReadVariable>(&[variable(b, &read.name)?]);
                let value = b.build_one(op.result(b.ty(argument)))?;
                b.module_mut().replace_uses(argument, value);
            }
            b.move_to(Position::Before(last));
            let mut results = b.module().operands(last).to_vec();
            for (value, write) in
                results.split_off(source.outputs.len()).into_iter().zip(&source.writes)
            {
                b.build(NewOp::new::<ops::AssignVariable>(&[variable(b, &write.name)?, value]))?;
            }
            b.module_mut().set_operands(last, &results);
            Ok(())
        })?;
        module.retain_arguments(body, |index| index < source.inputs.len());
        function.update_type(module);
        Ok(())
    }

    /// Adds the subgraph that runs once, if there is any state, and has each public function call it.
    /// The ops that fill Flex tables are still `tf` ops.
    pub fn initialize(&self, model: &mut Module) -> Result<()> {
        if self.variables.is_empty() && self.tables.is_empty() && self.flex_tables.is_empty() {
            return Ok(());
        }
        let public = func::all(model).filter(|function| model.is_public(function.0));
        let starts: Vec<Op> = public.filter_map(|it| model.ops(it.body(model)?).next()).collect();
        let function = model.edit(|b| {
            for start in starts {
                b.move_to(Position::Before(start));
                let callee = Symbol(INITIALIZER.into());
                b.build(
                    NewOp::new::<ops::CallOnce>(&[]).attribute("session_init_function", callee),
                )?;
            }
            func::build(b, INITIALIZER, &[], |_| self.fill(b).map(|()| Values::new()))
        })?;
        function.make_private(model);
        Ok(())
    }

    fn fill(&self, b: &Builder) -> Result<()> {
        let stored = |tensor: &Tensor| constant(b, tensor.clone(), tensor.dtype());
        for (name, value) in &self.variables {
            let operands = [variable(b, name)?, stored(&value.tensor()?)?];
            b.build(NewOp::new::<ops::AssignVariable>(&operands))?;
        }
        for (id, contents) in self.tables.iter().enumerate() {
            let operands = [table(b, id, contents)?, stored(&contents[0])?, stored(&contents[1])?];
            b.build(NewOp::new::<ops::HashtableImport>(&operands))?;
        }
        let import = find_op("LookupTableImportV2");
        for ((alone, [keys, values]), import) in self.flex_tables.iter().zip(import.iter().cycle())
        {
            for op in alone.ops(alone.body()) {
                let copy =
                    b.module_mut().import_op(alone, op, b.position(), &mut ValueMap::default());
                let handle = b.module().results(copy)[0];
                b.build(NewOp::of(import, &[handle, stored(keys)?, stored(values)?]))?;
            }
        }
        Ok(())
    }
}
