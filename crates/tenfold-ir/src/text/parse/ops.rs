//! Ops, regions and blocks. The functions that recurse are kept small, for the stack's sake.

use smallvec::SmallVec;

use super::scopes::{Blocks, Scope};
use super::{Argument, Parser, ValueName};
use crate::text::Format;
use crate::text::syntax::dialect_of;
use crate::{
    Attribute, AttributeValue, Block, Location, MAX_DEPTH, MAX_OPS, Name, Op, OpDef, OpKind,
    OpName, Position, Region, Result, Type, Values, smallvec,
};

/// An op as it is being read.
pub struct OpParts<'a> {
    pub operands: SmallVec<[ValueName<'a>; 3]>,
    pub operand_types: Vec<Type>,
    pub result_types: Vec<Type>,
    pub regions: Vec<Region>,
    pub(super) attributes: Vec<(Name, Attribute)>,
    name: Name,
    def: Option<&'static OpDef>,
    properties: Option<Box<Attribute>>,
    successors: Vec<Block>,
    /// The names of the results, each with how many it stands for.
    results: SmallVec<[(ValueName<'a>, usize); 1]>,
    position: usize,
    location: Location,
}

impl OpParts<'_> {
    /// Adds an attribute.
    pub fn set(&mut self, name: &'static str, value: impl AttributeValue) {
        self.attributes.extend(value.into_attribute().map(|value| (Name::new_static(name), value)));
    }

    /// An attribute that has been read or added.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The part of the op's name before the first dot.
    pub fn dialect(&self) -> &str {
        dialect_of(&self.name)
    }
}

impl<'a> Parser<'a> {
    /// Reads an op into the end of `block`.
    pub(super) fn operation(&mut self, block: Block, blocks: &mut Blocks<'a>) -> Result<()> {
        let results = self.result_names()?;
        let mut parts = self.new_parts();
        parts.results = results;
        match self.op_name(&mut parts)? {
            Some(format) => self.format(format, &mut parts)?,
            None => self.generic(&mut parts, blocks)?,
        }
        self.finish(&mut parts, block).map(drop)
    }

    /// Reads an op in generic form whose results have no names into the end of `block`.
    pub fn generic_op(&mut self, block: Block) -> Result<Op> {
        if self.peek() != b'"' {
            return Err(self.expected("an op in generic form"));
        }
        let (mut parts, mut blocks) = (self.new_parts(), Blocks::default());
        self.op_name(&mut parts)?;
        self.enter_region()?;
        self.generic(&mut parts, &mut blocks)?;
        self.region_depth -= 1;
        self.check_blocks(&blocks)?;
        self.finish(&mut parts, block)
    }

    /// Adds an op that a custom form implies to the end of `block`.
    pub fn implied_op(
        &mut self,
        block: Block,
        name: &str,
        operands: &[crate::Value],
        result_types: &[Type],
    ) -> Op {
        let name = self.registry.op(name).map_or_else(|| OpName::unknown(name), OpName::from);
        let location = self.lines.location(self.source);
        let op =
            self.module.create_op(name, operands, result_types, Default::default(), &[], location);
        self.module.insert(op, Position::End(block));
        op
    }

    fn new_parts(&mut self) -> Box<OpParts<'a>> {
        Box::new(OpParts {
            operands: SmallVec::new(),
            operand_types: Vec::new(),
            result_types: Vec::new(),
            regions: Vec::new(),
            attributes: Vec::new(),
            name: Name::default(),
            def: None,
            properties: None,
            successors: Vec::new(),
            results: SmallVec::new(),
            position: self.mark(),
            location: self.here(),
        })
    }

    /// `%a, %b:2 =`, if it is there.
    fn result_names(&mut self) -> Result<SmallVec<[(ValueName<'a>, usize); 1]>> {
        let mut names = SmallVec::new();
        let mut is_done = self.peek() != b'%';
        while !is_done {
            let name = self.new_value_name()?;
            names.push((name, if self.eat(":") { self.integer::<u32>()? as usize } else { 1 }));
            is_done = self.ends_list("=")?;
        }
        Ok(names)
    }

    /// Reads the name, and gives the custom form that follows, or `None` for the generic one.
    fn op_name(&mut self, parts: &mut OpParts) -> Result<Option<Format>> {
        if self.peek() == b'"' {
            parts.name = self.utf8_string()?;
            parts.def = self.registry.op(&parts.name);
            return Ok(None);
        }
        let written = self.identifier("an op")?;
        let name = match written {
            "module" => "builtin.module",
            "unrealized_conversion_cast" => "builtin.unrealized_conversion_cast",
            "func" => "func.func",
            "return" => "func.return",
            "call" => "func.call",
            _ => written,
        };
        parts.def = self.registry.op(name);
        parts.name = parts.def.map_or_else(|| name.into(), |def| Name::new_static(def.name));
        self.registry.format(name).map(Some).ok_or_else(|| {
            let fault =
                if parts.def.is_some() { "has no custom form" } else { "is not a known op" };
            self.error_at(parts.position, format!("{name:.80} {fault}")).help(format!(
                "any op can be written as \"{name:.80}\"(operands) : (types) -> types"
            ))
        })
    }

    fn generic(&mut self, parts: &mut OpParts<'a>, blocks: &mut Blocks<'a>) -> Result<()> {
        self.generic_head(parts, blocks)?;
        let mut is_done = !self.eat("(");
        while !is_done {
            self.region(parts, &[])?;
            is_done = self.ends_list(")")?;
        }
        use crate::text::Piece::{Dictionary, FunctionType};
        self.format(&[Dictionary, FunctionType], parts)
    }

    fn generic_head(&mut self, parts: &mut OpParts<'a>, blocks: &mut Blocks<'a>) -> Result<()> {
        parts.operands = self.list("(", ")", Parser::value_name)?.into();
        if self.peek() == b'[' {
            parts.successors = self.list("[", "]", |p| p.block_use(blocks))?;
        }
        if self.eat("<") {
            match parts.def.is_some() || self.registry.format(&parts.name).is_some() {
                true => parts.attributes = self.entries()?,
                false => parts.properties = Some(self.attribute()?.into()),
            }
            self.expect(">")?;
        }
        Ok(())
    }

    fn finish(&mut self, parts: &mut OpParts<'a>, block: Block) -> Result<Op> {
        self.check_counts(parts)?;
        let typed = parts.operands.iter().zip(&parts.operand_types);
        let operands: Values =
            typed.map(|(&used, ty)| self.resolve(used, ty)).collect::<Result<_>>()?;
        let mut attributes =
            self.distinct(std::mem::take(&mut parts.attributes), parts.position)?;
        if let Some(def) = parts.def.filter(|_| !attributes.is_empty()) {
            (self.registry.syntax(def).modernize)(def, &mut attributes);
        }
        // A constant whose contents are left out of the file is one of which nothing is known.
        let is_elided = |def: &OpDef| {
            def.kind == OpKind::Constant
                && matches!(attributes.get("value"), Some(Attribute::Opaque(_)))
        };
        let name = match parts.def.filter(|def| !is_elided(def)) {
            Some(def) => def.into(),
            None => {
                OpName::Unknown { name: parts.name.clone(), properties: parts.properties.take() }
            }
        };
        let location = std::mem::take(&mut parts.location);
        let op = self.module.create_op(
            name,
            &operands,
            &parts.result_types,
            attributes,
            &parts.regions,
            location,
        );
        self.module.set_successors(op, &parts.successors);
        self.module.insert(op, Position::End(block));
        let mut first = 0;
        for &(name, count) in &parts.results {
            self.define(name, self.module.results(op)[first..first + count].into())?;
            first += count;
        }
        if let Some(stated) = self.trailing_location()? {
            self.stated_locations.push((op, stated));
        }
        Ok(op)
    }

    fn check_counts(&self, parts: &OpParts) -> Result<()> {
        let name = &parts.name;
        let (operands, types) = (parts.operands.len(), parts.operand_types.len());
        let named: usize = parts.results.iter().map(|&(_, count)| count).sum();
        let results = parts.result_types.len();
        let message = if operands != types {
            format!("{name} has {operands} operands, but {types} operand types")
        } else if named != results && !parts.results.is_empty() {
            format!("{name} has {results} result types, but {named} results are named")
        } else if name.is_empty() {
            "an op needs a name".into()
        } else if self.module.ops_created() >= MAX_OPS {
            format!("the program has more than {MAX_OPS} ops")
        } else {
            return Ok(());
        };
        Err(self.error_at(parts.position, message))
    }

    /// Reads `{ ... }` as the next region of `owner`. Its first block has these arguments.
    pub fn region(
        &mut self,
        owner: &mut OpParts<'a>,
        arguments: &[Argument<'a>],
    ) -> Result<Region> {
        self.enter_region()?;
        self.expect("{")?;
        let is_isolated = owner.def.is_some_and(|def| def.kind == OpKind::Isolated);
        let outer = is_isolated.then(|| Box::new(std::mem::take(&mut self.scope)));
        let (region, scope_size) = (self.module.create_region(), self.scope.size());
        owner.regions.push(region);
        let mut blocks = Blocks::default();
        let mut current = self.entry_block(region, arguments)?;
        while !self.eat("}") {
            match current.filter(|_| self.peek() != b'^') {
                Some(block) => self.operation(block, &mut blocks)?,
                None => current = Some(self.labelled_block(region, &mut blocks)?),
            }
        }
        self.leave_region(&blocks, scope_size, outer).map(|()| region)
    }

    fn enter_region(&mut self) -> Result<()> {
        self.region_depth += 1;
        if self.region_depth > MAX_DEPTH {
            return Err(self.error(format!("regions nest more than {MAX_DEPTH} deep")));
        }
        Ok(())
    }

    fn leave_region(
        &mut self,
        blocks: &Blocks,
        scope_size: usize,
        outer: Option<Box<Scope<'a>>>,
    ) -> Result<()> {
        self.region_depth -= 1;
        self.check_blocks(blocks)?;
        match outer {
            Some(outer) => {
                self.check_values()?;
                self.scope = *outer;
            }
            None => self.scope.truncate(scope_size),
        }
        Ok(())
    }

    /// The first block, unless it has a label or the region is empty.
    fn entry_block(&mut self, region: Region, arguments: &[Argument<'a>]) -> Result<Option<Block>> {
        match (self.peek(), arguments) {
            (b'^' | b'}', []) => Ok(None),
            (b'^', _) => {
                Err(self.error("a block whose arguments are already named takes no label"))
            }
            _ => {
                let block = self.module.create_block();
                self.begin_block(region, block, arguments).map(|()| Some(block))
            }
        }
    }

    /// `^name(%a: type):`
    fn labelled_block(&mut self, region: Region, blocks: &mut Blocks<'a>) -> Result<Block> {
        let block = self.block_definition(blocks)?;
        let arguments =
            if self.peek() == b'(' { self.list("(", ")", Parser::argument)? } else { Vec::new() };
        self.expect(":")?;
        self.begin_block(region, block, &arguments).map(|()| block)
    }

    fn begin_block(
        &mut self,
        region: Region,
        block: Block,
        arguments: &[Argument<'a>],
    ) -> Result<()> {
        self.module.append_block(region, block);
        for argument in arguments {
            let value = self.module.add_argument(block, argument.ty.clone());
            self.define(argument.name, smallvec![value])?;
        }
        Ok(())
    }
}
