//! Convolutions with one input and one output channel in each group.

pub(super) mod pairs;
pub(super) mod quads;

use tenfold_kernels::parts::part;
use tenfold_kernels::{Context, ConvGeometry, WindowAxis};

use super::{Job, Layout};

/// So many products of 16-bit inputs and centred weights fit a sum of 32 bits.
const MOST_TAPS: usize = 256;
/// The input that one channel after another is taken from stays in L2.
const STRIPE_BYTES: usize = 192 << 10;

/// Whether these kernels take the convolution. One stores the padding, so that may not be huge.
pub(super) fn serves(geometry: &ConvGeometry) -> bool {
    let ConvGeometry { height, width, input_channels, output_channels, groups, .. } = *geometry;
    let is_modest = |axis: WindowAxis| {
        let extras = [axis.padding[0], axis.padding[1], axis.stride, axis.dilation];
        axis.input > 0 && extras.into_iter().all(|extra| extra <= axis.input + 32)
    };
    groups > 1
        && [input_channels, output_channels] == [groups; 2]
        && height.window.saturating_mul(width.window) <= MOST_TAPS
        && is_modest(height)
        && is_modest(width)
}

pub(super) fn run(context: &Context, job: &Job) {
    let (geometry, [down, _]) = (job.geometry, job.positions);
    let nanos = job.nanos(job.pixels() * job.panels.words * geometry.groups);
    let threads = context.threads().min(context.task_count(nanos));
    let image_bytes = job.input.len() / geometry.batch;
    let stripes =
        image_bytes.div_ceil(STRIPE_BYTES).next_multiple_of(threads.div_ceil(geometry.batch));
    let pairs = down.div_ceil(2);
    let stripes = stripes.min(pairs);
    context.parallel_ranges(geometry.batch * stripes, nanos, &|items, _| {
        let _mode = job.finish.mode();
        let mut ring = (job.panels.layout == Layout::DepthwisePairs).then(|| pairs::Ring::new(job));
        for item in items {
            let (image, own) = (item / stripes, part(pairs, stripes, item % stripes));
            for panel in 0..job.panels.count {
                let rows = 2 * own.start..down.min(2 * own.end);
                // SAFETY: no other task has these rows of this image.
                unsafe {
                    match &mut ring {
                        Some(ring) => ring.stripe(image, rows, panel),
                        None => quads::stripe(job, image, rows, panel),
                    }
                }
            }
        }
    });
}
