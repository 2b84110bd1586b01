//! The messages of the config files.

use std::collections::BTreeMap;

use super::fields::Unread;
use super::{BoolValue, Int64Value};

super::messages! {
    "tensorflow.serving";

    ModelServerConfig { model_config_list = 1: Option<ModelConfigList> }
    ModelConfigList { config = 1: Vec<ModelConfig> }
    ModelConfig {
        name = 1: String,
        base_path = 2: String,
        model_type = 3: Unread,
        model_platform = 4: String,
        logging_config = 6: Unread,
        model_version_policy = 7: ServableVersionPolicy,
        version_labels = 8: BTreeMap<String, i64>,
    }
    ServableVersionPolicy {
        latest = 100: Option<Latest>,
        all = 101: Option<All>,
        specific = 102: Option<Specific>,
    }
    Latest { num_versions = 1: u32 }
    All {}
    Specific { versions = 1: Vec<i64> }

    BatchingParameters {
        max_batch_size = 1: Option<Int64Value>,
        batch_timeout_micros = 2: Int64Value,
        max_enqueued_batches = 3: Option<Int64Value>,
        num_batch_threads = 4: Option<Int64Value>,
        thread_pool_name = 5: Unread,
        allowed_batch_sizes = 6: Vec<i64>,
        pad_variable_length_inputs = 7: bool,
        enable_large_batch_splitting = 8: BoolValue,
        max_execution_batch_size = 9: Option<Int64Value>,
    }

    MonitoringConfig { prometheus_config = 1: PrometheusConfig }
    PrometheusConfig { enable = 1: bool, path = 2: String }

    /// TensorFlow Serving's `SSLConfig`.
    SslConfig {
        server_key = 1: String,
        server_cert = 2: String,
        custom_ca = 3: String,
        client_verify = 4: bool,
    }
}
