//! Reads a checkpoint's index, a sorted table in LevelDB's format.
//!
//! The footer points to a block that lists the data blocks. Each block holds keys, which leave
//! out what they share with the one before, and is followed by a compression byte and a checksum.

use std::borrow::Cow;

use tenfold_ir::{Result, bail, ensure, error};

use super::checksum;

const FOOTER_BYTES: usize = 48;
pub const MAGIC: u64 = 0xdb47_7524_8b80_fb57;
/// Keeps shared prefixes from making a small file take much memory.
const LONGEST_KEY: usize = 1 << 14;
/// No Snappy stream expands by more than this.
const SNAPPY_RATIO: usize = 32;

/// Calls `visit` with each key and its value.
pub fn for_each(file: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let footer =
        file.last_chunk::<FOOTER_BYTES>().filter(|end| end.ends_with(&MAGIC.to_le_bytes()));
    let Some(mut footer) = footer.map(|footer| &footer[..]) else {
        bail!(
            "expected a checkpoint's index, but the file's {} bytes do not end as one does; it is truncated or corrupt",
            file.len()
        )
    };
    let (_filters, index) = (handle(&mut footer)?, handle(&mut footer)?);
    let mut read_up_to = 0;
    entries(&block(file, index)?, |_, mut value| {
        let (offset, size) = handle(&mut value)?;
        ensure!(offset >= read_up_to, "the index's blocks overlap at byte {offset}");
        read_up_to = offset.saturating_add(size);
        entries(&block(file, (offset, size))?, &mut visit)
    })
}

fn number(bytes: &mut &[u8]) -> Result<usize> {
    let number = prost::encoding::decode_varint(bytes).ok().and_then(|value| value.try_into().ok());
    number.ok_or_else(|| error!("a number in the index is corrupt"))
}

/// The offset and size of a block.
fn handle(bytes: &mut &[u8]) -> Result<(usize, usize)> {
    Ok((number(bytes)?, number(bytes)?))
}

fn block(file: &[u8], (offset, size): (usize, usize)) -> Result<Cow<'_, [u8]>> {
    let stored = file.get(offset..).and_then(|rest| rest.get(..size.checked_add(5)?));
    let Some((checked, expected)) = stored.and_then(<[u8]>::split_last_chunk::<4>) else {
        bail!("a block of {size} bytes at byte {offset} lies outside the file's {}", file.len())
    };
    checksum::expect(crc32c::crc32c(checked), u32::from_le_bytes(*expected))
        .map_err(|error| error.about(format_args!("the index's block at byte {offset}")))?;
    let contents = &checked[..size];
    match checked[size] {
        0 => Ok(contents.into()),
        1 => {
            let fits =
                snap::raw::decompress_len(contents).is_ok_and(|len| len / SNAPPY_RATIO <= size);
            let expanded = fits.then(|| snap::raw::Decoder::new().decompress_vec(contents).ok());
            let corrupt = || error!("the compressed block at byte {offset} is corrupt");
            expanded.flatten().map(Cow::Owned).ok_or_else(corrupt)
        }
        other => bail!("expected compression 0 or 1 at byte {}, but found {other}", offset + size),
    }
}

fn entries(block: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let corrupt = || error!("a block of the index is corrupt");
    // The block ends with offsets for binary search, and their number.
    let (rest, restarts) = block.split_last_chunk::<4>().ok_or_else(corrupt)?;
    let restart_bytes = (u32::from_le_bytes(*restarts) as usize).saturating_mul(4);
    let mut rest = &rest[..rest.len().checked_sub(restart_bytes).ok_or_else(corrupt)?];
    let mut key = Vec::new();
    while !rest.is_empty() {
        let (shared, own, value) = (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
        if shared > key.len() || own > LONGEST_KEY - shared {
            return Err(corrupt());
        }
        key.truncate(shared);
        key.extend_from_slice(rest.split_off(..own).ok_or_else(corrupt)?);
        visit(&key, rest.split_off(..value).ok_or_else(corrupt)?)?;
    }
    Ok(())
}
