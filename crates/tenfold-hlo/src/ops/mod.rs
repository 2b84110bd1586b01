//! The ops, a file for each family. A struct is a typed view of an op, with a field for each
//! operand, attribute and region, named as in the StableHLO specification.

mod arithmetic;
mod batch_norm;
mod bits;
mod call;
mod channel;
mod collective;
mod compare;
mod constant;
mod control;
mod convert;
mod convolution;
mod dot;
mod dynamic;
mod dynamic_windows;
pub(crate) mod expect;
mod fft;
mod formula;
mod gather;
mod groups;
pub(crate) mod guard;
mod layout;
mod legacy;
mod linalg;
mod math;
pub(crate) mod parallel;
mod reduce;
mod rng;
mod slicing;
pub(crate) mod special;
mod window;

pub use expect::{ExpectAlmostEq, ExpectAlmostEqConst, ExpectClose, ExpectEq, ExpectEqConst};
pub use guard::Check;
pub use parallel::RunParallel;
pub use special::{Erf, Erfc};

macro_rules! families {
    ($($family:ident),* $(,)?) => {
        $(pub use $family::*;)*

        pub(crate) const STABLEHLO: &[tenfold_ir::Family] = &[$($family::OPS),*];
    };
}

families! {
    arithmetic, batch_norm, bits, call, channel, collective, compare, constant, control, convert,
    convolution, dot, dynamic, dynamic_windows, fft, gather, layout, legacy, linalg, math, reduce,
    rng, slicing, window,
}

pub(crate) const GRADIENTS: &[crate::gradient::rule::Table] = &[
    arithmetic::GRADIENTS,
    batch_norm::GRADIENTS,
    compare::GRADIENTS,
    control::GRADIENTS,
    convert::GRADIENTS,
    convolution::GRADIENTS,
    dot::GRADIENTS,
    fft::GRADIENTS,
    gather::GRADIENTS,
    layout::GRADIENTS,
    linalg::GRADIENTS,
    math::GRADIENTS,
    reduce::GRADIENTS,
    slicing::GRADIENTS,
    special::GRADIENTS,
    window::GRADIENTS,
];
