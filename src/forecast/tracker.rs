//! Follows demand against the usual, and offers it as terms from which a ceiling on coming demand is summed.

use super::series::Cell;
use super::template::Usual;

pub const TERMS: usize = 20;
/// Each is in requests a second and not negative.
pub type Terms = [f32; TERMS];
/// Where some of the terms are.
pub const LATEST: usize = 0;
pub const RECENT_PEAK: usize = 5;
pub const QUICKENING: usize = 6;

/// The memories of the averages, in buckets: one bucket, a minute, ten minutes and an hour.
const MEMORIES: [f32; 4] = [1.0, 6.0, 60.0, 360.0];
const PEAK_MEMORIES: [f32; 2] = [30.0, 360.0];
/// That of the day's level: two days.
const LEVEL_MEMORY: f32 = 17_280.0;
/// Jitter grows with the usual demand, but a cliff is not that many times as restless as the calm before it.
const MOST_JITTER_GROWTH: f32 = 2.0;
/// An unannounced flood or outage moves the day's level as if it were at most this many times off.
const LEVEL_STEP: f32 = 3.0;

/// The most that is usual over a stretch of coming buckets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coming {
    pub mean: f32,
    pub spread: f32,
}

/// Demand, and what was usual at the same time.
#[derive(Clone, Copy, Debug, Default)]
struct Pair {
    seen: f32,
    usual: f32,
}

impl Pair {
    /// What this demand becomes when the usual moves to `usual`. A fall is in proportion. A rise is added at the
    /// day's level, since the trickle before an open says little about the flood.
    fn carried(self, usual: f32, level: f32) -> f32 {
        self.seen * (usual / self.usual).min(1.0) + (usual - self.usual).max(0.0) * level
    }

    fn approach(&mut self, other: Self, share: f32) {
        self.seen += (other.seen - self.seen) * share;
        self.usual += (other.usual - self.usual) * share;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tracker {
    /// Keeps ratios of next to nothing near one.
    quiet: f32,
    typical: f32,
    /// A rate that demand seldom passes.
    high: f32,
    averages: [Pair; 4],
    daily: Pair,
    peaks: [Pair; 2],
    /// How far each bucket was from the one before, over ten minutes and over an hour.
    jitter: [f32; 2],
    spread: f32,
    count: f32,
}

impl Tracker {
    pub fn new(typical: f32, high: f32) -> Self {
        Self { quiet: super::quiet_rate(typical), typical, high, ..Self::default() }
    }

    pub fn observe(&mut self, cell: Cell, usual: Usual) {
        if !cell.is_known() {
            return;
        }
        let now = Pair { seen: cell.busy() + self.quiet, usual: usual.mean + self.quiet };
        let level = self.level();
        let surprise =
            if self.count > 0.0 { (now.seen - self.averages[0].carried(now.usual, level)).abs() } else { 0.0 };
        self.count += 1.0;
        let share = |memory: f32| (1.0 / memory).max(1.0 / self.count);
        for (average, memory) in self.averages.iter_mut().zip(MEMORIES) {
            average.approach(now, share(memory));
        }
        let bounded = now.seen.clamp(now.usual * level / LEVEL_STEP, now.usual * level * LEVEL_STEP);
        self.daily.approach(Pair { seen: bounded, ..now }, share(LEVEL_MEMORY));
        for (jitter, memory) in self.jitter.iter_mut().zip(&MEMORIES[2..]) {
            *jitter += (surprise + self.quiet * 1e-6 - *jitter) * share(*memory);
        }
        for (at, memory) in PEAK_MEMORIES.into_iter().enumerate() {
            let beaten = now.seen >= self.peaks[at].carried(now.usual, level);
            self.peaks[at].approach(now, if beaten { 1.0 } else { share(memory) });
        }
        self.spread = usual.spread;
    }

    /// Demand over the usual, of late.
    fn level(&self) -> f32 {
        if self.count > 0.0 { self.daily.seen / self.daily.usual } else { 1.0 }
    }

    pub fn terms(&self, coming: Coming) -> Terms {
        let (usual, level) = (coming.mean + self.quiet, self.level());
        let ahead = |pair: Pair| (pair.carried(usual, level) - self.quiet).max(0.0);
        let [latest, minute, ten_minutes, hour] = [0, 1, 2, 3].map(|at| ahead(self.averages[at]));
        let jitter = |at: usize| self.jitter[at] * (usual / self.averages[at + 2].usual).min(MOST_JITTER_GROWTH);
        // Roots grow more slowly than demand does, as random arrivals and most surprises do.
        let root = |rate: f32| (rate * self.typical).sqrt();
        [
            // Recent demand, carried ahead.
            latest,
            minute,
            ten_minutes,
            hour,
            ahead(self.peaks[0]),
            ahead(self.peaks[1]),
            // Its slopes, and how restless it is.
            (latest - minute).max(0.0),
            (minute - ten_minutes).max(0.0),
            jitter(0),
            jitter(1),
            // What is usual: the level, the rise that is due, and how much like days differed in each.
            coming.mean,
            coming.mean * level,
            (usual - self.averages[0].usual).max(0.0) * level,
            coming.spread * level,
            (coming.spread - self.spread).max(0.0) * level,
            // Steady reserves, for what nothing announces.
            self.typical,
            minute.max(self.high),
            root(ten_minutes),
            root(hour),
            root(coming.mean),
        ]
    }

    /// What the last minute's demand becomes when `usual` is usual.
    pub fn carried_to(&self, usual: f32) -> f32 {
        (self.averages[1].carried(usual + self.quiet, self.level()) - self.quiet).max(0.0)
    }

    /// The latest bucket's demand.
    pub fn latest(&self) -> f32 {
        (self.averages[0].seen - self.quiet).max(0.0)
    }

    /// This tracker as it would stand after a long while of `demand` where `usual` is usual, as restless as now.
    pub fn settled(&self, demand: f32, usual: Usual) -> Self {
        let now = Pair { seen: demand + self.quiet, usual: usual.mean + self.quiet };
        let scale = now.seen / self.averages[3].seen.max(self.quiet);
        let jitter = self.jitter[1] * scale.min(scale.sqrt());
        let peaks = [2.0, 3.0].map(|jitters| Pair { seen: now.seen + jitters * jitter, ..now });
        Self { averages: [now; 4], peaks, jitter: [jitter; 2], spread: usual.spread, ..self.clone() }
    }
}
