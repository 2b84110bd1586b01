//! Reading what one scan holds of one block.

use super::Block;
use super::huffman::{Bits, Table};
use super::markers::Scan;
use super::tables::ZIGZAG;

fn place(index: usize) -> usize {
    usize::from(ZIGZAG[index % ZIGZAG.len()]) % 64
}

/// Reads a whole block into zeros. Tells whether it has more than its DC coefficient.
#[inline(always)]
pub fn sequential(
    bits: &mut Bits,
    [dc, ac]: [&Table; 2],
    last: &mut i16,
    block: &mut Block,
) -> bool {
    // A copy stays in registers.
    let mut local = *bits;
    *last = last.wrapping_add(local.symbol_and_value(dc).1);
    block[0] = *last;
    let mut index = 1;
    while index < 64 {
        let (symbol, value) = local.symbol_and_value(ac);
        if value == 0 && symbol != 0xf0 {
            break;
        }
        index += usize::from(symbol >> 4);
        block[place(index)] = value;
        index += 1;
    }
    *bits = local;
    index > 1
}

pub fn dc(bits: &mut Bits, table: &Table, scan: &Scan, last: &mut i16, block: &mut Block) {
    if scan.refines {
        block[0] |= (bits.take(1) << scan.shift) as i16;
    } else {
        *last = last.wrapping_add(bits.symbol_and_value(table).1);
        block[0] = *last << scan.shift;
    }
}

/// The number of blocks that a symbol declares to have no more new coefficients.
fn end_of_band(bits: &mut Bits, symbol: u8) -> u32 {
    let size = u32::from(symbol >> 4);
    (1 << size) + bits.take(size)
}

/// `ended` counts the blocks, from this one on, that have no new coefficients.
pub fn first_ac(bits: &mut Bits, table: &Table, scan: &Scan, ended: &mut u32, block: &mut Block) {
    let mut index = scan.band[0];
    while *ended == 0 && index <= scan.band[1] {
        let (symbol, value) = bits.symbol_and_value(table);
        index += usize::from(symbol >> 4);
        if value != 0 {
            block[place(index)] = value << scan.shift;
        } else if symbol != 0xf0 {
            *ended = end_of_band(bits, symbol);
        }
        index += 1;
    }
    *ended = ended.saturating_sub(1);
}

/// Gives the coefficients that are known one more bit, and adds those for which it is the first.
pub fn refine_ac(bits: &mut Bits, table: &Table, scan: &Scan, ended: &mut u32, block: &mut Block) {
    let (bit, mut index) = (1 << scan.shift, scan.band[0]);
    let mut local = *bits;
    while index <= scan.band[1] {
        let (mut zeros, mut new) = (u8::MAX, 0);
        if *ended == 0 {
            let (symbol, value) = local.symbol_and_value(table);
            if value == 0 && symbol != 0xf0 {
                *ended = end_of_band(&mut local, symbol);
            } else {
                (zeros, new) = (symbol >> 4, value.signum() * bit);
            }
        }
        while index <= scan.band[1] {
            let known = &mut block[place(index)];
            index += 1;
            if *known != 0 {
                let grows = local.take(1) as i16 & i16::from(*known & bit == 0);
                *known = known.wrapping_add(grows * known.signum() * bit);
            } else if zeros == 0 {
                *known = new;
                break;
            } else {
                zeros -= 1;
            }
        }
    }
    *bits = local;
    *ended = ended.saturating_sub(1);
}
