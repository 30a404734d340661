//! Reads one backend's statistics from one node.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Socket;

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
    pub weight: Option<u64>,
    pub qcur: Option<u64>,
    pub scur: Option<u64>,
    /// Requests that were given to it, counted as they start.
    pub stot: Option<u64>,
    pub hrsp_1xx: Option<u64>,
    pub hrsp_2xx: Option<u64>,
    pub hrsp_3xx: Option<u64>,
    pub hrsp_4xx: Option<u64>,
    pub hrsp_5xx: Option<u64>,
    /// Milliseconds in the queue and waiting for a reply, as means over the last 1024 requests.
    pub qtime: Option<u64>,
    pub rtime: Option<u64>,
}

#[derive(Clone, Copy)]
struct Process {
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

    pub async fn servers(&mut self) -> Result<Vec<Row>> {
        Ok(self.read(BACKENDS | SERVERS).await?.1)
    }

    /// Whether a new process has answered since this was last asked.
    pub fn take_restart(&mut self) -> bool {
        std::mem::take(&mut self.restarted)
    }

    async fn read(&mut self, kinds: u8) -> Result<(Row, Vec<Row>)> {
        for number in self.number.into_iter().chain([-1]) {
            let mut rows = self.rows(number, kinds).await?;
            rows.retain(|row| row.pxname == self.backend);
            if let Some(backend) = rows.pop_if(|row| 1 << row.kind.min(7) == BACKENDS) {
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
        let process = Process { pid: field("Pid:")?, uptime: field("Uptime_sec:")? };
        // In a container, a new process may well have the old one's id.
        let earlier = self.process.replace(process);
        self.restarted |= earlier.is_some_and(|earlier| process.pid != earlier.pid || process.uptime < earlier.uptime);
        let rows = csv::Reader::from_reader(table.as_bytes()).deserialize().collect::<Result<_, _>>();
        rows.context("its statistics are cut short")
    }
}
