//! Ops that choose by chance: candidates for a sampled loss, parts of images, and the windows of a
//! fractional pool. With seeds, they choose what TensorFlow chooses.

mod candidates;
mod crops;
mod dice;
mod distributions;
mod fractional;
mod glimpse;

pub use candidates::*;
pub use crops::*;
pub use fractional::*;
pub use glimpse::*;

use super::prelude::*;

family![
    UniformCandidateSampler,
    LogUniformCandidateSampler,
    LearnedUnigramCandidateSampler,
    ThreadUnsafeUnigramCandidateSampler,
    FixedUnigramCandidateSampler,
    AllCandidateSampler,
    ComputeAccidentalHits,
    SampleDistortedBoundingBox,
    SampleDistortedBoundingBoxV2,
    StatelessSampleDistortedBoundingBox,
    RandomCrop,
    FractionalMaxPool,
    FractionalAvgPool,
    ExtractGlimpse,
    ExtractGlimpseV2,
];

gradients! { |op, g|
    FractionalAvgPool(x) => {
        op.like("FractionalAvgPoolGrad", &[x.shape().cast(DType::I64), g, op.y[1], op.y[2]])
    };
    FractionalMaxPool(x) -> y => op.like("FractionalMaxPoolGrad", &[x, y, g, op.y[1], op.y[2]]);
}
