//! The gradients of samples with respect to the parameters of their distributions.

use crate::ops::prelude::*;

gradients! { |op, g|
    RandomGamma | StatelessRandomGammaV2 | StatelessRandomGammaV3() -> sample => {
        let (last, alpha) = (op.x.len() - 1, op.x[op.x.len() - 1]);
        let slope = alpha.call("RandomGammaGrad", &[sample]);
        (vec![(); last], (g * slope).sum_to(alpha, sample.ty().shape()))
    };
    StatelessParameterizedTruncatedNormal(_, _, mean, deviation, min, max) -> sample => {
        // The sample keeps its quantile as the bounds move. As in TensorFlow, the bounds are taken
        // to move with the mean and the deviation.
        let [low, high, drawn] = [min, max, sample].map(|x| (x - mean) / deviation);
        // Measured from the nearer tail, in which `Erfc` keeps its digits.
        let side = low.is_positive().select(low.scalar_like(1), low.scalar_like(-1));
        let [at_low, at_high, at_sample] =
            [low, high, drawn].map(|x| (x * side * std::f64::consts::FRAC_1_SQRT_2).call("Erfc", &[]));
        let quantile = (at_sample - at_low) / (at_high - at_low);
        let by_low = ((drawn * drawn - low * low) * 0.5).exp() * (1 - quantile);
        let by_high = ((drawn * drawn - high * high) * 0.5).exp() * quantile;
        let slopes = [(drawn.ones(), mean), (drawn, deviation), (by_low, min), (by_high, max)];
        ((), (), slopes.map(|(slope, x)| (g * slope).sum_to(x, sample.ty().shape())))
    };
}
