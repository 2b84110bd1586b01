//! Algorithms on strings of bytes, which give what TensorFlow and TensorFlow Text give.
//!
//! ```
//! assert_eq!(tenfold_text::hash::fingerprint64(b"Hello") % 3, 0);
//! ```

pub mod hash;
pub mod numbers;
pub mod pattern;
pub mod summary;
pub mod unicode;

/// Whether C's `isspace` holds, which counts the vertical tab too.
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// `bytes` without the ASCII spaces at its start.
pub fn strip_start(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|&&byte| is_space(byte)).count()..]
}

/// `bytes` without the ASCII spaces at either end.
pub fn strip(bytes: &[u8]) -> &[u8] {
    let bytes = strip_start(bytes);
    &bytes[..bytes.iter().rposition(|&byte| !is_space(byte)).map_or(0, |last| last + 1)]
}
