//! The names of values and blocks, which may be used before they are defined.

use rustc_hash::FxHashMap;

use super::Parser;
use crate::{Block, Result, Type, Value, Values};

/// `%name` or `%name#index`, as it is written.
#[derive(Clone, Copy)]
pub struct ValueName<'a> {
    name: &'a str,
    index: u32,
    position: usize,
}

/// A block argument that is named before its region begins.
#[derive(Clone)]
pub struct Argument<'a> {
    pub name: ValueName<'a>,
    pub ty: Type,
}

/// The values of one function or module.
#[derive(Default)]
pub(super) struct Scope<'a> {
    values: Table<'a>,
    /// The keys of `values` in order, so that a region can forget its own.
    defined: Vec<&'a str>,
    /// The uses of names that are not defined yet, each with its placeholder.
    awaited: FxHashMap<&'a str, Vec<(ValueName<'a>, Value)>>,
}

impl Scope<'_> {
    pub fn size(&self) -> usize {
        self.defined.len()
    }

    /// Forgets the names that were defined since the scope had this size.
    pub fn truncate(&mut self, size: usize) {
        for name in self.defined.drain(size..) {
            self.values.remove(name);
        }
    }
}

/// Values by name. Printers number them in order, and a list of those stays in the cache where a
/// hash table of a million names does not.
#[derive(Default)]
struct Table<'a> {
    numbered: Vec<Option<Values>>,
    others: FxHashMap<&'a str, Values>,
}

impl<'a> Table<'a> {
    /// How far a number may skip ahead and still go in the list.
    const LONGEST_GAP: usize = 16;

    fn number(name: &str) -> Option<usize> {
        (name == "%0" || !name.starts_with("%0")).then(|| name[1..].parse().ok())?
    }

    fn get(&self, name: &str) -> Option<&Values> {
        let listed = Table::number(name).and_then(|number| self.numbered.get(number)?.as_ref());
        listed.or_else(|| self.others.get(name))
    }

    /// Says whether the name is new.
    fn insert(&mut self, name: &'a str, values: Values) -> bool {
        let is_new = self.get(name).is_none();
        let length = self.numbered.len();
        match Table::number(name).filter(|&number| number <= length + Table::LONGEST_GAP) {
            Some(number) => {
                self.numbered.resize(length.max(number + 1), None);
                self.numbered[number] = Some(values);
            }
            None => drop(self.others.insert(name, values)),
        }
        is_new
    }

    fn remove(&mut self, name: &str) {
        let listed = Table::number(name).and_then(|number| self.numbered.get_mut(number)?.take());
        if listed.is_none() {
            self.others.remove(name);
        }
    }
}

/// The blocks of one region, each with where it was first used if it is not defined yet.
pub(super) type Blocks<'a> = FxHashMap<&'a str, (Block, Option<usize>)>;

impl<'a> Parser<'a> {
    pub fn value_name(&mut self) -> Result<ValueName<'a>> {
        let position = self.mark();
        let name = self.prefixed(b'%', "a value, such as %0")?;
        let index = if self.byte(0) == b'#' && self.eat("#") { self.integer()? } else { 0 };
        Ok(ValueName { name, index, position })
    }

    /// A name that is being defined, which takes no `#index`.
    pub(super) fn new_value_name(&mut self) -> Result<ValueName<'a>> {
        let position = self.mark();
        Ok(ValueName { name: self.prefixed(b'%', "a value, such as %0")?, index: 0, position })
    }

    /// `%name: type`
    pub fn argument(&mut self) -> Result<Argument<'a>> {
        let name = self.value_name()?;
        self.expect(":")?;
        let ty = self.ty()?;
        self.trailing_location()?;
        Ok(Argument { name, ty })
    }

    /// The type of a value that is already defined, for the forms that do not repeat it.
    pub fn type_of(&self, used: ValueName) -> Result<Type> {
        match self.scope.values.get(used.name) {
            Some(values) => Ok(self.module.ty(self.pick(used, values)?).clone()),
            None => Err(self.undefined(used)),
        }
    }

    pub(super) fn resolve(&mut self, used: ValueName<'a>, ty: &Type) -> Result<Value> {
        if let Some(values) = self.scope.values.get(used.name) {
            return self.pick_typed(used, values, ty);
        }
        let placeholder = self.module.create_placeholder(ty.clone());
        self.scope.awaited.entry(used.name).or_default().push((used, placeholder));
        Ok(placeholder)
    }

    fn pick(&self, used: ValueName, values: &[Value]) -> Result<Value> {
        values.get(used.index as usize).copied().ok_or_else(|| {
            let (name, index, count) = (used.name, used.index, values.len());
            self.error_at(used.position, format!("{name} has {count} values, so no #{index}"))
        })
    }

    fn pick_typed(&self, used: ValueName, values: &[Value], ty: &Type) -> Result<Value> {
        let value = self.pick(used, values)?;
        let actual = self.module.ty(value);
        if actual != ty {
            let message = format!("{} has the type {actual}, but is used as {ty}", used.name);
            return Err(self.error_at(used.position, message));
        }
        Ok(value)
    }

    pub(super) fn define(&mut self, defined: ValueName<'a>, values: Values) -> Result<()> {
        let name = defined.name;
        if !self.scope.awaited.is_empty() {
            for (used, placeholder) in self.scope.awaited.remove(name).unwrap_or_default() {
                // MLIR reports a use of the wrong type here, where the conflict becomes known.
                let value = self.pick(used, &values)?;
                let here = ValueName { position: defined.position, ..used };
                self.pick_typed(here, &values, self.module.ty(placeholder))?;
                self.module.replace_uses(placeholder, value);
            }
        }
        if defined.index != 0 || !self.scope.values.insert(name, values) {
            return Err(self.error_at(defined.position, format!("{name} is defined twice")));
        }
        self.scope.defined.push(name);
        Ok(())
    }

    /// Checks, at the end of a scope, that every value that it uses is defined.
    pub(super) fn check_values(&self) -> Result<()> {
        let first =
            self.scope.awaited.values().map(|uses| uses[0].0).min_by_key(|used| used.position);
        first.map_or(Ok(()), |used| Err(self.undefined(used)))
    }

    fn undefined(&self, used: ValueName) -> crate::Error {
        self.error_at(used.position, format!("{} is not defined here", used.name))
    }

    /// `^name`, as a successor.
    pub(super) fn block_use(&mut self, blocks: &mut Blocks<'a>) -> Result<Block> {
        let position = self.mark();
        let name = self.prefixed(b'^', "a block, such as ^bb1")?;
        Ok(blocks.entry(name).or_insert_with(|| (self.module.create_block(), Some(position))).0)
    }

    /// `^name`, as a label.
    pub(super) fn block_definition(&mut self, blocks: &mut Blocks<'a>) -> Result<Block> {
        let position = self.mark();
        let block = self.block_use(blocks)?;
        let name = &self.text[position..self.position];
        match blocks.insert(name, (block, None)) {
            Some((_, None)) => Err(self.error_at(position, format!("{name} is defined twice"))),
            _ => Ok(block),
        }
    }

    pub(super) fn check_blocks(&self, blocks: &Blocks) -> Result<()> {
        match blocks.iter().filter_map(|(name, &(_, used))| Some((used?, name))).min() {
            Some((position, name)) => {
                Err(self.error_at(position, format!("{name} is not a block of this region")))
            }
            None => Ok(()),
        }
    }
}
