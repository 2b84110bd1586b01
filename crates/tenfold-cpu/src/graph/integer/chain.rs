//! Walks back through elementwise nodes that each combine one tensor with constants.

use tenfold_integer::{Centred, Kind, Scaling};
use tenfold_kernels::vector::BinaryOp;
use tenfold_tensor::DType;

use super::{kind_of, short_kind};
use crate::graph::{BitOp, Comparison, Graph, Node, NodeOp, ScalarOp};
use crate::view::{Axis, View};

/// The greatest zero point that is looked for. It cannot make 16 bits overflow 32.
const LARGEST_ZERO: u64 = 1 << 17;

/// A place in a chain. Each method that gives something also steps back over it.
#[derive(Clone)]
pub struct Chain<'a> {
    graph: &'a Graph,
    /// It visits its elements in the order of those of the chain's last node.
    pub at: View,
}

impl<'a> Chain<'a> {
    /// The chain that ends in the node under `view`.
    pub fn ending_in(graph: &'a Graph, view: &View) -> Chain<'a> {
        Chain { graph, at: View::dense(view.node, &[graph.node(view).len]) }
    }

    /// Another chain, from an operand of this one.
    pub fn branch(&self, at: &View) -> Chain<'a> {
        Chain { graph: self.graph, at: at.clone() }
    }

    pub fn dtype(&self) -> DType {
        self.graph.dtype(&self.at)
    }

    /// The op and the operands here, without stepping back.
    pub fn peek(&self) -> Option<(ScalarOp, &'a [View])> {
        match self.graph.recent(&self.at).filter(|_| self.graph.is_whole(&self.at))? {
            Node { op: NodeOp::Map(op), inputs, .. } => Some((*op, inputs)),
            _ => None,
        }
    }

    /// The constant operand of `op`, as [`Graph::period`] gives it.
    pub fn periodic(&mut self, op: ScalarOp) -> Option<Vec<i64>> {
        let (_, [a, b]) = self.peek().filter(|found| found.0 == op)? else { return None };
        let commutes = matches!(op, ScalarOp::Binary(op) if op != BinaryOp::Sub);
        let (values, other) = (self.graph.period(b).zip(Some(a)))
            .or_else(|| self.graph.period(a).zip(commutes.then_some(b)))?;
        self.at = other.clone();
        Some(values)
    }

    /// The operand of `op` that is one number throughout.
    pub fn uniform(&mut self, op: BinaryOp) -> Option<i64> {
        let (_, [a, b]) = self.peek().filter(|found| found.0 == ScalarOp::Binary(op))? else {
            return None;
        };
        let (value, other) = (self.graph.integer(b).zip(Some(a)))
            .or_else(|| self.graph.integer(a).zip((op != BinaryOp::Sub).then_some(b)))?;
        self.at = other.clone();
        Some(value)
    }

    /// A conversion from a type that `suits`.
    pub fn conversion(&mut self, suits: impl Fn(DType) -> bool) -> Option<()> {
        let (ScalarOp::Convert, [source]) = self.peek()? else { return None };
        suits(self.graph.dtype(source)).then(|| self.at = source.clone())
    }

    /// Conversions to 32 or 64 bits from narrower integers.
    pub fn widenings(&mut self) {
        loop {
            let width = kind_of(self.dtype()).map_or(0, Kind::width);
            let widens =
                |from| width >= 4 && kind_of(from).is_some_and(|from| from.width() < width);
            if self.conversion(widens).is_none() {
                return;
            }
        }
    }

    /// `wide(x) - zero`, or just `x`, where `x` has at most 16 bits.
    pub fn centring(&mut self) -> Option<Centred> {
        let (mut chain, mut zero) = (self.clone(), 0);
        if matches!(self.dtype(), DType::I32 | DType::I64) {
            let added = |chain: &mut Chain| chain.uniform(BinaryOp::Add).map(i64::wrapping_neg);
            zero = chain.uniform(BinaryOp::Sub).or_else(|| added(&mut chain)).unwrap_or(0);
            chain.widenings();
        }
        let kind = short_kind(chain.dtype()).filter(|_| zero.unsigned_abs() <= LARGEST_ZERO)?;
        *self = chain;
        Some(Centred { kind, zero: zero as i32 })
    }

    /// `y + (x < 0 ? below : above)`, which steps back to `y` and gives `[x, below, above]`.
    pub fn rounding(&mut self) -> Option<[&'a View; 3]> {
        let (ScalarOp::Binary(BinaryOp::Add), [y, offset]) = self.peek()? else { return None };
        let (ScalarOp::Select, [test, below, above]) = self.branch(offset).peek()? else {
            return None;
        };
        let (ScalarOp::Compare(Comparison::Less), [x, zero]) = self.branch(test).peek()? else {
            return None;
        };
        (self.graph.uniform(zero)? == 0.0).then(|| self.at = y.clone())?;
        Some([x, below, above])
    }

    /// A [`Scaling`] in 64 bits, or one for each element of a period.
    pub fn scalings(&mut self) -> Option<Vec<Scaling>> {
        let (mut chain, graph) = (self.clone(), self.graph);
        (self.dtype() == DType::I64).then_some(())?;
        let shifts = chain.periodic(ScalarOp::Bits(BitOp::ShiftRightArithmetic))?;
        let (tested, below, above) = match chain.rounding() {
            Some([x, below, above]) => (Some(x), graph.period(below)?, graph.period(above)?),
            None => {
                let offsets = chain.periodic(ScalarOp::Binary(BinaryOp::Add)).unwrap_or(vec![0]);
                (None, offsets.clone(), offsets)
            }
        };
        let multipliers = chain.periodic(ScalarOp::Binary(BinaryOp::Mul))?;
        tested.is_none_or(|x| x.same_walk(&chain.at)).then_some(())?;
        let parts = [&multipliers, &below, &above, &shifts];
        let scaling = |index: usize| {
            let [multiplier, below, above, shift] = parts.map(|part| part[index % part.len()]);
            let shift = u32::try_from(shift).ok().filter(|&shift| shift < 64)?;
            Some(Scaling { multiplier, offsets: [below, above], shift })
        };
        let scalings =
            (0..common_period(&parts.map(Vec::len))?).map(scaling).collect::<Option<_>>()?;
        *self = chain;
        Some(scalings)
    }
}

/// The period that all have, but for those of 1.
pub fn common_period(periods: &[usize]) -> Option<usize> {
    let longest = periods.iter().copied().max()?;
    periods.iter().all(|&period| period == 1 || period == longest).then_some(longest)
}

impl Graph {
    /// The node under `view`, if a new node that read its inputs would find them unchanged.
    pub(super) fn recent(&self, view: &View) -> Option<&Node> {
        Some(self.node(view))
            .filter(|node| node.stretch == self.stretch || node.recipe_size.is_some())
    }

    /// The integer that `view` repeats, if it is a constant.
    pub(super) fn integer(&self, view: &View) -> Option<i64> {
        view.is_uniform().then(|| self.period(view))??.pop()
    }

    /// The integers that a constant repeats from its start to its end, as a bias does for each row.
    fn period(&self, view: &View) -> Option<Vec<i64>> {
        let NodeOp::Constant(tensor) = &self.node(view).op else { return None };
        let row = match view.merged()[..] {
            [] | [Axis { stride: 0, .. }] => Axis::new(1, 0),
            [row] | [Axis { stride: 0, .. }, row] => row,
            _ => return None,
        };
        let positions = (0..row.size).map(|index| view.offset + index * row.stride);
        match tensor.as_slice::<i64>() {
            _ if tensor.is_empty() || kind_of(tensor.dtype()).is_none() => None,
            Ok(values) => Some(positions.map(|position| values[position]).collect()),
            Err(_) => {
                Some(positions.map(|position| tensor.at(position).to_i128() as i64).collect())
            }
        }
    }

    /// What `view` would be if its node had the elements of `source`, in that order.
    pub(super) fn laid_out_as(&mut self, view: &View, source: &View) -> View {
        let source = self.make_dense(source);
        View { node: source.node, offset: source.offset + view.offset, axes: view.axes.clone() }
    }

    /// The stored integers that `view` is the centred form of.
    pub(super) fn stored(&mut self, view: &View) -> Option<(View, Centred)> {
        let mut chain = Chain::ending_in(self, view);
        let (form, source) = (chain.centring()?, chain.at);
        Some((self.laid_out_as(view, &source), form))
    }
}
