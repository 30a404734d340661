//! Sizes the pool from recent demand.

use super::window::MovingPeak;
use super::{Need, Policy};
use crate::reason::Reason;
use crate::units::Rate;
use crate::units::span::MINUTE;

/// Room above the last minute's peak, for what arrives while a warm instance activates.
const HEADROOM: f64 = 1.15;
/// Room above the last quarter of an hour's peak, for what arrives while a new instance boots.
const RESERVE: f64 = 1.5;

#[derive(Clone, Debug)]
pub struct Sizer {
    recent: MovingPeak,
    longer: MovingPeak,
}

impl Sizer {
    pub fn new(policy: &Policy) -> Self {
        Self { recent: MovingPeak::over(policy.rules.long_window), longer: MovingPeak::over(15 * MINUTE) }
    }

    pub fn observe(&mut self, demand: Option<Rate>, policy: &Policy, reasons: &mut Vec<Reason>) -> Need {
        if let Some(demand) = demand {
            self.recent.push(demand.per_second());
            self.longer.push(demand.per_second());
        }
        let soon = Rate::clamped(self.recent.peak() * HEADROOM);
        let later = Rate::clamped(self.longer.peak() * RESERVE);
        let need = Need::new(soon.instances(policy.capacity), later.instances(policy.capacity));
        reasons.push(Reason::Demand { expected: soon, serving: need.serving });
        reasons.push(Reason::Reserve { expected: later, total: need.total });
        need
    }
}
