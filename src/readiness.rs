//! The controller's side of readiness: asks an instance how it is, and flips it.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::StatusCode;

use crate::contract::{self, Status};
use crate::http::{self, Token};
use crate::pool::{Condition, Machine, Vitals};

const TIMEOUT: Duration = Duration::from_secs(3);
const STATUS_LIMIT: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    /// `warmfront agent` speaks the contract on a port of its own.
    Agent { token: Option<Token> },
    /// The application speaks the contract on its own port.
    App { token: Option<Token> },
    /// Only the balancer is switched. An instance is warm once this path answers or, with none, its port does.
    BalancerOnly { health: Option<String> },
}

#[derive(Clone)]
pub struct Prober {
    readiness: Readiness,
    client: reqwest::Client,
}

impl Prober {
    pub fn new(readiness: Readiness) -> Result<Self> {
        Ok(Self { readiness, client: http::client(TIMEOUT)? })
    }

    /// Reads the instance's status, after asking it to go live or to drain if `switch` says so.
    pub async fn probe(&self, machine: &Machine, switch: Option<bool>) -> Result<Status> {
        match &self.readiness {
            Readiness::Agent { token } => self.call(machine.agent.context("it has no agent")?, token, switch).await,
            Readiness::App { token } => self.call(machine.address, token, switch).await,
            Readiness::BalancerOnly { health } => {
                match health {
                    Some(path) => {
                        http::expect_success(self.client.get(format!("http://{}{path}", machine.address))).await?
                    }
                    None => {
                        _ = tokio::time::timeout(TIMEOUT, tokio::net::TcpStream::connect(machine.address)).await??
                    }
                }
                Ok(Status { state: Condition::Healthy, detail: None, vitals: Vitals::default() })
            }
        }
    }

    async fn call(&self, address: SocketAddr, token: &Option<Token>, switch: Option<bool>) -> Result<Status> {
        let url = |path| format!("http://{address}{path}");
        let request = match switch {
            None => self.client.get(url(contract::STATUS)),
            Some(live) => self.client.post(url(if live { contract::GO_LIVE } else { contract::DRAIN })),
        };
        let request = Token::sign(token.as_ref(), request).header(contract::CONTROLLER_HEADER, "1");
        let response = request.send().await.map_err(http::without_url)?;
        let code = response.status();
        anyhow::ensure!(code.is_success() || code == StatusCode::CONFLICT, "it answered {code}");
        serde_json::from_slice(&http::body(response, STATUS_LIMIT).await?)
            .context("its status does not follow the contract")
    }
}
