//! Ops on batches of images, whose channels come last.

mod boxes;
mod colour;
mod gradients;
mod resampling;
mod warping;

pub use boxes::*;
pub use colour::*;
pub(crate) use gradients::GRADIENTS;
pub use resampling::*;
pub use warping::*;

tenfold_ir::family![
    DrawBoundingBoxes,
    DrawBoundingBoxesV2,
    RGBToHSV,
    HSVToRGB,
    AdjustHue,
    AdjustSaturation,
    AdjustContrast,
    AdjustContrastv2,
    ResizeBicubic,
    ResizeArea,
    ScaleAndTranslate,
    CropAndResize,
    ImageProjectiveTransformV2,
    ImageProjectiveTransformV3,
];
