//! The microkernel for the usual case, in which sums become bytes while they are in registers.

#![allow(clippy::needless_range_loop, reason = "the indices are those of registers")]

use super::finish::Block;
use super::floats::{self, Floats};
use super::tile::{self, Tiles};
use crate::simd::{Dot, MOST_BYTES, Simd};

/// Multiplies and finishes as many of the rows as make whole tiles, and gives their number. The
/// sums must have a start, and their own memory is not used.
pub(super) unsafe fn multiply<D: Dot>(tiles: &Tiles, floats: &Floats, block: &Block) -> usize {
    let is_whole = tiles.columns.is_multiple_of(D::S::LANES);
    // SAFETY: the caller vouches for the instruction set, the tiles and the block.
    unsafe {
        D::run(
            #[inline(always)]
            move |s| match (tiles.columns / D::S::LANES, floats.needs_one_offset) {
                _ if !is_whole => 0,
                (1, true) => down::<D, 12, 1, true>(s, *tiles, floats, block),
                (1, false) => down::<D, 12, 1, false>(s, *tiles, floats, block),
                (2, true) => down::<D, 6, 2, true>(s, *tiles, floats, block),
                (2, false) => down::<D, 6, 2, false>(s, *tiles, floats, block),
                (4, true) if D::S::PANEL_VECTORS == 4 => {
                    down::<D, 6, 4, true>(s, *tiles, floats, block)
                }
                (4, false) if D::S::PANEL_VECTORS == 4 => {
                    down::<D, 6, 4, false>(s, *tiles, floats, block)
                }
                _ => 0,
            },
        )
    }
}

#[inline(always)]
unsafe fn down<D: Dot, const ROWS: usize, const VECTORS: usize, const ONE: bool>(
    s: D::S,
    mut tiles: Tiles,
    floats: &Floats,
    block: &Block,
) -> usize {
    let Some(start) = tiles.start else { return 0 };
    let (packer, count, width) = (floats.packer(s), tiles.rows / ROWS, VECTORS * D::S::LANES);
    let sources = floats.words.each_ref().map(|words| words[block.column..].as_ptr());
    let (mut target, stride) = (block.target(0, 1), block.output_columns);
    for index in 0..count {
        // SAFETY: the words are padded, and the caller vouches for these rows.
        unsafe {
            let mut sums =
                tile::sum::<D, false, ROWS>(s, &mut tiles, index * ROWS, VECTORS, (start, 0));
            for vector in 0..VECTORS {
                let mut words = [s.splat(0); 4];
                for word in 0..4 {
                    words[word] = s.load(sources[word].add(vector * D::S::LANES).cast());
                }
                for row in 0..ROWS {
                    sums[row][vector] = floats::scale(s, sums[row][vector], words, ONE);
                }
            }
            for group in 0..ROWS * VECTORS / 4 {
                let mut four = [s.splat(0); 4];
                for place in 0..4 {
                    four[place] = sums[(4 * group + place) / VECTORS][place % VECTORS];
                }
                let mut bytes = [0; MOST_BYTES];
                s.store(bytes.as_mut_ptr(), packer.in_order(s, four));
                for row in 0..4 / VECTORS {
                    bytes.as_ptr().add(row * width).copy_to_nonoverlapping(target, width);
                    target = target.wrapping_add(stride);
                }
            }
        }
    }
    count * ROWS
}
