//! TensorFlow's hash functions, bit for bit. Models depend on their values.

mod farm128;
mod farm64;

pub use farm64::fingerprint64;
pub use farm128::fingerprint128;

/// The multiplier of MurmurHash64A.
const MURMUR: u64 = 0xc6a4_a793_5bd1_e995;

/// TensorFlow's `FingerprintCat64`, which joins two fingerprints in order.
pub fn fingerprint_cat64(first: u64, second: u64) -> u64 {
    let joined = (first ^ MURMUR ^ murmur_mix(second)).wrapping_mul(MURMUR);
    fold(fold(joined).wrapping_mul(MURMUR))
}

/// TensorFlow's `Hash64`: MurmurHash64A with a fixed seed.
pub fn hash64(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xde_cafc_affe;
    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ (bytes.len() as u64).wrapping_mul(MURMUR);
    for &word in words {
        hash = (hash ^ murmur_mix(u64::from_le_bytes(word))).wrapping_mul(MURMUR);
    }
    if !tail.is_empty() {
        let last = tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = (hash ^ last).wrapping_mul(MURMUR);
    }
    fold(fold(hash).wrapping_mul(MURMUR))
}

/// TensorFlow's `StrongKeyedHash`: SipHash-2-4.
pub fn strong_hash(key: [u64; 2], bytes: &[u8]) -> u64 {
    siphasher::sip::SipHasher24::new_with_keys(key[0], key[1]).hash(bytes)
}

fn murmur_mix(word: u64) -> u64 {
    fold(word.wrapping_mul(MURMUR)).wrapping_mul(MURMUR)
}

/// Mixes the high bits into the low ones.
fn fold(word: u64) -> u64 {
    word ^ (word >> 47)
}
