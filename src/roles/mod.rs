//! Primaries and secondaries, for pools that have them. Reads no clock.
//!
//! A group never has two acting primaries: an instance counts as one from the moment that it is told to be,
//! until it confirms its demotion or the provider confirms that it is gone.

mod custody;
mod ledger;
mod order;
mod primaries;
mod secondaries;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use custody::Custody;
pub use ledger::{Ledger, Role, Seat};
pub use order::{Claim, Epoch, Group, Kind, Order, Peer};

use crate::balance::{DeviationRules, Survey};
use crate::pool::InstanceId;
use crate::reason::Reason;
use crate::units::{Instances, Time};

const REST_AFTER_REFUSAL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct RoleRules {
    /// A fixed number, in place of one that follows N.
    pub primaries: Option<Instances>,
    pub promote_least_loaded: bool,
    /// How long an order may go unanswered before that is reported.
    pub timeout: Duration,
    /// Orders go to the instances themselves, and so end with them.
    pub through_agents: bool,
}

/// An instance that the provider lists, as far as roles go.
#[derive(Clone, Debug)]
pub struct Player {
    pub peer: Peer,
    pub stage: Stage,
    /// What it last said, if it is answering.
    pub claim: Option<Claim>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Serving,
    Warm,
    /// Out of rotation, and still answering.
    Leaving,
    /// Booting, unwell or terminating. It keeps its role, but is given none.
    Unavailable,
}

/// What one second's decisions have to go on.
pub struct Round<'a> {
    pub now: Time,
    pub rules: &'a RoleRules,
    pub deviation: &'a DeviationRules,
    pub survey: &'a Survey,
    pub players: &'a BTreeMap<InstanceId, Player>,
    /// Instances that the provider does not list are serving, and one of them may be a primary.
    pub strangers: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Roles {
    ledger: Ledger,
    /// Since when each group has had no primary.
    vacant_since: BTreeMap<Group, Time>,
    cooldown_until: Time,
    started: Option<Time>,
}

impl Roles {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, ..Self::default() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn answered(&mut self, now: Time, epoch: Epoch, done: bool) {
        self.ledger.settle(epoch, done, now + REST_AFTER_REFUSAL);
    }

    /// Call it once a second, with every instance that the provider lists.
    pub fn tick(&mut self, round: &Round<'_>, reasons: &mut Vec<Reason>) {
        self.started.get_or_insert(round.now);
        self.cooldown_until = self.cooldown_until.min(round.now + round.deviation.cooldown);
        self.ledger.seats.retain(|id, _| round.players.contains_key(id));
        self.ledger
            .outbox
            .retain(|order| !round.rules.through_agents || round.players.contains_key(&order.instance.id));
        self.ledger.retiring.retain(|group| self.ledger.seats.values().any(|seat| seat.group == *group));
        self.believe_claims(round);
        self.depose(round, reasons);
        self.fill_vacancies(round, reasons);
        self.match_count(round, reasons);
        self.attach_strays(round, reasons);
        self.even_out(round, reasons);
        let overdue = self.ledger.outbox.iter().find(|order| round.now.since(order.time) > round.rules.timeout);
        reasons.extend(overdue.map(|order| Reason::RoleUnanswered { order: Box::new(order.clone()) }));
    }

    /// A primary that the ledger does not know of, as after the loss of the store, is one all the same.
    fn believe_claims(&mut self, round: &Round<'_>) {
        for (id, claim) in round.players.iter().filter_map(|(id, player)| Some((id, player.claim?))) {
            self.ledger.epoch = self.ledger.epoch.max(claim.epoch);
            let news = self.ledger.seats.get(id).is_none_or(|seat| claim.epoch > seat.epoch);
            if let Some(group) = claim.primary_of.filter(|_| news) {
                self.ledger.seats.insert(id.clone(), Seat::new(group, Role::Primary, claim.epoch));
            }
        }
    }

    /// Whether it can be given an order now: it is not locked by an earlier one.
    fn is_free(&self, id: &InstanceId, now: Time) -> bool {
        self.ledger.pending(id).is_none() && self.ledger.seats.get(id).is_none_or(|seat| now >= seat.resting_until)
    }

    fn issue(&mut self, round: &Round<'_>, draft: Draft<'_>, reasons: &mut Vec<Reason>) {
        let Some(player) = round.players.get(draft.instance) else { return };
        let epoch = self.ledger.next_epoch(round.now);
        let load = round.survey.evidence(draft.instance).map(|evidence| (evidence.mean, evidence.deviation));
        let (mean, deviation) = draft.imbalance.or(load).unzip();
        let order = Order {
            key: format!("{}-{}", draft.instance, epoch.0).into(),
            epoch,
            time: round.now,
            kind: draft.kind,
            group: draft.group.unwrap_or(Group(epoch.0)),
            instance: player.peer.clone(),
            primary: draft.primary.and_then(|id| Some(round.players.get(id)?.peer.clone())),
            mean,
            deviation,
        };
        reasons.push(Reason::RoleOrdered { order: Box::new(order.clone()), n: round.n(), tier: round.survey.tier });
        self.ledger.enter(order);
    }
}

struct Draft<'a> {
    kind: Kind,
    instance: &'a InstanceId,
    /// None founds a new group.
    group: Option<Group>,
    primary: Option<&'a InstanceId>,
    imbalance: Option<(f64, f64)>,
}

impl<'a> Draft<'a> {
    fn new(kind: Kind, instance: &'a InstanceId, group: Option<Group>) -> Self {
        Self { kind, instance, group, primary: None, imbalance: None }
    }
}

impl Round<'_> {
    /// Serving instances with fresh reports.
    fn n(&self) -> Instances {
        self.survey.n
    }

    fn stage(&self, id: &InstanceId) -> Stage {
        self.players.get(id).map_or(Stage::Unavailable, |player| player.stage)
    }

    fn deviation_of(&self, id: &InstanceId) -> f64 {
        self.survey.evidence(id).map_or(0.0, |evidence| evidence.deviation)
    }
}
