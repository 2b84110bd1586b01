//! The inner loops of products, for one instruction set.

use super::depthwise::{pairs, quads};
use super::finish::{self, Block, Lanes};
use super::finishing;
use super::floats::{self, Floats};
use super::gather::{self, Windows};
use super::sifted::Sieve;
use super::tile::{self, Tiles};
use super::winograd::transform;
use crate::simd::{Dot, Simd};

#[derive(Debug)]
pub(crate) struct Leaves {
    pub(crate) lanes: usize,
    /// The columns of a panel of weights.
    pub(super) panel: usize,
    /// Both sides are pairs of 16 bits.
    pub(super) pairs: unsafe fn(&Tiles),
    /// The right side is pairs of bytes, which are widened as they are read.
    pub(super) byte_pairs: unsafe fn(&Tiles),
    pub(super) quads: Option<Quads>,
    pub(super) widen: unsafe fn(*const u8, usize, i16, *mut u8),
    pub(super) recentre: unsafe fn(&[i32], &[i32], *mut i32),
    pub(super) gather: unsafe fn(&Windows, std::ops::Range<usize>, *mut u8, usize),
    pub(super) finish: unsafe fn(&Lanes, &Block),
    pub(super) finish_in_floats: unsafe fn(&Floats, &Block),
    pub(super) pair_rows: unsafe fn(&pairs::Pairing),
    pub(super) depthwise: unsafe fn(&pairs::Taps),
    pub(super) winograd: transform::Transforms,
}

/// A product of four bytes with four signed ones.
#[derive(Debug, Clone, Copy)]
#[allow(dead_code, reason = "each architecture has only some")]
pub(crate) enum Quads {
    Native(Native),
    /// Of unsigned bytes, but only of small ones.
    Sifted(&'static Sieve),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Native {
    pub(super) multiply: unsafe fn(&Tiles),
    pub(super) multiply_and_finish: unsafe fn(&Tiles, &Floats, &Block) -> usize,
    pub(super) depthwise: unsafe fn(&quads::Sweep),
    is_unsigned: bool,
}

impl Quads {
    #[allow(dead_code, reason = "some architectures have none")]
    pub const fn native<D: Dot>(is_unsigned: bool) -> Quads {
        Quads::Native(Native {
            multiply: tile::multiply::<D, false>,
            multiply_and_finish: finishing::multiply::<D>,
            depthwise: quads::sweep::<D>,
            is_unsigned,
        })
    }

    /// The bits to flip in a signed byte, to make it what the product takes.
    pub(super) fn flip(self) -> u8 {
        if matches!(self, Quads::Native(Native { is_unsigned: false, .. })) { 0 } else { 0x80 }
    }
}

impl Leaves {
    /// `P` multiplies pairs.
    pub const fn of<P: Dot>(quads: Option<Quads>) -> Leaves {
        Leaves {
            lanes: P::S::LANES,
            panel: P::S::LANES * P::S::PANEL_VECTORS,
            pairs: tile::multiply::<P, false>,
            byte_pairs: tile::multiply::<P, true>,
            quads,
            widen: tile::widen::<P::S>,
            recentre: tile::recentre::<P::S>,
            gather: gather::gather::<P::S>,
            finish: finish::requantize::<P::S>,
            finish_in_floats: floats::requantize::<P::S>,
            pair_rows: pairs::pair_rows::<P::S>,
            depthwise: pairs::sum_taps::<P>,
            winograd: transform::Transforms::of::<P::S>(),
        }
    }
}
