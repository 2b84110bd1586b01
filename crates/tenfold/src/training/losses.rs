//! The losses, as `tf` ops on a model's output.

use tenfold_ir::{DType, Module, Op, Result, Shape, Type, Value, bail, ensure};
use tenfold_tf::term::{Term, Terms};

use super::{Loss, Training};

/// Keras keeps probabilities this far from 0 and 1.
const EPSILON: f64 = 1e-7;
const SOFTMAX: &str = "tf.Softmax";
const SIGMOID: &str = "tf.Sigmoid";

/// The type that losses and steps are computed in, for floats of this type.
pub(super) fn computed_in(ty: &Type) -> DType {
    if ty.dtype() == Some(DType::F64) { DType::F64 } else { DType::F32 }
}

/// The type of the labels for an output of this type.
pub(super) fn label_type(loss: &Loss, output: &Type) -> Result<Type> {
    let rank = output.shape().rank();
    ensure!(rank != Some(0), "the output is a scalar, so it has no examples to compare");
    if matches!(loss, Loss::SparseCategoricalCrossentropy | Loss::CategoricalCrossentropy) {
        let last = output.shape().dims().and_then(|dims| dims.last()?.get());
        ensure!(
            rank != Some(1) && last != Some(1),
            "the output is a {output}, which has no axis of classes; \
             for one score, the loss is binary_crossentropy"
        );
    }
    if *loss != Loss::SparseCategoricalCrossentropy {
        return Ok(output.with_element(computed_in(output)));
    }
    let leading = |dims: &[_]| Shape::from(&dims[..dims.len() - 1]);
    Ok(Type::tensor(output.shape().dims().map_or(Shape::UNRANKED, leading), DType::I64))
}

/// The mean loss of a batch, and for a classifier the share of it that is right.
pub(super) fn compare<'b>(
    training: &Training,
    output: Term<'b>,
    label: Term<'b>,
    weights: Term<'b>,
) -> Result<(Term<'b>, Option<Term<'b>>)> {
    let (b, dtype) = (output.builder(), computed_in(&output.ty()));
    let difference = || output.cast(dtype) - label.cast(dtype).reshape_like(output);
    let (losses, hits) = match training.loss {
        Loss::SparseCategoricalCrossentropy => {
            let scores = logits(training, output, SOFTMAX)?.as_matrix();
            let label = label.cast(DType::I64).flatten();
            let losses = scores.call("SparseSoftmaxCrossEntropyWithLogits", &[label]);
            (losses, Some(likeliest(scores).eq(label)))
        }
        Loss::CategoricalCrossentropy => {
            let scores = logits(training, output, SOFTMAX)?.as_matrix();
            let label = label.cast(dtype).reshape_like(scores);
            let losses = -(label * scores.call("LogSoftmax", &[])).sum(b.int(1));
            (losses, Some(likeliest(scores).eq(likeliest(label))))
        }
        Loss::BinaryCrossentropy => {
            let scores = logits(training, output, SIGMOID)?;
            let label = label.cast(dtype).reshape_like(scores);
            let hits = scores.is_positive().eq((label - 0.5).is_positive());
            (scores.call("Softplus", &[]) - scores * label, Some(hits))
        }
        Loss::MeanSquaredError => (difference().square(), None),
        Loss::MeanAbsoluteError => (difference().abs(), None),
        Loss::Huber => {
            let distance = difference().abs();
            let near = distance.minimum(distance.scalar_like(1));
            (near * (distance - near * 0.5), None)
        }
        Loss::Output(_) => bail!("the model's own loss takes no labels"),
    };
    let (weights, rows) = (weights.cast(dtype).expand_dims(1), output.dim(0));
    let weighed = |each: Term<'b>| mean(each.reshape(b.ints(&[-1]).after(rows)) * weights);
    let accuracy = hits.map(|hits| weighed(hits.cast(dtype)).div_no_nan(mean(weights)));
    Ok((weighed(losses), accuracy))
}

pub(super) fn mean(x: Term) -> Term {
    x.sum_all() / x.size().cast_like(x)
}

fn likeliest(scores: Term) -> Term {
    scores.call("ArgMax", &[scores.builder().int(1)])
}

/// What the op `squash` turns into the output's probabilities. Where the model ends with that op,
/// its operand is taken, whose gradient does not vanish for a sure and wrong answer.
fn logits<'b>(training: &Training, output: Term<'b>, squash: &str) -> Result<Term<'b>> {
    let (b, dtype) = (output.builder(), computed_in(&output.ty()));
    let (last, is_reshaped) = last_computation(&b.module(), output.finish()?);
    let name = last.map(|op| b.module().name(op).to_string()).unwrap_or_default();
    // A softmax is tied to its last axis.
    if let Some(op) = last.filter(|_| name == squash && !(is_reshaped && name == SOFTMAX)) {
        let operand = b.module().operands(op)[0];
        let operand = b.term(operand).cast(dtype);
        return Ok(if is_reshaped { operand.reshape_like(output) } else { operand });
    }
    let p = output.cast(dtype);
    if !training.takes_probabilities && name != SOFTMAX && name != SIGMOID {
        return Ok(p);
    }
    let p = p.maximum(p.scalar_like(EPSILON)).minimum(p.scalar_like(1.0 - EPSILON));
    Ok(if squash == SIGMOID { (p / (1 - p)).log() } else { p.log() })
}

/// The op that computes the numbers of `output`, and whether their shape changes after it.
fn last_computation(module: &Module, mut output: Value) -> (Option<Op>, bool) {
    let mut is_reshaped = false;
    while let Some(op) = module.defining_op(output) {
        match module.name(op) {
            "tf.Identity" | "tf.EnsureShape" | "tf.Cast" | "tf.CheckNumerics" => {}
            "tf.Reshape" | "tf.Squeeze" | "tf.ExpandDims" => is_reshaped = true,
            _ => return (Some(op), is_reshaped),
        }
        output = module.operands(op)[0];
    }
    (None, is_reshaped)
}
