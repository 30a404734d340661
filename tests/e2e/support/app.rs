//! The application under test: slow to boot, of limited capacity, and steered by files in its sandbox.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::Sandbox;

/// What configs state. Five slots of 80 ms complete at most 62 a second.
pub const CAPACITY: u32 = 50;
const SLOTS: usize = 5;
const WORK: Duration = Duration::from_millis(80);
const PATIENCE: Duration = Duration::from_secs(2);

struct App {
    address: SocketAddr,
    directory: PathBuf,
    slots: Semaphore,
    orders: AtomicU64,
    warmups: AtomicU64,
    errors: AtomicU64,
    busy_micros: AtomicU64,
    live: AtomicBool,
}

/// The command that starts it, on the port in `PORT`.
pub fn command(sandbox: &Sandbox, boot: Duration) -> Vec<String> {
    let settings = json!([sandbox.path(""), sandbox.ip, boot.as_millis() as u64, std::process::id()]);
    let program = std::env::current_exe().unwrap().display().to_string();
    // The test harness gives up if it cannot print, as when a test has filled the disk.
    let script = r#"TEST_APP=$0 exec "$1" --exact application --ignored >/dev/null"#;
    ["sh".into(), "-c".into(), script.into(), settings.to_string(), program].into()
}

pub fn run_if_asked() {
    let Ok(settings) = std::env::var("TEST_APP") else { return };
    let (directory, ip, boot, owner): (PathBuf, std::net::IpAddr, u64, i32) = serde_json::from_str(&settings).unwrap();
    let address = SocketAddr::new(ip, std::env::var("PORT").unwrap().parse().unwrap());
    let (orders, warmups, errors, busy_micros, live) = Default::default();
    let app =
        Arc::new(App { address, directory, slots: Semaphore::new(SLOTS), orders, warmups, errors, busy_micros, live });
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        tokio::spawn(serve(app.clone(), Duration::from_millis(boot)));
        let owner = rustix::process::Pid::from_raw(owner).unwrap();
        while app.directory.exists() && rustix::process::test_kill_process(owner).is_ok() {
            sleep(Duration::from_millis(200)).await;
        }
    });
    std::process::exit(0);
}

type Shared = State<Arc<App>>;

async fn serve(app: Arc<App>, boot: Duration) {
    sleep(boot).await;
    let listener = warmfront::http::listen(app.address).unwrap();
    let contract = |live: Option<bool>| {
        async move |State(app): Shared| {
            live.into_iter().for_each(|live| app.live.store(live, Relaxed));
            Json(json!({ "state": if app.live.load(Relaxed) { "live" } else { "warm" } }))
        }
    };
    let router = Router::new()
        .route("/order", get(order))
        .route("/held", get(held))
        .route("/echo", any(async |request: Request| (request.headers().clone(), Body::new(request.into_body()))))
        .route("/length", post(async |body: String| format!("{} bytes", body.len())))
        .route("/socket", get(super::websocket::echo))
        .route(
            "/health",
            get(
                async |State(app): Shared| {
                    if app.has("sick") { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK }
                },
            ),
        )
        .route("/orders", get(async |State(app): Shared| app.orders.load(Relaxed).to_string()))
        .route("/warmups", get(async |State(app): Shared| app.warmups.load(Relaxed).to_string()))
        .route("/pid", get(async || std::process::id().to_string()))
        .route("/metrics", get(metrics))
        .route("/warmfront/status", get(contract(None)))
        .route("/warmfront/go-live", post(contract(Some(true))))
        .route("/warmfront/drain", post(contract(Some(false))))
        .with_state(app);
    axum::serve(axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true)), router)
        .await
        .unwrap();
}

impl App {
    fn has(&self, file: &str) -> bool {
        self.directory.join(file).exists()
    }

    fn has_own(&self, file: &str) -> bool {
        self.has(&format!("{file}-{}", self.address.port()))
    }
}

/// Answers with its own address. While the file `slow` exists, it is half as fast. The files
/// `crawling-PORT` and `broken-PORT` make one instance ten times slower, or fail at once.
async fn order(State(app): Shared, headers: HeaderMap) -> Result<String, StatusCode> {
    if headers.contains_key("warmfront-warmup") {
        app.warmups.fetch_add(1, Relaxed);
        return Ok(String::new());
    }
    app.orders.fetch_add(1, Relaxed);
    if app.has_own("broken") {
        return Err(StatusCode::INTERNAL_SERVER_ERROR);
    }
    let began = Instant::now();
    let Ok(_slot) = tokio::time::timeout(PATIENCE, app.slots.acquire()).await else {
        app.errors.fetch_add(1, Relaxed);
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    };
    let slowness = if app.has_own("crawling") { 10 } else { 1 + u32::from(app.has("slow")) };
    sleep(WORK * slowness).await;
    app.busy_micros.fetch_add(began.elapsed().as_micros() as u64, Relaxed);
    Ok(app.address.to_string())
}

/// A slow request: it is answered once the file `release` exists.
async fn held(State(app): Shared) -> String {
    while !app.has("release") {
        sleep(Duration::from_millis(50)).await;
    }
    app.address.to_string()
}

async fn metrics(State(app): Shared) -> String {
    let (errors, busy) = (app.errors.load(Relaxed), app.busy_micros.load(Relaxed) as f64 / 1e6);
    let (served, in_flight) = (app.orders.load(Relaxed) - errors, SLOTS - app.slots.available_permits());
    format!(
        "requests_total{{status=\"200\"}} {served}\nrequests_total{{status=\"503\"}} {errors}\n\
         latency_seconds_sum {busy}\nlatency_seconds_count {served}\nin_flight {in_flight}\n"
    )
}
