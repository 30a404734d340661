//! The surge rule: a short average of demand against a long one.

use std::time::Duration;

use super::policy::Rules;
use super::window::MovingSum;
use crate::reason::Reason;
use crate::units::{Rate, Time};

/// After the cooldown, capacity that no ebb has released is left to sizing at this pace, each second.
const FADE: f64 = 0.99;

#[derive(Clone, Debug)]
pub struct Surge {
    short: MovingSum,
    long: MovingSum,
    held: Rate,
    cooldown_until: Time,
}

impl Surge {
    pub fn new(rules: &Rules) -> Self {
        let (short, long) = (MovingSum::over(rules.short_window), MovingSum::over(rules.long_window));
        Self { short, long, held: Rate::ZERO, cooldown_until: Time::default() }
    }

    /// The rate that serving capacity must cover for the sake of a surge, present or recent.
    pub fn observe(
        &mut self,
        now: Time,
        demand: Option<Rate>,
        rules: &Rules,
        activate: Duration,
        reasons: &mut Vec<Reason>,
    ) -> Rate {
        let Some(demand) = demand else { return self.held };
        self.short.push(demand.per_second());
        self.long.push(demand.per_second());
        let (short, long) = (Rate::clamped(self.short.mean()), Rate::clamped(self.long.mean()));
        if short > long * rules.surge_ratio {
            // The two averages are centred half the difference of their lengths apart.
            let apart = (self.long.len() - self.short.len()) as f64 / 2.0;
            let slope = (short.per_second() - long.per_second()) / apart;
            let ahead = activate.as_secs_f64() + self.short.len() as f64 / 2.0;
            let heading_for = (short + Rate::clamped(slope * ahead)).max(demand);
            self.held = self.held.max(heading_for);
            self.cooldown_until = now + rules.surge_cooldown;
            reasons.push(Reason::Surge { short, long, heading_for: self.held });
        } else if now < self.cooldown_until {
            reasons.push(Reason::SurgeCooldown { until: self.cooldown_until });
        } else if self.held > Rate::ZERO && short < long * rules.ebb_ratio {
            self.held = Rate::ZERO;
            reasons.push(Reason::Ebb { short, long });
        } else {
            self.held = if self.held.per_second() > 1.0 { self.held * FADE } else { Rate::ZERO };
        }
        self.held
    }
}
