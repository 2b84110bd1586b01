//! A session over a graph: it checks a run's feeds, and imports the part that the run needs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tenfold::internal::{self, ImportedPart};
use tenfold::{Cancellation, Options};
use tenfold_ir::{Shape, Tensor, Type, bail, ensure, error};
use tenfold_tf::formats::proto::{self, MetaGraph};
use tenfold_tf::formats::{Endpoint, Folder, Part, SAVED_MODEL_FILE, SavedModel};
use tenfold_tf::host::Files;

use crate::api::status::TF_DATA_LOSS;
use crate::failure::{Failure, Result, fail};
use crate::graph::{Graph, ImportOptions, SharedGraph};
use crate::registry;

/// The fields of a `ConfigProto` that have an effect.
#[derive(Clone, PartialEq, Message)]
pub struct Config {
    #[prost(int32, tag = "2")]
    threads: i32,
    #[prost(int64, tag = "11")]
    timeout_ms: i64,
}

/// The field of `RunOptions` that has an effect.
#[derive(Clone, PartialEq, Message)]
pub struct RunOptions {
    #[prost(int64, tag = "2")]
    timeout_ms: i64,
}

/// A `SavedModel` whose meta graphs stay encoded.
#[derive(Clone, PartialEq, Message)]
struct MetaGraphs {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    each: Vec<Bytes>,
}

/// A tensor, with TensorFlow's number for its type.
pub type Typed = (i32, Tensor);

pub struct Session {
    pub graph: Arc<SharedGraph>,
    runner: internal::Session,
    timeout_ms: i64,
    /// Whether the caller lets even foreign graphs touch files.
    trusts_all: bool,
}

impl Config {
    /// 0 for as many as there are cores.
    fn threads(&self) -> usize {
        /// Far more than any machine has use for.
        const MOST: usize = 1024;
        let from_environment = || std::env::var("TF_NUM_INTRAOP_THREADS").ok()?.parse().ok();
        let stated = usize::try_from(self.threads).ok().filter(|&threads| threads > 0);
        stated.or_else(from_environment).unwrap_or(0).min(MOST)
    }
}

impl Session {
    pub fn new(graph: Arc<SharedGraph>, config: &Config) -> Session {
        Session::with(graph, config, None)
    }

    fn with(
        graph: Arc<SharedGraph>,
        config: &Config,
        saved: Option<(Folder, SavedModel)>,
    ) -> Session {
        let trusts_all = std::env::var_os("TENFOLD_ALLOW_FILES").is_some_and(|value| value == "1");
        let (folder, model) = saved.unzip();
        let files = Files { allows_all: trusts_all || folder.is_none(), folder };
        let runner =
            internal::Session::new(&Options::new().threads(config.threads()), files, model);
        Session { graph, runner, timeout_ms: config.timeout_ms, trusts_all }
    }

    /// Imports the meta graph that has just these tags into `graph`. Gives a session with its
    /// variables, and the encoded meta graph.
    pub fn load(
        graph: Arc<SharedGraph>,
        config: &Config,
        path: &Path,
        tags: &[String],
    ) -> Result<(Session, Bytes)> {
        let corrupt = |error| Failure::new(TF_DATA_LOSS, error);
        let folder = Folder::Disk(path.into());
        if !folder.contains(SAVED_MODEL_FILE) {
            fail!(
                TF_NOT_FOUND,
                "there is no {SAVED_MODEL_FILE} in 'export_dir', {}",
                path.display()
            );
        }
        let bytes =
            Bytes::from_owner(folder.read(SAVED_MODEL_FILE, "a SavedModel").map_err(corrupt)?);
        let (encoded, meta) =
            choose(&bytes, tags).map_err(|it| it.about(folder.name_of(SAVED_MODEL_FILE)))?;
        let threads = match config.threads() {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        };
        let model = SavedModel::open(&folder, Some(tags), threads).map_err(corrupt)?;
        {
            let mut graph = graph.lock();
            graph.declare_ops(&meta.info.op_list)?;
            graph.import_encoded(&meta.graph, &ImportOptions::default())?;
            graph.live.take_assets(&model);
        }
        Ok((Session::with(graph, config, Some((folder, model))), encoded))
    }

    /// Gives a tensor for each of `fetches`.
    pub fn run(
        &self,
        options: &RunOptions,
        feeds: Vec<(Endpoint, Typed)>,
        fetches: Vec<Endpoint>,
        targets: Vec<usize>,
    ) -> Result<Vec<Typed>> {
        ensure!(
            !fetches.is_empty() || !targets.is_empty(),
            "both 'outputs' and 'target_opers' are empty"
        );
        let (mut part, mut inputs) = (Part { fetches, targets, ..Part::default() }, Vec::new());
        let dtypes = {
            let graph = self.graph.lock();
            if let Some(function) = graph.refused_change {
                fail!(TF_UNIMPLEMENTED, "{function} was called on the graph, and is not supported");
            }
            for (at, value) in feeds {
                add_feed(&graph, &mut part, at, &value)?;
                inputs.push(internal::public(value.1));
            }
            part.fetches.iter().map(|&at| fetched_type(&graph, at)).collect::<Result<Vec<_>>>()?
        };
        let timeout = [options.timeout_ms, self.timeout_ms].into_iter().find(|&ms| ms > 0);
        let limit =
            timeout.map(|ms| Cancellation::new().with_timeout(Duration::from_millis(ms as u64)));
        let import = || {
            let graph = self.graph.lock();
            let allows_files = self.trusts_all || !graph.is_foreign;
            Ok(ImportedPart { imported: graph.live.import(&part)?, allows_files })
        };
        let outputs = self.runner.run(&part, import, &inputs, limit.as_ref())?;
        Ok(dtypes.into_iter().zip(outputs.iter().map(internal::inner).cloned()).collect())
    }
}

fn choose(saved_model: &Bytes, tags: &[String]) -> Result<(Bytes, MetaGraph)> {
    let corrupt = |error| Failure::new(TF_DATA_LOSS, error);
    let mut present = Vec::new();
    for encoded in proto::decode::<MetaGraphs>(saved_model, "a SavedModel").map_err(corrupt)?.each {
        let meta: MetaGraph = proto::decode(&encoded, "a MetaGraph").map_err(corrupt)?;
        if BTreeSet::from_iter(&meta.info.tags) == BTreeSet::from_iter(tags) {
            return Ok((encoded, meta));
        }
        present.push(format!("'{}'", meta.info.tags.join(",")));
    }
    fail!(
        TF_NOT_FOUND,
        "no graph has the 'tags' '{}'; there are {}",
        tags.join(","),
        present.join(" and ")
    )
}

fn add_feed(graph: &Graph, part: &mut Part, at: Endpoint, (dtype, value): &Typed) -> Result<()> {
    let (position, output) = (part.feeds.len(), graph.output(at));
    if *dtype != registry::base(output.dtype) {
        let (expected, found) = (registry::type_name(output.dtype), registry::type_name(*dtype));
        bail!(
            "'input_values[{position}]' is {found}, but '{}' is {expected}",
            graph.tensor_name(at)
        );
    }
    if part.feeds.iter().any(|&(fed, _)| fed == at) {
        Err(error!("'inputs' has '{}' twice", graph.tensor_name(at)))?;
    }
    // TensorFlow's C API does not hold a feed to its placeholder's shape.
    let declared = output.known.ty.shape();
    let fits = declared.is_compatible(&value.shape().into());
    part.feeds.push((
        at,
        Type::tensor(if fits { declared.clone() } else { Shape::UNRANKED }, value.dtype()),
    ));
    Ok(())
}

fn fetched_type(graph: &Graph, at: Endpoint) -> Result<i32> {
    let output = graph.output(at);
    if output.known.ty.dtype().is_none() {
        let (name, dtype) = (graph.tensor_name(at), registry::type_name(output.dtype));
        fail!(TF_UNIMPLEMENTED, "'outputs' has '{name}', but a {dtype} cannot be fetched");
    }
    Ok(registry::base(output.dtype))
}
