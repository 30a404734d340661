//! A request's body, which notes its progress so that a long upload is not taken for a slow instance.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::Instant;

#[derive(Clone)]
pub struct Progress {
    began: Instant,
    /// Milliseconds from then to the latest frame. None for a request without a body.
    latest: Option<Arc<AtomicU64>>,
}

pub struct Upload {
    body: Incoming,
    pub progress: Progress,
}

impl Upload {
    pub fn new(body: Incoming) -> Self {
        Self { progress: Progress { began: Instant::now(), latest: (!body.is_end_stream()).then(Arc::default) }, body }
    }
}

impl Progress {
    /// Ends once nothing has moved for `limit`.
    pub async fn stalled(&self, limit: Duration) {
        let deadline =
            || self.began + Duration::from_millis(self.latest.as_ref().map_or(0, |it| it.load(Relaxed))) + limit;
        while Instant::now() < deadline() {
            tokio::time::sleep_until(deadline()).await;
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = std::task::ready!(Pin::new(&mut self.body).poll_frame(context));
        if let Some(latest) = &self.progress.latest {
            latest.store(self.progress.began.elapsed().as_millis() as u64, Relaxed);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
