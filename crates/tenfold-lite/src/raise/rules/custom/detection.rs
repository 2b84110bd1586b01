//! `TFLite_Detection_PostProcess`: decodes an SSD's boxes against their anchors, and keeps the best
//! that do not overlap. Its results are the boxes, classes and scores, and how many there are.

use super::super::prelude::*;
use super::super::unary::dequantized;
use super::Options;

pub(super) fn postprocess<'b>(n: &Node<'b>, options: &Options) -> Result<Vec<Term<'b>>> {
    let (classes, most) = (options.int("num_classes")?, options.int("max_detections")?);
    let each = options.int("max_classes_per_detection")?;
    ensure!(
        classes > 0 && most >= 0 && each > 0,
        "needs positive numbers of classes and detections"
    );
    let boxes = decode(dequantized(n, 0)?, dequantized(n, 2)?, options)?;
    // A first column beyond the classes is the background.
    let scores = dequantized(n, 1)?;
    let scores = scores.rows(scores.length(-1)).columns(-classes, 0);
    // TensorFlow's ops want a score above the threshold, where reaching it is enough here.
    let least = options.float("nms_score_threshold")?;
    let least = if least == 0.0 { -f32::MIN_POSITIVE } else { least.next_down() };
    let limits = [options.float("nms_iou_threshold")?, least].map(|limit| boxes.like(limit));
    let ([boxes, classes, scores], count) = match options.flag("use_regular_nms") {
        true => {
            let per_class = options.int("detections_per_class").unwrap_or(100);
            by_class(n, boxes, scores, [per_class, most].map(|count| n.b.int(count)), limits)?
        }
        false => by_box(n, boxes, scores, (most, each.min(classes), each), limits)?,
    };
    let room = n.b.int(most.saturating_mul(each));
    let padded = |x: Term<'b>| {
        let amounts =
            stack([n.b.int(0), room - x.length(0), n.b.int(0), n.b.int(0)], 0).reshaped(&[2, 2]);
        x.tf("Pad", &[amounts]).expand_dims(0)
    };
    let column = |x: Term<'b>| padded(x.reshaped(&[-1, 1])).reshaped(&[1, -1]);
    Ok(vec![padded(boxes), column(classes), column(scores), count.cast(DType::F32).reshaped(&[1])])
}

/// The corners of each box, from its offsets to an anchor's centre and size.
fn decode<'b>(offsets: Term<'b>, anchors: Term<'b>, options: &Options) -> Result<Term<'b>> {
    let offsets = offsets.rows(offsets.length(-1));
    let scales = |names: [&str; 2]| -> Result<Term<'b>> {
        Ok(anchors
            .builder()
            .literal(Tensor::vector(vec![options.float(names[0])?, options.float(names[1])?])))
    };
    let sizes = anchors.columns(2, 4);
    let centres =
        offsets.columns(0, 2).over(scales(["y_scale", "x_scale"])?) * sizes + anchors.columns(0, 2);
    let halves =
        offsets.columns(2, 4).over(scales(["h_scale", "w_scale"])?).exp().times(0.5) * sizes;
    Ok(join(&[centres - halves, centres + halves], 1))
}

type Detections<'b> = ([Term<'b>; 3], Term<'b>);

/// Boxes compete by their best score, and each that is kept reports its `top` best classes in
/// its `room` of rows.
fn by_box<'b>(
    n: &Node<'b>,
    boxes: Term<'b>,
    scores: Term<'b>,
    (most, top, room): (i32, i32, i32),
    [overlap, least]: [Term<'b>; 2],
) -> Result<Detections<'b>> {
    let [floats, ints] = [DType::F32, DType::I32].map(Type::unranked);
    let operands = [boxes, scores.along("Max", &[1], false), n.b.int(most), overlap, least];
    let options = attributes!(pad_to_max_output_size = true);
    let kept =
        n.tf_giving("NonMaxSuppressionV4", &operands, options, vec![ints.clone(), ints.clone()])?;
    let (places, count) = (kept[0].reshaped(&[most]), kept[1].scalar());
    let best = n.tf_giving(
        "TopKV2",
        &[scores.take(places, 0), n.b.int(top)],
        attributes!(),
        vec![floats, ints],
    )?;
    let is_kept = n.b.int(most).range().lt(count).reshaped(&[most, 1, 1]);
    let spare = n.b.ints(&[0, 0, 0, room - top, 0, 0]).reshaped(&[3, 2]);
    let rows = |x: Term<'b>, width| {
        is_kept.select(x, x.like(0)).tf("Pad", &[spare]).reshaped(&[-1, width])
    };
    let boxes = boxes.take(places, 0).expand_dims(1).tf("Tile", &[n.b.ints(&[1, top, 1])]);
    Ok((
        [
            rows(boxes, 4),
            rows(best[1].cast(DType::F32).expand_dims(2), 1),
            rows(best[0].expand_dims(2), 1),
        ],
        count,
    ))
}

/// Boxes compete within each class.
fn by_class<'b>(
    n: &Node<'b>,
    boxes: Term<'b>,
    scores: Term<'b>,
    counts: [Term<'b>; 2],
    limits: [Term<'b>; 2],
) -> Result<Detections<'b>> {
    let operands =
        [[boxes.reshaped(&[1, -1, 1, 4]), scores.expand_dims(0)], counts, limits].concat();
    let types = [DType::F32, DType::F32, DType::F32, DType::I32].map(Type::unranked).into();
    let kept = n.tf_giving(
        "CombinedNonMaxSuppression",
        &operands,
        attributes!(clip_boxes = false),
        types,
    )?;
    Ok(([kept[0].reshaped(&[-1, 4]), kept[2], kept[1]], kept[3]))
}
