//! Hashes of strings and tensors.

use tenfold_text::hash::{fingerprint64, hash64, strong_hash};

use super::{TextOperand, elementwise, shown};
use crate::ops::prelude::*;

host_op! {
    /// The bucket of each string, by the hash that TensorFlow began with.
    Pure "tf.StringToHashBucket" StringToHashBucket(string_tensor: Text) { num_buckets: i64 } -> output
}

host_op! {
    /// The bucket of each string, by FarmHash.
    Pure "tf.StringToHashBucketFast" StringToHashBucketFast(input: Text) { num_buckets: i64 } -> output
}

host_op! {
    /// The bucket of each string, by SipHash with a key.
    Pure "tf.StringToHashBucketStrong" StringToHashBucketStrong(input: Text)
        { num_buckets: i64, key: Vec<i64> } -> output
}

elementwise! {
    StringToHashBucket(string_tensor) -> I64, |op, _| buckets(&op.string_tensor, op.num_buckets, hash64);
    StringToHashBucketFast(input) -> I64, |op, _| buckets(&op.input, op.num_buckets, fingerprint64);
    StringToHashBucketStrong(input) -> I64, |op, _| {
        let [low, high] = op.key[..] else { bail!("needs a 'key' of 2 numbers, but got {}", op.key.len()) };
        buckets(&op.input, op.num_buckets, |string| strong_hash([low as u64, high as u64], string))
    };
}

fn buckets(input: &Operand, count: i64, hash: impl Fn(&[u8]) -> u64) -> Result<Tensor> {
    ensure!(count > 0, "needs 'num_buckets' to be positive, but got {count}");
    input.map_numbers(|string| (hash(string) % count as u64) as i64)
}

host_op! {
    /// The eight bytes of the FarmHash of each row of `data`.
    Pure "tf.Fingerprint" Fingerprint(data: Tensor, method: Text) -> fingerprint
}

impl HostRules for Fingerprint {
    fn verify(&self) -> Result<()> {
        self.data.expect_rank_at_least("data", 1)?;
        self.method.expect_rank("method", 0)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor([self.data.dim(0), 8.into()][..].into(), DType::U8))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (data, method) = (self.data.data()?, self.method.string("method")?);
        ensure!(method == b"farmhash64", "needs the method farmhash64, but got {}", shown(method));
        let (rows, length) = (data.shape()[0], data.shape()[1..].iter().product::<usize>());
        let hash = |bytes: &[u8]| fingerprint64(bytes).to_le_bytes();
        let of_row = |row: usize| match data.as_strings().map(|all| &all[row * length..][..length])
        {
            Ok([only]) => hash(only),
            Ok(strings) => hash(&Vec::from_iter(strings.iter().flat_map(|string| hash(string)))),
            Err(_) => {
                let size = length * data.dtype().width();
                hash(&data.bytes()[row * size..][..size])
            }
        };
        Ok(Tensor::filled(DType::U8, &[rows, 8], |bytes| {
            bytes.as_chunks_mut().0.iter_mut().zip(0..).for_each(|(slot, row)| *slot = of_row(row));
        })?)
    }
}
