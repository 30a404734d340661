//! The instances behind the gateway, with their requests in flight and their idle connections.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::SetOnce;

use crate::balancer::NodeRoute;
use crate::pool::{InstanceId, Member};

/// Shorter than any common server's own idle timeout, so that none closes a connection as we send on it.
const IDLE_FOR: Duration = Duration::from_secs(1);
const CONNECT_WITHIN: Duration = Duration::from_secs(2);

pub struct Backends {
    all: ArcSwap<Vec<Arc<Backend>>>,
    turn: AtomicUsize,
    told: SetOnce<()>,
    pub timeout: ArcSwap<Duration>,
}

pub struct Backend {
    id: InstanceId,
    address: SocketAddr,
    in_rotation: AtomicBool,
    /// It refused a connection since the last sync. It would otherwise look the least loaded.
    refusing: AtomicBool,
    in_flight: AtomicU64,
    idle: Mutex<Vec<(Instant, SendRequest<Incoming>)>>,
}

/// One request's claim on an instance. It counts as in flight until this is dropped.
pub struct Lease {
    backend: Arc<Backend>,
    /// Goes back to the idle ones afterwards.
    pub connection: Option<SendRequest<Incoming>>,
}

impl Backends {
    pub fn new(timeout: Duration) -> Self {
        Self {
            all: ArcSwap::default(),
            turn: AtomicUsize::new(0),
            told: SetOnce::new(),
            timeout: ArcSwap::from_pointee(timeout),
        }
    }

    pub async fn first_membership(&self) {
        self.told.wait().await;
    }

    pub fn replace(&self, members: &[Member]) {
        let current = self.all.load();
        let known: HashMap<_, _> = current.iter().map(|backend| ((&backend.id, backend.address), backend)).collect();
        let backend = |member: &Member| {
            known.get(&(&member.id, member.address)).map_or_else(|| Backend::new(member), |known| Arc::clone(known))
        };
        let all: Vec<_> = members.iter().map(backend).collect();
        self.all.store(Arc::new(all.clone()));
        // Into rotation first, so that a swap never leaves none.
        for in_rotation in [true, false] {
            for (backend, _) in all.iter().zip(members).filter(|(_, member)| member.in_rotation == in_rotation) {
                backend.in_rotation.store(in_rotation, Relaxed);
                backend.refusing.store(false, Relaxed);
                backend.idle().retain(is_usable);
            }
        }
        _ = self.told.set(());
    }

    pub fn routes(&self) -> HashMap<InstanceId, NodeRoute> {
        let route = |backend: &Backend| NodeRoute {
            in_rotation: backend.in_rotation.load(Relaxed),
            healthy: None,
            in_flight: backend.in_flight.load(Relaxed),
        };
        self.all.load().iter().map(|backend| (backend.id.clone(), route(backend))).collect()
    }

    /// The instance in rotation with the fewest requests in flight. Equals take turns.
    pub fn lease(&self) -> Option<Lease> {
        let all = self.all.load();
        let turn = self.turn.fetch_add(1, Relaxed);
        let serving = || all.iter().filter(|backend| backend.in_rotation.load(Relaxed));
        let first = turn.checked_rem(serving().count())?;
        let in_turn = serving().skip(first).chain(serving().take(first));
        let backend =
            in_turn.min_by_key(|backend| (backend.refusing.load(Relaxed), backend.in_flight.load(Relaxed)))?;
        backend.in_flight.fetch_add(1, Relaxed);
        Some(Lease { backend: backend.clone(), connection: None })
    }
}

impl Backend {
    fn new(member: &Member) -> Arc<Self> {
        let (refusing, in_flight, idle) = Default::default();
        let in_rotation = AtomicBool::new(member.in_rotation);
        Arc::new(Self { id: member.id.clone(), address: member.address, in_rotation, refusing, in_flight, idle })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, SendRequest<Incoming>)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn dial(&self) -> Option<SendRequest<Incoming>> {
        let stream = tokio::time::timeout(CONNECT_WITHIN, TcpStream::connect(self.address)).await.ok()?.ok()?;
        stream.set_nodelay(true).ok()?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await.ok()?;
        tokio::spawn(connection.with_upgrades());
        Some(sender)
    }
}

fn is_usable((since, connection): &(Instant, SendRequest<Incoming>)) -> bool {
    !connection.is_closed() && since.elapsed() < IDLE_FOR
}

impl Lease {
    pub fn address(&self) -> SocketAddr {
        self.backend.address
    }

    /// An idle connection, or else a new one.
    pub async fn connect(&self) -> Option<SendRequest<Incoming>> {
        {
            let mut idle = self.backend.idle();
            if let Some(index) = idle.iter().rposition(|entry| entry.1.is_ready() && is_usable(entry)) {
                return Some(idle.remove(index).1);
            }
        }
        let dialled = self.backend.dial().await;
        self.backend.refusing.store(dialled.is_none(), Relaxed);
        dialled
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|connection| !connection.is_closed()) {
            self.backend.idle().push((Instant::now(), connection));
        }
        self.backend.in_flight.fetch_sub(1, Relaxed);
    }
}
