//! The saturation and error rules. `capacity` can be wrong, and an outage makes a fleet look idle.

use std::time::Duration;

use super::policy::Policy;
use super::window::MovingSum;
use super::{Reading, Replies};
use crate::reason::Reason;
use crate::units::{Instances, Rate, Share, Time};

/// Fewer replies than this in the short window say nothing about latency.
const FEWEST_REPLIES: f64 = 20.0;
/// Latency is high at this multiple of the usual, plus a slack that keeps jitter on fast replies from counting.
const HIGH: f64 = 2.0;
const SLACK_SECONDS: f64 = 0.025;
/// Extra instances stay until latency is back under this multiple of the usual.
const RECOVERED: f64 = 1.4;
/// The usual latency follows a fall within minutes, a rise within an hour, and a high one only over a day.
const SECONDS_TO_FOLLOW: [f64; 3] = [120.0, 3600.0, 86_400.0];
/// What one step adds, as a share of the instances that demand asks for.
const STEP: f64 = 0.25;

#[derive(Clone, Debug)]
pub struct Strain {
    completed: MovingSum,
    failed: MovingSum,
    busy_seconds: MovingSum,
    usual_latency: Option<f64>,
    strained_for: Duration,
    last_strained: Time,
    /// Whether the last second's demand fitted the stated capacity. If not, strain is plain shortage.
    fitted: bool,
    boost: f64,
    measured: Option<Rate>,
    alarm: Option<Reason>,
}

impl Strain {
    pub fn new(policy: &Policy) -> Self {
        let window = MovingSum::over(policy.rules.short_window);
        Self {
            completed: window.clone(),
            failed: window.clone(),
            busy_seconds: window,
            usual_latency: None,
            strained_for: Duration::ZERO,
            last_strained: Time::default(),
            fitted: false,
            boost: 0.0,
            measured: None,
            alarm: None,
        }
    }

    /// What one instance managed when it was last strained, while that still matters.
    pub fn measured_capacity(&self) -> Option<Rate> {
        self.measured
    }

    /// Why scale-in must wait, if it must.
    pub fn alarm(&self) -> Option<&Reason> {
        self.alarm.as_ref()
    }

    /// Instances to add to the `needed` that demand asks for.
    pub fn extra(&self, needed: Instances) -> Instances {
        needed.times(self.boost)
    }

    pub fn observe(&mut self, now: Time, reading: &Reading, policy: &Policy) {
        let Some(replies) = &reading.replies else { return };
        let rules = &policy.rules;
        let latency = self.latency_with(replies);
        let limit = rules.max_latency.map(|limit| limit.as_secs_f64());
        let limit = limit.or(self.usual_latency.map(|usual| usual * HIGH + SLACK_SECONDS));
        let slow = latency.zip(limit).filter(|(latency, limit)| latency > limit);
        let errors = Share::of(self.failed.sum(), self.completed.sum());
        self.alarm = match slow {
            _ if errors > rules.max_errors => Some(Reason::Errors { share: errors }),
            Some((latency, limit)) => Some(Reason::SlowReplies { latency: seconds(latency), limit: seconds(limit) }),
            None => replies.saturated.then_some(Reason::Saturated),
        };

        let strained = (slow.is_some() || replies.saturated) && self.fitted;
        self.fitted = reading.demand.is_some_and(|demand| demand <= policy.capacity * reading.serving);
        self.strained_for = if strained { self.strained_for + Duration::from_secs(1) } else { Duration::ZERO };
        if self.strained_for >= rules.strain_after {
            if self.boost == 0.0 && reading.serving.any() {
                let served = self.completed.mean() - self.failed.mean();
                self.measured = Some(Rate::clamped(served / f64::from(reading.serving.0)));
            }
            self.boost = (self.boost + STEP).min(rules.strain_limit);
            (self.strained_for, self.last_strained) = (Duration::ZERO, now);
        }

        let lagging =
            latency.zip(self.usual_latency).is_some_and(|(now, usual)| now > usual * RECOVERED + SLACK_SECONDS);
        if self.alarm.is_none() && !lagging && now.since(self.last_strained) >= rules.surge_cooldown {
            self.boost = (self.boost - STEP).max(0.0);
            self.last_strained = now;
            self.measured = self.measured.filter(|_| self.boost > 0.0);
        }
        // Errors come back fast, and would make every later success look slow.
        if let Some(latency) = latency.filter(|_| errors <= rules.max_errors) {
            let usual = self.usual_latency.get_or_insert(latency);
            *usual += (latency - *usual)
                / SECONDS_TO_FOLLOW[usize::from(latency > *usual) + usize::from(slow.is_some() && latency > *usual)];
        }
    }

    /// The mean over the short window, in seconds.
    fn latency_with(&mut self, replies: &Replies) -> Option<f64> {
        let completed = replies.completed.per_second();
        self.completed.push(completed);
        self.failed.push(replies.failed.per_second());
        self.busy_seconds.push(completed * replies.latency.unwrap_or_default().as_secs_f64());
        let known = replies.latency.is_some() && self.completed.sum() >= FEWEST_REPLIES;
        known.then(|| self.busy_seconds.sum() / self.completed.sum())
    }
}

fn seconds(value: f64) -> Duration {
    Duration::try_from_secs_f64(value).unwrap_or_default()
}
