//! Calls and composites: inlined, or sent to a copy of their function.

use tenfold_ir::func::{self, Function};
use tenfold_ir::{Attributes, List, Name, NewOp, Position, Result, Shape, Symbol, Type, Value};
use tenfold_ir::{ValueMap, Values, ensure, error};

use super::{Arguments, Goal, Rebuild, bind_types};
use crate::{chlo, fold};

impl Rebuild<'_> {
    /// Builds the ops of `function` at the builder's position.
    pub fn inline(&mut self, function: Function, arguments: &[Value]) -> Result<Values> {
        let (source, name) = (self.source, function.name(self.source));
        let body = function.body(source).ok_or_else(|| error!("@{name} has no body"))?;
        ensure!(source.child_blocks(function.0).count() == 1, "@{name} has several blocks");
        bind_types(source, function, &self.b.module().types::<Vec<Type>>(arguments))?;
        self.active.push(function);
        let results = self.block(body, arguments, &mut ValueMap::default())?;
        self.active.pop();
        for (&result, declared) in results.iter().zip(function.result_types(source)) {
            let ty = self.b.ty(result);
            ensure!(ty.is_compatible(&declared), "@{name} gives a {ty}, but declares {declared}");
        }
        Ok(results)
    }

    /// `reference` is the attribute that names the function.
    pub(super) fn call(&mut self, mut parts: NewOp, reference: &'static str) -> Result<Values> {
        let (b, source) = (self.b, self.source);
        let Symbol(name) = parts.attributes.require(reference)?;
        let callee = Function::resolve(source, &self.symbols, &name)?;
        if self.goal == Goal::Specialize {
            return self.inline(callee, &parts.operands);
        }
        if callee.body(source).is_none() || self.active.contains(&callee) {
            return b.build(parts);
        }
        let constants = self.size_arguments(callee, reference == "callee");
        let argument = |(&operand, may_be_size): (&Value, bool)| {
            (b.ty(operand), b.constant(operand).filter(|_| may_be_size))
        };
        let arguments: Arguments = parts.operands.iter().zip(constants).map(argument).collect();
        let passed = parts.operands.iter().zip(&arguments).filter(|(_, bound)| bound.1.is_none());
        parts.operands = passed.map(|(&operand, _)| operand).collect();
        let location = b.location();
        let copy = self.copy_for(callee, arguments)?;
        b.set_location(location);
        parts.declared = copy.result_types(&b.module()).into();
        let name = Symbol(copy.name(&b.module()).into());
        b.build(parts.attribute(reference, name))
    }

    /// Which arguments of `function` may decide sizes or the platform.
    fn size_arguments(&self, function: Function, may_drop: bool) -> Vec<bool> {
        let source = self.source;
        let values = source.walk(function.0).into_iter().flat_map(|op| source.results(op));
        let is_polymorphic = values.into_iter().any(|&value| !source.ty(value).shape().is_static());
        let notes: List<Attributes> =
            source.attributes(function.0).value("arg_attrs").unwrap_or_default();
        let may_decide = |(index, ty): (usize, Type)| {
            let is_marked =
                notes.get(index).is_some_and(|notes| notes.get("jax.global_constant").is_some());
            let is_number =
                *ty.shape() == Shape::SCALAR && ty.dtype().is_some_and(|dtype| dtype.is_integer());
            may_drop && is_number && (is_marked || is_polymorphic)
        };
        function.argument_types(source).into_iter().enumerate().map(may_decide).collect()
    }

    /// A private copy of `function` for these arguments; those with a value are built in.
    pub fn copy_for(&mut self, function: Function, arguments: Arguments) -> Result<Function> {
        let (b, source) = (self.b, self.source);
        let key = (function, arguments);
        if let Some(&copy) = self.copies.get(&key) {
            return Ok(copy);
        }
        let is_passed: Vec<bool> = key.1.iter().map(|(_, value)| value.is_none()).collect();
        let passed = key.1.iter().filter(|(_, value)| value.is_none());
        let types: Vec<Type> = passed.map(|(ty, _)| ty.clone()).collect();
        let copy = func::build(b, "", &types, |passed| {
            let mut passed = passed.iter().copied();
            let argument = |(_, value): &(Type, Option<_>)| match value.clone() {
                Some(value) => fold::constant(b, value),
                None => passed.next().ok_or_else(|| error!("an argument is missing")),
            };
            self.inline(function, &key.1.iter().map(argument).collect::<Result<Values>>()?)
        })?;

        let mut attributes = source.attributes(function.0).clone();
        let mut name = format!("{}_{}", function.name(source), self.copies.len());
        while self.symbols.get(&name).is_some() {
            name.insert(0, '_');
        }
        attributes.set("sym_name", Name::from(name));
        if let Some(List(notes)) = attributes.value::<List<Attributes>>("arg_attrs") {
            let kept =
                notes.into_iter().zip(is_passed).filter_map(|(notes, keep)| keep.then_some(notes));
            attributes.set("arg_attrs", List(kept.collect()));
        }
        let mut module = b.module_mut();
        *module.attributes_mut(copy.0) = attributes;
        module.set_location(copy.0, source.location(function.0).clone());
        module.insert(copy.0, Position::Before(function.0));
        copy.update_type(&mut module);
        copy.make_private(&mut module);
        self.copies.insert(key, copy);
        Ok(copy)
    }

    /// Each original with its copy, in the order of their making.
    pub fn into_copies(self) -> Vec<(Function, Function)> {
        let mut copies: Vec<_> = self.copies.into_iter().map(|(key, copy)| (key.0, copy)).collect();
        copies.sort_by_key(|(_, copy)| copy.0);
        copies
    }

    pub(super) fn composite(&mut self, mut parts: NewOp, map: &mut ValueMap) -> Result<Values> {
        if self.goal == Goal::Refine {
            self.rebuild_regions(&mut parts, map)?;
        } else if let Some(Ok(results)) = wrapped_op(&parts).map(|op| self.plain_op(op)) {
            return Ok(results);
        }
        self.call(parts, "decomposition")
    }
}

/// Exporters wrap a CHLO op in a composite of its name; back ends compute the op itself faster.
fn wrapped_op(composite: &NewOp) -> Option<NewOp> {
    let name = composite.attributes.get("name")?.as_str()?;
    let mut ops = chlo::DIALECT.ops();
    let def = ops.find(|def| def.name == name && def.regions.is_empty())?;
    let attributes: Attributes =
        composite.attributes.value("composite_attributes").unwrap_or_default();
    let is_understood = attributes.iter().all(|(name, _)| def.attribute(name).is_some());
    is_understood.then(|| NewOp { def, attributes, regions: Vec::new(), ..composite.clone() })
}
