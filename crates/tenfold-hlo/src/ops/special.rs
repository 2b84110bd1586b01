//! The CHLO functions that models use, and that back ends therefore compute directly.

use super::formula::elementwise;

tenfold_ir::family![Erf, Erfc];

elementwise! {
    /// The error function.
    "chlo.erf" Erf(operand): Float { float: |[x]| libm::erf(x) }

    /// `1 - erf(x)`, accurate for large `x`.
    "chlo.erfc" Erfc(operand): Float { float: |[x]| libm::erfc(x) }
}
