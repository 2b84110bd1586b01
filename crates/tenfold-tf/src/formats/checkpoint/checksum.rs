//! CRC-32C checksums over mapped files, on several threads, leaving no page resident.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tenfold_ir::{Result, ensure};
use tenfold_tensor::Buffer;

/// A thread takes this many bytes at a time. Joining the checksums of pieces is slow.
const PIECE: usize = 32 << 20;
/// This many bytes are resident in each thread.
const WINDOW: usize = 2 << 20;
/// A thread is started only for this much work.
const BYTES_PER_THREAD: usize = 4 << 20;

/// Checksums are stored rotated and offset, so that data which holds some can be checked too.
pub fn mask(checksum: u32) -> u32 {
    checksum.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Compares a computed checksum with a stored one. The message reads on from a subject.
pub fn expect(computed: u32, stored: u32) -> Result<()> {
    let found = mask(computed);
    ensure!(
        found == stored,
        "is corrupt: its bytes have the checksum {found:#010x}, but {stored:#010x} was saved"
    );
    Ok(())
}

/// The checksum of each buffer.
pub fn compute(buffers: &[&Buffer], threads: usize) -> Vec<u32> {
    let mut pieces = Vec::new();
    for (index, buffer) in buffers.iter().enumerate() {
        let parts = buffer.chunks(PIECE).filter_map(|part| buffer.slice_ref(part));
        pieces.extend(parts.map(|part| (index, part)));
    }
    let next = AtomicUsize::new(0);
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let claimed = claimed.take_while(|&at| at < pieces.len());
        claimed.map(|at| (at, of_piece(&pieces[at].1))).collect::<Vec<_>>()
    };
    let bytes: usize = buffers.iter().map(|buffer| buffer.len()).sum();
    let mut computed = thread::scope(|scope| {
        let helpers = 1..threads.min(bytes / BYTES_PER_THREAD);
        let helpers: Vec<_> =
            helpers.filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut computed = work();
        for helper in helpers {
            computed.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        computed
    });
    computed.sort_unstable();
    let mut checksums = vec![None; buffers.len()];
    for ((index, piece), (_, checksum)) in pieces.iter().zip(computed) {
        let joined = |before| crc32c::crc32c_combine(before, checksum, piece.len());
        checksums[*index] = Some(checksums[*index].map_or(checksum, joined));
    }
    checksums.into_iter().map(Option::unwrap_or_default).collect()
}

fn of_piece(piece: &Buffer) -> u32 {
    let mut checksum = 0;
    for (index, window) in piece.chunks(WINDOW).enumerate() {
        checksum = crc32c::crc32c_append(checksum, window);
        piece.release(index * WINDOW..index * WINDOW + window.len());
    }
    checksum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_join_to_the_checksum_of_the_whole() {
        let mut bytes = vec![0_u8; PIECE + 5];
        (bytes[3], bytes[PIECE + 1]) = (7, 9);
        let (large, small, empty) =
            (Buffer::new(bytes), Buffer::new(b"123456789"), Buffer::new([]));
        assert_eq!(compute(&[&small, &large, &empty], 2), [0xe306_9283, crc32c::crc32c(&large), 0]);
    }
}
