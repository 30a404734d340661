use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use warmfront::contract::Status;
use warmfront::pool::Condition;

use crate::support::load::Load;
use crate::support::{Process, Sandbox, WARMFRONT, app, client, code, eventually, text, until};

struct Pair {
    app: SocketAddr,
    agent: SocketAddr,
    sandbox: Sandbox,
}

impl Pair {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        Self { app: sandbox.address(), agent: sandbox.address(), sandbox }
    }

    fn start_app(&self) -> Process {
        let words = app::command(&self.sandbox, Duration::ZERO);
        self.sandbox
            .spawn(Command::new(&words[0]).args(&words[1..]).env("PORT", self.app.port().to_string()), "app.log")
    }

    /// `APP` in the flags stands for the application's URL.
    async fn start_agent(&self, flags: &str) -> Process {
        let line = format!("agent --listen {} --health APP/health {flags}", self.agent)
            .replace("APP", &format!("http://{}", self.app));
        let mut command = Command::new(WARMFRONT);
        command
            .args(shlex::split(&line).unwrap())
            .env("TMPDIR", self.sandbox.path(""))
            .current_dir(self.sandbox.path(""));
        let process = self.sandbox.spawn(&mut command, "agent.log");
        until("the agent answers", async || code(self.agent, "/warmfront/live").await != 0).await;
        process
    }

    async fn status(&self) -> Status {
        serde_json::from_str(&text(self.agent, "/warmfront/status").await).unwrap()
    }

    async fn becomes(&self, state: Condition) {
        until(&format!("it is {state:?}"), async || self.status().await.state == state).await;
    }

    async fn post(&self, action: &str) -> u16 {
        client().post(format!("http://{}/warmfront/{action}", self.agent)).send().await.unwrap().status().as_u16()
    }

    /// Liveness and readiness.
    async fn probes(&self) -> (u16, u16) {
        (code(self.agent, "/warmfront/live").await, code(self.agent, "/warmfront/ready").await)
    }
}

#[tokio::test]
async fn rule_15_it_is_warm_only_after_health_and_warm_up_and_ready_only_when_told() {
    let pair = Pair::new();
    let _agent = pair
        .start_agent("--warmup APP/order --warmup-requests 3 --warmup-command 'test -e primed' --rewarm 200ms")
        .await;
    assert_eq!(
        (pair.status().await.state, pair.probes().await, pair.post("go-live").await),
        (Condition::Starting, (200, 503), 409)
    );
    let _app = pair.start_app();
    until("the command fails", async || {
        pair.status().await.detail.is_some_and(|detail| detail.contains("the command ended"))
    })
    .await;
    assert_eq!(pair.status().await.state, Condition::Starting);

    pair.sandbox.write("primed", "");
    pair.becomes(Condition::Warm).await;
    let warmups = async || text(pair.app, "/warmups").await.parse::<u32>().unwrap();
    let so_far = warmups().await;
    until("the warm-up is repeated", async || warmups().await >= so_far + 6).await;
    assert_eq!((pair.probes().await, text(pair.app, "/orders").await.as_str()), ((200, 503), "0"));
    assert_eq!((pair.post("go-live").await, pair.probes().await), (200, (200, 200)));
    assert_eq!((pair.post("drain").await, pair.probes().await), (200, (200, 503)));

    pair.sandbox.write("sick", "");
    pair.becomes(Condition::Failing).await;
    assert_eq!(pair.probes().await, (503, 503));
}

#[tokio::test]
async fn it_goes_live_only_once_its_dependencies_answer() {
    let pair = Pair::new();
    let database = pair.sandbox.address();
    let _both = (
        pair.start_app(),
        pair.start_agent(&format!("--depends tcp://user:hunter2@{database} --depends APP/health")).await,
    );
    pair.becomes(Condition::Warm).await;
    assert_eq!(pair.post("go-live").await, 409);
    let detail = pair.status().await.detail.unwrap();
    assert!(detail.contains(&database.to_string()) && !detail.contains("hunter2"), "{detail}");
    let _listening = std::net::TcpListener::bind(database).unwrap();
    assert_eq!(pair.post("go-live").await, 200);
}

#[tokio::test]
async fn it_keeps_its_state_through_its_own_restart_but_not_through_the_applications() {
    let pair = Pair::new();
    let (app, agent) = (pair.start_app(), pair.start_agent("").await);
    pair.becomes(Condition::Warm).await;
    pair.post("go-live").await;
    drop(agent);
    let agent = pair.start_agent("").await;
    assert_eq!(pair.probes().await, (200, 200));

    drop((agent, app));
    let _both = (pair.start_agent("").await, pair.start_app());
    pair.becomes(Condition::Warm).await;
}

#[tokio::test]
async fn on_sigterm_it_fails_readiness_while_the_application_still_serves() {
    let pair = Pair::new();
    let words = app::command(&pair.sandbox, Duration::ZERO);
    let mut command = Command::new(WARMFRONT);
    command.args([
        "agent",
        "--drain",
        "1h",
        "--listen",
        &pair.agent.to_string(),
        "--health",
        &format!("tcp://{}", pair.app),
        "--",
    ]);
    let mut agent = pair.sandbox.spawn(command.args(words).env("PORT", pair.app.port().to_string()), "agent.log");
    until("it is live", async || code(pair.agent, "/warmfront/live").await == 200 && pair.post("go-live").await == 200)
        .await;

    agent.signal(Signal::TERM);
    pair.becomes(Condition::Leaving).await;
    assert_eq!((pair.probes().await, code(pair.app, "/order").await), ((200, 503), 200));
    // A second signal cuts the drain short.
    agent.signal(Signal::TERM);
    assert!(agent.ended().await.success());
    assert_eq!(code(pair.app, "/health").await, 0);
}

#[tokio::test]
async fn it_reports_the_applications_own_metrics() {
    let pair = Pair::new();
    let flags = "--metrics APP/metrics --requests-metric requests_total --errors-metric 'requests_total{status=~\"5..\"}' \
                 --latency-metric latency_seconds --load-metric in_flight --load-limit 5";
    let _both = (pair.start_app(), pair.start_agent(flags).await);
    pair.becomes(Condition::Warm).await;
    let _overload = Load::start(&[pair.app], 150);
    let vitals = eventually("it is overloaded", async || {
        let vitals = pair.status().await.vitals;
        (vitals.errors? > 50.0 && (130.0..170.0).contains(&vitals.requests?)).then_some(vitals)
    })
    .await;
    assert!(vitals.load.unwrap() >= 80.0 && vitals.latency_ms.unwrap() > 80.0, "{vitals:?}");
}

#[tokio::test]
async fn rule_14_orders_need_the_token_but_probes_do_not() {
    let pair = Pair::new();
    pair.sandbox.write("token", "0123456789abcdef\r\n");
    let _agent = pair.start_agent("--token-file token").await;
    assert_eq!((pair.post("drain").await, pair.probes().await), (401, (200, 503)));
    let signed = client().post(format!("http://{}/warmfront/drain", pair.agent)).bearer_auth("0123456789abcdef");
    assert_eq!(signed.send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn an_order_runs_once_a_stale_one_never_and_a_failed_promotion_still_claims_the_role() {
    let pair = Pair::new();
    pair.sandbox.write("role.sh", "echo $WARMFRONT_ORDER $WARMFRONT_EPOCH >> orders; test ! -e fail");
    let flags = "--role-command 'sh role.sh'";
    let (_app, agent) = (pair.start_app(), pair.start_agent(flags).await);
    let order = async |kind: &str, epoch: u64| {
        let instance = serde_json::json!({ "id": "a", "address": pair.app });
        let order = serde_json::json!({ "key": epoch.to_string(), "epoch": epoch, "time": "2027-01-04T00:00:00Z", "kind": kind, "group": 1, "instance": instance });
        let reply = client().post(format!("http://{}/warmfront/role", pair.agent)).json(&order).send().await.unwrap();
        (reply.status().as_u16(), pair.status().await.role.primary_of.is_some())
    };
    assert_eq!(
        [order("promote", 5).await, order("promote", 5).await, order("demote", 4).await],
        [(200, true), (200, true), (409, true)]
    );
    drop(agent);
    let _agent = pair.start_agent(flags).await;
    assert_eq!([order("promote", 5).await, order("demote", 6).await], [(200, true), (200, false)]);
    pair.sandbox.write("fail", "");
    assert_eq!(order("promote", 7).await, (409, true));
    assert_eq!(std::fs::read_to_string(pair.sandbox.path("orders")).unwrap(), "promote 5\ndemote 6\npromote 7\n");
}
