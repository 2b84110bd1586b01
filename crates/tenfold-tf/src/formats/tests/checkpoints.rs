use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use prost::Message;
use prost::encoding::encode_varint;
use tenfold_tensor::Buffer;

use super::{FLOAT, shape};
use crate::formats::Folder;
use crate::formats::checkpoint::{Checkpoint, mask};
use crate::formats::proto::{BundleEntry, BundleHeader};

const DATA: &str = "v.data-00000-of-00001";

/// Appends a block to `file`, and gives its handle.
fn block(file: &mut Vec<u8>, entries: &[(&[u8], Vec<u8>)], compressed: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (key, value) in entries {
        [0, key.len(), value.len()]
            .into_iter()
            .for_each(|number| encode_varint(number as u64, &mut bytes));
        bytes.extend([key, &value[..]].concat());
    }
    bytes.extend([0, 0, 0, 0, 1, 0, 0, 0]);
    if compressed {
        bytes = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
    }
    let mut handle = Vec::new();
    [file.len(), bytes.len()]
        .into_iter()
        .for_each(|number| encode_varint(number as u64, &mut handle));
    bytes.push(compressed.into());
    file.extend([&bytes[..], &mask(crc32c::crc32c(&bytes)).to_le_bytes()].concat());
    handle
}

/// The index of a checkpoint of one shard with the one tensor `w`.
fn index(entry: &BundleEntry, compressed: bool) -> Vec<u8> {
    let header = BundleHeader { shard_count: 1, ..BundleHeader::default() }.encode_to_vec();
    let mut file = Vec::new();
    let data = block(&mut file, &[(b"", header), (b"w", entry.encode_to_vec())], compressed);
    let mut footer =
        [block(&mut file, &[], false), block(&mut file, &[(b"x", data)], compressed)].concat();
    footer.resize(40, 0);
    [file, footer, 0xdb47_7524_8b80_fb57_u64.to_le_bytes().into()].concat()
}

/// A checkpoint whose tensor is `[[0, 1, 2], [3, 4, 5]]`, after `change` to its entry.
fn small(compressed: bool, change: impl FnOnce(&mut BundleEntry)) -> Checkpoint {
    let data = Buffer::from_vec((0..6).map(|value| value as f32).collect());
    let masked_checksum = mask(crc32c::crc32c(&data));
    let mut entry = BundleEntry {
        dtype: FLOAT,
        shape: shape(&[2, 3]),
        size: 24,
        masked_checksum,
        ..Default::default()
    };
    change(&mut entry);
    let files = [("v.index".into(), Buffer::new(index(&entry, compressed))), (DATA.into(), data)];
    Checkpoint::open(&Folder::Memory(files.into()), "v").unwrap()
}

#[test]
fn plain_and_compressed_indexes_are_read() {
    for compressed in [false, true] {
        let checkpoint = small(compressed, |_| ());
        checkpoint.verify(1).unwrap();
        assert_eq!(
            checkpoint.tensor(b"w", "").unwrap().to_string(),
            "[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]"
        );
    }
}

#[test]
fn a_part_of_a_tensor_can_be_asked_for() {
    let part =
        |request| small(false, |_| ()).tensor(b"w", request).map(|tensor| tensor.to_string());
    assert_eq!(part("2 3 -:1,2").unwrap(), "[[1.0, 2.0], [4.0, 5.0]]");
    assert!(part("2 3 -:2,2").unwrap_err().message.contains("outside its shape"));
    assert!(part("3 3 -:-").unwrap_err().message.contains("asks for '3 3 -:-'"));
}

#[test]
fn entries_that_disagree_with_the_data_are_refused() {
    let message = |change: fn(&mut BundleEntry)| {
        let checkpoint = small(false, change);
        checkpoint.verify(1).and_then(|()| checkpoint.tensor(b"w", "")).unwrap_err().to_string()
    };
    assert!(message(|entry| entry.masked_checksum += 1).starts_with("the variable 'w' is corrupt"));
    assert!(
        message(|entry| entry.offset = 1)
            .ends_with(&format!("only 24; it is truncated\n  --> {DATA}"))
    );
    assert!(message(|entry| entry.offset = i64::MAX).contains("truncated"));
    assert!(message(|entry| entry.shard = 1).contains("is in shard 1"));
    assert!(
        message(|entry| entry.shape = shape(&[7])).contains("needs 28 bytes, but there are 24")
    );
}

#[test]
fn a_variable_may_pass_four_gigabytes() {
    const COUNT: i64 = (1 << 30) + 1;
    let folder = tempfile::tempdir().unwrap();
    // All but the end of the file is a hole, which takes no space.
    let mut data = File::create(folder.path().join(DATA)).unwrap();
    data.seek(SeekFrom::Start(4 * COUNT as u64 - 1)).unwrap();
    data.write_all(&7.5_f32.to_le_bytes()).unwrap();
    let entry = BundleEntry {
        dtype: FLOAT,
        shape: shape(&[COUNT]),
        offset: 3,
        size: 4 * COUNT,
        ..Default::default()
    };
    std::fs::write(folder.path().join("v.index"), index(&entry, false)).unwrap();
    let checkpoint = Checkpoint::open(&Folder::Disk(folder.path().into()), "v").unwrap();
    assert_eq!(checkpoint.tensor(b"w", "").unwrap().at(COUNT as usize - 1), 7.5.into());
}
