//! `warmfront pin`, `pause`, `shed` and `resume`

use anyhow::Result;
use reqwest::Method;

use super::output::Output;
use super::remote::{Remote, RemoteArgs};
use super::words::LocalClock;
use crate::daemon::api::{PinRequest, ShedRequest};
use crate::daemon::views::PoolStatus;

#[derive(clap::Args)]
pub struct PinArgs {
    #[command(flatten)]
    pub remote: RemoteArgs,
    #[command(flatten)]
    pub pin: PinRequest,
}

#[derive(clap::Args)]
pub struct ShedArgs {
    #[command(flatten)]
    pub remote: RemoteArgs,
    #[command(flatten)]
    pub shed: ShedRequest,
}

pub async fn run(remote: RemoteArgs, action: &str, body: impl serde::Serialize, output: Output) -> Result<()> {
    let remote = Remote::new(remote)?;
    let request = remote.about_pool(Method::POST, Some(action)).await?;
    output.print(&remote.send(request.json(&body)).await?, describe)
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
    let off = pool.overrides.optional_off_until.filter(|until| *until > pool.at);
    let off = off.map(|until| {
        format!("{} refuses its optional routes until {}.", pool.name, LocalClock::of(&pool.timezone).second(until))
    });
    let lines = pinned.into_iter().chain(paused).chain(off).reduce(|a, b| format!("{a}\n{b}"));
    lines.unwrap_or_else(|| format!("{} scales by itself.", pool.name))
}
