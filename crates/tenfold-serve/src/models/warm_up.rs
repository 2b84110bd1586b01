//! Runs a version before it takes traffic, so that no request waits for weights to be packed.

use std::time::Duration;

use tenfold::{Cancellation, TensorSpec, internal};
use tenfold_tensor::{DType, Tensor};
use tenfold_tf::formats::{Folder, tfrecord};

use super::{Task, Version};
use crate::Flags;
use crate::api::examples::{self, Method};
use crate::api::{Allowance, predict};
use crate::error::{Result, ensure, error};
use crate::proto::{self, Input, ModelSpec, PredictionLog};

const RECORDS: &str = "assets.extra/tf_serving_warmup_requests";
const MAX_RECORDS: usize = 1000;
/// A record that never ends would keep all later versions from loading.
const RECORD_TIMEOUT: Duration = Duration::from_secs(600);
/// Zeros may not end a model's loop.
const ZEROS_TIMEOUT: Duration = Duration::from_secs(5);

/// A record that fails makes the version fail.
pub fn run(version: &Version, folder: &Folder, flags: &Flags) -> Result<()> {
    if !folder.contains(RECORDS) {
        run_on_zeros(version);
        return Ok(());
    }
    let bytes = folder.read(RECORDS, "warm-up records")?;
    let mut rest = &bytes[..];
    for count in 1.. {
        let mut replay = || -> Result<bool> {
            let Some(record) = tfrecord::read(&mut rest)? else { return Ok(false) };
            ensure!(count <= MAX_RECORDS, "there may be no more than {MAX_RECORDS}");
            for task in tasks(version, proto::decode(record.into())?, flags)? {
                for _ in 0..flags.num_request_iterations_for_warmup.max(1) {
                    version.run(&task, &Cancellation::new().with_timeout(RECORD_TIMEOUT))?;
                }
            }
            Ok(true)
        };
        let place = format_args!("{}, record {count}", folder.name_of(RECORDS));
        if !replay().map_err(|error| error.during(place))? {
            break;
        }
    }
    Ok(())
}

fn tasks(version: &Version, log: PredictionLog, flags: &Flags) -> Result<Vec<Task>> {
    let of_examples = |method, spec: Option<&ModelSpec>, input: &Input| {
        let signature = spec.map_or("", |spec| &spec.signature_name);
        let examples = examples::serialized(input, &mut Allowance::unshared(flags))?;
        examples::task(version, method, signature, examples, flags)
    };
    if let Some(log) = log.predict_log {
        Ok(vec![predict::task(version, &log.request, &mut Allowance::unshared(flags))?])
    } else if let Some(proto::ClassifyLog { request }) = log.classify_log {
        Ok(vec![of_examples(Method::Classify, request.model_spec.as_ref(), &request.input)?])
    } else if let Some(proto::RegressLog { request }) = log.regress_log {
        Ok(vec![of_examples(Method::Regress, request.model_spec.as_ref(), &request.input)?])
    } else if let Some(proto::MultiInferenceLog { request }) = log.multi_inference_log {
        let task = |task: &proto::InferenceTask| {
            of_examples(Method::named(&task.method_name)?, Some(&task.model_spec), &request.input)
        };
        request.tasks.iter().map(task).collect()
    } else {
        Err(error!(Unimplemented, "expected a log of Predict, Classify, Regress or MultiInference"))
    }
}

/// Runs the default signature with 1 for each unknown size. The model may well refuse that.
fn run_on_zeros(version: &Version) {
    let Ok(signature) = version.find("") else { return };
    let zeros = |(position, spec): (usize, &TensorSpec)| {
        let dims: Vec<usize> = spec.shape()?.iter().map(|size| size.unwrap_or(1)).collect();
        let tensor = match internal::type_of(spec).storage()? {
            DType::String => Tensor::from_strings(&[], vec![vec![]]).ok()?.take(&dims, |_| 0),
            dtype => Tensor::filled(dtype, &dims, |_| ()),
        };
        Some((position, tensor.ok()?))
    };
    let inputs = version.signature(signature).inputs().iter().enumerate().map(zeros).collect();
    if let (Some(inputs), false) = (inputs, version.habits[signature].writes_state) {
        let limit = Cancellation::new().with_timeout(ZEROS_TIMEOUT);
        let _ = version.run(&Task { signature, inputs }, &limit);
    }
}
