//! Into how many slices a batch is best cut. Costs are nanoseconds, summed over the threads.

use cranelift_entity::SecondaryMap;
use tenfold_hlo::ops::{Convolution, DotGeneral};
use tenfold_ir::{Module, Op, Value};
use tenfold_kernels::Context;

use super::{Batch, dims};

/// Reading a byte of weights again, as far as arithmetic does not hide it.
const WEIGHT_BYTE: f64 = 0.015;
/// Writing a byte to memory and reading it back.
const SPILLED_BYTE: f64 = 0.1;
/// The share of an activation that goes to memory grows with its size, up to this.
const CACHE_BYTES: f64 = 16e6;
/// Starting a kernel, and for each thread, waiting for the others at its end.
const START: f64 = 500.0;
const MEETING: f64 = 1500.0;
/// What threads lose of a kernel that they share, to uneven parts and to each other's caches.
const SHARING_LOSS: f64 = 0.12;
/// The least share of the time, and the least time, that slices must save.
const LEAST_GAIN: [f64; 2] = [0.02, 50e3];
const MOST_SLICES: usize = 1024;

/// Whether threads take whole slices. Otherwise all work on one slice after another.
pub fn is_shared_out(count: usize, threads: usize) -> bool {
    threads > 1 && (count.is_multiple_of(threads) || count >= 8 * threads)
}

/// The fastest count of slices, unless that is one.
pub fn best_count(batch: &Batch, context: &Context) -> Option<usize> {
    let (work, threads) = (Work::of(batch, context), context.threads());
    let counts = (2..=MOST_SLICES.min(batch.size)).filter(|&count| batch.divides_into(count));
    let costs = counts.map(|count| (work.overhead(count, threads), count));
    let (least, count) = costs.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let gain = work.overhead(1, threads) - least;
    (gain > LEAST_GAIN[1].max(LEAST_GAIN[0] * work.arithmetic)).then_some(count)
}

#[derive(Default)]
struct Work {
    /// The time of the products over the batch.
    arithmetic: f64,
    /// The time that each slice takes anew.
    repeated: f64,
    /// The bytes of each product's result. Those of the last are 0 if the function returns them.
    activations: Vec<f64>,
}

impl Work {
    fn of(batch: &Batch, context: &Context) -> Work {
        let (module, mut work) = (batch.module, Work::default());
        let is_batched = |value: Value| batch.axes[value].is_some();
        let bytes = |value: Value| {
            elements(module, value) * module.ty(value).dtype().map_or(0, |it| it.width()) as f64
        };
        // What is made of constants alone is made once, when weights are packed.
        let mut varies = SecondaryMap::<Value, bool>::new();
        module.arguments(batch.body).iter().for_each(|&argument| varies[argument] = true);
        for op in module.ops(batch.body) {
            let (operands, results) = (module.operands(op), module.results(op));
            let Some(&result) = results.first() else { continue };
            let does_vary = operands.iter().any(|&operand| varies[operand]);
            results.iter().for_each(|&result| varies[result] = does_vary);
            let product = depth(module, op)
                .map(|depth| elements(module, result) * depth / (6 * context.isa().lanes()) as f64);
            if !is_batched(result) {
                let all = operands.iter().chain(results).map(|&value| bytes(value));
                let moved = if does_vary { all.sum::<f64>() * SPILLED_BYTE } else { 0.0 };
                work.repeated += moved + product.unwrap_or(0.0);
            } else if let Some(product) = product {
                for &weight in operands.iter().filter(|&&operand| !is_batched(operand)) {
                    // A weight that is not constant is packed in each call.
                    let cost = if varies[weight] { SPILLED_BYTE } else { WEIGHT_BYTE };
                    work.repeated += bytes(weight) * cost;
                }
                work.arithmetic += product;
                work.activations.push(bytes(result));
            }
        }
        let returned = module.returned(batch.body).iter().map(|&result| bytes(result));
        if let Some(last) = work.activations.last_mut().filter(|it| returned.sum::<f64>() >= **it) {
            *last = 0.0;
        }
        work
    }

    fn overhead(&self, count: usize, threads: usize) -> f64 {
        let (slices, kernels) = (count as f64, self.activations.len() as f64);
        let (at_once, waiting) = match (is_shared_out(count, threads), threads as f64) {
            _ if threads == 1 => (1.0, 0.0),
            // The last slices end unevenly.
            (true, threads) => (threads, self.arithmetic * SHARING_LOSS / 2.0 * threads / slices),
            (false, threads) => {
                (1.0, self.arithmetic * SHARING_LOSS + slices * kernels * threads * MEETING)
            }
        };
        let spilled = |&bytes: &f64| bytes * (bytes / slices * at_once / CACHE_BYTES).min(1.0);
        let spilled = self.activations.iter().map(spilled).sum::<f64>() * SPILLED_BYTE;
        slices * (self.repeated + kernels * START) + spilled + waiting
    }
}

fn elements(module: &Module, value: Value) -> f64 {
    dims(module, value).iter().map(|&size| size as f64).product()
}

/// The terms in each sum of a product or a convolution.
fn depth(module: &Module, op: Op) -> Option<f64> {
    let right = dims(module, *module.operands(op).get(1)?);
    let size = |axis: usize| right.get(axis).map(|&size| size as f64);
    if let Some(convolution) = module.view::<Convolution>(op) {
        let outputs = size(convolution.dimension_numbers.kernel_output_feature_dimension)?;
        return Some(elements(module, convolution.rhs.value) / outputs.max(1.0));
    }
    let numbers = module.view::<DotGeneral>(op)?.dot_dimension_numbers;
    numbers.rhs_contracting_dimensions.into_iter().map(size).product()
}
