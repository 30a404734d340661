//! One running HAProxy. Every call compares what it holds with what it should, so a reload heals by itself.

use std::collections::HashMap;

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::stats::Row;
use super::{Config, Socket, Stats, instance_named, server_name};
use crate::balancer::{Balancer, NodeReport, NodeRoute};
use crate::pool::{InstanceId, Member};

/// A line must fit HAProxy's buffer, 16 KiB by default.
const COMMANDS_A_LINE: usize = 25;
const HARMLESS: [&str; 4] = ["New server registered", "Server deleted", "still has connections", "Already exists"];

pub struct Node {
    stats: Stats,
    config: Config,
    /// Whether each server was last put into rotation or out of it.
    applied: HashMap<InstanceId, bool>,
}

impl Node {
    pub fn new(socket: Socket, config: Config) -> Self {
        Self { stats: Stats::new(socket, &config.backend), config, applied: HashMap::new() }
    }

    async fn servers(&mut self) -> Result<HashMap<InstanceId, Row>> {
        let rows = self.stats.servers().await?;
        Ok(rows.into_iter().filter_map(|row| Some((instance_named(&row.svname)?, row))).collect())
    }

    /// Warm servers are held in maintenance: a failing check would not do, as a server starts out as up.
    fn commands(
        &self,
        members: &[Member],
        servers: &HashMap<InstanceId, Row>,
        drift: &mut Vec<String>,
    ) -> Result<Vec<String>> {
        let (mut adding, mut removing) = (Vec::new(), Vec::new());
        let full_name = |id| anyhow::Ok(format!("{}/{}", self.config.backend, server_name(id)?));
        for member in members {
            let (name, row) = (full_name(&member.id)?, servers.get(&member.id));
            let before = adding.len() + removing.len();
            match row {
                None => {
                    adding.push(format!("add server {name} {}", self.config.server_line(member)));
                    adding.push(format!("enable health {name}"));
                    adding.extend(member.agent.map(|_| format!("enable agent {name}")));
                }
                Some(row) if row.addr != member.address.to_string() && !row.addr.is_empty() => {
                    adding.push(format!(
                        "set server {name} addr {} port {}",
                        member.address.ip(),
                        member.address.port()
                    ));
                }
                Some(row) if row.weight == Some(0) => adding.push(format!("set weight {name} 100%")),
                Some(_) => {}
            }
            match member.in_rotation {
                true if !row.is_some_and(takes_requests) => {
                    // It has just passed our own checks, and would otherwise stay down until HAProxy's next.
                    adding.extend(member.agent.map(|_| format!("set server {name} agent up")));
                    adding.push(format!("set server {name} health up;set server {name} state ready"));
                }
                false if !row.is_none_or(in_maintenance) => removing.push(format!("set server {name} state maint")),
                _ => {}
            }
            if adding.len() + removing.len() > before && self.applied.get(&member.id) == Some(&member.in_rotation) {
                drift.push(format!("{name} was {}", row.map_or("missing", |row| &row.status)));
            }
        }
        for (id, row) in servers.iter().filter(|(id, _)| !members.iter().any(|member| member.id == **id)) {
            // One that we never placed and that works may be all that serves, as after a lost state directory.
            if self.applied.contains_key(id) || !row.status.starts_with("UP") {
                removing.push(format!("set server {0} state maint;del server {0}", full_name(id)?));
            }
        }
        // Additions go first, so that there is never a moment with less capacity than before or after.
        Ok([adding, removing].concat())
    }

    async fn apply(&self, commands: &[String]) -> Result<()> {
        let mut refusal = None;
        for batch in commands.chunks(COMMANDS_A_LINE) {
            let reply = self.stats.socket.send(&batch.join(";")).await?;
            let fine = |line: &&str| {
                line.is_empty() || line.contains("change") || HARMLESS.iter().any(|text| line.contains(text))
            };
            refusal = refusal.or(reply.lines().find(|line| !fine(line)).map(str::to_owned));
        }
        match refusal {
            Some(refusal) => bail!("it refused a change: {refusal}"),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Balancer for Node {
    fn name(&self) -> String {
        self.stats.socket.to_string()
    }

    async fn sync(&mut self, members: Option<&[Member]>) -> Result<NodeReport> {
        let (mut servers, mut drift) = (self.servers().await?, Vec::new());
        if let Some(members) = members {
            let commands = self.commands(members, &servers, &mut drift)?;
            if !commands.is_empty() {
                self.apply(&commands).await?;
                servers = self.servers().await?;
            }
            self.applied.retain(|id, _| servers.contains_key(id));
            self.applied.extend(members.iter().map(|member| (member.id.clone(), member.in_rotation)));
        }
        let route = |row: &Row| NodeRoute {
            in_rotation: !in_maintenance(row),
            healthy: Some(!row.status.starts_with("DOWN")),
            in_flight: row.scur.unwrap_or(0) + row.qcur.unwrap_or(0),
        };
        let routes = servers.iter().map(|(id, row)| (id.clone(), route(row))).collect();
        Ok(NodeReport { routes, restarted: self.stats.take_restart(), drift })
    }
}

fn in_maintenance(row: &Row) -> bool {
    row.status.starts_with("MAINT")
}

fn takes_requests(row: &Row) -> bool {
    !in_maintenance(row) && !row.status.starts_with("DRAIN")
}
