//! Looks at whether HAProxy is set up for us, and changes nothing.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Config, Socket, Stats, file::File};
use crate::balancer::Balancer;

impl Config {
    /// Each node and file, with what was found there. Unless `to_change`, being able to read is enough.
    pub async fn check(&self, to_change: bool, timeout: Duration) -> Vec<(String, Result<String>)> {
        let mut findings = Vec::new();
        for socket in &self.sockets {
            let outcome = tokio::time::timeout(timeout, self.check_node(socket, to_change)).await;
            findings.push((socket.to_string(), outcome.context("it does not answer").flatten()));
        }
        for path in self.files.iter().flatten().filter(|_| to_change) {
            let mut file = File::new(path.clone(), self.clone());
            findings.push((file.name(), self.check_file(&mut file, path).await));
        }
        findings
    }

    async fn check_node(&self, socket: &Socket, to_change: bool) -> Result<String> {
        let row = Stats::new(socket.clone(), &self.backend).backend().await?;
        let level = socket.send("show cli level").await?;
        ensure!(
            level == "admin" || !to_change,
            "the socket's level is {level:?}; add `level admin` to its `stats socket` line"
        );
        ensure!(
            row.algo != "static-rr" || !to_change,
            "`balance static-rr` takes no new servers; use leastconn or roundrobin"
        );
        if let Some(map) = self.guard_map.as_ref().filter(|_| to_change) {
            super::guard::entries(socket, map).await?;
        }
        let mut notes = vec![format!("has backend {}", self.backend)];
        if !["roundrobin", "leastconn", "random", "first"].contains(&row.algo.as_str()) {
            notes.push(format!("`balance {}` takes new servers only with `hash-type consistent`", row.algo));
        }
        notes.extend((row.mode != "http").then(|| "in TCP mode, demand is counted in connections".to_owned()));
        Ok(notes.join("; "))
    }

    async fn check_file(&self, file: &mut File, path: &Path) -> Result<String> {
        let kept = file.sync(None).await?.routes.len();
        let path = path.canonicalize()?;
        let directory = path.parent().unwrap_or(&path);
        tempfile::tempfile_in(directory).with_context(|| format!("cannot write in {}", directory.display()))?;
        Ok(format!("has backend {}, with {kept} of our servers", self.backend))
    }
}
