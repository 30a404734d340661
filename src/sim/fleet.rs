//! A fleet of counts that follows targets after the configured delays.

use std::collections::VecDeque;

use crate::census::Census;
use crate::planner::{Delays, Targets};
use crate::units::{Instances, Time};

/// Instances on their way somewhere, with the time at which each group arrives.
#[derive(Clone, Debug, Default)]
struct Pipeline {
    groups: VecDeque<(Time, Instances)>,
    size: Instances,
}

impl Pipeline {
    fn enter(&mut self, count: Instances, arrival: Time) {
        if count.any() {
            self.groups.push_back((arrival, count));
            self.size += count;
        }
    }

    fn arrivals(&mut self, now: Time) -> Instances {
        let before = self.size;
        while let Some((_, count)) = self.groups.pop_front_if(|(arrival, _)| *arrival <= now) {
            self.size -= count;
        }
        before - self.size
    }

    /// Turns back up to `wanted` of the latest to enter, and takes them off `wanted`.
    fn turn_back(&mut self, wanted: &mut Instances) -> Instances {
        let before = self.size;
        while wanted.any()
            && let Some((arrival, mut count)) = self.groups.pop_back()
        {
            self.size -= count;
            take(&mut count, wanted);
            self.enter(count, arrival);
        }
        before - self.size
    }
}

/// Takes up to `wanted` out of `stock`, lowering both.
fn take(stock: &mut Instances, wanted: &mut Instances) -> Instances {
    let taken = (*stock).min(*wanted);
    *stock -= taken;
    *wanted -= taken;
    taken
}

#[derive(Clone, Debug, Default)]
pub struct VirtualFleet {
    booting: Pipeline,
    warm: Instances,
    activating: Pipeline,
    serving: Instances,
    draining: Pipeline,
    pub launches: u64,
    pub drains: u64,
}

impl VirtualFleet {
    /// A fleet that already matches `targets`.
    pub fn holding(targets: Targets) -> Self {
        Self { serving: targets.serving, warm: targets.warm, ..Self::default() }
    }

    pub fn census(&self) -> Census {
        Census {
            booting: self.booting.size,
            warm: self.warm,
            activating: self.activating.size,
            serving: self.serving,
            draining: self.draining.size,
            ..Census::default()
        }
    }

    pub fn advance(&mut self, now: Time, targets: Targets, delays: &Delays) {
        self.serving += self.activating.arrivals(now);
        self.warm += self.draining.arrivals(now);
        let mut booted = self.booting.arrivals(now);

        let committed = self.serving + self.activating.size;
        let mut short = targets.serving - committed;
        self.serving += self.draining.turn_back(&mut short) + take(&mut booted, &mut short);
        self.warm += booted;
        self.activating.enter(take(&mut self.warm, &mut short), now + delays.activate);

        let mut excess = committed - targets.serving;
        self.warm += self.activating.turn_back(&mut excess);
        self.drains += u64::from(excess.0);
        self.draining.enter(take(&mut self.serving, &mut excess), now + delays.drain);

        let running = self.census().busy() + self.warm;
        let (missing, mut surplus) = (targets.total() - running, running - targets.total());
        self.launches += u64::from(missing.0);
        self.booting.enter(missing, now + delays.boot);
        self.booting.turn_back(&mut surplus);
        take(&mut self.warm, &mut surplus);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{MONDAY, policy};
    use crate::units::span::SECOND;

    #[test]
    fn capacity_arrives_after_its_delay_and_leaves_through_a_drain() {
        let targets =
            |serving, warm| Targets { serving: Instances(serving), warm: Instances(warm), ..Targets::default() };
        let mut fleet = VirtualFleet::holding(targets(1, 2));
        let mut at = |second: u32, wanted| {
            fleet.advance(MONDAY + second * SECOND, wanted, &policy().delays);
            let census = fleet.census();
            [census.booting, census.warm, census.activating, census.serving, census.draining].map(|count| count.0)
        };
        assert_eq!(at(0, targets(5, 0)), [2, 0, 2, 1, 0]);
        assert_eq!(at(2, targets(5, 0)), [2, 0, 0, 3, 0]);
        assert_eq!(at(60, targets(5, 0)), [0, 0, 0, 5, 0]);
        assert_eq!(at(61, targets(1, 1)), [0, 0, 0, 1, 4]);
        assert_eq!(at(62, targets(2, 1)), [0, 0, 0, 2, 3]);
        assert_eq!(at(91, targets(2, 1)), [0, 1, 0, 2, 0]);
    }
}
