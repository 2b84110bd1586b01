//! Classify and Regress, which give a signature serialized `tf.Example`s.

use std::sync::Arc;

use tenfold::TensorSpec;
use tenfold_tensor::{DType, Tensor};

use super::{Allowance, Call};
use crate::Flags;
use crate::error::{Result, ensure, error};
use crate::metrics::Metric;
use crate::models::{Task, Version};
use crate::proto::{
    Class, ClassificationResult, Classifications, InferenceResult, Input, Regression,
    RegressionResult,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Classify,
    Regress,
}

impl Method {
    fn full_name(self) -> &'static str {
        ["tensorflow/serving/classify", "tensorflow/serving/regress"][self as usize]
    }

    pub fn named(name: &str) -> Result<Method> {
        let known = [Method::Classify, Method::Regress];
        known.into_iter().find(|method| method.full_name() == name).ok_or_else(|| {
            error!(
                Unimplemented,
                "expected a method_name for classify or regress, but found '{name}'"
            )
        })
    }
}

/// A vector of the examples, each merged into the context. Merging messages is joining their bytes.
pub fn serialized(input: &Input, memory: &mut Allowance) -> Result<Tensor> {
    let (examples, context) = match (&input.example_list_with_context, &input.example_list) {
        (Some(list), _) => (&list.examples[..], &list.context.0[..]),
        (None, Some(list)) => (&list.examples[..], &[][..]),
        (None, None) => Default::default(),
    };
    ensure!(!examples.is_empty(), "Input is empty.");
    memory.take(context.len().saturating_mul(examples.len()))?;
    let merged = examples.iter().map(|example| [context, &example.0].concat());
    Ok(Tensor::from_strings(&[examples.len()], merged.collect())?)
}

/// Checks that the signature `name` has the form that `method` needs.
pub fn task(
    version: &Version,
    method: Method,
    name: &str,
    examples: Tensor,
    flags: &Flags,
) -> Result<Task> {
    let position = version.find(name)?;
    let signature = version.signature(position);
    let (name, wanted) = (signature.name(), method.full_name());
    let declared = version.declared.get(name).map_or("", |declared| &declared.method_name);
    ensure!(
        !flags.enable_signature_method_name_check || declared == wanted,
        "expected a signature for {wanted}, but '{name}' is for {declared}"
    );
    let [inputs, outputs] = [signature.inputs(), signature.outputs()]
        .map(|specs| specs.iter().map(TensorSpec::name).collect::<Vec<_>>());
    let (fits, form) = match method {
        Method::Classify => (
            outputs.len() <= 2 && outputs.iter().any(|name| ["classes", "scores"].contains(name)),
            "'classes', 'scores' or both",
        ),
        Method::Regress => (outputs == ["outputs"], "'outputs'"),
    };
    ensure!(
        fits && inputs == ["inputs"],
        "{wanted} needs a signature from 'inputs' to {form}, but '{name}' is from {inputs:?} to \
         {outputs:?}"
    );
    Ok(Task { signature: position, inputs: vec![(0, examples)] })
}

pub async fn infer(
    call: &Call<'_>,
    version: &Arc<Version>,
    method: Method,
    signature: &str,
    examples: Tensor,
) -> Result<InferenceResult> {
    let (context, count) = (&call.service.context, examples.len());
    let task = task(version, method, signature, examples, &context.flags)?;
    let specs = version.signature(task.signature).outputs();
    for metric in [Metric::Examples, Metric::ExamplesPerRequest] {
        context.metrics.record(metric, &version.name, &[], count as f64);
    }
    let outputs = call.run(version, task).await?;
    let output = |name| specs.iter().position(|spec| spec.name() == name).map(|at| &outputs[at]);
    let mut result =
        InferenceResult { model_spec: Some(version.spec(Some(signature))), ..Default::default() };
    match method {
        Method::Classify => {
            result.classification_result =
                Some(classes(output("classes"), output("scores"), count)?)
        }
        Method::Regress => result.regression_result = Some(regressions(&outputs[0], count)?),
    }
    Ok(result)
}

fn classes(
    labels: Option<&Tensor>,
    scores: Option<&Tensor>,
    count: usize,
) -> Result<ClassificationResult> {
    let width = labels.or(scores).and_then(|any| any.shape().get(1).copied()).unwrap_or(0);
    for (name, tensor, dtype) in
        [("classes", labels, DType::String), ("scores", scores, DType::F32)]
    {
        let Some((found, shape)) = tensor.map(|own| (own.dtype(), own.shape())) else { continue };
        ensure!(
            found == dtype && shape == [count, width],
            "expected the output '{name}' to be {dtype} with a row of classes for each of {count} \
             examples, but found {found} {shape:?}"
        );
    }
    let labels = labels.map(Tensor::as_strings).transpose()?;
    let scores = scores.map(Tensor::as_slice::<f32>).transpose()?;
    let class = |at: usize| Class {
        label: labels.map_or(String::new(), |all| String::from_utf8_lossy(&all[at]).into()),
        score: scores.map_or(0.0, |all| all[at]),
    };
    let row = |row| Classifications { classes: (row * width..).take(width).map(class).collect() };
    Ok(ClassificationResult { classifications: (0..count).map(row).collect() })
}

fn regressions(values: &Tensor, count: usize) -> Result<RegressionResult> {
    let (dtype, shape) = (values.dtype(), values.shape());
    ensure!(
        dtype == DType::F32 && (shape == [count] || shape == [count, 1]),
        "expected the output to be float32 [{count}] or [{count}, 1], but found {dtype} {shape:?}"
    );
    let regressions = values.as_slice::<f32>()?.iter().map(|&value| Regression { value });
    Ok(RegressionResult { regressions: regressions.collect() })
}
