//! Runs the float model on samples, and keeps a [`Distribution`] of each tensor that needs one.
//!
//! The statistics are ops of the model that is run, so they are compiled with it and read each
//! tensor while it is in the cache. Only their small results leave the plan.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::Function;
use tenfold_ir::{Attributes, Builder, DType, List, Module, Op, Position, Result, Source, Value};
use tenfold_quant::{Distribution, Summary};

use super::edit::{build, ints, ops_of};
use super::kernels::{Kernels, Kind, activations, channels, name};
use super::running::{self, Loader, Sample};
use crate::file::TENSORS;
use crate::ops;

/// About how many elements of each tensor are kept, from all samples together.
const KEPT_ELEMENTS: usize = 1 << 16;
/// A row of a softmax whose elements are all below this is masked as a whole.
const MASKED: f32 = -1e3;
/// The results for each tensor.
const STATISTICS: usize = 5;

#[derive(Default)]
pub(super) struct Observations {
    pub tensors: FxHashMap<Value, Distribution>,
    /// For the input of each softmax, the least that was the greatest of a row.
    pub peaks: FxHashMap<Value, f32>,
}

impl Observations {
    pub fn observe(
        &mut self,
        loader: Loader,
        module: &Module,
        (function, samples): (Function, &[Sample]),
        kernels: Kernels,
    ) -> Result<()> {
        let (watched, softmaxes) = watched(module, function, kernels);
        let (mut probe, mut results) = (module.clone(), Vec::new());
        probe.edit(|b| {
            for &value in &watched {
                results.extend(statistics(b, value, samples.len())?);
            }
            for &value in &softmaxes {
                move_after(b, value);
                results.push(build::<ops::ReduceMax>(b, &[value, ints(b, &[-1])?], DType::F32)?);
            }
            Ok(())
        })?;
        let call = running::load(loader, probe, function, &results)?;
        let mut rangeless = FxHashSet::default();
        for (index, sample) in samples.iter().enumerate() {
            let results = call(&sample.inputs).map_err(|error| sample.blame(error))?;
            let (summaries, peaks) = results.split_at(STATISTICS * watched.len());
            for (&value, results) in watched.iter().zip(summaries.chunks(STATISTICS)) {
                let [lowest, highest, sums, sampled] = [1, 2, 3, 4].map(|at| results[at].words());
                // A model may compute NaN and then select another value. Such a tensor has no range.
                if sums.iter().any(|sum: &f32| sum.is_nan()) {
                    rangeless.insert(value);
                    continue;
                }
                let stride = (samples.len() * sampled.len() / (2 * KEPT_ELEMENTS)).max(1);
                self.tensors.entry(value).or_default().add(&Summary {
                    rows: results[0].at(0).to_i128() as usize,
                    lowest: &lowest,
                    highest: &highest,
                    sums: &sums,
                    sampled: if index % stride == 0 { &sampled } else { &[] },
                });
            }
            for (&value, peaks) in softmaxes.iter().zip(peaks) {
                let peaks = peaks.words::<f32>();
                let least = self.peaks.entry(value).or_insert(f32::INFINITY);
                *least = peaks.iter().copied().filter(|&peak| peak > MASKED).fold(*least, f32::min);
            }
        }
        self.tensors.retain(|value, seen| seen.channels() > 0 && !rangeless.contains(value));
        self.peaks.retain(|_, peak| peak.is_finite());
        Ok(())
    }
}

/// Whether a recurrent op keeps its state in `value`, which no other op may then read.
fn is_state(module: &Module, value: Value) -> bool {
    module.defining_op(value).is_some_and(|op| {
        let records: List<Attributes> = module.attributes(op).value(TENSORS).unwrap_or_default();
        module.is::<ops::State>(op)
            || records.iter().any(|it| it.value("is_variable") == Some(true))
    })
}

/// The tensors whose ranges are needed, in order, and the inputs of softmaxes. What only moves the
/// elements of one tensor has that one's range.
fn watched(module: &Module, function: Function, kernels: Kernels) -> (Vec<Value>, Vec<Value>) {
    let (mut watched, mut softmaxes) = (Vec::new(), Vec::new());
    let keeps_range = |op: Op| {
        kernels.kind(module, op) == Some(Kind::Move)
            && super::kernels::floats(module, module.operands(op)).count() == 1
            && activations(module, module.operands(op)).count() == 1
    };
    for op in ops_of(module, function) {
        let Some(kind) = kernels.kind(module, op) else { continue };
        let is_moved = |&value: &Value| module.defining_op(value).is_some_and(keeps_range);
        // These need the channels, or the range, of just the tensor that they read.
        let is_exact = kind == Kind::Product || matches!(name(module, op), "mul" | "add");
        let operands = activations(module, module.operands(op));
        watched.extend(operands.filter(|value| is_exact || !is_moved(value)));
        watched.extend(activations(module, module.results(op)).filter(|value| !is_moved(value)));
        if name(module, op) == "softmax" {
            softmaxes.extend(activations(module, module.operands(op)));
        }
    }
    if let Some(body) = function.body(module) {
        let ends = [module.arguments(body), module.returned(body)];
        watched.extend(ends.into_iter().flat_map(|values| activations(module, values)));
    }
    let mut seen = FxHashSet::default();
    watched.retain(|&value| !is_state(module, value) && seen.insert(value));
    (watched, softmaxes)
}

fn move_after(b: &Builder, value: Value) {
    let module = b.module();
    let next = match module.source(value) {
        Source::Result(op, _) => module.next_op(op),
        Source::Argument(block, _) => module.ops(block).next(),
        _ => None,
    };
    next.into_iter().for_each(|op| _ = b.move_to(Position::Before(op)));
}

/// Builds the sizes of `value` as rows of channels, and then the other parts of a [`Summary`].
fn statistics(b: &Builder, value: Value, samples: usize) -> Result<[Value; STATISTICS]> {
    let width = channels(&b.module(), value).filter(|&size| size <= KEPT_ELEMENTS).unwrap_or(1);
    move_after(b, value);
    let rows = build::<ops::Reshape>(b, &[value, ints(b, &[-1, width as i32])?], DType::F32)?;
    let (sizes, down) = (build::<ops::ShapeOf>(b, &[rows], DType::I32)?, [rows, ints(b, &[0])?]);
    let int = |op: fn(&Builder, &[Value], DType) -> Result<Value>, x, y: &[i32]| {
        op(b, &[x, ints(b, y)?], DType::I32)
    };
    let kept = (KEPT_ELEMENTS / (samples * width).max(1)).max(1) as i32;
    let half = int(build::<ops::FloorDiv>, sizes, &[2 * kept, i32::MAX])?;
    // An odd stride is unlikely to keep to one column of an image.
    let strides = int(build::<ops::Add>, int(build::<ops::Mul>, half, &[2, 0])?, &[1, 1])?;
    Ok([
        sizes,
        build::<ops::ReduceMin>(b, &down, DType::F32)?,
        build::<ops::ReduceMax>(b, &down, DType::F32)?,
        build::<ops::Sum>(b, &down, DType::F32)?,
        build::<ops::StridedSlice>(b, &[rows, half, sizes, strides], DType::F32)?,
    ])
}
