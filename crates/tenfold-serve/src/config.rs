//! Checks the config files, and gives their meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::error::{Result, ensure, error};
use crate::proto::{self, BatchingParameters, Int64Value, ModelServerConfig, Schema};

/// How one model is served.
#[derive(Clone, PartialEq)]
pub struct Plan {
    pub base_path: String,
    pub policy: Policy,
    pub labels: BTreeMap<String, i64>,
}

/// Which versions are served.
#[derive(Clone, PartialEq)]
pub enum Policy {
    /// So many of the highest that load.
    Latest(usize),
    Specific(BTreeSet<i64>),
}

/// How a version's requests are batched.
#[derive(Clone)]
pub struct Batching {
    pub max_rows: usize,
    /// How long a request waits for others.
    pub timeout: Duration,
    pub max_queued_rows: usize,
    /// The sizes to round a batch up to, if there are any.
    pub sizes: Vec<usize>,
    pub pads: bool,
    pub threads: Option<usize>,
}

/// Reads a local file in text format; an empty path gives the defaults.
pub fn read<M: Schema>(path: &str) -> Result<M> {
    if path.is_empty() {
        return Ok(M::default());
    }
    Ok(proto::from_text(path, &read_file(path.as_ref())?)?)
}

pub fn read_file(path: &std::path::Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| error!(NotFound, "cannot read {}: {cause}", path.display()))
}

/// The plan of each model, by its name.
pub fn plans(config: ModelServerConfig) -> Result<BTreeMap<String, Plan>> {
    let list = config.model_config_list;
    let list =
        list.ok_or_else(|| error!(InvalidArgument, "the config has no model_config_list"))?;
    let mut plans = BTreeMap::new();
    for model in list.config {
        let name = model.name.clone();
        ensure!(!name.is_empty(), "a model in the config has no name");
        // Where a key is left out, the text format joins a URL to the name.
        let shown = crate::sources::printable(&name);
        let plan = Plan::of(model).map_err(|error| error.during(format!("the model '{shown}'")))?;
        ensure!(!plans.contains_key(&name), "the config has the model '{shown}' twice");
        plans.insert(name, plan);
    }
    Ok(plans)
}

impl Plan {
    /// Serves the highest version.
    pub fn latest(base_path: String) -> Plan {
        Plan { base_path, policy: Policy::Latest(1), labels: BTreeMap::new() }
    }

    fn of(model: proto::ModelConfig) -> Result<Plan> {
        ensure!(!model.base_path.is_empty(), "there is no base_path");
        ensure!(
            ["", "tensorflow"].contains(&model.model_platform.as_str()),
            "expected the model_platform 'tensorflow', but found '{}'",
            model.model_platform
        );
        let choice = model.model_version_policy;
        let policy = match (choice.latest, choice.all, choice.specific) {
            (None, None, None) => Policy::Latest(1),
            (Some(latest), None, None) => Policy::Latest(latest.num_versions.max(1) as usize),
            (None, Some(_), None) => Policy::Latest(usize::MAX),
            (None, None, Some(specific)) => {
                ensure!(!specific.versions.is_empty(), "the policy 'specific' names no versions");
                Policy::Specific(specific.versions.into_iter().collect())
            }
            _ => return Err(error!(InvalidArgument, "there is more than one version policy")),
        };
        Ok(Plan { base_path: model.base_path, policy, labels: model.version_labels })
    }
}

impl Batching {
    pub fn of(given: BatchingParameters) -> Result<Batching> {
        let count = |name: &str, value: Option<Int64Value>| {
            let value = value.map(|value| value.value);
            ensure!(value.is_none_or(|value| value > 0), "{name} must be at least 1");
            Ok(value.map(|value| value as usize))
        };
        let largest = count("max_batch_size", given.max_batch_size)?.unwrap_or(1000);
        let executed = count("max_execution_batch_size", given.max_execution_batch_size)?;
        let max_rows =
            executed.filter(|_| given.enable_large_batch_splitting.value).unwrap_or(largest);
        let batches = count("max_enqueued_batches", given.max_enqueued_batches)?.unwrap_or(10);
        let sizes = &given.allowed_batch_sizes;
        ensure!(
            sizes.is_sorted_by(|a, b| a < b)
                && sizes.first().is_none_or(|&first| first > 0)
                && sizes.last().is_none_or(|&last| last as usize == max_rows),
            "allowed_batch_sizes must rise from at least 1 to the largest batch, {max_rows}, but \
             are {sizes:?}"
        );
        let micros = u32::try_from(given.batch_timeout_micros.value).map_err(|_| {
            error!(InvalidArgument, "batch_timeout_micros must be from 0 to {}", u32::MAX)
        })?;
        Ok(Batching {
            max_rows,
            timeout: Duration::from_micros(micros.into()),
            max_queued_rows: batches.saturating_mul(max_rows),
            sizes: sizes.iter().map(|&size| size as usize).collect(),
            pads: given.pad_variable_length_inputs,
            threads: count("num_batch_threads", given.num_batch_threads)?,
        })
    }
}
