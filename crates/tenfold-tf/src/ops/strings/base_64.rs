//! Base64.

use base64::engine::{DecodePaddingMode, Engine, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};

use super::{TextOperand, elementwise, shown};
use crate::ops::prelude::*;

host_op! {
    /// Encodes each string as base64, with `-` and `_` as its last digits.
    Pure "tf.EncodeBase64" EncodeBase64(input: Text) { pad: bool = false } -> output
}

host_op! {
    /// Decodes base64 that has `-` and `_` as its last digits, padded or not.
    Pure "tf.DecodeBase64" DecodeBase64(input: Text) -> output
}

elementwise! {
    EncodeBase64(input) -> String, |op, _| {
        let engine = if op.pad { &BASE64_URL_SAFE } else { &BASE64_URL_SAFE_NO_PAD };
        op.input.map_strings(|string| Ok(engine.encode(string).into_bytes()))
    };
    DecodeBase64(input) -> String, |op, _| op.input.map_strings(from_base64);
}

fn from_base64(text: &[u8]) -> Result<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    static ENGINE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::URL_SAFE, LENIENT);
    let is_padded_well = !text.ends_with(b"=") || text.len().is_multiple_of(4);
    ENGINE.decode(text).ok().filter(|_| is_padded_well).ok_or_else(|| {
        let error = error!("needs base64, but got {}", shown(text));
        let is_standard = text.contains(&b'+') || text.contains(&b'/');
        if is_standard {
            error.help("TensorFlow writes - and _ in place of + and /")
        } else {
            error
        }
    })
}
