//! Keeps every balancer node at the latest membership. Nodes do not wait for each other.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};

use super::{Report, Reporter};
use crate::balancer::{self, Balancer, NodeReport};
use crate::pool::{Membership, Observation, Serial};

const SYNC_EVERY: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(2);

type Answer = Option<(Serial, NodeReport)>;

pub async fn run(nodes: Vec<Box<dyn Balancer>>, membership: watch::Receiver<Option<Membership>>, reporter: Reporter) {
    let (answers, mut inbox) = mpsc::channel(nodes.len().max(1));
    let (mut latest, mut heard): (Vec<Answer>, _) = (vec![None; nodes.len()], vec![false; nodes.len()]);
    let each =
        nodes.into_iter().enumerate().map(|(index, node)| sync(node, index, membership.clone(), &answers, &reporter));
    let merging = async {
        while let Some((index, answer)) = inbox.recv().await {
            (latest[index], heard[index]) = (answer, true);
            if !heard.contains(&false) {
                reporter.observe(Observation::Routing(balancer::merge(&latest))).await;
                latest.iter_mut().flatten().for_each(|(_, report)| report.restarted = false);
            }
        }
    };
    tokio::join!(join_all(each), merging);
}

async fn sync(
    mut node: Box<dyn Balancer>,
    index: usize,
    mut membership: watch::Receiver<Option<Membership>>,
    answers: &mpsc::Sender<(usize, Answer)>,
    reporter: &Reporter,
) {
    let mut part = reporter.part(node.name());
    loop {
        let wanted = membership.borrow_and_update().clone();
        let mut report = part.call(TIMEOUT, node.sync(wanted.as_ref().map(|wanted| &wanted.members[..]))).await;
        if let Some(report) = &mut report {
            report.drift.extend(report.restarted.then(|| "it was reloaded or restarted".into()));
            for change in report.drift.drain(..) {
                reporter.send(Report::Drift(format!("{}: {change}", node.name()))).await;
            }
        }
        let serial = wanted.map(|wanted| wanted.serial).unwrap_or_default();
        _ = answers.send((index, report.map(|report| (serial, report)))).await;
        if let Ok(Err(_closed)) = tokio::time::timeout(SYNC_EVERY, membership.changed()).await {
            return;
        }
    }
}
