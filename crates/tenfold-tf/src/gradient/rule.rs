//! How an op's gradient is written: a line of `gradients!`, which sees the op as a [`Backward`].

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tenfold_ir::reverse::{self, Contribution, Contributions, Step};
use tenfold_ir::{
    AttributeValue, Attributes, Builder, Declared, Name, NewOp, OpDef, Result, Shape, Value,
    ensure, error,
};

use super::calculus::TensorFlow;
use crate::ops;
use crate::term::{Term, Terms};

/// Declares the gradients of a family's ops, as its `GRADIENTS`.
///
/// ```ignore
/// gradients! { |op, g|
///     Exp(_) -> y => g.times(y);
///     Add | AddV2() => op.summed([g, g]);
/// }
/// ```
///
/// A rule names the first operands and the first result, and gives the [`Contributions`] to the
/// operands in order. `op` is the [`Backward`], and `g` the gradient of the first result.
macro_rules! gradients {
    (|$op:ident, $g:ident| $($($name:ident)|+ ($($x:pat),*) $(-> $y:ident)? => $rule:expr;)*) => {
        #[allow(unused_variables)]
        pub(crate) const GRADIENTS: $crate::gradient::Table = &[$((&[$(stringify!($name)),+], |$op| {
            let [$($x),*] = $op.first_operands()?;
            $(let $y = $op.y[0];)?
            let ($g, mut all) = ($op.g(0), Vec::new());
            tenfold_ir::reverse::Contributions::add_to($rule, &mut all)?;
            Ok(all)
        })),*];
    };
}
pub(crate) use gradients;

pub(crate) type All = Vec<Option<Contribution<Part>>>;
pub(crate) type Rule = fn(&Backward) -> Result<All>;
pub(crate) type Table = &'static [(&'static [&'static str], Rule)];

/// The ops whose results TensorFlow takes for constants, although they can be given floats.
const CONSTANT: &str = "ArgMax ArgMin Ceil \
    DrawBoundingBoxes DrawBoundingBoxesV2 ExtractGlimpse Floor FloorDiv \
    HSVToRGB LinSpace OneHot OnesLike ParameterizedTruncatedNormal RandomCrop RandomShuffle Range \
    Rint Round SampleDistortedBoundingBox SampleDistortedBoundingBoxV2 StatelessRandomBinomial \
    StatelessRandomPoisson StopGradient TruncateDiv ZerosLike CTCGreedyDecoder \
    CTCBeamSearchDecoder LookupTableFind LookupTableFindV2";

/// What differentiation does at an op.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Rule,
    /// Its results count as constants.
    Constant,
    /// A path through it is an error, unless it is a call, a branch, a loop or an op on state.
    Missing,
}

/// The treatment of the op that a graph calls `name`.
pub fn treatment(name: &str) -> Treatment {
    match RULES.get(name) {
        Some(Some(_)) => Treatment::Rule,
        Some(None) => Treatment::Constant,
        None => Treatment::Missing,
    }
}

static RULES: LazyLock<BTreeMap<&str, Option<Rule>>> = LazyLock::new(|| {
    let rules = ops::GRADIENTS.iter().copied().flatten();
    let rules = rules.flat_map(|&(names, rule)| names.iter().map(move |&name| (name, Some(rule))));
    rules.chain(CONSTANT.split(' ').map(|name| (name, None))).collect()
});

pub(super) fn find(name: &str) -> Option<Rule> {
    *RULES.get(name)?
}

/// A gradient that is zeros but for a part. It is added in place.
#[derive(Debug, Clone)]
pub(crate) enum Part {
    Rows {
        indices: Value,
        values: Value,
    },
    /// An element of a list.
    Item {
        index: Value,
        value: Value,
    },
    /// What a `tf.StridedSlice` with these bounds and masks takes.
    Slice {
        bounds: [Value; 3],
        masks: Attributes,
        values: Value,
    },
}

impl Contributions<Part> for Term<'_> {
    fn add_to(self, all: &mut All) -> Result<()> {
        Contribution::Whole(self.finish()?).add_to(all)
    }
}

impl Contributions<Part> for Part {
    fn add_to(self, all: &mut All) -> Result<()> {
        Contribution::Part(self).add_to(all)
    }
}

/// An op whose gradient is being built.
pub(crate) struct Backward<'b> {
    pub b: &'b Builder,
    /// Its name in a graph.
    pub name: &'static str,
    pub x: Vec<Term<'b>>,
    pub y: Vec<Term<'b>>,
    /// The gradient of each result that has one.
    pub given: Vec<Option<Term<'b>>>,
    step: &'b Step,
    parts: NewOp,
}

impl<'b> Backward<'b> {
    pub(super) fn new(b: &'b Builder, step: &'b Step) -> Option<Backward<'b>> {
        let module = b.module();
        let parts = NewOp::like(&module, step.op)?;
        let terms = |values: &[Value]| values.iter().map(|value| b.term(value)).collect();
        Some(Backward {
            b,
            name: parts.def.name.trim_start_matches("tf."),
            x: terms(&parts.operands),
            y: terms(module.results(step.op)),
            given: step.given.iter().map(|given| given.map(|value| b.term(value))).collect(),
            step,
            parts,
        })
    }

    pub fn first_operands<const N: usize>(&self) -> Result<[Term<'b>; N]> {
        self.x.first_chunk().copied().ok_or_else(|| error!("needs {N} operands"))
    }

    /// The gradient of a result, or zeros.
    pub fn g(&self, result: usize) -> Term<'b> {
        self.given[result].unwrap_or_else(|| self.y[result].zeros())
    }

    /// [`Backward::g`] for each result.
    pub fn all_given(&self) -> Vec<Term<'b>> {
        (0..self.y.len()).map(|result| self.g(result)).collect()
    }

    /// What `build` gives, if the gradient of this operand is needed.
    pub fn lazily<T>(&self, operand: usize, build: impl FnOnce() -> T) -> Option<T> {
        self.step.wanted[operand].then(build)
    }

    pub fn wanted_operands(&self) -> Vec<usize> {
        (0..self.x.len()).filter(|&operand| self.step.wanted[operand]).collect()
    }

    pub fn view<T: Declared>(&self) -> Result<T> {
        self.b.module().view(self.step.op).ok_or_else(|| error!("needs a well-formed op"))
    }

    /// Fails if the gradient of this operand is needed.
    pub fn refuse(&self, operand: usize) -> Result<()> {
        let name = self.parts.def.operands.get(operand).map_or("an operand", |port| port.name);
        ensure!(!self.step.wanted[operand], "is not known with respect to '{name}'");
        Ok(())
    }

    /// An attribute, or its default.
    pub fn attribute<T: AttributeValue>(&self, name: &str) -> Result<T> {
        let NewOp { def, operands, attributes, declared, .. } = &self.parts;
        match def.attribute(name) {
            Some(own) => {
                self.b.module().view_of(def, operands, attributes, &[], declared).attribute(own)
            }
            None => attributes.require(name),
        }
    }

    /// Whether the op has this attribute, and it is true.
    pub fn flag(&self, name: &str) -> bool {
        self.attribute(name).unwrap_or(false)
    }

    pub fn int(&self, value: i32) -> Term<'b> {
        self.b.int(value)
    }

    pub fn ints(&self, values: &[i32]) -> Term<'b> {
        self.b.ints(values)
    }

    /// Builds the op `name`, with the attributes that it shares with this one.
    pub fn like(&self, name: &str, operands: &[Term<'b>]) -> Term<'b> {
        self.like_with(name, operands, |new| new)[0]
    }

    /// Like [`Backward::like`], with all results; `describe` changes the attributes.
    pub fn like_with(
        &self,
        name: &str,
        operands: &[Term<'b>],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> Vec<Term<'b>> {
        Term::several(self.b, name, operands, |new| {
            describe(NewOp { attributes: self.shared_with(new.def), ..new })
        })
    }

    /// The attributes that `other` has too. Element types are left out, because they follow from other operands.
    pub fn shared_with(&self, other: &OpDef) -> Attributes {
        let shared = other.attributes.iter().filter_map(|def| {
            let value: tenfold_ir::Attribute = self.attribute(def.name).ok()?;
            value.to::<tenfold_ir::Type>().is_none().then(|| (Name::new_static(def.name), value))
        });
        shared.collect()
    }

    /// For an op whose first `N` operands broadcast: each gradient, summed to its operand's shape.
    pub fn summed<const N: usize>(&self, gradients: [Term<'b>; N]) -> [Option<Term<'b>>; N] {
        std::array::from_fn(|index| {
            let others = self.x[..N].iter().filter(|x| x.value() != self.x[index].value());
            let others = others.fold(Shape::SCALAR, |all, x| {
                all.broadcast(x.ty().shape()).unwrap_or(Shape::UNRANKED)
            });
            self.lazily(index, || gradients[index].sum_to(self.x[index], &others))
        })
    }

    /// The gradients of an op whose first results are what `formula` gives for its operands.
    pub fn through(
        &self,
        formula: impl FnOnce(&[Term<'b>]) -> Result<Vec<Term<'b>>>,
    ) -> Result<All> {
        reverse::through(self.b, &TensorFlow, self.step, |operands| {
            let operands = Vec::from_iter(operands.iter().map(|value| self.b.term(value)));
            formula(&operands)?.into_iter().map(Term::finish).collect()
        })
    }

    /// The gradients of an op that only moves the elements of its floats, and may add zeros. It runs
    /// again on their numbers, which tells where each went.
    pub fn moved(&self) -> Vec<Option<Term<'b>>> {
        let (mut count, mut operands, mut numbers) = (self.int(0), self.x.clone(), Vec::new());
        for operand in &mut operands {
            numbers.push(operand.is_inexact().then(|| {
                let own = (operand.size().range() + count).reshape_like(*operand);
                (count, *operand) = (count + operand.size(), own + 1);
                own
            }));
        }
        let segments = self.parts.attributes.iter().filter(|it| it.0.ends_with("SegmentSizes"));
        let results = self.like_with(self.name, &operands, |mut new| {
            segments.for_each(|(name, sizes)| new.attributes.set(name.clone(), sizes.clone()));
            new
        });
        let moved = results.into_iter().zip(&self.given);
        let sums = moved.filter_map(|(numbers, &g)| Some(g?.segment_sum(numbers - 1, count)));
        let all = sums.reduce(|first, second| first + second);
        numbers.into_iter().map(|own| Some(all?.take(own?))).collect()
    }
}
