//! Writes rows of outputs one by one, in the format that a file's name asks for.

use std::io::{self, Seek, Write};
use std::path::Path;

use flate2::write::GzEncoder;
use tenfold_ir::{DType, Tensor};
use tenfold_tf::formats::example::{self, FeatureValues};
use tenfold_tf::formats::tfrecord;

use super::arrays::Arrays;
use super::cells::{Cell, Row};
use super::json_element;
use crate::atomic_file;
use crate::failure::{Failure, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    JsonLines,
    /// One list of objects.
    Json,
    Csv(u8),
    Records,
    Npy,
    Npz,
}

impl Format {
    /// The format that `path` names, and whether it is compressed.
    pub fn of(path: &Path) -> Option<(Format, bool)> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let (name, is_compressed) =
            name.strip_suffix(".gz").map_or((&*name, false), |name| (name, true));
        let format = match name.rsplit_once('.')?.1 {
            "jsonl" | "ndjson" => Format::JsonLines,
            "json" => Format::Json,
            "csv" => Format::Csv(b','),
            "tsv" => Format::Csv(b'\t'),
            "tfrecord" | "tfrecords" | "tfrec" => Format::Records,
            "npy" if !is_compressed => Format::Npy,
            "npz" if !is_compressed => Format::Npz,
            _ => return None,
        };
        Some((format, is_compressed))
    }
}

/// Takes each row. Its error says what the format cannot hold, or why the file cannot be written.
pub type Sink<'a> = dyn FnMut(&Row) -> io::Result<()> + 'a;

/// Saves the rows that `fill` gives, or prints them as JSON Lines if there is no `path`.
pub fn write(path: Option<&Path>, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    let Some(path) = path else {
        let mut out = io::BufWriter::new(io::stdout().lock());
        fill(&mut |row| json_line(row, &mut out).and_then(|()| writeln!(out)))?;
        return Ok(out.flush()?);
    };
    let (format, is_compressed) = Format::of(path).ok_or_else(|| {
        Failure::Usage(format!(
            "cannot tell the format of {}\n  help: end the name with .jsonl, .json, .csv, .tsv, .tfrecord, .npz or .npy",
            path.display()
        ))
    })?;
    let mut failure = None;
    let fill = |sink: &mut Sink| {
        failure = fill(sink).err();
        failure.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::Other.into()))
    };
    let written = atomic_file::write(path, |out| match is_compressed {
        true => {
            let mut out = io::BufWriter::new(GzEncoder::new(out, flate2::Compression::default()));
            stream(format, fill, &mut out)?;
            out.into_inner()?.finish().map(drop)
        }
        false if matches!(format, Format::Npy | Format::Npz) => gather(format, fill, path, out),
        false => stream(format, fill, out),
    });
    failure.map_or(written, Err)
}

fn gather(
    format: Format,
    fill: impl FnOnce(&mut Sink) -> io::Result<()>,
    path: &Path,
    mut out: impl Write + Seek,
) -> io::Result<()> {
    let mut arrays = Arrays::new(path, format == Format::Npy);
    fill(&mut |row| arrays.push(row))?;
    if format == Format::Npy { arrays.write_npy(&mut out) } else { arrays.write_npz(out) }
}

fn stream(
    format: Format,
    fill: impl FnOnce(&mut Sink) -> io::Result<()>,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Records => fill(&mut |row| tfrecord::write(&to_example(row)?, out)),
        Format::Csv(separator) => {
            let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
            let mut shapes = None;
            fill(&mut |row| csv_row(row, &mut shapes, &mut table))?;
            table.flush()
        }
        Format::Json => {
            let mut before = "\n";
            write!(out, "[")?;
            fill(&mut |row| {
                write!(out, "{}", std::mem::replace(&mut before, ",\n"))?;
                json_line(row, out)
            })?;
            writeln!(out, "\n]")
        }
        _ => fill(&mut |row| json_line(row, out).and_then(|()| writeln!(out))),
    }
}

fn json_line(row: &Row, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{{")?;
    for (index, (name, cell)) in row.iter().enumerate() {
        write!(out, "{}{}: ", if index > 0 { ", " } else { "" }, serde_json::Value::from(*name))?;
        cell.write_json(out)?;
    }
    write!(out, "}}")
}

/// A dense output has a column for each element, and any other is JSON in one column.
fn csv_row(
    row: &Row,
    counts: &mut Option<Vec<usize>>,
    table: &mut csv::Writer<impl Write>,
) -> io::Result<()> {
    let count = |cell: &Cell| if let Cell::Dense(values) = cell { values.len() } else { 1 };
    if counts.is_none() {
        for (name, cell) in row {
            match count(cell) {
                1 => table.write_field(name)?,
                count => (0..count).try_for_each(|at| table.write_field(format!("{name}_{at}")))?,
            }
        }
        table.write_record(None::<&[u8]>)?;
    }
    let counts = counts.get_or_insert_with(|| row.iter().map(|(_, cell)| count(cell)).collect());
    for ((name, cell), &columns) in row.iter().zip(counts.iter()) {
        if count(cell) != columns {
            return Err(varies(name, "CSV"));
        }
        match cell {
            Cell::Dense(values) => match values.as_strings() {
                Ok(strings) => strings.iter().try_for_each(|text| table.write_field(text))?,
                Err(_) => (0..values.len()).try_for_each(|at| {
                    table.write_field(json_element(values, at).replace('"', ""))
                })?,
            },
            _ => {
                let mut text = Vec::new();
                cell.write_json(&mut text)?;
                table.write_field(text)?;
            }
        }
    }
    Ok(table.write_record(None::<&[u8]>)?)
}

pub(super) fn varies(name: &str, format: &str) -> io::Error {
    io::Error::other(format!(
        "the shape of '{name}' varies from row to row, which {format} cannot hold\n  help: write a .jsonl or .tfrecord file"
    ))
}

fn to_example(row: &Row) -> io::Result<Vec<u8>> {
    let mut features = Vec::new();
    for (name, cell) in row {
        for (key, part) in cell.components() {
            features.push((format!("{name}{key}"), to_feature(&part).map_err(io::Error::other)?));
        }
    }
    Ok(example::encode(features.iter().map(|(name, feature)| (&name[..], &feature[..]))))
}

/// A feature has three types, and no shape. A complex number becomes its two parts.
fn to_feature(values: &Tensor) -> tenfold_ir::Result<Vec<u8>> {
    let values = match values.dtype() {
        DType::String => values.clone(),
        dtype if dtype.is_complex() => {
            let parts = values.scalars().map(|value| value.to_complex());
            Tensor::vector(parts.flat_map(|value| [value.re as f32, value.im as f32]).collect())
        }
        dtype => values.cast(if dtype.is_float() { DType::F32 } else { DType::I64 })?,
    };
    let mut feature = FeatureValues::new(values.dtype())?;
    feature.extend(&values)?;
    Ok(feature.encode(true))
}
