//! Delivers orders about roles at least once. Each has a task of its own, so a slow one delays no other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::task::AbortOnDropHandle;

use super::{Report, Reporter};
use crate::pool::Machine;
use crate::readiness::Prober;
use crate::roles::{Epoch, Order};
use crate::store::Recorder;
use crate::webhook::Webhook;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Recipient {
    Instances(Prober),
    Webhook(Webhook, reqwest::Client),
}

pub struct Courier {
    recipient: Recipient,
    reporter: Reporter,
    under_way: HashMap<Epoch, AbortOnDropHandle<()>>,
}

struct Errand {
    recipient: Recipient,
    order: Order,
    machine: Option<Machine>,
    pool: Arc<str>,
    recorder: Recorder,
}

impl Courier {
    pub(super) fn new(recipient: Recipient, reporter: Reporter) -> Self {
        Self { recipient, reporter, under_way: HashMap::new() }
    }

    /// Starts on each instance's oldest order, and gives up those that are no longer in the outbox.
    pub fn follow(
        &mut self,
        outbox: &[Order],
        machine: impl Fn(&Order) -> Option<Machine>,
        pool: &str,
        recorder: &Recorder,
    ) {
        let (mut before, mut addressed) = (std::mem::take(&mut self.under_way), HashSet::new());
        for order in outbox.iter().filter(|order| addressed.insert(&order.instance.id)) {
            let start = || {
                let (recipient, machine) = (self.recipient.clone(), machine(order));
                let known = machine.is_some() || matches!(recipient, Recipient::Webhook(..));
                let errand =
                    Errand { recipient, order: order.clone(), machine, pool: pool.into(), recorder: recorder.clone() };
                known.then(|| AbortOnDropHandle::new(tokio::spawn(errand.run(self.reporter.clone()))))
            };
            let task = before.remove(&order.epoch).or_else(start);
            self.under_way.extend(task.map(|task| (order.epoch, task)));
        }
    }
}

impl Errand {
    async fn run(self, reporter: Reporter) {
        let mut pause = FIRST_RETRY;
        let done = loop {
            match self.attempt().await {
                Ok(done) => break done,
                Err(error) if pause == FIRST_RETRY => {
                    tracing::warn!(pool = &*self.pool, "cannot yet deliver `{}`: {error:#}", self.order)
                }
                Err(_) => {}
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_RETRY);
        };
        if !done {
            tracing::warn!(pool = &*self.pool, "`{}` was refused", self.order);
        }
        reporter.send(Report::OrderAnswered { epoch: self.order.epoch, done }).await;
    }

    async fn attempt(&self) -> Result<bool> {
        // A controller that crashed before storing a promotion would forget it, and could make a second primary.
        let pool = self.pool.clone();
        let stored = self.recorder.with(move |store| Ok(store.state(&pool)?.engine.roles.epoch)).await?;
        anyhow::ensure!(stored >= self.order.epoch, "the store has not taken it");
        match (&self.recipient, &self.machine) {
            (Recipient::Webhook(webhook, client), _) => webhook.deliver(client, &self.pool, &self.order).await,
            (Recipient::Instances(prober), Some(machine)) => prober.order(machine, &self.order).await,
            (Recipient::Instances(_), None) => anyhow::bail!("the instance is not listed"),
        }
    }
}
