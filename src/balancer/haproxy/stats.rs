//! Reads one backend's statistics from one node.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Socket;
use crate::signal::Counters;

/// Bits of `show stat`'s type argument.
const BACKENDS: u8 = 2;
const SERVERS: u8 = 4;

/// A row of `show stat`. Columns that do not apply to a row are empty.
#[derive(Debug, Deserialize)]
pub struct Row {
    pxname: String,
    iid: i64,
    #[serde(rename = "type")]
    kind: u8,
    pub svname: String,
    pub status: String,
    pub addr: String,
    pub mode: String,
    pub algo: String,
    /// The weight that was set, which a slow start does not lower.
    pub uweight: Option<u64>,
    pub qcur: Option<u64>,
    pub scur: Option<u64>,
    /// Requests that were given to it, counted as they start.
    stot: Option<u64>,
    hrsp_1xx: Option<u64>,
    hrsp_2xx: Option<u64>,
    hrsp_3xx: Option<u64>,
    hrsp_4xx: Option<u64>,
    hrsp_5xx: Option<u64>,
    /// Connections that failed.
    econ: Option<u64>,
    /// Milliseconds in the queue and waiting for a reply, as means over the last 1024 requests.
    pub qtime: Option<u64>,
    pub rtime: Option<u64>,
}

impl Row {
    pub fn counters(&self) -> Counters {
        // For a backend, a failed connection is already among the 5xx replies.
        let failed = self.hrsp_5xx.unwrap_or(0) + self.econ.filter(|_| !self.is_backend()).unwrap_or(0);
        let others: u64 = [self.hrsp_1xx, self.hrsp_2xx, self.hrsp_3xx, self.hrsp_4xx].into_iter().flatten().sum();
        Counters { offered: self.stot.unwrap_or(0), completed: others + failed, failed }
    }

    fn is_backend(&self) -> bool {
        self.kind == 1
    }
}

#[derive(Clone, Copy)]
struct Process {
    started: Option<u64>,
    pid: u64,
    uptime: u64,
}

pub struct Stats {
    pub socket: Socket,
    backend: String,
    /// Asking by name would find a frontend of the same name first. A reload may change the number.
    number: Option<i64>,
    process: Option<Process>,
    restarted: bool,
}

impl Stats {
    pub fn new(socket: Socket, backend: &str) -> Self {
        Self { socket, backend: backend.into(), number: None, process: None, restarted: false }
    }

    pub async fn backend(&mut self) -> Result<Row> {
        Ok(self.read(BACKENDS).await?.0)
    }

    pub async fn backend_and_servers(&mut self) -> Result<(Row, Vec<Row>)> {
        self.read(BACKENDS | SERVERS).await
    }

    /// The node's own time as of the last read, in Unix seconds.
    pub fn clock(&self) -> Result<u64> {
        self.process
            .and_then(|process| Some(process.started? + process.uptime))
            .context("`show info` lacks Start_time_sec")
    }

    /// Whether a new process has answered since this was last asked.
    pub fn take_restart(&mut self) -> bool {
        std::mem::take(&mut self.restarted)
    }

    async fn read(&mut self, kinds: u8) -> Result<(Row, Vec<Row>)> {
        for number in self.number.into_iter().chain([-1]) {
            let mut rows = self.rows(number, kinds).await?;
            rows.retain(|row| row.pxname == self.backend);
            if let Some(backend) = rows.pop_if(|row| row.is_backend()) {
                self.number = Some(backend.iid);
                return Ok((backend, rows));
            }
        }
        anyhow::bail!("it has no backend {:?}", self.backend)
    }

    async fn rows(&mut self, number: i64, kinds: u8) -> Result<Vec<Row>> {
        let reply = self.socket.send(&format!("show info;show stat {number} {kinds} -1")).await?;
        let (info, table) = reply.split_once("\n# ").with_context(|| {
            format!("it answered {:?} in place of statistics", reply.lines().next_back().unwrap_or_default())
        })?;
        let field = |name: &str| {
            let value = info.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
            value.with_context(|| format!("`show info` lacks {name}"))
        };
        let process =
            Process { started: field("Start_time_sec:").ok(), pid: field("Pid:")?, uptime: field("Uptime_sec:")? };
        // In a container, a new process may well have the old one's id.
        let earlier = self.process.replace(process);
        self.restarted |= earlier.is_some_and(|earlier| process.pid != earlier.pid || process.uptime < earlier.uptime);
        let rows = csv::Reader::from_reader(table.as_bytes()).deserialize().collect::<Result<_, _>>();
        rows.context("its statistics are cut short")
    }
}
