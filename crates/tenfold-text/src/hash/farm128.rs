//! FarmHash's 128-bit fingerprint, which is CityHash128.

use super::farm64::{K0, K1, State, Word, fold, mix, number, rotate, up_to_16, weak, word};

/// TensorFlow's `Fingerprint128`: the low half, then the high one.
pub fn fingerprint128(bytes: &[u8]) -> [u64; 2] {
    let (seed, rest) = match bytes.len() {
        0..16 => ([K0, K1], bytes),
        _ => ([word(bytes, 0), word(bytes, 8) + K0], &bytes[16..]),
    };
    let halves = if rest.len() < 128 { short(rest, seed) } else { long(rest, seed) };
    halves.map(|half| half.0)
}

fn short(bytes: &[u8], [mut a, mut b]: [Word; 2]) -> [Word; 2] {
    let length = bytes.len();
    let (mut c, mut d);
    if length <= 16 {
        a = fold(a * K1) * K1;
        c = b * K1 + up_to_16(bytes);
        d = fold(a + if length >= 8 { word(bytes, 0) } else { c });
    } else {
        c = mix(word(bytes, length - 8) + K1, a);
        d = mix(b + number(length), c + word(bytes, length - 16));
        a += d;
        for block in bytes[..length - 1].chunks_exact(16) {
            a = (a ^ (fold(word(block, 0) * K1) * K1)) * K1;
            b ^= a;
            c = (c ^ (fold(word(block, 8) * K1) * K1)) * K1;
            d ^= c;
        }
    }
    let (a, b) = (mix(a, c), mix(d, b));
    [a ^ b, mix(b, a)]
}

fn long(bytes: &[u8], [x, y]: [Word; 2]) -> [Word; 2] {
    let length = bytes.len();
    let z = number(length) * K1;
    let first = rotate(y ^ K1, 49) * K1 + word(bytes, 0);
    let v = [first, rotate(first, 42) * K1 + word(bytes, 8)];
    let w = [rotate(y + z, 35) * K1 + x, rotate(x + word(bytes, 88), 53) * K1];
    let mut state = State { x, y, z, v, w };
    let left = length % 128;
    for block in bytes[..length - left].chunks_exact(64) {
        state.absorb(block, K1, number(1));
    }
    let State { mut x, mut y, mut z, mut v, mut w } = state;
    x += rotate(v[0] + z, 49) * K0;
    y = y * K0 + rotate(w[1], 37);
    z = z * K0 + rotate(w[0], 27);
    w[0] *= number(9);
    v[0] *= K0;
    for block in bytes.rchunks_exact(32).take(left.div_ceil(32)) {
        y = rotate(x + y, 42) * K0 + v[1];
        w[0] += word(block, 16);
        x = x * K0 + w[0];
        z += w[1] + word(block, 0);
        w[1] += v[0];
        v = weak(block, v[0] + z, v[1]);
        v[0] *= K0;
    }
    let (x, y) = (mix(x, v[0]), mix(y + z, w[0]));
    [mix(x + v[1], w[1]) + y, mix(x + w[1], y + v[1])]
}
