//! Fitting points: nearest centres, the first centres of k-means, and isotonic regression.

use tenfold_hlo::chlo;
use tenfold_ir::NewOp;

use super::numbers::{narrow, take_rows, widen};
use super::prelude::*;
use super::random::philox::{Philox, unit, wide};

family![
    NearestNeighbors,
    KmeansPlusPlusInitialization,
    KMC2ChainInitialization,
    IsotonicRegression
];

op! {
    /// The `k` centres that are nearest to each point, or all, and their squared distances.
    Pure "tf.NearestNeighbors" NearestNeighbors(points: (T & Float), centers: T, k: Index)
        -> nearest_center_indices, nearest_center_distances
}

impl Rules for NearestNeighbors {
    fn verify(&self) -> Result<()> {
        self.points.expect_rank("points", 2)?;
        ensure!(self.points.dim(0) != 0, "needs at least one point");
        self.centers.expect_shape("centers", &[Dim::UNKNOWN, self.points.dim(1)][..].into())?;
        self.k.expect_rank("k", 0)
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let k = self.k.int().map(|k| to_size("k", k)).transpose()?;
        let count = k.zip(self.centers.dim(0).get()).map(|(k, centers)| k.min(centers));
        let distances = self.points.with_dims([self.points.dim(0), count.into()])?;
        Ok([distances.with_element(DType::I64), distances])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 2]> {
        let (points, centers) = (b.expr(&self.points), b.expr(&self.centers));
        let closeness =
            2.0 * points.matmul_transposed(centers, false, true) - centers.square().sum(1);
        let top = b.build(
            NewOp::new::<chlo::TopK>(&[closeness.finish()?])
                .attribute("k", self.declared.sizes()?[1]),
        )?;
        Ok([b.expr(top[1]).convert(DType::I64), points.square().sum_keepdims(1) - b.expr(top[0])])
    }
}

fn words(seed: &Operand) -> Result<impl FnMut() -> u32> {
    Ok(Philox { key: seed.i64s()?[0] as u64, counter: 0 }.words())
}

host_op! {
    /// Distinct rows of `points`, each drawn by its squared distance from those before. Of each
    /// draw and its retries, the one that leaves the points nearest is kept.
    Pure "tf.KmeansPlusPlusInitialization" KmeansPlusPlusInitialization(
        points: Float, num_to_sample: Index, seed: Index, num_retries_per_sample: Index
    ) -> samples
}

impl HostRules for KmeansPlusPlusInitialization {
    fn verify(&self) -> Result<()> {
        self.points.expect_rank("points", 2)?;
        self.num_to_sample.expect_rank("num_to_sample", 0)?;
        self.seed.expect_rank("seed", 0)?;
        self.num_retries_per_sample.expect_rank("num_retries_per_sample", 0)
    }

    fn infer(&self) -> Result<Type> {
        let count =
            self.num_to_sample.int().map(|count| to_size("num_to_sample", count)).transpose()?;
        self.points.with_dims([count.into(), self.points.dim(1)])
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        const MOST_RETRIES: i64 = 1 << 16;
        let (points, wanted) = (self.points.data()?, self.infer()?.static_dims()?[0]);
        let (values, count, length) = (widen::<f32>(points)?, points.shape()[0], points.shape()[1]);
        ensure!(
            (1..=count).contains(&wanted),
            "needs to draw from 1 to {count} points, but got {wanted}"
        );
        let retries = Some(self.num_retries_per_sample.i64s()?[0]).filter(|&retries| retries >= 0);
        let retries = retries.unwrap_or(2 + (wanted as f64).ln() as i64);
        ensure!(retries <= MOST_RETRIES, "takes at most {MOST_RETRIES} retries, but got {retries}");
        let row = |at: usize| &values[at * length..][..length];
        let distance = |a: usize, b: usize| {
            row(a).iter().zip(row(b)).map(|(x, y)| (x - y) * (x - y)).sum::<f32>()
        };
        let (mut word, mut chosen) = (words(&self.seed)?, Vec::new());
        let mut nearest = super::numbers::repeated(&[count], f32::INFINITY)?;
        while chosen.len() < wanted {
            let totals: Vec<f32> = nearest
                .iter()
                .scan(0.0, |total, x| {
                    *total += x;
                    Some(*total)
                })
                .collect();
            let total = Some(totals[count - 1]).filter(|total| total.is_normal());
            let mut draw = || match total {
                Some(total) => {
                    let target = unit(word(), DType::F32) * total;
                    totals.partition_point(|&sum| sum <= target).min(count - 1)
                }
                None => (wide(word(), word()) % count as u64) as usize,
            };
            let candidates = std::iter::repeat_with(&mut draw)
                .filter(|at| !chosen.contains(at))
                .take(retries as usize + 1);
            let outcome = |at: usize| {
                let after: Vec<f32> = nearest
                    .iter()
                    .enumerate()
                    .map(|(other, old)| old.min(distance(at, other)))
                    .collect();
                (after.iter().sum::<f32>(), at, after)
            };
            let Some((_, at, after)) = candidates.map(outcome).min_by(|a, b| a.0.total_cmp(&b.0))
            else {
                break;
            };
            nearest = after;
            nearest[at] = 0.0;
            chosen.push(at);
        }
        take_rows(points, 1, &chosen)
    }
}

host_op! {
    /// Where a Markov chain over the candidates with these squared `distances` ends.
    Pure "tf.KMC2ChainInitialization" KMC2ChainInitialization(distances: Float, seed: Index) -> index
}

impl HostRules for KMC2ChainInitialization {
    fn verify(&self) -> Result<()> {
        self.distances.expect_rank("distances", 1)?;
        ensure!(self.distances.dim(0) != 0, "needs at least one distance");
        self.seed.expect_rank("seed", 0)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::I64))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (distances, mut word) = (widen::<f32>(self.distances.data()?)?, words(&self.seed)?);
        let step = |at: usize, next: usize| {
            if distances[next] > unit(word(), DType::F32) * distances[at] { next } else { at }
        };
        Ok(Tensor::scalar((1..distances.len()).fold(0, step) as i64))
    }
}

host_op! {
    /// The nearest values that do not rise along the last axis, and the number of each one's run.
    Pure "tf.IsotonicRegression" IsotonicRegression(input: Real) {
        output_dtype: DType => |op| derived::element(op).or_else(|| derived::element_or(op, DType::F32)),
    } -> output, segments
}

impl HostRules for IsotonicRegression {
    fn infer(&self) -> Result<[Type; 2]> {
        Ok([self.output_dtype, DType::I32].map(|dtype| self.input.ty.with_element(dtype)))
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        let (input, mut fitted, mut numbers) = (self.input.data()?, Vec::new(), Vec::new());
        for row in
            widen::<f64>(input)?.chunks(input.shape().last().map_or(1, |&length| length.max(1)))
        {
            // Each run has its sum and its length, and swallows those before it that are lower.
            let (mut runs, mean) = (Vec::new(), |(sum, length): (f64, usize)| sum / length as f64);
            for &value in row {
                let mut run = (value, 1);
                while let Some((sum, length)) = runs.pop_if(|before| mean(*before) < mean(run)) {
                    run = (sum + run.0, length + run.1);
                }
                runs.push(run);
            }
            for (number, run) in (0_i32..).zip(runs) {
                fitted.extend(std::iter::repeat_n(mean(run), run.1));
                numbers.extend(std::iter::repeat_n(number, run.1));
            }
        }
        Ok([
            narrow(input.shape(), fitted, self.output_dtype)?,
            Tensor::from_vec(input.shape(), numbers)?,
        ])
    }
}

gradients! { |op, g|
    IsotonicRegression(x) => {
        // Each result is the mean of a run of its row.
        let starts = (x.size() / x.length(-1).maximum(op.int(1))).range() * x.length(-1);
        let runs = (op.y[1].as_matrix() + starts.expand_dims(1)).reshape_like(x);
        let total = |x| Term::segment_sum(x, runs, runs.size()).take(runs);
        (total(g) / total(g.ones())).cast_like(x)
    };
}
