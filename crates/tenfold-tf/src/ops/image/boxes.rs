//! Drawing boxes on images.

use crate::ops::pixels::{shaped, sizes_of};
use crate::ops::prelude::*;

macro_rules! drawings {
    ($($name:literal $view:ident $($colors:ident)?;)*) => {$(
        host_op! {
            /// Outlines `boxes`, whose corners are fractions of an image's size, in changing colours.
            Pure $name $view(images: Float, boxes: Float $(, $colors: Float)?) -> output
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                verify_drawing(&self.images, &self.boxes, &[$(&self.$colors)?])
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.images.ty.clone())
            }

            fn run(&self, _: &Host) -> Result<Tensor> {
                let channels = sizes_of::<4>(&self.images)?[3];
                draw(&self.images, &self.boxes, &palette(&[$(&self.$colors)?], channels)?)
            }
        }
    )*};
}

drawings! {
    "tf.DrawBoundingBoxes" DrawBoundingBoxes;
    "tf.DrawBoundingBoxesV2" DrawBoundingBoxesV2 colors;
}

fn verify_drawing(images: &Operand, boxes: &Operand, colors: &[&Operand]) -> Result<()> {
    images.expect_rank("images", 4)?;
    boxes.expect_shape("boxes", &shaped([images.dim(0), Dim::UNKNOWN, 4.into()]))?;
    let channels = images.dim(3).get().unwrap_or(1);
    ensure!([1, 3, 4].contains(&channels), "needs 1, 3 or 4 channels, but got {channels}");
    for colors in colors {
        colors.expect_rank("colors", 2)?;
        let found = colors.dim(1).get().unwrap_or(channels);
        ensure!(found >= channels, "needs 'colors' with {channels} channels, but got {found}");
    }
    Ok(())
}

/// A matrix with a colour in each row: the given one, unless that is empty.
fn palette(given: &[&Operand], channels: usize) -> Result<Tensor> {
    /// Red, green and blue, in halves.
    const USUAL: [[u8; 3]; 10] = [
        [2, 2, 0],
        [0, 0, 2],
        [2, 0, 0],
        [0, 2, 0],
        [1, 0, 1],
        [1, 1, 0],
        [1, 0, 0],
        [0, 0, 1],
        [0, 2, 2],
        [2, 0, 2],
    ];
    if let [colors] = given
        && !colors.data()?.is_empty()
    {
        return Ok(colors.data()?.clone());
    }
    Ok(Tensor::from_fn(DType::F32, &[USUAL.len(), 4], |at| {
        let halves = USUAL[at / 4].get(at % 4).filter(|_| channels > 1);
        halves.map_or(1.0, |&halves| f32::from(halves) / 2.0).into()
    })?)
}

fn draw(images: &Operand, boxes: &Operand, palette: &Tensor) -> Result<Tensor> {
    let shape @ [_, height, width, channels] = sizes_of(images)?;
    let (images, per_image) = (images.data()?, sizes_of::<3>(boxes)?[1]);
    let (boxes, palette) = (boxes.slice::<f32>()?.as_chunks().0, palette.cast(images.dtype())?);
    let pixel = channels * images.dtype().width();
    let colours: Vec<&[u8]> =
        palette.bytes().chunks_exact(palette.bytes().len() / palette.shape()[0]).collect();
    Ok(Tensor::filled(images.dtype(), &shape, |canvas| {
        canvas.copy_from_slice(images.bytes());
        for (at, &[top, left, bottom, right]) in boxes.iter().enumerate() {
            let place = |fraction: f32, size: usize| (fraction * (size as f32 - 1.0)) as i64;
            let (rows, columns) =
                ([top, bottom].map(|y| place(y, height)), [left, right].map(|x| place(x, width)));
            if rows[0] > rows[1] || columns[0] > columns[1] {
                continue;
            }
            let inside =
                |[first, last]: [i64; 2], size: usize| first.max(0)..=last.min(size as i64 - 1);
            let sides = [
                ([rows[0]; 2], columns),
                ([rows[1]; 2], columns),
                (rows, [columns[0]; 2]),
                (rows, [columns[1]; 2]),
            ];
            let colour = &colours[at % per_image % colours.len()][..pixel];
            for (rows, columns) in sides {
                for (y, x) in
                    inside(rows, height).flat_map(|y| inside(columns, width).map(move |x| (y, x)))
                {
                    let position = (at / per_image * height + y as usize) * width + x as usize;
                    canvas[position * pixel..][..pixel].copy_from_slice(colour);
                }
            }
        }
    })?)
}
