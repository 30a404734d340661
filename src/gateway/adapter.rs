//! The gateway as the controller sees it: a balancer and a signal like any other.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

use super::backend::Backends;
use super::guard::Gate;
use super::meter::Totals;
use crate::balancer::{Balancer, NodeReport};
use crate::engine::{Admission, Tally};
use crate::pool::Member;
use crate::signal::{Differ, Signal};

pub struct Routes {
    pub address: SocketAddr,
    pub backends: Arc<Backends>,
    pub gate: Arc<Gate>,
}

#[async_trait]
impl Balancer for Routes {
    fn name(&self) -> String {
        format!("the built-in balancer on {}", self.address)
    }

    async fn sync(&mut self, members: Option<&[Member]>) -> Result<NodeReport> {
        if let Some(members) = members {
            self.backends.replace(members);
        }
        Ok(NodeReport { routes: self.backends.routes(), ..NodeReport::default() })
    }

    async fn admit(&mut self, admission: &Admission, _share: f64, until: Instant) -> Result<()> {
        self.gate.set(admission.clone(), until);
        Ok(())
    }
}

pub struct Demand {
    totals: Arc<Totals>,
    differ: Differ,
    waited: Duration,
}

impl Demand {
    pub fn new(totals: Arc<Totals>) -> Self {
        Self { totals, differ: Differ::default(), waited: Duration::ZERO }
    }
}

#[async_trait]
impl Signal for Demand {
    fn name(&self) -> String {
        "counters of the built-in balancer".into()
    }

    async fn read(&mut self) -> Result<Option<Tally>> {
        let (counters, waited) = self.totals.read();
        let waited = waited.saturating_sub(std::mem::replace(&mut self.waited, waited));
        Ok(self
            .differ
            .tally(counters)
            .map(|tally| Tally { latency: waited.checked_div(tally.completed as u32), ..tally }))
    }
}
