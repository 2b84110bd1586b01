//! Cross entropies, each with its gradient.

use super::prelude::*;

family![SoftmaxCrossEntropyWithLogits, SparseSoftmaxCrossEntropyWithLogits];

op! {
    /// For each row, the cross entropy of `labels` and the softmax of `features`.
    Pure "tf.SoftmaxCrossEntropyWithLogits"
    SoftmaxCrossEntropyWithLogits(features: (T & Float), labels: T) -> loss, backprop
}

impl Rules for SoftmaxCrossEntropyWithLogits {
    fn infer(&self) -> Result<[Type; 2]> {
        let shape = self.features.shape().broadcast(self.labels.shape())?;
        ensure!(
            shape.rank().is_none_or(|rank| rank == 2),
            "needs operands that broadcast to rank 2, but got {shape}"
        );
        Ok([
            self.features.with_dims([shape.dim(0)])?,
            self.features.with_dims([shape.dim(0), shape.dim(1)])?,
        ])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 2]> {
        let [logits, labels] =
            Expr::broadcast_together([b.expr(&self.features), b.expr(&self.labels)]);
        let (surprise, softmax) = surprise_and_softmax(logits.widened());
        let results = [(labels.widened() * surprise).sum(1), softmax - labels.widened()];
        Ok(results.map(|result| result.convert(logits.dtype())))
    }
}

op! {
    /// Like `tf.SoftmaxCrossEntropyWithLogits`, with the index of one class for each row.
    Pure "tf.SparseSoftmaxCrossEntropyWithLogits"
    SparseSoftmaxCrossEntropyWithLogits(features: Float, labels: Index) -> loss, backprop
}

impl Rules for SparseSoftmaxCrossEntropyWithLogits {
    fn verify(&self) -> Result<()> {
        self.features.expect_rank("features", 2)?;
        ensure!(self.features.dim(1) != 0, "needs at least one class");
        self.labels.expect_shape("labels", &Shape::from_iter([self.features.dim(0)]))
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let (rows, classes) = (self.features.dim(0), self.features.dim(1));
        Ok([self.features.with_dims([rows])?, self.features.with_dims([rows, classes])?])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 2]> {
        let (logits, labels) = (b.expr(&self.features), b.expr(&self.labels));
        let classes = logits.dim(1);
        b.require(
            labels.in_range(classes),
            &format!("needs labels in [0, {classes}), but got {{}}"),
            &[labels],
        );
        let is_true = b.iota(labels.dtype(), logits.dims(), 1).eq(labels.along(0, logits));
        let (surprise, softmax) = surprise_and_softmax(logits.widened());
        let results = [is_true.select(surprise, 0).sum(1), is_true.select(softmax - 1, softmax)];
        Ok(results.map(|result| result.convert(logits.dtype())))
    }
}

/// The negated logarithm of each row's softmax, and that softmax.
fn surprise_and_softmax(logits: Expr) -> (Expr, Expr) {
    let z = logits - logits.max_keepdims(1); // so that exp cannot overflow
    let total = z.exp().sum_keepdims(1);
    (total.log() - z, z.exp() / total)
}

gradients! { |op, g|
    SoftmaxCrossEntropyWithLogits(logits, labels) => {
        let logs = (logits + labels.zeros()).call("LogSoftmax", &[]);
        let by_labels = -g.expand_dims(1) * logs;
        op.summed([by_logits(op, logs.exp()), op.given[1].map_or(by_labels, |g| by_labels - g)])
    };
    SparseSoftmaxCrossEntropyWithLogits(logits) => by_logits(op, logits.call("Softmax", &[]));
}

/// As in TensorFlow, each row of labels is taken to add up to 1.
fn by_logits<'b>(op: &Backward<'b>, softmax: Term<'b>) -> Term<'b> {
    let first = op.g(0).expand_dims(1) * op.y[1];
    op.given[1].map_or(first, |g| first + (g - (g * softmax).keeping("Sum", op.int(1))) * softmax)
}
