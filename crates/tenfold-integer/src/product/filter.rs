//! Weights, as they are given and as they are packed.
//!
//! A panel has the total of each of its columns, and then the columns' words: all the first ones,
//! then all the second ones. A word has two or four signed bytes, as neighbouring terms of a sum.
//! A depthwise panel's words have taps that are one above the other.

use tenfold_kernels::parts::{Shared, check_view, volume};
use tenfold_kernels::{AlignedBuffer, Context, ConvGeometry, Restorer, Saver, Storable, storable};

use super::leaves::Quads;
use super::{Finish, depthwise, winograd};
use crate::simd::dealt_place;
use crate::{Centred, Kernels};

/// An HWIO filter of bytes. A matrix is a filter of one tap.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    pub data: &'a [u8],
    pub form: Centred,
    pub shape: [usize; 4],
    pub strides: [usize; 4],
}

impl Weights<'_> {
    pub(super) fn check(&self) {
        let Centred { kind, zero } = self.form;
        assert!(kind.width() == 1 && kind.holds(zero.into()), "cannot pack {:?}", self.form);
        check_view("filter", self.data.len(), self.shape.into_iter().zip(self.strides));
    }
}

/// How a filter is packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// For products of 16 bits, which take any operands.
    Pairs { groups: usize },
    /// For products of bytes with weights whose zero point is 0.
    Quads { groups: usize },
    /// For one input and one output channel in each group: two centred taps of 16 bits.
    DepthwisePairs,
    /// For 3 × 3 of those: three bytes and a zero, and then a zero and three bytes. They are dealt.
    DepthwiseQuads,
}

impl Layout {
    /// The fastest layout for these operands.
    pub fn choose(
        kernels: &Kernels,
        geometry: &ConvGeometry,
        [input, weights]: [Centred; 2],
        finish: &Finish,
    ) -> Layout {
        let (groups, leaves) = (geometry.groups, &kernels.product);
        let takes_bytes = input.kind.width() == 1 && weights.signed_zero() == 0;
        match leaves.quads {
            _ if depthwise::serves(geometry) => {
                match takes_bytes && depthwise::quads::serves(leaves, geometry, finish) {
                    true => Layout::DepthwiseQuads,
                    false => Layout::DepthwisePairs,
                }
            }
            _ if winograd::wins(leaves, geometry) => Layout::Pairs { groups },
            // A picture's bytes are all over their range, so sifting them is of no use.
            Some(Quads::Sifted(_)) if geometry.input_channels <= 4 => Layout::Pairs { groups },
            Some(_) if takes_bytes => Layout::Quads { groups },
            _ => Layout::Pairs { groups },
        }
    }
}

impl Storable for Layout {
    fn save(&self, saver: &mut Saver) {
        let (case, groups) = match *self {
            Layout::Pairs { groups } => (0, groups),
            Layout::Quads { groups } => (1, groups),
            Layout::DepthwisePairs => (2, 0),
            Layout::DepthwiseQuads => (3, 0),
        };
        saver.number(case);
        saver.number(groups);
    }

    fn restore(restorer: &mut Restorer) -> Option<Layout> {
        let [case, groups] = Storable::restore(restorer)?;
        let (pairs, quads) = (Layout::Pairs { groups }, Layout::Quads { groups });
        [pairs, quads, Layout::DepthwisePairs, Layout::DepthwiseQuads].get(case).copied()
    }
}

/// The sizes of a packed filter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Panels {
    pub layout: Layout,
    /// The zero point of the packed bytes.
    pub zero: i32,
    pub groups: usize,
    /// Of one group.
    pub columns: usize,
    pub count: usize,
    /// The columns of a panel, their words, and the bytes of one.
    pub width: usize,
    pub words: usize,
    pub word_bytes: usize,
}

storable!(Panels { layout, zero, groups, columns, count, width, words, word_bytes });

impl Panels {
    pub fn new(kernels: &Kernels, layout: Layout, shape: [usize; 4], form: Centred) -> Panels {
        let [height, taps, channels, columns] = shape;
        let (depth, leaves) = (volume([height, taps, channels]), &kernels.product);
        let (groups, width, words, word_bytes) = match layout {
            Layout::Pairs { groups } => (groups, leaves.panel, depth.div_ceil(2), 2),
            Layout::Quads { groups } if matches!(leaves.quads, Some(Quads::Sifted(_))) => {
                (groups, leaves.panel, 2 * depth.div_ceil(8), 4)
            }
            Layout::Quads { groups } => (groups, leaves.panel, depth.div_ceil(4), 4),
            Layout::DepthwiseQuads => {
                assert!(
                    shape[..3] == [3, 3, 1] && columns >= 4 * leaves.lanes,
                    "bad filter {shape:?}"
                );
                (1, 4 * leaves.lanes, 6, 4)
            }
            Layout::DepthwisePairs => (1, 2 * leaves.lanes, volume([height.div_ceil(2), taps]), 4),
        };
        assert!(depth > 0 && columns > 0 && columns.is_multiple_of(groups), "bad filter {shape:?}");
        let (zero, columns) = (form.signed_zero(), columns / groups);
        Panels {
            layout,
            zero,
            groups,
            columns,
            count: columns.div_ceil(width),
            width,
            words,
            word_bytes,
        }
    }

    /// Of one panel.
    pub fn bytes(&self) -> usize {
        volume([self.width, volume([self.words, self.word_bytes]).saturating_add(4)])
    }

    /// Of all panels, in units of 32 bits.
    pub fn len(&self) -> usize {
        volume([self.groups, self.count, self.bytes()]) / 4
    }

    /// The first column of a group's panel `index`. A kernel that takes only whole ones has the last
    /// overlap the one before.
    pub fn first(&self, index: usize) -> usize {
        match self.layout {
            Layout::DepthwiseQuads => (index * self.width).min(self.columns - self.width),
            _ => index * self.width,
        }
    }

    /// The totals and the words of panel `index`, counted through all groups.
    pub fn panel<'a>(&self, packed: &'a [u8], index: usize) -> (&'a [i32], &'a [u8]) {
        let (totals, words) =
            packed[index * self.bytes()..][..self.bytes()].split_at(4 * self.width);
        (bytemuck::cast_slice(totals), words)
    }

    /// Fills panel `index`.
    pub fn pack(&self, weights: &Weights, index: usize, panel: &mut [u8]) {
        let (totals, words) = panel.split_at_mut(4 * self.width);
        let totals: &mut [i32] = bytemuck::cast_slice_mut(totals);
        let first = self.first(index % self.count);
        let columns = self.width.min(self.columns - first);
        let start = (index / self.count * self.columns + first) * weights.strides[3];
        let weights = Weights { data: &weights.data[start..], ..*weights };
        match self.layout {
            Layout::Pairs { .. } => self.pack_bytes::<2>(&weights, columns, totals, words),
            Layout::Quads { .. } => self.pack_bytes::<4>(&weights, columns, totals, words),
            Layout::DepthwisePairs => self.pack_taps(&weights, columns, totals, words),
            Layout::DepthwiseQuads => self.deal_taps(&weights, totals, words),
        }
    }

    fn pack_bytes<const TERMS: usize>(
        &self,
        weights: &Weights,
        columns: usize,
        totals: &mut [i32],
        words: &mut [u8],
    ) {
        let Weights { data, shape: [height, taps, channels, _], strides, .. } = *weights;
        let (depth, flip) = (height * taps * channels, weights.form.flip());
        let is_dense = [(height, taps * channels), (taps, channels), (channels, 1)]
            .into_iter()
            .zip(strides)
            .all(|((size, dense), stride)| size == 1 || stride == dense);
        let (words, _) = words.as_chunks_mut::<TERMS>();
        let mut terms = 0..depth;
        if columns < self.width || depth < self.words * TERMS {
            words.fill([self.zero as u8; TERMS]);
        }
        if is_dense {
            for (word, row) in words.chunks_exact_mut(self.width).take(depth / TERMS).enumerate() {
                for (column, slot) in row[..columns].iter_mut().enumerate() {
                    slot.copy_from_slice(&data[column * strides[3] + word * TERMS..][..TERMS]);
                }
                row[..columns].as_flattened_mut().iter_mut().for_each(|byte| *byte ^= flip);
            }
            terms.start = depth / TERMS * TERMS;
        }
        for term in terms {
            let (tap, channel) =
                if channels == depth { (0, term) } else { (term / channels, term % channels) };
            let start =
                if tap == 0 { 0 } else { tap / taps * strides[0] + tap % taps * strides[1] };
            let source = &data[start + channel * strides[2]..];
            for (column, slot) in
                words[term / TERMS * self.width..][..columns].iter_mut().enumerate()
            {
                slot[term % TERMS] = source[column * strides[3]] ^ flip;
            }
        }
        self.add_up(words, totals);
    }

    fn add_up<const TERMS: usize>(&self, words: &[[u8; TERMS]], totals: &mut [i32]) {
        /// So many bytes fit a sum of 16 bits.
        const RUN: usize = 256;
        totals.fill(self.zero.wrapping_mul((self.words * TERMS) as i32).wrapping_neg());
        for rows in words.chunks(RUN * self.width) {
            let mut sums = [[0_i16; TERMS]; super::tile::MOST_COLUMNS];
            for row in rows.chunks_exact(self.width) {
                let terms = sums.as_flattened_mut().iter_mut().zip(row.as_flattened());
                terms.for_each(|(sum, &byte)| *sum += i16::from(byte as i8));
            }
            for (total, sums) in totals.iter_mut().zip(sums) {
                *total = total.wrapping_add(sums.into_iter().map(i32::from).sum());
            }
        }
    }

    fn deal_taps(&self, weights: &Weights, totals: &mut [i32], words: &mut [u8]) {
        let (Weights { data, strides, form, .. }, (words, _)) = (*weights, words.as_chunks_mut());
        totals.fill(0);
        for (x, column) in (0..3).flat_map(|x| (0..self.width).map(move |column| (x, column))) {
            let tap = |y: usize| data[y * strides[0] + x * strides[1] + column * strides[3]];
            let taps @ [a, b, c] = [0, 1, 2].map(|y| tap(y) ^ form.flip());
            let place = dealt_place(column, self.width / 4);
            words[x * self.width + place] = [a, b, c, 0];
            words[(3 + x) * self.width + place] = [0, a, b, c];
            totals[column] += taps.into_iter().map(|tap| i32::from(tap as i8)).sum::<i32>();
        }
    }

    fn pack_taps(&self, weights: &Weights, columns: usize, totals: &mut [i32], words: &mut [u8]) {
        let Weights { data, shape: [height, taps, ..], strides, .. } = *weights;
        let words: &mut [[i16; 2]] = bytemuck::cast_slice_mut(words);
        words.fill([0; 2]);
        totals.fill(0);
        for (y, x) in (0..height).flat_map(|y| (0..taps).map(move |x| (y, x))) {
            for (column, total) in totals[..columns].iter_mut().enumerate() {
                let byte = data[y * strides[0] + x * strides[1] + column * strides[3]];
                let centred = i32::from((byte ^ weights.form.flip()) as i8) - self.zero;
                words[(y / 2 * taps + x) * self.width + column][y % 2] = centred as i16;
                *total += centred;
            }
        }
    }
}

/// A filter in the layout of a set of kernels: one flat buffer, and the sizes that it was made for.
pub struct PackedFilter {
    pub(super) kernels: &'static Kernels,
    pub(super) shape: [usize; 4],
    pub(super) panels: Panels,
    data: AlignedBuffer,
}

storable!(PackedFilter { kernels, shape, panels, data });

impl PackedFilter {
    /// Panics unless the weights are bytes that hold their zero point, and are not empty.
    pub fn pack(
        context: &Context,
        kernels: &'static Kernels,
        layout: Layout,
        weights: &Weights,
    ) -> Self {
        weights.check();
        let panels = Panels::new(kernels, layout, weights.shape, weights.form);
        let mut data = AlignedBuffer::zeroed(panels.len());
        let (target, bytes) = (Shared::new(data.as_mut_ptr().cast::<u8>()), panels.bytes());
        context.parallel_ranges(panels.groups * panels.count, panels.len(), &|indices, _| {
            for index in indices {
                // SAFETY: each task has its own panels of the buffer.
                let panel = unsafe {
                    std::slice::from_raw_parts_mut(target.get().add(index * bytes), bytes)
                };
                panels.pack(weights, index, panel);
            }
        });
        PackedFilter { kernels, shape: weights.shape, panels, data }
    }

    /// The bytes that [`PackedFilter::pack`] allocates.
    pub fn bytes_for(kernels: &Kernels, layout: Layout, shape: [usize; 4], form: Centred) -> usize {
        Panels::new(kernels, layout, shape, form).len() * 4
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.data)
    }
}
