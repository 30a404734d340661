//! The overload guard's decision: how many requests the balancer admits. The balancer does the admitting.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::units::Rate;
use crate::units::span::{self, SECOND};

/// Until overload is seen, which takes a tally or two, this much more is admitted. It stops a flood from
/// burying the instances in that moment, and no burst within a second's capacity reaches it.
const LOOSE: f64 = 3.0;
const SIGMAS: f64 = 3.0;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GuardRules {
    /// The most requests that wait for capacity that is on its way.
    pub queue: u32,
    /// The longest that one waits.
    #[serde(with = "span")]
    pub deadline: Duration,
    /// Paths that start with one of these are shed first.
    pub optional: Arc<[String]>,
    pub breaker: bool,
}

impl Default for GuardRules {
    fn default() -> Self {
        Self { queue: 1000, deadline: SECOND, optional: Arc::default(), breaker: true }
    }
}

/// Valid for [`Admission::VALID_FOR`], so that a dead controller limits nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub rate: Rate,
    /// Demand exceeds all serving capacity, and `rate` is that capacity.
    pub overloaded: bool,
    /// None may wait unless capacity is due within their deadline.
    pub queue: u32,
    pub deadline: Duration,
    pub optional: Arc<[String]>,
    /// The operator has switched the optional routes off.
    pub optional_off: bool,
}

impl Admission {
    pub const VALID_FOR: Duration = Duration::from_secs(5);
}

#[derive(Clone, Debug, Default)]
pub(super) struct Guard {
    overloaded: bool,
}

impl Guard {
    /// Takes the demand of the last whole second, and says whether overload has begun or ended.
    pub fn observe(&mut self, demand: Option<Rate>, capacity: Rate) -> bool {
        let was = self.overloaded;
        // It begins only beyond what chance explains, and lasts while demand is above capacity at all.
        let edge = if was { capacity } else { capacity + Rate::clamped(SIGMAS * capacity.per_second().sqrt()) };
        self.overloaded = demand.is_some_and(|demand| demand > edge);
        was != self.overloaded
    }

    pub fn admission(&self, rules: &GuardRules, capacity: Rate, capacity_due: bool, optional_off: bool) -> Admission {
        Admission {
            rate: if self.overloaded { capacity } else { capacity * LOOSE },
            overloaded: self.overloaded,
            queue: if capacity_due { rules.queue } else { 0 },
            deadline: rules.deadline,
            optional: rules.optional.clone(),
            optional_off,
        }
    }
}
