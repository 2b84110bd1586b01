//! Reads and writes zip archives of named arrays.

use std::io::{self, Cursor, Read, Seek, Write};

use tenfold_ir::{Error, Result, Tensor, error};
use tenfold_tensor::Buffer;
use tenfold_tensor::limits::check_allocation;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy;

/// Whether `bytes` begin as a zip archive does.
pub fn is_npz(bytes: &[u8]) -> bool {
    // An archive begins with its first member, or if it has none, with its end.
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06")
}

/// The arrays in an archive, in order.
pub fn read(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(corrupt)?;
    let (mut arrays, mut total) = (Vec::new(), 0_usize);
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(corrupt)?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_string();
        let size = member.size();
        total = check_allocation(total.saturating_add(size.try_into().unwrap_or(usize::MAX)), 1)?;
        // One byte more, so that the reader meets the end and compares the checksum.
        let mut contents = Vec::new();
        member.take(size + 1).read_to_end(&mut contents).map_err(corrupt)?;
        let array = npy::read(&Buffer::new(contents));
        arrays.push((
            name.clone(),
            array.map_err(|error| error.about(format_args!("in '{name}',")))?,
        ));
    }
    Ok(arrays)
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    error!("expected a .npz archive, but it is truncated or corrupt").note(cause.to_string())
}

/// Writes an archive that is not compressed.
pub fn write(arrays: &[(&str, &Tensor)], out: impl Write + Seek) -> io::Result<()> {
    /// A member that may come near 4 GB needs the zip64 extension.
    const SMALL: usize = 1 << 29;
    let mut archive = ZipWriter::new(out);
    for (name, tensor) in arrays {
        let is_large = tensor.bytes().len() > SMALL || tensor.as_strings().is_ok();
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options.large_file(is_large))?;
        npy::write(tensor, &mut archive)?;
    }
    archive.finish()?.flush()
}
