//! What roles mean for the pool: who holds data that must not be lost, and who has none to serve yet.

use super::{Player, Role, Roles, Round, Stage};
use crate::pool::InstanceId;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Custody {
    /// It may be acting as a primary, so scale-in passes it over.
    pub primary: bool,
    /// Its group may need its data, so it is neither retired nor terminated, however unwell it looks.
    pub indispensable: bool,
    /// It has yet to catch up with a primary, so it stays out of rotation.
    pub behind: bool,
}

impl Roles {
    pub fn custody(&self, round: &Round<'_>, id: &InstanceId) -> Custody {
        let player = round.players.get(id);
        let Some(seat) = self.ledger.seats.get(id) else {
            // The first instances have nothing to catch up with, and one of them must serve to be promoted.
            let has_data = !self.groups().is_empty() || round.strangers;
            return Custody { behind: has_data && round.rules.through_agents, ..Custody::default() };
        };
        let primary = seat.may_act_as_primary();
        let holds_data = !seat.founding && !self.ledger.retiring.contains(&seat.group);
        let covered = match primary {
            true => self
                .secondaries_of(seat.group)
                .filter_map(|id| round.players.get(id))
                .any(|it| self.is_caught_up(it, round) && it.stage != Stage::Leaving && it.stage != Stage::Unavailable),
            false => self.ledger.heads().any(|(head, it)| {
                it.group == seat.group && it.role == Role::Primary && round.stage(head) == Stage::Serving
            }),
        };
        Custody {
            primary,
            indispensable: holds_data && !covered,
            behind: !primary && !player.is_some_and(|it| self.is_caught_up(it, round)),
        }
    }

    /// A webhook's answer is not waited for, since one that is down must delay nothing else.
    fn is_caught_up(&self, player: &Player, round: &Round<'_>) -> bool {
        let Some((claim, seat)) = player.claim.zip(self.ledger.seats.get(&player.peer.id)) else { return false };
        // What it said before its latest order is about the time before.
        let heard = claim.eligible.is_none() || claim.epoch >= seat.epoch;
        claim.eligible != Some(false)
            && (!round.rules.through_agents || heard && self.ledger.pending(&player.peer.id).is_none())
    }
}
