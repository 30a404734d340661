use std::process::Command;

use crate::builtin::balancer;
use crate::support::controller::Setup;
use crate::support::{Sandbox, text};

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
    let address = sandbox.address();
    let mut command = Command::new("prometheus");
    command
        .arg("--config.file")
        .arg(sandbox.write("prometheus.yml", &scrape))
        .arg("--storage.tsdb.path")
        .arg(sandbox.path("tsdb"));
    let _prometheus = sandbox.spawn(command.arg(format!("--web.listen-address={address}")), "prometheus.log");

    let names = "/api/v1/label/__name__/values";
    crate::support::until("it has scraped", async || {
        crate::support::code(address, names).await == 200 && text(address, names).await.contains("warmfront_instances")
    })
    .await;
    let scraped = text(address, names).await;
    let words = include_str!("../../deploy/alerts.yml").split(|c: char| !c.is_alphanumeric() && c != '_');
    let used: Vec<&str> = words.filter(|word| word.starts_with("warmfront_")).collect();
    assert!(used.len() >= 4);
    for name in used {
        assert!(scraped.contains(&format!("\"{name}\"")), "{name} is not in {scraped}");
    }
}
