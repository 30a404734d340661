//! Replays demand against the planner on a virtual fleet.

mod fleet;
mod replay;
mod trace;
#[cfg(test)]
pub(crate) mod traffic;

pub use fleet::VirtualFleet;
pub use replay::{Outcome, replay};
pub use trace::{Trace, TraceFormat, Unit};
