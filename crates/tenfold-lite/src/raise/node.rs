//! What a rule sees of the op that it raises.

use tenfold_ir::{
    AttributeValue, Attributes, Builder, DType, Module, NewOp, Op, OpName, Result, Shape,
    Signature, Type, TypeKind, Value, ValueMap, ensure, error,
};
use tenfold_tf::formats::find_op;

use super::formulas::{Term, Terms, finish_all};
use super::{Raiser, plain};

pub(super) struct Node<'b> {
    pub b: &'b Builder,
    pub raiser: &'b Raiser<'b>,
    pub op: Op,
    pub raised: &'b ValueMap,
}

impl<'b> Node<'b> {
    pub fn source(&self) -> &'b Module {
        self.raiser.source
    }

    /// The op's name, without its dialect.
    pub fn name(&self) -> &'b str {
        self.source().name(self.op).trim_start_matches("tfl.")
    }

    /// The operand at `place` in the source, unless it is left out.
    pub fn operand(&self, place: usize) -> Option<Value> {
        let value = self.source().operands(self.op).get(place).copied();
        value.filter(|&value| !crate::is_absent(self.source().ty(value)))
    }

    pub fn has(&self, place: usize) -> bool {
        self.operand(place).is_some()
    }

    /// The raised operand at `place`.
    pub fn x(&self, place: usize) -> Term<'b> {
        self.optional(place)
            .unwrap_or_else(|| self.fail(error!("needs operand {place}, which is left out")))
    }

    pub fn optional(&self, place: usize) -> Option<Term<'b>> {
        self.operand(place).map(|value| self.raiser.term(self.b, value, self.raised))
    }

    /// The raised operands from `first` on.
    pub fn rest(&self, first: usize) -> Vec<Term<'b>> {
        (first..self.source().operands(self.op).len()).map(|place| self.x(place)).collect()
    }

    pub fn fail(&self, error: tenfold_ir::Error) -> Term<'b> {
        Term::failed(self.b, error)
    }

    /// Writes to the variable tensor that is the operand at `place`.
    /// One that an op computes is overwritten before the next call reads it.
    pub fn store(&self, place: usize, value: Term<'b>) -> Result<()> {
        let is_overwritten = |state: Value| {
            let record = super::entry::record(self.source(), state).unwrap_or_default();
            record.value("is_variable") == Some(true) && self.source().uses(state).len() == 1
        };
        if self.operand(place).is_some_and(|it| !self.raiser.is_state(it) && is_overwritten(it)) {
            return Ok(());
        }
        let state = self.operand(place).filter(|&state| self.raiser.is_state(state));
        let handle = state.and_then(|state| self.raised.find(state));
        let handle =
            handle.ok_or_else(|| error!("needs operand {place} to be a variable tensor"))?;
        let shape = self.x(place).shape();
        self.b.term(handle).assign(value.reshape(shape));
        Ok(())
    }

    /// The type that the file gives the operand at `place`. Its sizes are only the first ones.
    pub fn ty(&self, place: usize) -> Type {
        self.type_of(self.operand(place))
    }

    /// The type that the file gives the result at `place`.
    pub fn out(&self, place: usize) -> Type {
        self.type_of(self.source().results(self.op).get(place).copied())
    }

    fn type_of(&self, value: Option<Value>) -> Type {
        value.map_or(Type::new(TypeKind::None), |value| self.source().ty(value).clone())
    }

    pub fn result_count(&self) -> usize {
        self.source().results(self.op).len()
    }

    /// The raised element type of the first result.
    pub fn out_dtype(&self) -> Result<DType> {
        plain(&self.out(0)).dtype().ok_or_else(|| error!("cannot give {}", self.out(0)))
    }

    pub fn is_quantized(&self, place: usize) -> bool {
        self.ty(place).quantized().is_some()
    }

    /// The rank of the operand at `place`.
    pub fn rank(&self, place: usize) -> Result<usize> {
        let rank = self.x(place).ty().shape().rank().or(self.ty(place).shape().rank());
        rank.ok_or_else(|| error!("needs operand {place} to have a known rank"))
    }

    /// The integers of an operand that is a constant.
    pub fn ints(&self, place: usize) -> Result<Vec<i64>> {
        let operand = self.b.operand(self.x(place).finish()?);
        operand.ints().ok_or_else(|| error!("needs operand {place} to be a constant"))
    }

    pub fn attr<T: AttributeValue>(&self, name: &str) -> Result<T> {
        let declared = self.source().def(self.op).and_then(|def| def.attribute(name));
        let value = declared
            .and_then(|declared| self.source().with_view(self.op, |op| op.attribute(declared)));
        value.unwrap_or_else(|| Err(error!("has no option '{name}'")))
    }

    /// The op's typed view in the source.
    pub fn view<T: Signature>(&self) -> Result<T> {
        let view = self.source().with_view(self.op, T::from_view);
        view.unwrap_or_else(|| Err(error!("is not known")))
    }

    /// These options, as the attributes of a `tf` op that gives them the same names.
    pub fn same(&self, names: &[&'static str]) -> Result<Attributes> {
        let entry = |&name: &&'static str| {
            Ok((
                name.into(),
                match self.attr(name)? {
                    tenfold_ir::Attribute::Int(number, _) => {
                        tenfold_ir::Attribute::Int(number, DType::I64.into())
                    }
                    other => other,
                },
            ))
        };
        names.iter().map(entry).collect()
    }

    /// The raised element types of the results, in any shape.
    fn open_results(&self) -> Vec<Type> {
        let results = self.source().results(self.op).iter();
        results.map(|&value| plain(self.source().ty(value)).with_shape(Shape::UNRANKED)).collect()
    }

    /// Builds TensorFlow's op `name` with results of this op's element types.
    pub fn tf(
        &self,
        name: &str,
        operands: &[Term<'b>],
        attributes: Attributes,
    ) -> Result<Vec<Term<'b>>> {
        self.tf_giving(name, operands, attributes, self.open_results())
    }

    pub fn tf_giving(
        &self,
        name: &str,
        operands: &[Term<'b>],
        attributes: Attributes,
        declared: Vec<Type>,
    ) -> Result<Vec<Term<'b>>> {
        let Some(def) = find_op(name) else {
            return self.unknown_giving(&format!("tf.{name}"), operands, declared);
        };
        let (count, operands) = (declared.len(), finish_all(operands.to_vec())?);
        let op = NewOp { attributes, declared: declared.into(), ..NewOp::of(def, &operands) };
        let results = self.b.build(op)?;
        ensure!(results.len() == count, "has {} results, but {count} are declared", results.len());
        Ok(results.iter().map(|result| self.b.term(result)).collect())
    }

    /// Stands for this op with one that nothing can run.
    pub fn unknown(&self, name: &str) -> Result<Vec<Term<'b>>> {
        let operands =
            (0..self.source().operands(self.op).len()).filter_map(|place| self.optional(place));
        self.unknown_giving(name, &Vec::from_iter(operands), self.open_results())
    }

    fn unknown_giving(
        &self,
        name: &str,
        operands: &[Term<'b>],
        types: Vec<Type>,
    ) -> Result<Vec<Term<'b>>> {
        let (operands, mut module) = (finish_all(operands.to_vec())?, self.b.module_mut());
        let name = OpName::unknown(name);
        let op =
            module.create_op(name, &operands, &types, Attributes::new(), &[], self.b.location());
        module.insert(op, self.b.position());
        Ok(module.results(op).iter().map(|result| self.b.term(result)).collect())
    }
}
