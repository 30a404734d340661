use std::process::Command;

use crate::support::{Sandbox, WARMFRONT};

const START: u32 = 1_799_020_800;

/// The outcome and the targets for an hour of 200 a second, with `late` a second in its last ten minutes.
fn simulate(late: u32, events: &str) -> (serde_json::Value, String) {
    let sandbox = Sandbox::new();
    let rows: String =
        (0..3600).map(|second| format!("{},{}\n", START + second, if second < 3000 { 200 } else { late })).collect();
    sandbox.write("demand.csv", &format!("time,rate\n{rows}"));
    sandbox.write("events.csv", &format!("time,name,duration,peak\n{events}"));
    let flags = "simulate demand.csv --targets targets.csv --capacity 100 --min 1 --max 500 --boot 180s --activate 2s \
                 --drain 30s --warm-cost 1 --objective 99.9 --timezone America/New_York --events events.csv --json";
    let output = Command::new(WARMFRONT).args(flags.split(' ')).current_dir(sandbox.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (serde_json::from_slice(&output.stdout).unwrap(), std::fs::read_to_string(sandbox.path("targets.csv")).unwrap())
}

#[test]
fn an_announced_cliff_is_served_and_an_unannounced_one_waits_for_a_boot() {
    let (announced, _) = simulate(4000, "2027-01-04T00:50:00Z,sale,10m,4000");
    assert_eq!((&announced["offered"], &announced["unserved"]), (&3e6.into(), &0.0.into()));
    assert!(simulate(4000, "").0["unserved"].as_f64().unwrap() > 180.0 * 3000.0);
}

#[test]
fn targets_do_not_depend_on_the_future() {
    let until_the_cliff = |targets: String| {
        targets.lines().take_while(|row| !row.contains("T00:5")).map(String::from).collect::<Vec<_>>()
    };
    let (calm, flood) = (until_the_cliff(simulate(200, "").1), until_the_cliff(simulate(1_000_000, "").1));
    assert_eq!(calm, flood);
    assert!(calm[0] == "time,serving,warm" && calm[1].starts_with("2027-01-04T00:00:00Z,"));
}

#[test]
fn thresholds_can_be_replayed_on_uneven_instances() {
    let sandbox = Sandbox::new();
    let rows: String = (0..30).map(|minute| format!("{},1000\n", START + minute * 60)).collect();
    let trace = sandbox.write("demand.csv", &format!("time,rate\n{rows}"));
    let replay = |thresholds: &str| {
        let flags = format!("--capacity 100 --uneven --deaths 200 --thresholds {thresholds} --json");
        let output = Command::new(WARMFRONT).arg("simulate").arg(&trace).args(flags.split(' ')).output().unwrap();
        let outcome: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        ["spread", "unserved", "deaths"].map(|figure| outcome[figure].as_f64().unwrap())
    };
    let (tight, loose) = (replay("0.3,0.3,0.2"), replay("9,9,9"));
    assert!(tight[0] < loose[0] / 2.0 && tight[1] < loose[1] / 2.0 && tight[2] > 0.0, "{tight:?} against {loose:?}");
}
