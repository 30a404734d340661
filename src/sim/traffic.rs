//! Generated traffic for the tests of the forecast and of sizing.

use std::sync::Arc;

use crate::calendar::{Calendar, Event, Events, Exchange};
use crate::history::{BUCKET, Bucket};
use crate::units::span::MINUTE;
use crate::units::{Rate, Time, parse_zone};

pub fn at(text: &str) -> Time {
    text.parse().unwrap()
}

pub fn new_york(exchange: bool) -> Calendar {
    let exchange = exchange.then(|| Arc::new(Exchange::embedded("XNYS").unwrap()));
    Calendar { exchange, ..Calendar::empty(parse_zone("America/New_York").unwrap()) }
}

/// Ten-minute events called "sale".
pub fn with_sales(sales: &[(Time, Option<f64>)]) -> Calendar {
    let sale = |&(time, peak): &(Time, Option<f64>)| Event {
        time,
        name: "sale".into(),
        duration: 10 * MINUTE,
        peak: peak.and_then(Rate::new),
    };
    Calendar { events: Events::new(sales.iter().map(sale).collect()), ..new_york(false) }
}

/// A rush of `size` at `start` that fades over a few minutes.
pub fn rush(time: Time, start: Time, size: f64) -> f64 {
    if time < start { 0.0 } else { size * (-time.since(start).as_secs_f64() / 150.0).exp() }
}

/// A broker on the New York Stock Exchange: 100 a second by night, 1,000 by day, 10,000 at the open and 4,000 for
/// the last five minutes.
pub fn broker(period: std::ops::Range<Time>) -> impl Fn(Time) -> f64 {
    let sessions = new_york(true).entries(period.start, period.end);
    move |time| match sessions.iter().find(|session| (session.start..session.end).contains(&time)) {
        Some(session) if time + 5 * MINUTE >= session.end => 4000.0,
        Some(session) => 1000.0 + rush(time, session.start, 9000.0),
        None => 100.0,
    }
}

/// Within 5% either way, and the same whenever it is asked for the same time.
pub fn noise(time: Time) -> f64 {
    0.95 + 0.1 * fastrand::Rng::with_seed(time.seconds() as u64).f64()
}

/// Noisy buckets of `demand`, with none where it is NaN.
pub fn history(period: std::ops::Range<Time>, demand: impl Fn(Time) -> f64) -> Vec<Bucket> {
    let starts = std::iter::successors(Some(period.start), |start| Some(*start + BUCKET));
    let bucket = |start| Rate::new(demand(start) * noise(start)).map(|mean| Bucket { start, mean, peak: mean * 1.04 });
    starts.take_while(|start| *start < period.end).filter_map(bucket).collect()
}
