//! Replays demand against the planner on a virtual fleet.

mod fleet;
mod replay;
mod trace;
#[cfg(test)]
pub(crate) mod traffic;
mod uneven;
pub mod world;

pub use fleet::VirtualFleet;
pub use replay::{Outcome, replay};
pub use trace::{Trace, TraceFormat, Unit};
pub use uneven::{UnevenOutcome, replay_uneven};
