//! Chooses how much of a tensor's tails to cut off.
//!
//! Bins follow the bits of a float, so each is 2 or 3% wider than the one before, and one far
//! outlier costs the rest no resolution. Sampled rows miss rare values, and the channels' extremes
//! miss all but the largest, so a tail is as heavy as the heavier of the two says. Other data will
//! go further than calibration did, so the tails are continued, and a range may grow as well.

use crate::{Distribution, Range, Width};

/// The low bits of a float that do not choose its bin.
const DROPPED_BITS: u32 = 18;
const BINS: usize = 1 << (31 - DROPPED_BITS);
/// How many bins below its extreme an end may move: eight octaves.
const REACH: usize = 8 << (23 - DROPPED_BITS);
/// How many bins beyond its extreme an end may move: one octave.
const GROWTH: usize = 1 << (23 - DROPPED_BITS);
/// An extreme stands for its neighbours too, which are nearly as large.
const EXTREME_WEIGHT: f64 = 4.0;
/// Clipping errs always the same way, and where the signal is, so it harms more than rounding.
const CLIPPING_WEIGHT: f64 = 2.0;
/// Inside a model, a new extreme is rare and soon averaged away, while a coarser step always costs.
const INNER_UNSEEN_WEIGHT: f64 = 0.02;

/// The elements of some tensors that are to share a range. Each tensor counts the same.
pub struct Histogram {
    /// For positive and then negative elements, the share in each bin.
    sampled: Vec<f32>,
    extremes: Vec<f32>,
    /// For each sign, what each tensor has beyond its extreme.
    unseen: [Vec<Tail>; 2],
    tensors: usize,
    range: Range,
}

/// Elements that lie beyond `start`, by distances that fall off exponentially.
struct Tail {
    start: f64,
    mean_distance: f64,
    share: f64,
}

impl Tail {
    fn squared_error(&self, end: f64) -> f64 {
        let (mean, cut) = (self.mean_distance, self.start - end);
        self.share
            * match cut >= 0.0 {
                true => cut * cut + 2.0 * mean * (cut + mean),
                false => 2.0 * mean * mean * (cut / mean).exp(),
            }
    }
}

/// An end that a range could have, and what lies beyond it.
struct Cut {
    end: f32,
    share: f64,
    squared_error: f64,
}

impl Default for Histogram {
    fn default() -> Histogram {
        let empty = vec![0.0; 2 * BINS];
        Histogram {
            sampled: empty.clone(),
            extremes: empty,
            unseen: Default::default(),
            tensors: 0,
            range: Range::EMPTY,
        }
    }
}

impl Histogram {
    /// Adds the elements of a tensor, clamped to `bounds`. It may be one of the model's results.
    pub fn add(&mut self, tensor: &Distribution, bounds: Range, is_result: bool) {
        let count = |bins: &mut [f32], values: &[f32], total: usize| {
            let share = 1.0 / total as f32;
            for &x in values {
                bins[(bounds.clamp(x).to_bits() >> DROPPED_BITS) as usize] += share;
            }
        };
        count(&mut self.sampled, &tensor.sampled, tensor.sampled.len());
        count(&mut self.extremes, &tensor.lowest, tensor.count());
        count(&mut self.extremes, &tensor.highest, tensor.count());
        let range = tensor.range().within(bounds);
        let ends = [-range.low, range.high].into_iter().zip(tensor.overshoots(bounds));
        for (tails, (start, distance)) in self.unseen.iter_mut().zip(ends) {
            let (start, mean_distance) = (start.into(), distance.into());
            let tail = Tail {
                start,
                mean_distance,
                share: (if is_result { 1.0 } else { INNER_UNSEEN_WEIGHT }) / tensor.count() as f64,
            };
            tails.extend((distance > 0.0).then_some(tail));
        }
        self.range = self.range.hull(range);
        self.tensors += 1;
    }

    /// The ends for one sign, from the extreme inwards.
    fn cuts(&self, is_negative: bool) -> Vec<Cut> {
        let range = self.range.with_zero();
        let (extreme, first) = if is_negative { (-range.low, BINS) } else { (range.high, 0) };
        let top = (extreme.abs().to_bits() >> DROPPED_BITS) as usize;
        let edge = |bin: usize| f32::from_bits((bin as u32) << DROPPED_BITS).min(extreme);
        let mut cuts = vec![Cut { end: extreme, share: 0.0, squared_error: 0.0 }];
        // For each kind of count, the sums of the powers 0, 1 and 2 of what is cut off.
        let mut moments = [[0.0_f64; 3]; 2];
        for bin in (top.saturating_sub(REACH).max(1)..=top).rev() {
            let (x, end) = (f64::from(edge(bin + 1)), f64::from(edge(bin)));
            for (sums, bins) in moments.iter_mut().zip([&self.sampled, &self.extremes]) {
                let share = f64::from(bins[first + bin]);
                *sums = [sums[0] + share, sums[1] + share * x, sums[2] + share * x * x];
            }
            let [sampled, extremes] = moments.map(|[n, x, xx]| xx - 2.0 * end * x + end * end * n);
            cuts.push(Cut {
                end: end as f32,
                share: moments[0][0].max(moments[1][0]) / self.tensors as f64,
                squared_error: sampled.max(EXTREME_WEIGHT * extremes),
            });
        }
        cuts
    }

    /// The ends for one sign, with the errors of data that calibration did not see.
    fn cuts_of_any_data(&self, is_negative: bool) -> Vec<Cut> {
        let mut cuts = self.cuts(is_negative);
        let extreme = cuts[0].end;
        let beyond = |step: usize| extreme * (1.0 + step as f32 / GROWTH as f32);
        cuts.extend((1..=GROWTH).map(|step| Cut {
            end: beyond(step),
            share: 0.0,
            squared_error: 0.0,
        }));
        for cut in &mut cuts {
            let tails = self.unseen[usize::from(!is_negative)].iter();
            cut.squared_error += tails.map(|tail| tail.squared_error(cut.end.into())).sum::<f64>();
        }
        cuts
    }

    /// The range that leaves out at most `100 - percentile` percent at each end.
    pub fn percentile(&self, percentile: f64) -> Range {
        let end = |is_negative| {
            let cuts = self.cuts(is_negative).into_iter();
            let allowed = cuts.take_while(|cut| cut.share <= 1.0 - percentile / 100.0);
            allowed.last().map_or(0.0, |cut| cut.end)
        };
        Range::new(-end(true), end(false))
    }

    /// The range for which rounding and clipping together give the least squared error.
    pub fn least_error(&self, width: Width) -> Range {
        let (lows, highs) = (self.cuts_of_any_data(true), self.cuts_of_any_data(false));
        // Zeros are stored exactly.
        let rounded = self.sampled.iter().enumerate().filter(|(bin, _)| bin % BINS != 0);
        let rounded: f64 = rounded.map(|(_, &share)| f64::from(share)).sum();
        let error = |low: &Cut, high: &Cut| {
            let step = f64::from(width.step(Range::new(-low.end, high.end)));
            rounded * step * step / 12.0
                + CLIPPING_WEIGHT * (low.squared_error + high.squared_error)
        };
        let (mut low, mut high) = (&lows[0], &highs[0]);
        for _ in 0..3 {
            high =
                highs.iter().min_by(|a, b| error(low, a).total_cmp(&error(low, b))).unwrap_or(high);
            low =
                lows.iter().min_by(|a, b| error(a, high).total_cmp(&error(b, high))).unwrap_or(low);
        }
        Range::new(-low.end, high.end)
    }
}
