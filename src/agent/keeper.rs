//! Keeps the agent's state through its own restart.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Options;
use super::state::Saved;

/// An older file is from another life of the machine, or was baked into its image.
const VALID_FOR: Duration = Duration::from_secs(300);
const RENEW_EVERY: Duration = Duration::from_secs(30);

pub struct Keeper {
    /// None when the agent starts the application, which then never outlives it.
    path: Option<PathBuf>,
    written: Mutex<Option<(Saved, Instant)>>,
}

impl Keeper {
    pub fn new(options: &Options) -> Self {
        let default = || std::env::temp_dir().join(format!("warmfront-agent-{}.json", options.listen));
        let path = options.command.is_empty().then(|| options.state_file.clone().unwrap_or_else(default));
        Self { path, written: Mutex::default() }
    }

    pub fn load(&self) -> Option<Saved> {
        let path = self.path.as_ref()?;
        let file = path.symlink_metadata().ok().filter(|file| file.uid() == rustix::process::geteuid().as_raw())?;
        let fresh = file.modified().ok()?.elapsed().unwrap_or_default() < VALID_FOR;
        serde_json::from_slice(&std::fs::read(path).ok().filter(|_| fresh)?).ok()
    }

    pub fn keep(&self, saved: Saved) {
        let Some(path) = &self.path else { return };
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        if written.is_some_and(|(last, at)| last == saved && at.elapsed() < RENEW_EVERY) {
            return;
        }
        *written = Some((saved, Instant::now()));
        if let Err(error) = crate::files::replace(path, serde_json::json!(saved).to_string().as_bytes()) {
            tracing::warn!("a restart of the agent would lose its state: {error:#}");
        }
    }
}
