//! Functions of `f32` and `f64` that are computed from tables of coefficients. Each table lists
//! the highest order first.

use std::f64::consts::FRAC_2_SQRT_PI;

use tenfold_ir::DType;

use crate::Expr;

/// Chebyshev coefficients of `i1e(x) / x` in `t = x / 4 - 1`, for x up to 8.
#[rustfmt::skip]
const I1E_NEAR: [f64; 29] = [
    2.7779141127610464e-18, -2.111421214358166e-17, 1.5536319577362005e-16,
    -1.1055969477353862e-15, 7.600684294735408e-15, -5.042185504727912e-14,
    3.223793365945575e-13, -1.9839743977649436e-12, 1.1736186298890901e-11,
    -6.663489723502027e-11, 3.625590281552117e-10, -1.8872497517228294e-09,
    9.381537386495773e-09, -4.445059128796328e-08, 2.0032947535521353e-07,
    -8.568720264695455e-07, 3.4702513081376785e-06, -1.3273163656039436e-05,
    4.781565107550054e-05, -0.00016176081582589674, 0.0005122859561685758,
    -0.0015135724506312532, 0.004156422944312888, -0.010564084894626197,
    0.024726449030626516, -0.05294598120809499, 0.1026436586898471,
    -0.17641651835783406, 0.25258718644363365,
];

/// Chebyshev coefficients of `i1e(x) sqrt(x)` in `t = 16 / x - 1`, for x from 8.
#[rustfmt::skip]
const I1E_FAR: [f64; 25] = [
    7.517296310842105e-18, 4.414348323071708e-18, -4.6503053684893586e-17,
    -3.209525921993424e-17, 2.96262899764595e-16, 3.3082023109209285e-16,
    -1.8803547755107825e-15, -3.8144030724370075e-15, 1.0420276984128802e-14,
    4.272440016711951e-14, -2.1015418427726643e-14, -4.0835511110921974e-13,
    -7.198551776245908e-13, 2.0356285441470896e-12, 1.4125807436613782e-11,
    3.2526035830154884e-11, -1.8974958123505413e-11, -5.589743462196584e-10,
    -3.835380385964237e-09, -2.6314688468895196e-08, -2.512236237870209e-07,
    -3.882564808877691e-06, -0.00011058893876262371, -0.009761097491361469,
    0.7785762350182801,
];

/// Chebyshev coefficients of `(1 + 2x) exp(x^2) erfc(x)` in `t = (x - 3.75) / (x + 3.75)`.
#[rustfmt::skip]
const ERFC: [f64; 26] = [
    -2.2370566594359995e-18, 5.068148904796111e-17, 7.418235256624044e-17,
    -1.2507950530688648e-15, -1.864562880419313e-15, 3.3478119482868056e-14,
    3.25254814814874e-14, -9.65469674843344e-13, 1.9455868545777347e-13,
    2.86879501093067e-11, -6.318088340886684e-11, -7.754400208831351e-10,
    4.521959811218287e-09, 1.076499946567091e-08, -2.1886401049234397e-07,
    7.74038306619849e-07, 4.13902798607301e-06, -6.916973302501207e-05,
    0.0004907758365258086, -0.002413163540417608, 0.009074997670705265,
    -0.026658668435305753, 0.05920993999819189, -0.08424913336651792,
    -0.004590054580646478, 2.3551578691348034,
];

/// Giles's polynomials for `erf_inv(x) / x`, with `w = -log(1 - x^2)`: in `w - 2.5` for w below 5,
/// and in `sqrt(w) - 3` beyond.
#[rustfmt::skip]
const ERF_INV_CENTRE: [f64; 9] = [
    2.81022636e-08, 3.43273939e-07, -3.5233877e-06,
    -4.39150654e-06, 0.00021858087, -0.00125372503,
    -0.00417768164, 0.246640727, 1.50140941,
];
#[rustfmt::skip]
const ERF_INV_TAIL: [f64; 9] = [
    -0.000200214257, 0.000100950558, 0.00134934322,
    -0.00367342844, 0.00573950773, -0.0076224613,
    0.00943887047, 1.00167406, 2.83297682,
];

fn horner<'b>(x: Expr<'b>, coefficients: impl IntoIterator<Item = f64>) -> Expr<'b> {
    let mut coefficients = coefficients.into_iter();
    let highest = x.full_like(coefficients.next().unwrap_or(0.0));
    coefficients.fold(highest, |sum, coefficient| sum * x + coefficient)
}

/// Sums a Chebyshev series at `twice_t / 2`; `f32` needs only its `short` lowest terms.
fn chebyshev<'b>(twice_t: Expr<'b>, coefficients: &[f64], short: usize) -> Expr<'b> {
    let skipped = if twice_t.dtype() == DType::F64 { 0 } else { coefficients.len() - short };
    let [last, _, third_last] = coefficients[skipped..]
        .iter()
        .fold([twice_t.full_like(0); 3], |[a, b, _], &c| [twice_t * a - b + c, a, b]);
    0.5 * (last - third_last)
}

pub fn bessel_i1e(x: Expr) -> Expr {
    let size = x.abs();
    let near = size * chebyshev(0.5 * size - 2.0, &I1E_NEAR, 17);
    let far = chebyshev(32.0 / size - 2.0, &I1E_FAR, 7) / size.sqrt();
    x.sign() * size.le(8.0).select(near, far)
}

/// The Taylor series, for x within 1 of zero.
fn small_erf(x: Expr) -> Expr {
    let terms = if x.dtype() == DType::F64 { 19 } else { 11 };
    let coefficient = |order: i32| {
        let factorial: f64 = (1..=order).map(f64::from).product();
        FRAC_2_SQRT_PI / (factorial * f64::from(2 * order + 1))
    };
    x * horner(-x * x, (0..terms).rev().map(coefficient))
}

/// `erfc(|x|)`
fn tail(x: Expr) -> Expr {
    // Past this the result is zero, and infinity would give NaN.
    let size = x.abs().minimum(30.0);
    let series = chebyshev(2.0 * (size - 3.75) / (size + 3.75), &ERFC, 13);
    (-size * size).exp() * (series / (1.0 + 2.0 * size))
}

pub fn erf(x: Expr) -> Expr {
    x.abs().lt(1.0).select(small_erf(x), x.sign() * (1.0 - tail(x)))
}

pub fn erfc(x: Expr) -> Expr {
    let tail = tail(x);
    x.abs().lt(0.5).select(1.0 - small_erf(x), x.lt(0.0).select(2.0 - tail, tail))
}

pub fn erf_inv(x: Expr) -> Expr {
    let w = -(-x * x).log1p();
    let ratio =
        w.lt(5.0).select(horner(w - 2.5, ERF_INV_CENTRE), horner(w.sqrt() - 3.0, ERF_INV_TAIL));
    let mut y = ratio * x;
    if x.dtype() == DType::F64 {
        // The polynomials end where f32 does.
        let start = w.lt(16.0).select(y.abs(), (w - 0.5 * w.log() - 1.2).sqrt());
        y = x.sign() * (0..3).fold(start, |y, _| closer_to_erf_inv(x.abs(), y));
    }
    x.abs().eq(1.0).select(x * f64::INFINITY, y)
}

/// A step of Newton's method: on `erf` near zero, and on `log(erfc)`, which is nearly a parabola,
/// further out.
fn closer_to_erf_inv<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let (rest, wanted) = (y.erfc(), 1.0 - x);
    let error = x.lt(0.5).select(x - y.erf(), rest * ((rest - wanted) / wanted).log1p());
    y + error * (y * y).exp() / FRAC_2_SQRT_PI
}
