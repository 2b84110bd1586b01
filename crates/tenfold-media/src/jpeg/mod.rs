//! JPEG files, with the arithmetic of libjpeg-turbo, so that each pixel is TensorFlow's.
//!
//! The libraries at hand have their own inverse transforms and upsampling, which change the last
//! bits of most pixels, and they keep their coefficients to themselves.

mod blocks;
mod colour;
mod dct;
mod decode;
mod emit;
mod encode;
mod huffman;
mod markers;
mod scan;
mod tables;
mod upsample;

pub use decode::{Decoding, decode, shape};
pub use encode::{Encoding, encode};

/// The 64 coefficients of a block, row by row.
type Block = [i16; 64];
