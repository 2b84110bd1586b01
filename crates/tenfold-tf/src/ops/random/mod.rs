//! Random numbers. Each op gives the numbers that TensorFlow's CPU kernel gives for the same seed.

mod bounded;
mod generators;
mod gradients;
mod permutation;
pub(crate) mod philox;
mod plain;
mod rejection;
mod request;
mod sampling;
mod sobol;

pub use self::sobol::*;
pub use generators::*;
pub(crate) use gradients::GRADIENTS;
pub use permutation::*;
pub use sampling::*;

tenfold_ir::family![
    KeyedBinomial,
    Multinomial,
    NonDeterministicInts,
    ParameterizedTruncatedNormal,
    RandomGamma,
    RandomIndexShuffle,
    RandomPoisson,
    RandomPoissonV2,
    RandomShuffle,
    RandomStandardNormal,
    RandomUniform,
    RandomUniformInt,
    RngReadAndSkip,
    RngSkip,
    SobolSample,
    StatefulRandomBinomial,
    StatefulStandardNormal,
    StatefulStandardNormalV2,
    StatefulTruncatedNormal,
    StatefulUniform,
    StatefulUniformFullInt,
    StatefulUniformInt,
    StatelessMultinomial,
    StatelessParameterizedTruncatedNormal,
    StatelessRandomBinomial,
    StatelessRandomGammaV2,
    StatelessRandomGammaV3,
    StatelessRandomGetAlg,
    StatelessRandomGetKeyCounter,
    StatelessRandomGetKeyCounterAlg,
    StatelessRandomNormal,
    StatelessRandomNormalV2,
    StatelessRandomPoisson,
    StatelessRandomUniform,
    StatelessRandomUniformFullInt,
    StatelessRandomUniformFullIntV2,
    StatelessRandomUniformInt,
    StatelessRandomUniformIntV2,
    StatelessRandomUniformV2,
    StatelessShuffle,
    StatelessTruncatedNormal,
    StatelessTruncatedNormalV2,
    TruncatedNormal
];
