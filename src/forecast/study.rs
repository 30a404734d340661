//! Learns the patterns, and lays recent history beside what they would have expected of it.

use std::ops::Range;

use super::occasions::Occasions;
use super::patterns::Patterns;
use super::series::{Cell, Index, Series};
use super::template::{Usual, largest_but_freak};
use crate::calendar::Calendar;

/// Each day is held against patterns learnt without it and without every so-manyth other day.
const FOLDS: usize = 3;

#[derive(Default)]
pub struct Study {
    pub patterns: Patterns,
    /// The first bucket of the days learnt from.
    pub start: Index,
    /// Recent days that have any history, end to end.
    pub cells: Vec<Cell>,
    /// What each cell was expected to be, by patterns that had not seen it. Errors against these are honest.
    pub expected: Vec<Usual>,
    /// Where each day lies in `cells`.
    pub days: Vec<Range<usize>>,
    /// The mean demand of an ordinary day.
    pub typical: f32,
}

impl Study {
    /// Uses the history before `end`.
    pub fn of(series: &Series, calendar: &Calendar, end: Index) -> Self {
        let Some(first) = series.first_before(end) else { return Self::default() };
        let occasions = Occasions::gather(series, calendar, first..end);
        let days = &occasions.calendar_days;
        let fold_of = |index: Index| days.partition_point(|day| day.buckets.start <= index) % FOLDS;
        let held_out: Vec<_> = (0..FOLDS).map(|fold| Patterns::learn(&occasions, |at| fold_of(at) != fold)).collect();
        let start = days.first().map_or(first, |day| day.buckets.start);
        let mut study = Self {
            patterns: Patterns::learn(&occasions, |_| true),
            start,
            typical: occasions.typical,
            ..Self::default()
        };
        for day in days {
            let (buckets, from) = (day.buckets.start..day.buckets.end.min(end), study.cells.len());
            study.cells.extend(series.cells(buckets.clone()));
            study.expected.extend(held_out[fold_of(buckets.start)].expected(calendar, buckets));
            study.days.push(from..study.cells.len());
        }
        study
    }

    /// The highest demand of any day, a freak aside.
    pub fn record(&self) -> f32 {
        let peak = |day: &Range<usize>| self.cells[day.clone()].iter().fold(0.0, |peak, cell| cell.peak.max(peak));
        largest_but_freak(self.days.iter().map(peak).collect())
    }
}
