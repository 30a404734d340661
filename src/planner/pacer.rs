//! Moves the targets: up at once, down a tier's step at a time.

use std::time::Duration;

use super::Need;
use super::tier::Tier;
use crate::reason::Reason;
use crate::units::Time;

#[derive(Clone, Debug, Default)]
pub struct Pacer {
    pub current: Need,
    tier: Tier,
    next_step: Time,
}

impl Pacer {
    pub fn raise(&mut self, wanted: Need) {
        self.current = self.current.max(wanted);
    }

    pub fn is_above(&self, wanted: Need) -> bool {
        self.current.serving > wanted.serving || self.current.total > wanted.total
    }

    /// Each step starts from the counts before this tick raised either, so that more demand never means fewer.
    pub fn follow(&mut self, now: Time, wanted: Need, every: Duration, reasons: &mut Vec<Reason>) {
        self.tier = self.tier.following(self.current.serving);
        let step = self.tier.step(self.current.serving);
        // The clock may have stepped back.
        self.next_step = self.next_step.min(now + every);
        if now >= self.next_step && self.is_above(wanted) {
            let Need { serving, total } = self.current;
            // Warm instances carry no requests, so letting them go needs no pacing.
            self.current = Need::new(serving - step, wanted.total.min(total));
            if serving > wanted.serving {
                self.next_step = now + every;
            }
        }
        self.raise(wanted);
        if self.is_above(wanted) {
            reasons.push(Reason::Paced { step, next: self.next_step });
        }
    }
}
