//! What calibration keeps of a tensor: the extremes and the mean of each channel, and a few rows.

use crate::Range;
use crate::lanes::{dot, greater, lesser};

/// The extremes of this many calls are kept apart. Later calls share their slots.
const SLOTS: usize = 64;

/// The means of this many calls are kept.
const FIRST_CALLS: usize = 32;

/// What one call gave a tensor, seen as rows of channels.
pub struct Summary<'a> {
    pub rows: usize,
    pub lowest: &'a [f32],
    pub highest: &'a [f32],
    pub sums: &'a [f32],
    /// Some of the rows, evenly spread.
    pub sampled: &'a [f32],
}

/// The summaries of all calls.
#[derive(Debug, Clone, Default)]
pub struct Distribution {
    channels: usize,
    calls: usize,
    rows: usize,
    /// A row for each slot.
    pub(crate) lowest: Vec<f32>,
    pub(crate) highest: Vec<f32>,
    sums: Vec<f64>,
    /// A row for each of the first calls.
    first_means: Vec<f32>,
    pub(crate) sampled: Vec<f32>,
}

impl Distribution {
    /// A summary is left out if it is empty, or has other channels than the first.
    pub fn add(&mut self, summary: &Summary) {
        let channels = summary.sums.len();
        if summary.rows == 0 || channels == 0 || (self.calls > 0 && channels != self.channels) {
            return;
        }
        self.channels = channels;
        self.sums.resize(channels, 0.0);
        self.sums.iter_mut().zip(summary.sums).for_each(|(all, &sum)| *all += f64::from(sum));
        self.sampled.extend(summary.sampled);
        if self.calls < FIRST_CALLS {
            self.first_means.extend(summary.sums.iter().map(|sum| sum / summary.rows as f32));
        }
        if self.calls < SLOTS {
            self.lowest.extend(summary.lowest);
            self.highest.extend(summary.highest);
        } else {
            let start = self.calls % SLOTS * channels;
            let lows = self.lowest[start..].iter_mut().zip(summary.lowest);
            lows.for_each(|(all, &own)| *all = lesser(*all, own));
            let highs = self.highest[start..].iter_mut().zip(summary.highest);
            highs.for_each(|(all, &own)| *all = greater(*all, own));
        }
        self.calls += 1;
        self.rows += summary.rows;
    }

    pub fn channels(&self) -> usize {
        self.channels
    }

    pub(crate) fn slots(&self) -> usize {
        self.calls.min(SLOTS)
    }

    pub(crate) fn count(&self) -> usize {
        self.rows * self.channels
    }

    /// From the least element to the greatest.
    pub fn range(&self) -> Range {
        self.channel_ranges(1).into_iter().fold(Range::EMPTY, Range::hull)
    }

    /// For the negative and the positive end, by how much a new extreme would pass the present one,
    /// on average. That is about as far as the most extreme calls are from the next.
    pub(crate) fn overshoots(&self, bounds: Range) -> [f32; 2] {
        [(&self.lowest, -1.0), (&self.highest, 1.0)].map(|(slots, sign): (_, f32)| {
            let extreme =
                |row: &[f32]| row.iter().map(|&x| sign * bounds.clamp(x)).fold(0.0, greater);
            let mut extremes = Vec::from_iter(slots.chunks(self.channels.max(1)).map(extreme));
            extremes.sort_by(|a, b| b.total_cmp(a));
            extremes.truncate(2 + extremes.len() / 8);
            let Some((next, top)) = extremes.split_last() else { return 0.0 };
            top.iter().map(|extreme| extreme - next).sum::<f32>() / top.len().max(1) as f32
        })
    }

    /// Whether every element that was kept is 0 or 1.
    pub fn is_mask(&self) -> bool {
        let kept = self.lowest.iter().chain(&self.highest).chain(&self.sampled);
        kept.copied().all(|x| x == 0.0 || x == 1.0)
    }

    /// The range of each channel, in every `step`-th slot.
    pub(crate) fn channel_ranges(&self, step: usize) -> Vec<Range> {
        let width = self.channels.max(1);
        let mut ranges = vec![Range::EMPTY; self.channels];
        for (lows, highs) in self.lowest.chunks(width).zip(self.highest.chunks(width)).step_by(step)
        {
            for ((range, &low), &high) in ranges.iter_mut().zip(lows).zip(highs) {
                *range = range.hull(Range::new(low, high));
            }
        }
        ranges
    }

    pub fn means(&self) -> Vec<f32> {
        self.sums.iter().map(|sum| (sum / self.rows as f64) as f32).collect()
    }

    /// The means in one call, if it was among the first.
    pub fn means_in(&self, call: usize) -> Option<&[f32]> {
        self.first_means.get(call * self.channels..(call + 1) * self.channels)
    }

    /// An estimate for each channel. Its range counts too, since few rows miss rare peaks.
    pub fn variances(&self) -> Vec<f32> {
        let (means, mut squares) = (self.means(), vec![0.0; self.channels]);
        let rows = self.sampled.chunks(self.channels.max(1));
        let count = rows.len().max(1) as f32;
        for row in rows {
            for ((square, x), mean) in squares.iter_mut().zip(row).zip(&means) {
                *square += (x - mean) * (x - mean);
            }
        }
        let spread = |range: Range| (range.high - range.low) / 32.0;
        let ranges = self.channel_ranges(1).into_iter();
        ranges.zip(squares).map(|(range, square)| square / count + spread(range).powi(2)).collect()
    }

    /// Becomes the distribution of the tensor with each channel times its positive factor.
    pub fn scale(&mut self, factors: &[f32]) {
        for values in
            [&mut self.lowest, &mut self.highest, &mut self.sampled, &mut self.first_means]
        {
            for row in values.chunks_mut(self.channels.max(1)) {
                row.iter_mut().zip(factors).for_each(|(x, factor)| *x *= factor);
            }
        }
        self.sums.iter_mut().zip(factors).for_each(|(sum, &factor)| *sum *= f64::from(factor));
    }
}

/// The mean of `calls`, which are rows of `channels`, made smaller by the share of it that is chance.
/// `None` if that is all of it.
pub fn mean_drift(calls: &[f32], channels: usize) -> Option<Vec<f32>> {
    let (count, mut means) = ((calls.len() / channels) as f32, vec![0.0; channels]);
    for call in calls.chunks(channels) {
        means.iter_mut().zip(call).for_each(|(mean, drift)| *mean += drift / count);
    }
    let size = dot(&means, &means);
    let chance = (dot(calls, calls) / count - size) / (count - 1.0);
    let share = (1.0 - chance / size).min(1.0);
    (chance < size).then(|| means.iter().map(|mean| mean * share).collect())
}
