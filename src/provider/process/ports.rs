//! Free ports that stay free while a slow application boots.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

use anyhow::{Context, Result};

/// Keeps other pools and controllers on this machine off a port. The lock is a UDP socket, which needs no disk
/// and ends with its process; its number differs so that the application may use UDP too.
pub struct Reservation {
    _lock: UdpSocket,
}

impl Reservation {
    pub fn of(port: u16) -> Option<Self> {
        UdpSocket::bind((Ipv4Addr::LOCALHOST, port ^ 0x8000)).ok().map(|lock| Self { _lock: lock })
    }

    pub fn any(host: IpAddr, (low, high): (u16, u16)) -> Result<(SocketAddr, Self)> {
        // A random start makes it unlikely that a port which was just given up is taken again at once.
        let start = fastrand::u16(low..=high);
        let free = (start..=high).chain(low..start).find_map(|port| {
            let reservation = Self::of(port)?;
            TcpListener::bind((host, port)).ok().map(|_| (SocketAddr::new(host, port), reservation))
        });
        free.with_context(|| format!("no port from {low} to {high} is free on {host}"))
    }
}
