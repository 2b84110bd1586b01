//! Matches the arithmetic that ends in a quantized tensor, backwards from its last conversion.

use tenfold_integer::{
    Centred, Elementwise, Factor, Kind, Narrowing, Plane, Quantize, Rescale, Scaling,
};
use tenfold_kernels::Activation;
use tenfold_kernels::vector::BinaryOp;
use tenfold_tensor::DType;

use super::chain::{Chain, common_period};
use super::{IntegerOp, dtype_of, short_kind};
use crate::graph::{Graph, NodeOp, ScalarOp};
use crate::view::View;

/// How far back a match looks through sums, products and copies.
const DEEPEST: usize = 6;
/// A smaller sum would take many calls to repay the search for its plane.
const FEWEST_FOR_PLANE: usize = 1 << 12;
/// Changes nothing, and has room for 30 bits.
const UNCHANGED: Scaling = Scaling { multiplier: 1 << 30, offsets: [0; 2], shift: 30 };

impl Graph {
    /// As [`Graph::convert`], with a kernel for the arithmetic before it if that ends a quantized op.
    pub fn narrow(&mut self, view: &View, dtype: DType) -> Option<View> {
        match self.narrowed_node(view, dtype) {
            Some(narrowed) => Some(self.laid_out_as(view, &narrowed)),
            None => self.convert(view, dtype),
        }
    }

    fn narrowed_node(&mut self, view: &View, dtype: DType) -> Option<View> {
        let (kind, mut chain) = (short_kind(dtype)?, Chain::ending_in(self, view));
        matches!(chain.dtype(), DType::I32 | DType::I64).then_some(())?;
        let (high, low) = (chain.uniform(BinaryOp::Min)?, chain.uniform(BinaryOp::Max)?);
        (kind.holds(low) && kind.holds(high)).then_some(())?;
        let zero = chain.uniform(BinaryOp::Add).unwrap_or(0);
        let narrowing = Narrowing { kind, zero, low, high };
        if let Some((operands, quantize)) = self.quantization(chain.clone(), narrowing) {
            return self.map(ScalarOp::Integer(Elementwise::Quantize(quantize)), &operands, dtype);
        }
        let (scalings, scaled) = (chain.scalings(), chain.at.clone());
        if let Some((sums, each)) =
            scalings.as_ref().and_then(|scalings| with_bias(chain, scalings))
            && let Some(finished) = self.finished(&sums, &each, narrowing, DEEPEST)
        {
            return Some(finished);
        }
        let [scaling] = *scalings.as_deref().unwrap_or(&[UNCHANGED]) else { return None };
        let result = self.rescaled(&scaled, scaling, narrowing, DEEPEST)?;
        Some(self.tabulated(&result).unwrap_or(result))
    }

    /// The primitive that rounds floats to 32 bits as `chain` does and narrows them, and its
    /// operands: the floats, and any zero points that are computed.
    fn quantization(
        &self,
        mut chain: Chain,
        narrowing: Narrowing,
    ) -> Option<(Vec<View>, Quantize)> {
        /// Within this, adding a zero point cannot wrap.
        const FAR: f32 = (1 << 30) as f32;
        (chain.dtype() == DType::I32).then_some(())?;
        let mut zeros = None;
        if let Some((ScalarOp::Binary(BinaryOp::Add), [steps, each])) = chain.peek() {
            self.range(each)?.iter().all(|&end| Kind::I16.holds(end)).then_some(())?;
            (chain, zeros) = (chain.branch(steps), Some(each.clone()));
        }
        chain.conversion(|from| from == DType::F32)?;
        let mut unrounded = chain.clone();
        let half = unrounded.rounding().and_then(|[x, below, above]| {
            let half = self.uniform(above).filter(|half| (0.0..=0.5).contains(half))?;
            (x.same_walk(&unrounded.at) && self.uniform(below)? == -half).then_some(half as f32)
        });
        let chain = if half.is_some() { unrounded } else { chain };
        let source = match chain.peek() {
            Some((ScalarOp::Activation(Activation::Clamp { min, max }), [x]))
                if [min, max] == [-FAR, FAR] =>
            {
                x
            }
            _ if narrowing.zero == 0 && zeros.is_none() => &chain.at,
            _ => return None,
        };
        let quantize = Quantize::new(half.unwrap_or(0.0), zeros.is_some(), narrowing)?;
        let source =
            zeros.as_ref().map_or(Some(source.clone()), |zeros| source.reshape(&zeros.dims()))?;
        Some(([source].into_iter().chain(zeros).collect(), quantize))
    }

    /// `sums` with this finish, if they are a product's that has none. `each` repeats along them.
    fn finished(
        &mut self,
        sums: &View,
        each: &[(i64, Scaling)],
        narrowing: Narrowing,
        depth: usize,
    ) -> Option<View> {
        // A product is not computed again for a small part of it.
        let node = self.recent(sums).filter(|node| 2 * sums.len() > node.len)?.clone();
        keeps_period(sums, each.len()).then_some(())?;
        let finished = match (node.op, &node.inputs[..]) {
            (NodeOp::Assemble(_), [copied]) => {
                let finished = self.finished(copied, each, narrowing, depth.checked_sub(1)?)?;
                self.copy(&finished)
            }
            (NodeOp::Integer(op), inputs) => {
                let IntegerOp::Product(mut product) = *op else { return None };
                let fits = product.geometry.output_channels.is_multiple_of(each.len());
                (fits && product.finish.replace((each.to_vec(), narrowing)).is_none())
                    .then_some(())?;
                self.add_integer(
                    IntegerOp::Product(product),
                    inputs.to_vec(),
                    narrowing.kind,
                    &[node.len],
                )
            }
            _ => return None,
        };
        Some(View { node: finished.node, ..sums.clone() })
    }

    /// `x` scaled and narrowed by one primitive, whose operands are as far back as can be.
    fn rescaled(
        &mut self,
        x: &View,
        scaling: Scaling,
        narrowing: Narrowing,
        depth: usize,
    ) -> Option<View> {
        const PLAIN: Centred = Centred { kind: Kind::I32, zero: 0 };
        let range = self.range(x)?;
        let x = self.in_32_bits(x, depth)?;
        let primitive = |graph: &mut Graph, form, operands: &[View]| {
            let rescale = Rescale::new(form, range, scaling, narrowing)?;
            let op = ScalarOp::Integer(Elementwise::Rescale(rescale));
            let plane = (form.0 == PLAIN && operands.len() == 1).then(|| graph.plane(&x, rescale));
            plane.flatten().or_else(|| graph.map(op, operands, dtype_of(narrowing.kind)))
        };
        let mut chain = Chain::ending_in(self, &x);
        let number = chain.uniform(BinaryOp::Mul);
        let (factor, inner) = (Factor::Number(number.unwrap_or(1) as i32), chain.at.clone());
        let sides = match chain.peek() {
            Some((ScalarOp::Binary(BinaryOp::Mul), [a, b])) => Some([a.clone(), b.clone()]),
            _ => None,
        };
        if let Some((stored, form)) = self.stored(&inner) {
            let all = primitive(self, (form, factor), &[stored])?;
            return Some(self.laid_out_as(&x, &all));
        }
        if let Some(sides) = sides.filter(|_| number.is_none()) {
            let [(a, left), (b, right)] =
                sides.map(|side| self.stored(&side).unwrap_or((side, PLAIN)));
            let all = primitive(self, (left, Factor::Operand(right)), &[a, b])?;
            return Some(self.laid_out_as(&x, &all));
        }
        primitive(self, (PLAIN, Factor::Number(1)), std::slice::from_ref(&x))
    }

    /// The same integers as `view`, if they fit 32 bits, with as little as can be computed in 64.
    fn in_32_bits(&mut self, view: &View, depth: usize) -> Option<View> {
        if self.dtype(view) == DType::I32 {
            return Some(view.clone());
        }
        self.range(view).filter(|range| range.iter().all(|&end| Kind::I32.holds(end)))?;
        match self.node_in_32_bits(view, depth) {
            Some(narrow) => Some(self.laid_out_as(view, &narrow)),
            None => self.convert(view, DType::I32),
        }
    }

    fn node_in_32_bits(&mut self, view: &View, depth: usize) -> Option<View> {
        if let NodeOp::Constant(tensor) = &self.node(view).op {
            return Some(self.constant(tensor.cast(DType::I32).ok()?));
        }
        let (mut chain, depth) = (Chain::ending_in(self, view), depth.checked_sub(1)?);
        let last = chain.peek().map(|(op, inputs)| (op, inputs.to_vec()))?;
        if let Some(&[scaling]) = chain.scalings().as_deref() {
            let scaled = chain.at;
            return self.rescaled(&scaled, scaling, Narrowing::to(Kind::I32), depth);
        }
        match (last.0, &last.1[..]) {
            (ScalarOp::Convert, [source]) => self.in_32_bits(source, depth),
            (ScalarOp::Select, [test, a, b]) => {
                let operands =
                    [test.clone(), self.in_32_bits(a, depth)?, self.in_32_bits(b, depth)?];
                self.map(ScalarOp::Select, &operands, DType::I32)
            }
            (op @ ScalarOp::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), [a, b]) => {
                let left = self.in_32_bits(a, depth)?;
                let right = if a == b { left.clone() } else { self.in_32_bits(b, depth)? };
                self.map(op, &[left, right], DType::I32)
            }
            _ => None,
        }
    }

    /// `result` of `sum` as one primitive, if that is a sum or difference of rescaled bytes.
    fn plane(&mut self, sum: &View, result: Rescale) -> Option<View> {
        let is_worth_it = sum.len() >= FEWEST_FOR_PLANE;
        let (op, terms) = Chain::ending_in(self, sum).peek().filter(|_| is_worth_it)?;
        let (sign, [a, b]) = match (op, terms) {
            (ScalarOp::Binary(BinaryOp::Add), [a, b]) => (1, [a, b]),
            (ScalarOp::Binary(BinaryOp::Sub), [a, b]) => (-1, [a, b]),
            _ => return None,
        };
        let side = |term: &View| match Chain::ending_in(self, term).peek()? {
            (ScalarOp::Integer(Elementwise::Rescale(by)), [bytes]) => {
                Some((by, term.clone(), bytes.clone()))
            }
            _ => None,
        };
        let sides = [side(a)?, side(b)?];
        let plane = Plane::fit([sides[0].0, sides[1].0], sign, result)?;
        let operands = sides.map(|(_, term, bytes)| self.laid_out_as(&term, &bytes));
        let all = self.map(
            ScalarOp::Integer(Elementwise::Plane(plane)),
            &operands,
            dtype_of(result.to()),
        )?;
        Some(self.laid_out_as(sum, &all))
    }
}

/// The sums before a bias and a widening, if there are any, and that bias with each scaling.
fn with_bias(mut chain: Chain, scalings: &[Scaling]) -> Option<(View, Vec<(i64, Scaling)>)> {
    chain.conversion(|from| from == DType::I32);
    let bias = chain.periodic(ScalarOp::Binary(BinaryOp::Add)).unwrap_or(vec![0]);
    let period = common_period(&[bias.len(), scalings.len()])?;
    let each = bias.into_iter().cycle().zip(scalings.iter().copied().cycle());
    Some((chain.at, each.take(period).collect()))
}

/// Whether each position of `view`, and its place in the node, are equal modulo `period`.
fn keeps_period(view: &View, period: usize) -> bool {
    let axes = view.merged();
    let Some((row, outer)) = axes.split_last().filter(|_| period > 1) else { return true };
    let steps = outer.iter().map(|axis| axis.stride).chain([view.offset, row.size]);
    row.stride == 1 && { steps }.all(|step| step.is_multiple_of(period))
}
