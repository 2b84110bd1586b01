//! Image and sound codecs, and the loops of image ops, on plain slices.
//!
//! Each gives the values that TensorFlow gives. A message reads on from the name of an op.

/// Fails with a message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

pub mod bmp;
pub mod gif;
pub mod jpeg;
pub mod jxl;
mod picture;
pub mod png;
pub mod resample;
pub mod spectrum;
pub mod suppression;
pub mod warp;
pub mod wav;
pub mod webp;

pub use picture::{Format, Images, Picture, Samples};

pub type Result<T> = std::result::Result<T, String>;

/// Zeros for every element of `shape`, if the memory budget allows them.
fn zeros<T: Clone + Default>(shape: &[usize]) -> Result<Vec<T>> {
    Ok(vec![T::default(); affordable::<T>(shape)?])
}

/// The number of elements in `shape`, if the memory budget allows them.
fn affordable<T>(shape: &[usize]) -> Result<usize> {
    let count = tenfold_tensor::element_count(shape).map_err(|error| error.to_string())?;
    tenfold_tensor::limits::check_allocation(count, size_of::<T>())
        .map_err(|error| format!("cannot make an array of shape {shape:?}: {error}"))?;
    Ok(count)
}
