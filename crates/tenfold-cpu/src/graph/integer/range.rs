//! Bounds on integer tensors, by interval arithmetic over the last few nodes.

use tenfold_kernels::vector::{BinaryOp, ReduceOp};
use tenfold_tensor::{DType, Tensor};

use crate::graph::{BitOp, Comparison, Graph, NodeOp, ScalarOp};
use crate::view::View;

/// The nodes that are looked at for one answer, which also bounds the recursion.
const MOST_NODES: usize = 96;

type Range = [i128; 2];

fn hull(values: impl IntoIterator<Item = i128>) -> Option<Range> {
    values.into_iter().map(|value| [value; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

fn of_constant(tensor: &Tensor) -> Option<Range> {
    match tensor.as_slice::<i32>() {
        Ok(values) => Some([values.iter().min()?, values.iter().max()?].map(|&end| end.into())),
        Err(_) => hull(tensor.scalars().map(|value| value.to_i128())),
    }
}

impl Graph {
    /// The least and the greatest that an element of `view` can be, if it is an integer of a type
    /// that fits an `i64`.
    pub(super) fn range(&self, view: &View) -> Option<[i64; 2]> {
        Some(self.range_within(view, &mut { MOST_NODES })?.map(|end| end as i64))
    }

    /// Whether the booleans `view` are bounds on integers that are known to hold.
    pub fn always_holds(&self, view: &View) -> bool {
        let is_true = |view: &View| {
            let node = self.node(view);
            let (NodeOp::Map(ScalarOp::Compare(order)), [a, b]) = (&node.op, &node.inputs[..])
            else {
                return None;
            };
            let (most, least) = (self.range(a)?[1], self.range(b)?[0]);
            match order {
                Comparison::Less => Some(most < least),
                Comparison::LessOrEqual => Some(most <= least),
                _ => None,
            }
        };
        let node = self.node(view);
        let is_both = matches!(node.op, NodeOp::Map(ScalarOp::Bits(BitOp::And)));
        let parts = if is_both { &node.inputs[..] } else { std::slice::from_ref(view) };
        parts.iter().all(|part| is_true(part) == Some(true))
    }

    fn range_within(&self, view: &View, budget: &mut usize) -> Option<Range> {
        let dtype =
            self.node(view).dtype.filter(|&dtype| dtype.is_integer() && dtype != DType::U64)?;
        let (least, most) = dtype.integer_range()?;
        // Narrow types are as good a bound as any, and their weights are too large to read.
        let is_wide = dtype.bits() > 16;
        let found = (is_wide && *budget > 0).then(|| self.unwrapped_range(view, budget)).flatten();
        Some(found.filter(|found| least <= found[0] && found[1] <= most).unwrap_or([least, most]))
    }

    /// The range that the node would have in a type wide enough.
    fn unwrapped_range(&self, view: &View, budget: &mut usize) -> Option<Range> {
        *budget -= 1;
        let node = self.node(view);
        let mut any_of = |inputs: &[View]| {
            let ranges = inputs.iter().map(|input| self.range_within(input, budget));
            hull(ranges.collect::<Option<Vec<_>>>()?.into_iter().flatten())
        };
        let combine: fn(i128, i128) -> i128 = match &node.op {
            NodeOp::Constant(tensor) => return of_constant(tensor),
            NodeOp::Map(ScalarOp::Select) => return any_of(&node.inputs[1..]),
            NodeOp::Map(ScalarOp::Convert)
            | NodeOp::Assemble(_)
            | NodeOp::Reverse(_)
            | NodeOp::ReduceRows(ReduceOp::Max | ReduceOp::Min) => {
                return any_of(&node.inputs);
            }
            NodeOp::Map(ScalarOp::Binary(BinaryOp::Add)) => |a, b| a + b,
            NodeOp::Map(ScalarOp::Binary(BinaryOp::Sub)) => |a, b| a - b,
            NodeOp::Map(ScalarOp::Binary(BinaryOp::Mul)) => |a, b| a * b,
            NodeOp::Map(ScalarOp::Binary(BinaryOp::Max)) => i128::max,
            NodeOp::Map(ScalarOp::Binary(BinaryOp::Min)) => i128::min,
            NodeOp::Map(ScalarOp::Bits(BitOp::ShiftRightArithmetic))
                if self.dtype(view).is_signed() && any_of(&node.inputs[1..])?[0] >= 0 =>
            {
                |a, b| a >> b.clamp(0, 64)
            }
            _ => return None,
        };
        let (a, b) = (any_of(&node.inputs[..1])?, any_of(&node.inputs[1..])?);
        hull(a.into_iter().flat_map(|a| b.map(|b| combine(a, b))))
    }
}
