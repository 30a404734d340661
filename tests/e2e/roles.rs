use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
use warmfront::daemon::views::PoolStatus;
use warmfront::http::Token;
use warmfront::roles::Role;

use crate::builtin::balancer;
use crate::support::controller::{Controller, QUICK, Setup};
use crate::support::haproxy::Haproxy;
use crate::support::{Sandbox, WARMFRONT, eventually, until};

async fn redis(address: SocketAddr, command: &str) -> String {
    let mut cli = tokio::process::Command::new("redis-cli");
    let output = cli
        .args(["-h", &address.ip().to_string(), "-p", &address.port().to_string()])
        .args(command.split(' '))
        .output();
    String::from_utf8(output.await.expect("tests/run.sh installs Redis").stdout).unwrap().trim().to_owned()
}

async fn pid_of(address: SocketAddr) -> Option<Pid> {
    let info = redis(address, "INFO server").await;
    Pid::from_raw(info.lines().find_map(|line| line.strip_prefix("process_id:"))?.trim().parse().ok()?)
}

fn primary(status: &PoolStatus) -> Option<SocketAddr> {
    status.instances.iter().find(|instance| instance.role == Some(Role::Primary)).map(|instance| instance.address)
}

/// The example in `config/redis`, moved to the sandbox. Its instances are stopped when it is dropped.
struct Example<'a>(Setup<'a>);

impl<'a> Example<'a> {
    fn new(sandbox: &'a Sandbox, haproxy: &Haproxy) -> Self {
        for (name, script) in [
            ("role.sh", include_str!("../../config/redis/role.sh")),
            ("eligible.sh", include_str!("../../config/redis/eligible.sh")),
        ] {
            std::fs::set_permissions(sandbox.write(name, script), std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        let setup = Setup::new(sandbox, &[]);
        let config = include_str!("../../config/redis/warmfront.toml")
            .replace("127.0.0.1", &sandbox.ip.to_string())
            .replace("\"warmfront\"", &format!("{WARMFRONT:?}"))
            .replace("pool.redis", "pool.orders")
            .replace("\"admin.sock\"", &format!("{:?}", haproxy.socket_name))
            .replace("\"haproxy.cfg\"", &format!("{:?}", haproxy.file));
        sandbox.write("redis.toml", &format!("api.listen = '{}'\n{config}", setup.api));
        Self(setup)
    }

    async fn start(&self) -> Controller {
        self.0.start_as(Command::new(WARMFRONT).args(["run", "--config"]).arg(self.0.sandbox.path("redis.toml"))).await
    }
}

impl Drop for Example<'_> {
    fn drop(&mut self) {
        for file in
            std::fs::read_dir(self.0.sandbox.path("warmfront-state/pools/orders")).into_iter().flatten().flatten()
        {
            let record: Option<serde_json::Value> =
                std::fs::read(file.path()).ok().and_then(|text| serde_json::from_slice(&text).ok());
            if let Some(pid) = record.and_then(|record| Pid::from_raw(record["pid"].as_i64()? as i32)) {
                _ = kill_process_group(pid, Signal::KILL);
            }
        }
    }
}

/// Waits for a primary other than `old` that all the others replicate, trying writes everywhere all the while.
async fn settled(controller: &Controller, old: Option<SocketAddr>) -> SocketAddr {
    eventually("a new primary has two replicas", async || {
        let status = controller.status().await;
        let mut writable = Vec::new();
        // The old one last: if both take a write in this order, they were primaries at once.
        for address in status.instances.iter().map(|it| it.address).filter(|address| Some(*address) != old).chain(old) {
            writable.extend((redis(address, "SET probe 1").await == "OK").then_some(address));
        }
        assert!(writable.len() <= 1, "{writable:?} all take writes");
        let primary = primary(&status).filter(|primary| Some(*primary) != old && status.instances.len() == 3)?;
        (redis(primary, "INFO replication").await.matches("state=online").count() == 2).then_some(primary)
    })
    .await
}

async fn write_everywhere(primary: SocketAddr, key: &str, status: &PoolStatus) {
    assert_eq!(redis(primary, &format!("SET {key} filled")).await, "OK");
    for instance in &status.instances {
        until("it has replicated", async || redis(instance.address, &format!("GET {key}")).await == "filled").await;
    }
}

#[tokio::test]
async fn redis_keeps_one_primary_and_its_data_through_a_crash_a_shutdown_and_a_dead_controller() {
    let sandbox = Sandbox::new();
    let haproxy = Haproxy::start_from(&sandbox, include_str!("../../config/redis/haproxy.cfg")).await;
    let example = Example::new(&sandbox, &haproxy);
    let controller = example.start().await;
    let first = settled(&controller, None).await;
    write_everywhere(first, "one", &controller.status().await).await;

    kill_process(pid_of(first).await.unwrap(), Signal::KILL).unwrap();
    let second = settled(&controller, Some(first)).await;
    write_everywhere(second, "two", &controller.status().await).await;

    // Its agent is told to shut down, so it is demoted while it still runs.
    kill_process(getpgid(pid_of(second).await).unwrap(), Signal::TERM).unwrap();
    let third = settled(&controller, Some(second)).await;
    assert!(controller.cli("explain --limit 200").await.contains("- demote "));

    let replicas: Vec<_> =
        controller.status().await.instances.iter().map(|it| it.address).filter(|it| *it != third).collect();
    drop(controller);
    kill_process(pid_of(third).await.unwrap(), Signal::KILL).unwrap();
    for replica in replicas {
        let lost_for = async || {
            redis(replica, "INFO replication")
                .await
                .lines()
                .find_map(|line| line.strip_prefix("master_link_down_since_seconds:")?.trim().parse::<u32>().ok())
        };
        until("it has had no primary for a while", async || lost_for().await >= Some(3)).await;
        assert!(redis(replica, "SET probe 1").await.starts_with("READONLY"), "a role changed with no controller");
    }
    let controller = example.start().await;
    let fourth = settled(&controller, Some(third)).await;
    for through in [fourth, haproxy.address] {
        assert_eq!(redis(through, "MGET one two").await, "filled\nfilled");
    }
}

#[tokio::test]
async fn a_frozen_redis_primary_is_gone_before_its_successor_takes_writes() {
    let sandbox = Sandbox::new();
    let haproxy = Haproxy::start_from(&sandbox, include_str!("../../config/redis/haproxy.cfg")).await;
    let example = Example::new(&sandbox, &haproxy);
    let controller = example.start().await;
    let frozen = settled(&controller, None).await;
    write_everywhere(frozen, "one", &controller.status().await).await;

    kill_process(pid_of(frozen).await.unwrap(), Signal::STOP).unwrap();
    controller.until("another is primary", |it| primary(it).is_some_and(|primary| primary != frozen)).await;
    assert!(tokio::net::TcpStream::connect(frozen).await.is_err());
    assert_eq!(redis(settled(&controller, Some(frozen)).await, "GET one").await, "filled");
}

#[tokio::test]
async fn a_webhook_that_is_down_delays_nothing_else_and_gets_its_signed_order_after_a_restart() {
    const SECRET: &str = "0123456789abcdef";
    let sandbox = Sandbox::new();
    let hook = sandbox.address();
    sandbox.write("secret", SECRET);
    let roles = format!("roles = {{ webhook = 'http://{hook}/roles', secret_file = 'secret' }}");
    let setup = Setup::new(&sandbox, &[QUICK, &roles, &balancer(sandbox.address())]);
    let passes_check = || setup.command("check").output().unwrap().status.success();
    assert!(!passes_check());
    let controller = setup.start().await;
    controller.hold(1, 0).await;
    controller.until("a promotion is ordered", |it| it.instances[0].role == Some(Role::Promoting)).await;
    controller.hold(3, 0).await;
    drop(controller);

    // It fails each order's first delivery.
    let received = Arc::new(Mutex::new(Vec::<(HeaderMap, String)>::new()));
    let log = received.clone();
    let receiver = async move |headers: HeaderMap, body: String| {
        let mut log = log.lock().unwrap();
        let repeated = log.iter().any(|(earlier, _)| earlier["idempotency-key"] == headers["idempotency-key"]);
        log.push((headers, body));
        if repeated { StatusCode::OK } else { StatusCode::BAD_GATEWAY }
    };
    let router = axum::Router::new().route("/roles", axum::routing::post(receiver));
    tokio::spawn(axum::serve(warmfront::http::listen(hook).unwrap(), router).into_future());
    assert!(passes_check());
    let restarted_at = warmfront::clock::now();
    let controller = setup.start().await;
    until("all three orders are delivered twice", async || received.lock().unwrap().len() == 6).await;

    let received = received.lock().unwrap().clone();
    for (headers, body) in &received {
        let (time, signature) =
            headers["warmfront-signature"].to_str().unwrap().strip_prefix("t=").unwrap().split_once(",v1=").unwrap();
        assert_eq!(signature, Token::new(SECRET).unwrap().signature(&format!("{time}.{body}")).unwrap());
    }
    let orders: Vec<warmfront::roles::Order> =
        received.iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect();
    assert!(orders[0] == orders[1] && orders[0].time < restarted_at && received[0].1.contains("\"pool\":\"orders\""));
    assert_eq!(Some(orders[0].instance.address), primary(&controller.status().await));
    assert!(
        orders[2..]
            .iter()
            .all(|order| order.primary.as_ref() == Some(&orders[0].instance) && order.epoch > orders[0].epoch)
    );
}
