//! Special functions whose series have no fixed length. They compute in double precision.

mod functions;

use functions::{gamma_slope, incomplete_gamma, scaled_bessel_i, scaled_bessel_k};

use super::numbers::{broadcast_f64s, narrow};
use super::operands::common_shape;
use super::prelude::*;

fn broadcast_type(operands: &[&Operand]) -> Result<Type> {
    let shape =
        operands.iter().try_fold(Shape::SCALAR, |shape, each| shape.broadcast(each.shape()))?;
    operands[0].with_shape(shape)
}

/// Applies `function` to the operands' elements at each position.
fn apply(operands: &[&Operand], function: fn(&[Vec<f64>], usize) -> f64) -> Result<Tensor> {
    let shape = broadcast_type(operands)?.static_dims()?;
    let values = operands
        .iter()
        .map(|each| broadcast_f64s(each.data()?, &shape))
        .collect::<Result<Vec<_>>>()?;
    narrow(
        &shape,
        (0..values[0].len()).map(|at| function(&values, at)).collect(),
        operands[0].dtype()?,
    )
}

macro_rules! special_ops {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($($x:ident),+) -> $result:ident = $formula:expr $(, verify $verify:path)?;)*) => {
        $(host_op! { $(#[doc = $doc])* Pure $name $view($($x: (T & Float)),+) -> $result }

        impl HostRules for $view {
            $(fn verify(&self) -> Result<()> {
                $verify(self)
            })?

            fn infer(&self) -> Result<Type> {
                broadcast_type(&[$(&self.$x),+])
            }

            fn run(&self, _: &Host) -> Result<Tensor> {
                apply(&[$(&self.$x),+], |values, at| {
                    let [$($x),+] = std::array::from_fn(|operand| values[operand][at]);
                    $formula
                })
            }
        })*

        family![$($view),*];
    };
}

special_ops! {
    /// The modified Bessel function of the first kind and order 0.
    "tf.BesselI0" BesselI0(x) -> y = scaled_bessel_i(0.0, x) * x.abs().exp();
    /// The modified Bessel function of the first kind and order 1.
    "tf.BesselI1" BesselI1(x) -> y = scaled_bessel_i(1.0, x) * x.abs().exp();
    /// `tf.BesselI0` times `exp(-|x|)`.
    "tf.BesselI0e" BesselI0e(x) -> y = scaled_bessel_i(0.0, x);
    /// `tf.BesselI1` times `exp(-|x|)`.
    "tf.BesselI1e" BesselI1e(x) -> y = scaled_bessel_i(1.0, x);
    /// The modified Bessel function of the second kind and order 0.
    "tf.BesselK0" BesselK0(x) -> y = scaled_bessel_k(0.0, x) * (-x).exp();
    /// The modified Bessel function of the second kind and order 1.
    "tf.BesselK1" BesselK1(x) -> y = scaled_bessel_k(1.0, x) * (-x).exp();
    /// `tf.BesselK0` times `exp(x)`.
    "tf.BesselK0e" BesselK0e(x) -> y = scaled_bessel_k(0.0, x);
    /// `tf.BesselK1` times `exp(x)`.
    "tf.BesselK1e" BesselK1e(x) -> y = scaled_bessel_k(1.0, x);
    /// The Bessel function of the first kind and order 0.
    "tf.BesselJ0" BesselJ0(x) -> y = libm::j0(x);
    /// The Bessel function of the first kind and order 1.
    "tf.BesselJ1" BesselJ1(x) -> y = libm::j1(x);
    /// The Bessel function of the second kind and order 0.
    "tf.BesselY0" BesselY0(x) -> y = if x < 0.0 { f64::NEG_INFINITY } else { libm::y0(x) };
    /// The Bessel function of the second kind and order 1.
    "tf.BesselY1" BesselY1(x) -> y = if x < 0.0 { f64::NEG_INFINITY } else { libm::y1(x) };
    /// Dawson's integral.
    "tf.Dawsn" Dawsn(x) -> y = functions::dawson(x);
    /// The exponential integral `Ei`, or NaN below 0.
    "tf.Expint" Expint(x) -> y = functions::exponential_integral(x);
    /// The integral of `cos(pi t^2 / 2)` from 0 to `x`.
    "tf.FresnelCos" FresnelCos(x) -> y = functions::fresnel(x).re;
    /// The integral of `sin(pi t^2 / 2)` from 0 to `x`.
    "tf.FresnelSin" FresnelSin(x) -> y = functions::fresnel(x).im;
    /// The dilogarithm of `1 - x`.
    "tf.Spence" Spence(x) -> y = functions::spence(x);
    /// The inverse of the standard normal distribution function.
    "tf.Ndtri" Ndtri(x) -> y = functions::normal_quantile(x);
    /// The lower regularised incomplete gamma function. It is 0 at 0 for any `a`.
    "tf.Igamma" Igamma(a, x) -> z = if x == 0.0 { 0.0 } else { incomplete_gamma(a, x)[0] };
    /// The upper regularised incomplete gamma function.
    "tf.Igammac" Igammac(a, x) -> z = incomplete_gamma(a, x)[1];
    /// The derivative of `tf.Igamma` by `a`.
    "tf.IgammaGradA" IgammaGradA(a, x) -> z
        = if x == 0.0 { 0.0 } else { gamma_slope(a, x) * (a * x.ln() - x - libm::lgamma(a)).exp() };
    /// How a `sample` of the gamma distribution moves with its shape `alpha`.
    "tf.RandomGammaGrad" RandomGammaGrad(alpha, sample) -> output
        = if sample == 0.0 { 0.0 } else { -sample * gamma_slope(alpha, sample) };
    /// The regularised incomplete beta function.
    "tf.Betainc" Betainc(a, b, x) -> z = functions::incomplete_beta(a, b, x), verify scalars_or_one_shape;
}

fn scalars_or_one_shape(op: &Betainc) -> Result<()> {
    common_shape([&op.a, &op.b, &op.x].into_iter().filter(|operand| operand.rank() != Some(0)))
        .map(drop)
}

gradients! { |op, g|
    BesselI0(x) => g * x.call("BesselI1", &[]);
    BesselI0e(x) -> y => g * (x.call("BesselI1e", &[]) - x.sign() * y);
    BesselI1(x) -> y => g * first_order_slope(x.call("BesselI0", &[]), x, y);
    BesselI1e(x) -> y => g * (first_order_slope(x.call("BesselI0e", &[]), x, y) - x.sign() * y);
    BesselJ0(x) => -g * x.call("BesselJ1", &[]);
    BesselJ1(x) -> y => g * first_order_slope(x.call("BesselJ0", &[]), x, y);
    BesselK0(x) => -g * x.call("BesselK1", &[]);
    BesselK0e(x) -> y => g * (y - x.call("BesselK1e", &[]));
    BesselK1(x) -> y => -g * (x.call("BesselK0", &[]) + y / x);
    BesselK1e(x) -> y => g * (y - y / x - x.call("BesselK0e", &[]));
    BesselY0(x) => -g * x.call("BesselY1", &[]);
    BesselY1(x) -> y => g * (x.call("BesselY0", &[]) - y / x);
    Dawsn(x) -> y => g * (1 - x * y * 2);
    Expint(x) => g * x.exp() / x;
    FresnelCos(x) => g * (x * x * std::f64::consts::FRAC_PI_2).cos();
    FresnelSin(x) => g * (x * x * std::f64::consts::FRAC_PI_2).sin();
    Spence(x) => g * x.eq(x.scalar_like(1)).select(-x, x.log().div_no_nan(1 - x));
    Ndtri() -> y => g * (y * y * 0.5).exp() * std::f64::consts::TAU.sqrt();
    Igamma | Igammac(a, x) => {
        let g = if op.name == "Igamma" { g } else { -g };
        let density = ((a - 1).call("Xlogy", &[x]) - x - a.lgamma()).exp();
        op.summed([g * a.call("IgammaGradA", &[x]), g * density])
    };
    Betainc(a, b, x) => {
        op.refuse(0).and(op.refuse(1))?;
        let powers = (a - 1).call("Xlogy", &[x]) + (b - 1).call("Xlog1py", &[-x]);
        op.summed([g, g, g * (powers + (a + b).lgamma() - a.lgamma() - b.lgamma()).exp()])
    };
}

/// The derivative of a Bessel function `y` of order 1, from that of order 0.
fn first_order_slope<'b>(zeroth: Term<'b>, x: Term<'b>, y: Term<'b>) -> Term<'b> {
    x.is_zero().select(x.scalar_like(0.5), zeroth - y.div_no_nan(x))
}
