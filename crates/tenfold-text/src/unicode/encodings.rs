//! Decodes text one character at a time.

use encoding_rs::DecoderResult;

use super::first_character;

/// An encoding of text as bytes.
#[derive(Clone, Copy)]
pub enum Encoding {
    Utf8,
    /// Units of 2 or 4 bytes. Without an order, a byte order mark gives it, or it is big-endian.
    Wide {
        width: usize,
        is_little: Option<bool>,
    },
    /// Each byte up to this one is its own code point.
    Direct(u8),
    Legacy(&'static encoding_rs::Encoding),
}

impl Encoding {
    pub fn named(name: &str) -> Option<Encoding> {
        let plain = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let wide = |width, is_little| Encoding::Wide { width, is_little };
        Some(match plain.as_str() {
            "utf8" => Encoding::Utf8,
            "utf16" => wide(2, None),
            "utf16be" => wide(2, Some(false)),
            "utf16le" => wide(2, Some(true)),
            "utf32" => wide(4, None),
            "utf32be" => wide(4, Some(false)),
            "utf32le" => wide(4, Some(true)),
            "ascii" | "usascii" => Encoding::Direct(0x7f),
            "latin1" | "l1" | "iso88591" => Encoding::Direct(0xff),
            _ => {
                let found = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes())?;
                // The web reads several encodings as the Windows code page that is most like them.
                let page = found.name().strip_prefix("windows-");
                let is_itself = page.is_none_or(|page| plain.ends_with(page));
                Encoding::Legacy(Some(found).filter(|_| is_itself && found.is_ascii_compatible())?)
            }
        })
    }

    /// Calls `each` with every character, or `None` for malformed bytes, and where it begins.
    pub fn decode(self, bytes: &[u8], mut each: impl FnMut(Option<char>, usize)) {
        let mut at = 0;
        match self {
            Encoding::Utf8 => {
                while at < bytes.len() {
                    let (character, length) = first_character(&bytes[at..]);
                    each(character, at);
                    at += length;
                }
            }
            Encoding::Wide { width, is_little } => {
                let marked = [false, true]
                    .into_iter()
                    .find(|&order| unit(bytes, width, order) == Some(0xfeff));
                let mut skipped = if is_little.is_none() && marked.is_some() { width } else { 0 };
                let is_little = is_little.or(marked).unwrap_or(false);
                while at + skipped < bytes.len() {
                    let (character, length) = first_wide(&bytes[at + skipped..], width, is_little);
                    each(character, at);
                    at += length + std::mem::take(&mut skipped);
                }
            }
            Encoding::Direct(last) => {
                bytes
                    .iter()
                    .zip(0..)
                    .for_each(|(&byte, at)| each((byte <= last).then_some(byte.into()), at));
            }
            Encoding::Legacy(encoding) => decode_legacy(encoding, bytes, &mut each),
        }
    }
}

fn unit(bytes: &[u8], width: usize, is_little: bool) -> Option<u32> {
    let shift = |index: usize| 8 * if is_little { index } else { width - 1 - index };
    Some(
        bytes
            .get(..width)?
            .iter()
            .zip(0..)
            .map(|(&byte, index)| u32::from(byte) << shift(index))
            .sum(),
    )
}

fn first_wide(bytes: &[u8], width: usize, is_little: bool) -> (Option<char>, usize) {
    match unit(bytes, width, is_little) {
        Some(high @ 0xd800..0xdc00) if width == 2 => match unit(&bytes[2..], 2, is_little) {
            Some(low @ 0xdc00..0xe000) => {
                (char::from_u32(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00)), 4)
            }
            Some(_) => (None, 2),
            None => (None, bytes.len()),
        },
        Some(code) => (char::from_u32(code), width),
        None => (None, bytes.len()),
    }
}

/// Feeds one byte at a time, since the decoder does not tell where characters begin.
fn decode_legacy(
    encoding: &'static encoding_rs::Encoding,
    bytes: &[u8],
    each: &mut dyn FnMut(Option<char>, usize),
) {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let (mut start, mut at, mut buffer) = (0, 0, [0; 32]);
    loop {
        let (next, is_last) = (&bytes[at..bytes.len().min(at + 1)], at == bytes.len());
        let (state, read, written) =
            decoder.decode_to_utf8_without_replacement(next, &mut buffer, is_last);
        at += read;
        String::from_utf8_lossy(&buffer[..written])
            .chars()
            .for_each(|found| each(Some(found), start));
        match state {
            DecoderResult::Malformed(..) => each(None, std::mem::replace(&mut start, at)),
            _ if is_last => return,
            _ if written > 0 => start = at,
            _ => {}
        }
    }
}
