use tokio::net::UdpSocket;
use warmfront::pool::Phase;
use warmfront::units::Weight;

use crate::support::controller::{QUICK, Setup, addresses};
use crate::support::haproxy::Haproxy;
use crate::support::load::Load;
use crate::support::{Sandbox, eventually, until};

const DEVIATION: &str = "deviation = { window = '1s', cooldown = '4s', in_flight_limit = 15 }";

async fn round_robin(sandbox: &Sandbox) -> Haproxy {
    Haproxy::start_from(sandbox, &include_str!("../../deploy/haproxy.cfg").replace("leastconn", "roundrobin")).await
}

#[tokio::test]
async fn a_slowed_worker_behind_haproxy_is_relieved_and_then_replaced() {
    let sandbox = Sandbox::new();
    let haproxy = round_robin(&sandbox).await;
    let controller = Setup::new(&sandbox, &[QUICK, DEVIATION, &Haproxy::config(&[&haproxy])]).start().await;
    let before = controller.hold(5, 1).await;
    let (victim, standby) = (addresses(&before, Phase::Serving)[0], addresses(&before, Phase::Warm)[0]);
    let load = Load::start(&[haproxy.address], 150);
    controller
        .until("all five report", |it| it.instances.iter().filter(|it| it.deviation.is_some()).count() == 5)
        .await;

    sandbox.write(&format!("crawling-{}", victim.port()), "");
    until("HAProxy gives it less", async || haproxy.share_of(victim).await.is_some_and(|share| share < Weight::FULL))
        .await;
    let after =
        controller.until("it is replaced", |it| it.instances.iter().all(|instance| instance.address != victim)).await;
    assert!(addresses(&after, Phase::Serving).contains(&standby));
    let story = controller.cli("explain --limit 200").await;
    let (relief, swap) = (story.find("% weight: in_flight").unwrap(), story.find("stays hot and is replaced").unwrap());
    assert!(relief < swap && story.contains("N = 5, small tier, threshold 0.5"), "{story}");
    drop(load);
}

#[tokio::test]
async fn pushed_loads_lower_a_weight_until_it_recovers_and_bad_ones_are_counted() {
    let sandbox = Sandbox::new();
    let (haproxy, listen) = (round_robin(&sandbox).await, sandbox.address());
    let statsd = format!("load_metric = 'load'\n[statsd]\nlisten = '{listen}'");
    let controller = Setup::new(&sandbox, &[QUICK, DEVIATION, &Haproxy::config(&[&haproxy]), &statsd]).start().await;
    let instances = controller.hold(4, 0).await.instances;
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    // Pushes loads that follow the weights, with the first instance so much slower, and returns its weight.
    let push = async |slowness: f64| {
        let status = controller.status().await;
        for (instance, slowness) in status.instances.iter().zip([slowness, 1.0, 1.0, 1.0]) {
            let line = format!(
                "load:{}|g|#instance:{},kind:io",
                30.0 * slowness * instance.weight.fraction() + fastrand::f64(),
                instance.id
            );
            socket.send_to(line.as_bytes(), listen).await.unwrap();
        }
        status.instances[0].weight
    };
    let lowered =
        eventually("it is relieved", async || Some(push(3.0).await).filter(|weight| *weight < Weight::FULL)).await;
    assert!((30..=37).contains(&lowered.as_percent()), "{lowered}");
    until("HAProxy follows", async || {
        push(3.0).await == lowered && haproxy.share_of(instances[0].address).await == Some(lowered)
    })
    .await;
    until("it is restored", async || {
        push(1.0).await == Weight::FULL && haproxy.share_of(instances[0].address).await == Some(Weight::FULL)
    })
    .await;

    socket
        .send_to(format!("load:101|g|#instance:{}\nload:5|g|#instance:stranger", instances[0].id).as_bytes(), listen)
        .await
        .unwrap();
    controller
        .until("both are counted", |it| (it.ignored_loads.out_of_range, it.ignored_loads.unknown) == (1, 1))
        .await;
}
