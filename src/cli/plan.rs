//! `warmfront plan`

use anyhow::Result;
use reqwest::Method;

use super::output::{Output, table};
use super::remote::{Remote, RemoteArgs};
use super::words::{self, LocalClock};
use crate::daemon::api::plan::{PlanRequest, PlanView};
use crate::planner::OutlookStep;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: RemoteArgs,
    #[command(flatten)]
    request: PlanRequest,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let remote = Remote::new(args.remote)?;
    let request = remote.about_pool(Method::GET, Some("plan")).await?.query(&args.request);
    output.print(&remote.send(request).await?, describe)
}

fn describe(plan: &PlanView) -> String {
    let clock = LocalClock::of(&plan.timezone);
    let row = |step: &OutlookStep| {
        let counts =
            [step.demand.p50.to_string(), step.demand.p99.to_string(), step.serving.to_string(), step.warm.to_string()];
        [clock.minute(step.start)].into_iter().chain(counts).chain([words::plain(&step.reason.to_string())]).collect()
    };
    format!(
        "{}\n\nEach row is as its busiest minute, if demand is as expected. From {}.\n\n{}",
        table(&[&plan.timezone, "DEMAND", "AT P99", "SERVING", "WARM", "WHY"], plan.steps.iter().map(row)),
        plan.basis,
        words::entries(&plan.entries, &plan.timezone),
    )
}
