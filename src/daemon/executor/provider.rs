//! Calls the provider one call at a time, and lists after every change, so that a list never predates a launch.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::Reporter;
use crate::pool::{CallError, InstanceId, Observation, Serial};
use crate::provider::Provider;
use crate::units::Instances;

const LIST_EVERY: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(20);

pub enum Order {
    Launch { token: Serial, count: Instances },
    Terminate(InstanceId),
}

pub async fn run(mut provider: Box<dyn Provider>, mut orders: UnboundedReceiver<Order>, reporter: Reporter) {
    let mut part = reporter.part("the provider".into());
    let mut batch = Vec::new();
    loop {
        if let Some(inventory) = part.call(TIMEOUT, provider.list()).await {
            reporter.observe(Observation::Inventory(inventory)).await;
        }
        if timeout(LIST_EVERY, orders.recv_many(&mut batch, usize::MAX)).await == Ok(0) {
            return;
        }
        for order in batch.drain(..) {
            match order {
                Order::Launch { token, count } => {
                    let outcome = attempt(provider.launch(count)).await;
                    reporter.observe(Observation::LaunchEnded { token, outcome }).await;
                }
                Order::Terminate(id) => {
                    if let Err(CallError::Refused(cause)) = attempt(provider.terminate(&id)).await {
                        reporter.observe(Observation::TerminationRefused { id, cause }).await;
                    }
                }
            }
        }
    }
}

async fn attempt(call: impl Future<Output = anyhow::Result<()>>) -> Result<(), CallError> {
    let outcome = timeout(TIMEOUT, call).await.map_err(|_| CallError::OutcomeUnknown)?;
    outcome.map_err(|error| CallError::Refused(format!("{error:#}")))
}
