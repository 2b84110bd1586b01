//! Prints or saves the results of a run.

mod arrays;
pub mod cells;
pub mod sink;

use std::io::{self, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use tenfold::Outputs;
use tenfold::internal::inner;
use tenfold_ir::{DType, Scalar, Tensor};

use crate::atomic_file;
use crate::failure::{Failure, Result};
use crate::numpy::{npy, npz};

/// The column that names the file of a row that is a whole file.
pub const FILE: &str = "file";

/// How many of the largest scores are shown when a row of them is too long to print.
const SHOWN_SCORES: usize = 5;
const LONGEST_PRINTED: usize = 64;

pub fn print(outputs: &Outputs) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for (name, tensor) in outputs.iter() {
        writeln!(out, "{name}: {} {:?}", tensor.dtype(), tensor.shape())?;
        // Each innermost row on a line of its own.
        let text = tensor.to_string();
        let text = if tensor.dtype() == tenfold::DType::STRING { text } else { break_rows(&text) };
        writeln!(out, "  {text}")?;
        if let Some(scores) = largest(inner(tensor)) {
            writeln!(out, "  largest: {scores}")?;
        }
    }
    Ok(())
}

fn break_rows(text: &str) -> String {
    let (mut broken, mut depth, mut has_rows) = (String::new(), 0, false);
    for symbol in text.chars() {
        match symbol {
            '[' => (depth, has_rows) = (depth + 1, false),
            ']' => (depth, has_rows) = (depth - 1, true),
            ' ' if has_rows => {
                broken.push_str(&format!("\n {:depth$}", ""));
            }
            _ => {}
        }
        broken.push(symbol);
    }
    broken
}

/// The best classes, if `tensor` is one long row of floats.
fn largest(tensor: &Tensor) -> Option<String> {
    let is_row = tensor.len() > LONGEST_PRINTED && tensor.shape().last() == Some(&tensor.len());
    let scores = Some(tensor).filter(|_| is_row && tensor.dtype().is_float())?.to_f64s().ok()?;
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let shown =
        order[..SHOWN_SCORES].iter().map(|&index| format!("[{index}] {:?}", scores[index] as f32));
    Some(shown.collect::<Vec<_>>().join(", "))
}

/// Saves as the suffix says, or else as `.npz`.
pub fn save(outputs: &Outputs, path: &Path) -> Result<()> {
    use sink::Format::{Csv, JsonLines, Records};
    if let Some((JsonLines | Csv(_) | Records, _)) = sink::Format::of(path) {
        return save_rows(outputs, path);
    }
    let arrays: Vec<(&str, &Tensor)> =
        outputs.iter().map(|(name, tensor)| (name, inner(tensor))).collect();
    match (path.extension().and_then(|suffix| suffix.to_str()), &arrays[..]) {
        (Some("json"), _) => atomic_file::write(path, |out| write_json(&arrays, out)),
        (Some("npy"), [(_, only)]) => atomic_file::write(path, |out| npy::write(only, out)),
        (Some("npy"), _) => Err(Failure::new(format!(
            "a .npy file holds one array, but there are {} outputs\n  help: write a .npz file, or choose one with --fetch",
            arrays.len()
        ))),
        (Some("txt"), _) => Err(Failure::new(
            "cannot save outputs as .txt\n  help: write a .npz, .npy, .json, .jsonl or .csv file",
        )),
        _ => atomic_file::write(path, |out| npz::write(&arrays, out)),
    }
}

/// Outputs that share their first size have that many rows, and others make one row.
fn save_rows(outputs: &Outputs, path: &Path) -> Result<()> {
    let whole = cells::whole(outputs)?;
    let first = whole.first().and_then(|(_, cell)| cell.count());
    let rows = match first.filter(|_| whole.iter().all(|(_, cell)| cell.count() == first)) {
        Some(count) => {
            tenfold_tensor::limits::check_allocation(count, size_of::<cells::Row>())
                .map_err(tenfold_ir::Error::from)?;
            cells::split(&whole, count, count)?
        }
        None => vec![whole],
    };
    sink::write(Some(path), |sink| Ok(rows.iter().try_for_each(sink)?))
}

fn write_json(arrays: &[(&str, &Tensor)], out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{{")?;
    for (index, (name, tensor)) in arrays.iter().enumerate() {
        write!(out, "{}{}: ", if index > 0 { ", " } else { "" }, serde_json::Value::from(*name))?;
        write_nested(tensor, 0, 0, out)?;
    }
    writeln!(out, "}}")
}

fn write_nested(tensor: &Tensor, axis: usize, outer: usize, out: &mut dyn Write) -> io::Result<()> {
    let Some(&size) = tensor.shape().get(axis) else {
        return write!(out, "{}", json_element(tensor, outer));
    };
    write!(out, "[")?;
    for index in 0..size {
        write!(out, "{}", if index > 0 { ", " } else { "" })?;
        write_nested(tensor, axis + 1, outer * size + index, out)?;
    }
    write!(out, "]")
}

fn json_element(tensor: &Tensor, position: usize) -> String {
    if let Ok(strings) = tensor.as_strings() {
        return match str::from_utf8(&strings[position]) {
            Ok(text) => serde_json::Value::from(text).to_string(),
            Err(_) => format!("{{\"b64\": \"{}\"}}", BASE64_STANDARD.encode(&strings[position])),
        };
    }
    let float = |value: f64| match value {
        f64::INFINITY => "\"Infinity\"".into(),
        f64::NEG_INFINITY => "\"-Infinity\"".into(),
        _ if value.is_nan() => "\"NaN\"".into(),
        _ if tensor.dtype().real() == DType::F64 => format!("{value:?}"),
        _ => format!("{:?}", value as f32),
    };
    match tensor.at(position) {
        Scalar::Bool(value) => value.to_string(),
        Scalar::Int(value) => value.to_string(),
        Scalar::Float(value) => float(value),
        Scalar::Complex(value) => format!("[{}, {}]", float(value.re), float(value.im)),
    }
}
