//! Reads the ops of a file into a module.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tenfold_ir::builtin::{ModuleOp, UnrealizedConversionCast};
use tenfold_ir::func::{self, FuncOp};
use tenfold_ir::{
    Attribute, Attributes, Block, Declared, Location, MAX_DEPTH, MAX_OPS, Module, OpName, Position,
    Region, Registry, Result, Source, Type, TypeKind, Types, Value, Values, bail, ensure, error,
};

use super::container::StoredName;
use super::cursor::Cursor;
use super::entries::Entries;
use crate::bytecode::codes::{has, section, since};
use crate::bytecode::schema::{self, OpSchema};
use crate::bytecode::vhlo;

/// What a stored op name becomes.
struct Target {
    name: OpName,
    /// For a VHLO op, its schema and revision.
    vhlo: Option<(&'static OpSchema, usize)>,
    was_registered: bool,
}

impl Target {
    fn new(stored: &StoredName, registry: &Registry) -> Result<Target> {
        let StoredName { mut dialect, mut name, was_registered } = *stored;
        let mut vhlo = None;
        if dialect == "vhlo" {
            let known = name.rsplit_once("_v").and_then(|(base, revision)| {
                let (schema, revision) = (schema::find(base)?, revision.parse().ok()?);
                (1..=schema.revisions.len()).contains(&revision).then_some((schema, revision))
            });
            let Some((schema, _)) = known else {
                bail!("the bytecode has the op vhlo.{name}, which Tenfold does not know")
            };
            (name, vhlo) = (schema.name, known);
            dialect = if matches!(name, "func" | "call") { "func" } else { "stablehlo" };
        }
        let name = format!("{dialect}.{name}");
        let name = registry.op(&name).map_or_else(|| OpName::unknown(name), OpName::from);
        Ok(Target { name, vhlo, was_registered })
    }
}

/// The region that is being read.
struct Scope {
    blocks: Vec<Block>,
    /// The numbers that its values have yet to take.
    numbers: Range<usize>,
    is_function: bool,
    depth: usize,
}

struct Reader<'a> {
    entries: Entries<'a>,
    targets: &'a [Target],
    version: u64,
    module: Module,
    /// The values in scope by number, counted from the nearest isolated op.
    values: Vec<Option<Value>>,
    /// Regions announce their values in advance; each needs at least a byte of the file.
    values_left: usize,
    /// Shared properties are decoded once for each op name.
    properties: FxHashMap<(usize, u64), Attributes>,
}

pub fn read_module(entries: Entries) -> Result<Module> {
    let Entries { container, registry, .. } = entries;
    let targets = container.op_names.iter().map(|stored| Target::new(stored, registry));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    let mut cursor = container.ops;
    let mut reader = Reader {
        entries,
        targets: &targets,
        version: container.version,
        module: Module::new(),
        values: Vec::new(),
        values_left: cursor.rest().len(),
        properties: FxHashMap::default(),
    };
    let body = reader.module.body();
    let mut scope = Scope { blocks: vec![], numbers: 0..0, is_function: false, depth: 0 };
    reader.block(&mut cursor, body, &mut scope)?;
    let mut module = reader.module;
    if let [only] = module.ops(body).collect::<Vec<_>>()[..]
        && module.is::<ModuleOp>(only)
    {
        let blocks = module.regions(only).first().map(|&region| module.blocks(region).len());
        ensure!(blocks == Some(1), "{}", cursor.corrupt("the module needs one block"));
        module.set_root(only);
    }
    Ok(module)
}

impl Reader<'_> {
    fn block(&mut self, cursor: &mut Cursor, block: Block, scope: &mut Scope) -> Result<()> {
        let (ops, has_arguments) = cursor.flagged()?;
        if has_arguments {
            let count = cursor.count()?;
            for _ in 0..count {
                let (index, has_location) = match self.version {
                    since::OPTIONAL_ARGUMENT_LOCATIONS.. => cursor.flagged()?,
                    _ => (cursor.unsigned()?, true),
                };
                let argument =
                    self.module.add_argument(block, self.entries.type_at(cursor, index)?);
                if has_location {
                    cursor.unsigned()?;
                }
                self.define(cursor, argument, scope)?;
            }
            if self.version >= since::USE_LIST_ORDERS && cursor.byte()? != 0 {
                skip_use_list_orders(cursor, count)?;
            }
        }
        (0..cursor.fitting(ops)?).try_for_each(|_| self.op(cursor, block, scope))
    }

    fn op(&mut self, cursor: &mut Cursor, block: Block, scope: &mut Scope) -> Result<()> {
        let Some((regions, is_isolated, is_function)) = self.op_itself(cursor, block, scope)?
        else {
            return Ok(());
        };
        let depth = scope.depth + 1;
        ensure!(depth <= MAX_DEPTH + 1, "the bytecode nests regions more than {MAX_DEPTH} deep");
        let outer_values = is_isolated.then(|| std::mem::take(&mut self.values));
        let mut own_section = None;
        if is_isolated && self.version >= since::REGION_SECTIONS {
            let (id, contents) = cursor.section()?;
            ensure!(id == section::OPS, "{}", contents.corrupt("expected a section of ops"));
            own_section = Some(contents);
        }
        let cursor = own_section.as_mut().unwrap_or(cursor);
        for region in regions {
            self.region(cursor, region, is_function, depth)?;
        }
        if let Some(values) = outer_values {
            self.values = values;
        }
        Ok(())
    }

    /// Reads an op up to its regions. Gives those, whether they are isolated, and whether they
    /// are a function's. Kept apart from the recursion, whose frames must stay small.
    #[inline(never)]
    fn op_itself(
        &mut self,
        cursor: &mut Cursor,
        block: Block,
        scope: &mut Scope,
    ) -> Result<Option<(Vec<Region>, bool, bool)>> {
        ensure!(self.module.ops_created() < MAX_OPS, "the program has more than {MAX_OPS} ops");
        let name_index = cursor.unsigned()?;
        let target = cursor.lookup(self.targets, name_index, "op name")?;
        let parts = cursor.byte()?;
        let location = self.entries.location(cursor)?;
        let (mut name, attributes) =
            self.attributes(cursor, name_index as usize, parts, &location)?;
        let has = |part: u8| parts & part != 0;
        let mut types = Types::new();
        if has(has::RESULTS) {
            types = cursor.list(|cursor| self.entries.ty(cursor))?;
        }
        let mut operands = Values::new();
        if has(has::OPERANDS) {
            operands = cursor.list(|cursor| self.operand(cursor))?;
        }
        let mut successors = Vec::new();
        if has(has::SUCCESSORS) {
            successors = cursor.list(|cursor| cursor.reference(&scope.blocks, "block").copied())?;
        }
        if has(has::USE_LIST_ORDERS) {
            skip_use_list_orders(cursor, types.len())?;
        }
        let (count, is_isolated) = if has(has::REGIONS) { cursor.flagged()? } else { (0, false) };
        let regions: Vec<Region> =
            (0..cursor.fitting(count)?).map(|_| self.module.create_region()).collect();

        // Such casts stand between VHLO's types and the builtin ones, which are the same here.
        if name.def() == Some(UnrealizedConversionCast::def())
            && let ([operand], [ty], []) = (&operands[..], &types[..], &regions[..])
            && self.module.source(*operand) != Source::Placeholder
            && self.module.ty(*operand) == ty
        {
            return self.define(cursor, *operand, scope).map(|()| None);
        }
        if scope.is_function && target.vhlo.is_some_and(|(schema, _)| schema.name == "return") {
            name = func::Return::def().into();
        }
        let op = self.module.create_op(name, &operands, &types, attributes, &regions, location);
        self.module.insert(op, Position::End(block));
        self.module.set_successors(op, &successors);
        for index in 0..types.len() {
            self.define(cursor, self.module.results(op)[index], scope)?;
        }
        Ok((!regions.is_empty()).then(|| (regions, is_isolated, self.module.is::<FuncOp>(op))))
    }

    fn region(
        &mut self,
        cursor: &mut Cursor,
        region: Region,
        is_function: bool,
        depth: usize,
    ) -> Result<()> {
        let blocks = cursor.count()?;
        if blocks == 0 {
            return Ok(());
        }
        let values = cursor.count()?;
        // A block, too, needs a byte of its own.
        self.values_left = (self.values_left.checked_sub(values + blocks))
            .ok_or_else(|| cursor.corrupt("regions announce more values than the file holds"))?;
        let numbers = self.values.len()..self.values.len() + values;
        self.values.resize(numbers.end, None);
        let blocks = (0..blocks).map(|_| self.module.create_block()).collect();
        let mut scope = Scope { blocks, numbers: numbers.clone(), is_function, depth };
        for index in 0..scope.blocks.len() {
            self.module.append_block(region, scope.blocks[index]);
            self.block(cursor, scope.blocks[index], &mut scope)?;
        }
        if self.values[scope.numbers].iter().any(Option::is_some) {
            return Err(cursor.corrupt("a value is used but never defined"));
        }
        self.values.truncate(numbers.start);
        Ok(())
    }

    fn operand(&mut self, cursor: &mut Cursor) -> Result<Value> {
        let number = cursor.unsigned()?;
        cursor.lookup(&self.values, number, "value")?;
        let placeholder = || self.module.create_placeholder(Type::new(TypeKind::None));
        Ok(*self.values[number as usize].get_or_insert_with(placeholder))
    }

    fn define(&mut self, cursor: &Cursor, value: Value, scope: &mut Scope) -> Result<()> {
        let number = scope.numbers.next();
        let number = number.ok_or_else(|| cursor.corrupt("a region has too many values"))?;
        if let Some(placeholder) = self.values[number].replace(value) {
            self.module.replace_uses(placeholder, value);
        }
        Ok(())
    }

    /// The op's name, and its attributes as StableHLO has them.
    fn attributes(
        &mut self,
        cursor: &mut Cursor,
        name_index: usize,
        parts: u8,
        location: &Location,
    ) -> Result<(OpName, Attributes)> {
        let target = &self.targets[name_index];
        let blame = |error: tenfold_ir::Error| error.about(target.name.as_str()).at(location);
        let upgrade = |stored: Attributes| match target.vhlo {
            Some((schema, revision)) => vhlo::upgrade(schema, revision, stored).map_err(blame),
            None => Ok(stored),
        };
        let mut attached = Attributes::new();
        if parts & has::ATTRIBUTES != 0 {
            let dict = self.entries.attribute(cursor)?.to();
            attached = dict.ok_or_else(|| cursor.corrupt("expected a dictionary of attributes"))?;
        }
        if parts & has::PROPERTIES == 0 {
            return Ok((target.name.clone(), upgrade(attached)?));
        }
        let key = (name_index, cursor.unsigned()?);
        if !self.properties.contains_key(&key) {
            let data = *cursor.lookup(&self.entries.container.properties, key.1, "properties")?;
            let properties = upgrade(self.decode_properties(target, data)?)?;
            self.properties.insert(key, properties);
        }
        let own = self.properties[&key].clone();
        Ok(match &target.name {
            OpName::Unknown { name, .. } if !target.was_registered && !own.is_empty() => {
                let properties = Some(Box::new(Attribute::Dict(own.into())));
                (OpName::Unknown { name: name.clone(), properties }, attached)
            }
            name if attached.is_empty() => (name.clone(), own),
            name => {
                let all = own.iter().chain(attached.iter());
                (name.clone(), all.map(|(name, value)| (name.clone(), value.clone())).collect())
            }
        })
    }

    fn decode_properties(&mut self, target: &Target, mut data: Cursor) -> Result<Attributes> {
        let name = target.name.as_str();
        if !target.was_registered {
            let dict = self.entries.attribute(&mut data)?.to();
            return dict.ok_or_else(|| error!("{name} has properties that are not a dictionary"));
        }
        let layout = match target.vhlo {
            Some((schema, revision)) => {
                let slots = schema.slots.iter().filter(|slot| slot.is_in(revision));
                slots.map(|slot| (slot.name, false)).collect()
            }
            None => {
                let mut numbers = data;
                let count = std::iter::from_fn(|| numbers.unsigned().ok()).count();
                schema::plain_properties(name, count).ok_or_else(|| {
                    error!("the bytecode has the op {name}, whose attributes Tenfold cannot decode")
                })?
            }
        };
        let mut properties = Attributes::new();
        for (property, is_optional) in layout {
            let value = match is_optional {
                true => self.entries.optional_attribute(&mut data)?,
                false => Some(self.entries.attribute(&mut data)?),
            };
            properties.set(property, value);
        }
        if name == "chlo.scan" && self.version >= since::SEGMENT_ARRAYS {
            for (sizes, groups) in [("operandSegmentSizes", 2), ("resultSegmentSizes", 2)] {
                if !data.is_empty() {
                    properties.set(sizes, segment_sizes(&mut data, groups)?);
                }
            }
        }
        if !data.is_empty() {
            return Err(data.corrupt(format_args!("{name} has more attributes than expected")));
        }
        Ok(properties)
    }
}

/// Either all sizes are stored, or those that are not zero, each with its position.
fn segment_sizes(data: &mut Cursor, groups: usize) -> Result<Attribute> {
    let (count, is_sparse) = data.flagged()?;
    let position_bits = if is_sparse && count > 0 { data.unsigned()?.min(8) } else { 0 };
    let mut sizes = vec![0_i32; groups];
    for index in 0..data.fitting(count)? {
        let number = data.unsigned()?;
        let position = if is_sparse { (number % (1 << position_bits)) as usize } else { index };
        *sizes.get_mut(position).ok_or_else(|| data.corrupt("too many groups of operands"))? =
            (number >> position_bits) as i32;
    }
    Ok(Attribute::DenseArray(tenfold_ir::Tensor::vector(sizes).into()))
}

/// The order of a value's uses means nothing here.
fn skip_use_list_orders(cursor: &mut Cursor, values: usize) -> Result<()> {
    let orders = if values > 1 { cursor.count()? } else { 1 };
    for _ in 0..orders {
        if values > 1 {
            cursor.unsigned()?;
        }
        let (length, _) = cursor.flagged()?;
        (0..cursor.fitting(length)?).try_for_each(|_| cursor.unsigned().map(drop))?;
    }
    Ok(())
}
