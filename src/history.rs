//! Past demand, in buckets short enough to keep a cliff vertical.

use std::time::Duration;

use crate::units::{Rate, Time};

pub const BUCKET: Duration = Duration::from_secs(10);

/// Where demand was unknown there is no bucket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    pub start: Time,
    pub mean: Rate,
    /// The busiest second.
    pub peak: Rate,
}

/// Gathers seconds into buckets.
#[derive(Clone, Debug, Default)]
pub struct Bucketer {
    start: Time,
    seconds: u32,
    sum: f64,
    peak: Rate,
}

impl Bucketer {
    /// Returns the bucket before, once a second beyond it arrives.
    pub fn push(&mut self, second: Time, demand: Option<Rate>) -> Option<Bucket> {
        let start = second.floor(BUCKET);
        let finished = if start == self.start { None } else { self.finish() };
        self.start = start;
        if let Some(demand) = demand {
            self.seconds += 1;
            self.sum += demand.per_second();
            self.peak = self.peak.max(demand);
        }
        finished
    }

    pub fn finish(&mut self) -> Option<Bucket> {
        let Self { start, seconds, sum, peak } = std::mem::take(self);
        (seconds > 0).then(|| Bucket { start, mean: Rate::clamped(sum / f64::from(seconds)), peak })
    }
}
