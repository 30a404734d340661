use std::time::Duration;

use tokio::net::UdpSocket;
use warmfront::reason::Reason;

use crate::builtin::balancer;
use crate::support::controller::{QUICK, Setup};
use crate::support::{Sandbox, client, eventually, until};

#[tokio::test]
async fn senders_over_udp_and_http_are_summed_and_their_silence_shrinks_nothing() {
    let sandbox = Sandbox::new();
    let listen = sandbox.address();
    let signal = format!("signal = {{ kind = 'statsd', requests = 'orders.requests' }}\n[statsd]\nlisten = '{listen}'");
    let setup = Setup::new(&sandbox, &[QUICK, &balancer(sandbox.address()), &signal]);
    let controller = setup.start_as(setup.command("run").arg("--shadow")).await;
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let post =
        async |body: String| client().post(format!("http://{}/v1/statsd", controller.api)).body(body).send().await;

    let mut flush = tokio::time::interval(Duration::from_millis(250));
    let busy = eventually("all three senders are counted", async || {
        flush.tick().await;
        socket.send_to(b"orders.requests:25|c\norders.requests:200|g|#pod:a", listen).await.unwrap();
        post("orders.requests:200|g|#pod:b".into()).await.unwrap();
        Some(controller.status().await)
            .filter(|it| it.demand.is_some_and(|rate| (490.0..510.0).contains(&rate.per_second())))
    })
    .await;
    assert!(busy.targets.serving.0 >= 10);

    let blind = controller.until("it is blind", |it| it.demand.is_none() && it.reasons.contains(&Reason::Blind)).await;
    let later = controller.until("windows have passed", |it| it.at > blind.at + Duration::from_secs(8)).await;
    assert!(later.targets.serving >= blind.targets.serving && later.targets.serving.0 >= 8);
    assert_eq!(controller.metric("warmfront_signal_blind{pool=\"orders\"}").await, 1.0);

    socket.send_to(b"orders.requests:NaN|c\n\xff\xfe", listen).await.unwrap();
    // The refusal may come while the body is still being sent, which the client sees as a broken connection.
    assert!(post("orders.requests:1|c\n".repeat(100_000)).await.map_or(true, |reply| reply.status() == 413));
    for (outcome, count) in [("malformed", 2.0), ("oversized", 1.0)] {
        let series = format!("warmfront_statsd_inputs_total{{outcome=\"{outcome}\"}}");
        until("the drop is counted", async || controller.metric(&series).await == count).await;
    }
}
