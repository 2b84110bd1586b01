//! Ops whose operands broadcast or must agree: elementwise ones, and products.

use rustc_hash::FxHashMap;
use tenfold_ir::Name;

use super::prelude::*;

/// The ops whose operands broadcast, and whose lowerings treat each element alike.
const ELEMENTWISE: &str = "Abs Acos Acosh Add AddV2 Angle Asin Asinh Atan Atan2 Atanh BitwiseAnd \
    BitwiseOr BitwiseXor Cast Ceil Complex ComplexAbs Conj Cos Cosh Digamma Div DivNoNan Elu Equal \
    Erf Erfc Erfinv Exp Expm1 Floor Greater GreaterEqual Imag Inv Invert IsFinite IsInf IsNan \
    LeakyRelu LeftShift Less LessEqual Lgamma Log Log1p LogicalAnd LogicalNot LogicalOr Maximum \
    Minimum Mod Mul MulNoNan Neg NotEqual OnesLike PopulationCount Pow Real RealDiv Reciprocal Relu \
    Relu6 RightShift Rint Round Rsqrt SelectV2 Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt \
    Square SquaredDifference Sub Tan Tanh TruncateDiv TruncateMod Xdivy Xlog1py Xlogy ZerosLike \
    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel NextAfter \
    Polygamma Zeta";

pub fn is_elementwise(name: &str) -> bool {
    ELEMENTWISE.split(' ').any(|known| known == name)
}

impl<'a> Node<'_, 'a> {
    /// The sizes after NumPy's broadcasting.
    pub(super) fn broadcast_sizes(&self, shapes: &[&[Size<'a>]]) -> Vec<Size<'a>> {
        let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
        let mut common = vec![self.int(1); rank];
        for shape in shapes {
            for (total, &size) in common.iter_mut().rev().zip(shape.iter().rev()) {
                *total = total.broadcast(size);
            }
        }
        common
    }

    /// The operands, with their common size on each of their `axes` that may or may not be 1.
    fn stretched(&self, axes: &[std::ops::Range<usize>]) -> Lowered<'a> {
        let all: Vec<Vec<Size>> = self.x.iter().map(|&x| self.dims(x)).collect::<Result<_>>()?;
        let shapes: Vec<&[Size]> =
            all.iter().zip(axes).map(|(dims, axes)| &dims[axes.clone()]).collect();
        let common = self.broadcast_sizes(&shapes);
        let stretch =
            |((&x, mut dims), axes): ((&Expr<'a>, Vec<Size<'a>>), &std::ops::Range<usize>)| {
                for (size, &total) in dims[axes.clone()].iter_mut().rev().zip(common.iter().rev()) {
                    *size = if size.get().is_some() { *size } else { total };
                }
                self.broadcast_to(x, &dims)
            };
        self.x.iter().zip(all).zip(axes).map(stretch).collect()
    }

    pub(super) fn elementwise(&self) -> Lowered<'a> {
        let axes: Vec<_> = self.x.iter().map(|x| 0..x.rank()).collect();
        self.reuse_on(&self.stretched(&axes)?, &[])
    }

    /// On sizes, this is simpler than the formula for integers of any sign.
    pub(super) fn floor_division(&self) -> Lowered<'a> {
        let known = self.contents(self.x[0]).zip(self.contents(self.x[1]));
        let ty = self.view.result_types()?.remove(0);
        let count = ty.shape().element_count().get().unwrap_or(0);
        let fits = |all: &[Size]| all.len() == 1 || all.len() == count;
        let is_plain = |(a, b): &(Vec<Size<'a>>, Vec<Size<'a>>)| {
            fits(a) && fits(b) && b.iter().all(|divisor| divisor.is_natural())
        };
        let Some((dividends, divisors)) = known.filter(is_plain) else { return self.elementwise() };
        let element = |position: usize| {
            let (a, b) =
                (dividends[position % dividends.len()], divisors[position % divisors.len()]);
            self.require_natural(b - 1, "a divisor less one")?;
            Ok(if self.name == "FloorDiv" { a.floor_div(b) } else { a - a.floor_div(b) * b })
        };
        Ok(vec![self.tensor(&(0..count).map(element).collect::<Result<Vec<_>>>()?, &ty)?])
    }

    /// Each operand is a scalar or has the first one's shape.
    pub(super) fn of_one_shape(&self) -> Lowered<'a> {
        for &x in self.x[1..].iter().filter(|x| x.rank() > 0) {
            self.require_same(&self.dims(self.x[0])?, &self.dims(x)?)?;
        }
        self.reuse()
    }

    pub(super) fn select(&self) -> Lowered<'a> {
        let (condition, dims) = (self.dims(self.x[0])?, self.dims(self.x[1])?);
        self.require_same(&dims, &self.dims(self.x[2])?)?;
        self.require_same(&dims[..condition.len().min(dims.len())], &condition)?;
        self.reuse()
    }

    pub(super) fn matmul(&self) -> Lowered<'a> {
        let is_set = |names: [&str; 2]| names.iter().any(|name| self.attribute(name) == Some(true));
        let (left, right) = (self.dims(self.x[0])?, self.dims(self.x[1])?);
        let batches = [0..left.len() - 2, 0..right.len() - 2];
        let columns = left[batches[0].end + usize::from(!is_set(["transpose_a", "adj_x"]))];
        let rows = right[batches[1].end + usize::from(is_set(["transpose_b", "adj_y"]))];
        self.require_same(&[columns], &[rows])?;
        if self.name == "BatchMatMul" {
            self.require_same(&left[batches[0].clone()], &right[batches[1].clone()])?;
        }
        self.reuse_on(&self.stretched(&batches)?, &[])
    }

    /// Axes with one letter are equal, and those of `...` broadcast.
    pub(super) fn einsum(&self) -> Lowered<'a> {
        let equation = self.attribute::<Name>("equation").unwrap_or_default().replace(' ', "");
        let terms = equation.split("->").next().unwrap_or_default().split(',');
        let (mut letters, mut batches) = (FxHashMap::default(), Vec::new());
        for (term, &x) in terms.zip(&self.x) {
            let (dims, (before, after)) =
                (self.dims(x)?, term.split_once("...").unwrap_or((term, "")));
            let labelled =
                before.chars().zip(&dims).chain(after.chars().rev().zip(dims.iter().rev()));
            for (letter, &size) in labelled {
                self.require_same(&[*letters.entry(letter).or_insert(size)], &[size])?;
            }
            batches.push(before.chars().count()..dims.len() - after.chars().count());
        }
        self.reuse_on(&self.stretched(&batches)?, &[])
    }
}
