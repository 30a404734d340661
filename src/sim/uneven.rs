//! Replays a trace through the whole engine, on single instances that differ and fail.

use std::time::Duration;

use serde::Serialize;

use super::Trace;
use super::world::{Unevenness, World};
use crate::engine::Settings;
use crate::units::Share;
use crate::units::span::{DAY, HOUR, SECOND};

#[derive(Clone, Debug, Default, Serialize)]
pub struct UnevenOutcome {
    pub offered: f64,
    /// Requests beyond the true capacity of the instance that they were sent to.
    pub unserved: f64,
    pub served_percent: Share,
    pub hours_paid: f64,
    /// The standard deviation of the serving instances' loads over their mean, averaged over time.
    pub spread: f64,
    /// Weights changed, and instances given up for staying hot.
    pub changes: u64,
    pub launches: u32,
    pub deaths: u32,
}

pub fn replay_uneven(trace: &Trace, settings: Settings, unevenness: Unevenness, deaths_a_day: f64) -> UnevenOutcome {
    let (warm_cost, boot) = (settings.policy.warm_cost, settings.policy.delays.boot);
    // The service was running before its trace began.
    let lead = Duration::from_secs(boot.as_secs() + 10);
    let mut world = World::new(settings, trace.period().start - lead, SECOND);
    world.unevenness = Some(unevenness);
    world.demand = trace.seconds().find_map(|(_, demand)| demand).unwrap_or_default().per_second();
    world.run(lead.as_secs() as u32).unserved = 0.0;

    let (mut outcome, mut spreads) = (UnevenOutcome::default(), 0);
    for (_, demand) in trace.seconds() {
        (world.demand, world.faults.signal_silent) = (demand.unwrap_or_default().per_second(), demand.is_none());
        if world.random.f64() < deaths_a_day / DAY.as_secs_f64() {
            world.kill_one();
            outcome.deaths += 1;
        }
        world.step();
        (world.moves, world.terminated) = Default::default();
        let fleet = world.last.fleet;
        outcome.offered += world.demand;
        outcome.hours_paid += (f64::from(fleet.busy().0) + f64::from(fleet.warm.0) * warm_cost) / HOUR.as_secs_f64();
        if let Some(spread) = world.spread() {
            (outcome.spread, spreads) = (outcome.spread + spread, spreads + 1);
        }
    }
    UnevenOutcome {
        unserved: world.unserved,
        served_percent: Share::of(world.unserved, outcome.offered).rest(),
        spread: outcome.spread / f64::from(spreads.max(1)),
        changes: world.engine.balance().changes,
        launches: world.launched,
        ..outcome
    }
}
