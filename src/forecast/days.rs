//! Local days, and where each of their buckets falls on the clock of a regular day.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::series::{Index, PER_DAY, buckets_in, index_of, start_of};
use crate::calendar::{Calendar, Exchange, TradingDay};
use crate::units::Time;
use crate::units::span::SECOND;

#[derive(Clone, Debug)]
pub struct Day {
    pub buckets: Range<Index>,
    /// Counted from Monday.
    pub weekday: i8,
    /// Whether the exchange opens, if there is one.
    pub trading: Option<bool>,
    zone: TimeZone,
    /// On a half day: its trading hours, and those of a regular day, as slots.
    shortened: Option<(Range<i64>, Range<i64>)>,
}

impl Day {
    /// The days that overlap `range`. An exchange's own zone goes before the pool's: its bell follows that clock.
    pub fn covering(calendar: &Calendar, range: Range<Index>) -> Vec<Self> {
        let exchange = calendar.exchange.as_deref();
        let zone = exchange.map_or(&calendar.zone, Exchange::zone);
        let first = start_of(range.start).in_zone(zone).date();
        let dates = std::iter::successors(Some(first), |date| date.tomorrow().ok());
        let days = dates.map_while(|date| Self::on(date, zone, exchange));
        days.take_while(|day| day.buckets.start < range.end).collect()
    }

    fn on(date: Date, zone: &TimeZone, exchange: Option<&Exchange>) -> Option<Self> {
        let midnight = |date: Date| Time::from_local(date.into(), zone).map(index_of);
        let trading = exchange.map(|exchange| exchange.day(date));
        let shortened = exchange.zip(trading.as_ref().filter(|day| day.shortened)).and_then(|(exchange, day)| {
            let earlier = std::iter::successors(date.yesterday().ok(), |date| date.yesterday().ok()).take(14);
            let regular = earlier.map(|date| exchange.day(date)).find(|day| !day.shortened && !day.sessions.is_empty());
            trading_hours(day, zone).zip(trading_hours(&regular?, zone))
        });
        Some(Self {
            buckets: midnight(date)?..midnight(date.tomorrow().ok()?)?,
            weekday: date.weekday().to_monday_zero_offset(),
            trading: trading.map(|day| !day.sessions.is_empty()),
            zone: zone.clone(),
            shortened,
        })
    }

    /// The bucket of a regular day that `index` is like.
    pub fn slot(&self, index: Index) -> usize {
        let clocks_change = self.buckets.end - self.buckets.start != PER_DAY;
        let slot = if clocks_change { clock_slot(start_of(index), &self.zone) } else { index - self.buckets.start };
        let slot = self.shortened.as_ref().map_or(slot, |(own, regular)| {
            regular.start + aligned(slot - own.start, own.end - own.start, regular.end - regular.start)
        });
        slot.clamp(0, PER_DAY - 1) as usize
    }
}

/// Maps an offset into something `own` long to the like offset into something `standard` long. The start and the
/// end keep their shape, so that a closing rush moves with the close; the middle is cut or drawn out.
pub fn aligned(offset: i64, own: i64, standard: i64) -> i64 {
    let middle = own.min(standard) / 2;
    if offset < middle { offset } else { (offset + standard - own).max(middle) }
}

fn clock_slot(time: Time, zone: &TimeZone) -> i64 {
    let clock = time.in_zone(zone);
    let seconds = (clock.hour() as u32 * 60 + clock.minute() as u32) * 60 + clock.second() as u32;
    buckets_in(seconds * SECOND)
}

fn trading_hours(day: &TradingDay, zone: &TimeZone) -> Option<Range<i64>> {
    let hours = clock_slot(day.sessions.first()?.start, zone)..clock_slot(day.sessions.last()?.end, zone);
    (!hours.is_empty()).then_some(hours)
}
