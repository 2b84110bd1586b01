//! Random numbers. `rng_bit_generator` gives the bits that XLA gives on a CPU.

use std::sync::atomic::{AtomicU64, Ordering};

use tenfold_ir::{DType, Result, Scalar, Tensor, Type, Types, bail, ensure, family, smallvec};

use super::dynamic::sized_by;
use crate::attributes::{RngAlgorithm, RngDistribution};
use crate::interpreter::{Data, Known, Run, single};
use crate::rules::{Rules, Style, one, op};
use crate::typing;

family![Rng, RngBitGenerator];

op! {
    /// Random numbers of `shape`: uniform from `a` up to `b`, or normal with mean `a` and standard
    /// deviation `b`. Each run draws new ones.
    Effectful "stablehlo.rng" Rng(a: T, b: T, shape: Int)
        { rng_distribution: RngDistribution } -> result
}

impl Rules for Rng {
    fn infer(&self) -> Result<Types> {
        typing::expect_scalar("a", &self.a)?;
        typing::expect_scalar("b", &self.b)?;
        let (dtype, kind) = (typing::numbers(&self.a.ty)?, self.rng_distribution);
        let fits = dtype.is_float() || (kind == RngDistribution::Uniform && !dtype.is_complex());
        ensure!(fits, "has no {} distribution of {}", kind.name(), dtype.name());
        let Some(rank) =
            self.shape.dim(0).get().filter(|&rank| rank <= tenfold_tensor::limits::MAX_RANK)
        else {
            bail!("needs 'shape' to be a short vector of known length, but got {}", self.shape.ty)
        };
        one(sized_by(
            "shape",
            &self.shape,
            &self.a.ty.with_shape(tenfold_ir::Shape::of_rank(rank)),
        )?)
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        static DRAWS: AtomicU64 = AtomicU64::new(0);
        let key = DRAWS.fetch_add(1, Ordering::Relaxed);
        let (a, b, (dtype, dims)) =
            (self.a.data()?.at(0), self.b.data()?.at(0), self.declared.data()?);
        let unit = |bits: u128| (bits as u64 >> 11) as f64 / (1_u64 << 53) as f64;
        let draw = |position: usize| {
            let bits = philox(key, position as u128);
            match (self.rng_distribution, a, b) {
                (RngDistribution::Normal, ..) => {
                    let radius = (-2.0 * (1.0 - unit(bits)).ln()).sqrt();
                    let normal = radius * (std::f64::consts::TAU * unit(bits >> 64)).cos();
                    Scalar::Float(a.to_f64() + b.to_f64() * normal)
                }
                (_, Scalar::Float(low), Scalar::Float(high)) => {
                    let value = Scalar::Float(low + (high - low) * unit(bits)).convert(dtype);
                    if value.to_f64() < high { value } else { a }
                }
                _ => Scalar::Int(
                    a.to_i128() + (bits % (b.to_i128() - a.to_i128()).max(1) as u128) as i128,
                ),
            }
        };
        single(Tensor::from_fn(dtype, &dims, draw)?)
    }
}

op! {
    /// Random bits from a state, which is a key and a counter, and the state after them. The
    /// default algorithm is Philox.
    Pure "stablehlo.rng_bit_generator" RngBitGenerator(initial_state: Real)
        { rng_algorithm: RngAlgorithm } -> output_state, output
}

impl Rules for RngBitGenerator {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let [_, output] = &self.declared[..] else {
            bail!("needs 2 result types, but got {}", self.declared.len())
        };
        output.static_dims()?;
        let dtype = typing::numbers(output)?;
        ensure!(dtype.is_integer() || dtype.is_float(), "cannot make random {}", dtype.name());
        let state = &self.initial_state;
        let longest = if self.rng_algorithm == RngAlgorithm::ThreeFry { 2 } else { 3 };
        let fits = |length| state.ty.is_compatible(&Type::ranked(&[length], DType::U64));
        ensure!(
            (2..=longest).any(fits),
            "needs a state of 2 ui64, or 3 for Philox, but got {}",
            state.ty
        );
        Ok(smallvec![state.ty.clone(), output.clone()])
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let mut state = self.initial_state.data()?.as_slice::<u64>()?.to_vec();
        let (dtype, dims) =
            (self.declared[1].storage().unwrap_or(DType::U32), self.declared[1].static_dims()?);
        let (key, count, is_wide) = (state[0], dims.iter().product::<usize>(), dtype.bits() > 32);
        let output = if self.rng_algorithm == RngAlgorithm::ThreeFry {
            let (start, halves) = (state[1], Halves::of(&dims));
            let block = |index: usize| three_fry(key, start.wrapping_add(index as u64));
            state[1] = start.wrapping_add(if is_wide { count } else { halves.pair_count } as u64);
            from_bits(dtype, &dims, |position| {
                let (index, half) = if is_wide { (position, 0) } else { halves.place(position) };
                block(index) >> (32 * half)
            })?
        } else {
            let start = u128::from(state[1]) | u128::from(*state.get(2).unwrap_or(&key)) << 64;
            let per_block = if is_wide { 2 } else { 4 };
            let end = start.wrapping_add(count.div_ceil(per_block) as u128);
            state
                .iter_mut()
                .skip(1)
                .zip([end as u64, (end >> 64) as u64])
                .for_each(|(word, new)| *word = new);
            from_bits(dtype, &dims, |position| {
                let block = philox(key, start.wrapping_add((position / per_block) as u128));
                (block >> (128 / per_block * (position % per_block))) as u64
            })?
        };
        Ok(smallvec![Tensor::vector(state).into(), output.into()])
    }
}

fn from_bits(dtype: DType, dims: &[usize], bits: impl Fn(usize) -> u64) -> Result<Tensor> {
    Ok(Tensor::filled(dtype, dims, |bytes| {
        for (position, slot) in bytes.chunks_exact_mut(dtype.width()).enumerate() {
            slot.copy_from_slice(&bits(position).to_le_bytes()[..slot.len()]);
        }
    })?)
}

/// Neighbours along one axis share a block of 64 bits: the first even axis, or else the longest.
struct Halves {
    size: usize,
    stride: usize,
    pair_count: usize,
}

impl Halves {
    fn of(dims: &[usize]) -> Halves {
        let longest = dims.iter().position(|size| Some(size) == dims.iter().max());
        let Some(axis) = dims.iter().position(|size| size % 2 == 0).or(longest) else {
            return Halves { size: 1, stride: 1, pair_count: 1 };
        };
        let (size, stride) = (dims[axis], dims[axis + 1..].iter().product());
        Halves {
            size,
            stride,
            pair_count: dims[..axis].iter().product::<usize>() * size.div_ceil(2) * stride,
        }
    }

    /// The block of an element, and which half of it.
    fn place(&self, position: usize) -> (usize, usize) {
        let (outer, index) =
            (position / self.stride / self.size, position / self.stride % self.size);
        (
            (outer * self.size.div_ceil(2) + index / 2) * self.stride + position % self.stride,
            index % 2,
        )
    }
}

/// Threefry-2x32 with 20 rounds (Salmon et al., 2011).
fn three_fry(key: u64, counter: u64) -> u64 {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let (low, high) = (key as u32, (key >> 32) as u32);
    let keys = [low, high, low ^ high ^ 0x1BD1_1BDA];
    let (mut x, mut y) =
        ((counter as u32).wrapping_add(low), ((counter >> 32) as u32).wrapping_add(high));
    for group in 1..=5 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            x = x.wrapping_add(y);
            y = y.rotate_left(rotation) ^ x;
        }
        x = x.wrapping_add(keys[group % 3]);
        y = y.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    u64::from(x) | u64::from(y) << 32
}

/// Philox-4x32 with 10 rounds (Salmon et al., 2011).
fn philox(key: u64, counter: u128) -> u128 {
    let mut keys = [key as u32, (key >> 32) as u32];
    let mut x: [u32; 4] = std::array::from_fn(|word| (counter >> (32 * word)) as u32);
    for _ in 0..10 {
        let (a, b) = (u64::from(x[0]) * 0xD251_1F53, u64::from(x[2]) * 0xCD9E_8D57);
        x = [
            (b >> 32) as u32 ^ x[1] ^ keys[0],
            b as u32,
            (a >> 32) as u32 ^ x[3] ^ keys[1],
            a as u32,
        ];
        keys = [keys[0].wrapping_add(0x9E37_79B9), keys[1].wrapping_add(0xBB67_AE85)];
    }
    x.iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(word))
}
