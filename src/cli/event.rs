//! `warmfront event`

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;

use super::output::{Output, table};
use super::remote::{Remote, RemoteArgs};
use super::words::{LocalClock, or_dash, plain};
use crate::calendar::Event;
use crate::daemon::api::plan::{EventChoice, EventList};
use crate::units::{Rate, span};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Announce an event. Events of one name share what is learnt about them
    Add {
        #[command(flatten)]
        remote: RemoteArgs,
        #[arg(long)]
        name: String,
        /// Its start, such as '2027-03-01 10:00' on the pool's clock
        #[arg(long)]
        at: String,
        /// How long it lasts
        #[arg(long = "for", value_parser = span::parse)]
        duration: Duration,
        /// The most requests a second that are expected
        #[arg(long)]
        peak: Option<Rate>,
    },
    /// Show the events that have yet to end
    List(RemoteArgs),
    /// Withdraw events that were added with `event add`
    Remove {
        #[command(flatten)]
        remote: RemoteArgs,
        #[arg(long)]
        name: String,
        /// Only the one that starts then, instead of all that have yet to end
        #[arg(long)]
        at: Option<String>,
    },
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    let (Command::Add { remote, .. } | Command::List(remote) | Command::Remove { remote, .. }) = &command;
    let remote = Remote::new(remote.clone())?;
    let request = async |method| remote.about_pool(method, Some("events")).await;
    let request = match command {
        Command::Add { name, at, duration, peak, .. } => {
            let event = Event { time: remote.clock().await?.read(&at)?, name: name.into(), duration, peak };
            if event.time + duration < crate::clock::now() {
                tracing::warn!("that event is already over; it is kept only to learn from");
            }
            request(Method::POST).await?.json(&event)
        }
        Command::List(_) => request(Method::GET).await?,
        Command::Remove { name, at, .. } => {
            let time = remote.clock().await?.read_optional(at.as_deref())?;
            request(Method::DELETE).await?.query(&EventChoice { name, time })
        }
    };
    output.print(&remote.send(request).await?, describe)
}

fn describe(list: &EventList) -> String {
    let mut events: Vec<_> = list
        .added
        .iter()
        .map(|event| (event, "added"))
        .chain(list.from_file.iter().map(|event| (event, "file")))
        .collect();
    if events.is_empty() {
        return "No event is coming.".into();
    }
    events.sort_by_key(|(event, _)| event.time);
    let clock = LocalClock::of(&list.timezone);
    let row = |(event, source): (&Event, &str)| {
        vec![
            clock.second(event.time),
            span::show(event.duration).to_string(),
            plain(&event.name),
            or_dash(event.peak),
            source.into(),
        ]
    };
    table(&["START", "LASTS", "NAME", "PEAK", "FROM"], events.into_iter().map(row))
}
