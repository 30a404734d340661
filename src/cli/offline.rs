//! The flags that the offline commands share: a trace, and the calendar to read it by.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;

use crate::calendar::{Calendar, Events, Exchange};
use crate::config::EventsFile;
use crate::sim::{Trace, TraceFormat};
use crate::table::read_text;
use crate::units::parse_zone;
use crate::units::span::DAY;

const TRACE_LIMIT_MIB: u64 = 2048;

pub fn read_trace_text(path: &Path) -> Result<String> {
    read_text(path, TRACE_LIMIT_MIB)
}

#[derive(clap::Args)]
pub struct Inputs {
    /// A CSV file of demand, such as time,rate
    trace: PathBuf,
    /// The zone of daily patterns and of times without an offset [default: the exchange's, or UTC]
    #[arg(long, value_parser = parse_zone)]
    timezone: Option<TimeZone>,
    /// The exchange whose sessions drive demand: XNYS, XLON, XETR, XTKS, XHKG or XSHG
    #[arg(long)]
    exchange: Option<String>,
    /// Announced events: iCalendar, or CSV with time,name,duration[,peak]
    #[arg(long)]
    events: Option<PathBuf>,
    #[command(flatten)]
    format: TraceFormat,
}

impl Inputs {
    pub fn load(&self) -> Result<(Trace, Calendar)> {
        let exchange = self.exchange.as_deref().map(Exchange::embedded).transpose()?.map(Arc::new);
        let zone = self.timezone.as_ref().or(exchange.as_deref().map(Exchange::zone)).cloned().unwrap_or(TimeZone::UTC);
        let trace = Trace::parse(&read_trace_text(&self.trace)?, &self.format, &zone)
            .with_context(|| self.trace.display().to_string())?;
        let period = trace.period();
        let events = match &self.events {
            Some(path) => EventsFile { path: path.clone(), zone: zone.clone() }.read_for(period.clone())?,
            None => Events::default(),
        };
        let calendar = Calendar { zone, exchange, windows: Vec::new(), events };
        if let Some(exchange) = calendar.unknown_at(period.start).or(calendar.unknown_at(period.end + DAY)) {
            let name = exchange.name();
            tracing::warn!("the holidays of {name} are not known for all of these dates; it is taken to be open");
        }
        Ok((trace, calendar))
    }
}
