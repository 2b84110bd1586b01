//! The CHLO functions that models use, and that back ends therefore compute directly.

use super::formula::elementwise;
use crate::gradient::rule::gradients;

tenfold_ir::family![Erf, Erfc];

elementwise! {
    /// The error function.
    "chlo.erf" Erf(operand): Float { float: |[x]| libm::erf(x) }

    /// `1 - erf(x)`, accurate for large `x`.
    "chlo.erfc" Erfc(operand): Float { float: |[x]| libm::erfc(x) }
}

gradients! { |op, g|
    Erf(x) => g * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI;
    Erfc(x) => g * (-x * x).exp() * -std::f64::consts::FRAC_2_SQRT_PI;
}
