//! Chooses a factor for each channel of some tensors, which the weights that read them undo.
//!
//! A tensor has one scale, so its small channels lose the most. Scaling them up moves that loss to
//! the weights, where each output has one scale. A few families of factors are tried on a model of
//! both errors. They are made from half of the calls and judged on all, so that factors which only
//! fit the calibration data lose.

use crate::lanes::{fold_pairs, greater};
use crate::{Distribution, Filter, Range, Width};

/// The powers of a channel's range and of its largest weight that make its factor.
const POWERS: [(f32, f32); 8] = [
    (0.0, 0.0),
    (0.25, 0.0),
    (0.5, 0.0),
    (0.75, 0.0),
    (0.0, 0.5),
    (0.25, 0.25),
    (0.5, 0.25),
    (0.5, 0.5),
];
/// A channel counts as no smaller than this part of the largest.
const LEAST_SHARE: f32 = 1.0 / 32.0;
/// About this many of a filter's outputs stand for all.
const JUDGED_OUTPUTS: usize = 32;
/// Factors that leave more than this of the error are not worth their risk.
const MOST_ERROR_LEFT: f32 = 0.9;

/// A product with weights that reads one of the tensors.
pub struct Reader<'a> {
    pub filter: Filter<'a>,
    /// Whether each output reads its own channel alone.
    pub is_depthwise: bool,
    pub input: &'a Distribution,
}

/// What the model of errors needs of a reader.
struct Judged {
    /// For each channel, the sum of its squared weights, over the reader's signal.
    gains: Vec<f32>,
    /// The same for the variance that meets an error of its weights.
    loads: Vec<f32>,
    /// For some outputs, the largest weight of each channel.
    peaks: Vec<Vec<f32>>,
}

impl Judged {
    fn new(Reader { filter, is_depthwise, input }: &Reader) -> Judged {
        let (mut gains, mut peaks) = (vec![0.0; input.channels()], Vec::new());
        if *is_depthwise {
            gains = filter.rows().map(|row| crate::lanes::dot(row, row)).collect();
        } else {
            for row in filter.rows().step_by(filter.rows().len().div_ceil(JUDGED_OUTPUTS)) {
                let mut peak = vec![0.0; filter.inputs];
                for tap in row.chunks(filter.inputs) {
                    for ((gain, peak), weight) in gains.iter_mut().zip(&mut peak).zip(tap) {
                        (*gain, *peak) = (*gain + weight * weight, greater(*peak, weight.abs()));
                    }
                }
                peaks.push(peak);
            }
        }
        let variances = input.variances();
        let signal = crate::lanes::dot(&gains, &variances).max(f32::MIN_POSITIVE);
        let taps = filter.taps() as f32;
        Judged {
            gains: gains.iter().map(|gain| gain / signal).collect(),
            loads: variances.iter().map(|variance| variance * taps / signal).collect(),
            peaks,
        }
    }

    /// The relative squared error, times 12, for inputs whose step has this square.
    fn error(&self, factors: &[f32], squared_step: f32) -> f32 {
        let sum = |a: f32, b: f32| a + b;
        let gain = fold_pairs([&self.gains, factors], |gain, by| gain / (by * by), sum);
        let load = fold_pairs([&self.loads, factors], |load, by| load * by * by, sum);
        let step = |peak: &Vec<f32>| fold_pairs([peak, factors], |x, by| x / by, greater) / 127.0;
        gain * squared_step + load * self.peaks.iter().map(|peak| step(peak).powi(2)).sum::<f32>()
    }
}

/// The factors for `tensors`, which have the same channels, unless none help. If an activation cuts
/// them at a `ceiling`, no factor takes a channel past it, or moves one that has reached it.
pub fn balance(
    tensors: &[&Distribution],
    readers: &[Reader],
    width: Width,
    ceiling: Option<f32>,
) -> Option<Vec<f32>> {
    let channels = tensors.first().filter(|first| first.slots() >= 2)?.channels();
    let ranges = |step| Vec::from_iter(tensors.iter().map(|tensor| tensor.channel_ranges(step)));
    let (of_all, of_half) = (ranges(1), ranges(2));
    let judged: Vec<Judged> = readers.iter().map(Judged::new).collect();
    let mut weights = vec![0.0; channels];
    for peak in judged.iter().flat_map(|reader| &reader.peaks) {
        weights.iter_mut().zip(peak).for_each(|(all, &own)| *all = greater(*all, own));
    }
    let factors = |ranges: &[Vec<Range>], powers| {
        let size = |at: usize| ranges.iter().map(|own| own[at].magnitude()).fold(0.0, greater);
        factors(&Vec::from_iter((0..channels).map(size)), &weights, powers, ceiling)
    };
    let error = |powers| {
        let factors = factors(&of_half, powers);
        let step = |ranges: &Vec<Range>| {
            let scaled = ranges.iter().zip(&factors).map(|(range, &by)| range.times(by));
            width.step(scaled.fold(Range::EMPTY, Range::hull)).powi(2)
        };
        let squared_step = of_all.iter().map(step).sum::<f32>() / readers.len() as f32;
        judged.iter().map(|reader| reader.error(&factors, squared_step)).sum::<f32>()
    };
    let allowed = POWERS.into_iter().filter(|powers| ceiling.is_none() || powers.1 == 0.0);
    let errors: Vec<_> = allowed.map(|powers| (powers, error(powers))).collect();
    let &(best, least) = errors.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let factors = factors(&of_all, best);
    let is_sound = factors.iter().all(|factor| factor.is_normal());
    (is_sound && least < MOST_ERROR_LEFT * errors[0].1).then_some(factors)
}

/// Factors that leave the largest magnitude as it is.
fn factors(sizes: &[f32], weights: &[f32], powers: (f32, f32), ceiling: Option<f32>) -> Vec<f32> {
    let shares = |values: &[f32], most: f32| {
        let largest = values.iter().copied().fold(f32::MIN_POSITIVE, greater).min(most);
        Vec::from_iter(values.iter().map(|value| (value / largest).clamp(LEAST_SHARE, 1.0)))
    };
    let sizes = shares(sizes, ceiling.unwrap_or(f32::INFINITY));
    let both = sizes.iter().zip(shares(weights, f32::INFINITY));
    let raw =
        Vec::from_iter(both.map(|(size, weight)| weight.powf(powers.1) / size.powf(powers.0)));
    let top = fold_pairs([&raw, &sizes], |factor, size| factor * size, greater);
    raw.into_iter().map(|factor| factor / top).collect()
}
