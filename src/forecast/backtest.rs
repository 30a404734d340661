//! Forecasts the latest history from what came before it, and marks the result.

use std::time::Duration;

use serde::Serialize;

use super::quantiles::{Forecast, LEVELS};
use super::series::{Series, buckets_in, index_of, mean_of};
use crate::calendar::Calendar;
use crate::history::Bucket;
use crate::units::Share;

const MOST_FORECASTS: i64 = 7;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Backtest {
    pub forecasts: usize,
    /// Those with known demand.
    pub steps: usize,
    /// The median's absolute errors, as a percentage of demand. `None` if there was no demand.
    pub error_percent: Option<f64>,
    pub coverage: Vec<Coverage>,
}

/// The share of steps whose demand was at most the quantile. A sound forecast has it near the quantile's level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Coverage {
    pub quantile: u8,
    pub covered: Share,
}

impl Backtest {
    /// Forecasts up to seven horizons, end to end, within the later half of `history`, which is in order.
    /// `None` if that half is shorter than one horizon.
    pub fn run(history: &[Bucket], calendar: &Calendar, horizon: Duration, step: Duration) -> Option<Self> {
        let (first, end) = (index_of(history.first()?.start), index_of(history.last()?.start) + 1);
        let (series, length) = (Series::of(history), buckets_in(horizon).max(1));
        let forecasts = ((end - first) / 2 / length).min(MOST_FORECASTS);
        let (mut steps, mut missed, mut offered, mut covered) = (0, 0.0, 0.0, [0.0; 3]);
        for back in 1..=forecasts {
            let forecast = Forecast::of(&series, calendar, end - back * length, horizon, step);
            for (start, quantiles) in forecast.steps {
                let cells = series.cells(index_of(start)..index_of(start + forecast.step));
                let Some(actual) = mean_of(&cells).map(f64::from) else { continue };
                steps += 1;
                offered += actual;
                missed += (actual - quantiles.p50.per_second()).abs();
                for (covered, quantile) in covered.iter_mut().zip(quantiles.all()) {
                    *covered += f64::from(actual <= quantile.per_second());
                }
            }
        }
        let coverage = LEVELS.iter().zip(covered).map(|(level, covered)| Coverage {
            quantile: (level * 100.0).round() as u8,
            covered: Share::of(covered, steps as f64),
        });
        (steps > 0).then(|| Self {
            forecasts: forecasts as usize,
            steps,
            error_percent: (offered > 0.0).then(|| 100.0 * missed / offered),
            coverage: coverage.collect(),
        })
    }
}
