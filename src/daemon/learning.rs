//! Runs a pool's refits, and its relearning from the store, away from the tick.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::journal::Journal;
use crate::engine::Engine;
use crate::history::BUCKET;
use crate::planner::Learnt;
use crate::store::Mask;
use crate::units::Time;
use crate::units::span::MINUTE;

/// Every pool's refit falls due at the same hour, and they must not take every core.
static SLOW_WORK: Semaphore = Semaphore::const_new(1);

pub async fn slowly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let _turn = SLOW_WORK.acquire().await?;
    Ok(tokio::task::spawn_blocking(work).await?)
}

pub struct Learning {
    running: Option<AbortOnDropHandle<Result<Learnt>>>,
    /// When stored history is next to be read afresh.
    relearn_at: Option<Time>,
    /// When it last was.
    relearnt_at: Time,
}

impl Learning {
    pub fn new() -> Self {
        Self { running: None, relearn_at: Some(Time::default()), relearnt_at: Time::default() }
    }

    /// For when stored history or its masks have changed.
    pub fn relearn(&mut self) {
        self.relearn_at = Some(Time::default());
    }

    /// Whether the engine has yet to take in what is stored.
    pub fn is_behind(&self) -> bool {
        self.relearn_at.is_some() || self.running.is_some()
    }

    pub fn start_what_is_due(&mut self, now: Time, engine: &mut Engine, masks: &[Mask], journal: &Journal) {
        if self.running.is_some() {
            return;
        }
        // A masked load test is served like any demand, and forgotten once it is over.
        let mask_ended = masks.iter().any(|mask| (self.relearnt_at..now).contains(&(mask.to + BUCKET)));
        let task = if self.relearn_at.take_if(|due| now >= *due).is_some() || mask_ended {
            self.relearnt_at = now;
            let (policy, calendar) = (engine.planner().policy().clone(), engine.planner().calendar().clone());
            let (pool, recorder, masks) =
                (Arc::<str>::from(journal.pool()), journal.recorder().clone(), masks.to_vec());
            tokio::spawn(async move {
                // Held from before the read, so that only one pool's history is in memory at a time.
                let _turn = SLOW_WORK.acquire().await?;
                let mut buckets = recorder.with(move |store| store.history(&pool, Time::default()..now)).await?;
                buckets.retain(|bucket| !masks.iter().any(|mask| mask.covers(bucket)));
                Ok(tokio::task::spawn_blocking(move || Learnt::from_history(&policy, calendar, &buckets, now)).await?)
            })
        } else if let Some(refit) = engine.refit() {
            tokio::spawn(slowly(|| refit.run()))
        } else {
            return;
        };
        self.running = Some(AbortOnDropHandle::new(task));
    }

    /// Waits for the job that is running; forever, if none is.
    pub async fn finished(&mut self) -> Result<Learnt> {
        let Some(task) = &mut self.running else { return std::future::pending().await };
        let outcome = task.await.map_err(anyhow::Error::from).flatten();
        self.running = None;
        if outcome.is_err() {
            self.relearn_at = Some(crate::clock::now() + MINUTE);
        }
        outcome
    }
}
