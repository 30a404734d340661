//! Which primary each secondary follows.

use super::{Draft, Group, Kind, Role, Roles, Round, Stage};
use crate::pool::InstanceId;
use crate::reason::Reason;

/// A primary, its group and the number of its secondaries.
type Head = (InstanceId, Group, usize);

impl Roles {
    pub(super) fn secondaries_of(&self, group: Group) -> impl Iterator<Item = &InstanceId> {
        self.ledger
            .seats
            .iter()
            .filter(move |(_, seat)| seat.group == group && seat.role == Role::Secondary)
            .map(|(id, _)| id)
    }

    fn heads(&self, round: &Round<'_>) -> Vec<Head> {
        self.acting(round).into_iter().map(|(id, group)| (id, group, self.secondaries_of(group).count())).collect()
    }

    /// Gives a primary to every instance that has none, or whose own has changed. Warm ones get one too, so
    /// that they have caught up by the time they serve.
    pub(super) fn attach_strays(&mut self, round: &Round<'_>, reasons: &mut Vec<Reason>) {
        let mut heads = self.heads(round);
        for (id, player) in round.players {
            let seat = self.ledger.seats.get(id);
            let staying = matches!(player.stage, Stage::Serving | Stage::Warm) && player.claim.is_some();
            if !staying || seat.is_some_and(|seat| seat.may_act_as_primary()) || !self.is_free(id, round.now) {
                continue;
            }
            let head = match seat.filter(|seat| !self.ledger.retiring.contains(&seat.group)) {
                Some(seat) => heads
                    .iter()
                    .find(|(primary, group, _)| *group == seat.group && seat.follows.as_ref() != Some(primary)),
                None => heads.iter_mut().min_by_key(|head| head.2).map(|head| {
                    head.2 += 1;
                    &*head
                }),
            };
            if let Some((primary, group, _)) = head {
                self.issue(
                    round,
                    Draft { primary: Some(primary), ..Draft::new(Kind::Transfer, id, Some(*group)) },
                    reasons,
                );
            }
        }
    }

    /// Moves the fewest secondaries that bring every primary's share within the threshold.
    pub(super) fn even_out(&mut self, round: &Round<'_>, reasons: &mut Vec<Reason>) {
        let Some(threshold) = round.deviation.threshold(round.survey.tier).filter(|_| round.now >= self.cooldown_until)
        else {
            return;
        };
        let mut heads = self.heads(round);
        let mean = heads.iter().map(|head| head.2).sum::<usize>() as f64 / heads.len() as f64;
        for _ in 0..round.survey.tier.step(round.n()).0 {
            heads.sort_by_key(|head| head.2);
            let [fewest, .., most] = &mut heads[..] else { return };
            let deviation = (most.2 as f64 - mean) / mean;
            // A primary with none could not be replaced, however even the others are.
            if most.2 < fewest.2 + 2 || deviation <= threshold && fewest.2 > 0 {
                return;
            }
            let movable = |id: &&InstanceId| {
                matches!(round.stage(id), Stage::Serving | Stage::Warm) && self.is_free(id, round.now)
            };
            // A warm one has no requests to disturb.
            let Some(id) =
                self.secondaries_of(most.1).filter(movable).min_by_key(|id| round.stage(id) == Stage::Serving).cloned()
            else {
                return;
            };
            let draft = Draft {
                primary: Some(&fewest.0),
                imbalance: Some((mean, deviation)),
                ..Draft::new(Kind::Transfer, &id, Some(fewest.1))
            };
            self.issue(round, draft, reasons);
            (most.2, fewest.2) = (most.2 - 1, fewest.2 + 1);
            self.cooldown_until = round.now + round.deviation.cooldown;
        }
    }
}
