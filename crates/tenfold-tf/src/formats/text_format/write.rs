//! Writes the text format.

use std::fmt::Write;

use prost::encoding::{WireType, decode_key, decode_varint};
use tenfold_ir::{MAX_DEPTH, Result, error};

use super::schema::{self, Fields, Kind};

/// The text form of a binary GraphDef.
pub fn graph_def_to_text(bytes: &[u8]) -> Result<String> {
    let mut out = String::new();
    fields(bytes, schema::graph(), 0, &mut out).ok_or_else(|| error!("the GraphDef is corrupt"))?;
    Ok(out)
}

fn fields(mut bytes: &[u8], schema: Fields, depth: usize, out: &mut String) -> Option<()> {
    while !bytes.is_empty() && depth < MAX_DEPTH {
        let (number, wire) = decode_key(&mut bytes).ok()?;
        let length = match wire {
            WireType::Varint => bytes.iter().position(|&byte| byte < 0x80)? + 1,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            _ => decode_varint(&mut bytes).ok()?.try_into().ok()?,
        };
        let mut contents = bytes.split_off(..length)?;
        let Some(&(name, _, kind)) = schema.iter().find(|field| field.1 == number) else {
            continue;
        };
        let indent = 2 * depth;
        match kind {
            Kind::Ignored => {}
            Kind::Message(schema) => {
                writeln!(out, "{:indent$}{name} {{", "").ok()?;
                fields(contents, schema(), depth + 1, out)?;
                writeln!(out, "{:indent$}}}", "").ok()?;
            }
            Kind::Bytes => {
                write!(out, "{:indent$}{name}: \"", "").ok()?;
                contents.iter().try_for_each(|&byte| escape(byte, out)).ok()?;
                out.push_str("\"\n");
            }
            // Numbers may be packed, several to a field.
            _ => {
                while !contents.is_empty() {
                    writeln!(out, "{:indent$}{name}: {}", "", scalar(kind, &mut contents)?).ok()?;
                }
            }
        }
    }
    bytes.is_empty().then_some(())
}

fn escape(byte: u8, out: &mut String) -> std::fmt::Result {
    match byte {
        b'"' | b'\\' => write!(out, "\\{}", byte as char),
        b' '..=b'~' => out.write_char(byte as char),
        _ => write!(out, "\\{byte:03o}"),
    }
}

fn scalar(kind: Kind, bytes: &mut &[u8]) -> Option<String> {
    Some(match kind {
        Kind::Float => format!("{:?}", f32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
            .to_lowercase(),
        Kind::Double => format!("{:?}", f64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
            .to_lowercase(),
        Kind::Bool => (decode_varint(bytes).ok()? != 0).to_string(),
        Kind::DataType => schema::data_type_name(decode_varint(bytes).ok()?)?,
        _ => (decode_varint(bytes).ok()? as i64).to_string(),
    })
}
