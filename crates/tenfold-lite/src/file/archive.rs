//! The zip archive of labels and vocabularies that may follow a model. Its directory counts
//! offsets from the start of the whole file, so they change when the archive moves.

const END: &[u8] = b"PK\x05\x06";
const ENTRY: &[u8] = b"PK\x01\x02";
const END_SIZE: usize = 22;

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let digits = bytes.get(at..at.checked_add(width)?)?;
    Some(digits.iter().rfold(0, |high, &byte| high << 8 | usize::from(byte)))
}

/// The positions of the offsets in the archive that ends `file`, and the position that they are
/// counted from.
fn offsets(file: &[u8]) -> Option<(Vec<usize>, usize)> {
    let last = file.len().checked_sub(END_SIZE)?;
    let is_end =
        |&at: &usize| file[at..].starts_with(END) && number(file, at + 20, 2) == Some(last - at);
    let end = (last.saturating_sub(u16::MAX.into())..=last).rev().find(is_end)?;
    let directory = end.checked_sub(number(file, end + 12, 4)?)?;
    let origin = directory.checked_sub(number(file, end + 16, 4)?)?;
    let (mut positions, mut entry) = (vec![end + 16], directory);
    while entry < end {
        file[entry..].starts_with(ENTRY).then_some(())?;
        positions.push(entry + 42);
        let texts: Option<usize> = [28, 30, 32].iter().map(|at| number(file, entry + at, 2)).sum();
        entry += 46 + texts?;
    }
    (entry == end).then_some((positions, origin))
}

/// The archive at the end of `file`, as a file of its own.
pub(super) fn detach(file: &[u8]) -> Option<Vec<u8>> {
    let (positions, origin) = offsets(file)?;
    let offsets: Vec<usize> =
        positions.iter().map(|&at| number(file, at, 4)).collect::<Option<_>>()?;
    let first = *offsets.iter().min()?;
    let start = origin + first;
    let mut archive = file[start..].to_vec();
    for (at, offset) in positions.iter().zip(offsets) {
        archive[at - start..][..4].copy_from_slice(&((offset - first) as u32).to_le_bytes());
    }
    Some(archive)
}

/// `archive` as it is written at `start` of a file. Where its offsets would not fit, they stay
/// as they are, which readers of zip files also accept.
pub(super) fn attach(archive: &[u8], start: usize) -> Vec<u8> {
    let moved = || {
        let mut moved = archive.to_vec();
        for at in offsets(archive)?.0 {
            let offset = u32::try_from(number(archive, at, 4)? + start).ok()?;
            moved[at..at + 4].copy_from_slice(&offset.to_le_bytes());
        }
        Some(moved)
    };
    moved().unwrap_or_else(|| archive.to_vec())
}
