//! The embedded guesses at an open or an event that has never been seen.

use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;

use crate::calendar::{Entry, EntryKind};
use crate::units::{Time, span};

#[derive(Deserialize)]
struct Point(#[serde(with = "span")] Duration, f32);

#[derive(Deserialize)]
struct Shapes {
    open: Vec<Point>,
    event: Vec<Point>,
}

static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
    toml::from_str(include_str!("../../models/shapes.toml")).expect("a test reads the embedded shapes")
});

/// Demand at `time` as a multiple of that before `entry`. Any time before the start gives the opening rush.
pub fn multiple(entry: &Entry, time: Time) -> f32 {
    let points = if entry.kind == EntryKind::Session { &SHAPES.open } else { &SHAPES.event };
    let offset = time.since(entry.start);
    match points.windows(2).find(|pair| offset < pair[1].0) {
        Some([from, to]) => from.1 + (to.1 - from.1) * (offset - from.0).div_duration_f32(to.0 - from.0),
        _ => points.last().map_or(1.0, |last| last.1),
    }
}
