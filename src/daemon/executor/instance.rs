//! Probes and flips one instance, one call at a time, so that its answers arrive in order.

use std::time::Duration;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::Reporter;
use crate::pool::{Condition, Machine, Observation, Probe, Serial, Vitals};
use crate::readiness::Prober;
use crate::roles::Claim;

const PROBE_EVERY: Duration = Duration::from_millis(500);
/// Until it is first up, when each moment may be lost requests.
const PROBE_EVERY_WHILE_BOOTING: Duration = Duration::from_millis(100);

pub struct Attendant {
    pub machine: Machine,
    switch: watch::Sender<(bool, Serial)>,
    detail: watch::Receiver<Option<String>>,
    _task: AbortOnDropHandle<()>,
}

impl Attendant {
    pub(super) fn start(machine: Machine, prober: Prober, reporter: Reporter) -> Self {
        let ((switch, switches), (details, detail)) = (watch::channel(Default::default()), watch::channel(None));
        let task = tokio::spawn(attend(machine.clone(), prober, switches, details, reporter));
        Self { machine, switch, detail, _task: AbortOnDropHandle::new(task) }
    }

    pub fn switch(&self, live: bool, serial: Serial) {
        self.switch.send_replace((live, serial));
    }

    pub fn detail(&self) -> Option<String> {
        self.detail.borrow().clone()
    }
}

async fn attend(
    machine: Machine,
    prober: Prober,
    mut switches: watch::Receiver<(bool, Serial)>,
    details: watch::Sender<Option<String>>,
    reporter: Reporter,
) {
    let (mut after, mut has_been_up) = (Serial::default(), false);
    loop {
        let (live, serial) = *switches.borrow_and_update();
        let outcome = if serial > after {
            prober.probe(&machine, Some(live)).await
        } else {
            // A flip does not wait behind a probe that hangs.
            tokio::select! {
                outcome = prober.probe(&machine, None) => outcome,
                Ok(()) = switches.changed() => continue,
            }
        };
        after = serial;
        let (condition, vitals, claim, detail) = match outcome {
            Ok(status) => (status.state, status.vitals, status.role, status.detail),
            Err(error) => (Condition::Unreachable, Vitals::default(), Claim::default(), Some(format!("{error:#}"))),
        };
        details.send_replace(detail.map(|text| text.chars().filter(|c| !c.is_control()).take(200).collect()));
        reporter
            .observe(Observation::Probed { id: machine.id.clone(), probe: Probe { condition, vitals, claim, after } })
            .await;
        has_been_up |= !matches!(condition, Condition::Starting | Condition::Unreachable);
        let pause = if has_been_up { PROBE_EVERY } else { PROBE_EVERY_WHILE_BOOTING };
        if let Ok(Err(_closed)) = tokio::time::timeout(pause, switches.changed()).await {
            return;
        }
    }
}
