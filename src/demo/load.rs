//! An open-loop load: requests are sent on schedule, whatever became of the earlier ones.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio_util::task::TaskTracker;

use crate::http;

/// A reply that takes longer is a failure.
const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    pub offered: u64,
    pub failed: u64,
}

pub struct Load {
    client: reqwest::Client,
    url: String,
    offered: AtomicU64,
    failed: Arc<AtomicU64>,
    requests: TaskTracker,
}

impl Load {
    pub fn new(target: SocketAddr) -> Result<Self> {
        let (offered, failed, requests) = Default::default();
        Ok(Self { client: http::client(DEADLINE)?, url: format!("http://{target}/order"), offered, failed, requests })
    }

    pub fn send(&self) {
        self.offered.fetch_add(1, Relaxed);
        let (request, failed) = (self.client.get(&self.url), self.failed.clone());
        self.requests
            .spawn(async move { failed.fetch_add(http::expect_success(request).await.is_err().into(), Relaxed) });
    }

    pub fn score(&self) -> Score {
        Score { offered: self.offered.load(Relaxed), failed: self.failed.load(Relaxed) }
    }

    /// Once every request has had its answer.
    pub async fn final_score(&self) -> Score {
        self.requests.close();
        self.requests.wait().await;
        self.score()
    }
}
