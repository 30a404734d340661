//! Times in cells: RFC 3339, Unix seconds or milliseconds, or local wall-clock time.

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use crate::units::Time;

/// Unix seconds from 1985 to 2100. Smaller numbers are counts or times of day, not dates.
const PLAUSIBLE: std::ops::Range<f64> = 473_385_600.0..4_102_444_800.0;
/// With the year last, day and month can be read two ways.
const YEAR_FIRST: [&str; 5] = ["%Y/%m/%d %H:%M:%S", "%Y/%m/%d %H:%M", "%Y/%m/%d", "%Y%m%d %H%M%S", "%Y-%m-%d %H:%M"];

pub struct StampReader<'a> {
    zone: &'a TimeZone,
    format: Option<&'a str>,
    previous: Option<Time>,
}

impl<'a> StampReader<'a> {
    /// `zone` applies to times without an offset; `format` is a strftime pattern.
    pub fn new(zone: &'a TimeZone, format: Option<&'a str>) -> Self {
        Self { zone, format, previous: None }
    }

    /// Whether a cell is meant as a date, even if it then proves wrong or ambiguous.
    pub fn recognises(&self, cell: &str) -> bool {
        let date = cell.split([' ', 'T', ',']).next().unwrap_or_default();
        let parts = || date.split(['/', '.', '-']);
        parts().count() == 3 && parts().all(|part| part.parse::<u16>().is_ok()) || self.parse(cell).is_ok()
    }

    pub fn read(&mut self, cell: &str) -> Result<Time> {
        let time = self.parse(cell)?;
        if !PLAUSIBLE.contains(&(time.seconds() as f64)) {
            bail!("{cell:?} is not between 1985 and 2100");
        }
        Ok(*self.previous.insert(time))
    }

    fn parse(&self, cell: &str) -> Result<Time> {
        if let Some(format) = self.format {
            let parts = strtime::parse(format, cell).map_err(|_| anyhow!("{cell:?} does not match {format:?}"))?;
            return parts.to_timestamp().map(Time::from).or_else(|_| self.local(parts.to_datetime()?));
        }
        if let Ok(number) = cell.parse::<i64>().map(|whole| whole as f64).or_else(|_| cell.parse::<f64>()) {
            let seconds = [number, number / 1e3].into_iter().find(|seconds| PLAUSIBLE.contains(seconds));
            let time = seconds.map(|seconds| Time::from_millis((seconds * 1e3).round() as i64));
            return time.ok_or_else(|| anyhow!("{cell:?} is not a date in Unix seconds or milliseconds"));
        }
        if let Ok(timestamp) = cell.parse::<Timestamp>() {
            return Ok(timestamp.into());
        }
        let local =
            cell.parse().ok().or_else(|| YEAR_FIRST.iter().find_map(|form| DateTime::strptime(form, cell).ok()));
        self.local(
            local.ok_or_else(|| anyhow!("{cell:?} is not a time with the year first, such as 2027-01-04 09:30:00"))?,
        )
    }

    /// When the clocks go back, a file in local time holds an hour twice; the order of rows tells them apart.
    fn local(&self, local: DateTime) -> Result<Time> {
        let readings = self.zone.to_ambiguous_timestamp(local);
        let first = Time::from(readings.compatible()?);
        let repeated = self.previous.is_some_and(|previous| previous > first + crate::units::span::MINUTE);
        Ok(if repeated { readings.later()?.into() } else { first })
    }
}
