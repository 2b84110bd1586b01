//! Finds the files of a data set, recognises each by its content, and reads its records.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use indicatif::ProgressBar;
use tenfold_ir::{Context, DType, Error, Location, Name, Result, Tensor, ensure, error};
use tenfold_tensor::Buffer;
use tenfold_tensor::limits::memory_budget;
use tenfold_tf::formats::tfrecord;
use tenfold_tf::host::rows::rows;

use super::binding::Binding;
use super::record::{Place, Record};
use super::table::Table;
use crate::failure::tell;
use crate::inputs::{image, json, sound};
use crate::numpy::{npy, npz};

/// The suffixes of files that are one row each.
const MEDIA: &[&str] = &["png", "jpg", "jpeg", "gif", "bmp", "webp", "jxl", "wav"];
/// How much of a file is read to recognise it.
const HEAD: u64 = 1 << 12;

pub enum Origin {
    /// A file, a folder, or `-` for standard input.
    Path(PathBuf),
    /// A file that is read already, with its name.
    Memory(Name, Buffer),
}

impl Origin {
    fn name(&self) -> Name {
        match self {
            Origin::Path(path) if path == Path::new("-") => "<stdin>".into(),
            Origin::Path(path) => path.to_string_lossy().into(),
            Origin::Memory(name, _) => name.clone(),
        }
    }

    pub(super) fn location(&self) -> Location {
        Location::file(self.name())
    }

    pub(super) fn size(&self) -> Option<u64> {
        match self {
            Origin::Path(path) => {
                Some(fs::metadata(path).ok().filter(|file| file.is_file())?.len())
            }
            Origin::Memory(_, bytes) => Some(bytes.len() as u64),
        }
    }

    fn open(&self) -> io::Result<Stream> {
        Ok(match self {
            Origin::Path(path) if path == Path::new("-") => Box::new(io::stdin()),
            Origin::Path(path) => Box::new(File::open(path)?),
            Origin::Memory(_, bytes) => Box::new(Cursor::new(bytes.to_vec())),
        })
    }
}

/// The suffix in lower case, before that of a compressed file.
fn suffix(name: &str) -> String {
    let name = name.to_lowercase();
    let path = Path::new(name.strip_suffix(".gz").unwrap_or(&name));
    path.extension().unwrap_or_default().to_string_lossy().into()
}

pub(super) fn unreadable(cause: io::Error) -> Error {
    error!("cannot read the data: {cause}")
}

/// Replaces each folder with the files in and below it, sorted by path: its images and sounds, or
/// all files if it has none.
pub(super) fn expand(origins: Vec<Origin>) -> Result<Vec<Origin>> {
    let mut expanded = Vec::new();
    for origin in origins {
        let location = origin.location();
        match origin {
            Origin::Path(folder) if folder.is_dir() => {
                let mut files = files_below(folder).map_err(unreadable).at(&location)?;
                let others = files.iter().filter(|file| !is_media(file)).count();
                if others > 0 && others < files.len() {
                    tell(
                        "note",
                        format_args!(
                            "{location}: files that are no image or sound are skipped: {others}"
                        ),
                    );
                    files.retain(|file| is_media(file));
                }
                if files.is_empty() {
                    return Err(error!("the folder holds no files").at(&location));
                }
                expanded.extend(files.into_iter().map(Origin::Path));
            }
            Origin::Path(path) if path != Path::new("-") => {
                fs::metadata(&path).map_err(unreadable).at(&location)?;
                expanded.push(Origin::Path(path));
            }
            other => expanded.push(other),
        }
    }
    Ok(expanded)
}

/// The files that a data set reads for these paths.
pub fn files_of(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let origins = expand(paths.iter().cloned().map(Origin::Path).collect())?;
    let path = |origin| if let Origin::Path(path) = origin { Some(path) } else { None };
    Ok(origins.into_iter().filter_map(path).collect())
}

/// Whether the file's name is that of an image or a sound.
pub fn is_media(file: &Path) -> bool {
    MEDIA.contains(&&*suffix(&file.to_string_lossy()))
}

/// Hidden files are left out, and links to folders are not followed.
fn files_below(folder: PathBuf) -> io::Result<Vec<PathBuf>> {
    let (mut pending, mut files) = (vec![folder], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            } else if entry.file_type()?.is_dir() {
                pending.push(entry.path());
            } else if entry.path().is_file() {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    Ok(files)
}

pub(super) type Stream = Box<dyn Read>;

/// The first `count` bytes, and the whole stream.
pub(super) fn peek(mut stream: Stream, count: u64) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    stream.by_ref().take(count).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

fn starts_with_record(mut stream: impl Read) -> bool {
    let mut header = [0; tfrecord::HEADER];
    stream.read_exact(&mut header).is_ok() && tfrecord::is_tfrecord(&header)
}

/// The first bytes of what a stream holds, and all of it, decompressed if need be.
fn decompressed(stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let (head, stream) = peek(stream, HEAD)?;
    match head[..] {
        _ if tfrecord::is_tfrecord(&head) => Ok((head, stream)),
        [0x1f, 0x8b, ..] => peek(Box::new(MultiGzDecoder::new(stream)), HEAD),
        // Text can begin as zlib does, so only the checksum of a record settles that.
        _ if starts_with_record(ZlibDecoder::new(&head[..])) => {
            peek(Box::new(ZlibDecoder::new(stream)), HEAD)
        }
        _ => Ok((head, stream)),
    }
}

/// Whether a file is TFRecord or JSON Lines, which only a data set reads.
pub(in crate::inputs) fn holds_records(name: &str, bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let is_value = |line: &[u8]| {
        matches!(line[0], b'{' | b'[') && serde_json::from_slice::<serde_json::Value>(line).is_ok()
    };
    tfrecord::is_tfrecord(bytes)
        || starts_with_record(MultiGzDecoder::new(bytes))
        || starts_with_record(ZlibDecoder::new(bytes))
        || ["jsonl", "ndjson"].contains(&&*suffix(name))
        || (matches!(&*suffix(name), "" | "json")
            && lines.next().zip(lines.next()).is_some_and(|(first, _)| is_value(first)))
}

enum Reader {
    Records(BufReader<Stream>),
    /// With the number of lines so far.
    Lines {
        text: BufReader<Stream>,
        is_json: bool,
        count: u64,
    },
    Table(Table),
    Arrays(Vec<(String, Tensor)>),
    File(Option<Vec<u8>>),
}

/// One open file.
pub(super) struct Source {
    name: Name,
    reader: Reader,
    rows: usize,
}

impl Source {
    pub fn open(origin: Origin, binding: &Binding, progress: &ProgressBar) -> Result<Source> {
        let (name, raw) = (origin.name(), origin.open().map_err(unreadable)?);
        let (head, stream) = decompressed(Box::new(progress.wrap_read(raw))).map_err(unreadable)?;
        let suffix = suffix(&name);
        let reader = if tfrecord::is_tfrecord(&head) || suffix.starts_with("tfrec") {
            Reader::Records(BufReader::new(stream))
        } else if npy::is_npy(&head) || npz::is_npz(&head) {
            let mapped = match &origin {
                Origin::Path(path) => Buffer::map(path).ok().filter(|all| all.starts_with(&head)),
                Origin::Memory(..) => None,
            };
            arrays(&mapped.map_or_else(|| read_all(stream).map(Buffer::new), Ok)?)?
        } else if image::is_image(&head) || sound::is_wav(&head) || MEDIA.contains(&&*suffix) {
            Reader::File(Some(read_all(stream)?))
        } else {
            text_reader(stream, &suffix, binding)?
        };
        Ok(Source { name, reader, rows: 0 })
    }

    pub fn next(&mut self) -> Result<Option<(Place, Record)>> {
        let mut place = Place { file: self.name.clone(), row: Some(self.rows + 1), line: None };
        let record = self.read(&mut place).map_err(|cause| place.blame(cause))?;
        self.rows += 1;
        Ok(record.map(|record| (place, record)))
    }

    fn read(&mut self, place: &mut Place) -> Result<Option<Record>> {
        match &mut self.reader {
            Reader::Records(stream) => Ok(tfrecord::read(stream)?.map(Record::Serialized)),
            Reader::Table(table) => table.next(&mut place.line),
            Reader::File(bytes) => {
                place.row = None;
                Ok(bytes.take().map(Record::File))
            }
            Reader::Arrays(arrays) if self.rows >= arrays[0].1.shape()[0] => Ok(None),
            Reader::Arrays(arrays) => {
                let row = |(name, array): &(String, Tensor)| {
                    let row = rows(array, self.rows..self.rows + 1)?;
                    Ok((name.into(), row.reshape(&array.shape()[1..])?))
                };
                Ok(Some(Record::Arrays(arrays.iter().map(row).collect::<Result<_>>()?)))
            }
            Reader::Lines { text, is_json, count } => loop {
                *count += 1;
                place.line = Some(*count);
                let Some(line) = read_line(text)? else { return Ok(None) };
                if !*is_json {
                    return Ok(Some(Record::Line(line)));
                } else if !line.trim_ascii().is_empty() {
                    let line =
                        str::from_utf8(&line).map_err(|_| error!("the text is not UTF-8"))?;
                    return json::parse(line).map(|value| Some(Record::Json(value)));
                }
            },
        }
    }
}

/// The most bytes that one row may take.
fn row_budget() -> usize {
    memory_budget() / 4
}

fn read_all(stream: Stream) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(row_budget() as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    ensure!(bytes.len() < row_budget(), "the file is too large for the memory budget");
    Ok(bytes)
}

fn read_line(text: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let length = text.take(row_budget() as u64).read_until(b'\n', &mut line).map_err(unreadable)?;
    ensure!(length < row_budget(), "the line is too long for the memory budget");
    line.pop_if(|byte| *byte == b'\n');
    line.pop_if(|byte| *byte == b'\r');
    Ok((length > 0).then_some(line))
}

fn arrays(bytes: &Buffer) -> Result<Reader> {
    let arrays = match npy::is_npy(bytes) {
        true => vec![(String::new(), npy::read(bytes)?)],
        false => npz::read(bytes)?,
    };
    let counts: Vec<_> = arrays.iter().map(|(_, array)| array.shape().first()).collect();
    let shapes: Vec<_> = arrays.iter().map(|(_, array)| array.shape()).collect();
    ensure!(
        !counts.is_empty() && counts.iter().all(|count| count.is_some() && *count == counts[0]),
        "expected arrays with one number of rows, but found the shapes {shapes:?}"
    );
    Ok(Reader::Arrays(arrays))
}

fn text_reader(stream: Stream, suffix: &str, binding: &Binding) -> Result<Reader> {
    // A byte order mark chooses UTF-16.
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
    let (head, text) = peek(Box::new(text), HEAD).map_err(unreadable)?;
    ensure!(
        !head.contains(&0),
        "expected TFRecord, JSON Lines, CSV, .npy, .npz, an image or a sound, but the file begins with \"{}\"",
        head[..head.len().min(16)].escape_ascii()
    );
    let is_json = match suffix {
        "jsonl" | "ndjson" | "json" => true,
        "csv" | "tsv" => false,
        _ => matches!(head.trim_ascii_start().first(), Some(b'{' | b'[')) && suffix != "txt",
    };
    let takes_text = binding.only_target().is_some_and(|target| target.dtype == DType::String);
    Ok(match is_json || (suffix == "txt" && takes_text) {
        true => Reader::Lines { text: BufReader::new(text), is_json, count: 0 },
        false => Reader::Table(Table::open(text, binding)?),
    })
}
