//! Carries out the controller's orders about roles with the operator's commands. It changes no role by itself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Agent;
use crate::roles::{Claim, Kind, Order};

const ELIGIBLE_EVERY: Duration = Duration::from_secs(1);
const ELIGIBLE_WITHIN: Duration = Duration::from_secs(2);
/// Less than the controller waits for an answer.
const ORDER_WITHIN: Duration = Duration::from_secs(20);

impl Agent {
    /// Says whether the order has been carried out, now or before.
    pub(super) async fn take_order(self: Arc<Self>, order: Order) -> bool {
        let _one_at_a_time = self.ordering.lock().await;
        let before = self.state().to_save();
        if order.epoch < before.role.epoch || order.epoch == before.role.epoch && before.order_done {
            return order.epoch == before.role.epoch;
        }
        // A command that fails may have got half-way, so the claim to be primary comes before it and ends after.
        let primary_of = (order.kind == Kind::Promote).then_some(order.group);
        let during =
            Claim { primary_of: primary_of.or(before.role.primary_of), epoch: order.epoch, ..Claim::default() };
        self.update(|state| {
            state.set_role(during, false);
            state.eligibility = state.eligibility.map(|_| (false, None));
        });
        match self.run_role_command(&order).await {
            Ok(()) => tracing::info!("carried out `{order}`"),
            Err(error) => {
                tracing::error!("cannot carry out `{order}`: {error:#}");
                return false;
            }
        }
        self.update(|state| state.set_role(Claim { primary_of, ..during }, true));
        true
    }

    async fn run_role_command(&self, order: &Order) -> Result<()> {
        let primary = order.primary.as_ref().map(|primary| primary.address);
        let variables = [
            ("WARMFRONT_ORDER", order.kind.to_string()),
            ("WARMFRONT_KEY", order.key.to_string()),
            ("WARMFRONT_EPOCH", order.epoch.0.to_string()),
            ("WARMFRONT_GROUP", order.group.0.to_string()),
            ("WARMFRONT_PRIMARY_HOST", primary.map(|address| address.ip().to_string()).unwrap_or_default()),
            ("WARMFRONT_PRIMARY_PORT", primary.map(|address| address.port().to_string()).unwrap_or_default()),
        ];
        let command = self.options.role_command.as_ref().context("the agent has no --role-command")?;
        command.run(&variables, ORDER_WITHIN).await.map(drop)
    }

    pub(super) async fn watch_eligibility(self: Arc<Self>) {
        let Some(command) = &self.options.eligible_command else { return };
        self.state().eligibility = Some((false, None));
        loop {
            // Not during an order, or it would describe the time before as the time after.
            let between_orders = self.ordering.lock().await;
            let printed = command.run(&[], ELIGIBLE_WITHIN).await;
            self.state().eligibility = Some((printed.is_ok(), printed.ok().and_then(|text| text.trim().parse().ok())));
            drop(between_orders);
            tokio::time::sleep(ELIGIBLE_EVERY).await;
        }
    }
}
