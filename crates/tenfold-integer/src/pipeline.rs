//! Runs one op after another on a band of rows, so that the images between them stay in cache.
//!
//! The rows that one band shares with the next are kept, so only the first band of a task computes
//! any twice.

use std::ops::Range;
use std::sync::LazyLock;

use tenfold_kernels::parts::{RoundDown, Scratch, Shared, check_dense, part, volume};
use tenfold_kernels::{Context, ConvGeometry, PoolGeometry, WindowAxis};

use crate::product::winograd;
use crate::{
    Centred, Elementwise, Finish, Kernels, PackedFilter, Plane, Table, Tile, conv2d, max_pool,
};

/// The images between the stages of a band stay in L2. This is for each lane, since CPUs with
/// wider vectors have more.
const BAND_BYTES: usize = 32 << 10;

/// Each stage runs on the thread of its band.
static ALONE: LazyLock<Context> = LazyLock::new(|| Context::with_threads(1));

/// An op from one image of bytes to another.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Convolution(&'a ConvGeometry, Centred, &'a PackedFilter, &'a Finish),
    MaxPool(&'a PoolGeometry, Centred),
    /// With its second operand, which is as large as the first.
    Sum(Plane, &'a [u8]),
    Lookup(&'a Table),
}

impl Stage<'_> {
    /// The most in a pipeline.
    pub const MOST: usize = 8;

    /// Whether every band of results reads some of the input, and not far more than its own rows.
    pub fn takes_window(height: WindowAxis) -> bool {
        let span = height.span();
        span.max(height.stride) <= 16 && height.padding.iter().all(|&padding| padding < span)
    }

    /// Whether a convolution is as fast in bands as it is whole.
    pub fn takes_convolution(kernels: &Kernels, geometry: &ConvGeometry) -> bool {
        Stage::takes_window(geometry.height) && !winograd::wins(&kernels.product, geometry)
    }

    /// The vertical window, and the shapes before and after, unless it works on single elements.
    fn window(&self) -> Option<(WindowAxis, [[usize; 4]; 2])> {
        match self {
            Stage::Convolution(of, ..) => Some((of.height, [of.input_shape(), of.output_shape()])),
            Stage::MaxPool(of, _) => Some((of.height, [of.input_shape(), of.output_shape()])),
            Stage::Sum(..) | Stage::Lookup(_) => None,
        }
    }

    /// Runs on so many images with this vertical window. The output is the whole's from `offset` on.
    fn run(
        &self,
        kernels: &Kernels,
        (batch, height): (usize, WindowAxis),
        input: &[u8],
        output: &mut [u8],
        offset: usize,
    ) {
        match *self {
            Stage::Convolution(geometry, form, filter, finish) => {
                let geometry = ConvGeometry { batch, height, ..*geometry };
                conv2d(&ALONE, &geometry, (input, form), filter, finish, output);
            }
            Stage::MaxPool(geometry, form) => {
                let geometry = PoolGeometry { batch, height, ..*geometry };
                max_pool(&ALONE, kernels, &geometry, (input, form), output);
            }
            Stage::Sum(plane, second) => {
                let columns = output.len();
                let operands = [input, &second[offset..]].map(|all| (all[..columns].as_ptr(), 0));
                let tile = Tile { rows: 1, columns, operands, result: (output.as_mut_ptr(), 0) };
                // SAFETY: all three have that many bytes.
                unsafe { Elementwise::Plane(plane).run(kernels, &tile) }
            }
            Stage::Lookup(table) => table.look_up(&ALONE, kernels, input, output),
        }
    }
}

/// What a stage reads and writes.
#[derive(Clone, Copy)]
struct Link {
    window: WindowAxis,
    /// The rows of the result, and the bytes of one.
    rows: usize,
    row_bytes: usize,
}

impl Link {
    /// The rows of the input that these of the result read, and the window on just those.
    fn reads(&self, rows: &Range<usize>) -> (Range<usize>, WindowAxis) {
        let WindowAxis { input, stride, padding: [before, _], .. } = self.window;
        let padded = rows.start * stride..(rows.end - 1) * stride + self.window.span();
        let [start, end] = [padded.start, padded.end].map(|row| row.clamp(before, before + input));
        let above = start.saturating_sub(padded.start).min(padded.len());
        let padding = [above, padded.len() - above - (end - start)];
        (start - before..end - before, WindowAxis { input: end - start, padding, ..self.window })
    }
}

struct Pipeline<'a> {
    kernels: &'a Kernels,
    stages: &'a [Stage<'a>],
    links: &'a [Link],
    input: &'a [u8],
    /// Of the input.
    row_bytes: usize,
    output: Shared<*mut u8>,
}

/// Gives each stage the result of the one before. The first must have a window, and no image may be
/// empty. Panics if the shapes or lengths disagree.
pub fn pipeline(
    context: &Context,
    kernels: &Kernels,
    stages: &[Stage],
    input: &[u8],
    output: &mut [u8],
) {
    let (window, [mut shape, _]) = stages[0].window().expect("the first stage has a window");
    check_dense("input", input.len(), shape);
    let (batch, row_bytes) = (shape[0], shape[2] * shape[3]);
    let mut links = [Link { window, rows: 0, row_bytes }; Stage::MOST];
    let links = &mut links[..stages.len()];
    for (link, stage) in links.iter_mut().zip(stages) {
        let each =
            WindowAxis { input: shape[1], window: 1, stride: 1, dilation: 1, padding: [0; 2] };
        let (window, [before, after]) = stage.window().unwrap_or((each, [shape; 2]));
        assert!(
            before == shape && volume(after) > 0,
            "a stage takes {before:?}, but got {shape:?}"
        );
        assert!(Stage::takes_window(window), "cannot run {window:?} in bands");
        (*link, shape) = (Link { window, rows: after[1], row_bytes: after[2] * after[3] }, after);
    }
    check_dense("output", output.len(), shape);
    let (rows, output) = (shape[1], Shared::new(output.as_mut_ptr()));
    let pipeline = Pipeline { kernels, stages, links, input, row_bytes, output };

    let between = links[..links.len() - 1].iter().map(|link| link.rows * link.row_bytes);
    let (image_bytes, band_bytes) =
        (between.sum::<usize>().max(1), BAND_BYTES * kernels.product.lanes);
    let (images, band) =
        ((band_bytes / image_bytes).max(1), rows.div_ceil(image_bytes.div_ceil(band_bytes)));
    let most = context.task_count(batch * image_bytes / 8);
    let tasks = most.min(batch.next_multiple_of(context.threads()));
    // Threads share out whole images if they can, and otherwise rows.
    let unit = if batch.is_multiple_of(tasks) || batch >= 4 * tasks { rows } else { 1 };
    context.parallel_for(tasks, &|task, _| {
        let own = part(batch * rows / unit, tasks, task);
        // SAFETY: no other task has these rows.
        unsafe {
            pipeline.task(own.start * unit..own.end * unit, images, band.next_multiple_of(2))
        };
    });
}

impl Pipeline<'_> {
    /// Computes some rows, counted through all images, which nothing else may touch meanwhile. A band
    /// has at most so many images, and so many rows of each.
    unsafe fn task(&self, mut own: Range<usize>, images: usize, band: usize) {
        let (last, _mode) = (self.links.len() - 1, RoundDown::enable());
        let (height, mut lengths) = (self.links[last].rows, [0; Stage::MOST]);
        let mut rows = band;
        for stage in (0..last).rev() {
            let (link, window) = (self.links[stage], self.links[stage + 1].window);
            rows = link.rows.min((rows - 1) * window.stride + window.span());
            lengths[stage] =
                (if images > 1 { images * link.rows } else { rows } * link.row_bytes).div_ceil(4);
        }
        let (_scratch, regions) = Scratch::regions(lengths);
        // SAFETY: the regions have these lengths, and do not overlap.
        let mut buffers: [&mut [u8]; Stage::MOST] = std::array::from_fn(|stage| unsafe {
            std::slice::from_raw_parts_mut(regions[stage].cast(), 4 * lengths[stage])
        });
        while !own.is_empty() {
            let (image, first) = (own.start / height, own.start % height);
            let (whole, end) = ((own.len() / height).min(images), height.min(first + own.len()));
            let count = if first == 0 && whole > 1 { whole } else { 1 };
            let bands = (end - first).div_ceil(band);
            let (mut held, pairs) = (Default::default(), (end - first).div_ceil(2));
            for pairs in (0..bands).map(|index| part(pairs, bands, index)) {
                let rows = first + 2 * pairs.start..end.min(first + 2 * pairs.end);
                // SAFETY: the caller vouches for the rows.
                unsafe { self.band(image..image + count, rows, &mut buffers, &mut held) };
            }
            own.start += count * (end - first);
        }
    }

    /// Computes some rows of one image, or all of several. `held` has the rows in each buffer.
    unsafe fn band(
        &self,
        images: Range<usize>,
        mut rows: Range<usize>,
        buffers: &mut [&mut [u8]; Stage::MOST],
        held: &mut [Range<usize>; Stage::MOST],
    ) {
        let (count, last) = (images.len(), self.links.len() - 1);
        let reads = |link: &Link, rows: &Range<usize>| match count {
            1 => link.reads(rows),
            _ => (0..count * link.window.input, link.window),
        };
        if count > 1 {
            rows.end *= count;
        }
        // From the last stage to the first: the rows that are still to be computed.
        let mut fresh: [Range<usize>; Stage::MOST] = Default::default();
        for (stage, link) in self.links.iter().enumerate().rev() {
            let kept = held[stage].end.saturating_sub(rows.start).min(rows.len());
            if stage < last && kept > 0 {
                let start = (rows.start - held[stage].start) * link.row_bytes;
                buffers[stage].copy_within(start..start + kept * link.row_bytes, 0);
            }
            fresh[stage] = rows.start + kept..rows.end;
            held[stage] = rows;
            if fresh[stage].is_empty() {
                break;
            }
            rows = reads(link, &fresh[stage]).0;
        }
        for (stage, link) in self.links.iter().enumerate().filter(|each| !fresh[each.0].is_empty())
        {
            let ((read, window), rows) = (reads(link, &fresh[stage]), &fresh[stage]);
            let (before, after) = buffers.split_at_mut(stage);
            let input = match before.last() {
                Some(buffer) => &buffer[..read.len() * self.links[stage - 1].row_bytes],
                None => {
                    let first = images.start * link.window.input + read.start;
                    &self.input[first * self.row_bytes..][..read.len() * self.row_bytes]
                }
            };
            let offset = (images.start * link.rows + rows.start) * link.row_bytes;
            let bytes = rows.len() * link.row_bytes;
            let output = match stage == last {
                // SAFETY: the caller vouches for these rows of the output.
                true => unsafe {
                    std::slice::from_raw_parts_mut(self.output.get().add(offset), bytes)
                },
                false => {
                    &mut after[0][(rows.start - held[stage].start) * link.row_bytes..][..bytes]
                }
            };
            self.stages[stage].run(self.kernels, (count, window), input, output, offset);
        }
    }
}
