//! Follows a pool's events file, so that a sale added to it needs no reload.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::runner::Handle;
use crate::clock;
use crate::config::EventsFile;
use crate::units::span::DAY;

const LOOK_EVERY: Duration = Duration::from_secs(2);

pub async fn follow(file: EventsFile, pool: Handle) {
    let stamp =
        || file.path.metadata().ok().map(|file| (file.modified().unwrap_or(SystemTime::UNIX_EPOCH), file.len()));
    let (mut seen, mut read_at) = (None, Instant::now());
    loop {
        let before = stamp();
        tokio::time::sleep(LOOK_EVERY).await;
        // A file that is still changing is being written, and may be cut short.
        if stamp() != before || seen == Some(before) && read_at.elapsed() < DAY {
            continue;
        }
        (seen, read_at) = (Some(before), Instant::now());
        let source = file.clone();
        let Ok(events) = tokio::task::spawn_blocking(move || source.read(clock::now())).await else { return };
        let applied = pool.with(move |runner| {
            let problem = events.as_ref().err().map(|error| format!("{error:#}; its earlier events still hold"));
            runner.set_problem("the events file".into(), problem);
            if let Some(events) = events.ok().filter(|events| *events != runner.settings.calendar.events) {
                Arc::make_mut(&mut runner.settings.calendar).events = events;
                runner.apply_settings();
            }
        });
        if applied.await.is_err() {
            return;
        }
    }
}
