//! Turns a signal's frequent tallies into a reading for each second, and notices an overflow between them.

use std::collections::VecDeque;
use std::time::Duration;

use crate::planner::{Reading, Replies};
use crate::units::{Rate, Time};

const STALE_AFTER: Duration = Duration::from_secs(2);
/// A second's worth of tallies, allowing for jitter in their timer.
const ABOUT_A_SECOND: Duration = Duration::from_millis(950);
/// Random arrivals exceed their mean by this many standard deviations about once in thirty thousand tallies.
const SIGMAS: f64 = 4.0;

/// Requests counted over a short span. A signal that knows nothing sends no tally.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub span: Duration,
    pub offered: f64,
    pub completed: f64,
    pub failed: f64,
    /// The mean over the completed requests.
    pub latency: Option<Duration>,
    pub queueing: bool,
    /// Some source is missing from the counts.
    pub partial: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Meter {
    /// The newest first, and no more than make up a second.
    tallies: VecDeque<Tally>,
    heard_at: Time,
}

impl Meter {
    pub fn push(&mut self, now: Time, tally: Tally) {
        let sound = [tally.offered, tally.completed, tally.failed].iter().all(|count| Rate::new(*count).is_some());
        if !sound || tally.span.is_zero() {
            return;
        }
        if now.since(self.heard_at) > STALE_AFTER {
            self.tallies.clear();
        }
        self.heard_at = now;
        self.tallies.push_front(tally);
        let needed = self.running_totals().take_while(|(span, _)| *span < ABOUT_A_SECOND).count() + 1;
        self.tallies.truncate(needed);
    }

    pub fn reading(&self, now: Time) -> Reading {
        let span: Duration = self.tallies.iter().map(|tally| tally.span).sum();
        if span < ABOUT_A_SECOND / 2 || now.since(self.heard_at) > STALE_AFTER {
            return Reading::default();
        }
        let sum = |part: fn(&Tally) -> f64| self.tallies.iter().map(part).sum::<f64>();
        let rate = |part| Rate::clamped(sum(part) / span.as_secs_f64());
        let timed = sum(|tally| tally.latency.map_or(0.0, |_| tally.completed));
        let busy = sum(|tally| tally.latency.unwrap_or_default().as_secs_f64() * tally.completed);
        let replies = Replies {
            completed: rate(|tally| tally.completed),
            failed: rate(|tally| tally.failed),
            latency: Duration::try_from_secs_f64(busy / timed).ok(),
            saturated: self.tallies.iter().filter(|tally| tally.queueing).count() * 2 > self.tallies.len(),
        };
        let partial = self.tallies.iter().any(|tally| tally.partial);
        Reading { demand: Some(rate(|tally| tally.offered)), partial, replies: Some(replies), ..Reading::default() }
    }

    /// The rate of the shortest recent stretch that is above `capacity` by more than chance explains.
    pub fn overflow(&self, capacity: Rate) -> Option<Rate> {
        self.running_totals().find_map(|(span, offered)| {
            let expected = capacity.per_second() * span.as_secs_f64();
            let overflows = offered > expected + SIGMAS * expected.sqrt() + 1.0;
            overflows.then(|| Rate::clamped((offered + offered.sqrt()) / span.as_secs_f64()))
        })
    }

    fn running_totals(&self) -> impl Iterator<Item = (Duration, f64)> {
        self.tallies.iter().scan((Duration::ZERO, 0.0), |total, tally| {
            *total = (total.0 + tally.span, total.1 + tally.offered);
            Some(*total)
        })
    }
}
