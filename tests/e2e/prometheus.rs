use std::net::SocketAddr;
use std::process::Command;

use crate::builtin::balancer;
use crate::support::controller::Setup;
use crate::support::{Process, Sandbox, code, text, until};

async fn start(sandbox: &Sandbox, config: &str) -> (Process, SocketAddr) {
    let (mut command, address) = (Command::new("prometheus"), sandbox.address());
    command.arg("--config.file").arg(sandbox.write("prometheus.yml", config));
    command.arg("--storage.tsdb.path").arg(sandbox.path("tsdb")).arg(format!("--web.listen-address={address}"));
    let process = sandbox.spawn(&mut command, "prometheus.log");
    until("Prometheus is ready", async || code(address, "/-/ready").await == 200).await;
    (process, address)
}

#[test]
fn the_alert_rules_fire_when_they_should() {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/alerts.test.yml");
    let output =
        Command::new("promtool").args(["test", "rules", tests]).output().expect("tests/run.sh installs promtool");
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
async fn prometheus_scrapes_every_metric_that_an_alert_uses() {
    let sandbox = Sandbox::new();
    let controller = Setup::new(&sandbox, &["exchange = 'XNYS'", &balancer(sandbox.address())]).start().await;
    let scrape = format!(
        "scrape_configs: [{{job_name: warmfront, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]}}]",
        controller.api
    );
    let (_prometheus, address) = start(&sandbox, &scrape).await;

    let names = "/api/v1/label/__name__/values";
    until("it has scraped", async || text(address, names).await.contains("warmfront_instances")).await;
    let scraped = text(address, names).await;
    let words = include_str!("../../deploy/alerts.yml").split(|c: char| !c.is_alphanumeric() && c != '_');
    let used: Vec<&str> = words.filter(|word| word.starts_with("warmfront_")).collect();
    assert!(used.len() >= 4);
    for name in used {
        assert!(scraped.contains(&format!("\"{name}\"")), "{name} is not in {scraped}");
    }
}

#[tokio::test]
async fn history_is_imported_from_a_range_query_of_several_pages() {
    let sandbox = Sandbox::new();
    // Thirty hours of two counters, which rise by 30 and by 12 a second.
    let start_at = warmfront::clock::now().seconds() / 60 * 60 - 34 * 3600;
    let series = |(name, rate): (&str, i64)| {
        (0..=1800)
            .map(move |minute| {
                format!("hits_total{{node=\"{name}\"}} {} {}\n", minute * 60 * rate, start_at + minute * 60)
            })
            .collect::<String>()
    };
    let samples = sandbox.write("samples", &([("a", 30), ("b", 12)].map(series).concat() + "# EOF\n"));
    let backfill = Command::new("promtool")
        .args(["tsdb", "create-blocks-from", "openmetrics"])
        .arg(samples)
        .arg(sandbox.path("tsdb"))
        .output();
    assert!(backfill.unwrap().status.success());
    let (_prometheus, address) = start(&sandbox, "").await;
    let controller = Setup::new(&sandbox, &["min = 0", &balancer(sandbox.address())]).start().await;

    let import = |query| format!("history import --prometheus http://{address} --since 35h --query '{query}'");
    for (query, advice) in
        [("irate(hits_total[3m])", "sum()"), ("sum(hits_total)", "rate()"), ("sum(", "refused"), ("misses", "no data")]
    {
        let refusal = String::from_utf8(controller.try_cli(&import(query)).await.stderr).unwrap();
        assert!(refusal.contains(advice), "{query}: {refusal}");
    }
    assert!(controller.cli(&import("sum(irate(hits_total[3m]))")).await.starts_with("Stored 1d 6h"));
    let exported = controller.cli("history export").await;
    assert!(exported.lines().filter(|row| row.ends_with(",42,42")).count() >= 30 * 360);
}
