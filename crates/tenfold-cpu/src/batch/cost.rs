//! Into how many slices a batch is best cut. Costs are nanoseconds, summed over the threads.

use cranelift_entity::SecondaryMap;
use tenfold_hlo::ops::{Convolution, DotGeneral, While};
use tenfold_ir::{Block, Module, Op, Value};
use tenfold_kernels::Context;

use super::{Batch, dims};

/// Reading a byte of weights again, as far as arithmetic does not hide it.
const WEIGHT_BYTE: f64 = 0.015;
const CACHED_WEIGHT_BYTE: f64 = 0.004;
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
/// How often a loop is taken to run.
const LOOP_TURNS: f64 = 32.0;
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

/// The products of a function, and what goes with them.
#[derive(Default)]
struct Work {
    /// The time of the products over the batch.
    arithmetic: f64,
    /// The time that each slice takes anew.
    repeated: f64,
    /// The bytes of each product's result, and how often it is computed.
    activations: Vec<[f64; 2]>,
    /// False for what is made of constants alone, which is made once, when weights are packed.
    varies: SecondaryMap<Value, bool>,
}

impl Work {
    fn of(batch: &Batch, context: &Context) -> Work {
        let (module, mut work) = (batch.module, Work::default());
        module.arguments(batch.body).iter().for_each(|&argument| work.varies[argument] = true);
        work.add(batch, batch.body, 1.0, (6 * context.isa().lanes()) as f64);
        // Results go to memory in any case.
        let returned: f64 = module.returned(batch.body).iter().map(|&it| bytes(module, it)).sum();
        if let Some([bytes, _]) = work.activations.last_mut().filter(|it| returned >= it[0]) {
            *bytes = 0.0;
        }
        work
    }

    /// Adds a block that runs `turns` times, at `rate` multiply-adds in a nanosecond.
    fn add(&mut self, batch: &Batch, block: Block, turns: f64, rate: f64) {
        let (module, is_batched) = (batch.module, |value: Value| batch.axes[value].is_some());
        for op in module.ops(block) {
            let (operands, results) = (module.operands(op), module.results(op));
            let Some(&result) = results.first() else { continue };
            let varies = operands.iter().any(|&operand| self.varies[operand]);
            results.iter().for_each(|&result| self.varies[result] = varies);
            let product = depth(module, op).map(|depth| elements(module, result) * depth / rate);
            if let Some(body) = module.child_blocks(op).last().filter(|_| module.is::<While>(op)) {
                for (index, &argument) in module.arguments(body).iter().enumerate() {
                    let changes = module.returned(body)[index] != argument;
                    self.varies[argument] = changes || self.varies[operands[index]];
                    self.varies[results[index]] = true;
                }
                self.add(batch, body, LOOP_TURNS, rate);
            } else if !is_batched(result) {
                let all = operands.iter().chain(results).map(|&value| bytes(module, value));
                let moved = if varies { all.sum::<f64>() * SPILLED_BYTE } else { 0.0 };
                self.repeated += turns * (moved + product.unwrap_or(0.0));
            } else if let Some(product) = product {
                for &weight in operands.iter().filter(|&&operand| !is_batched(operand)) {
                    let bytes = bytes(module, weight);
                    let cost = match self.varies[weight] {
                        // It is packed in each call.
                        true => SPILLED_BYTE,
                        false if turns > 1.0 && bytes < CACHE_BYTES / 4.0 => CACHED_WEIGHT_BYTE,
                        false => WEIGHT_BYTE,
                    };
                    self.repeated += turns * bytes * cost;
                }
                self.arithmetic += turns * product;
                self.activations.push([bytes(module, result), turns]);
            }
        }
    }

    fn overhead(&self, count: usize, threads: usize) -> f64 {
        let is_apart = threads == 1 || is_shared_out(count, threads);
        let (slices, threads) = (count as f64, threads as f64);
        let of_kernel = |&[bytes, turns]: &[f64; 2]| {
            let in_cache = bytes / slices * if is_apart { threads } else { 1.0 };
            // In a loop, the threads' parts of a result meet on one of them in every turn.
            let share =
                if !is_apart && turns > 1.0 { 2.0 } else { (in_cache / CACHE_BYTES).min(1.0) };
            let meeting = if is_apart { 0.0 } else { threads * MEETING };
            turns * (slices * (START + meeting) + share * bytes * SPILLED_BYTE)
        };
        // The last of the slices that are shared out end unevenly.
        let waiting = if is_apart { (threads - 1.0) / slices } else { 1.0 };
        slices * self.repeated
            + self.activations.iter().map(of_kernel).sum::<f64>()
            + self.arithmetic * SHARING_LOSS * waiting
    }
}

fn bytes(module: &Module, value: Value) -> f64 {
    elements(module, value) * module.ty(value).dtype().map_or(0, |dtype| dtype.width()) as f64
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
