//! The daily shapes and the events' templates, and what they lead one to expect on a given calendar.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::days::{Day, aligned};
use super::occasions::{Occasions, Run};
use super::series::{Index, index_of};
use super::template::{Template, Usual};
use super::week::Week;
use crate::calendar::{Calendar, Entry, EntryKind};

/// A rise by less than this share of the typical demand is no cliff, however steep.
const LEAST_CLIFF: f32 = 0.5;

#[derive(Clone, Debug)]
struct EventTemplate {
    /// Demand on top of the daily shape.
    excess: Template,
    highest: f32,
    length: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Patterns {
    /// For days off, and for working days.
    daily: [Template; 2],
    week: Week,
    events: BTreeMap<Arc<str>, EventTemplate>,
    /// What stands in for a time of day that was never seen.
    typical: f32,
}

impl Patterns {
    /// Learns from the occasions that start on a day which `include` accepts.
    pub fn learn(occasions: &Occasions, include: impl Fn(Index) -> bool) -> Self {
        let least_cliff = occasions.typical * LEAST_CLIFF;
        let daily = occasions.days.each_ref().map(|days| {
            let days: Vec<_> = days.iter().filter(|(start, _)| include(*start)).map(|(_, day)| day).collect();
            Template::learn(&days, least_cliff)
        });
        let events = occasions.events.iter().filter_map(|(name, event)| {
            let runs: Vec<_> = event.runs.iter().filter(|(start, _)| include(*start)).map(|(_, run)| run).collect();
            let excess = Template::learn(&runs, least_cliff);
            let template = EventTemplate { highest: excess.highest(), excess, length: event.length };
            (!runs.is_empty()).then(|| (name.clone(), template))
        });
        Self { daily, week: occasions.week, events: events.collect(), typical: occasions.typical }
    }

    /// Whether history has shown what this entry brings.
    pub fn has_seen(&self, entry: &Entry, calendar: &Calendar) -> bool {
        let start = index_of(entry.start);
        match entry.kind {
            EntryKind::Event => self.events.contains_key(&entry.name),
            EntryKind::Session => {
                let days = Day::covering(calendar, start..start + 1);
                days.iter().any(|day| self.daily[1].at(day.slot(start)).is_some())
            }
            EntryKind::Window => true,
        }
    }

    /// What each bucket of `range` usually brings.
    pub fn expected(&self, calendar: &Calendar, range: Range<Index>) -> Vec<Usual> {
        let mut expected = self.without_events(calendar, range.clone());
        let mut extras = vec![Usual::default(); expected.len()];
        for run in Run::overlapping(calendar, range.clone()) {
            let Some(event) = self.events.get(&run.name) else { continue };
            let reach = Run::reach(run.length);
            for index in (run.start + reach.start).max(range.start)..(run.start + reach.end).min(range.end) {
                let slot = aligned(index - run.start, run.length, event.length) - Run::reach(event.length).start;
                let Some(usual) = usize::try_from(slot).ok().and_then(|slot| event.excess.at(slot)) else { continue };
                let at = (index - range.start) as usize;
                let announced = run.peak.filter(|_| event.highest > 0.0);
                let scale = announced.map(|peak| (peak - expected[at].mean).max(0.0) / event.highest);
                let extra = match scale {
                    // The operator's figure is already a floor, and says more than past sizes do.
                    Some(scale) => Usual { mean: usual.mean * scale, spread: usual.spread * scale, cliff: 0.0 },
                    None => usual,
                };
                let fade = Run::presence(index - run.start, run.length);
                let extra = Usual { mean: extra.mean * fade, spread: extra.spread * fade, ..extra };
                // Events that overlap were learnt with each other's demand in them, so they do not add up.
                if extra.mean > extras[at].mean {
                    extras[at] = extra;
                }
            }
        }
        for (usual, extra) in expected.iter_mut().zip(extras) {
            if extra.cliff > 0.0 {
                usual.cliff = usual.cliff.max(usual.mean) + extra.cliff;
            }
            usual.mean += extra.mean;
            usual.spread += extra.spread;
        }
        expected
    }

    pub fn without_events(&self, calendar: &Calendar, range: Range<Index>) -> Vec<Usual> {
        let unseen = Usual { mean: self.typical, ..Usual::default() };
        let mut expected = Vec::with_capacity((range.end - range.start).max(0) as usize);
        for day in Day::covering(calendar, range.clone()) {
            let working = self.week.is_working(&day);
            let (own, other) = (&self.daily[usize::from(working)], &self.daily[usize::from(!working)]);
            // A closed exchange rings no bell, even if only trading days have been seen.
            let closed = day.trading == Some(false);
            let borrowed = |slot| other.at(if closed { 0 } else { slot });
            let slots = (day.buckets.start.max(range.start)..day.buckets.end.min(range.end)).map(|at| day.slot(at));
            expected.extend(slots.map(|slot| own.at(slot).or_else(|| borrowed(slot)).unwrap_or(unseen)));
        }
        expected.resize((range.end - range.start).max(0) as usize, unseen);
        expected
    }
}
