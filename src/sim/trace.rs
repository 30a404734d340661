//! Recorded demand, read from a table of times and values.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;

use crate::history::{Bucket, Bucketer};
use crate::table::{StampReader, Table};
use crate::units::span::{self, DAY, SECOND};
use crate::units::{Rate, Time};

const LONGEST: Duration = DAY.saturating_mul(3 * 366);
const LARGEST: f64 = 1e12;
const RATE_NAMES: [&str; 5] = ["rate", "rps", "qps", "requests_per_second", "requests/s"];
const COUNT_NAMES: [&str; 2] = ["count", "counts"];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Unit {
    /// Each value is requests a second
    Rate,
    /// Each value is the number of requests in its row's step
    Count,
    /// Each row is one request
    Row,
}

/// What a file does not say about itself.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the trace")]
pub struct TraceFormat {
    /// The column of demand, by name or by number from 1
    #[arg(long)]
    pub column: Option<String>,
    /// The column of times, by name or by number from 1
    #[arg(long)]
    pub time_column: Option<String>,
    /// What the values mean; needed unless the column is called `rate` or `count`
    #[arg(long, value_enum)]
    pub unit: Option<Unit>,
    /// A strftime pattern for the times, such as '%d/%m/%Y %H:%M'
    #[arg(long)]
    pub time_format: Option<String>,
}

/// Rates in order of time. Each holds for one step; a longer wait for the next is a gap.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    samples: Vec<(Time, Rate)>,
    step: Duration,
}

impl Trace {
    /// `samples` must be in order and not empty.
    pub fn new(samples: Vec<(Time, Rate)>, step: Duration) -> Self {
        Self { samples, step }
    }

    /// Times without an offset are in `zone`.
    pub fn parse(text: &str, format: &TraceFormat, zone: &TimeZone) -> Result<Self> {
        let mut stamps = StampReader::new(zone, format.time_format.as_deref());
        let table = Table::open(text, |cell| stamps.recognises(cell))?;
        let first = table.first_row();
        ensure!(!first.is_empty(), "no row holds a time; a trace is a CSV file with the columns time,rate");
        let time = match &format.time_column {
            Some(wanted) => named_column(&table, wanted)?,
            None => first.iter().position(|cell| stamps.recognises(cell)).unwrap_or(0),
        };
        let value = match format.unit {
            Some(Unit::Row) => None,
            _ => Some(value_column(&table, time, format)?),
        };
        let name = value.and_then(|column| table.names().get(column)).cloned().unwrap_or_default();

        let (mut rows, mut gaps, mut numbers) = (Vec::new(), Vec::new(), table.numbers());
        table.for_each(|row| {
            let time = stamps.read(row.cell(time)).context("cannot read the time (--time-format may help)")?;
            let number = value.map_or(Ok(Some(1.0)), |column| numbers.read(row.cell(column)))?;
            ensure!(
                number.is_none_or(|it| it <= LARGEST || !it.is_finite()),
                "the value is beyond the limit of {LARGEST:e}"
            );
            match number.and_then(Rate::new) {
                Some(rate) => rows.push((time, rate)),
                None => gaps.push(time),
            }
            Ok(())
        })?;
        rows.sort_by_key(|(time, _)| *time);
        let (Some(&(start, _)), Some(&(end, _))) = (rows.first(), rows.last()) else { bail!("no row holds a value") };
        ensure!(end.since(start) <= LONGEST, "the times run from {start} to {end}, over the limit of three years");
        let unit = format.unit.or(RATE_NAMES.contains(&&*name).then_some(Unit::Rate));
        Self::from_rows(rows, gaps, unit.or(COUNT_NAMES.contains(&&*name).then_some(Unit::Count)))
    }

    fn from_rows(mut rows: Vec<(Time, Rate)>, gaps: Vec<Time>, unit: Option<Unit>) -> Result<Self> {
        if unit == Some(Unit::Row) {
            return Ok(Self::counting(&rows));
        }
        rows.dedup();
        if let Some(pair) = rows.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            bail!("two rows give different values for {}; if each row is one request, pass --unit row", pair[0].0);
        }
        let step = usual_step(&rows, gaps);
        ensure!(step >= SECOND, "rows are less than a second apart; if each is one request, pass --unit row");
        match unit {
            Some(Unit::Count) => rows.iter_mut().for_each(|(_, count)| *count = *count * step.as_secs_f64().recip()),
            None if step > SECOND => bail!(
                "rows are {} apart: pass --unit rate if the values are requests a second, or --unit count if they are requests in each step",
                span::show(step)
            ),
            _ => {}
        }
        Ok(Self::new(rows, step))
    }

    /// In a log of requests, a second without a row had none.
    fn counting(requests: &[(Time, Rate)]) -> Self {
        let mut samples: Vec<(Time, Rate)> = Vec::new();
        for second in requests.chunk_by(|a, b| a.0.seconds() == b.0.seconds()) {
            let time = second[0].0.floor(SECOND);
            while let Some(quiet) = samples.last().map(|(last, _)| *last + SECOND).filter(|next| *next < time) {
                samples.push((quiet, Rate::ZERO));
            }
            samples.push((time, Rate::clamped(second.len() as f64)));
        }
        Self::new(samples, SECOND)
    }

    pub fn period(&self) -> std::ops::Range<Time> {
        let time = |sample: Option<&(Time, Rate)>| sample.map_or_else(Time::default, |(time, _)| time.floor(SECOND));
        time(self.samples.first())..time(self.samples.last()) + self.step
    }

    /// The trace as a controller would have stored it.
    pub fn buckets(&self) -> Vec<Bucket> {
        let mut bucketer = Bucketer::default();
        let mut buckets: Vec<Bucket> = self.seconds().filter_map(|(now, rate)| bucketer.push(now, rate)).collect();
        buckets.extend(bucketer.finish());
        buckets
    }

    /// Every second of the period, with `None` in the gaps.
    pub fn seconds(&self) -> impl Iterator<Item = (Time, Option<Rate>)> {
        let period = self.period();
        let mut index = 0;
        (period.start.seconds()..period.end.seconds()).map(move |second| {
            while self.samples.get(index + 1).is_some_and(|(time, _)| time.seconds() <= second) {
                index += 1;
            }
            let (now, (time, rate)) = (Time::from_seconds(second), self.samples[index]);
            // Collectors jitter, so a row that is a little late is not yet a gap.
            let late = || self.samples.get(index + 1).is_some_and(|(next, _)| *next < time + self.step * 3 / 2);
            (now, (now < time + self.step || late()).then_some(rate))
        })
    }
}

/// The commonest distance between rows, to the nearest second if it is near one.
fn usual_step(rows: &[(Time, Rate)], mut times: Vec<Time>) -> Duration {
    // A row without a value still shows the step.
    times.extend(rows.iter().take(10_000).map(|(time, _)| *time));
    times.sort_unstable();
    times.dedup();
    let mut counts: HashMap<u128, usize> = HashMap::new();
    for pair in times.windows(2).take(10_000) {
        *counts.entry((pair[1].since(pair[0]).as_millis() + 250) / 1000).or_default() += 1;
    }
    let commonest = counts.into_iter().max_by_key(|&(seconds, count)| (count, std::cmp::Reverse(seconds)));
    commonest.map_or(SECOND, |(seconds, _)| Duration::from_secs(seconds as u64))
}

fn columns_of(table: &Table<'_>) -> String {
    match table.names() {
        [] => format!("numbered 1 to {}", table.first_row().len()),
        names => names.join(", "),
    }
}

fn named_column(table: &Table<'_>, wanted: &str) -> Result<usize> {
    let numbered = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < table.first_row().len());
    let found = table.column(&[wanted]).or_else(numbered);
    found.ok_or_else(|| anyhow!("there is no column {wanted:?}; the columns are {}", columns_of(table)))
}

fn value_column(table: &Table<'_>, time: usize, format: &TraceFormat) -> Result<usize> {
    if let Some(wanted) = &format.column {
        return named_column(table, wanted);
    }
    let (names, first) = (table.names(), table.first_row());
    let width = first.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    ensure!(
        names.is_empty() || width <= names.len(),
        "the header and the rows disagree: {} names over {width} fields",
        names.len()
    );
    let in_use = |&index: &usize| names.get(index).map_or(index < width, |name| !name.is_empty());
    let others: Vec<usize> = (0..first.len().max(names.len())).filter(in_use).filter(|index| *index != time).collect();
    let known = table.column(&RATE_NAMES).or(table.column(&COUNT_NAMES));
    known.or(others.first().copied().filter(|_| others.len() == 1)).ok_or_else(|| {
        let columns = columns_of(table);
        anyhow!("say which column holds demand with --column, or pass --unit row if each row is one request; the columns are {columns}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::parse_zone;

    fn read(text: &str, format: &TraceFormat) -> Result<Trace> {
        Trace::parse(text, format, &parse_zone("America/New_York").unwrap())
    }

    fn rates(text: &str, format: &TraceFormat) -> Vec<Option<f64>> {
        read(text, format).unwrap().seconds().map(|(_, rate)| rate.map(Rate::per_second)).collect()
    }

    fn error(text: &str) -> String {
        format!("{:#}", read(text, &TraceFormat::default()).unwrap_err())
    }

    #[test]
    fn reads_the_same_however_it_was_saved() {
        let clean = read("time,rate\n1799074800,1.5\n1799074860,7\n", &TraceFormat::default()).unwrap();
        for saved in [
            "Orders\r\n\r\nTime;Rate\r\n2027-01-04 10:01;7\r\n2027-01-04 10:00;1,5\r\n;\r\n",
            "Exported,2027-01-05\nrate,when\n1.5,2027-01-04T15:00:00Z\n7,2027-01-04T10:01:00-05:00",
            "period\tcount\n1799074800000\t90\n1799074860000\t420\n",
        ] {
            assert_eq!(read(saved, &TraceFormat::default()).unwrap(), clean, "{saved}");
        }
    }

    #[test]
    fn missing_and_impossible_values_are_gaps_and_not_zeros() {
        let text = "time,rate\n1799074800,5\n1799074801,6\n1799074802,NaN\n1799074803,-1\n1799074805,7\n1799074806,8";
        assert_eq!(
            rates(text, &TraceFormat::default()),
            [Some(5.0), Some(6.0), None, None, None, Some(7.0), Some(8.0)]
        );
    }

    #[test]
    fn rows_without_a_value_still_set_the_step() {
        let text = "time,count\n1799074800,60\n1799074860,\n1799074920,NaN\n1799074980,60";
        assert_eq!(rates(text, &TraceFormat::default()).into_iter().flatten().collect::<Vec<_>>(), [1.0; 120]);
        assert!(error("time,rate\n1799074800,1e300").contains("beyond the limit"));
    }

    #[test]
    fn a_log_of_requests_is_counted_by_the_second() {
        let text = "at,tokens,user\n2027-01-04 10:00:00.1,9,a\n2027-01-04 10:00:00.7,9,b\n2027-01-04 10:00:02.0,9,c";
        assert_eq!(
            rates(text, &TraceFormat { unit: Some(Unit::Row), ..TraceFormat::default() }),
            [2.0, 0.0, 1.0].map(Some)
        );
        assert!(error(text).contains("--unit row"));
    }

    #[test]
    fn the_hour_that_clocks_repeat_is_read_in_order() {
        let times = ["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"];
        let rows: String = times.iter().zip(1..).map(|(time, rate)| format!("2027-11-07 {time},{rate}\n")).collect();
        let seconds = rates(&format!("time,rate\n{rows}"), &TraceFormat::default());
        assert_eq!(seconds.into_iter().step_by(1800).flatten().collect::<Vec<_>>(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    }

    #[test]
    fn what_is_ambiguous_is_refused_with_the_way_out() {
        assert!(error("time,requests\n1799074800,60\n1799074860,60").contains("--unit count"));
        assert!(error("time,rate\n01/02/2027 10:00,1").contains("--time-format"));
        assert!(error("date,open,close\n2027-01-04,09:01:00,1,2").contains("disagree"));
        assert!(error("14400464,1674100,100\n14400465,1674100,1400").contains("no column holds a date"));
        assert!(error("time,rate\n2027-01-04 10:00,1\n9999-01-01 00:00,1").starts_with("line 3"));
        assert!(error("time,rate\n2027-01-04 10:00,1\n2027-01-04 10:01,lots").contains("\"lots\" is not a number"));
    }
}
