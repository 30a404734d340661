//! Past demand from a Prometheus range query.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use url::Url;

use crate::http;
use crate::sim::Trace;
use crate::units::{Rate, Time};

/// Prometheus refuses more than 11,000 points for each series.
const POINTS: u32 = 10_000;
const TIMEOUT: Duration = Duration::from_secs(120);
const REPLY_LIMIT: usize = 32 << 20;

#[derive(Deserialize)]
struct Reply {
    data: Option<Matrix>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    values: Vec<(f64, String)>,
}

pub async fn query(server: &Url, query: &str, period: Range<Time>, step: Duration) -> Result<Trace> {
    let (client, mut url) = (http::outside_client(server, TIMEOUT)?, server.clone());
    url.path_segments_mut().ok().context("give --prometheus as http://HOST:PORT")?.pop_if_empty().extend([
        "api",
        "v1",
        "query_range",
    ]);
    let (mut samples, mut start) = (Vec::new(), period.start.floor(step));
    while start <= period.end {
        let end = period.end.min(start + step * (POINTS - 1));
        let page = [("start", start.seconds()), ("end", end.seconds()), ("step", step.as_secs() as i64)];
        let response =
            client.get(url.clone()).query(&[("query", query)]).query(&page).send().await.map_err(http::without_url);
        let response = response.context("cannot reach Prometheus")?;
        let status = response.status();
        let series = match serde_json::from_slice(&http::body(response, REPLY_LIMIT).await?) {
            Ok(Reply { data: Some(matrix), error: None }) => matrix.result,
            Ok(Reply { error: Some(error), .. }) => bail!("Prometheus refused the query: {error}"),
            _ => bail!("what is at --prometheus answered {status}, and not as Prometheus does"),
        };
        ensure!(series.len() <= 1, "the query gives {} series; wrap it in sum()", series.len());
        // A rate describes the time up to its timestamp.
        let sample = |(at, value): &(f64, String)| {
            Some((Time::from_seconds(*at as i64) - step, Rate::new(value.parse().ok()?)?))
        };
        samples.extend(series.iter().flat_map(|series| &series.values).filter_map(sample));
        start = end + step;
    }
    ensure!(!samples.is_empty(), "the query gives no data for that period");
    let moves =
        |up: bool| samples.windows(2).filter(|pair| pair[0].1 != pair[1].1 && (pair[1].1 > pair[0].1) == up).count();
    ensure!(
        moves(true) < 20 * (moves(false) + 5),
        "the query's values only rise, as a counter's do; wrap it in rate()"
    );
    samples.sort_by_key(|(time, _)| *time);
    Ok(Trace::new(samples, step))
}
