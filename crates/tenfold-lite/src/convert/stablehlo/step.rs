//! What a rule sees of the op that it translates.

use tenfold_ir::{AttributeValue, Block, Builder, Module, Op, Source, Type, Value};

use super::Translation;
use super::prelude::*;

/// How many ops deep a region is spelled.
const DEEPEST: usize = 6;

pub(super) struct Step<'a, 'b> {
    pub translation: &'a Translation<'b>,
    pub b: &'b Builder,
    pub source: &'b Module,
    pub op: Op,
    /// The name, without `stablehlo.`.
    pub name: &'b str,
    pub operands: &'b [Value],
    pub results: &'b [Value],
}

impl<'a, 'b> Step<'a, 'b> {
    pub fn new(translation: &'a Translation<'b>, op: Op) -> Self {
        let (b, source) = (translation.b, translation.source);
        let name = source.name(op).trim_start_matches("stablehlo.");
        let (operands, results) = (source.operands(op), source.results(op));
        Step { translation, b, source, op, name, operands, results }
    }

    pub fn x(&self, place: usize) -> Term<'b> {
        self.translation.whole(self.operands[place])
    }

    /// The operands from `first` on.
    pub fn rest(&self, first: usize) -> Vec<Term<'b>> {
        (first..self.operands.len()).map(|place| self.x(place)).collect()
    }

    pub fn ty(&self, place: usize) -> &'b Type {
        self.source.ty(self.operands[place])
    }

    pub fn rank(&self, place: usize) -> usize {
        self.ty(place).shape().rank().unwrap_or(0)
    }

    /// The type of the first result.
    pub fn out(&self) -> &'b Type {
        self.source.ty(self.results[0])
    }

    pub fn out_rank(&self) -> usize {
        self.out().shape().rank().unwrap_or(0)
    }

    /// An attribute, or the default of its type if it is left out.
    pub fn attr<T: AttributeValue + Default>(&self, name: &str) -> T {
        self.source.attributes(self.op).value(name).unwrap_or_default()
    }

    pub fn axes(&self, name: &str) -> Vec<usize> {
        self.attr(name)
    }

    /// Strides or dilations for `count` axes, which are 1 if they are left out.
    pub fn steps(&self, name: &str, count: usize) -> Vec<usize> {
        Some(self.axes(name)).filter(|steps| steps.len() == count).unwrap_or(vec![1; count])
    }

    /// The padding before and after each of `count` axes.
    pub fn edges(&self, count: usize) -> Vec<i64> {
        let edges: Vec<i64> = self.attr("padding");
        if edges.len() == 2 * count { edges } else { vec![0; 2 * count] }
    }

    /// The sizes of the result, which the dynamic form of an op has as its last operand.
    pub fn out_sizes(&self) -> Result<Term<'b>> {
        match self.out().shape().to_static() {
            Some(dims) => Ok(vector(self.b, dims)),
            None if self.name.starts_with("dynamic_") => {
                Ok(self.x(self.operands.len() - 1).to(DType::I32))
            }
            None => bail!("needs a result of known sizes"),
        }
    }

    pub fn blocks(&self) -> Vec<Block> {
        self.source.child_blocks(self.op).collect()
    }

    /// Applies the op's region of scalars to each element of `arguments`.
    pub fn mapped(&self, arguments: &[Term<'b>]) -> Result<Vec<Term<'b>>> {
        let (translation, location) = (self.translation, self.b.location());
        translation.is_mapped.set(true);
        let results = translation.block(self.blocks()[0], arguments);
        translation.is_mapped.set(false);
        self.b.set_location(location);
        results
    }

    /// What the op's region returns, as formulas such as `select(GT(0,1),0,1)`.
    pub fn formulas(&self) -> Vec<String> {
        let returned = self.source.returned(self.blocks()[0]).iter();
        returned.map(|&value| self.spelled(value, &Some, DEEPEST).unwrap_or_default()).collect()
    }

    /// `value` as a formula, in which `number` gives the numbers of the region's arguments.
    pub fn spelled(
        &self,
        value: Value,
        number: &impl Fn(usize) -> Option<usize>,
        depth: usize,
    ) -> Option<String> {
        let (source, region) = (self.source, self.blocks()[0]);
        let op = match source.source(value) {
            Source::Argument(block, place) if block == region => {
                return Some(number(place)?.to_string());
            }
            _ if source.constant(value).is_some() => {
                return Some(format!("[{}]", source.constant(value)?.stored()));
            }
            Source::Result(op, 0) if source.parent_block(op) == Some(region) => op,
            _ => return None,
        };
        let (inner, depth) = (Step::new(self.translation, op), depth.checked_sub(1)?);
        let operands = inner.operands.iter().map(|&it| self.spelled(it, number, depth));
        let operands = operands.collect::<Option<Vec<String>>>()?.join(",");
        let name = inner.direction().map_or(inner.name, |direction| direction.name());
        Some(format!("{name}({operands})"))
    }

    pub fn direction(&self) -> Option<tenfold_hlo::attributes::ComparisonDirection> {
        self.source.attributes(self.op).value("comparison_direction")
    }
}
