//! Each expected value is a digest of what TensorFlow gives for strings of 0 to 399 bytes.

use tenfold_text::hash::{fingerprint_cat64, fingerprint64, fingerprint128, hash64, strong_hash};

const BUCKETS: u64 = i64::MAX as u64;

fn digest<const N: usize>(hash: impl Fn(&[u8]) -> [u64; N]) -> u64 {
    let string = |n: usize| (0..n).map(|i| (i * i * 7 + n + 200) as u8).collect::<Vec<u8>>();
    let words = (0..400).flat_map(|n| hash(&string(n)));
    words.fold(0, |digest, word| digest.wrapping_mul(31).wrapping_add(word))
}

#[test]
fn hashes_are_tensorflows() {
    assert_eq!(digest(|bytes| [fingerprint64(bytes)]), 14933079520575904954);
    assert_eq!(digest(|bytes| [hash64(bytes) % BUCKETS]), 13430721214745840030);
    assert_eq!(digest(|bytes| [strong_hash([3, 77], bytes) % BUCKETS]), 12356000467452536710);
    assert_eq!(fingerprint_cat64(11, 5) % BUCKETS, 7727930914900173761);
    assert_eq!(digest(fingerprint128), 13377285296096070080);
}
