use tenfold_kernels::{Context, ConvGeometry, PoolGeometry};

use super::*;
use crate::{
    Finish, Layout, PackedFilter, Stage, Sums, Table, Weights, conv2d, max_pool, pipeline,
};

const FORM: Centred = Centred { kind: Kind::I8, zero: -3 };

fn window(rng: &mut Rng, input: usize) -> WindowAxis {
    let (window, dilation) =
        (pick(rng, &[1, 3, 3, 2]).min(input), if input > 9 { pick(rng, &[1, 1, 2]) } else { 1 });
    let padding = [(); 2].map(|()| rng.usize(..window));
    WindowAxis { input, window, stride: pick(rng, &[1, 1, 1, 2]), dilation, padding }
}

fn bytes(rng: &mut Rng, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    rng.fill(&mut bytes);
    bytes
}

#[test]
fn bands_give_what_whole_images_do() {
    let (contexts, kernels) = ([1, 3].map(Context::with_threads), Kernels::best(Isa::detect()));
    let (context, weights) = (&contexts[0], Centred { zero: 0, ..FORM });
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let first = pick(
            rng,
            &[[1, 90, 70, 3], [2, 61, 50, 8], [7, 20, 20, 8], [14, 9, 40, 4], [1, 4, 3000, 2]],
        );
        let input = stored(Kind::I8, &values(rng, Kind::I8, first.iter().product()));
        let (mut shape, mut image) = (first, input.to_vec());
        let layers = [(64, 1), (64, 64), (24, 1)].map(|(output_channels, groups)| {
            let ([batch, rows, columns, input_channels], by) = (shape, scaling(rng, 40));
            let (height, width) = (window(rng, rows), window(rng, columns));
            let geometry =
                ConvGeometry { batch, height, width, input_channels, output_channels, groups };
            let to = Narrowing::to(Kind::I8);
            let finish = Finish::new(&geometry, Kind::I8, Sums::Narrow, &[(9, by)], to);
            let taps = geometry.filter_shape();
            let data = &bytes(rng, 2000);
            let weights = Weights { data, form: weights, shape: taps, strides: [301, 97, 5, 1] };
            let layout = Layout::choose(kernels, &geometry, [FORM, weights.form], &finish);
            let filter = PackedFilter::pack(context, kernels, layout, &weights);
            shape = geometry.output_shape();
            let before = std::mem::replace(&mut image, vec![0; shape.iter().product()]);
            conv2d(context, &geometry, (&before, FORM), &filter, &finish, &mut image);
            (geometry, filter, finish)
        });
        let table = Table::new(&bytes(rng, 256), 1, Centred { zero: -128, ..FORM });
        let mapped = Vec::from_iter(image.iter().map(|&byte| table.entry(byte.into())[0]));
        let [batch, rows, columns, channels] = shape;
        let pool = PoolGeometry {
            batch,
            height: window(rng, rows),
            width: window(rng, columns),
            channels,
        };
        let mut expected = vec![0; pool.output_shape().iter().product()];
        max_pool(context, kernels, &pool, (&mapped, FORM), &mut expected);

        let convolutions =
            layers.iter().map(|(of, filter, finish)| Stage::Convolution(of, FORM, filter, finish));
        let stages = Vec::from_iter(
            convolutions.chain([Stage::Lookup(&table), Stage::MaxPool(&pool, FORM)]),
        );
        for context in &contexts {
            let mut output = Fenced::new(&Vec::from_iter(expected.iter().map(|byte| !byte)));
            pipeline(context, kernels, &stages, &input, &mut output);
            assert!(*output == *expected, "seed {seed}, {context:?}");
        }
    }
}
