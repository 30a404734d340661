//! An autoscaler for traffic that arrives as a cliff. `docs/architecture.md` has the map.

// These decide. They read no clock and do no I/O.
#[deny(clippy::disallowed_methods)]
pub mod calendar;
pub mod census;
#[deny(clippy::disallowed_methods)]
pub mod forecast;
pub mod history;
#[deny(clippy::disallowed_methods)]
pub mod planner;
pub mod reason;
#[deny(clippy::disallowed_methods)]
pub mod sim;
pub mod units;

// These act.
pub mod cli;
pub mod table;

#[cfg(test)]
mod testing;
