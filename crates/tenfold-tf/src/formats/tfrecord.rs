//! TFRecord files: records that each stand between their length and a checksum.

use std::io::{self, Read, Write};

use tenfold_ir::{Result, ensure, error};
use tenfold_tensor::limits::check_allocation;

/// The bytes of a record's length, and of the checksum of that.
pub const HEADER: usize = 12;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

pub fn is_tfrecord(bytes: &[u8]) -> bool {
    bytes.len() >= HEADER && bytes[8..HEADER] == checksum(&bytes[..8])
}

/// The next record, or `None` at the end of the file.
pub fn read(stream: &mut impl Read) -> Result<Option<Vec<u8>>> {
    let mut take = |count: usize| {
        let mut bytes = Vec::with_capacity(count.min(1 << 20));
        let outcome = stream.by_ref().take(count as u64).read_to_end(&mut bytes);
        outcome.map(|_| bytes).map_err(|cause| error!("cannot read the record: {cause}"))
    };
    let header = take(HEADER)?;
    let Some(&length) = header.first_chunk::<8>().filter(|_| header.len() == HEADER) else {
        ensure!(header.is_empty(), "the file ends inside a record's header");
        return Ok(None);
    };
    ensure!(is_tfrecord(&header), "the record's length is corrupt: its checksum differs");
    let length = usize::try_from(u64::from_le_bytes(length)).unwrap_or(usize::MAX);
    check_allocation(length, 2)?;
    let mut record = take(length + 4)?;
    let found = record.len();
    ensure!(
        found == length + 4,
        "the file ends after {found} of the record's {} bytes",
        length + 4
    );
    let (data, stored) = record.split_at(length);
    ensure!(stored == checksum(data), "the record is corrupt: its checksum differs");
    record.truncate(length);
    Ok(Some(record))
}

pub fn write(record: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let length = (record.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), record, &checksum(record)]
        .into_iter()
        .try_for_each(|part| out.write_all(part))
}
