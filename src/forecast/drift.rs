//! How far demand has strayed from the usual, and how much of that carries into the hours ahead.

use std::ops::Range;

use super::series::{Cell, PER_DAY, PER_HOUR};
use super::stats::{median, weighted_quantile};
use super::template::Usual;

/// The last ten minutes, two hours, day and four days; then the same time yesterday, and in earlier weeks.
pub const CLUES: usize = 6;
pub type Clues = [f32; CLUES];
const WINDOWS: [i64; 4] = [PER_HOUR / 6, 2 * PER_HOUR, PER_DAY, 4 * PER_DAY];
/// A stretch is judged by the median of this many parts, so that an odd part does not count.
const PARTS: i64 = 8;
/// The pull of the prior weights, as if so many days of history had spoken for them.
const PRIOR_DAYS: f32 = 5.0;
const PRIOR_SIZE: f32 = 0.1;
/// In logarithms. An error beyond this counts for less and less in the fit.
const LARGE_ERROR: f32 = 0.1;
/// How much of an error's size follows the spread of its own time of day, and not just the size of demand.
const BY_SPREAD: f32 = 0.4;
const MOST_SPREAD: f32 = 3.0;

/// Sums over some known buckets.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub seen: f64,
    pub usual: f64,
    pub spread: f64,
    pub count: f64,
}

/// Demand beside the usual, summed so that any stretch can be compared at once. Positions count from the first.
pub struct Comparison {
    sums: Vec<Totals>,
    quiet: f64,
    /// The usual over its spread, across the whole, if like occasions differed at all.
    steadiness: Option<f32>,
}

impl Comparison {
    pub fn new(cells: &[Cell], expected: &[Usual], quiet: f32) -> Self {
        let mut sum = Totals::default();
        let mut sums = vec![sum];
        sums.extend(cells.iter().zip(expected).map(|(cell, usual)| {
            if cell.is_known() {
                sum.seen += f64::from(cell.mean);
                sum.usual += f64::from(usual.mean);
                sum.spread += f64::from(usual.spread);
                sum.count += 1.0;
            }
            sum
        }));
        Self { sums, quiet: quiet.into(), steadiness: (sum.spread > 0.0).then(|| (sum.usual / sum.spread) as f32) }
    }

    /// What the error of a forecast is in proportion to.
    pub fn scale(&self, median: f32, spread: f32) -> f32 {
        let by_spread =
            self.steadiness.map_or(median, |steadiness| (spread * steadiness).min(MOST_SPREAD * (median + spread)));
        median * (1.0 - BY_SPREAD) + by_spread * BY_SPREAD
    }

    pub fn end(&self) -> i64 {
        self.sums.len() as i64 - 1
    }

    /// The means over a stretch, if any of it is known.
    pub fn means(&self, stretch: Range<i64>) -> Option<Totals> {
        let [from, to] = [stretch.start, stretch.end].map(|at| self.sums[at.clamp(0, self.end()) as usize]);
        let count = to.count - from.count;
        let mean = |part: fn(Totals) -> f64| (part(to) - part(from)).max(0.0) / count;
        (count > 0.0).then(|| Totals {
            seen: mean(|sum| sum.seen),
            usual: mean(|sum| sum.usual),
            spread: mean(|sum| sum.spread),
            count,
        })
    }

    /// Demand over the usual.
    pub fn ratio(&self, means: Totals) -> f32 {
        ((means.seen + self.quiet) / (means.usual + self.quiet)) as f32
    }

    /// The logarithm of the ratio.
    fn stray_over(&self, stretch: Range<i64>) -> Option<f32> {
        let edge = |part: i64| stretch.start + (stretch.end - stretch.start) * part / PARTS;
        let (mut parts, mut known) = ([(0.0, 0.0); PARTS as usize], 0);
        for means in (0..PARTS).filter_map(|part| self.means(edge(part)..edge(part + 1))) {
            parts[known] = (self.ratio(means), ((means.usual + self.quiet) * means.count) as f32);
            known += 1;
        }
        weighted_quantile(&mut parts[..known], 0.5).map(f32::ln)
    }

    /// What was known at `origin` about demand at `target`. A window with no history takes after the next longer.
    pub fn clues(&self, origin: i64, target: i64) -> Clues {
        let mut clues = [0.0; CLUES];
        let mut longer = 0.0;
        for (clue, window) in clues.iter_mut().zip(WINDOWS).rev() {
            longer = self.stray_over(origin - window..origin).unwrap_or(longer);
            *clue = longer;
        }
        let around = |at: i64| self.stray_over(at - 2 * PER_HOUR..origin.min(at + 2 * PER_HOUR));
        clues[4] = around(target - PER_DAY).unwrap_or(clues[2]);
        // Against the level of its own week, so that growth does not pass for a quiet weekday.
        let weekday = |weeks: i64| {
            let at = target - weeks * 7 * PER_DAY;
            Some(around(at)? - self.stray_over(at - 7 * PER_DAY / 2..origin.min(at + 7 * PER_DAY / 2))?)
        };
        let mut weeks: Vec<f32> = (1..=3).filter_map(weekday).collect();
        weeks.resize(weeks.len().max(2), 0.0);
        clues[5] = median(&mut weeks).unwrap_or(0.0);
        clues
    }
}

/// What the clues said, how far demand then strayed, and how much demand that concerned.
pub struct Trial {
    pub clues: Clues,
    pub stray: f32,
    pub weight: f32,
}

pub fn blend(weights: &Clues, clues: &Clues) -> f32 {
    weights.iter().zip(clues).map(|(weight, clue)| weight * clue).sum()
}

/// The weight of each clue for `lead` buckets ahead: robust least squares with none negative, drawn toward a prior
/// in which each window is trusted about as far ahead as it looks back.
pub fn fit_weights(trials: &[Trial], lead: i64, days: f32) -> Clues {
    let (mut prior, mut left) = ([0.0, 0.0, 0.0, 0.0, 0.0, 0.5], 1.0);
    for (weight, window) in prior.iter_mut().zip(WINDOWS) {
        *weight = left * window as f32 / (window + lead) as f32;
        left -= *weight;
    }
    let pull = trials.iter().map(|trial| trial.weight).sum::<f32>() * PRIOR_SIZE.powi(2) * PRIOR_DAYS / days.max(0.1);
    let mut weights = prior;
    for _ in 0..if pull > 0.0 { 12 } else { 0 } {
        for at in 0..CLUES {
            let (mut slope, mut curvature) = (pull * (prior[at] - weights[at]), pull);
            for trial in trials {
                let error = trial.stray - blend(&weights, &trial.clues);
                let weight = trial.weight * (LARGE_ERROR / error.abs()).min(1.0);
                slope += weight * error * trial.clues[at];
                curvature += weight * trial.clues[at].powi(2);
            }
            weights[at] = (weights[at] + slope / curvature).clamp(0.0, 1.0);
        }
    }
    weights
}
