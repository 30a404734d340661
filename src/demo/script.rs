//! What happens in one round of the demo, and the configs of the two scalers.

use std::time::Duration;

use serde_json::json;

use crate::units::{Rate, span};

pub const BOOT: Duration = Duration::from_secs(6);
pub const LENGTH: Duration = Duration::from_secs(75);
pub const OPEN_AT: Duration = Duration::from_secs(15);
pub const OPEN_LASTS: Duration = Duration::from_secs(15);
pub const OPEN_PEAK: f64 = 600.0;
const NEWS_AT: Duration = Duration::from_secs(57);
const NEWS_LASTS: Duration = Duration::from_secs(14);
const NEWS_PEAK: f64 = 400.0;
const QUIET: f64 = 60.0;
pub const CAPACITY: f64 = 50.0;

/// The demand at a moment of the round, and what to call it.
pub fn demand(elapsed: Duration) -> (Rate, &'static str) {
    let (rate, name) = match elapsed {
        at if at < OPEN_AT => (QUIET, "before the open"),
        at if at < OPEN_AT + OPEN_LASTS => (OPEN_PEAK, "the open (announced)"),
        at if (NEWS_AT..NEWS_AT + NEWS_LASTS).contains(&at) => (NEWS_PEAK, "breaking news (unannounced)"),
        _ => (QUIET, "quiet"),
    };
    (Rate::clamped(rate), name)
}

/// warmfront's config. Its rules are sped up to fit a day into a minute.
pub fn config(program: &str) -> String {
    format!(
        r#"
        api.listen = "127.0.0.1:0"
        [pool.orders]
        capacity = {CAPACITY}
        min = 2
        max = 24
        boot = "{boot}"
        drain = "3s"
        warm_cost = 0.25
        timezone = "UTC"
        events = "events.csv"
        rules = {{ short_window = "2s", long_window = "6s", surge_cooldown = "4s", scale_in_every = "1s" }}
        window = [{{ name = "news desk hours", cron = "0 0 * * *", duration = "24h", warm = 8 }}]
        provider = {{ kind = "process", command = {command} }}
        balancer = {{ kind = "builtin", listen = "127.0.0.1:0" }}
        "#,
        boot = span::show(BOOT),
        command = json!(worker_command(program)),
    )
}

fn worker_command(program: &str) -> Vec<String> {
    let (boot, parent) = (span::show(BOOT).to_string(), std::process::id().to_string());
    [program, "demo-worker", "--port", "{port}", "--boot", &boot, "--parent", &parent].map(Into::into).into()
}
