//! LSTMs on floats, whose weights may be integers.

use super::super::prelude::*;
use super::{Pass, activate, both_ways, integer_lstm, weigh};
use crate::raise::integer::hybrid;

pub(super) const INPUT: usize = 0;
pub(super) const FORGET: usize = 1;
pub(super) const CELL: usize = 2;
pub(super) const OUTPUT: usize = 3;

/// Where an LSTM's operands are. Those for each gate are in the order of the constants above.
pub(super) struct Places {
    /// The first of the 17 weights and biases.
    first: usize,
    /// The output of the last step; the cell follows it.
    pub state: usize,
    norms: Option<usize>,
    extra_weights: Option<usize>,
}

const ONE_WAY: Places = Places { first: 1, state: 18, norms: Some(20), extra_weights: None };

impl Places {
    pub fn weights(&self, gate: usize) -> usize {
        self.first + gate
    }

    pub fn recurrent(&self, gate: usize) -> usize {
        self.first + 4 + gate
    }

    /// The weights with which a gate looks at the cell, if it does.
    pub fn peephole(&self, n: &Node, gate: usize) -> Option<usize> {
        Some(self.first + 8 + gate.min(2)).filter(|&place| gate != CELL && n.has(place))
    }

    pub fn bias(&self, gate: usize) -> usize {
        self.first + 11 + gate
    }

    /// The projection's weights; its bias follows them.
    pub fn projection(&self, n: &Node) -> Option<usize> {
        Some(self.first + 15).filter(|&place| n.has(place))
    }

    pub fn norm(&self, n: &Node, gate: usize) -> Option<usize> {
        self.norms.map(|first| first + gate).filter(|&place| n.has(place))
    }

    /// The gates that have weights. Without them, the input gate is what the forget gate leaves.
    pub fn gates(&self, n: &Node) -> std::ops::Range<usize> {
        if n.has(self.weights(INPUT)) { INPUT..4 } else { FORGET..4 }
    }
}

pub(super) fn single<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    match n.attr("kernel_type")? {
        ops::LstmKernel::Basic => basic(n),
        ops::LstmKernel::Full => {
            Ok(vec![layer(n, &Pass::single(n), &ONE_WAY)?.take(n.b.int(0), 0)])
        }
    }
}

pub(super) fn sequence<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let pass = Pass::forward(n)?;
    Ok(pass.arrange(layer(n, &pass, &ONE_WAY)?))
}

pub(super) fn bidirectional<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    both_ways(n, 39, 41, |pass, way| {
        let extra_weights = Some(40 + 4 * way);
        layer(
            n,
            pass,
            &Places { first: 1 + 17 * way, state: 35 + 2 * way, norms: None, extra_weights },
        )
    })
}

fn layer<'b>(n: &Node<'b>, pass: &Pass<'b>, places: &Places) -> Result<Term<'b>> {
    let batch = pass.input.length(1);
    let as_rows = |place| match n.x(place) {
        state if state.ty().shape().rank() == Some(2) => state,
        state => state.reshape(stack([batch, n.b.int(-1)], 0)),
    };
    let state = [as_rows(places.state), as_rows(places.state + 1)];
    let (outputs, state) = match n.is_quantized(0) {
        true => integer_lstm::run(n, pass, places, &state)?,
        false => {
            let driven = places
                .gates(n)
                .map(|gate| drive(n, pass, places, gate))
                .collect::<Result<Vec<_>>>()?;
            pass.scan(&driven, &state, |driven, state| step(n, places, driven, state))?
        }
    };
    n.store(places.state, state[0])?;
    n.store(places.state + 1, state[1])?;
    Ok(outputs)
}

/// What the inputs add to a gate at every step.
fn drive<'b>(n: &Node<'b>, pass: &Pass<'b>, places: &Places, gate: usize) -> Result<Term<'b>> {
    let mut sum = weigh(n, pass.input, places.weights(gate))?;
    if places.norm(n, gate).is_none() {
        sum = sum + n.x(places.bias(gate));
    }
    match pass.extra.zip(places.extra_weights) {
        Some((extra, first)) => Ok(sum + weigh(n, extra, first + gate)?),
        None => Ok(sum),
    }
}

/// The floats of a vector of weights.
fn vector<'b>(n: &Node<'b>, place: usize) -> Result<Term<'b>> {
    match n.is_quantized(place) {
        true => Ok(hybrid::weights(n.x(place)).cast(DType::F32).times(n.affine(place)?.scale)),
        false => Ok(n.x(place)),
    }
}

fn clip<'b>(n: &Node<'b>, x: Term<'b>, option: &str) -> Result<Term<'b>> {
    let limit: f32 = n.attr(option)?;
    Ok(if limit > 0.0 { x.clamp((-limit, limit)) } else { x })
}

fn step<'b>(
    n: &Node<'b>,
    places: &Places,
    driven: &[Term<'b>],
    state: &[Term<'b>],
) -> Result<Vec<Term<'b>>> {
    let (gates, output, cell) = (places.gates(n), state[0], state[1]);
    let gate = |gate: usize, cell: Term<'b>| -> Result<Term<'b>> {
        let recurrent = places.recurrent(gate);
        let mut sum = driven[gate - gates.start]
            + match n.rank(recurrent)? {
                1 => output * vector(n, recurrent)?,
                _ => weigh(n, output, recurrent)?,
            };
        if let Some(peephole) = places.peephole(n, gate) {
            sum = sum + cell * vector(n, peephole)?;
        }
        if let Some(norm) = places.norm(n, gate) {
            let centred = sum - sum.along("Mean", &[1], true);
            let spread = centred.square().along("Mean", &[1], true).plus(1e-8);
            sum = centred * spread.rsqrt() * n.x(norm) + n.x(places.bias(gate));
        }
        Ok(if gate == CELL { activate(n, sum) } else { sum.tf("Sigmoid", &[]) })
    };
    let forget = gate(FORGET, cell)?;
    let input = if gates.contains(&INPUT) { gate(INPUT, cell)? } else { 1 - forget };
    let cell = clip(n, forget * cell + input * gate(CELL, cell)?, "cell_clip")?;
    let hidden = gate(OUTPUT, cell)? * activate(n, cell);
    let Some(projection) = places.projection(n) else { return Ok(vec![hidden, cell]) };
    let projected = weigh(n, hidden, projection)?;
    let projected = n.optional(projection + 1).map_or(projected, |bias| projected + bias);
    Ok(vec![clip(n, projected, "proj_clip")?, cell])
}

/// The operands are the input, the last output, one matrix for all gates, a bias and the cell.
/// The results are the output, the cell, and the product's input and result.
fn basic<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let joined = join(&[n.x(0), n.x(1)], -1);
    let split = |sums: Term<'b>| {
        let gates = sums.reshape(stack([sums.length(0), n.b.int(4), n.b.int(-1)], 0));
        [0, 1, 2, 3].map(|gate| gates.take(n.b.int(gate), 1))
    };
    let (output, cell, sums) = if n.is_quantized(0) {
        let factor = Factor::new(f64::from(n.affine(3)?.scale) * 4096.0);
        let sums = (joined.cast(DType::I32) - 128).times_rows_of(n.centred(2)?) + n.x(3);
        let sums = integer_lstm::saturate(rescale(sums, &[factor], Rounding::Twice));
        let (output, cell) = integer_lstm::basic(split(sums), n.x(4))?;
        (output, cell, sums.cast(DType::I16))
    } else {
        let sums = weigh(n, joined, 2)? + n.x(3);
        let [input, new, forget, output] = split(sums);
        let cell =
            input.tf("Sigmoid", &[]) * new.tf("Tanh", &[]) + forget.tf("Sigmoid", &[]) * n.x(4);
        (output.tf("Sigmoid", &[]) * cell.tf("Tanh", &[]), cell, sums)
    };
    for (place, value) in [(1, output), (4, cell)] {
        if n.operand(place).is_some_and(|operand| n.raiser.is_state(operand)) {
            n.store(place, value)?;
        }
    }
    Ok(vec![output, cell, joined, sums])
}
