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
    arithmetic, bits, compare, constant, control, convert, convolution, dot, gather, layout, math,
    reduce, slicing, window,
}

pub(crate) mod guard;
pub(crate) mod special;

pub use guard::Check;
pub use special::{Erf, Erfc};
