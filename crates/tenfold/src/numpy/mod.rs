//! NumPy's `.npy` files and `.npz` archives.

mod header;
pub mod npy;
pub mod npz;
