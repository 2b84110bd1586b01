//! JPEG XL files.

use jxl_oxide::{AllocTracker, JxlImage};

use crate::picture::expect_sane_size;
use crate::{Picture, Result, zeros};

/// Gives the first frame, in bytes, as TensorFlow does.
pub fn decode(file: &[u8]) -> Result<Picture> {
    let bad = |error| format!("got a bad JPEG XL file: {error}");
    let budget = AllocTracker::with_limit(tenfold_tensor::limits::memory_budget());
    let image = JxlImage::builder().alloc_tracker(budget).read(file).map_err(bad)?;
    expect_sane_size(image.width() as usize, image.height() as usize, 1)?;
    let frames = image.num_loaded_keyframes();
    ensure!(image.is_loading_done() && frames > 0, "got a JPEG XL file that is truncated");
    let frame = image.render_frame(0).map_err(bad)?;
    let mut stream = frame.stream();
    let shape = [1, stream.height(), stream.width(), stream.channels()].map(|size| size as usize);
    let mut samples = zeros(&shape)?;
    stream.write_to_buffer::<u8>(&mut samples);
    Ok(Picture { shape, samples })
}
