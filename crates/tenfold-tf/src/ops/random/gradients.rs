//! The gradients of samples with respect to the parameters of their distributions.

use crate::ops::prelude::*;

gradients! { |op, g|
    RandomGamma | StatelessRandomGammaV2 | StatelessRandomGammaV3() -> sample => {
        let (last, alpha) = (op.x.len() - 1, op.x[op.x.len() - 1]);
        let slope = alpha.call("RandomGammaGrad", &[sample]);
        (vec![(); last], (g * slope).sum_to(alpha, sample.ty().shape()))
    };
    StatelessParameterizedTruncatedNormal(_, _, mean, deviation, min, max) -> sample => {
        // The sample keeps its quantile as the parameters move.
        let [low, high, drawn] = [min, max, sample].map(|x| (x - mean) / deviation);
        let [below_low, below_high, below] =
            [low, high, drawn].map(|x| (x * -std::f64::consts::FRAC_1_SQRT_2).call("Erfc", &[]));
        let quantile = (below - below_low) / (below_high - below_low);
        let by_low = ((drawn * drawn - low * low) * 0.5).exp() * (1 - quantile);
        let by_high = ((drawn * drawn - high * high) * 0.5).exp() * quantile;
        let by_deviation = drawn - low.call("MulNoNan", &[by_low]) - high.call("MulNoNan", &[by_high]);
        let slopes = [(1 - by_low - by_high, mean), (by_deviation, deviation), (by_low, min), (by_high, max)];
        ((), (), slopes.map(|(slope, x)| (g * slope).sum_to(x, sample.ty().shape())))
    };
}
