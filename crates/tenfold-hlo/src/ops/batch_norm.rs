//! Batch normalisation, defined by its formulas.

use tenfold_ir::{Builder, Operand, Result, Type, Types, Values, ensure, family, smallvec};

use crate::gradient::rule::gradients;
use crate::rules::{Rules, one, op};
use crate::{Build, Expr, typing};

family![BatchNormInference, BatchNormTraining, BatchNormGrad];

/// Checks that each of `vectors` has an entry for each feature, and gives the type of such.
fn per_feature(operand: &Operand, axis: usize, vectors: &[&Operand]) -> Result<Type> {
    typing::expect_axes("feature_index", &[axis], typing::dims(operand)?.len())?;
    let (ty, found) =
        (typing::pick_axes(&operand.ty, &[axis]), typing::same_shape(vectors.iter().copied())?);
    ensure!(
        found.shape().is_compatible(ty.shape()),
        "needs vectors of shape {} for its features, but got {}",
        ty.shape(),
        found.shape()
    );
    Ok(ty)
}

fn with_declared_scales<const N: usize>(types: [Type; N], declared: &[Type]) -> Result<Types> {
    Ok(types
        .into_iter()
        .enumerate()
        .map(|(index, ty)| typing::requantized(ty, declared.get(index)))
        .collect())
}

/// A tensor with an axis of features.
#[derive(Clone, Copy)]
struct Features<'b> {
    x: Expr<'b>,
    axis: usize,
}

impl<'b> Features<'b> {
    fn of(b: &'b Builder, operand: &Operand, axis: usize) -> Option<Features<'b>> {
        operand.shape().is_static().then(|| Features { x: b.expr(operand), axis })
    }

    fn spread(self, vector: Expr<'b>) -> Expr<'b> {
        vector.broadcast_in_dim(self.x.dims(), [self.axis])
    }

    fn sum(self, x: Expr<'b>) -> Expr<'b> {
        x.sum(typing::other_axes(x.rank(), &[self.axis]))
    }

    fn mean(self, x: Expr<'b>) -> Expr<'b> {
        self.sum(x) / (x.element_count() / x.dim(self.axis).max(1))
    }

    fn normalised(self, mean: Expr<'b>, variance: Expr<'b>, epsilon: f32) -> Expr<'b> {
        (self.x - self.spread(mean)) / self.spread((variance + epsilon).sqrt())
    }
}

op! {
    /// Normalises each feature by the given mean and variance, then scales and shifts it.
    Pure "stablehlo.batch_norm_inference" BatchNormInference(
        operand: (T & Float), scale: T, offset: T, mean: T, variance: T,
    ) { epsilon: f32, feature_index: usize } -> result
}

impl Rules for BatchNormInference {
    fn infer(&self) -> Result<Types> {
        per_feature(
            &self.operand,
            self.feature_index,
            &[&self.scale, &self.offset, &self.mean, &self.variance],
        )?;
        one(typing::requantized(self.operand.ty.clone(), self.declared.first()))
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let Some(f) = Features::of(b, &self.operand, self.feature_index) else { return Ok(None) };
        let normalised = f.normalised(b.expr(&self.mean), b.expr(&self.variance), self.epsilon);
        let result = f.spread(b.expr(&self.scale)) * normalised + f.spread(b.expr(&self.offset));
        Ok(Some(smallvec![result.finish()?]))
    }
}

op! {
    /// Normalises each feature by its own mean and variance, then scales and shifts it.
    Pure "stablehlo.batch_norm_training"
        BatchNormTraining(operand: (T & Float), scale: T, offset: T)
        { epsilon: f32, feature_index: usize } -> output, batch_mean, batch_var
}

impl Rules for BatchNormTraining {
    fn infer(&self) -> Result<Types> {
        let vector = per_feature(&self.operand, self.feature_index, &[&self.scale, &self.offset])?;
        with_declared_scales([self.operand.ty.clone(), vector.clone(), vector], &self.declared)
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let Some(f) = Features::of(b, &self.operand, self.feature_index) else { return Ok(None) };
        let mean = f.mean(f.x);
        let variance = f.mean((f.x - f.spread(mean)).square());
        let normalised = f.normalised(mean, variance, self.epsilon);
        let output = f.spread(b.expr(&self.scale)) * normalised + f.spread(b.expr(&self.offset));
        Expr::finish_all([output, mean, variance]).map(Some)
    }
}

op! {
    /// The gradients of `batch_norm_training`.
    Pure "stablehlo.batch_norm_grad" BatchNormGrad(
        operand: (T & Float), scale: T, mean: T, variance: T, grad_output: T,
    ) { epsilon: f32, feature_index: usize } -> grad_operand, grad_scale, grad_offset
}

impl Rules for BatchNormGrad {
    fn infer(&self) -> Result<Types> {
        let vector = per_feature(
            &self.operand,
            self.feature_index,
            &[&self.scale, &self.mean, &self.variance],
        )?;
        let whole = typing::same_shape([&self.operand, &self.grad_output])?;
        with_declared_scales([whole, vector.clone(), vector], &self.declared)
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let Some(f) = Features::of(b, &self.operand, self.feature_index) else { return Ok(None) };
        let (variance, dy) = (b.expr(&self.variance), b.expr(&self.grad_output));
        let normalised = f.normalised(b.expr(&self.mean), variance, self.epsilon);
        let gain = b.expr(&self.scale) / (variance + self.epsilon).sqrt();
        let centred = dy - f.spread(f.mean(dy)) - normalised * f.spread(f.mean(dy * normalised));
        Expr::finish_all([f.spread(gain) * centred, f.sum(dy * normalised), f.sum(dy)]).map(Some)
    }
}

gradients! { |op, g|
    BatchNormInference | BatchNormTraining | BatchNormGrad() => op.decomposed()?;
}
