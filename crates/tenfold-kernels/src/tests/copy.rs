use super::*;
use crate::{CopyAxis, copy_strided};

/// Strides for `sizes` in a random order, some with gaps, and the elements that they span.
fn random_layout(rng: &mut Rng, sizes: &[usize]) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..sizes.len()).rev().collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut len) = (vec![0; sizes.len()], 1);
    for axis in order {
        strides[axis] = len * pick(rng, &[1, 1, 1, 1, 1, 2]);
        len = strides[axis] * sizes[axis].max(1);
    }
    (strides, len)
}

#[test]
fn copies_match_a_plain_loop() {
    let (rng, contexts) = (&mut Rng::with_seed(10), contexts());
    for case in 0..600 {
        let sizes: Vec<usize> = match case % 50 {
            0 => vec![3, 9000],
            1 => vec![170, 2, 190],
            _ => (0..rng.usize(..4))
                .map(|_| pick(rng, &[0, 1, 2, 3, 3, 8, 8, 9, 9, 17, 35]))
                .collect(),
        };
        let width = pick(rng, &[1, 2, 4, 4, 4, 8, 16]);
        let ((from, source_len), (to, target_len)) =
            (random_layout(rng, &sizes), random_layout(rng, &sizes));
        let axis = |index: usize| {
            let source_stride = from[index] as isize * pick(rng, &[1, 1, 1, 1, -1, 0]);
            CopyAxis { size: sizes[index], source_stride, target_stride: to[index] }
        };
        let axes: Vec<CopyAxis> = (0..sizes.len()).map(axis).collect();
        let offset: usize = axes
            .iter()
            .map(|axis| axis.size.saturating_sub(1) * axis.source_stride.min(0).unsigned_abs())
            .sum();
        // One byte more, to start at an odd address.
        let mut source = vec![0; source_len * width + 1];
        rng.fill(&mut source);
        let source = &source[1..];

        let mut expected = vec![0xaa; target_len * width];
        for mut index in 0..sizes.iter().product() {
            let (mut from, mut to) = (offset as isize, 0);
            for axis in &axes {
                from += (index % axis.size) as isize * axis.source_stride;
                to += index % axis.size * axis.target_stride;
                index /= axis.size;
            }
            expected[to * width..][..width]
                .copy_from_slice(&source[from as usize * width..][..width]);
        }
        for context in &contexts {
            let mut target = vec![0xaa; expected.len()];
            copy_strided(context, width, &axes, source, offset, &mut target);
            assert!(target == expected, "{context:?}, width {width}, {axes:?}");
        }
    }
}

#[test]
#[should_panic(expected = "the source reaches 3 elements back from its element 2")]
fn a_reversal_past_the_start_is_refused() {
    let axes = [CopyAxis { size: 4, source_stride: -1, target_stride: 1 }];
    copy_strided(&Context::with_threads(1), 1, &axes, &[0; 8], 2, &mut [0; 4]);
}
