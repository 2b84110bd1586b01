//! The gradients of the ops on images.

use crate::ops::prelude::*;

gradients! { |op, g|
    ResizeBicubic(x) => op.like("ResizeBicubicGrad", &[g, x.cast_like(g)]).cast_like(x);
    ScaleAndTranslate(x, _, scale, translation) => {
        op.refuse(2).and(op.refuse(3))?;
        op.like("ScaleAndTranslateGrad", &[g, x.cast_like(g), scale, translation]).cast_like(x)
    };
    CropAndResize(x, boxes, which) => {
        let by_image = |new: tenfold_ir::NewOp| new.attribute("T", x.ty().element().clone());
        let is_smooth = op.attribute::<Name>("method")? == "bilinear";
        (
            op.lazily(0, || op.like_with("CropAndResizeGradImage", &[g, boxes, which, x.shape()], by_image)[0]),
            if is_smooth { g.call("CropAndResizeGradBoxes", &[x, boxes, which]) } else { boxes.zeros() },
        )
    };
    // As in TensorFlow, the gradient is warped back, which only approximates the transpose.
    ImageProjectiveTransformV2 | ImageProjectiveTransformV3(x, transforms) => {
        op.refuse(1)?;
        let whole = transforms.call("PadV2", &[op.ints(&[0, 0, 0, 1]).reshape(op.ints(&[2, 2])), transforms.scalar_like(1)]);
        let inverse = whole.reshape(op.ints(&[-1, 3, 3])).call("MatrixInverse", &[]).reshape(op.ints(&[-1, 9]));
        let back = inverse.take_along(op.int(8).range(), 1) / inverse.take_along(op.ints(&[8]), 1);
        let size = x.length(1).pack(&[x.length(2)]);
        op.like(op.name, &[g, back, size, transforms.scalar_like(0)][..op.x.len()])
    };
    RGBToHSV() => op.through(|x| Ok(vec![hsv(op, x[0])]))?;
    AdjustContrastv2() => op.through(|x| {
        let mean = x[0].keeping("Mean", op.ints(&[-3, -2]));
        Ok(vec![(x[0] - mean) * x[1].cast_like(mean) + mean])
    })?;
}

/// The hue, but for a constant in each sector, the saturation and the value.
fn hsv<'b>(op: &Backward<'b>, rgb: Term<'b>) -> Term<'b> {
    let [red, green, blue] = [0, 1, 2].map(|channel| rgb.take_along(op.int(channel), -1));
    let value = red.maximum(green).maximum(blue);
    let range = value - red.minimum(green).minimum(blue);
    let slope = red.eq(value).select(green - blue, green.eq(value).select(blue - red, red - green));
    let parts = [range.div_no_nan(value).only_where(value.is_positive()), value];
    slope.div_no_nan(range * 6).named("Pack", &parts, |new| new.attribute("axis", -1_i64))
}
