//! Replays demand against the planner on a virtual fleet.

mod fleet;
mod replay;
mod trace;

pub use fleet::VirtualFleet;
pub use replay::{Outcome, replay};
pub use trace::{Trace, TraceFormat, Unit};
