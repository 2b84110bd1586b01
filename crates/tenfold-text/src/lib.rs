//! Algorithms on strings of bytes, which give what TensorFlow and TensorFlow Text give.
//!
//! ```
//! assert_eq!(tenfold_text::hash::fingerprint64(b"Hello") % 3, 0);
//! ```

pub mod compact;
pub mod hash;
pub mod numbers;
pub mod pattern;
pub mod sentencepiece;
pub mod summary;
pub mod unicode;
pub mod wordpiece;

/// One piece of a tokenized text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub text: Vec<u8>,
    pub id: i32,
    /// The bytes that it stands for.
    pub source: std::ops::Range<usize>,
}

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
