//! A small application that boots slowly and handles only so many requests a second.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::units::span;

/// With these, a worker completes at most 62 requests a second.
const SLOTS: usize = 5;
const WORK: Duration = Duration::from_millis(80);
/// A request that has waited this long for a slot is refused.
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, env = "PORT")]
    port: u16,
    #[arg(long, default_value = "0s", value_parser = span::parse)]
    boot: Duration,
    /// End when this process does, however it ends
    #[arg(long)]
    parent: Option<u32>,
}

pub async fn run(args: Args) -> Result<()> {
    let orphaned = async {
        while args.parent.is_none_or(|parent| parent == std::os::unix::process::parent_id()) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        () = orphaned => Ok(()),
        served = serve(args.port, args.boot) => served,
    }
}

async fn serve(port: u16, boot: Duration) -> Result<()> {
    tokio::time::sleep(boot).await;
    let slots = Arc::new(Semaphore::new(SLOTS));
    let order = async move || {
        let Ok(_slot) = tokio::time::timeout(PATIENCE, slots.acquire()).await else {
            return StatusCode::SERVICE_UNAVAILABLE;
        };
        tokio::time::sleep(WORK).await;
        StatusCode::OK
    };
    let (router, stop) =
        (Router::new().route("/health", get(async || "ok\n")).fallback(order), CancellationToken::new());
    let listener = crate::http::listen((Ipv4Addr::LOCALHOST, port).into())?;
    crate::http::accept(listener, &stop, |stream, _| crate::http::serve(stream, router.clone(), stop.clone())).await;
    Ok(())
}
