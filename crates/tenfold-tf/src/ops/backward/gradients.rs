//! The gradients of TensorFlow's gradient ops, which give second derivatives.

use crate::ops::normalization::Channels;
use crate::ops::prelude::*;
use crate::ops::window::Padding;
use crate::term::Terms;

gradients! { |op, g|
    ReluGrad | Relu6Grad | LeakyReluGrad(_, x) => (op.like(op.name, &[g, x]), x.zeros());
    EluGrad | SeluGrad(given, y) => (op.like(op.name, &[g, y]), (g * given).only_where(y.lt(y.scalar_like(0))));
    SoftplusGrad() => op.through(|x| Ok(vec![x[0] * x[1].sigmoid()]))?;
    SoftsignGrad() => op.through(|x| Ok(vec![x[0] / (x[1].abs() + 1).square()]))?;
    SigmoidGrad() => op.through(|x| Ok(vec![x[1].times(x[0] * (1 - x[0]))]))?;
    TanhGrad() => op.through(|x| Ok(vec![x[1].times(1 - x[0] * x[0])]))?;
    SqrtGrad() => op.through(|x| Ok(vec![x[1] * 0.5 / x[0].conj()]))?;
    RsqrtGrad() => op.through(|x| Ok(vec![x[1].times(x[0] * x[0] * x[0] * -0.5)]))?;
    ReciprocalGrad | InvGrad() => op.through(|x| Ok(vec![-x[1].times(x[0] * x[0])]))?;

    BiasAddGrad(x) => Channels::of(op, x).spread(g).broadcast_to(x.shape());
    FusedBatchNormGrad | FusedBatchNormGradV2 | FusedBatchNormGradV3() => op.through(|x| {
        let operands = [x[0], x[1], x[2], x[3], x[4]];
        Ok(Channels::of(op, x[1]).batch_norm_gradients(op, operands)?.into())
    })?;

    AvgPoolGrad | AvgPool3DGrad() => ((), op.like(op.name.trim_end_matches("Grad"), &[g]));
    MaxPoolGrad | MaxPool3DGrad | MaxPoolGradV2 | MaxPoolGradGrad | MaxPool3DGradGrad
    | MaxPoolGradGradV2(x, y, given) => {
        let other = match op.name.contains("GradGrad") {
            true => op.name.replace("GradGrad", "Grad"),
            false => op.name.replace("Grad", "GradGrad"),
        };
        let by_given = match op.attribute("padding")? {
            Padding::Explicit => {
                // The second gradient's op cannot pad so.
                let amounts = op.attribute::<List<i64>>("explicit_paddings")?.0;
                let amounts = op.b.literal(tenfold_ir::Tensor::vector(amounts.to_vec())).reshape(op.ints(&[-1, 2]));
                let operands = [x.call("PadV2", &[amounts, x.scalar_like(f64::NEG_INFINITY)]), y, g.call("Pad", &[amounts])];
                op.like_with(&other, &operands, |new| new.attribute("padding", Padding::Valid))[0]
            }
            _ => op.like(&other, &[&[x, y, g], &op.x[3..]].concat()),
        };
        (x.zeros(), y.zeros(), by_given.cast_like(given))
    };
    MaxPoolGradWithArgmax(x, _, places) => {
        let is_whole = op.flag("include_batch_in_index");
        let starts = x.length(0).range() * if is_whole { op.int(0) } else { x.dims_from(1).product() };
        (x.zeros(), g.flatten().take(places + starts.reshape(op.ints(&[-1, 1, 1, 1])).cast_like(places)))
    };

    StridedSliceGrad(_, begin, end, strides) => ([(); 4], op.like("StridedSlice", &[g, begin, end, strides]));
    MirrorPadGrad(_, paddings) => op.like("MirrorPad", &[g, paddings]);
    ResizeBilinearGrad | ResizeNearestNeighborGrad | ResizeBicubicGrad(given) => {
        let size = given.length(1).pack(&[given.length(2)]);
        op.like(op.name.trim_end_matches("Grad"), &[g, size]).cast_like(given)
    };
    FakeQuantWithMinMaxArgsGradient(_, x) => (op.like(op.name, &[g, x]), x.zeros());
    QuantizeAndDequantizeV4Grad(_, x, min, max) => op.like(op.name, &[g, x, min, max]);
}
