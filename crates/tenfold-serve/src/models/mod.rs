//! The models that are served, and which version of one a request means.

mod files;
mod metadata;
mod version;
mod warm_up;
mod watcher;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::sync::{Notify, oneshot, watch};

pub use version::{Task, Version};
use watcher::{Order, Watcher};

use crate::config::{Batching, Plan};
use crate::error::{Error, Result, ensure, error};
use crate::metrics::{Metrics, Page};
use crate::proto::{Code, ModelSpec, ModelVersionStatus, State, StatusProto};
use crate::sources::Access;
use crate::{Flags, lock};

/// How long a question about a model's status waits for the model's first load.
const STATUS_PATIENCE: Duration = Duration::from_secs(5);

/// What every part of a server shares.
pub struct Context {
    pub flags: Flags,
    pub access: Access,
    pub batching: Option<Batching>,
    pub metrics: Metrics,
    /// Told when the server's readiness may have changed.
    pub changed: Notify,
}

/// What requests see of one model. Only its watcher writes it.
#[derive(Default)]
struct View {
    /// Whether the first look at its source has ended.
    is_settled: bool,
    serving: BTreeMap<i64, Arc<Version>>,
    /// The version for requests that name none.
    default: Option<i64>,
    labels: BTreeMap<String, i64>,
    /// Of the versions that are served, and the latest of the others.
    states: BTreeMap<i64, (State, Option<Error>)>,
    /// Why the model is not served as its config says.
    trouble: Option<Error>,
}

/// One model. Its watcher ends when this is dropped.
pub struct Model {
    pub name: Arc<str>,
    view: watch::Receiver<View>,
    orders: mpsc::Sender<Order>,
}

pub struct Models {
    context: Arc<Context>,
    by_name: Mutex<BTreeMap<String, Arc<Model>>>,
    /// Why the config that is in force is not the latest.
    config_trouble: Mutex<Option<Error>>,
}

impl Models {
    pub fn new(context: Arc<Context>) -> Models {
        Models { context, by_name: Mutex::default(), config_trouble: Mutex::default() }
    }

    /// Serves just these models from now on. Each receiver tells how one's loading went.
    pub fn apply(
        &self,
        plans: BTreeMap<String, Plan>,
    ) -> Result<Vec<oneshot::Receiver<Result<()>>>> {
        let mut models = lock(&self.by_name);
        let (mut kept, mut orders, mut outcomes) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (name, plan) in plans {
            let model = models.get(&name).cloned().map_or_else(|| self.start(&name), Ok)?;
            let (done, outcome) = oneshot::channel();
            orders.push((model.clone(), Order { plan, done }));
            outcomes.push(outcome);
            kept.insert(name, model);
        }
        for (model, order) in orders {
            // A watcher lives as long as its model.
            let _ = model.orders.send(order);
        }
        *models = kept;
        self.context.changed.notify_one();
        Ok(outcomes)
    }

    fn start(&self, name: &str) -> Result<Arc<Model>> {
        let ((orders, inbox), (publisher, view)) =
            (mpsc::channel(), watch::channel(View::default()));
        let (name, context) = (Arc::<str>::from(name), self.context.clone());
        let own_name = name.clone();
        crate::spawn("watcher", move || Watcher::new(own_name, context, publisher).run(&inbox))?;
        Ok(Arc::new(Model { name, view, orders }))
    }

    /// Notes why the config cannot be used, or that it can again.
    pub fn set_config_trouble(&self, trouble: Option<Error>) {
        let earlier = std::mem::replace(&mut *lock(&self.config_trouble), trouble.clone());
        if let Some(error) = trouble.filter(|error| Some(error) != earlier.as_ref()) {
            tracing::error!(%error, "the last good config stays in force");
        }
    }

    pub fn get(&self, name: &str) -> Option<Arc<Model>> {
        lock(&self.by_name).get(name).cloned()
    }

    /// Whether no model is in its first load, and whether any is served, if there are any.
    pub fn readiness(&self) -> (bool, bool) {
        let models = lock(&self.by_name);
        let views = || models.values().map(|model| model.view.borrow());
        let is_serving = models.is_empty() || views().any(|view| !view.serving.is_empty());
        (views().all(|view| view.is_settled), is_serving)
    }

    /// The states of the versions that `spec` means, the highest first.
    pub async fn status(&self, spec: &ModelSpec) -> Result<Vec<ModelVersionStatus>> {
        let name = &spec.name;
        let no_versions = || error!(NotFound, "Could not find any versions of model {name}");
        let model = self.get(name).ok_or_else(no_versions)?;
        let _ = tokio::time::timeout(STATUS_PATIENCE, model.settled()).await;
        let config_trouble = lock(&self.config_trouble).clone();
        let view = model.view.borrow();
        let (wanted, trouble) =
            (view.named(spec)?, view.trouble.as_ref().or(config_trouble.as_ref()));
        let status = |(&version, (state, own)): (&i64, &(State, Option<Error>))| {
            let error = own.as_ref().or(trouble.filter(|_| *state == State::AVAILABLE));
            let status = error.map_or_else(StatusProto::default, |error| StatusProto {
                error_code: Code(error.code as i32),
                error_message: error.message.clone(),
            });
            ModelVersionStatus { version, state: *state, status: Some(status) }
        };
        let states = view.states.iter().rev();
        let all: Vec<_> =
            states.filter(|state| wanted.is_none_or(|only| only == *state.0)).map(status).collect();
        match (wanted, &view.trouble) {
            _ if !all.is_empty() => Ok(all),
            (Some(only), _) => {
                Err(error!(NotFound, "Could not find version {only} of model {name}"))
            }
            (None, Some(trouble)) => Err(error!(NotFound, "{}: {trouble}", no_versions())),
            (None, None) => Err(no_versions()),
        }
    }

    pub fn write_metrics(&self, page: &mut Page) {
        let (models, has_bad_config) = (lock(&self.by_name), lock(&self.config_trouble).is_some());
        for (name, model) in models.iter() {
            for number in model.view.borrow().serving.keys() {
                let labels = [("model_name", &**name), ("version", &number.to_string())];
                page.gauge("tenfold_version_available", &labels, 1.0);
            }
        }
        for (name, model) in models.iter() {
            let is_troubled = has_bad_config || model.view.borrow().trouble.is_some();
            page.gauge("tenfold_model_troubled", &[("model_name", name)], is_troubled.into());
        }
    }
}

impl Model {
    async fn settled(&self) {
        if !self.view.borrow().is_settled {
            let _ = self.view.clone().wait_for(|view| view.is_settled).await;
        }
    }

    /// The version that `spec` means. A request waits for a model's first load.
    pub async fn version(&self, spec: &ModelSpec) -> Result<Arc<Version>> {
        self.settled().await;
        let view = self.view.borrow();
        let named = view.named(spec)?;
        let version = named.or(view.default).and_then(|number| view.serving.get(&number));
        version.cloned().ok_or_else(|| not_found(&spec.name, named))
    }
}

impl View {
    /// The version that `spec` names, by number or label.
    fn named(&self, spec: &ModelSpec) -> Result<Option<i64>> {
        let label = &spec.version_label;
        if label.is_empty() {
            return Ok(spec.version.as_ref().map(|version| version.value));
        }
        ensure!(spec.version.is_none(), "expected a version or a label, but found both");
        let number = self.labels.get(label).copied();
        ensure!(number.is_some(), "Unrecognized servable version label: {label}");
        Ok(number)
    }
}

/// Clients look for these words.
pub fn not_found(name: &str, version: Option<i64>) -> Error {
    match version {
        Some(number) => {
            error!(NotFound, "Servable not found for request: Specific({name}, {number})")
        }
        None => error!(NotFound, "Servable not found for request: Latest({name})"),
    }
}
