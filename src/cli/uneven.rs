//! `warmfront simulate --uneven`

use anyhow::{Result, ensure};

use super::output::Output;
use crate::engine::Settings;
use crate::sim::world::Unevenness;
use crate::sim::{Trace, replay_uneven};
use crate::units::Share;

#[derive(clap::Args)]
#[command(next_help_heading = "Single instances")]
#[group(id = "single_instances")]
pub struct Args {
    /// Simulate every instance, with the deviation rule. Slower, and needed for the flags below
    #[arg(long, conflicts_with = "targets")]
    pub uneven: bool,
    /// Every Nth instance that is launched is slow; 0 for none
    #[arg(long, default_value_t = 5, value_name = "N", requires = "uneven")]
    slow_every: u32,
    /// How many times slower those are
    #[arg(long, default_value_t = 2.0, requires = "uneven")]
    slow_by: f64,
    /// How far load reports stray from the truth, in percent
    #[arg(long, default_value = "20", requires = "uneven")]
    noise: Share,
    /// Percent of load reports that are a spike to 100
    #[arg(long, default_value = "1", requires = "uneven")]
    spikes: Share,
    /// Serving instances that die each day
    #[arg(long, default_value_t = 0, requires = "uneven")]
    deaths: u32,
    /// The deviation thresholds of the small, medium and large tier [default: 0.5,0.3,0.2]
    #[arg(long, value_delimiter = ',', requires = "uneven")]
    thresholds: Vec<f64>,
}

pub fn run(args: &Args, trace: &Trace, mut settings: Settings, output: Output) -> Result<()> {
    ensure!((1.0..=1000.0).contains(&args.slow_by), "--slow-by: give 1 to 1000");
    if !args.thresholds.is_empty() {
        let thresholds =
            args.thresholds[..].try_into().ok().filter(|three: &[f64; 3]| three.iter().all(|it| *it > 0.0));
        settings.deviation.thresholds =
            thresholds.ok_or(anyhow::anyhow!("--thresholds: give three above 0, such as 0.5,0.3,0.2"))?;
    }
    let one_slow_in = Some(args.slow_every).filter(|every| *every > 0);
    let unevenness =
        Unevenness { one_slow_in, slow_by: args.slow_by, noise: args.noise.fraction(), spikes: args.spikes.fraction() };
    output.print(&replay_uneven(trace, settings, unevenness, args.deaths.into()), |outcome| {
        [
            format!("Requests   {:.0} offered, {:.0} unserved", outcome.offered, outcome.unserved),
            format!("Served     {}", outcome.served_percent),
            format!(
                "Paid for   {:.1} instance-hours, with {} launches and {} deaths",
                outcome.hours_paid, outcome.launches, outcome.deaths
            ),
            format!(
                "Balance    loads spread by {:.2} of their mean, after {} changes",
                outcome.spread, outcome.changes
            ),
        ]
        .join("\n")
    })
}
