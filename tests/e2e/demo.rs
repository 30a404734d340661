use std::process::Command;

use rustix::process::Signal;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::support::{MACHINE, Sandbox, WARMFRONT, until};

/// The running workers that name this demo as their parent.
fn workers_of(demo: u32) -> usize {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always),
    );
    system
        .processes()
        .values()
        .filter(|process| process.cmd().ends_with(&["--parent".into(), demo.to_string().into()]))
        .count()
}

#[test]
fn warmfront_fails_at_most_a_tenth_as_many_requests_as_the_reactive_scaler() {
    let _alone = MACHINE.write();
    let demo = Command::new(WARMFRONT)
        .args(["demo", "--once", "--json"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let (id, output) = (demo.id(), demo.wait_with_output().unwrap());
    assert!(output.status.success());
    let scores: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let count = |side: &str, what: &str| scores[side][what].as_u64().unwrap();
    assert_eq!(count("warmfront", "offered"), count("reactive", "offered"));
    assert!(
        count("reactive", "failed") > 1000 && count("warmfront", "failed") * 10 <= count("reactive", "failed"),
        "{scores}"
    );
    assert_eq!(workers_of(id), 0);
}

#[tokio::test]
async fn no_process_is_left_however_it_is_stopped() {
    let sandbox = Sandbox::new();
    for signal in [Signal::INT, Signal::KILL] {
        let mut demo = sandbox.spawn(Command::new(WARMFRONT).arg("demo").env("TMPDIR", sandbox.path("")), "demo.log");
        until("it has workers", async || workers_of(demo.child.id()) >= 12).await;
        demo.signal(signal);
        assert_eq!(demo.ended().await.success(), signal == Signal::INT);
        until("they have gone", async || workers_of(demo.child.id()) == 0).await;
    }
}
