//! An op that is being converted, with short ways to read it and to build its replacement.

use tenfold_ir::{
    AttributeValue, Builder, DType, Declared, Name, NewOp, Op, OpDef, Result, Type, Value, Values,
    ensure, error,
};
use tenfold_tf::term::{Term, Terms};

use super::Rule;

pub(super) struct Node<'b> {
    pub b: &'b Builder,
    pub op: Op,
    pub def: &'static OpDef,
    /// The name, without `tf.`.
    pub name: &'static str,
    pub operands: Values,
    pub results: Values,
}

impl<'b> Node<'b> {
    pub fn new(b: &'b Builder, op: Op) -> Option<Node<'b>> {
        let module = b.module();
        let def = module.def(op)?;
        let name = def.name.strip_prefix("tf.").unwrap_or(def.name);
        let (operands, results) = (module.operands(op).into(), module.results(op).into());
        Some(Node { b, op, def, name, operands, results })
    }

    /// The op that gives `value`.
    pub fn of(b: &'b Builder, value: Value) -> Option<Node<'b>> {
        let op = b.module().defining_op(value)?;
        Node::new(b, op)
    }

    /// The op that gives the operand `index`, if it has one of these names.
    pub fn producer(&self, index: usize, names: &[&str]) -> Option<Node<'b>> {
        Node::of(self.b, *self.operands.get(index)?).filter(|it| names.contains(&it.name))
    }

    /// Whether the op is a function of its operands' elements, which it broadcasts.
    pub fn is_elementwise(&self) -> bool {
        const NAMES: &str = "Abs Add AddV2 Atan2 Cast Ceil Cos Div Elu Equal Erf Erfc Exp Floor \
            FloorDiv FloorMod Greater GreaterEqual LeakyRelu Less LessEqual Log LogicalAnd \
            LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual Pow RealDiv Relu Relu6 Round Rsqrt \
            SelectV2 Sigmoid Sign Sin Sqrt Square SquaredDifference Sub Tanh";
        NAMES.split(' ').any(|name| name == self.name)
    }

    pub fn has_one_use(&self) -> bool {
        self.results.iter().map(|&result| self.b.module().uses(result).len()).sum::<usize>() == 1
    }

    pub fn x(&self, index: usize) -> Term<'b> {
        self.b.term(self.operands[index])
    }

    pub fn terms(&self) -> Vec<Term<'b>> {
        (0..self.operands.len()).map(|index| self.x(index)).collect()
    }

    pub fn ty(&self, index: usize) -> Type {
        self.b.ty(self.operands[index])
    }

    pub fn rank(&self, index: usize) -> Option<usize> {
        self.ty(index).shape().rank()
    }

    /// The type of the first result.
    pub fn result(&self) -> Type {
        self.b.ty(self.results[0])
    }

    pub fn is_constant(&self, index: usize) -> bool {
        self.b.constant(self.operands[index]).is_some()
    }

    pub fn ints(&self, index: usize) -> Option<Vec<i64>> {
        self.b.operand(self.operands[index]).ints()
    }

    /// The one number of an operand that must be constant.
    pub fn axis(&self, index: usize) -> Result<i32> {
        let axis = self.ints(index).and_then(|axes| i32::try_from(*axes.first()?).ok());
        axis.ok_or_else(|| error!("needs a constant axis"))
    }

    /// An attribute, or its default.
    pub fn attr<T: AttributeValue>(&self, name: &str) -> Option<T> {
        let declared = self.def.attribute(name)?;
        self.b.module().with_view(self.op, |view| view.attribute(declared).ok())?
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.attr(name) == Some(true)
    }

    pub fn text(&self, name: &str) -> Name {
        self.attr(name).unwrap_or_default()
    }

    pub fn list(&self, name: &str) -> Vec<i64> {
        self.attr(name).unwrap_or_default()
    }

    /// Fails unless the elements of the operand `index` have one of these types.
    pub fn expect(&self, index: usize, dtypes: &[DType]) -> Result<()> {
        let ty = self.ty(index);
        let is_served = ty.dtype().is_some_and(|dtype| dtypes.contains(&dtype));
        ensure!(is_served, "has no builtin op for {}", ty.element());
        Ok(())
    }

    /// This `tf` op on other operands; `describe` changes its attributes.
    pub fn again(&self, operands: &[Term<'b>], describe: impl FnOnce(NewOp) -> NewOp) -> Term<'b> {
        let attributes = self.b.module().attributes(self.op).clone();
        operands[0].named(self.name, &operands[1..], |op| describe(NewOp { attributes, ..op }))
    }

    /// Builds a `T` with this op's result types.
    pub fn builtin<T: Declared>(
        &self,
        operands: &[Term],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> Result<Values> {
        let operands: Values = operands.iter().map(|it| it.finish()).collect::<Result<_>>()?;
        let declared = self.b.module().types(&self.results);
        self.b.build(describe(NewOp { declared, ..NewOp::new::<T>(&operands) }))
    }

    /// What the first rule that applies gives. A new value learns what is known of the old one.
    pub fn apply(&self, rules: &[Rule]) -> Option<Values> {
        let first_new = self.b.module().ops_created();
        let value = rules.iter().find_map(|rule| rule(self))?.finish().ok()?;
        let merged = self.b.ty(value).merge(&self.result())?;
        let mut module = self.b.module_mut();
        if module.defining_op(value).is_some_and(|op| op.as_u32() as usize >= first_new) {
            module.set_type(value, merged);
        }
        Some([value][..].into())
    }
}

/// The number that `value` is, if it is a constant of rank 0.
pub(super) fn number(b: &Builder, value: Value) -> Option<f64> {
    let constant = b.constant(value).filter(|it| it.ty().shape().rank() == Some(0))?;
    (constant.ty().dtype()? != DType::String).then(|| constant.stored().at(0).to_f64())
}
