//! Philox 4x32-10, the counter-based generator behind all of TensorFlow's random numbers on a CPU.

use std::array::from_fn;
use std::f64::consts::TAU;
use std::hash::{BuildHasher, RandomState};

use tenfold_ir::DType;

/// Each value of the counter gives a block of four words.
#[derive(Clone, Copy)]
pub struct Philox {
    pub key: u64,
    pub counter: u128,
}

impl Philox {
    /// The generator of an op with the attributes `seed` and `seed2`. Two zeros ask for any.
    pub fn seeded(seed: i64, seed2: i64) -> Philox {
        let any = |salt: u8| RandomState::new().hash_one(salt);
        let (key, stream) =
            if (seed, seed2) == (0, 0) { (any(0), any(1)) } else { (seed as u64, seed2 as u64) };
        Philox { key, counter: u128::from(stream) << 64 }
    }

    /// The generator of a stateless op, whose seed is mixed first.
    pub fn scrambled(seed: [u64; 2]) -> Philox {
        let mixed = Philox { key: 0x0246_1e29_3ec8_f720, counter: join(seed) }.block();
        Philox {
            key: wide(mixed[0], mixed[1]),
            counter: u128::from(wide(mixed[2], mixed[3])) << 64,
        }
    }

    pub fn skipped(self, blocks: u64) -> Philox {
        Philox { counter: self.counter.wrapping_add(blocks.into()), ..self }
    }

    #[inline]
    pub fn block(&mut self) -> [u32; 4] {
        self.blocks::<1>()[0]
    }

    /// The next blocks. Each round of one waits for the last, so several take little longer.
    #[inline]
    pub fn blocks<const N: usize>(&mut self) -> [[u32; 4]; N] {
        let counters: [u128; N] = from_fn(|at| self.counter.wrapping_add(at as u128));
        let [mut a, mut b, mut c, mut d] =
            [0, 32, 64, 96].map(|shift| counters.map(|counter| (counter >> shift) as u32));
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        for _ in 0..10 {
            for at in 0..N {
                let first = u64::from(a[at]) * 0xD251_1F53;
                let second = u64::from(c[at]) * 0xCD9E_8D57;
                a[at] = (second >> 32) as u32 ^ b[at] ^ key[0];
                c[at] = (first >> 32) as u32 ^ d[at] ^ key[1];
                (b[at], d[at]) = (second as u32, first as u32);
            }
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        self.counter = self.counter.wrapping_add(N as u128);
        from_fn(|at| [a[at], b[at], c[at], d[at]])
    }

    /// The words of one block after the other, without end.
    pub fn words(mut self) -> impl FnMut() -> u32 {
        let (mut block, mut used) = ([0; 4], 4);
        move || {
            if used == 4 {
                (block, used) = (self.block(), 0);
            }
            used += 1;
            block[used - 1]
        }
    }
}

pub fn wide(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

pub fn join([low, high]: [u64; 2]) -> u128 {
    u128::from(low) | u128::from(high) << 64
}

/// A number in [0, 1) that `dtype`, a float of at most 32 bits, holds exactly.
#[inline]
pub fn unit(word: u32, dtype: DType) -> f32 {
    let bits = match dtype {
        DType::F16 => 10,
        DType::BF16 => 7,
        _ => 23,
    };
    f32::from_bits(1.0_f32.to_bits() | word << (32 - bits) >> 9) - 1.0
}

/// A number in [0, 1).
#[inline]
pub fn unit_double(high: u32, low: u32) -> f64 {
    f64::from_bits(1.0_f64.to_bits() | wide(low, high & 0xf_ffff)) - 1.0
}

pub fn unit_doubles(block: [u32; 4]) -> [f64; 2] {
    [unit_double(block[0], block[1]), unit_double(block[2], block[3])]
}

/// Two standard normal numbers, by the Box-Muller transform.
pub fn normals(first: u32, second: u32) -> [f32; 2] {
    let radius = (-2.0 * unit(first, DType::F32).max(1e-7).ln()).sqrt();
    let (sine, cosine) = ((TAU * f64::from(unit(second, DType::F32))) as f32).sin_cos();
    [sine * radius, cosine * radius]
}

pub fn normal_doubles(block: [u32; 4]) -> [f64; 2] {
    let [first, second] = unit_doubles(block);
    let (radius, (sine, cosine)) = ((-2.0 * first.max(1e-7).ln()).sqrt(), (TAU * second).sin_cos());
    [sine * radius, cosine * radius]
}
