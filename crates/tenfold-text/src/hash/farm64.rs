//! FarmHash's 64-bit fingerprint, and the steps that the 128-bit one shares with it.

use std::num::Wrapping;

pub(super) type Word = Wrapping<u64>;

pub(super) const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
pub(super) const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);

/// TensorFlow's `Fingerprint64`.
pub fn fingerprint64(bytes: &[u8]) -> u64 {
    match bytes.len() {
        0..=16 => up_to_16(bytes).0,
        17..=64 => up_to_64(bytes).0,
        _ => long(bytes).0,
    }
}

pub(super) fn number(value: usize) -> Word {
    Wrapping(value as u64)
}

pub(super) fn word(bytes: &[u8], at: usize) -> Word {
    Wrapping(u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes")))
}

pub(super) fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

pub(super) fn fold(word: Word) -> Word {
    Wrapping(super::fold(word.0))
}

fn mix_by(u: Word, v: Word, factor: Word) -> Word {
    fold((v ^ fold((u ^ v) * factor)) * factor) * factor
}

pub(super) fn mix(u: Word, v: Word) -> Word {
    mix_by(u, v, Wrapping(0x9ddf_ea08_eb38_2d69))
}

pub(super) fn up_to_16(bytes: &[u8]) -> Word {
    let length = bytes.len();
    let factor = K2 + number(2 * length);
    let byte = |at: usize| number(bytes[at].into());
    let half = |at: usize| byte(at) | byte(at + 1) << 8 | byte(at + 2) << 16 | byte(at + 3) << 24;
    match length {
        0 => K2,
        1..4 => {
            let (low, high) = (byte(0) + (byte(length / 2) << 8), byte(length - 1) << 2);
            fold((low * K2) ^ ((number(length) + high) * K0)) * K2
        }
        4..8 => mix_by(number(length) + (half(0) << 3), half(length - 4), factor),
        _ => {
            let (a, b) = (word(bytes, 0) + K2, word(bytes, length - 8));
            mix_by(rotate(b, 37) * factor + a, (rotate(a, 25) + b) * factor, factor)
        }
    }
}

fn up_to_64(bytes: &[u8]) -> Word {
    let length = bytes.len();
    let factor = K2 + number(2 * length);
    let a = word(bytes, 0) * if length <= 32 { K1 } else { K2 };
    let b = word(bytes, 8);
    let (c, d) = (word(bytes, length - 8) * factor, word(bytes, length - 16) * K2);
    let y = rotate(a + b, 43) + rotate(c, 30) + d;
    let z = mix_by(y, a + rotate(b + K2, 18) + c, factor);
    if length <= 32 {
        return z;
    }
    let (e, f) = (word(bytes, 16) * factor, word(bytes, 24));
    let (g, h) = ((y + word(bytes, length - 32)) * factor, (z + word(bytes, length - 24)) * factor);
    mix_by(rotate(e + f, 43) + rotate(g, 30) + h, e + rotate(f + a, 18) + g, factor)
}

/// A cheap hash of the first 32 bytes and two seeds.
pub(super) fn weak(bytes: &[u8], a: Word, b: Word) -> [Word; 2] {
    let (first, last) = (a + word(bytes, 0), word(bytes, 24));
    let sum = first + word(bytes, 8) + word(bytes, 16);
    [sum + last, rotate(b + first + last, 21) + rotate(sum, 44) + first]
}

/// What is carried from one block of 64 bytes to the next.
#[derive(Default)]
pub(super) struct State {
    pub x: Word,
    pub y: Word,
    pub z: Word,
    pub v: [Word; 2],
    pub w: [Word; 2],
}

impl State {
    pub fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let State { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v[0] + word(block, 8), 37) * factor) ^ (w[1] * weight);
        let y = rotate(y + v[1] + word(block, 48), 42) * factor + v[0] * weight + word(block, 40);
        let z = rotate(z + w[0], 33) * factor;
        let v = weak(block, v[1] * factor, x + w[0]);
        let w = weak(&block[32..], z + w[1], y + word(block, 16));
        *self = State { x: z, y, z: x, v, w };
    }
}

fn long(bytes: &[u8]) -> Word {
    let (seed, length) = (number(81), bytes.len());
    let y = seed * K1 + number(113);
    let z = fold(y * K2 + number(113)) * K2;
    let mut state = State { x: seed * K2 + word(bytes, 0), y, z, ..State::default() };
    for block in bytes[..length - 1].chunks_exact(64) {
        state.absorb(block, K1, number(1));
    }
    let factor = K1 + ((state.z & number(0xff)) << 1);
    state.w[0] += number((length - 1) % 64);
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    state.absorb(&bytes[length - 64..], factor, number(9));
    let State { x, y, z, v, w } = state;
    mix_by(mix_by(v[0], w[0], factor) + fold(y) * K0 + z, mix_by(v[1], w[1], factor) + x, factor)
}
