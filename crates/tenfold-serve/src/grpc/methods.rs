//! The methods of `PredictionService` and `ModelService`.

use std::collections::BTreeSet;

use bytes::Bytes;
use prost::Message;
use prost_types::FileDescriptorSet;

use super::PACKAGE;
use crate::api::examples::{self, Method::Classify, Method::Regress};
use crate::api::{self, Call, predict, with_weight};
use crate::config;
use crate::error::{Result, ensure, error};
use crate::proto::*;

const PREDICTION: &str = "PredictionService";
const MODELS: &str = "ModelService";
pub const SERVICES: [&str; 2] = [PREDICTION, MODELS];
const SIGNATURES_FIELD: &str = "signature_def";

/// One table gives the routes, the descriptors and the dispatch.
macro_rules! methods {
    ($($service:ident $name:ident($request:ty) -> $response:ty = $function:ident,)*) => {
        #[derive(Clone, Copy)]
        pub enum Method {
            $($name),*
        }

        impl Method {
            pub const ALL: &[Method] = &[$(Method::$name),*];

            pub fn name(self) -> &'static str {
                [$(stringify!($name)),*][self as usize]
            }

            pub fn service(self) -> &'static str {
                [$($service),*][self as usize]
            }
        }

        pub fn descriptors() -> FileDescriptorSet {
            let mut all = Descriptors::default();
            $(all.method::<$request, $response>($service, stringify!($name));)*
            // It comes packed in an `Any`.
            all.message::<SignatureDefMap>();
            all.finish()
        }

        pub async fn answer(call: &mut Call<'_>, method: Method, bytes: Bytes) -> Result<Vec<u8>> {
            match method {
                $(Method::$name => {
                    let response: $response = $function(call, decode::<$request>(bytes)?).await?;
                    Ok(response.encode_to_vec())
                })*
            }
        }
    };
}

methods! {
    PREDICTION Predict(PredictRequest) -> PredictResponse = predict,
    PREDICTION Classify(ClassificationRequest) -> ClassificationResponse = classify,
    PREDICTION Regress(RegressionRequest) -> RegressionResponse = regress,
    PREDICTION MultiInference(MultiInferenceRequest) -> MultiInferenceResponse = multi_inference,
    PREDICTION GetModelMetadata(GetModelMetadataRequest) -> GetModelMetadataResponse = metadata,
    MODELS GetModelStatus(GetModelStatusRequest) -> GetModelStatusResponse = status,
    MODELS HandleReloadConfigRequest(ReloadConfigRequest) -> ReloadConfigResponse = reload,
}

async fn predict(call: &mut Call<'_>, request: PredictRequest) -> Result<PredictResponse> {
    let version = call.admit(request.model_spec.as_ref()).await?;
    let bytes = request.inputs.values().map(|input| input.0.len()).sum();
    let task = with_weight(bytes, || predict::task(&version, &request, &mut call.memory))?;
    let signature = version.signature(task.signature);
    let wanted = predict::wanted_outputs(signature, &request.output_filter)?;
    let model_spec =
        request.model_spec.as_ref().map(|spec| version.spec(Some(&spec.signature_name)));
    drop(request);
    let tensors = call.run(&version, task).await?;
    let as_content = call.service.context.flags.enable_serialization_as_tensor_content;
    let encode = || predict::outputs(signature, &wanted, &tensors, as_content);
    Ok(PredictResponse { outputs: with_weight(api::weight(&tensors), encode)?, model_spec })
}

async fn classify(
    call: &mut Call<'_>,
    request: ClassificationRequest,
) -> Result<ClassificationResponse> {
    let own = infer(call, Classify, request.model_spec, request.input).await?;
    Ok(ClassificationResponse { result: own.classification_result, model_spec: own.model_spec })
}

async fn regress(call: &mut Call<'_>, request: RegressionRequest) -> Result<RegressionResponse> {
    let own = infer(call, Regress, request.model_spec, request.input).await?;
    Ok(RegressionResponse { result: own.regression_result, model_spec: own.model_spec })
}

async fn infer(
    call: &mut Call<'_>,
    method: examples::Method,
    spec: Option<ModelSpec>,
    input: Input,
) -> Result<InferenceResult> {
    let version = call.admit(spec.as_ref()).await?;
    let tensor = examples::serialized(&input, &mut call.memory)?;
    examples::infer(call, &version, method, &spec.unwrap_or_default().signature_name, tensor).await
}

/// All tasks run on the version that the first one means.
async fn multi_inference(
    call: &mut Call<'_>,
    request: MultiInferenceRequest,
) -> Result<MultiInferenceResponse> {
    ensure!(!request.tasks.is_empty(), "the request has no tasks");
    let version = call.admit(Some(&request.tasks[0].model_spec)).await?;
    let (mut signatures, mut methods) = (BTreeSet::new(), Vec::new());
    for InferenceTask { model_spec: spec, method_name } in &request.tasks {
        ensure!(spec.name == *version.name, "all tasks of a request must name the same model");
        let signature = version.find(&spec.signature_name)?;
        let name = version.signature(signature).name();
        ensure!(signatures.insert(signature), "two tasks have the signature '{name}'");
        methods.push((examples::Method::named(method_name)?, &spec.signature_name));
    }
    let (tensor, mut results) = (examples::serialized(&request.input, &mut call.memory)?, vec![]);
    for (method, signature) in methods {
        results.push(examples::infer(call, &version, method, signature, tensor.clone()).await?);
    }
    Ok(MultiInferenceResponse { results })
}

async fn metadata(
    call: &mut Call<'_>,
    request: GetModelMetadataRequest,
) -> Result<GetModelMetadataResponse> {
    let fields = &request.metadata_field;
    ensure!(
        !fields.is_empty() && fields.iter().all(|field| field == SIGNATURES_FIELD),
        "expected the metadata_field '{SIGNATURES_FIELD}', but found {fields:?}"
    );
    let version = call.version(request.model_spec.as_ref()).await?;
    let packed = Any {
        type_url: format!("type.googleapis.com/{PACKAGE}.{}", SignatureDefMap::NAME),
        value: SignatureDefMap { signature_def: version.declared.clone() }.encode_to_vec().into(),
    };
    let metadata = [(SIGNATURES_FIELD.into(), packed)].into();
    Ok(GetModelMetadataResponse { model_spec: Some(version.spec(None)), metadata })
}

async fn status(
    call: &mut Call<'_>,
    request: GetModelStatusRequest,
) -> Result<GetModelStatusResponse> {
    let model_version_status = call.status(request.model_spec.as_ref()).await?;
    Ok(GetModelStatusResponse { model_version_status })
}

/// Answers when every model of the new config has been loaded, or has failed.
async fn reload(call: &mut Call<'_>, request: ReloadConfigRequest) -> Result<ReloadConfigResponse> {
    let service = call.service;
    if !service.context.flags.enable_config_reload {
        return Err(error!(PermissionDenied, "the server runs without --enable_config_reload"));
    }
    let plans = config::plans(request.config)?;
    let names: Vec<String> = plans.keys().cloned().collect();
    tracing::info!(models = names.len(), "a client replaced the config");
    let mut first_failure = Ok(());
    for (name, outcome) in names.iter().zip(service.models.apply(plans)?) {
        let outcome = outcome.await.unwrap_or(Ok(()));
        first_failure =
            first_failure.and(outcome.map_err(|error| error.during(format!("the model '{name}'"))));
    }
    first_failure.map(|()| ReloadConfigResponse { status: Some(StatusProto::default()) })
}
