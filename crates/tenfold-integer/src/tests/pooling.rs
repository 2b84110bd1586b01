use tenfold_kernels::{Context, PoolGeometry};

use super::*;
use crate::{max_pool, sum_middle};

const KINDS: &[Kind] = &[Kind::I8, Kind::U8, Kind::I16];

#[test]
fn maxima_count_the_padding() {
    let context = Context::with_threads(3);
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (height, width, channels, form) =
            (axis(rng), axis(rng), rng.usize(1..70), form(rng, KINDS));
        let geometry = PoolGeometry { batch: 2, height, width, channels };
        let input = values(rng, form.kind, geometry.input_shape().iter().product());
        let largest = |[image, y, x, channel]: [usize; 4]| {
            let tap = |[down, across]: [usize; 2]| match (
                height.position(y, down),
                width.position(x, across),
            ) {
                (y, x) if y >= height.input || x >= width.input => form.zero.into(),
                (y, x) => {
                    input[((image * height.input + y) * width.input + x) * channels + channel]
                }
            };
            indices([height.window, width.window]).map(tap).max().unwrap()
        };
        let expected: Vec<i64> = indices(geometry.output_shape()).map(largest).collect();
        for kernels in all_kernels() {
            let mut output = blank(form.kind, &expected);
            max_pool(&context, kernels, &geometry, (&stored(form.kind, &input), form), &mut output);
            assert_equal(form.kind, &output, &expected, &(geometry, form));
        }
    }
}

#[test]
fn sums_are_of_centred_values() {
    let context = Context::with_threads(3);
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let shape @ [outer, count, inner] =
            [rng.usize(1..40), rng.usize(1..99), pick(rng, &[1, 5, 70])];
        let form = form(rng, KINDS);
        let input = values(rng, form.kind, outer * count * inner);
        let sum = |[a, c]: [usize; 2]| {
            (0..count).map(|b| input[(a * count + b) * inner + c] - i64::from(form.zero)).sum()
        };
        let expected: Vec<i64> = indices([outer, inner]).map(sum).collect();
        for kernels in all_kernels() {
            let mut output = vec![7; outer * inner];
            sum_middle(&context, kernels, shape, (&stored(form.kind, &input), form), &mut output);
            assert_equal(Kind::I32, bytemuck::cast_slice(&output), &expected, &(shape, form));
        }
    }
}
