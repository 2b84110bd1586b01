//! Writes a composition out, in one walk. Each op is resolved if its operands allow, and else
//! copied. Calls are inlined, branches chosen and loops unrolled as the walk meets them.
//!
//! Before:  %y = "tf.MyAddN"(%a, %b), defined by a loop of `tfr.call @tf__add_v2`
//!
//! After:   %y = "tf.AddV2"(%a, %b)

use rustc_hash::FxHashMap;
use tenfold_ir::func::Function;
use tenfold_ir::{
    Attributes, Block, Builder, Module, NewOp, Op, OpKind, Quantized, Result, Symbol, Type, Types,
    Value, ValueMap, Values, ensure, error,
};

use super::library::Library;
use super::{ops, scf};

/// Far more than any composition needs, and few enough for a small stack.
const DEEPEST: usize = 64;
/// The most ops that one use of a composition may go through.
const MOST_STEPS: usize = 1 << 18;

/// Which calls are resolved.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Steps {
    /// Those of compositions.
    pub decomposes: bool,
    /// Those of ops that exist.
    pub raises: bool,
}

impl Steps {
    pub const ALL: Steps = Steps { decomposes: true, raises: true };
}

pub(super) struct Expander<'a> {
    pub b: &'a Builder,
    pub library: &'a Library,
    pub steps: Steps,
    /// What the integers of each tensor that was quantized stand for.
    pub quantized: FxHashMap<Value, Quantized>,
    /// The device and the internal attributes of the op being written out. Its parts get them.
    pub inherited: Attributes,
    depth: usize,
    walked: usize,
}

impl<'a> Expander<'a> {
    pub fn new(b: &'a Builder, library: &'a Library, steps: Steps) -> Expander<'a> {
        let (quantized, inherited) = Default::default();
        Expander { b, library, steps, quantized, inherited, depth: 0, walked: 0 }
    }

    /// Builds what stands for `op` of `source`, whose operands `map` has, and gives its results.
    pub fn op(&mut self, source: &Module, op: Op, map: &mut ValueMap) -> Result<Values> {
        self.walked = if self.depth == 0 { 0 } else { self.walked + 1 };
        ensure!(self.walked <= MOST_STEPS, "a composition takes more than {MOST_STEPS} steps");
        let operands = map.get_all(source.operands(op));
        let resolved = if source.is::<scf::If>(op) {
            self.branch(source, op, operands[0], map)
        } else if source.is::<scf::For>(op) {
            self.unroll(source, op, &operands, map)
        } else if source.is::<ops::Call>(op) {
            self.call(source, op, &operands)
        } else if let Some(definition) = self.definition_of(source, op) {
            self.use_of(source, op, definition, &operands).map(Some)
        } else {
            self.fold(source, op, &operands).map_err(|error| error.about(source.name(op)))
        };
        let results = resolved.transpose().unwrap_or_else(|| self.copy(source, op, &operands, map));
        results.map_err(|error| {
            let (used_at, place) = (self.b.location(), source.location(op));
            let is_new =
                *place != used_at && !error.notes.iter().any(|it| it.starts_with("in the"));
            let error = error.at(&used_at);
            if is_new { error.note(format!("in the composition, at {place}")) } else { error }
        })
    }

    /// The composition of an op that Tenfold does not have.
    pub fn definition_of(&self, source: &Module, op: Op) -> Option<Function> {
        let is_missing = self.steps.decomposes && source.def(op).is_none();
        self.library.definition(source.name(op).strip_prefix("tf.").filter(|_| is_missing)?)
    }

    /// Builds all of `block` but its terminator, and gives the operands of that.
    fn block(&mut self, source: &Module, block: Block, map: &mut ValueMap) -> Result<Values> {
        ensure!(self.depth < DEEPEST, "compositions are nested more than {DEEPEST} deep");
        self.depth += 1;
        let mut yielded = Values::new();
        for op in source.ops(block) {
            if source.next_op(op).is_none() {
                yielded = map.get_all(source.operands(op));
            } else {
                let results = self.op(source, op, map)?;
                ensure!(
                    results.len() == source.results(op).len(),
                    "{} lost results",
                    source.name(op)
                );
                map.insert_all(source.results(op), &results);
            }
        }
        self.depth -= 1;
        Ok(yielded)
    }

    /// Builds the body of a function of the library, whose parts get `attributes`.
    pub fn inline(
        &mut self,
        function: Function,
        arguments: &[Value],
        attributes: &Attributes,
    ) -> Result<Values> {
        let (source, mut map) = (&*self.library.module, ValueMap::default());
        let name = function.name(source);
        let body = function.body(source).ok_or_else(|| error!("@{name} has no body"))?;
        map.insert_all(source.arguments(body), &self.arguments(function, arguments)?);
        let outer = self.inherited.clone();
        for (name, value) in attributes.iter().filter(|(name, _)| is_inherited(name)) {
            self.inherited.set(name.clone(), value.clone());
        }
        let results = self.block(source, body, &mut map)?;
        self.inherited = outer;
        ensure!(results.len() == function.result_types(source).len(), "@{name} has no tfr.return");
        Ok(results)
    }

    fn call(&mut self, source: &Module, op: Op, operands: &[Value]) -> Result<Option<Values>> {
        let Symbol(name) = source.attributes(op).require("callee")?;
        let results = match self.library.with_body(&name) {
            Some(function) if self.steps.decomposes => {
                Some(self.inline(function, operands, source.attributes(op))?)
            }
            None if self.steps.raises => self.raise(source, op, &name, operands)?,
            _ => None,
        };
        let (found, expected) = (results.as_ref().map(|it| it.len()), source.results(op).len());
        let found = found.unwrap_or(expected);
        ensure!(found == expected, "tfr.call has {expected} results, but @{name} has {found}");
        Ok(results)
    }

    fn branch(
        &mut self,
        source: &Module,
        op: Op,
        condition: Value,
        map: &mut ValueMap,
    ) -> Result<Option<Values>> {
        let taken = self.integer(condition).map(|holds| usize::from(holds == 0));
        let block = taken.and_then(|index| source.child_blocks(op).nth(index));
        block.map(|block| self.block(source, block, map)).transpose()
    }

    fn unroll(
        &mut self,
        source: &Module,
        op: Op,
        operands: &[Value],
        map: &mut ValueMap,
    ) -> Result<Option<Values>> {
        let bounds = [0, 1, 2].map(|index| self.integer(operands[index]));
        let ([Some(lower), Some(upper), Some(step)], Some(body)) =
            (bounds, source.child_blocks(op).next())
        else {
            return Ok(None);
        };
        ensure!(step > 0, "scf.for needs a step above 0, but got {step}");
        let (mut carried, arguments) = (Values::from(&operands[3..]), source.arguments(body));
        for (count, index) in (lower..upper).step_by(step as usize).enumerate() {
            self.walked += 1;
            ensure!(
                count.max(self.walked) < MOST_STEPS,
                "scf.for takes more than {MOST_STEPS} steps"
            );
            map.insert(arguments[0], self.number(index.into(), source.ty(arguments[0]))?);
            map.insert_all(&arguments[1..], &carried);
            carried = self.block(source, body, map)?;
        }
        Ok(Some(carried))
    }

    /// Builds `op` as it is, with what can be resolved in its regions resolved.
    fn copy(
        &mut self,
        source: &Module,
        op: Op,
        operands: &[Value],
        map: &mut ValueMap,
    ) -> Result<Values> {
        let (b, name) = (self.b, source.name(op));
        let mut regions = Vec::new();
        for &region in source.regions(op) {
            let &[old] = source.blocks(region) else {
                return Err(error!("{name} needs one block in each region"));
            };
            let (region, block) =
                b.module_mut().create_body(&source.types::<Types>(source.arguments(old)));
            map.insert_all(source.arguments(old), b.module().arguments(block));
            b.within(block, || {
                self.block(source, old, map)?;
                let end = source.last_op(old).filter(|&end| source.regions(end).is_empty());
                end.map(|end| self.copy(source, end, &map.get_all(source.operands(end)), map))
                    .transpose()
            })?;
            regions.push(region);
        }
        let mut attributes = source.attributes(op).clone();
        if name.starts_with("tf.") || source.is::<ops::Call>(op) {
            attributes = self.with_inherited(attributes);
        }
        let types: Types = source.types(source.results(op));
        if let Some(def) = source.def(op).filter(|def| def.dialect() == "tf" && regions.is_empty())
            && def.kind != OpKind::Terminator
        {
            return b.build(NewOp { attributes, declared: types, ..NewOp::of(def, operands) });
        }
        let location =
            if name.starts_with("tf.") { b.location() } else { source.location(op).clone() };
        let (name, mut module) = (source.op_name(op).clone(), b.module_mut());
        let copy = module.create_op(name, operands, &types, attributes, &regions, location);
        module.insert(copy, b.position());
        Ok(module.results(copy).into())
    }

    pub fn with_inherited(&self, attributes: Attributes) -> Attributes {
        let entries = attributes.iter().chain(self.inherited.iter());
        entries.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Inserts an op of one result as it is given.
    pub fn insert(&self, op: NewOp, ty: &Type) -> Result<Value> {
        let op = self.b.insert(op.result(ty.clone()))?;
        Ok(self.b.module().results(op)[0])
    }
}

pub(super) fn is_inherited(attribute: &str) -> bool {
    attribute == "device" || (attribute.starts_with('_') && attribute != "_output_shapes")
}

/// Whether `op` is of a dialect that only serves to write compositions.
pub(super) fn is_scaffolding(module: &Module, op: Op) -> bool {
    module.def(op).is_some_and(|def| ["tfr", "scf", "arith", "shape"].contains(&def.dialect()))
}

/// Erases the scaffolding and the constants in `function` that nothing uses.
pub(super) fn remove_unused(module: &mut Module, function: Op) {
    for op in module.walk(function).into_iter().rev() {
        if (is_scaffolding(module, op) || module.kind(op) == OpKind::Constant) && module.is_dead(op)
        {
            module.erase(op);
        }
    }
}

/// Fails at the first op of `tfr` or `scf` that is left, other than those that only pass values on.
pub(super) fn expect_resolved(module: &Module, function: Op) -> Result<()> {
    let is_left =
        |&op: &Op| module.def(op).is_some_and(|def| ["tfr", "scf"].contains(&def.dialect()));
    let passes_on =
        [Module::is::<ops::Cast>, Module::is::<ops::Constant>, Module::is::<ops::BuildList>];
    let left = module.walk(function).into_iter().filter(is_left);
    match left.min_by_key(|&op| passes_on.iter().any(|is| is(module, op))) {
        Some(op) => Err(error!(
            "{} depends on what is not known before the model runs",
            module.name(op)
        )
        .help("branches, loops and attributes may depend only on attributes, types and lengths")
        .at(module.location(op))),
        None => Ok(()),
    }
}
