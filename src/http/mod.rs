//! HTTP plumbing that the controller, the agent and the commands share.

mod guard;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hyper::body::{Body, Incoming};
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use guard::{Guard, Token};

/// Also how long an idle keep-alive connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// A cliff opens thousands of connections at once; the library's default queue holds 128.
const BACKLOG: u32 = 8192;

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

/// Gives each connection a task until `stop`, and then waits for those tasks.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    mut listener: TcpListener,
    stop: &CancellationToken,
    handle: impl Fn(TcpStream, SocketAddr) -> F,
) {
    let connections = TaskTracker::new();
    while let Some((stream, peer)) = stop.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await {
        _ = stream.set_nodelay(true);
        connections.spawn(handle(stream, peer));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// Serves one connection. After `stop`, the request in flight is finished first.
pub async fn serve<S, B>(stream: TcpStream, service: S, stop: CancellationToken)
where
    S: tower::Service<Request<Incoming>, Response = Response<B>, Error = std::convert::Infallible> + Clone,
    B: Body<Error: Into<tower::BoxError>> + 'static,
{
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let connection = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)).with_upgrades();
    let mut connection = std::pin::pin!(connection);
    // An error here is a client that went away or spoke nonsense, which hyper has already answered.
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

/// A client for plain HTTP, which loads no certificates.
pub fn client(timeout: Duration) -> Result<reqwest::Client> {
    Ok(builder(timeout).tls_certs_only([]).build()?)
}

/// A client for `url`. If that is HTTPS, it trusts the system's certificates.
pub fn outside_client(url: &url::Url, timeout: Duration) -> Result<reqwest::Client> {
    if url.scheme() == "https" { Ok(builder(timeout).build()?) } else { client(timeout) }
}

/// Calls go to the very address that the operator gave: through no proxy, and following no redirect.
fn builder(timeout: Duration) -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(timeout)
}

/// The body of a successful reply, up to `limit` bytes.
pub async fn fetch(request: reqwest::RequestBuilder, limit: usize) -> Result<Vec<u8>> {
    body(successful(request).await?, limit).await
}

/// Reads a successful reply to its end, and keeps none of it.
pub async fn expect_success(request: reqwest::RequestBuilder) -> Result<()> {
    let mut response = successful(request).await?;
    while response.chunk().await.map_err(without_url)?.is_some() {}
    Ok(())
}

async fn successful(request: reqwest::RequestBuilder) -> Result<reqwest::Response> {
    let response = request.send().await.map_err(without_url)?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    Ok(response)
}

pub async fn body(mut response: reqwest::Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(without_url)? {
        ensure!(body.len() + chunk.len() <= limit, "its reply is larger than {limit} bytes");
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// A URL may hold a secret.
pub fn without_url(error: reqwest::Error) -> anyhow::Error {
    anyhow!("{}", anyhow::Error::from(error.without_url()).root_cause())
}
