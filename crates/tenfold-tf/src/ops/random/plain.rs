//! Distributions whose elements all have one law.

use tenfold_ir::{DType, Result, Tensor};
use tenfold_tensor::Element;

use super::philox::{Philox, normal_doubles, normals, unit, unit_doubles, wide};
use crate::host::Host;
use crate::ops::numbers::{narrow, repeated};
use crate::ops::pixels::fill_parts;

#[derive(Clone, Copy, PartialEq)]
pub enum Law {
    /// Floats in [0, 1), or integers with any bits.
    Uniform,
    Normal,
    /// Normal, less than two deviations from the mean.
    Truncated,
}

/// A tensor whose groups of `N` elements `group` gives, each from its number.
fn in_groups<T: Element + Default, const N: usize>(
    shape: &[usize],
    dtype: DType,
    mut group: impl FnMut(u64) -> [T; N],
) -> Result<Tensor> {
    let mut elements = repeated(shape, T::default())?;
    for (number, slots) in (0..).zip(elements.chunks_mut(N)) {
        slots.copy_from_slice(&group(number)[..slots.len()]);
    }
    narrow(shape, elements, dtype)
}

/// The first `N` numbers of less than 2 in magnitude among those that `pair` gives.
fn truncated<T: Copy + Into<f64>, const N: usize>(pair: impl FnMut() -> [T; 2]) -> [T; N] {
    let mut kept = std::iter::repeat_with(pair).flatten().filter(|&x| x.into().abs() < 2.0);
    std::array::from_fn(|_| kept.next().expect("the numbers have no end"))
}

/// Dropout draws one of these for each element of a layer, so threads share the work.
fn uniform(host: &Host, philox: Philox, shape: &[usize], dtype: DType) -> Result<Tensor> {
    const GROUP: usize = 16;
    const PART: usize = 256 * GROUP;
    const NANOS: usize = 2;
    let count = tenfold_tensor::element_count(shape)?;
    let parts = count.div_ceil(PART).max(1);
    let length = count.div_ceil(parts).next_multiple_of(GROUP);
    let mut elements = repeated(&[parts, length], 0.0)?;
    fill_parts(host, &mut elements, (parts, NANOS), |part, slots| {
        let mut philox = philox.skipped((part * length / 4) as u64);
        for group in slots.as_chunks_mut::<GROUP>().0 {
            let words = philox.blocks::<{ GROUP / 4 }>();
            *group = std::array::from_fn(|at| unit(words[at / 4][at % 4], dtype));
        }
    });
    elements.truncate(count);
    narrow(shape, elements, dtype)
}

pub fn draw(
    host: &Host,
    law: Law,
    mut philox: Philox,
    shape: &[usize],
    dtype: DType,
) -> Result<Tensor> {
    match (law, dtype) {
        _ if dtype.is_integer() => integers(philox, shape, dtype, 0, None),
        (Law::Uniform, DType::F64) => in_groups(shape, dtype, |_| unit_doubles(philox.block())),
        (Law::Uniform, _) => uniform(host, philox, shape, dtype),
        (Law::Normal, DType::F64) => in_groups(shape, dtype, |_| normal_doubles(philox.block())),
        (Law::Normal, _) => in_groups(shape, dtype, |_| {
            let words = philox.block();
            let ([a, b], [c, d]) = (normals(words[0], words[1]), normals(words[2], words[3]));
            [a, b, c, d]
        }),
        // Each element has 256 words set aside for it.
        (Law::Truncated, DType::F64) => in_groups(shape, dtype, |group| {
            let mut philox = philox.skipped(group * 128);
            truncated::<f64, 2>(|| normal_doubles(philox.block()))
        }),
        (Law::Truncated, _) => in_groups(shape, dtype, |group| {
            let mut word = philox.skipped(group * 256).words();
            truncated::<f32, 4>(|| normals(word(), word()))
        }),
    }
}

/// Integers among the `count` from `low` on, or among all of their type.
pub fn integers(
    mut philox: Philox,
    shape: &[usize],
    dtype: DType,
    low: i64,
    count: Option<u64>,
) -> Result<Tensor> {
    let place = |bits: u64| low.wrapping_add_unsigned(count.map_or(bits, |count| bits % count));
    if dtype.bits() <= 32 {
        return in_groups(shape, dtype, |_| philox.block().map(|word| place(word.into())));
    }
    in_groups(shape, dtype, |_| {
        let words = philox.block();
        [place(wide(words[0], words[1])), place(wide(words[2], words[3]))]
    })
}
