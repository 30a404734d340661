//! One virtual instance, with its agent.

use crate::pool::{Condition, Machine, Probe, Serial, Vitals};
use crate::roles::{Claim, Kind, Order};
use crate::units::{Time, Weight};

pub struct Host {
    pub machine: Machine,
    pub ready_at: Time,
    pub live: bool,
    /// Overrides what it reports. While it is unreachable it runs on, but hears nothing.
    pub condition: Option<Condition>,
    /// It will not go live.
    pub refuses: bool,
    pub connections: u64,
    pub on_node: [bool; 2],
    pub weight: Weight,
    /// Multiplies its weight, for a rule other than the engine's to steer by.
    pub bias: f64,
    /// How much more load the same traffic gives it than a typical instance.
    pub slowness: f64,
    /// Its true load in the last second, which may exceed 100.
    pub load: f64,
    /// What it reports of that.
    pub reported: Option<f64>,
    /// Its reporter is stuck on its last value.
    pub frozen: bool,
    pub claim: Claim,
    pub(super) routed_at: Option<Time>,
    pub(super) switched: Serial,
}

impl Host {
    pub(super) fn new(machine: Machine, ready_at: Time, slowness: f64) -> Self {
        Self {
            machine,
            ready_at,
            live: false,
            condition: None,
            refuses: false,
            connections: 0,
            on_node: [false; 2],
            weight: Weight::FULL,
            bias: 1.0,
            slowness,
            load: 0.0,
            reported: None,
            frozen: false,
            claim: Claim::default(),
            routed_at: None,
            switched: Serial::default(),
        }
    }

    /// Its part of the traffic, against the sum of all.
    pub(super) fn pull(&self) -> f64 {
        if self.on_node.contains(&true) { self.weight.fraction() * self.bias } else { 0.0 }
    }

    pub(super) fn probe(&self, now: Time, cut_off: bool) -> Probe {
        let condition = self.condition.unwrap_or(match self.live {
            _ if cut_off => Condition::Unreachable,
            _ if now < self.ready_at => Condition::Starting,
            true => Condition::Live,
            false => Condition::Warm,
        });
        let load = self.reported.filter(|_| condition != Condition::Unreachable);
        Probe { condition, vitals: Vitals { load, ..Vitals::default() }, claim: self.claim, after: self.switched }
    }

    pub(super) fn carry_out(&mut self, order: &Order) {
        if order.epoch > self.claim.epoch {
            self.claim.epoch = order.epoch;
            self.claim.primary_of = (order.kind == Kind::Promote).then_some(order.group);
        }
    }
}
