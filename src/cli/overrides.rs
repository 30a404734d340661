//! `warmfront pin`, `pause` and `resume`

use anyhow::Result;
use reqwest::Method;

use super::output::Output;
use super::remote::{Remote, RemoteArgs};
use super::words::LocalClock;
use crate::daemon::api::PinRequest;
use crate::daemon::views::PoolStatus;

#[derive(clap::Args)]
pub struct PinArgs {
    #[command(flatten)]
    pub remote: RemoteArgs,
    #[command(flatten)]
    pub pin: PinRequest,
}

pub async fn run(remote: RemoteArgs, action: &str, pin: Option<PinRequest>, output: Output) -> Result<()> {
    let remote = Remote::new(remote)?;
    let request = remote.about_pool(Method::POST, Some(action)).await?;
    output.print(&remote.send(request.json(&pin)).await?, describe)
}

fn describe(pool: &PoolStatus) -> String {
    let pinned = pool.overrides.pin.map(|pin| {
        let (how, until) =
            (if pin.exact { "exactly" } else { "at least" }, LocalClock::of(&pool.timezone).second(pin.until));
        format!("{} holds {how} {} serving and {} warm until {until}.", pool.name, pin.serving, pin.warm)
    });
    let paused = pool
        .overrides
        .paused
        .then(|| format!("{} is paused: it follows neither demand nor the calendar until `resume`.", pool.name));
    let lines = pinned.into_iter().chain(paused).reduce(|a, b| format!("{a}\n{b}"));
    lines.unwrap_or_else(|| format!("{} scales by itself.", pool.name))
}
