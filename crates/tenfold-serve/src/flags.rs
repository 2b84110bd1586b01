//! The command line: TensorFlow Serving's flags, and Tenfold's own in the same style.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction};
use tenfold::{Backend, Options};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

/// TensorFlow Serving's flags that mean nothing here, or that ask for what is done anyway.
const WITHOUT_EFFECT: [&str; 22] = [
    "allow_version_labels_for_unavailable_models",
    "enable_grpc_healthcheck_service",
    "enable_profiler",
    "flush_filesystem_caches",
    "grpc_max_threads",
    "mixed_precision",
    "num_load_threads",
    "num_tflite_interpreters",
    "num_tflite_interpreters_per_pool",
    "num_tflite_pools",
    "num_unload_threads",
    "per_process_gpu_memory_fraction",
    "platform_config_file",
    "remove_unused_fields_from_bundle_metagraph",
    "skip_initialize_tpu",
    "tensorflow_inter_op_parallelism",
    "tensorflow_session_config_file",
    "thread_pool_factory_config_file",
    "use_saved_model",
    "use_tflite_model",
    "xla_cpu_compilation_enabled",
    "xla_gpu_compilation_enabled",
];

const MODELS: &str = "Models";
const NETWORK: &str = "Network";
const RUNNING: &str = "Running and batching";
const LIMITS: &str = "Limits";
const OPERATIONS: &str = "Operations";

/// How a server is set up. A flag that is given twice keeps its last value.
#[derive(clap::Args)]
#[command(about = None, long_about = None, rename_all = "snake_case", args_override_self = true)]
#[command(mut_args = as_in_tensorflow_serving, args = WITHOUT_EFFECT.map(without_effect))]
pub struct Flags {
    /// The name that clients call the model by
    #[arg(long, value_name = "NAME", default_value = "default", help_heading = MODELS)]
    pub(crate) model_name: String,

    /// A folder of numbered versions, or one model: a path, or an s3, gs, http or https URL
    #[arg(long, value_name = "PLACE", default_value = "", help_heading = MODELS)]
    pub(crate) model_base_path: String,

    /// A ModelServerConfig in text format, at a path or URL, in place of the two flags above
    #[arg(long, value_name = "PLACE", default_value = "", help_heading = MODELS)]
    pub(crate) model_config_file: String,

    /// How often to read the config again; 0 is never
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    #[arg(help_heading = MODELS)]
    pub(crate) model_config_file_poll_wait_seconds: Duration,

    /// How often to look for new versions; 0 is never
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    #[arg(help_heading = MODELS)]
    pub(crate) file_system_poll_wait_seconds: Duration,

    /// Let clients replace the config, with HandleReloadConfigRequest
    #[arg(long, help_heading = MODELS)]
    pub(crate) enable_config_reload: bool,

    /// How often to try a version again that failed and has not changed
    #[arg(long, value_name = "N", default_value_t = 5, help_heading = MODELS)]
    pub(crate) max_num_load_retries: u32,

    /// The pause before each such try
    #[arg(long, value_name = "MICROS", default_value_t = 60_000_000, help_heading = MODELS)]
    pub(crate) load_retry_interval_micros: i64,

    /// The tags of the graph to take from a SavedModel [default: serve]
    #[arg(long, value_name = "TAG,...", help_heading = MODELS)]
    pub(crate) saved_model_tags: Option<String>,

    /// A file of tfr functions that define missing or custom ops in terms of others
    #[arg(long, value_name = "FILE", alias = "op-library", help_heading = MODELS)]
    op_library: Vec<PathBuf>,

    /// Take a version's model.tflite, even if it has a SavedModel too
    #[arg(long, help_heading = MODELS)]
    pub(crate) prefer_tflite_model: bool,

    /// Run a version on its warm-up records before it takes traffic [default: true]
    #[arg(long, default_value_t = true, help_heading = MODELS)]
    pub(crate) enable_model_warmup: bool,

    /// How often to run each record
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = MODELS)]
    pub(crate) num_request_iterations_for_warmup: u32,

    /// A header for http and https sources, or @FILE with one on each line
    #[arg(long, value_name = "'NAME: VALUE'", help_heading = MODELS)]
    pub(crate) source_header: Vec<String>,

    /// A setting for s3 and gs sources, named as its variable is, such as AWS_ENDPOINT
    #[arg(long, value_name = "NAME=VALUE", help_heading = MODELS)]
    pub(crate) source_option: Vec<String>,

    /// The address to listen on; 0.0.0.0 or :: lets other machines call
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", help_heading = NETWORK)]
    pub(crate) host: IpAddr,

    /// The port for gRPC; 0 is none, and `any` a free one
    #[arg(long, default_value = "8500", value_parser = port, help_heading = NETWORK)]
    pub(crate) port: Port,

    /// The port for REST, metrics and readiness; 0 is none, and `any` a free one
    #[arg(long, value_name = "PORT", default_value = "0", value_parser = port)]
    #[arg(help_heading = NETWORK)]
    pub(crate) rest_api_port: Port,

    /// A Unix socket to serve gRPC on
    #[arg(long, value_name = "PATH", help_heading = NETWORK)]
    pub(crate) grpc_socket_path: Option<PathBuf>,

    /// grpc.max_connection_age_ms and grpc.max_concurrent_streams; others have no effect
    #[arg(long, value_name = "NAME=VALUE,...", default_value = "", help_heading = NETWORK)]
    pub(crate) grpc_channel_arguments: String,

    /// An SSLConfig in text format, which turns on TLS for gRPC
    #[arg(long, value_name = "FILE", default_value = "", help_heading = NETWORK)]
    pub(crate) ssl_config_file: String,

    /// Use that TLS for REST too
    #[arg(long, help_heading = NETWORK)]
    pub(crate) rest_api_enable_tls: bool,

    /// A file of bearer tokens, one on each line, of which callers must show one
    #[arg(long, value_name = "FILE", help_heading = NETWORK)]
    pub(crate) bearer_token_file: Option<PathBuf>,

    /// Let pages of any origin call the REST API
    #[arg(long, help_heading = NETWORK)]
    pub(crate) rest_api_enable_cors_support: bool,

    /// Give gRPC's numbers as tensor_content, and not as float_val and its like
    #[arg(long, help_heading = NETWORK)]
    pub(crate) enable_serialization_as_tensor_content: bool,

    /// Let Classify and Regress take only signatures with their own method name
    #[arg(long, help_heading = NETWORK)]
    pub(crate) enable_signature_method_name_check: bool,

    /// Run waiting requests together
    #[arg(long, help_heading = RUNNING)]
    pub(crate) enable_batching: bool,

    /// BatchingParameters in text format
    #[arg(long, value_name = "FILE", default_value = "", help_heading = RUNNING)]
    pub(crate) batching_parameters_file: String,

    /// Prefer a version's own batching_params.pbtxt
    #[arg(long, help_heading = RUNNING)]
    pub(crate) enable_per_model_batching_parameters: bool,

    /// The most threads that work on one call; 0 is all that the process may use
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = RUNNING)]
    #[arg(aliases = ["tensorflow_intra_op_parallelism", "tensorflow_session_parallelism"])]
    threads: usize,

    /// What runs the models: Tenfold's kernels, or the devices of a PJRT plugin
    #[arg(long, default_value = "cpu", value_parser = ["cpu", "pjrt"], help_heading = RUNNING)]
    backend: String,

    /// The PJRT plugin's library, or a folder of Python packages that has one
    #[arg(long, value_name = "PATH", help_heading = RUNNING)]
    plugin: Option<PathBuf>,

    /// How many of the plugin's devices share each batch
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = RUNNING)]
    devices: usize,

    /// The threads that read and write the network; 0 is one for each core
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = RUNNING)]
    pub(crate) rest_api_num_threads: usize,

    /// The deadline of a REST call; 0 is none
    #[arg(long, value_name = "MS", default_value = "30000", value_parser = millis)]
    #[arg(help_heading = LIMITS)]
    pub(crate) rest_api_timeout_in_ms: Duration,

    /// How long a client may stall while it sends or receives
    #[arg(long, value_name = "MS", default_value = "30000", value_parser = millis)]
    #[arg(help_heading = LIMITS)]
    pub(crate) client_timeout_in_ms: Duration,

    /// The most requests of one priority that wait for one version
    #[arg(long, value_name = "N", default_value_t = 1024, help_heading = LIMITS)]
    pub(crate) max_queued_requests: usize,

    /// Refuse requests that would wait longer than this
    #[arg(long, value_name = "MS", default_value = "10000", value_parser = millis)]
    #[arg(help_heading = LIMITS)]
    pub(crate) max_queue_wait_in_ms: Duration,

    /// The size of the largest request
    #[arg(long, value_name = "BYTES", default_value_t = 256 << 20, help_heading = LIMITS)]
    pub(crate) max_request_bytes: usize,

    /// The size of all unanswered requests together [default: a quarter of the memory, up to 1 GiB]
    #[arg(long, value_name = "BYTES", help_heading = LIMITS)]
    pub(crate) max_pending_bytes: Option<usize>,

    /// The most open connections to one port
    #[arg(long, value_name = "N", default_value_t = 10_000, help_heading = LIMITS)]
    pub(crate) max_connections: u32,

    /// A MonitoringConfig in text format, which moves the metrics or turns them off
    #[arg(long, value_name = "FILE", default_value = "", help_heading = OPERATIONS)]
    pub(crate) monitoring_config_file: String,

    /// How long to go on serving after SIGTERM, while saying that it is not ready
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    #[arg(help_heading = OPERATIONS)]
    pub(crate) shutdown_delay_seconds: Duration,

    /// How long to wait after that for the requests under way
    #[arg(long, value_name = "SECONDS", default_value = "25", value_parser = seconds)]
    #[arg(help_heading = OPERATIONS)]
    pub(crate) drain_timeout_seconds: Duration,

    /// off, error, warn, info, or debug for a line on each request
    #[arg(long, value_name = "LEVEL", default_value = "info", help_heading = OPERATIONS)]
    log_level: LevelFilter,

    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "json", value_parser = ["json", "text"])]
    #[arg(help_heading = OPERATIONS)]
    log_format: String,
}

/// A port to bind, where 0 is a free one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Port(pub Option<u16>);

impl Flags {
    /// What is wrong with these flags together.
    pub fn check(&self) -> Result<(), String> {
        let (Port(grpc), Port(rest)) = (self.port, self.rest_api_port);
        let faults = [
            (
                self.model_base_path.is_empty() && self.model_config_file.is_empty(),
                "give --model_base_path or --model_config_file",
            ),
            (
                grpc.is_none() && rest.is_none() && self.grpc_socket_path.is_none(),
                "give --port, --rest_api_port or --grpc_socket_path",
            ),
            (grpc == rest && grpc > Some(0), "--port and --rest_api_port must differ"),
            (
                !self.batching_parameters_file.is_empty() && !self.enable_batching,
                "--batching_parameters_file needs --enable_batching",
            ),
            (
                self.rest_api_enable_tls && self.ssl_config_file.is_empty(),
                "--rest_api_enable_tls needs --ssl_config_file",
            ),
            (
                self.max_queued_requests == 0 || self.max_connections == 0,
                "--max_queued_requests and --max_connections must be at least 1",
            ),
            (self.client_timeout_in_ms.is_zero(), "--client_timeout_in_ms must be at least 1"),
        ];
        faults.into_iter().find(|fault| fault.0).map_or(Ok(()), |fault| Err(fault.1.into()))
    }

    /// Sends the server's log to standard error. Libraries stay silent, since they may quote URLs
    /// and headers.
    pub fn start_logging(&self) {
        let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        let log = tracing_subscriber::registry().with(own);
        // It fails only if the process has a log already.
        let _ = match self.log_format.as_str() {
            "json" => {
                tracing::subscriber::set_global_default(log.with(lines.json().flatten_event(true)))
            }
            _ => tracing::subscriber::set_global_default(log.with(lines)),
        };
    }

    /// How each version is loaded.
    pub(crate) fn options(&self) -> Options {
        let options = self.op_library.iter().fold(Options::new(), Options::op_library);
        let options = self.plugin.iter().fold(options.devices(self.devices), Options::plugin);
        let backend = if self.backend == "pjrt" { Backend::Pjrt } else { Backend::Cpu };
        self.tags().into_iter().fold(options.backend(backend).threads(self.threads), Options::tags)
    }

    pub(crate) fn tags(&self) -> Option<Vec<String>> {
        let tags = self.saved_model_tags.as_ref().filter(|tags| !tags.is_empty())?;
        Some(tags.split(',').map(String::from).collect())
    }

    pub(crate) fn channel_argument(&self, name: &str) -> Option<u32> {
        let pairs = self.grpc_channel_arguments.split(',').filter_map(|pair| pair.split_once('='));
        pairs.rev().find(|pair| pair.0.trim() == name)?.1.trim().parse().ok()
    }
}

/// A switch may be given as `--flag=false`, a number may be negative, and empty means absent.
fn as_in_tensorflow_serving(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        let is_empty = flag.get_default_values().iter().any(|value| value.is_empty());
        return flag.allow_negative_numbers(true).hide_default_value(is_empty);
    }
    let flag =
        if flag.get_default_values().is_empty() { flag.default_value("false") } else { flag };
    flag.action(ArgAction::Set)
        .value_parser(clap::builder::BoolishValueParser::new())
        .value_name("BOOL")
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
}

fn without_effect(name: &'static str) -> Arg {
    Arg::new(name).long(name).num_args(0..=1).hide(true)
}

fn port(text: &str) -> Result<Port, &'static str> {
    match text {
        "any" => Ok(Port(Some(0))),
        "0" => Ok(Port(None)),
        _ => text.parse().map(|port| Port(Some(port))).or(Err("expected 0 to 65535, or any")),
    }
}

/// A negative time counts as none.
fn seconds(text: &str) -> Result<Duration, &'static str> {
    const YEAR: f64 = 365.0 * 24.0 * 3600.0;
    let number = text.parse().ok().filter(|number: &f64| !number.is_nan());
    Ok(Duration::from_secs_f64(number.ok_or("expected a number")?.clamp(0.0, YEAR)))
}

fn millis(text: &str) -> Result<Duration, &'static str> {
    let number: i32 = text.parse().or(Err("expected a whole number below 2147483648"))?;
    Ok(Duration::from_millis(number.try_into().unwrap_or(0)))
}
