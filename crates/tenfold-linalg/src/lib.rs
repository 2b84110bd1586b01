//! Dense matrices in double precision, with their eigenvalues and singular values.

mod matrix;
mod spectral;

pub use matrix::{Matrix, Number, norm, real};
pub use spectral::Spectral;
