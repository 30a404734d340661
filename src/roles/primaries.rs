//! How many primaries there are, and who they are.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Draft, Group, Kind, Player, Role, Roles, Round, Stage};
use crate::pool::InstanceId;
use crate::reason::Reason;
use crate::units::Instances;

/// For every instance's position to be measured again and reported, after a primary's last write.
const SETTLE: Duration = Duration::from_secs(3);

pub(super) fn wanted_for(n: Instances) -> Instances {
    Instances(match n.0 {
        0..10 => 1,
        10..50 => (n.0 / 10).max(2),
        _ => (n.0 / 20).max(5),
    })
}

impl Roles {
    /// A primary steps down when it leaves rotation, when its promotion failed, or when its group has two.
    pub(super) fn depose(&mut self, round: &Round<'_>, reasons: &mut Vec<Reason>) {
        let outranked = |group, epoch| {
            self.ledger
                .heads()
                .any(|(_, other)| other.group == group && other.epoch > epoch && other.role == Role::Primary)
        };
        let going = self.ledger.heads().filter(|(id, seat)| {
            let left = round.stage(id) == Stage::Leaving;
            // With no order pending, one that is still on its way in or out has refused its last.
            let refused = seat.role != Role::Primary;
            (left || refused || outranked(seat.group, seat.epoch)) && self.is_free(id, round.now)
        });
        for (id, group) in going.map(|(id, seat)| (id.clone(), seat.group)).collect::<Vec<_>>() {
            self.issue(round, Draft::new(Kind::Demote, &id, Some(group)), reasons);
        }
    }

    /// No cooldown or step limit applies. Only a group's own secondaries have its data.
    pub(super) fn fill_vacancies(&mut self, round: &Round<'_>, reasons: &mut Vec<Reason>) {
        let headed: BTreeSet<Group> = self.ledger.heads().map(|(_, seat)| seat.group).collect();
        let vacant: BTreeSet<Group> = self.groups().into_iter().filter(|group| !headed.contains(group)).collect();
        self.vacant_since.retain(|group, _| vacant.contains(group));
        for group in vacant {
            let since = *self.vacant_since.entry(group).or_insert(round.now);
            let members = self.ledger.seats.iter().filter(|(_, seat)| seat.group == group);
            let candidates = self.eligible(round, members.map(|(id, _)| id));
            let position = |player: &Player| player.claim.and_then(|claim| claim.position);
            let furthest = candidates.iter().filter_map(|player| position(player)).max();
            if furthest.is_some() && round.now.since(since) < SETTLE {
                continue;
            }
            match choose(round, candidates.into_iter().filter(|player| position(player) == furthest)) {
                Some(id) => self.issue(round, Draft::new(Kind::Promote, id, Some(group)), reasons),
                None => reasons.push(Reason::NoneEligible),
            }
        }
    }

    pub(super) fn match_count(&mut self, round: &Round<'_>, reasons: &mut Vec<Reason>) {
        let (have, n) = (Instances::counted(self.groups().len()), round.n());
        let wanted = round.rules.primaries.unwrap_or(wanted_for(n));
        // One is given up only when N is clearly below the edge, counting those whose reports have stalled.
        let serving =
            Instances::counted(round.players.values().filter(|player| player.stage == Stage::Serving).count());
        let allowed = round.rules.primaries.unwrap_or(wanted_for(serving.times(1.1)));
        if have.any() && round.now < self.cooldown_until || (wanted..=allowed.max(wanted)).contains(&have) {
            return;
        }
        let step = round.survey.tier.step(n);
        let changed = if have < wanted {
            self.found((wanted - have).min(step), round, reasons)
        } else {
            self.retire((have - allowed).min(step), round, reasons)
        };
        if changed {
            self.cooldown_until = round.now + round.deviation.cooldown;
        }
    }

    fn found(&mut self, count: Instances, round: &Round<'_>, reasons: &mut Vec<Reason>) -> bool {
        // An instance that has not answered this controller may be a primary that it knows nothing of.
        let unheard =
            round.players.iter().any(|(id, player)| player.claim.is_none() && !self.ledger.seats.contains_key(id));
        if unheard
            && self.groups().is_empty()
            && self.started.is_some_and(|started| round.now.since(started) < round.rules.timeout)
        {
            return false;
        }
        if round.strangers || !round.players.values().any(|player| player.stage == Stage::Serving) {
            return false;
        }
        let before = self.ledger.epoch;
        for _ in 0..count.0 {
            // A group's last secondary is left to it, as nothing else could replace its primary.
            let spare = |id: &&InstanceId| {
                self.ledger.seats.get(*id).is_none_or(|seat| {
                    self.ledger.retiring.contains(&seat.group) || self.secondaries_of(seat.group).count() > 1
                })
            };
            let candidates = self.eligible(round, round.players.keys().filter(spare));
            match choose(round, candidates.into_iter().filter(|player| player.stage == Stage::Serving)) {
                Some(id) => self.issue(round, Draft::new(Kind::Promote, id, None), reasons),
                None => {
                    reasons.push(Reason::NoneEligible);
                    break;
                }
            }
        }
        self.ledger.epoch > before
    }

    fn retire(&mut self, count: Instances, round: &Round<'_>, reasons: &mut Vec<Reason>) -> bool {
        let mut acting = self.acting(round);
        acting.sort_by(|a, b| round.deviation_of(&a.0).total_cmp(&round.deviation_of(&b.0)));
        acting.truncate(count.count().min(acting.len().saturating_sub(1)));
        for (id, group) in &acting {
            self.ledger.retiring.push(*group);
            self.issue(round, Draft::new(Kind::Demote, id, Some(*group)), reasons);
        }
        !acting.is_empty()
    }

    pub(super) fn groups(&self) -> BTreeSet<Group> {
        self.ledger
            .seats
            .values()
            .map(|seat| seat.group)
            .filter(|group| !self.ledger.retiring.contains(group))
            .collect()
    }

    /// Confirmed primaries that are in good standing.
    pub(super) fn acting(&self, round: &Round<'_>) -> Vec<(InstanceId, Group)> {
        let acting =
            self.ledger.heads().filter(|(id, seat)| seat.role == Role::Primary && round.stage(id) == Stage::Serving);
        acting.map(|(id, seat)| (id.clone(), seat.group)).collect()
    }

    fn eligible<'a, 'b>(&self, round: &Round<'a>, ids: impl Iterator<Item = &'b InstanceId>) -> Vec<&'a Player> {
        let fit = |player: &&Player| {
            let id = &player.peer.id;
            let seated = self.ledger.seats.get(id).is_none_or(|seat| !seat.may_act_as_primary());
            let willing = player.claim.is_some_and(|claim| claim.eligible != Some(false));
            matches!(player.stage, Stage::Serving | Stage::Warm) && seated && willing && self.is_free(id, round.now)
        };
        let botched = |player: &&Player| self.ledger.seats.get(&player.peer.id).is_some_and(|seat| seat.botched);
        let (last_resort, preferred): (Vec<_>, Vec<_>) =
            ids.filter_map(|id| round.players.get(id)).filter(fit).partition(botched);
        if preferred.is_empty() { last_resort } else { preferred }
    }
}

/// A serving one if there is any. A warm one that is promoted is then brought into rotation.
fn choose<'a>(round: &Round<'_>, candidates: impl Iterator<Item = &'a Player>) -> Option<&'a InstanceId> {
    let sign = if round.rules.promote_least_loaded { -1.0 } else { 1.0 };
    let merit = |player: &Player| (player.stage == Stage::Serving, sign * round.deviation_of(&player.peer.id));
    candidates
        .max_by(|a, b| merit(a).partial_cmp(&merit(b)).unwrap_or(std::cmp::Ordering::Equal))
        .map(|player| &player.peer.id)
}
