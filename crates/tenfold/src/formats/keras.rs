//! Tells how to export a .keras or .h5 file, with the version of Keras that wrote it.

use std::io::{Cursor, Read};

use memchr::memmem;

/// Both formats keep their description near the start, and it is small.
const MOST_SEARCHED: usize = 16 << 20;

pub(super) fn advice(name: &str, bytes: &[u8]) -> String {
    let head = &bytes[..bytes.len().min(MOST_SEARCHED)];
    let is_archive = bytes.starts_with(b"PK");
    let version = match is_archive {
        true => metadata(bytes).and_then(|text| stated_version(&text)),
        false => heap_version(head).or_else(|| stated_version(head)),
    };
    if !is_archive && name.ends_with(".weights.h5") {
        return "it has weights alone: build the model in Keras, call model.load_weights, and then \
                model.export(\"folder\")"
            .into();
    }
    let (package, module) = match &version {
        Some(version) if !version.starts_with('3') => ("tensorflow tf-keras", "tf_keras"),
        _ => ("tensorflow keras", "keras"),
    };
    let writer = version.map_or(String::new(), |version| format!("Keras {version} wrote it; "));
    let path = if name.starts_with('<') { "FILE".into() } else { quoted(name) };
    format!(
        "{writer}after `pip install {package}`, this writes a SavedModel:\n    python -c \"import \
         sys, {module}; {module}.models.load_model(sys.argv[1], compile=False).export(sys.argv[2])\" \
         {path} saved_model"
    )
}

/// `text` as one word of a shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn metadata(archive: &[u8]) -> Option<Vec<u8>> {
    let (mut archive, mut text) = (zip::ZipArchive::new(Cursor::new(archive)).ok()?, Vec::new());
    archive.by_name("metadata.json").ok()?.take(1 << 16).read_to_end(&mut text).ok()?;
    Some(text)
}

/// The version in JSON text.
fn stated_version(text: &[u8]) -> Option<String> {
    const KEY: &[u8] = b"\"keras_version\":";
    let rest = &text[memmem::find(text, KEY)? + KEY.len()..];
    as_version(rest.split(|&byte| byte == b'"').nth(1)?)
}

/// HDF5 keeps the text of attributes in heaps: a header, then objects that each state their size.
fn heap_version(bytes: &[u8]) -> Option<String> {
    const HEADER: usize = 16;
    let in_heap = |start: usize| {
        let mut rest = bytes.get(start + HEADER..)?;
        // The version is among the first attributes that Keras writes.
        for _ in 0..8 {
            let size = usize::try_from(u64::from_le_bytes(*rest.get(8..)?.first_chunk()?)).ok()?;
            if let Some(version) = as_version(rest.get(HEADER..)?.get(..size)?) {
                return Some(version);
            }
            rest = rest.get(HEADER + size.next_multiple_of(8)..)?;
        }
        None
    };
    memmem::find_iter(bytes, b"GCOL").take(16).find_map(in_heap)
}

fn as_version(text: &[u8]) -> Option<String> {
    let is_plain = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte));
    let is_version = matches!(text, [b'1'..=b'3', b'.', b'0'..=b'9', ..]) && text.len() < 32;
    (is_plain && is_version).then(|| String::from_utf8_lossy(text).into())
}
