//! The only place that reads the wall clock.

use crate::units::Time;

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}
