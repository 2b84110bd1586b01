use super::*;
use crate::{Attention, AttentionBias, AttentionShape, HeadView, attention};

/// Strides for `[batch, heads, rows, depth]`, stored in that order or with the heads inside.
fn random_strides(rng: &mut Rng, heads: usize, rows: usize, depth: usize) -> [usize; 3] {
    pick(
        rng,
        &[
            [heads * rows * depth, rows * depth, depth],
            [heads * rows * depth, depth, heads * depth],
        ],
    )
}

fn offset(strides: &[usize], index: &[usize]) -> usize {
    strides.iter().zip(index).map(|(stride, index)| stride * index).sum()
}

fn attend_plainly(operands: &Attention, [image, head, query]: [usize; 3]) -> Vec<f64> {
    let AttentionShape { keys, depth, value_depth, .. } = operands.shape;
    let at = |view: HeadView, row: usize, k: usize| {
        f64::from(view.data[offset(&view.strides, &[image, head, row]) + k])
    };
    let score = |key: usize| {
        let dot: f64 =
            (0..depth).map(|k| at(operands.query, query, k) * at(operands.key, key, k)).sum();
        let element = |view: AttentionBias| {
            f64::from(view.data[offset(&view.strides, &[image, head, query, key])])
        };
        dot * f64::from(operands.scale) * operands.factor.map_or(1.0, element)
            + operands.bias.map_or(0.0, element)
    };
    let scores: Vec<f64> = (0..keys).map(score).collect();
    let max = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let weights: Vec<f64> = scores.iter().map(|score| (score - max).exp()).collect();
    let total: f64 = weights.iter().sum();
    (0..value_depth)
        .map(|k| (0..keys).map(|key| weights[key] / total * at(operands.value, key, k)).sum())
        .collect()
}

#[test]
fn attention_matches_a_plain_loop() {
    let (rng, contexts) = (&mut Rng::with_seed(9), contexts());
    for _ in 0..150 {
        let (batch, heads) = (rng.usize(1..3), rng.usize(1..4));
        let (queries, keys) =
            (pick(rng, &[0, 1, 2, 3, 4, 7, 25, 53]), pick(rng, &[0, 1, 5, 16, 33, 70, 600]));
        let (depth, value_depth) = (pick(rng, &[1, 8, 19, 32]), pick(rng, &[1, 7, 16, 24, 80]));
        let (batch, heads) = if keys > 100 { (1, 1) } else { (batch, heads) };
        let shape = AttentionShape { batch, heads, queries, keys, depth, value_depth };
        let inputs = [(queries, depth), (keys, depth), (keys, value_depth)].map(|(rows, depth)| {
            (random(rng, batch * heads * rows * depth), random_strides(rng, heads, rows, depth))
        });
        let [query, key, value] =
            inputs.each_ref().map(|(data, strides)| HeadView { data, strides: *strides });
        let mut biases = random(rng, batch * heads * queries * keys + keys * heads * batch);
        let mask = pick(rng, &[f32::NEG_INFINITY, -3e38, f32::MIN]);
        biases.iter_mut().filter(|bias| **bias > 0.6).for_each(|bias| *bias = mask);
        let [query_stride, key_stride] = pick(rng, &[[keys, 1], [keys, 1], [1, queries]]);
        let strides = [heads * queries * keys, queries * keys, query_stride, key_stride]
            .map(|stride| pick(rng, &[0, stride, stride]));
        let bias = (rng.u8(..4) > 0).then_some(AttentionBias { data: &biases, strides });
        let factors: Vec<f32> = biases.iter().map(|_| pick(rng, &[0.0, 1.0, 0.5])).collect();
        let factor = rng.bool().then_some(AttentionBias { data: &factors, strides });
        let operands = Attention { shape, query, key, value, scale: 0.7, factor, bias };

        let output_strides = random_strides(rng, heads, queries, value_depth + 1);
        let mut expected = vec![f64::NAN; batch * heads * queries * (value_depth + 1)];
        for index in (0..batch * heads * queries)
            .map(|row| [row / queries / heads, row / queries % heads, row % queries])
        {
            expected[offset(&output_strides, &index)..][..value_depth]
                .copy_from_slice(&attend_plainly(&operands, index));
        }
        for context in &contexts {
            let mut output = vec![f32::NAN; expected.len()];
            attention(context, &operands, &mut output, output_strides);
            assert_close(&output, &expected, 3e-6, (context, shape, strides));
        }
    }
}
