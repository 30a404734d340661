//! The agent's calls to its application and to that application's dependencies.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::timeout;
use url::{Position, Url};

use super::Options;
use crate::{contract, http};

/// Less than the controller waits for an answer.
const TIMEOUT: Duration = Duration::from_secs(2);
const METRICS_LIMIT: usize = 16 << 20;

pub struct Checks {
    client: reqwest::Client,
}

impl Checks {
    pub fn new() -> Result<Self> {
        Ok(Self { client: http::client(TIMEOUT)? })
    }

    pub async fn health(&self, options: &Options) -> Result<()> {
        match &options.health_command {
            Some(command) => command.run(&[], TIMEOUT).await.map(drop),
            None => self.reach_all(options.health.as_slice()).await,
        }
    }

    async fn reach(&self, url: &Url) -> Result<()> {
        if url.scheme() == "tcp" {
            timeout(TIMEOUT, tokio::net::TcpStream::connect(host_of(url))).await??;
            return Ok(());
        }
        http::expect_success(self.client.get(url.clone())).await
    }

    pub async fn reach_all(&self, urls: &[Url]) -> Result<()> {
        let each = urls.iter().map(|url| async { self.reach(url).await.context(host_of(url).to_owned()) });
        futures_util::future::try_join_all(each).await.map(drop)
    }

    pub async fn warm_up(&self, options: &Options) -> Result<()> {
        let round = async {
            for url in (0..options.warmup_requests).flat_map(|_| &options.warmup) {
                let request = self.client.get(url.clone()).header(contract::WARMUP_HEADER, "1");
                http::expect_success(request.timeout(options.warmup_timeout)).await.context(url.path().to_owned())?;
            }
            if let Some(command) = &options.warmup_command {
                command.run(&[], options.warmup_timeout).await?;
            }
            Ok(())
        };
        timeout(options.warmup_timeout, round).await.context("it took longer than --warmup-timeout")?
    }

    pub async fn scrape(&self, url: &Url) -> Result<String> {
        let page = http::fetch(self.client.get(url.clone()).header("accept", "text/plain"), METRICS_LIMIT).await?;
        Ok(String::from_utf8_lossy(&page).into_owned())
    }
}

/// Without the password or query that a URL may carry.
fn host_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}
