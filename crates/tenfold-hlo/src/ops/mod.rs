//! The ops, a file for each family. A struct is a typed view of an op, with a field for each
//! operand, attribute and region, named as in the StableHLO specification.

mod formula;

macro_rules! families {
    ($($family:ident),* $(,)?) => {
        $(mod $family; pub use $family::*;)*

        pub(crate) const STABLEHLO: &[tenfold_ir::Family] = &[$($family::OPS),*];
    };
}

families! {
    arithmetic, batch_norm, bits, call, channel, collective, compare, constant, control, convert,
    convolution, dot, dynamic, fft, gather, layout, legacy, linalg, math, reduce, rng, slicing,
    window,
}

pub(crate) mod expect;
pub(crate) mod guard;
pub(crate) mod parallel;
pub(crate) mod special;

pub use expect::{ExpectAlmostEq, ExpectAlmostEqConst, ExpectClose, ExpectEq, ExpectEqConst};
pub use guard::Check;
pub use parallel::RunParallel;
pub use special::{Erf, Erfc};
