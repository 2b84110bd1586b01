//! Reads input files, each recognised by its content, into the tensors that a signature takes.

mod cell;
mod convert;
mod csv;
pub mod data;
mod generate;
mod image;
mod json;
mod nested;
mod sound;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tenfold::internal::{Layout, public, type_of};
use tenfold::{Signature, TensorSpec};
use tenfold_ir::{Context, DType, Location, Shape, Tensor, ensure, error};
use tenfold_tensor::Buffer;
use tenfold_tensor::limits::memory_budget;

pub use self::image::ImageFlags;
use data::{DataSet, Origin, Reading};
pub use generate::{ShapeFlags, generate};
use nested::Composite;

use crate::failure::{Failure, Result, tell};
use crate::numpy::{npy, npz};

#[derive(clap::Args)]
pub struct InputFlags {
    /// One input, from a .npy, JSON, JSON Lines, CSV, TFRecord, PNG, JPEG or WAV file, from a
    /// folder of images or sounds, or from standard input with `-`.
    /// A string input takes the bytes of an image or of any other file. The name may be left out
    /// if there is only one input
    #[arg(long, value_name = "NAME=FILE")]
    input: Vec<String>,

    /// Named inputs, from a .npz archive, a JSON object, JSON Lines, a CSV file with a header
    /// or a TFRecord file of examples
    #[arg(long, value_name = "FILE")]
    inputs: Vec<PathBuf>,

    #[command(flatten)]
    pub image: image::ImageFlags,
}

/// What a file is to become.
#[derive(Clone, Copy)]
struct Target<'a> {
    name: &'a str,
    dtype: DType,
    shape: &'a Shape,
}

enum Contents {
    Array(Tensor),
    Archive(Vec<(String, Tensor)>),
    Image(Buffer),
    Json(serde_json::Value),
    Table(csv::Table),
    Sound(Buffer),
    /// Rows that together make one batch.
    Rows(Origin),
    /// A file that a string input takes whole, with what it is to any other input.
    Whole(Buffer, tenfold_ir::Result<Box<Contents>>),
}

/// A file that is read, but not yet fitted to an input.
struct Given {
    name: Option<String>,
    contents: Contents,
    location: Location,
}

/// The input files, read before the model is so that a mistyped path costs no time.
pub struct InputFiles<'a> {
    given: Vec<Given>,
    flags: &'a InputFlags,
}

impl InputFlags {
    pub fn read(&self) -> Result<InputFiles<'_>> {
        let mut given = Vec::new();
        for flag in &self.input {
            let (name, path) = match flag.split_once('=') {
                Some((name, path)) if !Path::new(flag).is_file() => (Some(name.into()), path),
                _ => (None, flag.as_str()),
            };
            if path.is_empty() {
                return Err(Failure::Usage(format!("--input needs NAME=FILE, but got '{flag}'")));
            }
            given.push(Given { name, ..read_file(Path::new(path))? });
        }
        for path in &self.inputs {
            given.push(read_file(path)?);
        }
        Ok(InputFiles { given, flags: self })
    }
}

impl InputFiles<'_> {
    /// The names that the flags, archives and JSON objects give.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for given in &self.given {
            match (&given.name, &given.contents) {
                (Some(name), _) => names.push(name.as_str()),
                (None, Contents::Archive(arrays)) => {
                    names.extend(arrays.iter().map(|(name, _)| name.as_str()))
                }
                (None, Contents::Json(serde_json::Value::Object(fields))) => {
                    names.extend(fields.keys().map(String::as_str))
                }
                _ => {}
            }
        }
        names
    }

    /// The tensors, each under the name of its input.
    pub fn fit(self, signature: &Signature) -> Result<Vec<(String, tenfold::Tensor)>> {
        let mut parts = Vec::new();
        for Given { name, contents, location } in self.given {
            let split = match name {
                Some(name) => match contents {
                    Contents::Json(value) => (nested::components(Some(name), value, signature)
                        .into_iter())
                    .map(|(name, value)| (name, Contents::Json(value)))
                    .collect(),
                    _ => vec![(Some(name), contents)],
                },
                None => split(contents, signature).at(&location)?,
            };
            let given = |(name, contents)| Given { name, contents, location: location.clone() };
            parts.extend(split.into_iter().map(given));
        }
        let named: Vec<String> = parts.iter().filter_map(|part| part.name.clone()).collect();
        let mut tensors = Vec::new();
        for Given { name, contents, location } in parts {
            let fitted =
                self.flags.fit_part(name.as_deref(), contents, signature, &named, &location)?;
            tensors.extend(fitted.into_iter().map(|(name, tensor)| (name, public(tensor))));
        }
        Ok(tensors)
    }
}

impl InputFlags {
    /// The inputs that `contents` give. `named` are all names that files are given for.
    fn fit_part(
        &self,
        name: Option<&str>,
        contents: Contents,
        signature: &Signature,
        named: &[String],
        location: &Location,
    ) -> Result<Vec<(String, Tensor)>> {
        let inputs = signature.inputs();
        let is_named = |spec: &TensorSpec| {
            named.iter().any(|name| signature.input(name).is_ok_and(|own| own == spec))
        };
        // Inputs that are only numbered like components are given one by one.
        let layout = name.and_then(|name| Layout::find(inputs, name));
        let layout =
            layout.filter(|own| !own.positions[1..].iter().any(|&at| is_named(&inputs[at])));
        let is_dense = |own: &Layout| match (&contents, Target::of(&inputs[own.positions[0]])) {
            (Contents::Json(value), Ok(first)) if !own.is_sparse && Some(first.name) == name => {
                json::read(value, &first).is_ok_and(|dense| first.accepts(dense.shape()))
            }
            _ => false,
        };
        let layout = layout.filter(|own| !is_dense(own));
        let composite = name.zip(layout).map(|(name, own)| Composite::new(name, &own, inputs));
        let spec = match (name, &composite, &contents) {
            (_, Some(composite), Contents::Json(value)) => {
                return Ok(composite.read(value).at(location)?);
            }
            (_, Some(_), Contents::Rows(_)) | (None, _, Contents::Rows(_)) => None,
            (Some(name), ..) => Some(signature.input(name)?),
            (None, ..) => Some(only_input(signature).at(location)?),
        };
        match (spec, contents) {
            (Some(spec), contents) if !matches!(contents, Contents::Rows(_)) => {
                Ok(vec![(spec.name().into(), self.fit(contents, spec).at(location)?)])
            }
            (_, contents) => {
                let is_open = |own: &TensorSpec| match (&composite, spec) {
                    (Some(composite), _) => composite.specs.contains(&own),
                    (_, Some(spec)) => own == spec,
                    _ => !is_named(own),
                };
                let reading =
                    Reading { signature, is_open: &is_open, columns: &[], image: &self.image };
                let origins =
                    if let Contents::Rows(origin) = contents { vec![origin] } else { vec![] };
                let data = DataSet::open(origins, reading, indicatif::ProgressBar::hidden());
                Ok(data.and_then(DataSet::whole).at(location)?)
            }
        }
    }

    fn fit(&self, contents: Contents, spec: &TensorSpec) -> tenfold_ir::Result<Tensor> {
        let target @ Target { name, dtype, .. } = Target::of(spec)?;
        match contents {
            Contents::Array(array) => convert::to_dtype(&array, &target),
            Contents::Archive(arrays) => {
                let named = arrays.iter().find(|(own, _)| own == name || arrays.len() == 1);
                let names: Vec<&String> = arrays.iter().map(|(name, _)| name).collect();
                let (_, array) = named
                    .ok_or_else(|| error!("expected an array '{name}', but found {names:?}"))?;
                convert::to_dtype(array, &target)
            }
            Contents::Image(bytes) => image::read(&bytes, &target, &self.image),
            Contents::Json(value) => json::read(&value, &target),
            Contents::Table(table) => table.read(&target),
            Contents::Sound(bytes) => sound::read(&bytes, &target),
            Contents::Rows(_) => Err(error!("expected one value for '{name}', but found rows")),
            Contents::Whole(bytes, _) if dtype == DType::String => {
                let dims = vec![1; target.shape.rank().unwrap_or(0)];
                Ok(Tensor::from_strings(&dims, vec![bytes.to_vec()])?)
            }
            Contents::Whole(_, parsed) => self.fit(*parsed?, spec),
        }
    }
}

/// The inputs in a file that was given no name, each with the name that the file has for it.
fn split(
    contents: Contents,
    signature: &Signature,
) -> tenfold_ir::Result<Vec<(Option<String>, Contents)>> {
    let is_input = |name: &str| {
        signature.input(name).is_ok() || Layout::find(signature.inputs(), name).is_some()
    };
    let has_one = signature.inputs().len() == 1;
    let takes_bytes =
        only_input(signature).is_ok_and(|only| only.dtype() == Some(tenfold::DType::STRING));
    Ok(match contents {
        Contents::Whole(_, parsed) if !takes_bytes => split(*parsed?, signature)?,
        // NumPy gives this name to an array that is saved without one.
        Contents::Archive(arrays)
            if has_one && matches!(&arrays[..], [(name, _)] if name == "arr_0") =>
        {
            vec![(None, Contents::Archive(arrays))]
        }
        Contents::Archive(arrays) => {
            arrays.into_iter().map(|(name, array)| (Some(name), Contents::Array(array))).collect()
        }
        Contents::Json(value) => json::split(value, is_input)?
            .into_iter()
            .flat_map(|(name, value)| nested::components(name, value, signature))
            .map(|(name, value)| (name, Contents::Json(value)))
            .collect(),
        Contents::Table(table)
            if (!has_one || signature.inputs().iter().all(takes_one_column))
                && table.header().any(is_input) =>
        {
            table
                .columns(is_input)?
                .into_iter()
                .map(|(name, column)| (Some(name), Contents::Table(column)))
                .collect()
        }
        other => vec![(None, other)],
    })
}

/// Whether each example of an input is one value.
fn takes_one_column(spec: &TensorSpec) -> bool {
    matches!(spec.shape().as_deref(), Some([] | [_] | [_, Some(1)]))
}

fn only_input(signature: &Signature) -> tenfold_ir::Result<&TensorSpec> {
    let required: Vec<&TensorSpec> =
        signature.inputs().iter().filter(|spec| !spec.is_optional()).collect();
    let names: Vec<&str> = signature.inputs().iter().map(TensorSpec::name).collect();
    match (signature.inputs(), &required[..]) {
        ([only], _) | (_, &[only]) => Ok(only),
        ([], _) => Err(error!("the signature takes no inputs")),
        _ => Err(error!(
            "the file names no input, and the signature has several: {}",
            names.join(", ")
        )
        .help("write --input NAME=FILE")),
    }
}

fn read_file(path: &Path) -> tenfold_ir::Result<Given> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "<stdin>".into() } else { path.to_string_lossy() };
    let location = Location::file(name.clone());
    if path.is_dir() {
        return Ok(Given {
            name: None,
            contents: Contents::Rows(Origin::Path(path.into())),
            location,
        });
    }
    let read = || {
        let source: Box<dyn Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(memory_budget() as u64 / 2).read_to_end(&mut bytes)?;
        match bytes.len() < memory_budget() / 2 {
            true => Ok(bytes),
            false => Err(io::Error::other("it is too large for the memory budget")),
        }
    };
    let bytes = read().map_err(|cause| error!("cannot read the input: {cause}")).at(&location)?;
    let suffix = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let bytes = Buffer::new(bytes);
    if data::holds_records(&name, &bytes) {
        let contents = Contents::Rows(Origin::Memory(name.into(), bytes));
        return Ok(Given { name: None, contents, location });
    }
    let parsed = parse(bytes.clone(), &suffix);
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let holds_values = match parsed {
        Ok(Contents::Array(_) | Contents::Archive(_) | Contents::Json(_)) => true,
        Ok(Contents::Image(_) | Contents::Sound(_)) => false,
        _ if suffix.is_empty() => !bytes.iter().any(is_control) && str::from_utf8(&bytes).is_ok(),
        _ => ["npy", "npz", "json", "csv", "tsv", "txt"].contains(&suffix.as_str()),
    };
    let contents = match holds_values {
        true => parsed.at(&location)?,
        false => Contents::Whole(bytes, parsed.map(Box::new)),
    };
    Ok(Given { name: None, contents, location })
}

fn parse(bytes: Buffer, suffix: &str) -> tenfold_ir::Result<Contents> {
    ensure!(!bytes.is_empty(), "expected an input, but the file is empty");
    if npy::is_npy(&bytes) {
        return npy::read(&bytes).map(Contents::Array);
    } else if npz::is_npz(&bytes) {
        return npz::read(&bytes).map(Contents::Archive);
    } else if image::is_image(&bytes) {
        return Ok(Contents::Image(bytes));
    } else if sound::is_wav(&bytes) {
        return Ok(Contents::Sound(bytes));
    }
    let start = bytes[..bytes.len().min(16)].escape_ascii();
    let is_binary = ["npy", "npz", "png", "jpg", "jpeg", "wav"].contains(&suffix);
    ensure!(!is_binary, "expected a .{suffix} file, but it begins with \"{start}\"");
    // A byte order mark chooses UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed && !text.contains('\0'),
        "expected .npy, .npz, TFRecord, PNG, JPEG, WAV, or JSON or CSV in UTF-8, but the file is none of these; it begins with \"{start}\""
    );
    let is_json =
        suffix == "json" || (suffix != "csv" && text.trim_start().starts_with(['[', '{']));
    if is_json {
        json::parse(&text).map(Contents::Json)
    } else {
        csv::Table::parse(&text).map(Contents::Table)
    }
}

impl<'a> Target<'a> {
    fn of(spec: &'a TensorSpec) -> tenfold_ir::Result<Target<'a>> {
        let (name, ty) = (spec.name(), type_of(spec));
        let dtype = ty
            .storage()
            .ok_or_else(|| error!("the input '{name}' is a {ty}, which no file can hold"))?;
        Ok(Target { name, dtype, shape: ty.shape() })
    }

    fn accepts(&self, dims: &[usize]) -> bool {
        self.shape.is_compatible(&dims.into())
    }

    /// Makes one example a batch of one, if only that fits.
    fn batched(&self, tensor: Tensor) -> tenfold_ir::Result<Tensor> {
        let dims = [&[1], tensor.shape()].concat();
        if !self.accepts(tensor.shape()) && self.accepts(&dims) {
            Ok(tensor.reshape(&dims)?)
        } else {
            Ok(tensor)
        }
    }

    /// The rows of a data set would repeat a note, so one that begins like another is left out.
    fn note(&self, what: impl std::fmt::Display) {
        static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let note = format!("input '{}': {what}", self.name);
        let gist = note.split(" from ").next().unwrap_or_default().into();
        if TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(gist) {
            tell("note", note);
        }
    }
}
