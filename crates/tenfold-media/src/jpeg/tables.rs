//! The tables of ITU-T T.81.

use super::huffman::Lengths;

/// The place in a block of each coefficient in the order of coding. A corrupt run may overshoot
/// by 15, so the last place repeats.
pub const ZIGZAG: [u8; 128] = {
    let (mut order, mut next, mut diagonal) = ([63; 128], 0, 0_u8);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                order[next] = row * 8 + diagonal - row;
                next += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    order
};

/// The typical codes of annex K, for DC or AC and for luminance or chrominance.
pub fn typical_codes(is_ac: bool, is_chroma: bool) -> Lengths {
    let (counts, short): ([u8; 16], &[u8]) = match (is_ac, is_chroma) {
        (false, false) => ([0, 1, 5, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0], &[]),
        (false, true) => ([0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0], &[]),
        (true, false) => (
            [0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125],
            b"\x01\x02\x03\x00\x04\x11\x05\x12\x21\x31\x41\x06\x13\x51\x61\x07\x22\x71\x14\x32\
              \x81\x91\xa1\x08\x23\x42\xb1\xc1\x15\x52\xd1\xf0\x24\x33\x62\x72\x82",
        ),
        (true, true) => (
            [0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119],
            b"\x00\x01\x02\x03\x11\x04\x05\x21\x31\x06\x12\x41\x51\x07\x61\x71\x13\x22\x32\x81\
              \x08\x14\x42\x91\xa1\xb1\xc1\x09\x23\x33\x52\xf0\x15\x62\x72\xd1\x0a\x16\x24\x34\
              \xe1\x25\xf1",
        ),
    };
    // The other symbols follow in their own order.
    let is_used =
        |symbol: &u8| if is_ac { (1..=10).contains(&(symbol & 15)) } else { *symbol < 12 };
    let rest = (0..=u8::MAX).filter(|symbol| is_used(symbol) && !short.contains(symbol));
    Lengths { counts, symbols: short.iter().copied().chain(rest).collect() }
}

/// The typical quantization of annex K, row by row, scaled as libjpeg scales it.
pub fn typical_steps(is_chroma: bool, quality: u8) -> [u8; 64] {
    const LUMA: [[u8; 8]; 8] = [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ];
    /// The corner; all other steps are 99.
    const CHROMA: [[u8; 4]; 4] =
        [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]];
    let quality = u32::from(quality.clamp(1, 100));
    let percent = if quality < 50 { 5000 / quality } else { 200 - 2 * quality };
    std::array::from_fn(|at| {
        let step = match (is_chroma, at / 8, at % 8) {
            (false, row, column) => LUMA[row][column],
            (true, row @ 0..4, column @ 0..4) => CHROMA[row][column],
            _ => 99,
        };
        ((u32::from(step) * percent + 50) / 100).clamp(1, 255) as u8
    })
}
