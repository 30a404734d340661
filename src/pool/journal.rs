//! Makes changes to instances, and keeps the steps and moves that follow from them.

use super::{Cause, Instance, Move, Phase, Serial, Step};
use crate::reason::Reason;
use crate::units::Time;

#[derive(Clone, Debug, Default)]
pub struct Actions {
    pub steps: Vec<Step>,
    pub moves: Vec<Move>,
    /// What keeps the fleet from matching its targets.
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Journal {
    pub now: Time,
    pub serial: Serial,
    pub actions: Actions,
}

impl Journal {
    pub fn note(&mut self, instance: &Instance, from: Option<Phase>, to: Option<Phase>, cause: Cause) {
        self.actions.moves.push(Move { instance: instance.id().clone(), from, to, cause });
    }

    pub fn shift(&mut self, instance: &mut Instance, phase: Phase, cause: Cause) {
        self.note(instance, Some(instance.phase), Some(phase), cause);
        (instance.phase, instance.since) = (phase, self.now);
        match phase {
            // It enters rotation only once it has gone live.
            Phase::Activating => self.switch(instance, true),
            Phase::Serving => instance.set_rotation(true),
            Phase::Parked | Phase::Booting | Phase::Warm | Phase::Draining => instance.set_rotation(false),
            Phase::Terminating => self.actions.steps.push(Step::Terminate(instance.id().clone())),
        }
    }

    pub fn switch(&mut self, instance: &mut Instance, live: bool) {
        let serial = self.serial.advance();
        (instance.live, instance.switched, instance.answered) = (live, serial, false);
        self.actions.steps.push(Step::Switch { id: instance.id().clone(), live, serial });
    }
}
