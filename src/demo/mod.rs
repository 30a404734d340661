//! `warmfront demo`: the real controller, workers and balancer on this machine, beside a reactive scaler.

mod display;
mod load;
mod reactive;
mod script;
pub mod worker;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::cli::output::Output;
use crate::clock;
use crate::config::Config;
use crate::daemon::Daemon;
use crate::engine::Mode;
use crate::shutdown::Shutdown;
use crate::units::span::{self, SECOND};
use display::{Display, Side};
use load::{Load, Score};
use reactive::Reactive;

const POOL: &str = "orders";
const READY_WITHIN: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// Play one round and end, instead of repeating until Ctrl-C
    #[arg(long)]
    once: bool,
}

#[derive(Serialize)]
struct Scores {
    warmfront: Score,
    reactive: Score,
}

struct Stage<'a> {
    daemon: &'a Daemon,
    reactive: &'a Reactive,
    loads: [Load; 2],
    events: &'a Path,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let mut shutdown = Shutdown::listen()?;
    let directory = tempfile::Builder::new().prefix("warmfront-demo-").tempdir()?;
    let (events, reactive_directory) = (directory.path().join("events.csv"), directory.path().join("reactive"));
    std::fs::write(&events, "time,name,duration,peak\n")?;
    let program = std::env::current_exe()?;
    let config =
        Config::parse(&script::config(&program.to_string_lossy()), Path::new("the demo's config"), directory.path())?;
    let pool = config.pools[POOL].clone();

    let daemon = Daemon::start(config, Mode::Live).await?;
    let reactive = Reactive::start(&pool, &reactive_directory)?;
    let loads =
        [Load::new(daemon.gateway_address(POOL).context("the pool has no balancer")?)?, Load::new(reactive.address())?];
    let stage = Stage { daemon: &daemon, reactive: &reactive, loads, events: &events };
    let played = tokio::select! {
        played = stage.play(args.once, (!output.json).then(Display::new)) => played,
        () = shutdown.requested() => Ok(()),
    };
    let scores = Scores { warmfront: stage.loads[0].final_score().await, reactive: stage.loads[1].final_score().await };

    drop(reactive);
    let stopped =
        tokio::join!(daemon.shut_down(true), crate::provider::stop_all(pool.wiring.provider.open(&reactive_directory)));
    played.and(stopped.0).and(stopped.1)?;
    output.print(&scores, display::summary)
}

impl Stage<'_> {
    async fn play(&self, once: bool, mut display: Option<Display>) -> Result<()> {
        display.iter().for_each(|display| display.introduce(self.daemon.api_address()));
        timeout(READY_WITHIN, self.until_booted()).await.context("the workers did not start")?;
        loop {
            let start = Instant::now();
            let open = format!(
                "{},open,{},{}",
                clock::now() + script::OPEN_AT,
                span::show(script::OPEN_LASTS),
                script::OPEN_PEAK
            );
            crate::files::replace(self.events, format!("time,name,duration,peak\n{open}\n").as_bytes())?;
            tokio::join!(self.offer_load(start), self.narrate(start, display.as_mut()));
            if once {
                return Ok(());
            }
        }
    }

    async fn sides(&self) -> [Side; 2] {
        let ours = self.daemon.statuses().await.pop().map(|status| status.fleet).unwrap_or_default();
        [
            Side { fleet: ours, score: self.loads[0].score() },
            Side { fleet: *self.reactive.census.borrow(), score: self.loads[1].score() },
        ]
    }

    async fn until_booted(&self) {
        while !self.sides().await.iter().all(|side| side.fleet.serving.any() && side.fleet.busy() == side.fleet.serving)
        {
            sleep(SECOND / 10).await;
        }
    }

    /// Random arrivals, the same for both sides.
    async fn offer_load(&self, start: Instant) {
        let mut elapsed = Duration::ZERO;
        while elapsed < script::LENGTH {
            sleep_until(start + elapsed).await;
            self.loads.iter().for_each(Load::send);
            elapsed += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / script::demand(elapsed).0.per_second());
        }
    }

    async fn narrate(&self, start: Instant, display: Option<&mut Display>) {
        let Some(display) = display else { return };
        for elapsed in (0..script::LENGTH.as_secs()).map(Duration::from_secs) {
            sleep_until(start + elapsed + SECOND * 9 / 10).await;
            display.show(elapsed, self.sides().await);
        }
    }
}
