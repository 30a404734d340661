//! Which instance gets a request.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::str::FromStr;

use hyper::Request;
use hyper::header::{COOKIE, HeaderName};
use serde::Deserialize;

use crate::units::deserialize_from_str;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    #[default]
    LeastInFlight,
    RoundRobin,
    Random,
    LeastLatency,
    Hash,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HashKey {
    Header(HeaderName),
    Cookie(String),
    Query(String),
}

/// What a choice weighs of one instance.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub address: SocketAddr,
    /// Above zero.
    pub weight: f64,
    pub in_flight: f64,
    pub latency: f64,
    /// What it has been owed by turn-taking so far.
    pub credit: f64,
}

/// Returns an index. Settles the candidates' credits, which the caller keeps for the next choice.
pub fn choose(algorithm: Algorithm, key: Option<u64>, candidates: &mut [Candidate]) -> Option<usize> {
    match (algorithm, key) {
        (Algorithm::Random, _) => race(candidates, |_| fastrand::f64()),
        // Rendezvous hashing: a key moves only if its own instance leaves, or a new one wins it.
        (Algorithm::Hash, Some(key)) => {
            race(candidates, |candidate| hash_of((key, candidate.address)) as f64 / u64::MAX as f64)
        }
        (Algorithm::RoundRobin, _) => take_turns(candidates, |_| 0.0),
        (Algorithm::LeastLatency, _) => take_turns(candidates, |it| (it.in_flight + 1.0) * it.latency / it.weight),
        (Algorithm::LeastInFlight | Algorithm::Hash, _) => take_turns(candidates, |it| it.in_flight / it.weight),
    }
}

/// Each draws a time that is exponential at the rate of its weight, so each wins in proportion to that weight.
fn race(candidates: &[Candidate], uniform: impl Fn(&Candidate) -> f64) -> Option<usize> {
    let times = candidates.iter().map(|candidate| -uniform(candidate).ln() / candidate.weight);
    times.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

/// Smooth weighted round robin among those of the lowest cost.
fn take_turns(candidates: &mut [Candidate], cost: impl Fn(&Candidate) -> f64) -> Option<usize> {
    let lowest = candidates.iter().map(&cost).min_by(f64::total_cmp)?;
    let (mut total, mut best) = (0.0, None);
    for (index, candidate) in candidates.iter_mut().enumerate().filter(|(_, candidate)| cost(candidate) <= lowest) {
        candidate.credit += candidate.weight;
        total += candidate.weight;
        best = best.filter(|(_, most)| *most >= candidate.credit).or(Some((index, candidate.credit)));
    }
    let (index, _) = best?;
    candidates[index].credit -= total;
    Some(index)
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl HashKey {
    pub fn of<B>(&self, request: &Request<B>) -> Option<u64> {
        let value_in = |pairs: &str, separator, name: &str| {
            pairs.split(separator).find_map(|pair: &str| pair.trim().strip_prefix(name)?.strip_prefix('=').map(hash_of))
        };
        match self {
            Self::Header(name) => request.headers().get(name).map(|value| hash_of(value.as_bytes())),
            Self::Cookie(name) => {
                request.headers().get_all(COOKIE).iter().find_map(|cookies| value_in(cookies.to_str().ok()?, ';', name))
            }
            Self::Query(name) => value_in(request.uri().query()?, '&', name),
        }
    }
}

impl FromStr for HashKey {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = match text.split_once(':').map(|(place, name)| (place.trim(), name.trim())) {
            Some(("header", name)) => name.parse().ok().map(Self::Header),
            Some(("cookie", name)) if !name.is_empty() => Some(Self::Cookie(name.into())),
            Some(("query", name)) if !name.is_empty() => Some(Self::Query(name.into())),
            _ => None,
        };
        key.ok_or("write \"header:NAME\", \"cookie:NAME\" or \"query:NAME\"")
    }
}
deserialize_from_str!(HashKey);

#[cfg(test)]
mod tests {
    use super::*;

    fn candidates(weights: &[f64]) -> Vec<Candidate> {
        let candidate = |(weight, port): (&f64, u16)| Candidate {
            address: ([127, 0, 0, 1], port).into(),
            weight: *weight,
            in_flight: 0.0,
            latency: 1.0,
            credit: 0.0,
        };
        weights.iter().zip(1..).map(candidate).collect()
    }

    fn picks(algorithm: Algorithm, candidates: &mut [Candidate], count: u64) -> Vec<usize> {
        (0..count).map(|key| choose(algorithm, Some(key), candidates).unwrap()).collect()
    }

    #[test]
    fn round_robin_is_weighted_and_smooth() {
        assert_eq!(picks(Algorithm::RoundRobin, &mut candidates(&[5.0, 1.0, 1.0]), 7), [0, 0, 1, 0, 2, 0, 0]);
    }

    #[test]
    fn weights_set_the_shares_of_idle_instances() {
        fastrand::seed(7);
        for algorithm in [Algorithm::Random, Algorithm::Hash, Algorithm::LeastInFlight, Algorithm::RoundRobin] {
            let light =
                picks(algorithm, &mut candidates(&[1.0, 1.0, 0.5]), 5000).iter().filter(|index| **index == 2).count();
            assert!((900..1100).contains(&light), "{algorithm:?} gave {light}");
        }
    }

    #[test]
    fn the_least_busy_and_the_quickest_are_chosen() {
        let mut three = candidates(&[1.0; 3]);
        (three[0].in_flight, three[1].latency, three[2].in_flight, three[2].latency) = (3.0, 9.0, 1.0, 0.5);
        assert_eq!(
            [picks(Algorithm::LeastInFlight, &mut three, 2), picks(Algorithm::LeastLatency, &mut three, 2)],
            [[1, 1], [2, 2]]
        );
    }

    #[test]
    fn only_a_leaving_instances_keys_move() {
        let (before, after) = (
            picks(Algorithm::Hash, &mut candidates(&[1.0; 5]), 1000),
            picks(Algorithm::Hash, &mut candidates(&[1.0; 4]), 1000),
        );
        assert!(before.iter().zip(&after).all(|(was, is)| was == is || *was == 4));
    }

    #[test]
    fn keys_come_from_a_header_a_cookie_or_the_query() {
        let request = |user| {
            Request::get(format!("/?users=1&user={user}"))
                .header("x-user", user)
                .header("cookie", format!("a=1; user={user}"))
                .body(())
                .unwrap()
        };
        for key in ["header:X-User", "cookie:user", "query:user"].map(|text| text.parse::<HashKey>().unwrap()) {
            assert!(
                key.of(&request("ann")) == key.of(&request("ann"))
                    && key.of(&request("ann")) != key.of(&request("bob"))
            );
            assert_eq!(key.of(&Request::new(())), None);
        }
    }
}
