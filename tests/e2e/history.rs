use std::time::Duration;

use warmfront::clock;
use warmfront::daemon::api::plan::PlanView;
use warmfront::units::Time;
use warmfront::units::span::{DAY, HOUR, MINUTE};

use crate::builtin::balancer;
use crate::support::Sandbox;
use crate::support::controller::{Controller, Setup};

/// A shadow controller whose signal is silent, so that it knows only what is imported.
async fn start(setup: &Setup<'_>) -> Controller {
    setup.start_as(setup.command("run").arg("--shadow")).await
}

fn setup(sandbox: &Sandbox) -> Setup<'_> {
    let signal = format!("signal = {{ kind = 'statsd', requests = 'r' }}\n[statsd]\nlisten = '{}'", sandbox.address());
    Setup::new(sandbox, &[&balancer(sandbox.address()), &signal])
}

async fn plan(controller: &Controller) -> PlanView {
    controller.until("it has learnt", |it| !it.learning).await;
    serde_json::from_str(&controller.cli("plan --json --horizon 6h --step 10m").await).unwrap()
}

fn serving_at(plan: &PlanView, time: Time) -> u32 {
    plan.steps.iter().rfind(|step| step.start <= time).unwrap().serving.0
}

#[tokio::test]
async fn an_imported_cliff_is_planned_for_through_a_restart_until_it_is_masked() {
    let sandbox = Sandbox::new();
    let (setup, now) = (setup(&sandbox), clock::now().floor(MINUTE));
    let controller = start(&setup).await;
    assert!(controller.cli("plan").await.contains("no history"));

    let cliff = now.floor(HOUR) + 3 * HOUR;
    let rate = |time: Time| if (cliff.seconds() - time.seconds() - 1).rem_euclid(86_400) >= 82_800 { 600 } else { 60 };
    let rows: String =
        (1..=9 * 1440).map(|ago| now - ago * MINUTE).map(|time| format!("{time},{}\n", rate(time))).collect();
    let import =
        format!("history import --file {}", sandbox.write("past.csv", &format!("time,rate\n{rows}")).display());
    assert_eq!(controller.cli(&import).await, "Stored 9d of demand.\n");
    assert!(controller.cli(&import).await.contains("Left out 9d that was already there"));
    let learnt = plan(&controller).await;
    assert!(serving_at(&learnt, cliff) >= 12 && serving_at(&learnt, cliff - HOUR) <= 4);

    drop(controller);
    let controller = start(&setup).await;
    let again = plan(&controller).await;
    assert_eq!((serving_at(&again, cliff), again.basis), (serving_at(&learnt, cliff), learnt.basis));

    for days in 1..=9 {
        controller
            .cli(&format!(
                "history mask --from {} --to {} --note 'load test'",
                cliff - days * DAY,
                cliff - days * DAY + HOUR
            ))
            .await;
    }
    assert!(serving_at(&plan(&controller).await, cliff) <= 4, "rule 12");
    controller.cli(&format!("history mask --lift --from {} --to {now}", now - 10 * DAY)).await;
    assert!(serving_at(&plan(&controller).await, cliff) >= 12);
}

#[tokio::test]
async fn an_export_imports_as_it_was_and_what_cannot_be_kept_is_refused() {
    let sandbox = Sandbox::new();
    let controller = start(&setup(&sandbox)).await;
    let start = clock::now().floor(MINUTE) - HOUR;
    let rows = [(0, "5.5,9"), (10, "0,0"), (20, "7,7"), (50, "120,4000")]
        .map(|(at, rates)| format!("{},{rates}\n", start + Duration::from_secs(at)));
    let export = format!("time,rate,peak\n{}", rows.concat());
    controller.cli(&format!("history import --file {}", sandbox.write("export.csv", &export).display())).await;
    assert_eq!(controller.cli("history export").await, export);

    let old = sandbox.write("old.csv", "time,rate\n2001-01-01 00:00,5\n2001-01-01 00:01,5\n");
    let refusal = controller.try_cli(&format!("history import --file {}", old.display())).await;
    assert!(
        !refusal.status.success()
            && String::from_utf8(refusal.stderr).unwrap().contains("older than `retention.history`")
    );
}

#[tokio::test]
async fn an_added_event_is_planned_for_and_kept_until_it_is_removed() {
    let sandbox = Sandbox::new();
    let (setup, sale) = (setup(&sandbox), clock::now().floor(HOUR) + 2 * HOUR);
    start(&setup)
        .await
        .cli(&format!("event add --name 'flash <sale>' --at '{}' --for 20m --peak 500", &sale.to_string()[..16]))
        .await;

    let controller = start(&setup).await;
    assert!(controller.cli("event list").await.contains("flash <sale>"));
    assert!(serving_at(&plan(&controller).await, sale) >= 10);
    assert!(!controller.try_cli("event remove --name other").await.status.success());
    assert_eq!(controller.cli("event remove --name 'flash <sale>'").await, "No event is coming.\n");
    assert_eq!(serving_at(&plan(&controller).await, sale), 1);
}
