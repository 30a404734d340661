//! Keep-alive connections to one instance.

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::upload::Upload;

/// Shorter than any common server's own idle timeout, so that none closes a connection as we send on it.
const IDLE_FOR: Duration = Duration::from_secs(1);
const CONNECT_WITHIN: Duration = Duration::from_secs(2);

pub type Connection = SendRequest<Upload>;

#[derive(Default)]
pub struct Connections {
    idle: Mutex<Vec<(Instant, Connection)>>,
}

impl Connections {
    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, Connection)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An idle one, or else a new one.
    pub async fn take(&self, address: SocketAddr) -> Option<Connection> {
        {
            let mut idle = self.idle();
            if let Some(index) = idle.iter().rposition(|entry| entry.1.is_ready() && is_usable(entry)) {
                return Some(idle.remove(index).1);
            }
        }
        let stream = tokio::time::timeout(CONNECT_WITHIN, TcpStream::connect(address)).await.ok()?.ok()?;
        stream.set_nodelay(true).ok()?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await.ok()?;
        tokio::spawn(connection.with_upgrades());
        Some(sender)
    }

    pub fn put_back(&self, connection: Connection) {
        self.idle().push((Instant::now(), connection));
    }

    pub fn close_stale(&self) {
        self.idle().retain(is_usable);
    }
}

fn is_usable((since, connection): &(Instant, Connection)) -> bool {
    !connection.is_closed() && since.elapsed() < IDLE_FOR
}
