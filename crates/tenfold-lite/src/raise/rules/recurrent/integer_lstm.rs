//! LSTMs on integers. Gates have 12 bits of fraction before their activation and 15 after it, and
//! the cell's scale is a power of two.

use super::super::prelude::*;
use super::super::reductions::inverse_root;
use super::Pass;
use super::lstm::{CELL, FORGET, INPUT, OUTPUT, Places};
use crate::file::INTERMEDIATES;
use crate::raise::integer::{rescale_by, tables};

const RANGE: (i32, i32) = (i16::MIN as i32, i16::MAX as i32);
const GATE_SCALE: f32 = 1.0 / 4096.0;

/// `x` within 16 bits.
pub(super) fn saturate(x: Term) -> Term {
    x.clamp(RANGE).to(DType::I32)
}

fn scaled(x: Term, factor: f32) -> Term {
    rescale(x, &[Factor::new(factor)], Rounding::Twice)
}

fn halved(x: Term, bits: u32) -> Term {
    x.divide_rounding(x.like(1 << bits))
}

fn logistic(x: Term) -> Result<Term> {
    Ok(tables::lookup(x, RANGE, DType::I16, integer::logistic)?.cast(DType::I32))
}

fn tanh(x: Term, fraction_bits: u32) -> Result<Term> {
    Ok(tables::lookup(x, RANGE, DType::I16, |x| integer::tanh(x, fraction_bits))?.cast(DType::I32))
}

struct Cell<'a, 'b> {
    n: &'a Node<'b>,
    places: &'a Places,
    /// The types of the four gates before their normalisation, and of the output before its projection.
    inner: Vec<Type>,
    /// The bits of fraction in the cell.
    bits: u32,
    output: Affine,
}

pub(super) fn run<'b>(
    n: &Node<'b>,
    pass: &Pass<'b>,
    places: &Places,
    state: &[Term<'b>],
) -> Result<(Term<'b>, Vec<Term<'b>>)> {
    let records: List<Attributes> =
        n.source().attributes(n.op).value(INTERMEDIATES).unwrap_or_default();
    let inner: Vec<Type> = records.iter().filter_map(|record| record.value("type")).collect();
    ensure!(inner.len() == 5, "needs 5 intermediate tensors on integers, but has {}", inner.len());
    let bits = -n.affine(places.state + 1)?.scale.log2().round();
    ensure!(
        (9.0..=15.0).contains(&bits),
        "needs a cell with 9 to 15 bits of fraction, but has {bits}"
    );
    let cell = Cell { n, places, inner, bits: bits as u32, output: n.affine(places.state)? };
    let driven =
        places.gates(n).map(|gate| cell.drive(pass.input, gate)).collect::<Result<Vec<_>>>()?;
    pass.scan(&driven, state, |driven, state| {
        cell.step(driven, state[0], state[1].cast(DType::I32))
    })
}

impl<'b> Cell<'_, 'b> {
    fn gate_scale(&self, gate: usize) -> Result<f32> {
        match self.places.norm(self.n, gate) {
            Some(_) => Ok(Affine::of(&self.inner[gate])?.scale),
            None => Ok(GATE_SCALE),
        }
    }

    /// The product of `x` with the weights at `place`, plus a bias, in steps of `scale`.
    fn weigh(
        &self,
        (x, from): (Term<'b>, Affine),
        place: usize,
        bias: Option<Term<'b>>,
        scale: f32,
    ) -> Result<Term<'b>> {
        let sums = from.centre(x).times_rows_of(self.n.x(place).cast(DType::I32));
        Ok(scaled(
            bias.map_or(sums, |bias| sums + bias),
            self.n.affine(place)?.scale * from.scale / scale,
        ))
    }

    fn drive(&self, input: Term<'b>, gate: usize) -> Result<Term<'b>> {
        let (n, places) = (self.n, self.places);
        let bias = n.optional(places.bias(gate)).filter(|_| places.norm(n, gate).is_none());
        let rows = (input.rows(input.length(2)), n.affine(0)?);
        Ok(saturate(self.weigh(rows, places.weights(gate), bias, self.gate_scale(gate)?)?)
            .rows_like(input))
    }

    fn gate(
        &self,
        gate: usize,
        driven: &[Term<'b>],
        output: Term<'b>,
        cell: Term<'b>,
    ) -> Result<Term<'b>> {
        let (n, places, scale) = (self.n, self.places, self.gate_scale(gate)?);
        let add = |sum: Term<'b>, more: Term<'b>| saturate(sum.cast(DType::I64) + more);
        let recurrent = self.weigh((output, self.output), places.recurrent(gate), None, scale)?;
        let mut sum = add(driven[gate - places.gates(n).start], recurrent);
        if let Some(peephole) = places.peephole(n, gate) {
            let factor = 0.5_f32.powi(self.bits as i32) * n.affine(peephole)?.scale / scale;
            sum = add(sum, scaled(cell * n.x(peephole).cast(DType::I32), factor));
        }
        if let Some(norm) = places.norm(n, gate) {
            sum = self.normalise(sum.cast(DType::I64), norm, n.x(places.bias(gate)))?;
        }
        if gate == CELL { tanh(sum, 12) } else { logistic(sum) }
    }

    /// The mean and the normalised values have ten more bits than `x`.
    fn normalise(&self, x: Term<'b>, norm: usize, bias: Term<'b>) -> Result<Term<'b>> {
        const FINE: i32 = 1 << 10;
        let (count, scale) = (x.length(1).cast(DType::I64), self.n.affine(norm)?.scale);
        let mean = x.along("Sum", &[1], true) * FINE / count;
        let variance = (x.square().along("Sum", &[1], true) * (FINE * FINE / count)
            - mean.square())
            / (FINE * FINE);
        let variance =
            variance.lt(x.like(1)).select(x.like(((10000.0 * scale) as i32).max(1)), variance);
        let (multiplier, exponent) = inverse_root(variance);
        let unit = rescale_by(x * FINE - mean, multiplier, exponent);
        let weighed = unit * self.n.x(norm).cast(DType::I64) + bias.cast(DType::I64);
        Ok(saturate(scaled(halved(weighed, 10), scale / GATE_SCALE)))
    }

    fn step(&self, driven: &[Term<'b>], output: Term<'b>, cell: Term<'b>) -> Result<Vec<Term<'b>>> {
        let (n, gate) = (self.n, |gate, cell| self.gate(gate, driven, output, cell));
        let forget = gate(FORGET, cell)?;
        let input = if self.places.gates(n).contains(&INPUT) {
            gate(INPUT, cell)?
        } else {
            RANGE.1 - forget
        };
        let mut cell =
            saturate(halved(forget * cell, 15) + halved(input * gate(CELL, cell)?, 30 - self.bits));
        let limit = (n.attr::<f32>("cell_clip")? / n.affine(self.places.state + 1)?.scale) as i16;
        if limit > 0 {
            cell = cell.clamp((-i32::from(limit), limit.into()));
        }
        let mut inner = Affine {
            range: self.output.range,
            dtype: self.output.dtype,
            ..Affine::of(&self.inner[4])?
        };
        // LiteRT saturates what it projects as if the zero point had the other sign.
        if self.places.projection(n).is_some() {
            inner.zero = -inner.zero;
        }
        let product = gate(OUTPUT, cell)? * tanh(cell, self.bits)?;
        let mut output = inner.store(scaled(product, 0.5_f32.powi(30) / inner.scale));
        if let Some(projection) = self.places.projection(n) {
            let steps = self.weigh(
                (output, inner),
                projection,
                n.optional(projection + 1),
                self.output.scale,
            )?;
            output = self.output.store(steps);
            let limit = (n.attr::<f32>("proj_clip")? / self.output.scale) as i8;
            if limit > 0 {
                output = output.clamp((-i32::from(limit), limit.into()));
            }
        }
        Ok(vec![output, cell.cast(DType::I16)])
    }
}

/// The output and cell of the basic kernel, whose cell has 11 bits of fraction.
pub(super) fn basic<'b>(
    [input, new, forget, output]: [Term<'b>; 4],
    cell: Term<'b>,
) -> Result<(Term<'b>, Term<'b>)> {
    let times = |a: Term<'b>, b: Term<'b>| (a * b + (1 << 14)).shift_right(a.like(15));
    let added = halved(times(logistic(input)?, tanh(new, 12)?), 4);
    let cell = saturate(added + times(logistic(forget)?, cell.cast(DType::I32)));
    let output = halved(times(logistic(output)?, tanh(saturate(cell * 2), 12)?), 8);
    Ok(((output + 128).clamp((0, 255)).cast(DType::U8), cell.cast(DType::I16)))
}
