//! From history to coming demand. Knows no instance, price, file or clock. `docs/forecasting.md` has the method.

mod backtest;
mod days;
mod denoise;
mod drift;
mod occasions;
mod patterns;
mod quantiles;
pub(crate) mod series;
pub(crate) mod shapes;
pub(crate) mod stats;
mod study;
mod template;
#[cfg(test)]
mod tests;
pub(crate) mod tracker;
mod week;

pub use backtest::{Backtest, Coverage};
pub(crate) use patterns::Patterns;
pub use quantiles::{Basis, Forecast, Quantiles};
pub(crate) use study::Study;
pub(crate) use template::Usual;

const QUIET: f32 = 0.02;

/// A rate too small to say anything about a day's level. It is added to both sides of every ratio, and is never
/// zero, so that a ratio of nothing to nothing is one.
fn quiet_rate(typical: f32) -> f32 {
    (typical * QUIET).max(1e-6)
}
