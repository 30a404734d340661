//! The outermost layer: it counts every request as it arrives, whatever then becomes of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use hyper::Response;
use tower::Service;

use super::guard::Shed;
use crate::signal::Counters;

#[derive(Default)]
pub struct Totals {
    offered: AtomicU64,
    completed: AtomicU64,
    failed: AtomicU64,
    waited_micros: AtomicU64,
}

impl Totals {
    /// The counters, and the time that the completed requests waited for their replies to start.
    pub fn read(&self) -> (Counters, Duration) {
        let [offered, completed, failed] =
            [&self.offered, &self.completed, &self.failed].map(|count| count.load(Relaxed));
        (Counters { offered, completed, failed }, Duration::from_micros(self.waited_micros.load(Relaxed)))
    }
}

#[derive(Clone)]
pub struct Metered<S> {
    inner: S,
    totals: Arc<Totals>,
}

impl<S> Metered<S> {
    pub fn new(inner: S, totals: Arc<Totals>) -> Self {
        Self { inner, totals }
    }
}

/// Counts a request as failed unless told otherwise, so that one whose client gave up waiting is counted too.
struct Pending {
    totals: Arc<Totals>,
    began: Instant,
    failed: bool,
    shed: bool,
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.shed {
            return;
        }
        self.totals.waited_micros.fetch_add(self.began.elapsed().as_micros() as u64, Relaxed);
        self.totals.completed.fetch_add(1, Relaxed);
        self.totals.failed.fetch_add(self.failed.into(), Relaxed);
    }
}

impl<S, R, B> Service<R> for Metered<S>
where
    S: Service<R, Response = Response<B>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: R) -> Self::Future {
        self.totals.offered.fetch_add(1, Relaxed);
        let pending = Pending { totals: self.totals.clone(), began: Instant::now(), failed: true, shed: false };
        let reply = self.inner.call(request);
        Box::pin(async move {
            let (mut pending, response) = (pending, reply.await?);
            pending.failed = response.status().is_server_error();
            pending.shed = response.extensions().get::<Shed>().is_some();
            drop(pending);
            Ok(response)
        })
    }
}
