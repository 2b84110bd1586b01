//! The header of a `.npy` file: a Python dictionary of three entries, after its length.

use tenfold_ir::{Dims, Result, bail, ensure, error};

pub const MAGIC: &[u8] = b"\x93NUMPY";

pub struct Header {
    /// The element type in NumPy's notation, such as `<f4`.
    pub descr: String,
    pub fortran_order: bool,
    pub shape: Dims,
}

impl Header {
    /// Takes the header from the start of `bytes`.
    pub fn take(bytes: &mut &[u8]) -> Result<Header> {
        let truncated = || error!("the .npy header is truncated");
        let start = bytes.split_off(..MAGIC.len() + 2).ok_or_else(truncated)?;
        ensure!(start.starts_with(MAGIC), "expected a .npy array, but it does not begin as one");
        let width = match start[MAGIC.len()] {
            1 => 2,
            2 | 3 => 4,
            version => bail!("expected .npy version 1, 2 or 3, but found {version}"),
        };
        let length = bytes.split_off(..width).ok_or_else(truncated)?;
        let length = length.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
        let text = String::from_utf8_lossy(bytes.split_off(..length).ok_or_else(truncated)?)
            .replace('"', "'");
        if value_of(&text, "descr").is_some_and(|descr| descr.starts_with('[')) {
            bail!("expected an array of numbers or strings, but found one with named fields");
        }
        Header::parse(&text).ok_or_else(|| {
            error!(
                "the .npy header is corrupt: {:?}",
                text.trim().chars().take(120).collect::<String>()
            )
        })
    }

    fn parse(text: &str) -> Option<Header> {
        let between =
            |key, open, close| Some(value_of(text, key)?.strip_prefix(open)?.split_once(close)?.0);
        let order = value_of(text, "fortran_order")?;
        let sizes =
            between("shape", '(', ')')?.split(',').map(str::trim).filter(|size| !size.is_empty());
        Some(Header {
            descr: between("descr", '\'', '\'')?.into(),
            fortran_order: ["False", "True"].iter().position(|word| order.starts_with(word))? == 1,
            // Python 2 marks long integers.
            shape: sizes
                .map(|size| size.trim_end_matches('L').parse().ok())
                .collect::<Option<_>>()?,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        const ALIGNMENT: usize = 64;
        let before = MAGIC.len() + 4;
        let sizes: String = self.shape.iter().map(|size| format!("{size}, ")).collect();
        let order = if self.fortran_order { "True" } else { "False" };
        let text = format!(
            "{{'descr': '{}', 'fortran_order': {order}, 'shape': ({sizes}), }}",
            self.descr
        );
        let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
        let text = format!("{text:<0$}\n", length - 1);
        [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), text.as_bytes()].concat()
    }
}

/// The text from the value of `key` onwards.
fn value_of<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("'{key}'"))?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}
