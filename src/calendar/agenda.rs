//! The calendar's near future, worked out ahead so that a tick only scans a short list.

use std::sync::Arc;
use std::time::Duration;

use super::{Calendar, Entry};
use crate::units::Time;
use crate::units::span::HOUR;

#[derive(Clone)]
pub struct Agenda {
    calendar: Arc<Calendar>,
    covered: std::ops::Range<Time>,
    entries: Vec<Entry>,
    unknown_exchange: Option<Arc<str>>,
}

impl Agenda {
    pub fn new(calendar: Arc<Calendar>) -> Self {
        Self { calendar, covered: Time::default()..Time::default(), entries: Vec::new(), unknown_exchange: None }
    }

    pub fn calendar(&self) -> &Arc<Calendar> {
        &self.calendar
    }

    /// Entries that are under way at `now` or start within `lead` of it.
    pub fn within(&mut self, now: Time, lead: Duration) -> impl Iterator<Item = &Entry> {
        let horizon = now + lead;
        if now < self.covered.start || horizon >= self.covered.end {
            self.covered = now..horizon + HOUR;
            self.entries = self.calendar.entries(now, self.covered.end);
            self.unknown_exchange = self.calendar.unknown_at(now).map(|exchange| exchange.name().clone());
        }
        self.entries.iter().take_while(move |entry| entry.start <= horizon).filter(move |entry| entry.end > now)
    }

    /// The exchange's name, while the date is beyond its known holidays.
    pub fn unknown_exchange(&self) -> Option<&Arc<str>> {
        self.unknown_exchange.as_ref()
    }
}
