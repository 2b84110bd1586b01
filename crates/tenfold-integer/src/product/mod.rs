//! Convolutions of NHWC images, and matrix products.
//!
//! Inputs are multiplied as they are stored. Their zero point, times the total of each column of
//! weights, comes off the bias.

mod ahead;
mod depthwise;
mod direct;
mod filter;
mod finish;
mod finishing;
mod floats;
mod gather;
pub(crate) mod leaves;
pub(crate) mod sifted;
mod tile;
pub(crate) mod winograd;

pub use filter::{Layout, PackedFilter, Weights};
pub use finish::{Finish, Sums};
use tenfold_kernels::parts::{Scratch, Shared, check_dense, part, volume};
use tenfold_kernels::{Context, ConvGeometry, WindowAxis};

use crate::{Centred, Kernels, Kind};
use filter::Panels;
use leaves::Leaves;

/// A way to convolve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Direct,
    /// Winograd's F(4×4, 3×3), which in integers is exact.
    Winograd,
    Depthwise,
}

impl Method {
    /// What [`conv2d`] does with these operands.
    pub fn choose(geometry: &ConvGeometry, input: Centred, filter: &PackedFilter) -> Method {
        match filter.panels {
            Panels { layout: Layout::DepthwisePairs | Layout::DepthwiseQuads, .. } => {
                Method::Depthwise
            }
            Panels { layout: Layout::Pairs { .. }, zero: 0, .. }
                if input.kind.width() == 1 && winograd::wins(&filter.kernels.product, geometry) =>
            {
                Method::Winograd
            }
            _ => Method::Direct,
        }
    }
}

/// A convolution whose sizes have been checked.
#[derive(Clone, Copy)]
struct Job<'a> {
    leaves: &'a Leaves,
    geometry: &'a ConvGeometry,
    /// The result's height and width.
    positions: [usize; 2],
    input: &'a [u8],
    form: Centred,
    /// If there are any, each row of a matrix has one, which is added to the zero point.
    zeros: &'a [i32],
    panels: Panels,
    packed: &'a [u8],
    finish: &'a Finish,
    output: Shared<*mut u8>,
}

impl<'a> Job<'a> {
    fn new(
        kernels: &'a Kernels,
        geometry: &'a ConvGeometry,
        (input, form): (&'a [u8], Centred),
        (packed, panels): (&'a [u8], Panels),
        finish: &'a Finish,
        output: &'a mut [u8],
    ) -> Job<'a> {
        let ([batch, height, width, columns], leaves) = (geometry.output_shape(), &kernels.product);
        let is_short = form == Centred { kind: Kind::I16, zero: 0 };
        assert!(form.kind.width() <= 2 && form.kind.holds(form.zero.into()), "bad input {form:?}");
        assert!(finish.columns == columns && (finish.sums == Sums::Narrow || is_short));
        assert!(match panels.layout {
            Layout::Pairs { groups } => groups == geometry.groups,
            Layout::Quads { groups } => {
                groups == geometry.groups && form.kind.width() == 1 && panels.zero == 0
            }
            Layout::DepthwisePairs => depthwise::serves(geometry),
            Layout::DepthwiseQuads => {
                let takes_bytes = form.kind.width() == 1 && panels.zero == 0;
                takes_bytes
                    && depthwise::serves(geometry)
                    && depthwise::quads::serves(leaves, geometry, finish)
            }
        });
        check_dense("input", input.len(), [volume(geometry.input_shape()), form.kind.width()]);
        check_dense("output", output.len(), [batch, height, width, columns, finish.kind.width()]);
        let (positions, output) = ([height, width], Shared::new(output.as_mut_ptr()));
        Job { leaves, geometry, positions, input, form, zeros: &[], panels, packed, finish, output }
    }

    fn pixels(&self) -> usize {
        self.geometry.batch * self.positions[0] * self.positions[1]
    }

    /// About how long one thread takes for so many words of products.
    fn nanos(&self, words: usize) -> usize {
        words / (5 * self.leaves.lanes) + self.pixels() * self.geometry.output_channels / 8
    }

    /// A block of results that starts at `[row, column]` and has `[rows, columns]`.
    fn block<T>(&self, sums: *const T, start: [usize; 2], size: [usize; 2]) -> finish::Block<T> {
        let ([row, column], [rows, columns]) = (start, size);
        let (output, output_columns) = (self.output.get(), self.geometry.output_channels);
        let stride = self.panels.width;
        finish::Block { sums, stride, rows, column, columns, output, row, output_columns }
    }
}

/// Convolves a dense image, whose padding is its zero point. The input has at most 16 bits.
///
/// Panics if a length disagrees with `geometry`, or the filter was packed for other operands.
pub fn conv2d(
    context: &Context,
    geometry: &ConvGeometry,
    input: (&[u8], Centred),
    filter: &PackedFilter,
    finish: &Finish,
    output: &mut [u8],
) {
    assert_eq!(filter.shape, geometry.filter_shape(), "the filter has another shape");
    let packed = (filter.bytes(), filter.panels);
    let job = Job::new(filter.kernels, geometry, input, packed, finish, output);
    match Method::choose(geometry, input.1, filter) {
        _ if job.pixels() == 0 => {}
        Method::Direct => direct::run(context, &job),
        Method::Winograd => winograd::run(context, &job),
        Method::Depthwise => depthwise::run(context, &job),
    }
}

/// As [`conv2d`], for bytes with a zero point for each image, which their type must hold.
pub fn conv2d_with_zeros(
    context: &Context,
    geometry: &ConvGeometry,
    (input, kind, zeros): (&[u8], Kind, &[i32]),
    filter: &PackedFilter,
    finish: &Finish,
    output: &mut [u8],
) {
    let shape @ [_, _, depth, columns] = geometry.filter_shape();
    assert!(filter.shape == shape && zeros.len() == geometry.batch && kind.width() == 1);
    if *geometry == matrix_geometry([zeros.len(), depth, columns]) && !zeros.is_empty() {
        let (input, packed) = ((input, Centred { kind, zero: 0 }), (filter.bytes(), filter.panels));
        let job = Job::new(filter.kernels, geometry, input, packed, finish, output);
        return direct::run(context, &Job { zeros, ..job });
    }
    let geometry = &ConvGeometry { batch: 1, ..*geometry };
    let from = volume(geometry.input_shape());
    let to = volume([volume(geometry.output_shape()), finish.kind.width()]);
    check_dense("output", output.len(), [zeros.len(), to]);
    for (image, &zero) in zeros.iter().enumerate() {
        let input = (&input[image * from..][..from], Centred { kind, zero });
        conv2d(context, geometry, input, filter, finish, &mut output[image * to..][..to]);
    }
}

/// The convolution that a product of matrices is.
pub fn matrix_geometry([rows, depth, columns]: [usize; 3]) -> ConvGeometry {
    let unit = WindowAxis { input: 1, window: 1, stride: 1, dilation: 1, padding: [0, 0] };
    let (input_channels, output_channels) = (depth, columns);
    ConvGeometry {
        batch: rows,
        height: unit,
        width: unit,
        input_channels,
        output_channels,
        groups: 1,
    }
}

/// Multiplies dense `[outer, inner, rows, depth]` matrices by the `[outer, inner, depth, columns]`
/// ones in `right`, which are packed as they are needed. Panics as [`conv2d`] does.
pub fn batch_matmul(
    context: &Context,
    kernels: &Kernels,
    (left, form): (&[u8], Centred),
    right: &Weights,
    finish: &Finish,
    output: &mut [u8],
) {
    right.check();
    let [outer, inner, depth, columns] = right.shape;
    let (count, shape) = (volume([outer, inner]), [1, 1, depth, columns]);
    let rows = left.len() / volume([count, depth, form.kind.width()]);
    let geometry = matrix_geometry([count * rows, depth, columns]);
    let layout = Layout::choose(kernels, &geometry, [form, right.form], finish);
    let panels = Panels::new(kernels, layout, shape, right.form);
    let job = Job::new(kernels, &geometry, (left, form), (&[], panels), finish, output);
    let nanos = job.nanos(count * (rows + 64) * panels.words * columns);
    let parts = context.threads().min(context.task_count(nanos)).div_ceil(count).min(panels.count);
    context.parallel_ranges(count * parts, nanos, &|items, _| {
        let _mode = finish.mode();
        let (_scratch, [packed]) = Scratch::regions([panels.len()]);
        // SAFETY: the region has that length, and is this task's.
        let packed = unsafe { std::slice::from_raw_parts_mut(packed.cast(), 4 * panels.len()) };
        for item in items {
            let (matrix, own) = (item / parts, part(panels.count, parts, item % parts));
            let start = matrix / inner * right.strides[0] + matrix % inner * right.strides[1];
            let weights = Weights { data: &right.data[start..], shape, ..*right };
            for index in own.clone() {
                panels.pack(
                    &weights,
                    index,
                    &mut packed[index * panels.bytes()..][..panels.bytes()],
                );
            }
            let (job, blocks) = (Job { packed, ..job }, rows.div_ceil(direct::block_rows(&panels)));
            for block in (0..blocks).map(|block| part(rows, blocks, block)) {
                let rows = matrix * rows + block.start..matrix * rows + block.end;
                // SAFETY: no other task has these rows and panels.
                unsafe { direct::multiply(&job, 0, rows, own.clone()) };
            }
        }
    });
}
