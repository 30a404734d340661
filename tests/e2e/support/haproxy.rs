//! A real HAProxy, running the config in `deploy/`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use warmfront::balancer::haproxy::{Socket, Stats};
use warmfront::units::Weight;

use super::{Process, Sandbox, eventually, until};

const PLAIN: &str = include_str!("../../../deploy/haproxy.cfg");

pub struct Haproxy {
    pub address: SocketAddr,
    pub file: PathBuf,
    pub socket: Socket,
    pub socket_name: String,
    guard_map: Option<PathBuf>,
    process: Process,
}

impl Haproxy {
    pub async fn start(sandbox: &Sandbox) -> Self {
        Self::start_from(sandbox, PLAIN).await
    }

    pub async fn start_guarded(sandbox: &Sandbox) -> Self {
        let map = sandbox.write("orders.map", "");
        let rules = include_str!("../../../deploy/haproxy-guard.cfg")
            .replace("/etc/haproxy/orders.map", &map.display().to_string());
        let mut node = Self::start_from(sandbox, &format!("{PLAIN}{rules}")).await;
        node.guard_map = Some(map);
        node
    }

    pub async fn start_with_tcp_socket(sandbox: &Sandbox) -> Self {
        Self::with_socket(sandbox, PLAIN, sandbox.address().to_string()).await
    }

    pub async fn start_from(sandbox: &Sandbox, config: &str) -> Self {
        Self::with_socket(
            sandbox,
            config,
            sandbox.path(&format!("{}.sock", sandbox.address().port())).display().to_string(),
        )
        .await
    }

    /// Moves the config's socket and its port into the sandbox.
    async fn with_socket(sandbox: &Sandbox, config: &str, socket_name: String) -> Self {
        let address = sandbox.address();
        let word_after =
            |keyword| config.lines().find_map(|line| line.trim().strip_prefix(keyword)?.split(' ').next()).unwrap();
        let config = config
            .replace(word_after("stats socket "), &socket_name)
            .replace(word_after("bind "), &address.to_string());
        let file = sandbox.write(&format!("haproxy-{}.cfg", address.port()), &config);
        let mut command = Command::new(which::which("haproxy").unwrap_or("/usr/sbin/haproxy".into()));
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let process = sandbox.spawn(
            command.args(["-W", "-db", "-n", "4000", "-f"]).arg(&file),
            &format!("haproxy-{}.log", address.port()),
        );
        let node = Self { address, file, socket: socket_name.clone().into(), socket_name, guard_map: None, process };
        until("HAProxy is ready", async || node.loads() > 0).await;
        node
    }

    /// The `balancer` key of a pool.
    pub fn config(nodes: &[&Self]) -> String {
        let (sockets, files): (Vec<_>, Vec<_>) = nodes.iter().map(|node| (&node.socket_name, &node.file)).unzip();
        let guard = nodes[0]
            .guard_map
            .as_ref()
            .map(|map| format!(", guard_map = {}, server_options = 'maxconn 20'", json!(map)));
        format!(
            "balancer = {{ kind = 'haproxy', backend = 'orders', sockets = {}, files = {}{} }}",
            json!(sockets),
            json!(files),
            guard.unwrap_or_default()
        )
    }

    pub async fn reload(&self) {
        let (before, mut stats) = (self.loads(), Stats::new(self.socket.clone(), "orders"));
        stats.backend().await.unwrap();
        self.process.signal(Signal::USR2);
        until("a new process answers", async || stats.backend().await.is_ok() && stats.take_restart()).await;
        until("the master is ready", async || self.loads() > before).await;
    }

    /// A master ignores signals until it has said this.
    fn loads(&self) -> usize {
        self.process.log().matches("Loading success").count()
    }

    /// A server's weight against the largest.
    pub async fn share_of(&self, server: SocketAddr) -> Option<Weight> {
        let rows = Stats::new(self.socket.clone(), "orders").backend_and_servers().await.ok()?.1;
        let own = rows.iter().find(|row| row.addr == server.to_string())?.uweight?;
        Some(Weight::of(own as f64 / rows.iter().filter_map(|row| row.uweight).max()? as f64))
    }

    /// The addresses of the servers that are in rotation, and of those that are not.
    pub async fn servers(&self) -> (Vec<SocketAddr>, Vec<SocketAddr>) {
        let rows = eventually("HAProxy answers", async || {
            Some(Stats::new(self.socket.clone(), "orders").backend_and_servers().await.ok()?.1)
        })
        .await;
        let with = |up: bool| {
            let mut addresses: Vec<_> = rows
                .iter()
                .filter(|row| row.status.starts_with("UP") == up)
                .map(|row| row.addr.parse().unwrap())
                .collect();
            addresses.sort();
            addresses
        };
        (with(true), with(false))
    }
}

impl Drop for Haproxy {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.process.child), Signal::KILL);
    }
}
