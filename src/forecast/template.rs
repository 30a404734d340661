//! What like occasions have in common, bucket by bucket. An occasion is a day, or one run of an event.

use super::denoise::denoised;
use super::series::Cell;

/// The share of occasions left out at either end of a mean.
const TRIM: f32 = 0.2;
/// How much noisier a spread is than a mean.
const SPREAD_NOISE: f32 = 6.0;
/// A cliff is a rise to this multiple of the minute before, within half a minute.
const CLIFF_RATIO: f32 = 2.0;
const CLIFF_RISE: usize = 3;
const BEFORE_CLIFF: usize = 6;
/// How many of the latest occasions count as recent at a cliff.
const RECENT: usize = 10;
/// A peak beyond this multiple of the next largest was something else, such as a load test.
const FREAK: f32 = 1.5;

/// What a bucket usually brings, in requests a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usual {
    pub mean: f32,
    /// How far above the mean the busier occasions were.
    pub spread: f32,
    /// At a cliff, the largest of the recent like ones. Zero elsewhere.
    pub cliff: f32,
}

impl Usual {
    /// The most of each figure.
    pub fn highest(usuals: &[Self]) -> Self {
        usuals.iter().fold(Self::default(), |most, usual| Self {
            mean: most.mean.max(usual.mean),
            spread: most.spread.max(usual.spread),
            cliff: most.cliff.max(usual.cliff),
        })
    }
}

/// An occasion's demand by slot, and its size against the others.
pub struct Occasion {
    pub cells: Vec<Cell>,
    pub size: f32,
}

#[derive(Clone, Debug, Default)]
pub struct Template {
    /// The mean is NaN in slots that no occasion showed.
    slots: Vec<Usual>,
}

impl Template {
    /// `occasions` are of one length, oldest first. A rise smaller than `least_cliff` is never a cliff.
    pub fn learn(occasions: &[&Occasion], least_cliff: f32) -> Self {
        let length = occasions.first().map_or(0, |occasion| occasion.cells.len());
        let (mut centres, mut spreads, mut noise, mut seen) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut values, mut sorted) = (Vec::new(), Vec::new());
        for slot in 0..length {
            values.clear();
            values.extend(occasions.iter().map(|one| one.cells[slot].mean / one.size).filter(|mean| !mean.is_nan()));
            seen.push(!values.is_empty());
            let [centre, spread, error] = match values.is_empty() {
                true => [centres.last().copied().unwrap_or(0.0), 0.0, 0.0],
                false => summarise(&values, &mut sorted),
            };
            centres.push(centre);
            spreads.push(spread);
            noise.push(error);
        }
        let means = denoised(&centres, &noise);
        noise.iter_mut().for_each(|error| *error *= SPREAD_NOISE);
        let spreads = denoised(&spreads, &noise);
        let usual = |slot: usize| Usual {
            mean: if seen[slot] { means[slot] } else { f32::NAN },
            spread: spreads[slot],
            cliff: if is_cliff(&means, slot, least_cliff) { largest_recent(occasions, slot) } else { 0.0 },
        };
        Self { slots: (0..length).map(usual).collect() }
    }

    pub fn at(&self, slot: usize) -> Option<Usual> {
        self.slots.get(slot).copied().filter(|usual| !usual.mean.is_nan())
    }

    pub fn highest(&self) -> f32 {
        Usual::highest(&self.slots).mean
    }
}

/// The trimmed mean, the spread above it, and a sample of the mean's chance error. Trimming is what keeps an
/// outage or a load test out.
fn summarise(values: &[f32], sorted: &mut Vec<u32>) -> [f32; 3] {
    // Floats that are not negative sort as their bits do, and much faster.
    sorted.clear();
    sorted.extend(values.iter().map(|value| value.abs().to_bits()));
    sorted.sort_unstable();
    let (count, ranked) = (values.len(), |rank: usize| f32::from_bits(sorted[rank]));
    let trim = if count < 3 { 0 } else { ((count as f32 * TRIM) as usize).max(1) };
    let (low, high, kept) = (ranked(trim), ranked(count - 1 - trim), (count - 2 * trim) as f32);
    let centre = (trim..count - trim).map(ranked).sum::<f32>() / kept;
    // Signal cancels between neighbouring occasions, and chance does not.
    let error: f32 = values.chunks_exact(2).map(|pair| pair[0].clamp(low, high) - pair[1].clamp(low, high)).sum();
    [centre, (ranked(count - 1 - trim.min(1)) - centre).max(0.0), error / kept]
}

fn is_cliff(means: &[f32], slot: usize, least: f32) -> bool {
    // The end stands for what came before the start, so that midnight can be a cliff too.
    let earlier = |back: usize| means[(slot as isize - back as isize).rem_euclid(means.len() as isize) as usize];
    (CLIFF_RISE..=CLIFF_RISE + BEFORE_CLIFF).all(|back| means[slot] > earlier(back) * CLIFF_RATIO + least)
}

fn largest_recent(occasions: &[&Occasion], slot: usize) -> f32 {
    let peaks = occasions.iter().rev().map(|one| one.cells[slot].peak).filter(|peak| !peak.is_nan());
    let peaks: Vec<f32> = peaks.take(RECENT).collect();
    // The largest of a few is often beaten.
    (1.0 + 0.5 / (peaks.len().max(1) as f32).powi(2)) * largest_but_freak(peaks)
}

pub fn largest_but_freak(mut peaks: Vec<f32>) -> f32 {
    peaks.sort_by(|a, b| b.total_cmp(a));
    match peaks[..] {
        [] => 0.0,
        [largest, next, _, ..] => largest.min(next * FREAK),
        [largest, ..] => largest,
    }
}
