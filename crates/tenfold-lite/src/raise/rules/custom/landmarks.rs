//! MediaPipe's ops that crop around landmarks and map results back, in their second versions.
//! A matrix is 4 by 4, and its first two rows take a crop's `(x, y, 0, 1)` to the image.

use super::super::prelude::*;
use super::Options;

/// The image coordinate `row` of the points `(x, y)`.
fn mapped<'b>(matrix: Term<'b>, row: i32, x: Term<'b>, y: Term<'b>) -> Term<'b> {
    let entry = |column| matrix.flatten().column(4 * row + column);
    entry(0) * x + entry(1) * y + entry(3)
}

/// The matrix of the box around some landmarks, turned so that two of them are level.
pub(super) fn crop_matrix<'b>(n: &Node<'b>, options: &Options) -> Result<Vec<Term<'b>>> {
    let points = n.x(0).reshaped(&[-1, 3]);
    let point = |name| options.int(name).map(|index| points.take(n.b.int(index), 0));
    let level = point("right_rotation_idx")? - point("left_rotation_idx")?;
    let angle = points.like(options.float("target_rotation_radians")?)
        - level.column(1).tf("Atan2", &[level.column(0)]);
    let (cos, sin) = (angle.tf("Cos", &[]), angle.tf("Sin", &[]));
    let chosen = points.take(n.b.ints(&options.list("subset_idxs")?), 0);
    let (x, y) = (chosen.column(0), chosen.column(1));
    let [(middle_x, width), (middle_y, height)] =
        [cos * x - sin * y, sin * x + cos * y].map(|turned| {
            let (low, high) = (turned.along("Min", &[0], false), turned.along("Max", &[0], false));
            ((low + high).times(0.5), high - low)
        });
    let (columns, rows) = (options.float("output_width")?, options.float("output_height")?);
    let across = width.times(options.float("scale_x")? / columns);
    let down = height.times(options.float("scale_y")? / rows);
    let zero = points.like(0);
    let row = |by_x: Term<'b>, by_y: Term<'b>| {
        let corner = by_x * (middle_x - across.times(columns / 2.0))
            + by_y * (middle_y - down.times(rows / 2.0));
        stack([by_x * across, by_y * down, zero, corner], 0)
    };
    let rest = n.b.literal(Tensor::vector(vec![0_f32, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0]));
    Ok(vec![join(&[row(cos, sin), row(-sin, cos), rest], 0).reshaped(&[1, 4, 4])])
}

pub(super) fn transform_points<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let (points, matrix) = (n.x(0), n.x(1));
    let (x, y) = (points.columns(0, 1), points.columns(1, 2));
    Ok(vec![join(&[mapped(matrix, 0, x, y), mapped(matrix, 1, x, y), points.columns(2, 0)], -1)])
}

/// Samples the crop from an image, with zeros outside it.
pub(super) fn transform_image<'b>(n: &Node<'b>, options: &Options) -> Result<Vec<Term<'b>>> {
    let (image, matrix) = (n.x(0), n.x(1));
    let centres =
        |name| options.int(name).map(|count| n.b.int(count).range().cast(DType::F32).plus(0.5));
    let (x, y) = (centres("output_width")?, centres("output_height")?.expand_dims(1));
    let [across, down] = [(0, 2), (1, 1)]
        .map(|(row, axis)| Samples::new(mapped(matrix, row, x, y).plus(-0.5), image.length(axis)));
    let pixels = image.rows(image.length(3));
    let line =
        |row: Term<'b>| across.blend(|column| pixels.take(row * image.length(2) + column, 0));
    let is_inside = across.is_inside.and(down.is_inside).expand_dims(2);
    Ok(vec![is_inside.select(down.blend(line), image.like(0)).expand_dims(0)])
}

/// Positions along one axis of an image.
struct Samples<'b> {
    neighbours: [Term<'b>; 2],
    /// The weight of the second neighbour.
    share: Term<'b>,
    is_inside: Term<'b>,
}

impl<'b> Samples<'b> {
    fn new(position: Term<'b>, size: Term<'b>) -> Samples<'b> {
        let (floor, last) = (position.tf("Floor", &[]), size - 1);
        let within = |index: Term<'b>| index.cast(DType::I32).at_least(0).tf("Minimum", &[last]);
        Samples {
            neighbours: [within(floor), within(floor + 1)],
            share: (position - floor).expand_dims(2),
            is_inside: position.ge(position.like(0)).and(last.cast(DType::F32).ge(position)),
        }
    }

    fn blend(&self, at: impl Fn(Term<'b>) -> Term<'b>) -> Term<'b> {
        (1 - self.share) * at(self.neighbours[0]) + self.share * at(self.neighbours[1])
    }
}
