//! Measures the application: its load, and the rates in its own metrics.

use std::time::Instant;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use super::Options;
use super::checks::Checks;
use super::exposition::{Selector, Series, increase};
use crate::pool::Vitals;

/// Requests, errors, and the sum and count of latencies.
type Counters = [Option<Series>; 4];

pub struct Sampler {
    system: Option<System>,
    application: Option<Pid>,
    last: Option<(Instant, Counters)>,
    sampled_cpu: bool,
    scrape_failing: bool,
}

impl Sampler {
    pub fn new(application: Option<u32>) -> Self {
        Self {
            system: System::new().ok(),
            application: application.map(Pid::from_u32),
            last: None,
            sampled_cpu: false,
            scrape_failing: false,
        }
    }

    pub async fn sample(&mut self, options: &Options, checks: &Checks) -> Vitals {
        let kind = options.load_metric.as_ref().map_or("cpu", |_| options.load_kind.as_deref().unwrap_or("custom"));
        Vitals { load_kind: Some(kind.into()), ..self.measure(options, checks).await }
    }

    async fn measure(&mut self, options: &Options, checks: &Checks) -> Vitals {
        let cpu = if options.load_metric.is_none() { self.cpu() } else { None };
        let Some(url) = &options.metrics else { return Vitals { load: cpu, ..Vitals::default() } };
        let scraped = checks.scrape(url).await;
        if let (Err(error), false) = (&scraped, std::mem::replace(&mut self.scrape_failing, scraped.is_err())) {
            tracing::warn!("cannot read the application's metrics: {error:#}");
        }
        let Ok(page) = scraped else { return Vitals { load: cpu, ..Vitals::default() } };

        let select =
            |selector: &Option<Selector>, suffix| selector.as_ref().map(|selector| selector.select(&page, suffix));
        let gauge = select(&options.load_metric, "").filter(|series| !series.is_empty()).zip(options.load_limit);
        let load = gauge
            .map(|(series, limit)| (100.0 * series.values().sum::<f64>() / limit as f64).clamp(0.0, 100.0))
            .or(cpu);
        let counters = [
            // A metric that is not there is unknown, but errors often have no series until the first one.
            select(&options.requests_metric, "").filter(|series| !series.is_empty()),
            select(&options.errors_metric, ""),
            select(&options.latency_metric, "_sum"),
            select(&options.latency_metric, "_count"),
        ];
        let now = Instant::now();
        let Some((then, before)) = self.last.replace((now, counters.clone())) else {
            return Vitals { load, ..Vitals::default() };
        };
        let rise = |index: usize| Some(increase(before[index].as_ref()?, counters[index].as_ref()?));
        let rate = |index| Some(rise(index)? / (now - then).as_secs_f64());
        let latency_ms =
            rise(2).zip(rise(3)).map(|(seconds, count)| 1e3 * seconds / count).filter(|mean| mean.is_finite());
        Vitals { load, requests: rate(0), errors: rate(1), latency_ms, load_kind: None }
    }

    /// Of the application if the agent started it, since it may share its machine; otherwise of the machine.
    fn cpu(&mut self) -> Option<f64> {
        let system = self.system.as_mut()?;
        let percent = match self.application {
            Some(pid) => {
                let wanted = ProcessRefreshKind::nothing().with_cpu().without_tasks();
                system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
                system.process(pid)?.cpu_usage() / std::thread::available_parallelism().ok()?.get() as f32
            }
            None => {
                system.refresh_cpu_usage();
                system.global_cpu_usage()
            }
        };
        // The first figure has no earlier one to be measured from.
        std::mem::replace(&mut self.sampled_cpu, true).then(|| f64::from(percent).clamp(0.0, 100.0))
    }
}
