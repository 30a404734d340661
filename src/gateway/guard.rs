//! The overload guard's layer: a token bucket, a bounded queue behind it, and optional routes that go first.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::future::{BoxFuture, Either};
use hyper::{Request, Response, StatusCode, header};
use tower::{Service, ServiceExt};

use crate::engine::Admission;

/// The bucket's depth, in seconds of its rate. In overload, all that it lets through at once becomes latency.
const DEPTH: f64 = 0.5;
const DEPTH_IN_OVERLOAD: f64 = 0.1;
const LOOK_EVERY: Duration = Duration::from_millis(2);

/// Marks a reply that the guard gave, which says nothing of the instances' latency or errors.
#[derive(Clone, Copy)]
pub struct Shed;

#[derive(Default)]
pub struct Gate {
    /// With the moment at which it expires.
    admission: ArcSwapOption<(Admission, Instant)>,
    /// Tokens, and when they were counted.
    bucket: Mutex<Option<(f64, Instant)>>,
    /// Tokio's mutex is fair, so those who wait for it are a first-in first-out queue.
    front: tokio::sync::Mutex<()>,
    waiting: AtomicU32,
}

enum Verdict {
    Pass,
    Wait(Duration),
    Refuse,
}

/// A place in the queue, given up when it is dropped.
struct Place(Arc<Gate>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

impl Gate {
    pub fn set(&self, admission: Admission, until: Instant) {
        self.admission.store(Some(Arc::new((admission, until))));
    }

    fn current(&self, now: Instant) -> Option<Arc<(Admission, Instant)>> {
        self.admission.load_full().filter(|current| now < current.1)
    }

    /// A verdict of `Wait` has taken a place in the queue.
    fn judge(&self, path: &str, now: Instant) -> Verdict {
        let Some(current) = self.current(now) else { return Verdict::Pass };
        let (admission, first_in_line) = (&current.0, self.waiting.load(Relaxed) == 0);
        let optional = admission.optional.iter().any(|prefix| path.starts_with(prefix));
        if optional && admission.optional_off {
            Verdict::Refuse
        } else if first_in_line && self.take_token(admission, optional && admission.overloaded, now) {
            Verdict::Pass
        } else if !optional
            && self.waiting.try_update(Relaxed, Relaxed, |count| (count < admission.queue).then_some(count + 1)).is_ok()
        {
            Verdict::Wait(admission.deadline)
        } else if !first_in_line && !admission.overloaded && self.take_token(admission, false, now) {
            // The capacity that the queue waited for has come, and there is enough for all.
            Verdict::Pass
        } else {
            Verdict::Refuse
        }
    }

    /// An optional request leaves half the bucket, so it gets only what the others do not use.
    fn take_token(&self, admission: &Admission, optional: bool, now: Instant) -> bool {
        let rate = admission.rate.per_second();
        let depth = (rate * if admission.overloaded { DEPTH_IN_OVERLOAD } else { DEPTH }).max(4.0);
        let mut bucket = self.bucket.lock().unwrap_or_else(PoisonError::into_inner);
        let (tokens, counted) = bucket.unwrap_or((depth, now));
        let tokens = (tokens + rate * now.duration_since(counted).as_secs_f64()).min(depth);
        let enough = tokens >= 1.0 + if optional { depth / 2.0 } else { 0.0 };
        *bucket = Some((tokens - f64::from(u8::from(enough)), now.max(counted)));
        enough
    }

    async fn wait_for_token(&self) {
        let _front = self.front.lock().await;
        while self.current(Instant::now()).is_some_and(|current| !self.take_token(&current.0, false, Instant::now())) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

#[derive(Clone)]
pub struct Guarded<S> {
    inner: S,
    gate: Arc<Gate>,
}

impl<S> Guarded<S> {
    pub fn new(inner: S, gate: Arc<Gate>) -> Self {
        Self { inner, gate }
    }
}

impl<S, B> Service<Request<B>> for Guarded<S>
where
    S: Service<Request<B>, Response = Response<Body>, Future: Send> + Clone + Send + 'static,
    B: Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        match self.gate.judge(request.uri().path(), Instant::now()) {
            Verdict::Pass => Either::Left(self.inner.call(request)),
            Verdict::Refuse => Either::Right(Box::pin(async { Ok(refusal(StatusCode::TOO_MANY_REQUESTS)) })),
            Verdict::Wait(deadline) => {
                let (place, inner) = (Place(self.gate.clone()), self.inner.clone());
                Either::Right(Box::pin(async move {
                    let admitted = tokio::time::timeout(deadline, place.0.wait_for_token()).await.is_ok();
                    drop(place);
                    if admitted { inner.oneshot(request).await } else { Ok(refusal(StatusCode::SERVICE_UNAVAILABLE)) }
                }))
            }
        }
    }
}

fn refusal(status: StatusCode) -> Response<Body> {
    (status, [(header::RETRY_AFTER, "1")], axum::Extension(Shed)).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::rate;
    use crate::units::span::{HOUR, SECOND};

    fn gate(per_second: f64, overloaded: bool, queue: u32, until: Instant) -> Arc<Gate> {
        let (gate, optional) = (Arc::new(Gate::default()), ["/ads".to_owned()].into());
        gate.set(
            Admission { rate: rate(per_second), overloaded, queue, deadline: HOUR, optional, optional_off: false },
            until,
        );
        gate
    }

    /// How many of each path pass, when each is offered `each` times a second for ten seconds.
    fn passed(gate: &Gate, start: Instant, each: u32) -> [usize; 2] {
        let arrivals = (0..10 * each).map(|index| {
            ["/ads/1", "/order"].map(|path| matches!(gate.judge(path, start + SECOND * index / each), Verdict::Pass))
        });
        arrivals.fold([0, 0], |[ads, orders], [ad, order]| [ads + usize::from(ad), orders + usize::from(order)])
    }

    #[test]
    fn optional_routes_get_only_what_the_others_leave() {
        let start = Instant::now();
        let [ads, orders] = passed(&gate(100.0, true, 0, start + HOUR), start, 70);
        assert!(orders == 700 && (295..=310).contains(&ads), "{ads} and {orders}");
        let [ads, orders] = passed(&gate(100.0, true, 0, start + HOUR), start, 300);
        assert!(ads < 5 && (1000..=1010).contains(&orders), "{ads} and {orders}");
    }

    #[test]
    fn limits_expire() {
        let start = Instant::now();
        assert_eq!(passed(&gate(1.0, true, 0, start), start, 100), [1000, 1000]);
    }

    #[tokio::test]
    async fn the_queue_is_bounded_and_empties_in_order_when_capacity_comes() {
        let gate = gate(1e-9, true, 3, Instant::now() + HOUR);
        let served = Arc::new(Mutex::new(Vec::new()));
        let log = served.clone();
        let instance = tower::service_fn(move |request: Request<u32>| {
            log.lock().unwrap().push(*request.body());
            async { Ok::<_, ()>(Response::new(Body::empty())) }
        });
        let mut guarded = Guarded::new(instance, gate.clone());
        let replies: Vec<_> = (0..9).map(|index| tokio::spawn(guarded.call(Request::new(index)))).collect();
        tokio::task::yield_now().await;
        assert_eq!(served.lock().unwrap().len(), 4, "the bucket's least depth");
        gate.set(
            Admission { rate: rate(1000.0), ..gate.current(Instant::now()).unwrap().0.clone() },
            Instant::now() + HOUR,
        );
        let statuses = futures_util::future::join_all(replies)
            .await
            .into_iter()
            .map(|reply| reply.unwrap().unwrap().status().as_u16());
        assert_eq!(statuses.collect::<Vec<_>>(), [200, 200, 200, 200, 200, 200, 200, 429, 429]);
        assert_eq!(*served.lock().unwrap(), [0, 1, 2, 3, 4, 5, 6]);
    }
}
