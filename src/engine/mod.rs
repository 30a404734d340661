//! Joins the planner and the pool: observations and the time go in, decisions with their reasons come out.

mod meter;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use meter::Tally;

use crate::calendar::Calendar;
use crate::census::Census;
use crate::history::{Bucket, Bucketer};
use crate::planner::{Budget, Delays, Learnt, Overrides, Planner, Policy, Reading, Refit, Targets};
use crate::pool::{Actions, InstanceId, Limits, Move, Observation, Pool, Step, Timings};
use crate::reason::Reason;
use crate::sim::VirtualFleet;
use crate::units::span::SECOND;
use crate::units::{Rate, Share, Time};
use meter::Meter;

/// The mean load at which instances count as saturated.
const SATURATED: Share = Share::percent(90.0);

/// All that the operator has said about one pool, apart from how to reach it.
#[derive(Clone, Debug)]
pub struct Settings {
    pub policy: Policy,
    pub limits: Limits,
    pub calendar: Arc<Calendar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Live,
    /// Decisions are played on a virtual fleet, and no step is taken.
    Shadow,
}

/// What a later controller needs and cannot observe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub overrides: Overrides,
    pub in_rotation: BTreeSet<InstanceId>,
    pub timings: Timings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub at: Time,
    pub demand: Option<Rate>,
    pub targets: Targets,
    pub fleet: Census,
    pub reasons: Vec<Reason>,
    pub moves: Vec<Move>,
    #[serde(skip)]
    pub steps: Vec<Step>,
}

pub struct Engine {
    planner: Planner,
    pool: Pool,
    /// Stands in for the pool in shadow mode.
    shadow: Option<VirtualFleet>,
    configured_delays: Delays,
    meter: Meter,
    reading: Reading,
    bucketer: Bucketer,
}

impl Engine {
    pub fn new(settings: Settings, mode: Mode, memory: Memory) -> Self {
        let configured_delays = settings.policy.delays;
        let mut planner = Planner::new(settings.policy, settings.calendar);
        planner.overrides = memory.overrides;
        Self {
            planner,
            pool: Pool::new(settings.limits, memory.timings, memory.in_rotation),
            shadow: (mode == Mode::Shadow).then(VirtualFleet::default),
            configured_delays,
            meter: Meter::default(),
            reading: Reading::default(),
            bucketer: Bucketer::default(),
        }
    }

    pub fn reconfigure(&mut self, settings: Settings) {
        // The operator knows of a change, such as a slower release, that the measurements have yet to show.
        if settings.policy.delays != self.configured_delays {
            self.pool.timings = Timings::default();
        }
        self.configured_delays = settings.policy.delays;
        self.pool.limits = settings.limits;
        self.planner.reconfigure(settings.policy, settings.calendar);
    }

    /// Forgets what it has observed and adopts the fleet afresh, for when the adapters have been replaced.
    pub fn readopt(&mut self) {
        self.pool = Pool::new(self.pool.limits.clone(), self.pool.timings.clone(), self.pool.in_rotation());
    }

    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    /// Slow work that is due. Run it off the tick, and give its result to [`Self::install`].
    pub fn refit(&mut self) -> Option<Refit> {
        self.planner.refit()
    }

    pub fn install(&mut self, learnt: Learnt) {
        self.planner.install(learnt);
    }

    pub fn set_budget(&mut self, budget: Budget) {
        self.planner.set_budget(budget);
    }

    pub fn overrides(&mut self) -> &mut Overrides {
        &mut self.planner.overrides
    }

    pub fn memory(&self) -> Memory {
        Memory {
            overrides: self.planner.overrides,
            in_rotation: self.pool.in_rotation(),
            timings: self.pool.timings.clone(),
        }
    }

    pub fn census(&self) -> Census {
        self.shadow.as_ref().map_or_else(|| self.pool.census(), VirtualFleet::census)
    }

    /// Says whether to call [`Self::decide`] before the next tick.
    pub fn observe(&mut self, now: Time, observation: Observation) -> bool {
        let news = self.pool.observe(now, observation);
        if let Some(running) = self.pool.adopt() {
            self.planner.adopt(running);
        }
        news
    }

    /// Says whether to call [`Self::decide`] before the next tick.
    pub fn count(&mut self, now: Time, tally: Tally) -> bool {
        self.meter.push(now, tally);
        let capacity = self.planner.policy().capacity * self.planner.plan().targets.serving;
        self.meter.overflow(capacity).is_some_and(|demand| self.planner.overflow(demand))
    }

    /// Plans for the second that ends at `now`, and returns the history that this completes. Follow it with
    /// [`Self::decide`].
    pub fn tick(&mut self, now: Time) -> Option<Bucket> {
        self.reading = Reading { serving: self.census().serving, zones: self.pool.zones(), ..self.meter.reading(now) };
        if let Some(replies) = &mut self.reading.replies {
            replies.saturated |= self.pool.mean_load().is_some_and(|load| load >= SATURATED);
        }
        let (measured, configured) = (&self.pool.timings, self.configured_delays);
        self.planner.set_delays(Delays {
            boot: measured.boot.measured().unwrap_or(configured.boot),
            activate: measured.activate.measured().unwrap_or(configured.activate),
            ..configured
        });
        let second = (now + SECOND / 2).floor(SECOND) - SECOND;
        self.planner.tick(second, &self.reading);
        self.bucketer.push(second, self.reading.demand.filter(|_| !self.reading.partial))
    }

    pub fn decide(&mut self, now: Time) -> Decision {
        let plan = self.planner.plan();
        let Actions { steps, moves, reasons } = match &mut self.shadow {
            Some(fleet) => {
                fleet.advance(now, plan.targets, &self.planner.policy().delays);
                Actions::default()
            }
            None => self.pool.reconcile(now, plan.targets),
        };
        let reasons = plan.reasons.iter().cloned().chain(reasons).collect();
        Decision {
            at: now,
            demand: self.reading.demand,
            targets: plan.targets,
            fleet: self.census(),
            reasons,
            moves,
            steps,
        }
    }

    /// The unfinished bucket, for a controller that is shutting down.
    pub fn finish(&mut self) -> Option<Bucket> {
        self.bucketer.finish()
    }
}
