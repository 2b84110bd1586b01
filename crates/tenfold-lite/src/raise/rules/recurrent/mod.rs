//! Recurrent layers. What depends on the input alone is computed for all steps at once, and only
//! the rest is in a loop.

mod integer_lstm;
mod lstm;

use tenfold_ir::{NewOp, Shape, Value};
use tenfold_tf::ops::{WhileRegion, Yield};

use super::prelude::*;
use crate::raise::formulas::finish_all;
use crate::raise::integer::hybrid;

pub(super) const RULES: Rules = &[
    ("rnn", One(|n| Ok(rnn(n, &Pass::single(n), 1, None)?.take(n.b.int(0), 0)))),
    (
        "unidirectional_sequence_rnn",
        One(|n| {
            let pass = Pass::forward(n)?;
            Ok(pass.arrange(rnn(n, &pass, 1, None)?))
        }),
    ),
    (
        "bidirectional_sequence_rnn",
        Many(|n| {
            both_ways(n, 9, 10, |pass, way| {
                rnn(n, pass, 1 + 4 * way, n.has(10).then_some(10 + way))
            })
        }),
    ),
    ("lstm", Many(lstm::single)),
    ("unidirectional_sequence_lstm", One(lstm::sequence)),
    ("bidirectional_sequence_lstm", Many(lstm::bidirectional)),
    ("svdf", One(svdf)),
];

/// One run over a sequence.
struct Pass<'b> {
    /// Time, batch, features.
    input: Term<'b>,
    /// A second input, which has weights of its own.
    extra: Option<Term<'b>>,
    is_time_major: bool,
    is_reversed: bool,
}

impl<'b> Pass<'b> {
    fn single(n: &Node<'b>) -> Pass<'b> {
        Pass { input: n.x(0).expand_dims(0), extra: None, is_time_major: true, is_reversed: false }
    }

    fn forward(n: &Node<'b>) -> Result<Pass<'b>> {
        let pass = Pass {
            input: n.x(0),
            extra: None,
            is_time_major: n.attr("time_major")?,
            is_reversed: false,
        };
        Ok(Pass { input: pass.arrange(pass.input), ..pass })
    }

    /// From the op's order of axes to time first, or back.
    fn arrange(&self, sequence: Term<'b>) -> Term<'b> {
        if self.is_time_major { sequence } else { sequence.transposed(&[1, 0, 2]) }
    }

    /// Runs `step` on each step's slice of `sequences` and the state, and gives the first part of
    /// the state after every step, and all of it after the last.
    fn scan(
        &self,
        sequences: &[Term<'b>],
        state: &[Term<'b>],
        step: impl Fn(&[Term<'b>], &[Term<'b>]) -> Result<Vec<Term<'b>>>,
    ) -> Result<(Term<'b>, Vec<Term<'b>>)> {
        let (b, count) = (self.input.builder(), self.input.length(0));
        let at = |time: Term<'b>| {
            Vec::from_iter(sequences.iter().map(|sequence| sequence.take(time, 0)))
        };
        if self.input.ty().shape().dim(0) == 1 {
            let state = step(&at(b.int(0)), state)?;
            return Ok((state[0].expand_dims(0), state));
        }
        let (sizes, element) =
            (state[0].shape(), attributes!(element_dtype = state[0].ty().element().clone()));
        let list = sizes.tf_with("TensorListReserve", &[count], element.clone());
        let first = finish_all([&[b.int(0), list], state].concat())?;
        let types: Vec<Type> = b.module().types(&first);
        let terms = |values: &[Value]| Vec::from_iter(values.iter().map(|value| b.term(value)));
        let test =
            b.region::<Yield>(&types, |carried| finish_all(vec![b.term(carried[0]).lt(count)]))?;
        let body = b.region::<Yield>(&types, |carried| {
            let carried = terms(carried);
            let time = if self.is_reversed { count - 1 - carried[0] } else { carried[0] };
            let next = step(&at(time), &carried[2..])?;
            let list = carried[1].tf("TensorListSetItem", &[time, next[0]]);
            finish_all([vec![carried[0] + 1, list], next].concat())
        })?;
        let repeat = NewOp::new::<WhileRegion>(&first).attribute("is_stateless", true);
        let last =
            terms(&b.build(NewOp { declared: types.into(), ..repeat.region(test).region(body) })?);
        let outputs = last[1].tf_with("TensorListStack", &[sizes], element);
        Ok((outputs.ensure_shape(&Shape::of_rank(3)), last[2..].to_vec()))
    }
}

/// Runs `layer` forwards (0) and backwards (1). Without the weights at `extra_weights`, the
/// operand at `extra` is the input of the backward pass.
fn both_ways<'b>(
    n: &Node<'b>,
    extra: usize,
    extra_weights: usize,
    layer: impl Fn(&Pass<'b>, usize) -> Result<Term<'b>>,
) -> Result<Vec<Term<'b>>> {
    let mut forward = Pass::forward(n)?;
    let second = n.optional(extra).map(|extra| forward.arrange(extra));
    forward.extra = second.filter(|_| n.has(extra_weights));
    let input = second.filter(|_| !n.has(extra_weights)).unwrap_or(forward.input);
    let backward = Pass { input, is_reversed: true, ..forward };
    let outputs =
        vec![forward.arrange(layer(&forward, 0)?), backward.arrange(layer(&backward, 1)?)];
    Ok(if n.attr("merge_outputs")? { vec![join(&outputs, 2)] } else { outputs })
}

/// The floats `x` times the rows of the weights at `place`, which may be integers.
fn weigh<'b>(n: &Node<'b>, x: Term<'b>, place: usize) -> Result<Term<'b>> {
    let (weights, is_matrix) = (n.x(place), x.ty().shape().rank() == Some(2));
    let rows = if is_matrix { x } else { x.rows(x.length(-1)) };
    let product = if hybrid::is_hybrid(&x.ty(), &n.ty(place)) {
        let (steps, scale) = hybrid::quantize(rows, &[1], n.attr("asymmetric_quantize_inputs")?);
        hybrid::dequantize(
            steps.times_rows_of(hybrid::weights(weights).cast(DType::I32)),
            scale,
            &n.ty(place),
        )?
    } else {
        rows.times_rows_of(weights)
    };
    Ok(if is_matrix { product } else { product.rows_like(x) })
}

/// In recurrent layers, every activation applies.
fn activate<'b>(n: &Node<'b>, x: Term<'b>) -> Term<'b> {
    match n.activation() {
        Activation::Tanh => x.tf("Tanh", &[]),
        Activation::SignBit => x.is_negative().cast(DType::F32),
        other => clamp_for(other, x),
    }
}

/// The operands from `first` on are the weights, the recurrent weights, the bias and the state.
fn rnn<'b>(
    n: &Node<'b>,
    pass: &Pass<'b>,
    first: usize,
    extra_weights: Option<usize>,
) -> Result<Term<'b>> {
    let mut driven = weigh(n, pass.input, first)? + n.x(first + 2);
    if let Some((extra, weights)) = pass.extra.zip(extra_weights) {
        driven = driven + weigh(n, extra, weights)?;
    }
    let step = |driven: &[Term<'b>], state: &[Term<'b>]| {
        Ok(vec![activate(n, driven[0] + weigh(n, state[0], first + 1)?)])
    };
    let (outputs, state) = pass.scan(&[driven], &[n.x(first + 3)], step)?;
    n.store(first + 3, state[0])?;
    Ok(outputs)
}

/// Each filter remembers its last few responses, and weighs them over time.
fn svdf<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let (x, over_time, is_integer) = (n.x(0), n.x(2), n.is_quantized(0));
    let responses = if is_integer {
        let to = n.affine(4)?;
        let factor = Factor::new(n.affine(0)?.scale * n.affine(1)?.scale / to.scale);
        let sums = n.centred(0)?.times_rows_of(n.x(1).cast(DType::I32));
        requantize(sums, &[factor], Rounding::Twice, Affine { zero: 0, ..to })
    } else {
        weigh(n, x, 1)?
    };
    let memory = n.x(4).reshape(stack([x.length(0), over_time.length(0), over_time.length(1)], 0));
    let memory = join(&[memory.columns(1, 0), responses.expand_dims(2)], 2);
    n.store(4, memory)?;
    let terms = match (is_integer, n.is_quantized(2)) {
        (true, _) => memory.cast(DType::I32) * over_time.cast(DType::I32),
        (_, true) => memory * hybrid::weights(over_time).cast(DType::F32).times(n.affine(2)?.scale),
        _ => memory * over_time,
    };
    let units = stack([x.length(0), n.b.int(-1), n.b.int(n.attr("rank")?)], 0);
    let sums = terms.along("Sum", &[2], false).reshape(units).along("Sum", &[2], false);
    let sums = n.optional(3).map_or(sums, |bias| sums + bias);
    if !is_integer {
        return Ok(activate(n, sums));
    }
    let to = Affine::of(&n.out(0))?;
    Ok(requantize(
        sums,
        &[Factor::new(n.affine(4)?.scale * n.affine(2)?.scale / to.scale)],
        Rounding::Twice,
        to,
    ))
}
