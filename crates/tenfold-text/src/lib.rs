//! Algorithms on strings of bytes, which give what TensorFlow and TensorFlow Text give.
//!
//! ```
//! assert_eq!(tenfold_text::hash::fingerprint64(b"Hello") % 3, 0);
//! ```

pub mod hash;
