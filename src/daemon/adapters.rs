//! Builds a pool's adapters from its config.

use std::path::Path;

use anyhow::{Context, Result};

use super::executor::Recipient;
use crate::balancer::{Balancer, haproxy};
use crate::config::{BalancerConfig, SignalConfig, Wiring};
use crate::engine::Mode;
use crate::gateway::Gateway;
use crate::provider::Provider;
use crate::readiness::Prober;
use crate::signal::haproxy::BackendCounters;
use crate::signal::{Signal, statsd};
use crate::{http, webhook};

pub struct Adapters {
    pub signals: Vec<Box<dyn Signal>>,
    pub loads: Option<statsd::PushedLoads>,
    /// In shadow mode they are never given a membership, and so only report.
    pub balancers: Vec<Box<dyn Balancer>>,
    /// None in shadow mode.
    pub controls: Option<Controls>,
}

pub struct Controls {
    pub provider: Box<dyn Provider>,
    pub prober: Prober,
    /// Where orders about roles go.
    pub recipient: Recipient,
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
        let loads = wiring.load_metric.as_ref().map(|metric| hub.subscribe_to_loads(metric));
        let balancers = match (&wiring.balancer, mode) {
            (BalancerConfig::Builtin(_), Mode::Live) => vec![gateway()?.balancer()],
            (BalancerConfig::Builtin(_), Mode::Shadow) => Vec::new(),
            (BalancerConfig::Haproxy(haproxy), Mode::Live) => haproxy.open(),
            (BalancerConfig::Haproxy(haproxy), Mode::Shadow) => {
                haproxy::Config { files: None, ..haproxy.clone() }.open()
            }
        };
        let controls = (mode == Mode::Live).then(|| Controls::open(wiring, directory)).transpose()?;
        Ok(Self { signals, loads, balancers, controls })
    }
}

impl Controls {
    fn open(wiring: &Wiring, directory: &Path) -> Result<Self> {
        let prober = Prober::new(wiring.readiness.clone())?;
        let recipient = match &wiring.webhook {
            Some(hook) => Recipient::Webhook(hook.clone(), http::outside_client(&hook.url, webhook::TIMEOUT)?),
            None => Recipient::Instances(prober.clone()),
        };
        Ok(Self { provider: wiring.provider.open(directory), prober, recipient })
    }
}
