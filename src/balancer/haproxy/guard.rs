//! Writes the guard's limits into a map, which the rules in `deploy/haproxy-guard.cfg` read.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Socket;
use crate::engine::Admission;

/// Optional routes are admitted only while the rate is this far below the limit.
const OPTIONAL_SHARE: f64 = 0.9;

/// `clock` is the node's own, in Unix seconds, since that is what it compares the expiry with.
pub async fn commands(
    socket: &Socket,
    map: &str,
    admission: &Admission,
    share: f64,
    clock: u64,
    valid_for: Duration,
) -> Result<Vec<String>> {
    let limit = (admission.rate.per_second() * share).ceil().min(1e9);
    let optional = match (admission.optional_off, admission.overloaded) {
        (true, _) => 0.0,
        (false, true) => (limit * OPTIONAL_SHARE).floor(),
        (false, false) => limit,
    };
    let mut wanted: Vec<(&str, u64)> = admission.optional.iter().map(|prefix| (prefix.as_str(), 1)).collect();
    // The expiry goes last, so that stale limits are never revived.
    let queue = (f64::from(admission.queue) * share).ceil();
    wanted.extend([
        ("limit", limit as u64),
        ("optional", optional as u64),
        ("queue", queue as u64),
        ("expires", clock + valid_for.as_secs() + 1),
    ]);

    let mut held = entries(socket, map).await?;
    let mut commands = Vec::new();
    for (key, value) in wanted {
        match held.remove(key) {
            Some(old) if old == value.to_string() => {}
            Some(_) => commands.push(format!("set map {map} {key} {value}")),
            None => commands.push(format!("add map {map} {key} {value}")),
        }
    }
    commands.extend(held.keys().filter(|key| super::is_plain_word(key)).map(|key| format!("del map {map} {key}")));
    Ok(commands)
}

pub async fn entries(socket: &Socket, map: &str) -> Result<HashMap<String, String>> {
    let reply = socket.send(&format!("show map {map}")).await?;
    ensure!(reply.is_empty() || reply.starts_with("0x"), "it has no map {map}; add the guard's rules to the backend");
    let entry = |line: &str| {
        let mut words = line.split_whitespace().skip(1).map(str::to_owned);
        words.next().zip(words.next())
    };
    Ok(reply.lines().filter_map(entry).collect())
}
