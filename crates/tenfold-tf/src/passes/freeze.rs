//! Replaces variables with the values that their handles carry, which share the checkpoint's
//! bytes. A function that is given handles is copied, once for each set of variables, and the
//! copy holds them itself. Linear in the size of the result.
//!
//! Before:  %h = "tf.VarHandleOp"() {_value = dense<[1.0, 2.0]>}
//!          %v = "tf.ReadVariableOp"(%h)
//!
//! After:   %v = "tf.Const"() {value = dense<[1.0, 2.0]>}

use rustc_hash::FxHashMap;
use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::eliminate_dead_symbols;
use tenfold_ir::{
    Attribute, Builder, Context, Elements, List, MAX_OPS, Module, Name, NewOp, Op, Position,
    Result, Symbol, SymbolTable, Tensor, Value, ValueMap, Values, bail, ensure, error,
};

use crate::ops;

/// Freezes every variable that has a value. Writing to one is an error.
pub fn freeze_variables(module: &mut Module) -> Result<()> {
    let symbols = SymbolTable::new(module, module.root());
    let pending = func::all(module).collect();
    module.edit(|b| {
        b.set_simplifies(false);
        let (handles, copies, loop_bodies, variables) = Default::default();
        let mut freezer = Freezer { b, symbols, pending, handles, copies, loop_bodies, variables };
        while let Some(function) = freezer.pending.pop() {
            freezer.function(function)?;
        }
        Ok(())
    })?;
    eliminate_dead_symbols(module);
    Ok(())
}

/// An index into [`Freezer::variables`].
type Variable = usize;
/// The variable that each argument of a function is, if it is one.
type Bindings = Vec<Option<Variable>>;

struct Freezer<'b> {
    b: &'b Builder,
    symbols: SymbolTable,
    pending: Vec<Function>,
    variables: Vec<Elements>,
    handles: FxHashMap<Value, Variable>,
    /// By original, bindings and whether the copy is a loop's body.
    copies: FxHashMap<(Function, Bindings, bool), Name>,
    loop_bodies: FxHashMap<Function, Bindings>,
}

/// An op that passes its last operands to functions.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    Once { first_argument: usize },
    Loop,
}

impl Freezer<'_> {
    fn function(&mut self, function: Function) -> Result<()> {
        let b = self.b;
        let ops = b.module().walk(function.0);
        // These are erased last, because they give handles to the ops after them.
        let mut replaced = Vec::new();
        for op in ops.into_iter().skip(1) {
            let location = b.module().location(op).clone();
            b.move_to(Position::Before(op));
            b.set_location(location.clone());
            if self.op(op).at(&location)? {
                replaced.push(op);
            }
        }
        let mut module = b.module_mut();
        replaced.into_iter().rev().for_each(|op| module.erase(op));
        if let Some(block) = function.body(&module) {
            let arguments = module.arguments(block).to_vec();
            module.retain_arguments(block, |index| !self.handles.contains_key(&arguments[index]));
            function.update_type(&mut module);
        }
        Ok(())
    }

    /// Rewrites `op` if it touches a variable, and tells whether it is to be erased.
    fn op(&mut self, op: Op) -> Result<bool> {
        let module = self.b.module();
        let (operands, results) =
            (Values::from(module.operands(op)), Values::from(module.results(op)));
        if let Some(value) = module.view::<ops::VarHandleOp>(op).and_then(|handle| handle.frozen) {
            self.handles.extend(results.first().map(|&handle| (handle, self.variables.len())));
            self.variables.push(value);
            return Ok(true);
        }
        let bindings: Bindings =
            operands.iter().map(|value| self.handles.get(value).copied()).collect();
        let Some(&variable) = bindings.iter().flatten().next() else { return Ok(false) };
        let (name, gather) = (Name::new(module.name(op)), module.view::<ops::ResourceGather>(op));
        drop(module);

        let values: Values = match (name.as_str(), gather) {
            ("tf.ReadVariableOp", _) => {
                [self.constant(self.variables[variable].clone())?][..].into()
            }
            ("tf.VarIsInitializedOp", _) => {
                [self.constant(Tensor::scalar(true).into())?][..].into()
            }
            ("tf.DisableCopyOnRead", _) => Values::new(),
            ("tf.Cast" | "tf.Identity" | "tf.IdentityN" | "tf.StopGradient", _) => operands,
            (_, Some(gather)) => self.gather(&gather, variable)?,
            ("func.return", _) => {
                let function = self.b.module().parent_op(op).map(Function);
                let carried = function.and_then(|function| self.loop_bodies.get(&function));
                ensure!(
                    carried == Some(&bindings),
                    "choosing a variable at run time is not supported"
                );
                self.b.module_mut().set_operands(op, &without::<_, Values>(&operands, &bindings));
                return Ok(false);
            }
            _ => self.call(op, caller(&name)?, &bindings)?,
        };
        ensure!(values.len() == results.len(), "{name} has the wrong number of results");
        let mut module = self.b.module_mut();
        for (result, value) in results.into_iter().zip(values) {
            let (found, expected) = (module.ty(value), module.ty(result));
            ensure!(found.is_compatible(expected), "{name} reads a {expected} from a {found}");
            module.replace_uses(result, value);
        }
        Ok(true)
    }

    fn constant(&self, value: Elements) -> Result<Value> {
        self.b.build_one(NewOp::new::<ops::Const>(&[]).attribute("value", value))
    }

    fn gather(&self, gather: &ops::ResourceGather, variable: Variable) -> Result<Values> {
        let params = self.constant(self.variables[variable].clone())?;
        let axis = self.constant(Tensor::scalar(gather.batch_dims).into())?;
        let op = NewOp::new::<ops::GatherV2>(&[params, gather.indices.value, axis]);
        self.b.build(op.attribute("batch_dims", gather.batch_dims))
    }

    /// Builds `op` again without its handles, over copies of its functions.
    fn call(&mut self, op: Op, caller: Caller, bindings: &[Option<Variable>]) -> Result<Values> {
        let old = NewOp::like(&self.b.module(), op).ok_or_else(|| error!("is not a known op"))?;
        let first = match caller {
            Caller::Once { first_argument } => first_argument,
            Caller::Loop => 0,
        };
        ensure!(bindings[..first].iter().all(Option::is_none), "a handle cannot be a condition");
        let mut new = NewOp { operands: without(&old.operands, bindings), ..old.clone() };
        for (name, value) in old.attributes.iter() {
            let loops = caller == Caller::Loop && name == "body";
            let mut copy = |symbol: &Symbol| self.copy(symbol, &bindings[first..], loops);
            if let Some(symbol) = value.to::<Symbol>() {
                new.attributes.set(name.clone(), copy(&symbol)?);
            } else if let Some(List(symbols)) = value.to::<List<Symbol>>() {
                new.attributes
                    .set(name.clone(), List(symbols.iter().map(copy).collect::<Result<_>>()?));
            } else if let (Caller::Loop, Attribute::Array(items)) = (caller, value) {
                new.attributes.set(name.clone(), List(without::<_, Vec<_>>(items, bindings)));
            }
        }
        if caller != Caller::Loop {
            return self.b.build(new);
        }
        new.declared = without(&old.declared, bindings);
        let mut results = self.b.build(new)?.into_iter();
        let result = |(&operand, binding): (&Value, &Option<Variable>)| match binding {
            Some(_) => Some(operand),
            None => results.next(),
        };
        Ok(old.operands.iter().zip(bindings).filter_map(result).collect())
    }

    /// The copy of a function whose arguments are these variables.
    fn copy(
        &mut self,
        symbol: &Symbol,
        bindings: &[Option<Variable>],
        loops: bool,
    ) -> Result<Symbol> {
        let mut module = self.b.module_mut();
        let function = Function::resolve(&module, &self.symbols, &symbol.0)?;
        let key = (function, bindings.to_vec(), loops);
        if let Some(name) = self.copies.get(&key) {
            return Ok(Symbol(name.clone()));
        }
        let expected = function.body(&module).map(|block| module.arguments(block).len());
        ensure!(
            expected == Some(bindings.len()),
            "@{} cannot take {} arguments",
            symbol.0,
            bindings.len()
        );
        ensure!(module.ops_created() < MAX_OPS, "freezing makes more than {MAX_OPS} ops");

        let mut name = format!("{}_frozen{}", symbol.0, self.copies.len());
        while self.symbols.get(&name).is_some() {
            name.push('_');
        }
        let end = Position::End(module.body());
        let copy = Function(module.clone_op(function.0, end, &mut ValueMap::default()));
        copy.make_private(&mut module);
        let attributes = module.attributes_mut(copy.0);
        attributes.set("sym_name", Name::new(&name));
        attributes.remove("arg_attrs");
        attributes.remove("res_attrs");
        let arguments = copy.body(&module).map_or(&[][..], |block| module.arguments(block));
        let bound = arguments.iter().zip(bindings);
        self.handles.extend(bound.filter_map(|(&argument, &variable)| Some((argument, variable?))));
        self.loop_bodies.extend(loops.then(|| (copy, bindings.to_vec())));
        self.copies.insert(key, Name::new(&name));
        self.pending.push(copy);
        Ok(Symbol(name.into()))
    }
}

fn caller(name: &str) -> Result<Caller> {
    Ok(match name {
        "tf.PartitionedCall" | "tf.StatefulPartitionedCall" | "func.call" => {
            Caller::Once { first_argument: 0 }
        }
        "tf.If" | "tf.StatelessIf" | "tf.Case" | "tf.StatelessCase" => {
            Caller::Once { first_argument: 1 }
        }
        "tf.While" | "tf.StatelessWhile" => Caller::Loop,
        _ if writes_variable(name) => bail!("{name} writes to a variable, which is not supported"),
        _ => bail!("{name} uses a variable in a way that is not supported"),
    })
}

/// Whether the op with this full name changes a variable.
pub fn writes_variable(name: &str) -> bool {
    const PREFIXES: &[&str] = &[
        "tf.Assign",
        "tf.Apply",
        "tf.ResourceApply",
        "tf.ResourceCountUpTo",
        "tf.ResourceSparseApply",
        "tf.ResourceScatter",
        "tf.ResourceStridedSliceAssign",
        "tf.Rng",
        "tf.StatefulRandom",
        "tf.StatefulStandard",
        "tf.StatefulTruncated",
        "tf.StatefulUniform",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || ops::resource_twin(name).is_some_and(|twin| twin.name.starts_with("tf.Resource"))
}

/// The items that do not stand for variables.
fn without<T: Clone, C: FromIterator<T>>(items: &[T], bindings: &[Option<Variable>]) -> C {
    let kept = items.iter().zip(bindings).filter(|(_, variable)| variable.is_none());
    kept.map(|(item, _)| item.clone()).collect()
}
