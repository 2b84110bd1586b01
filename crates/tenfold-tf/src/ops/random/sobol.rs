//! Points that fill the unit cube more evenly than random ones.

use sobol::params::{JoeKuoD6, JoeKuoD6Dim};

use crate::ops::numbers::{narrow, repeated};
use crate::ops::prelude::*;

const MOST_DIMENSIONS: usize = 21_200;
/// The dimensions that the short table of Joe and Kuo serves.
const FEW_DIMENSIONS: usize = 1000;

host_op! {
    /// The `num_results` points of the Sobol sequence that follow the origin and `skip` others.
    Pure "tf.SobolSample" SobolSample(dim: Index, num_results: Index, skip: Index)
        { dtype: DType => |op| derived::element_or(op, DType::F32) } -> samples
}

impl HostRules for SobolSample {
    fn verify(&self) -> Result<()> {
        for (name, operand, least) in
            [("dim", &self.dim, 1), ("num_results", &self.num_results, 1), ("skip", &self.skip, 0)]
        {
            operand.expect_rank(name, 0)?;
            let value = operand.int().unwrap_or(least);
            ensure!(value >= least, "needs '{name}' to be {least} or more, but got {value}");
        }
        let [dim, count, skip] =
            [&self.dim, &self.num_results, &self.skip].map(|it| it.int().unwrap_or(0));
        ensure!(
            dim <= MOST_DIMENSIONS as i64,
            "has {MOST_DIMENSIONS} dimensions, but got a 'dim' of {dim}"
        );
        ensure!(count.saturating_add(skip) < i32::MAX.into(), "has fewer than {} points", i32::MAX);
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        let sizes = [&self.num_results, &self.dim].map(|size| size.int().map(|size| size as usize));
        Ok(Type::tensor(sizes.into_iter().collect(), self.dtype))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (shape, skip) = (self.infer()?.static_dims()?, self.skip.i64s()?[0] as u32);
        let table =
            if shape[1] <= FEW_DIMENSIONS { JoeKuoD6::standard() } else { JoeKuoD6::extended() };
        let first = std::array::from_fn(|bit| 1 << (31 - bit));
        let others = table.dim_params.iter().take(shape[1] - 1).map(directions);
        let mut samples = repeated(&shape, 0.0)?;
        for (axis, directions) in [first].into_iter().chain(others).enumerate() {
            // Neighbours in Gray code differ in one bit, so each point takes one step from the last.
            let bits = (0..32).filter(|bit| (skip ^ skip >> 1) >> bit & 1 == 1);
            let mut point: u32 = bits.fold(0, |point, bit| point ^ directions[bit]);
            for (index, sample) in (skip..).zip(samples[axis..].iter_mut().step_by(shape[1])) {
                point ^= directions[index.trailing_ones() as usize];
                *sample = f64::from(point) / 2_f64.powi(32);
            }
        }
        narrow(&shape, samples, self.dtype)
    }
}

/// The first direction numbers are listed, and a polynomial gives the others.
fn directions(JoeKuoD6Dim { a: polynomial, m: listed, .. }: &JoeKuoD6Dim) -> [u32; 32] {
    let (degree, mut numbers) = (listed.len(), [0; 32]);
    for bit in 0..32 {
        numbers[bit] = match listed.get(bit) {
            Some(number) => number << (31 - bit),
            None => {
                let terms = (1..degree).filter(|back| polynomial >> (degree - 1 - back) & 1 == 1);
                let oldest = numbers[bit - degree];
                terms.fold(oldest ^ oldest >> degree, |sum, back| sum ^ numbers[bit - back])
            }
        };
    }
    numbers
}
