//! Builds a function's ops again for arguments of more exact types. The builder infers each op's
//! sizes and folds the arithmetic on them as it goes, so one walk is enough.

mod calls;
mod control;

use rustc_hash::FxHashMap;
use tenfold_ir::builtin::{ModuleOp, UnrealizedConversionCast};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Block, Builder, Context, Elements, MAX_DEPTH, MAX_OPS, Module, NewOp, Op, OpDef, Region,
};
use tenfold_ir::{OpKind, Result, SymbolTable, Type, Value, ValueMap, Values, bail, ensure, error};

use super::takes_sizes;
use crate::{chlo, custom_calls, ops};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// One function, as simple as can be.
    Specialize,
    /// The same functions and ops, but for those that only compute sizes.
    Refine,
}

/// The type of each argument, and its value if the copy of a function has it built in.
pub type Arguments = Vec<(Type, Option<Elements>)>;

pub struct Rebuild<'a> {
    b: &'a Builder,
    source: &'a Module,
    symbols: SymbolTable,
    goal: Goal,
    /// The CHLO ops that specialising does not decompose.
    pub keeps: fn(&'static OpDef) -> bool,
    /// The functions being rebuilt, outermost first.
    active: Vec<Function>,
    depth: usize,
    ops_visited: usize,
    copies: FxHashMap<(Function, Arguments), Function>,
}

/// The types of `function`'s arguments, given that they are also `types`.
pub fn bind_types(module: &Module, function: Function, types: &[Type]) -> Result<Vec<Type>> {
    let (name, declared) = (function.name(module), function.argument_types(module));
    let (expected, given) = (declared.len(), types.len());
    ensure!(expected == given, "@{name} takes {expected} arguments, but got {given}");
    let bind = |(index, (declared, ty)): (usize, (&Type, &Type))| {
        let stored = (declared.quantized().is_some() && declared.storage() == ty.dtype())
            .then(|| ty.with_element(declared.element().clone()));
        declared.merge(stored.as_ref().unwrap_or(ty)).ok_or_else(|| {
            error!("argument {index} of @{name} must be a {declared}, but is a {ty}")
        })
    };
    declared.iter().zip(types).enumerate().map(bind).collect()
}

/// Whether an op of this name only says how values are spread over devices.
pub fn is_annotation(name: &str) -> bool {
    const ANNOTATIONS: &str = "constant data_flow_edge func_data_flow_edge manual_computation \
        named_computation propagation_barrier reshard return sharding_constraint sharding_group";
    name.strip_prefix("sdy.").is_some_and(|name| ANNOTATIONS.split(' ').any(|known| known == name))
}

impl<'a> Rebuild<'a> {
    /// Symbols are those of the module that holds `function`.
    pub fn new(b: &'a Builder, source: &'a Module, function: Function, goal: Goal) -> Rebuild<'a> {
        let scope = source.parent_op(function.0).filter(|&op| source.is::<ModuleOp>(op));
        let symbols = SymbolTable::new(source, scope.unwrap_or(source.root()));
        let (active, copies) = Default::default();
        Rebuild {
            b,
            source,
            symbols,
            goal,
            keeps: |_| false,
            active,
            depth: 0,
            ops_visited: 0,
            copies,
        }
    }

    /// Builds the ops of `block` for these arguments, and gives what it returns.
    fn block(&mut self, block: Block, arguments: &[Value], map: &mut ValueMap) -> Result<Values> {
        let source = self.source;
        ensure!(self.depth < MAX_DEPTH, "calls and regions nest more than {MAX_DEPTH} deep");
        let (expected, given) = (source.arguments(block).len(), arguments.len());
        ensure!(expected == given, "a body takes {expected} arguments, but got {given}");
        let terminator = source.last_op(block).ok_or_else(|| error!("a body is empty"))?;
        map.insert_all(source.arguments(block), arguments);
        self.depth += 1;
        for op in source.ops(block).take_while(|&op| op != terminator) {
            self.ops_visited += 1;
            ensure!(self.ops_visited <= MAX_OPS, "inlining calls makes more than {MAX_OPS} ops");
            let results = self.op(op, map).at(source.location(op))?;
            let (name, declared) = (source.name(op), source.results(op));
            ensure!(results.len() == declared.len(), "{name} has the wrong number of results");
            map.insert_all(declared, &results);
        }
        self.depth -= 1;
        mapped(map, source.operands(terminator))
    }

    fn region(&mut self, region: Region, types: &[Type], map: &mut ValueMap) -> Result<Region> {
        let block = self.source.entry(region).ok_or_else(|| error!("a region is empty"))?;
        let location = self.b.location();
        let region = self.b.region::<ops::Return>(types, |values| self.block(block, values, map));
        self.b.set_location(location);
        region
    }

    fn op(&mut self, op: Op, map: &mut ValueMap) -> Result<Values> {
        let source = self.source;
        self.b.set_location(source.location(op).clone());
        let operands = mapped(map, source.operands(op))?;
        let Some(parts) = NewOp::like(source, op) else {
            return self.unknown_op(op, &operands, map);
        };
        let mut parts = NewOp { operands, ..parts };
        ensure!(
            parts.def.kind != OpKind::Isolated,
            "{} cannot be inside a function",
            parts.def.name
        );
        match () {
            _ if source.is::<func::Call>(op) => self.call(parts, "callee"),
            _ if source.is::<ops::Composite>(op) => self.composite(parts, map),
            _ if source.is::<ops::CustomCall>(op) => self.custom_call(parts),
            _ if source.is::<ops::While>(op) => self.while_loop(parts, map),
            _ if source.is::<ops::If>(op) || source.is::<ops::Case>(op) => {
                self.branches(parts, map)
            }
            _ if source.is::<UnrealizedConversionCast>(op) && self.fits(&parts) => {
                Ok(parts.operands)
            }
            _ => {
                self.rebuild_regions(&mut parts, map)?;
                self.plain_op(parts)
            }
        }
    }

    fn rebuild_regions(&mut self, parts: &mut NewOp, map: &mut ValueMap) -> Result<()> {
        for region in &mut parts.regions {
            *region = self.region(*region, &self.source.region_body(*region).arguments, map)?;
        }
        Ok(())
    }

    /// Whether the operands could be the results.
    fn fits(&self, parts: &NewOp) -> bool {
        let fits = |(&operand, ty)| self.b.ty(operand).is_compatible(ty);
        parts.operands.len() == parts.declared.len()
            && parts.operands.iter().zip(&parts.declared).all(fits)
    }

    #[inline(never)]
    fn plain_op(&mut self, parts: NewOp) -> Result<Values> {
        let b = self.b;
        if self.goal == Goal::Specialize {
            return if (self.keeps)(parts.def) { b.build(parts) } else { chlo::build(b, parts) };
        }
        let is_about_sizes = |ty: &Type| {
            ty.storage().is_some_and(|dtype| dtype.integer_range().is_some())
                && ty.shape().rank().is_some_and(|rank| rank <= 2)
        };
        b.set_simplifies(takes_sizes(parts.def) || parts.declared.iter().all(is_about_sizes));
        b.build(parts)
    }

    #[inline(never)]
    fn custom_call(&mut self, mut parts: NewOp) -> Result<Values> {
        let b = self.b;
        let target = parts.attributes.get("call_target_name").and_then(|name| name.as_str());
        if target == Some(custom_calls::REFINED_ARGUMENT) && !parts.operands.is_empty() {
            return Ok(parts.operands[..1].into());
        }
        custom_calls::bind_shape_operands(&b.module(), &mut parts)?;
        if self.goal == Goal::Specialize {
            let call = custom_calls::Call::new(&b.module(), &parts)?;
            let mut inline = |name: &str, arguments: &[Value]| {
                self.inline(Function::resolve(self.source, &self.symbols, name)?, arguments)
            };
            if let Some(results) = call.lower(b, &mut inline)? {
                return Ok(results);
            }
        }
        b.build(parts)
    }

    fn unknown_op(&mut self, op: Op, operands: &[Value], map: &mut ValueMap) -> Result<Values> {
        let (b, source) = (self.b, self.source);
        let name = source.name(op);
        let is_static = |values: &[Value]| values.iter().all(|&x| source.ty(x).shape().is_static());
        let stays = match self.goal {
            Goal::Refine => !is_annotation(name) || is_static(source.results(op)),
            Goal::Specialize => false,
        };
        if stays {
            let copy = b.module_mut().import_op(source, op, b.position(), map);
            return Ok(b.module().results(copy).into());
        }
        ensure!(is_annotation(name), "{name} is not an op that Tenfold can run");
        let attribute = |name: &str| match source.op_name(op) {
            tenfold_ir::OpName::Unknown { properties: Some(own), .. } => {
                own.to::<tenfold_ir::Attributes>()?.get(name).cloned()
            }
            _ => source.attributes(op).get(name).cloned(),
        };
        if let Some(value) = attribute("value").and_then(|value| value.to()) {
            return Ok([crate::fold::constant(b, value)?][..].into());
        }
        let Some(body) = source.child_blocks(op).next() else {
            return Ok(operands.iter().copied().take(source.results(op).len()).collect());
        };
        let is_manual = attribute("manual_axes").is_some_and(|axes| axes.to_string().contains('"'));
        let devices = source.attributes(source.root()).value::<i64>("mhlo.num_partitions");
        let is_whole = |(&x, &part): (&Value, &Value)| b.ty(x).is_compatible(source.ty(part));
        if (is_manual && devices > Some(1))
            || !operands.iter().zip(source.arguments(body)).all(is_whole)
        {
            bail!("{name} divides its work among several devices, but Tenfold runs on one")
        }
        self.block(body, operands, map)
    }
}

fn mapped(map: &ValueMap, values: &[Value]) -> Result<Values> {
    let find = |&value: &Value| {
        map.find(value).ok_or_else(|| error!("a value is used before it is defined"))
    };
    values.iter().map(find).collect()
}
