//! Models inside .zip, .tar, .tar.gz and .gz files. They are unpacked into memory, never to disk, and
//! a file that is not compressed stays a range of the mapped archive.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use tenfold_ir::{Name, Result, bail, ensure, error};
use tenfold_tensor::Buffer;
use tenfold_tensor::limits::{check_allocation, memory_budget};
use tenfold_tf::formats::{Folder, SAVED_MODEL_FILE};

use super::Source;

const ZIP: &[u8] = b"PK\x03\x04";
const GZIP: &[u8] = b"\x1f\x8b";
/// How the files that are models by themselves are named.
const MODEL_SUFFIXES: &[&str] = &[".pb", ".tflite", ".mlir", ".mlirbc"];

type Files = BTreeMap<String, Buffer>;

/// The model in the file, if that is an archive with one; or else the file itself.
pub(super) fn open(name: Name, mut bytes: Buffer) -> Result<Source> {
    if bytes.starts_with(GZIP) {
        let unpacked = read_all(flate2::read::MultiGzDecoder::new(&bytes[..]), memory_budget());
        bytes = unpacked.map_err(|error| error!("cannot unpack the archive: {}", error.message))?;
    }
    let files = match bytes.get(257..262) {
        _ if bytes.starts_with(ZIP) && !super::foreign::is_other_zip(&bytes) => from_zip(&bytes),
        Some(b"ustar") => from_tar(&bytes),
        _ => return Ok(Source::File { name, bytes }),
    };
    let mut files =
        files.map_err(|error| error!("cannot unpack the archive: {}", error.message))?;
    // macOS adds a shadow of each file.
    files.retain(|path, _| !path.split('/').any(|it| it == "__MACOSX" || it.starts_with("._")));
    choose(&name, files)
}

fn choose(archive: &str, mut files: Files) -> Result<Source> {
    let is_folder = |prefix: &&str| prefix.is_empty() || prefix.ends_with('/');
    let folders = files.keys().filter_map(|path| path.strip_suffix(SAVED_MODEL_FILE));
    let mut folders: Vec<String> = folders.filter(is_folder).map(String::from).collect();
    // Of the versions of one model, the latest is meant.
    let version = |folder: &String| {
        let folder = folder.trim_end_matches('/');
        let (parent, last) = folder.rsplit_once('/').unwrap_or(("", folder));
        Some((parent.to_owned(), last.parse::<u64>().ok()?))
    };
    let versions: Option<Vec<_>> = folders.iter().map(version).collect();
    if versions.is_some_and(|all| all.iter().all(|(parent, _)| *parent == all[0].0)) {
        folders = folders.into_iter().max_by_key(version).into_iter().collect();
    }
    if let [folder] = &folders[..] {
        let inside = files.into_iter();
        let inside = inside.filter_map(|(path, it)| Some((path.strip_prefix(folder)?.into(), it)));
        let name = format!("{archive}/{folder}").into();
        return Ok(Source::Folder(Folder::Archive { name, files: inside.collect() }));
    }
    let is_model = |path: &&String| MODEL_SUFFIXES.iter().any(|suffix| path.ends_with(suffix));
    let models =
        if folders.is_empty() { files.keys().filter(is_model).cloned().collect() } else { folders };
    match &models[..] {
        [] => bail!("expected a model in the archive, but it has no {SAVED_MODEL_FILE}"),
        [path] => {
            let bytes = files.remove(path).ok_or_else(|| error!("{path} is not a file"))?;
            Ok(Source::File { name: format!("{archive}/{path}").into(), bytes })
        }
        _ => Err(error!("the archive holds {} models", models.len())
            .note(format!("the first are: {}", models[..models.len().min(8)].join(", ")))
            .help("unpack it, and give the one that you want")),
    }
}

fn from_zip(bytes: &Buffer) -> Result<Files> {
    let cause = |cause: zip::result::ZipError| error!("{cause}");
    let mut archive = zip::ZipArchive::new(Cursor::new(&bytes[..])).map_err(cause)?;
    let (mut files, mut room) = (Files::new(), memory_budget());
    for index in 0..archive.len() {
        let file = archive.by_index(index).map_err(cause)?;
        if !file.is_file() {
            continue;
        }
        let path = normalized(&String::from_utf8_lossy(file.name_raw()));
        let is_stored = file.compression() == zip::CompressionMethod::Stored;
        let contents = match file.data_start().filter(|_| is_stored) {
            Some(start) => part(bytes, start, file.size())?,
            None => read_all(file, room).inspect(|contents| room -= contents.len())?,
        };
        files.insert(path, contents);
    }
    Ok(files)
}

fn from_tar(bytes: &Buffer) -> Result<Files> {
    let cause = |cause: std::io::Error| error!("{cause}");
    let (mut archive, mut files) = (tar::Archive::new(Cursor::new(&bytes[..])), Files::new());
    for entry in archive.entries_with_seek().map_err(cause)? {
        let entry = entry.map_err(cause)?;
        // A link could lead out of the model.
        if entry.header().entry_type().is_file() {
            let path = normalized(&String::from_utf8_lossy(&entry.path_bytes()));
            files.insert(path, part(bytes, entry.raw_file_position(), entry.size())?);
        }
    }
    Ok(files)
}

fn normalized(path: &str) -> String {
    let steps = path.split(['/', '\\']).filter(|step| !["", "."].contains(step));
    steps.collect::<Vec<_>>().join("/")
}

fn part(bytes: &Buffer, start: u64, size: u64) -> Result<Buffer> {
    let range = || Some(start.try_into().ok()?..start.checked_add(size)?.try_into().ok()?);
    range().and_then(|range| bytes.slice(range)).ok_or_else(|| error!("it ends too early"))
}

/// All of `reader`, which may have at most `room` bytes. The sizes that it states are not trusted.
fn read_all(mut reader: impl Read, room: usize) -> Result<Buffer> {
    let mut bytes = Vec::new();
    loop {
        // The vector doubles, so it may take twice of what it holds.
        let more = bytes.len().max(1 << 16);
        check_allocation(bytes.len() + more, 1)?;
        let read = reader.by_ref().take(more as u64).read_to_end(&mut bytes);
        if read.map_err(|cause| error!("{cause}"))? < more {
            ensure!(bytes.len() <= room, "its files are larger than the memory");
            return Ok(Buffer::new(bytes));
        }
    }
}
