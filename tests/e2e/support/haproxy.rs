//! A real HAProxy, running the config in `deploy/`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use warmfront::balancer::haproxy::{Socket, Stats};

use super::{Process, Sandbox, eventually, until};

pub struct Haproxy {
    pub address: SocketAddr,
    pub file: PathBuf,
    pub socket: Socket,
    socket_name: String,
    process: Process,
}

impl Haproxy {
    pub async fn start(sandbox: &Sandbox) -> Self {
        Self::with_socket(sandbox, sandbox.path(&format!("{}.sock", sandbox.address().port())).display().to_string())
            .await
    }

    pub async fn start_with_tcp_socket(sandbox: &Sandbox) -> Self {
        Self::with_socket(sandbox, sandbox.address().to_string()).await
    }

    async fn with_socket(sandbox: &Sandbox, socket_name: String) -> Self {
        let address = sandbox.address();
        let config = include_str!("../../../deploy/haproxy.cfg")
            .replace("/run/haproxy/admin.sock", &socket_name)
            .replace("127.0.0.1:8080", &address.to_string());
        let file = sandbox.write(&format!("haproxy-{}.cfg", address.port()), &config);
        let mut command = Command::new(which::which("haproxy").unwrap_or("/usr/sbin/haproxy".into()));
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let process = sandbox.spawn(
            command.args(["-W", "-db", "-n", "4000", "-f"]).arg(&file),
            &format!("haproxy-{}.log", address.port()),
        );
        let node = Self { address, file, socket: socket_name.clone().into(), socket_name, process };
        until("HAProxy is ready", async || node.loads() > 0).await;
        node
    }

    /// The `balancer` key of a pool.
    pub fn config(nodes: &[&Self]) -> String {
        let (sockets, files): (Vec<_>, Vec<_>) = nodes.iter().map(|node| (&node.socket_name, &node.file)).unzip();
        format!(
            "balancer = {{ kind = 'haproxy', backend = 'orders', sockets = {}, files = {} }}",
            json!(sockets),
            json!(files)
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

    /// The addresses of the servers that are in rotation, and of those that are not.
    pub async fn servers(&self) -> (Vec<SocketAddr>, Vec<SocketAddr>) {
        let rows =
            eventually("HAProxy answers", async || Stats::new(self.socket.clone(), "orders").servers().await.ok())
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
