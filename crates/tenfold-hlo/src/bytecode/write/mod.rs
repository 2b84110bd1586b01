//! Writes portable artifacts.

mod attributes;
mod output;
mod tables;
mod types;

use rustc_hash::FxHashMap;
use tenfold_ir::builtin::{ModuleOp, UnrealizedConversionCast};
use tenfold_ir::{
    Attribute, Attributes, Block, Declared, Location, Module, Op, OpKind, OpName, Position, Region,
    Result, Source, Use, Value, bail, ensure, error,
};

use self::output::Output;
use self::tables::{Spelling, Tables};
use super::codes::{has, section, since};
use super::{Version, schema, vhlo};

/// The portable artifact of a verified module, for readers of version `target` and later.
///
/// The module may hold ops of the `func`, `stablehlo` and `sdy` dialects;
/// [`legalize_chlo`](crate::passes::legalize_chlo) rewrites CHLO ops into those.
pub fn write(module: &Module, target: Version) -> Result<Vec<u8>> {
    let (oldest, current) = (Version::OLDEST, Version::CURRENT);
    ensure!(
        oldest <= target && !target.is_too_new(),
        "the target version must be from {oldest} to {current}, but it is {target}"
    );
    let mut module = module.clone();
    let casts = cast_between_dialects(&mut module);
    let tables = Tables::new(target);
    let mut writer = Writer { module: &module, tables, casts, numbers: FxHashMap::default() };
    let mut ops = Output::default();
    ops.flagged(1, false);
    writer.op(&mut ops, module.root(), 0)?;
    Ok(writer.tables.finish(&ops))
}

/// Sharding ops are stored as they are, with builtin types.
fn spelling_of(module: &Module, op: Op) -> Spelling {
    let is_foreign = module.name(op).starts_with("sdy.") || module.is::<ModuleOp>(op);
    if is_foreign { Spelling::Builtin } else { Spelling::Vhlo }
}

/// Puts a cast before each use of a value whose type its user spells differently. Gives the
/// spelling of each cast's result.
fn cast_between_dialects(module: &mut Module) -> FxHashMap<Op, Spelling> {
    let mut casts = FxHashMap::default();
    let mut mismatched = Vec::new();
    for op in module.walk(module.root()) {
        for (operand, &value) in (0..).zip(module.operands(op)) {
            let owner = match module.source(value) {
                Source::Argument(block, _) => module.block_owner(block),
                _ => module.defining_op(value),
            };
            if owner.is_some_and(|owner| spelling_of(module, owner) != spelling_of(module, op)) {
                mismatched.push((Use { op, operand }, value));
            }
        }
    }
    for (Use { op, operand }, value) in mismatched {
        let (name, types) = (UnrealizedConversionCast::def().into(), [module.ty(value).clone()]);
        let cast =
            module.create_op(name, &[value], &types, Attributes::new(), &[], Location::UNKNOWN);
        module.insert(cast, Position::Before(op));
        module.set_operand(op, operand as usize, module.results(cast)[0]);
        casts.insert(cast, spelling_of(module, op));
    }
    casts
}

struct Writer<'a> {
    module: &'a Module,
    tables: Tables,
    casts: FxHashMap<Op, Spelling>,
    /// Values are numbered from the nearest isolated op.
    numbers: FxHashMap<Value, usize>,
}

impl Writer<'_> {
    /// `numbered` values are in scope.
    fn op(&mut self, output: &mut Output, op: Op, numbered: usize) -> Result<()> {
        let module = self.module;
        self.op_itself(output, op)
            .map_err(|error| error.about(module.name(op)).at(module.location(op)))?;
        let regions = module.regions(op);
        if regions.is_empty() {
            return Ok(());
        }
        let is_isolated = module.kind(op) == OpKind::Isolated;
        output.flagged(regions.len(), is_isolated);
        let mut contents = Output::default();
        for &region in regions {
            self.region(&mut contents, op, region, if is_isolated { 0 } else { numbered })?;
        }
        if is_isolated && self.tables.target.container() >= since::REGION_SECTIONS {
            output.section(section::OPS, &contents);
        } else {
            output.0.extend(contents.0);
        }
        Ok(())
    }

    fn region(
        &mut self,
        output: &mut Output,
        owner: Op,
        region: Region,
        outer: usize,
    ) -> Result<()> {
        let module = self.module;
        let blocks = module.blocks(region);
        output.count(blocks.len());
        let mut numbered = outer;
        for &block in blocks {
            let results = module.ops(block).flat_map(|op| module.results(op));
            for &value in module.arguments(block).iter().chain(results) {
                self.numbers.insert(value, numbered);
                numbered += 1;
            }
        }
        if !blocks.is_empty() {
            output.count(numbered - outer);
        }
        for &block in blocks {
            self.block_header(output, owner, block)
                .map_err(|error| error.about(module.name(owner)).at(module.location(owner)))?;
            module.ops(block).try_for_each(|op| self.op(output, op, numbered))?;
        }
        Ok(())
    }

    fn block_header(&mut self, output: &mut Output, owner: Op, block: Block) -> Result<()> {
        let (module, container) = (self.module, self.tables.target.container());
        let arguments = module.arguments(block);
        output.flagged(module.ops(block).count(), !arguments.is_empty());
        if arguments.is_empty() {
            return Ok(());
        }
        output.count(arguments.len());
        for &argument in arguments {
            let ty = self.tables.ty(module.ty(argument), spelling_of(module, owner))?;
            if container >= since::OPTIONAL_ARGUMENT_LOCATIONS {
                output.flagged(ty, false);
            } else {
                output.count(ty);
                output.count(self.tables.location(&Location::UNKNOWN)?);
            }
        }
        if container >= since::USE_LIST_ORDERS {
            output.byte(0);
        }
        Ok(())
    }

    /// Writes an op up to its regions. Kept apart from the recursion, whose frames must stay small.
    #[inline(never)]
    fn op_itself(&mut self, output: &mut Output, op: Op) -> Result<()> {
        let module = self.module;
        ensure!(module.successors(op).is_empty(), "cannot branch in a portable artifact");
        let spelling = self.casts.get(&op).copied().unwrap_or_else(|| spelling_of(module, op));
        let (name, attributes, properties) = self.name_and_attributes(op)?;
        let (operands, results) = (module.operands(op), module.results(op));
        let parts = [
            (has::ATTRIBUTES, !attributes.is_empty()),
            (has::PROPERTIES, properties.is_some()),
            (has::RESULTS, !results.is_empty()),
            (has::OPERANDS, !operands.is_empty()),
            (has::REGIONS, !module.regions(op).is_empty()),
        ];
        output.count(name);
        output.byte(parts.iter().filter(|part| part.1).map(|part| part.0).sum());
        output.count(self.tables.location(module.location(op))?);
        if !attributes.is_empty() {
            output.count(self.tables.op_attributes(&attributes, spelling)?);
        }
        properties.inspect(|&number| output.count(number));
        if !results.is_empty() {
            output.count(results.len());
            for &result in results {
                output.count(self.tables.ty(module.ty(result), spelling)?);
            }
        }
        if !operands.is_empty() {
            let numbers = operands.iter().map(|operand| self.numbers.get(operand).copied());
            let numbers = numbers.collect::<Option<Vec<_>>>();
            output.counts(&numbers.ok_or_else(|| error!("uses a value that is not defined"))?);
        }
        Ok(())
    }

    /// The number of the op's name, its dictionary, and the number of its properties. Ops outside
    /// VHLO keep everything in the dictionary, which every reader accepts.
    fn name_and_attributes(&mut self, op: Op) -> Result<(usize, Attributes, Option<usize>)> {
        let (module, target) = (self.module, self.tables.target);
        let full_name = module.name(op);
        if self.casts.contains_key(&op) || spelling_of(module, op) == Spelling::Builtin {
            let mut attributes = module.attributes(op).clone();
            if let OpName::Unknown { properties: Some(properties), .. } = module.op_name(op)
                && let Attribute::Dict(own) = &**properties
            {
                own.iter().for_each(|(name, value)| attributes.set(name.clone(), value.clone()));
            }
            return Ok((self.tables.op_name(full_name, false), attributes, None));
        }
        let name = full_name.strip_prefix("stablehlo.").or(full_name.strip_prefix("func."));
        let Some(schema) = name.and_then(schema::find) else {
            bail!("is not part of StableHLO, so a portable artifact cannot hold it")
        };
        let vhlo::Downgraded { revision, properties, mut rest } =
            vhlo::downgrade(schema, module, op, target)?;
        let name = self.tables.op_name(&format!("vhlo.{}_v{revision}", schema.name), true);
        if properties.is_empty() || target.container() < since::PROPERTIES {
            properties.into_iter().for_each(|(name, value)| rest.set(name, value));
            return Ok((name, rest, None));
        }
        let mut encoded = Output::default();
        for (_, value) in &properties {
            encoded.count(self.tables.attribute(value, Spelling::Vhlo)?);
        }
        Ok((name, rest, Some(self.tables.properties.number(encoded))))
    }
}
