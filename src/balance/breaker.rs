//! Takes a failing instance out of traffic, and probes it back in.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Balance, Round};
use crate::reason::Reason;
use crate::units::{Share, Time, Weight};

const SECONDS: usize = 5;
/// The fewest replies that say anything.
const FEWEST: f64 = 5.0;
/// An instance that fails this much looks idler than it is.
const UNSOUND: Share = Share::percent(10.0);
const TRIPS_AT: Share = Share::percent(50.0);
const FIRST_REST: Duration = Duration::from_secs(5);
const PROBING: Weight = Weight::percent(10);
/// With little traffic a probe may get none, and then nothing speaks against the instance.
const PROBE_FOR: Duration = Duration::from_secs(30);
const MOST_TRIPS: u32 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Closed,
    Open {
        until: Time,
    },
    Probing {
        until: Time,
    },
}

#[derive(Clone, Debug, Default)]
pub(super) struct Breaker {
    state: State,
    /// Replies and failures in each recent second.
    recent: VecDeque<(f64, f64)>,
    trips: u32,
}

impl Breaker {
    pub fn weight(&self) -> Weight {
        match self.state {
            State::Closed => Weight::FULL,
            State::Open { .. } => Weight::NONE,
            State::Probing { .. } => PROBING,
        }
    }

    pub fn is_sound(&self) -> bool {
        self.state == State::Closed && self.failing().is_none_or(|share| share < UNSOUND)
    }

    fn failing(&self) -> Option<Share> {
        let (completed, failed) =
            self.recent.iter().fold((0.0, 0.0), |sum, second| (sum.0 + second.0, sum.1 + second.1));
        (completed >= FEWEST).then(|| Share::of(failed, completed))
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        self.recent.clear();
    }
}

impl Balance {
    pub(super) fn watch_failures(&mut self, round: &Round<'_>, reasons: &mut Vec<Reason>) {
        for subject in round.serving {
            let Some(case) = self.cases.get_mut(&subject.id) else { continue };
            case.breaker.recent.push_front((subject.completed, subject.failed));
            case.breaker.recent.truncate(SECONDS);
        }
        // When half of them fail, the cause is overload or a dependency, and taking any out makes it worse.
        let unsound = self.cases.values().filter(|case| !case.breaker.is_sound()).count();
        let may_trip = round.breakers && unsound * 2 <= self.cases.len();
        for (id, case) in &mut self.cases {
            let (breaker, now) = (&mut case.breaker, round.now);
            match (breaker.state, breaker.failing()) {
                (State::Open { .. } | State::Probing { .. }, _) if !may_trip => breaker.state = State::Closed,
                (State::Closed | State::Probing { .. }, Some(share)) if may_trip && share >= TRIPS_AT => {
                    breaker.enter(State::Open { until: now + FIRST_REST * (1 << breaker.trips.min(MOST_TRIPS)) });
                    breaker.trips += 1;
                    case.to_replace |= breaker.trips >= MOST_TRIPS;
                    self.changes += 1;
                }
                (State::Open { until }, _) if now >= until => breaker.enter(State::Probing { until: now + PROBE_FOR }),
                (State::Probing { until }, failing) if failing.is_some() || now >= until => {
                    breaker.enter(State::Closed);
                    breaker.trips = 0;
                }
                _ => {}
            }
            match breaker.state {
                State::Open { until } => reasons.push(Reason::BreakerOpen { instance: id.clone(), until }),
                State::Probing { .. } => reasons.push(Reason::BreakerProbing { instance: id.clone() }),
                State::Closed => {}
            }
        }
    }
}
