//! Providers start, list and stop instances. They decide nothing.

pub mod process;

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use serde::Deserialize;

use crate::pool::{InstanceId, Inventory};
use crate::units::Instances;

#[async_trait]
pub trait Provider: Send {
    /// Every instance of this pool and no other, or an error. Never a part of them.
    async fn list(&mut self) -> Result<Inventory>;

    /// After an error, those that were launched before it still appear in the next list.
    async fn launch(&mut self, count: Instances) -> Result<()>;

    /// Succeeds for an instance that is already gone.
    async fn terminate(&mut self, id: &InstanceId) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProviderConfig {
    Process(process::Config),
}

impl ProviderConfig {
    /// `directory` is the pool's own, in the state directory.
    pub fn open(&self, directory: &Path) -> Box<dyn Provider> {
        match self {
            Self::Process(config) => Box::new(process::Processes::new(config.clone(), directory.to_owned())),
        }
    }

    /// Looks at what a launch would need, and changes nothing.
    pub fn check(&self) -> Result<String> {
        match self {
            Self::Process(config) => Ok(format!("runs {}", config.program()?.display())),
        }
    }
}

/// Stops every instance at once, with no drain, and waits until they have gone.
pub async fn stop_all(mut provider: Box<dyn Provider>) -> Result<()> {
    loop {
        let machines = provider.list().await?.machines;
        if machines.is_empty() {
            return Ok(());
        }
        for machine in machines {
            provider.terminate(&machine.id).await?;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}
