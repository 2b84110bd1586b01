//! Normal forms.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
    /// NFKC with the case folded, and without the characters that are ignored by default.
    Folded,
}

impl Form {
    pub fn named(name: &str) -> Option<Form> {
        let forms =
            [("NFC", Form::Nfc), ("NFD", Form::Nfd), ("NFKC", Form::Nfkc), ("NFKD", Form::Nfkd)];
        forms.into_iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, form)| form)
    }

    /// Normalizes UTF-8. Malformed bytes stay as they are.
    pub fn apply(self, bytes: &[u8]) -> Vec<u8> {
        if bytes.is_ascii() {
            return if self == Form::Folded { bytes.to_ascii_lowercase() } else { bytes.into() };
        }
        let mut out = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            let text = chunk.valid();
            let normal: String = match self {
                Form::Nfc => text.nfc().collect(),
                Form::Nfd => text.nfd().collect(),
                Form::Nfkc => text.nfkc().collect(),
                Form::Nfkd => text.nfkd().collect(),
                Form::Folded => text.chars().flat_map(folded).nfc().collect(),
            };
            out.extend(normal.as_bytes().iter().chain(chunk.invalid()));
        }
        out
    }
}

/// Folding can give what decomposes, and that what folds.
fn folded(character: char) -> impl Iterator<Item = char> {
    let once = [character].into_iter().default_case_fold().nfkd();
    once.default_case_fold().nfkd().filter(|&character| !is_ignorable(character))
}

/// Unicode's `Default_Ignorable_Code_Point`.
fn is_ignorable(character: char) -> bool {
    matches!(
        u32::from(character),
        0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f
            | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f
            | 0xfeff | 0xffa0 | 0xfff0..=0xfff8 | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}
