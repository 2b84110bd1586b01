//! What the host ops on images and sound share.

use std::sync::Mutex;

use tenfold_media::{Images, Samples};

use super::prelude::*;

/// The sizes of a running op's operand of rank `N`.
pub fn sizes_of<const N: usize>(operand: &Operand) -> Result<[usize; N]> {
    let shape = operand.data()?.shape();
    shape.try_into().map_err(|_| error!("needs an operand of rank {N}, but got shape {shape:?}"))
}

/// The only number of a running op's operand.
pub fn float_of(operand: &Operand) -> Result<f32> {
    let number = operand.data()?.scalars().next();
    Ok(number.ok_or_else(|| error!("needs a number, but got an empty tensor"))?.to_f64() as f32)
}

/// Calls `read` with images of any real type, which are converted unless they are bytes or floats.
pub fn with_images<R>(operand: &Operand, read: impl FnOnce(Images) -> Result<R>) -> Result<R> {
    let shape = sizes_of(operand)?;
    match operand.dtype()? {
        DType::U8 => read(Images { shape, samples: Samples::Bytes(operand.slice()?) }),
        _ => {
            let floats = operand.data()?.cast(DType::F32)?;
            read(Images { shape, samples: Samples::Floats(floats.as_slice()?) })
        }
    }
}

/// Zeros for every element of `shape`, if the memory budget allows them.
pub fn zeroed<T: Clone + Default>(shape: &[usize]) -> Result<Vec<T>> {
    super::numbers::repeated(shape, T::default())
}

/// Cuts `output` into `count` equal parts, and calls `fill` with each and its index, on several
/// threads if that pays when an element takes `nanos`.
pub fn fill_parts<T: Send>(
    host: &Host,
    output: &mut [T],
    (count, nanos): (usize, usize),
    fill: impl Fn(usize, &mut [T]) + Sync,
) {
    let length = output.len();
    if length > 0 {
        let parts: Vec<_> = output.chunks_exact_mut(length / count).map(Mutex::new).collect();
        host.parallel_ranges(count, length.saturating_mul(nanos), &|range| {
            for index in range {
                if let Ok(mut part) = parts[index].lock() {
                    fill(index, &mut part);
                }
            }
        });
    }
}

/// A shape of these sizes.
pub fn shaped<const N: usize>(dims: [Dim; N]) -> Shape {
    dims.into_iter().collect()
}
