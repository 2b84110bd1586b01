//! What is known of how a signature behaves, from its declaration and from its calls so far.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use rustc_hash::FxBuildHasher;
use tenfold::{Signature, TensorSpec, internal};
use tenfold_tensor::Tensor;

use crate::models::Task;

/// About what it costs to hand a call to another thread and back.
const QUICK: Duration = Duration::from_micros(50);
/// When a call that was thought quick is stopped, and left to a thread that may block.
pub const QUICK_LIMIT: Duration = Duration::from_millis(1);
/// How many batches are checked at first, and how many lie between two checks after that.
const FIRST_CHECKS: u64 = 4;
const CHECK_INTERVAL: u64 = 256;

#[derive(Default)]
pub struct Habits {
    pub writes_state: bool,
    input_count: usize,
    is_batchable: AtomicBool,
    /// What the program itself has against batches.
    objection: OnceLock<Option<String>>,
    /// The batches so far whose requests were all the same, and the others.
    batches: [AtomicU64; 2],
    /// A hash of the input sizes of the last call, if that was quick.
    quick_sizes: AtomicU64,
    /// A running mean of the time for one request.
    usual_nanos: AtomicU64,
}

impl Habits {
    pub fn of(signature: &Signature) -> Habits {
        let (inputs, outputs) = (signature.inputs(), signature.outputs());
        let has_batch_axis =
            |spec: &TensorSpec| spec.shape().is_none_or(|dims| dims.first() == Some(&None));
        let writes_state = internal::writes_state(signature);
        Habits {
            writes_state,
            input_count: inputs.len(),
            is_batchable: (!writes_state && inputs.iter().chain(outputs).all(has_batch_axis))
                .into(),
            ..Habits::default()
        }
    }

    /// The rows of a task that can be batched.
    pub(super) fn rows(&self, task: &Task) -> Option<usize> {
        let rows = *task.inputs.first()?.1.shape().first()?;
        let has_them = |(_, input): &(usize, Tensor)| input.shape().first() == Some(&rows);
        let is_whole = task.inputs.len() == self.input_count && task.inputs.iter().all(has_them);
        (self.is_batchable() && is_whole && rows > 0).then_some(rows)
    }

    pub(super) fn is_batchable(&self) -> bool {
        self.is_batchable.load(Relaxed)
    }

    /// Gives whether it was batched until now.
    pub(super) fn stop_batching(&self) -> bool {
        self.is_batchable.swap(false, Relaxed)
    }

    /// Why a row's result may depend on the others, as the program tells. `task` has run.
    pub(super) fn objection(&self, signature: &Signature, task: &Task) -> Option<&str> {
        let has_fixed_rows = |spec: &TensorSpec| {
            spec.shape().is_some_and(|dims| dims.iter().skip(1).all(Option::is_some))
        };
        let find = || {
            let inputs: Vec<Tensor> = task.inputs.iter().map(|input| input.1.clone()).collect();
            // A tokenizer, for one, pads its outputs to the longest row.
            if !signature.outputs().iter().all(has_fixed_rows)
                && !internal::has_static_shapes(signature, &inputs)
            {
                return Some("the sizes of an output may depend on the other rows".into());
            }
            internal::row_mixer(signature, &inputs).map(|op| format!("rows meet in a {op}"))
        };
        self.objection.get_or_init(find).as_deref()
    }

    /// Whether the next batch is to be compared with its requests' own results. Equal requests
    /// hide some ways of mixing rows, so they are counted apart.
    pub(super) fn needs_check(&self, is_varied: bool) -> bool {
        let count = self.batches[usize::from(is_varied)].load(Relaxed);
        count < FIRST_CHECKS || count.is_multiple_of(CHECK_INTERVAL)
    }

    pub(super) fn note_good_batch(&self, is_varied: bool) {
        self.batches[usize::from(is_varied)].fetch_add(1, Relaxed);
    }

    /// Whether the last call had these sizes and was quick, and may be stopped and repeated.
    pub(super) fn is_quick(&self, task: &Task) -> bool {
        !self.writes_state && self.quick_sizes.load(Relaxed) == sizes(task)
    }

    /// Notes the time that a task took alone.
    pub(super) fn note_time(&self, task: &Task, time: Duration) {
        self.quick_sizes.store(if time < QUICK { sizes(task) } else { 0 }, Relaxed);
        self.note_share(time);
    }

    /// Notes the time that went to one request.
    pub(super) fn note_share(&self, time: Duration) {
        let mean = self.usual_nanos.load(Relaxed);
        self.usual_nanos.store(mean - mean / 8 + time.as_nanos() as u64 / 8, Relaxed);
    }

    pub(super) fn usual_time(&self) -> Duration {
        Duration::from_nanos(self.usual_nanos.load(Relaxed))
    }
}

/// Never 0. Strings count with the order of magnitude of their lengths.
fn sizes(task: &Task) -> u64 {
    let mut hasher = FxBuildHasher.build_hasher();
    for (position, input) in &task.inputs {
        let bytes = input.as_strings().map_or(0, |strings| strings.iter().map(Vec::len).sum());
        (position, input.shape(), (bytes / 256).checked_ilog2()).hash(&mut hasher);
    }
    hasher.finish() | 1
}
