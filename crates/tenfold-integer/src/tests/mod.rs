//! Holds every kernel against plain arithmetic, on each set that this CPU has and on emulated ones.

mod elementwise;
mod fenced;
mod pipelines;
mod pooling;
mod products;

use fastrand::Rng;
use tenfold_kernels::{Isa, WindowAxis};

use crate::product::leaves::Quads;
use crate::simd::portable::Emulated;
use crate::{Centred, Kernels, Kind, Narrowing, Scaling};
use fenced::Fenced;

/// AVX-512's shapes without VNNI and with it, and VNNI with 16 registers.
static EMULATED: [Kernels; 3] = [
    Kernels::of::<Emulated<16, 4, 2>>("emulated16", None),
    Kernels::of::<Emulated<16, 4, 2>>(
        "emulated16-vnni",
        Some(Quads::native::<Emulated<16, 4, 4>>(true)),
    ),
    Kernels::of::<Emulated<4, 2, 2>>(
        "emulated4-vnni",
        Some(Quads::native::<Emulated<4, 2, 4>>(true)),
    ),
];

fn all_kernels() -> impl Iterator<Item = &'static Kernels> {
    Kernels::up_to(*Isa::available().last().unwrap()).chain(&EMULATED)
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Any value, and often one at an end of the range.
fn value(rng: &mut Rng, kind: Kind) -> i64 {
    let [low, high] = kind.range();
    if rng.u8(..4) == 0 { pick(rng, &[low, high]) } else { rng.i64(low..=high) }
}

fn values(rng: &mut Rng, kind: Kind, count: usize) -> Vec<i64> {
    (0..count).map(|_| value(rng, kind)).collect()
}

fn form(rng: &mut Rng, kinds: &[Kind]) -> Centred {
    let kind = pick(rng, kinds);
    let middle = if kind == Kind::U8 { 128 } else { 0 };
    Centred { kind, zero: if rng.bool() { middle } else { value(rng, kind) as i32 } }
}

fn stored(kind: Kind, values: &[i64]) -> Fenced {
    let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(kind.width()));
    Fenced::new(&Vec::from_iter(bytes))
}

/// Room for results, which starts with other values than the `expected` ones.
fn blank(kind: Kind, expected: &[i64]) -> Fenced {
    stored(kind, &Vec::from_iter(expected.iter().map(|value| !value)))
}

#[track_caller]
fn assert_equal(kind: Kind, found: &[u8], expected: &[i64], what: &dyn std::fmt::Debug) {
    for (position, (found, &expected)) in found.chunks(kind.width()).zip(expected).enumerate() {
        // SAFETY: the chunk is an element.
        let found = unsafe { kind.read(found.as_ptr()) };
        assert_eq!(found, expected, "element {position} of {what:?}");
    }
}

/// A factor below `2^(31 - shift)`, with one of the roundings that quantized ops have.
fn scaling(rng: &mut Rng, shift: u32) -> Scaling {
    let half = 1 << (shift - 1);
    let offsets = pick(rng, &[[half - (1 << 30), half + (1 << 30)], [half - 1, half], [half; 2]]);
    let multiplier = match rng.u8(..8) {
        0 => 1 << 30,
        1 => -rng.i64(1 << 30..1 << 31),
        _ => rng.i64(1 << 30..1 << 31),
    };
    Scaling { multiplier, offsets, shift }
}

fn narrowing(rng: &mut Rng, kinds: &[Kind]) -> Narrowing {
    let all = Narrowing::to(pick(rng, kinds));
    let zero = if all.kind.width() == 1 { rng.i64(all.low..=all.high) } else { 0 };
    Narrowing { zero, low: if rng.bool() { zero } else { all.low }, ..all }
}

fn axis(rng: &mut Rng) -> WindowAxis {
    WindowAxis {
        input: rng.usize(1..17),
        window: rng.usize(1..6),
        stride: pick(rng, &[1, 1, 2, 3]),
        dilation: pick(rng, &[1, 1, 1, 2]),
        padding: [rng.usize(..3), rng.usize(..3)],
    }
}

/// Every index into `shape`, in order.
fn indices<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..shape.iter().product()).map(move |mut rest: usize| {
        let mut index = [0; N];
        for (place, size) in index.iter_mut().zip(shape).rev() {
            (*place, rest) = (rest % size, rest / size);
        }
        index
    })
}
