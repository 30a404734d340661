//! The built-in load balancer: HTTP/1.1 with streaming, keep-alive and WebSockets.

mod adapter;
mod backend;
mod choice;
mod connections;
mod guard;
mod headers;
mod meter;
mod proxy;
mod upload;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::balancer::Balancer;
use crate::http;
use crate::signal::Signal;
use crate::units::span;
use backend::Backends;
pub use choice::Algorithm;
use choice::HashKey;
use guard::{Gate, Guarded};
use meter::{Metered, Totals};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    /// How long an instance may take to start its reply.
    #[serde(with = "span")]
    pub timeout: Duration,
    pub balance: Algorithm,
    pub hash_on: Option<HashKey>,
    /// How long a newly promoted instance takes to reach its full weight.
    #[serde(with = "span")]
    pub slow_start: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            timeout: span::MINUTE,
            balance: Algorithm::default(),
            hash_on: None,
            slow_start: Duration::ZERO,
        }
    }
}

/// Listens until it is dropped or closed.
pub struct Gateway {
    address: SocketAddr,
    backends: Arc<Backends>,
    totals: Arc<Totals>,
    gate: Arc<Gate>,
    stop: DropGuard,
    serving: JoinHandle<()>,
}

impl Gateway {
    pub fn start(config: &Config) -> Result<Self> {
        let listener = http::listen(config.listen)?;
        let address = listener.local_addr()?;
        let (backends, totals) = (Arc::new(Backends::new(config.clone())), Arc::new(Totals::default()));
        let (gate, stop) = (Arc::new(Gate::default()), CancellationToken::new());
        let serving = tokio::spawn({
            let (backends, totals, gate, stop) = (backends.clone(), totals.clone(), gate.clone(), stop.clone());
            async move {
                // Clients wait in the kernel's queue, rather than be refused, while a new controller adopts.
                stop.run_until_cancelled(backends.first_membership()).await;
                let connection = |stream, peer: SocketAddr| {
                    let (backends, client) = (backends.clone(), headers::Client::new(peer.ip()));
                    let proxy =
                        tower::service_fn(move |request| proxy::forward(backends.clone(), client.clone(), request));
                    http::serve(stream, Metered::new(Guarded::new(proxy, gate.clone()), totals.clone()), stop.clone())
                };
                http::accept(listener, &stop, connection).await;
            }
        });
        Ok(Self { address, backends, totals, gate, stop: stop.drop_guard(), serving })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// All but the address take effect.
    pub fn reconfigure(&self, config: &Config) {
        self.backends.config.store(Arc::new(config.clone()));
    }

    pub fn balancer(&self) -> Box<dyn Balancer> {
        Box::new(adapter::Routes { address: self.address, backends: self.backends.clone(), gate: self.gate.clone() })
    }

    pub fn signal(&self) -> Box<dyn Signal> {
        Box::new(adapter::Demand::new(self.totals.clone()))
    }

    /// Stops listening, and ends when the requests in flight have.
    pub async fn close(self) {
        drop(self.stop);
        _ = self.serving.await;
    }
}
