//! Loads that instances push, as gauges such as `orders.load:73|g|#instance:ID,kind:io`.

use std::collections::HashMap;

use crate::balance::{LoadReport, Source};

const MOST_INSTANCES: usize = 10_000;
const LONGEST_TAG: usize = 128;

/// The latest report of each instance, until they are collected.
#[derive(Default)]
pub struct Inbox(HashMap<String, LoadReport>);

impl Inbox {
    /// None if the line names no instance, and false if there is no room for another.
    pub fn put(&mut self, score: f64, tags: &str) -> Option<bool> {
        let tag = |name: &str| tags.split(',').find_map(|tag| tag.strip_prefix(name)?.strip_prefix(':'));
        let plain = |value: &&str| {
            (1..=LONGEST_TAG).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let (id, kind) = (tag("instance").filter(plain)?, Some(tag("kind").unwrap_or("cpu")).filter(plain)?);
        let fits = self.0.len() < MOST_INSTANCES || self.0.contains_key(id);
        if fits {
            self.0.insert(id.into(), LoadReport { id: id.into(), source: Source::Pushed, kind: kind.into(), score });
        }
        Some(fits)
    }

    pub fn collect(&mut self) -> Vec<LoadReport> {
        self.0.drain().map(|(_, report)| report).collect()
    }
}
