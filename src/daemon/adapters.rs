//! Builds a pool's adapters from its config.

use std::path::Path;

use anyhow::{Context, Result};

use crate::balancer::Balancer;
use crate::config::{BalancerConfig, SignalConfig, Wiring};
use crate::engine::Mode;
use crate::gateway::Gateway;
use crate::provider::Provider;
use crate::readiness::Prober;
use crate::signal::haproxy::BackendCounters;
use crate::signal::{Signal, statsd};

pub struct Adapters {
    pub signals: Vec<Box<dyn Signal>>,
    /// None in shadow mode, which is thereby unable to change anything.
    pub controls: Option<Controls>,
}

pub struct Controls {
    pub provider: Box<dyn Provider>,
    pub balancers: Vec<Box<dyn Balancer>>,
    pub prober: Prober,
}

impl Adapters {
    /// `gateway` is the pool's built-in balancer, if it has one and is live.
    pub fn open(
        wiring: &Wiring,
        mode: Mode,
        directory: &Path,
        gateway: Option<&Gateway>,
        hub: &statsd::Hub,
    ) -> Result<Self> {
        let gateway = || {
            gateway.context("the built-in balancer carries no traffic in shadow mode; give the pool a StatsD signal")
        };
        let signals: Vec<Box<dyn Signal>> = match (&wiring.signal, &wiring.balancer) {
            (SignalConfig::Statsd(metrics), _) => vec![Box::new(hub.subscribe(metrics))],
            (SignalConfig::Balancer {}, BalancerConfig::Builtin(_)) => vec![gateway()?.signal()],
            (SignalConfig::Balancer {}, BalancerConfig::Haproxy(haproxy)) => {
                let counters = |socket| Box::new(BackendCounters::new(socket, &haproxy.backend)) as _;
                haproxy.sockets.iter().cloned().map(counters).collect()
            }
        };
        if mode == Mode::Shadow {
            return Ok(Self { signals, controls: None });
        }
        let balancers = match &wiring.balancer {
            BalancerConfig::Builtin(_) => vec![gateway()?.balancer()],
            BalancerConfig::Haproxy(haproxy) => haproxy.open(),
        };
        let (provider, prober) = (wiring.provider.open(directory), Prober::new(wiring.readiness.clone())?);
        Ok(Self { signals, controls: Some(Controls { provider, balancers, prober }) })
    }
}
