//! The surge rule: a short average of demand against a long one.

use super::policy::{Policy, Rules};
use super::window::MovingSum;
use crate::reason::Reason;
use crate::units::{Rate, Time};

#[derive(Clone, Debug)]
pub struct Surge {
    short: MovingSum,
    long: MovingSum,
    held: Rate,
    /// The highest short average of the surge being held for.
    crest: Rate,
    cooldown_until: Time,
}

impl Surge {
    pub fn new(rules: &Rules) -> Self {
        let (short, long) = (MovingSum::over(rules.short_window), MovingSum::over(rules.long_window));
        Self { short, long, held: Rate::ZERO, crest: Rate::ZERO, cooldown_until: Time::default() }
    }

    /// The rate that serving capacity must cover for the sake of a surge, present or recent.
    /// A rise that stays within what sizing had `foreseen` is no surge: the pool was ready for it.
    pub fn observe(
        &mut self,
        now: Time,
        demand: Option<Rate>,
        foreseen: Rate,
        policy: &Policy,
        reasons: &mut Vec<Reason>,
    ) -> Rate {
        let rules = &policy.rules;
        let Some(demand) = demand else { return self.held };
        self.short.push(demand.per_second());
        self.long.push(demand.per_second());
        // The clock may have stepped back.
        self.cooldown_until = self.cooldown_until.min(now + rules.surge_cooldown);
        let (short, long) = (Rate::clamped(self.short.mean()), Rate::clamped(self.long.mean()));
        if short > long * rules.surge_ratio && short > foreseen {
            // The two averages are centred half the difference of their lengths apart.
            let apart = (self.long.len() - self.short.len()) as f64 / 2.0;
            let slope = (short.per_second() - long.per_second()) / apart;
            let ahead = policy.delays.activate.as_secs_f64() + self.short.len() as f64 / 2.0;
            let heading_for = (short + Rate::clamped(slope * ahead)).max(demand);
            (self.held, self.crest) = (self.held.max(heading_for), self.crest.max(short));
            self.cooldown_until = now + rules.surge_cooldown;
            reasons.push(Reason::Surge { short, long, heading_for: self.held });
        } else if now < self.cooldown_until {
            reasons.push(Reason::SurgeCooldown { until: self.cooldown_until });
        } else if self.held > Rate::ZERO && short < long.max(self.crest) * rules.ebb_ratio {
            // Against the crest too, since demand that fell during the cooldown has left the long average by now.
            reasons.push(Reason::Ebb { short, long: long.max(self.crest) });
            (self.held, self.crest) = (Rate::ZERO, Rate::ZERO);
        } else {
            // Demand has stayed, so the surge's capacity passes to sizing over about one long window.
            self.held = self.held * (1.0 - 1.0 / self.long.len() as f64);
            if self.held < short * rules.ebb_ratio {
                (self.held, self.crest) = (Rate::ZERO, Rate::ZERO);
            }
        }
        self.held
    }
}
