//! The requests and responses of the two services, and warm-up records.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{
    Any, Code, Encoded, Example, Int64Value, ModelServerConfig, SignatureDef, TensorProto,
};

super::enumeration! {
    /// Where a version is in its life.
    "tensorflow.serving" State = [
        ("UNKNOWN", 0),
        ("START", 10),
        ("LOADING", State::LOADING.0),
        ("AVAILABLE", State::AVAILABLE.0),
        ("UNLOADING", State::UNLOADING.0),
        ("END", State::END.0),
    ]
}

impl State {
    pub const LOADING: State = State(20);
    pub const AVAILABLE: State = State(30);
    pub const UNLOADING: State = State(40);
    pub const END: State = State(50);
}

super::messages! {
    "tensorflow.serving";

    ModelSpec {
        name = 1: String,
        version = 2: Option<Int64Value>,
        signature_name = 3: String,
        version_label = 4: String,
    }

    PredictRequest {
        model_spec = 1: Option<ModelSpec>,
        inputs = 2: BTreeMap<String, Encoded<TensorProto>>,
        output_filter = 3: Vec<String>,
        client_id = 6: Bytes,
    }
    PredictResponse {
        outputs = 1: BTreeMap<String, TensorProto>,
        model_spec = 2: Option<ModelSpec>,
    }

    Input {
        example_list = 1: Option<ExampleList>,
        example_list_with_context = 2: Option<ExampleListWithContext>,
    }
    ExampleList { examples = 1: Vec<Encoded<Example>> }
    ExampleListWithContext { examples = 1: Vec<Encoded<Example>>, context = 2: Encoded<Example> }

    ClassificationRequest { model_spec = 1: Option<ModelSpec>, input = 2: Input }
    ClassificationResponse {
        result = 1: Option<ClassificationResult>,
        model_spec = 2: Option<ModelSpec>,
    }
    ClassificationResult { classifications = 1: Vec<Classifications> }
    Classifications { classes = 1: Vec<Class> }
    Class { label = 1: String, score = 2: f32 }

    RegressionRequest { model_spec = 1: Option<ModelSpec>, input = 2: Input }
    RegressionResponse { result = 1: Option<RegressionResult>, model_spec = 2: Option<ModelSpec> }
    RegressionResult { regressions = 1: Vec<Regression> }
    Regression { value = 1: f32 }

    MultiInferenceRequest { tasks = 1: Vec<InferenceTask>, input = 2: Input }
    InferenceTask { model_spec = 1: ModelSpec, method_name = 2: String }
    MultiInferenceResponse { results = 1: Vec<InferenceResult> }
    InferenceResult {
        model_spec = 1: Option<ModelSpec>,
        classification_result = 2: Option<ClassificationResult>,
        regression_result = 3: Option<RegressionResult>,
    }

    GetModelMetadataRequest { model_spec = 1: Option<ModelSpec>, metadata_field = 2: Vec<String> }
    GetModelMetadataResponse {
        model_spec = 1: Option<ModelSpec>,
        metadata = 2: BTreeMap<String, Any>,
    }
    SignatureDefMap { signature_def = 1: BTreeMap<String, SignatureDef> }

    GetModelStatusRequest { model_spec = 1: Option<ModelSpec> }
    GetModelStatusResponse { model_version_status = 1: Vec<ModelVersionStatus> }
    ModelVersionStatus { version = 1: i64, state = 2: State, status = 3: Option<StatusProto> }
    StatusProto { error_code = 1: Code, error_message = 2: String }

    ReloadConfigRequest { config = 1: ModelServerConfig, metric_names = 2: Vec<String> }
    ReloadConfigResponse { status = 1: Option<StatusProto> }

    PredictionLog {
        classify_log = 2: Option<ClassifyLog>,
        regress_log = 3: Option<RegressLog>,
        multi_inference_log = 4: Option<MultiInferenceLog>,
        predict_log = 6: Option<PredictLog>,
    }
    ClassifyLog { request = 1: ClassificationRequest }
    RegressLog { request = 1: RegressionRequest }
    MultiInferenceLog { request = 1: MultiInferenceRequest }
    PredictLog { request = 1: PredictRequest }
}
