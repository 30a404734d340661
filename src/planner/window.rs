//! Running figures over the last so many samples.

use std::collections::VecDeque;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct MovingSum {
    samples: VecDeque<f64>,
    length: usize,
    sum: f64,
}

impl MovingSum {
    /// A window of one sample a second.
    pub fn over(window: Duration) -> Self {
        Self { samples: VecDeque::new(), length: (window.as_secs() as usize).max(1), sum: 0.0 }
    }

    pub fn push(&mut self, sample: f64) {
        if self.samples.len() == self.length {
            self.sum -= self.samples.pop_front().unwrap_or(0.0);
        }
        self.samples.push_back(sample);
        self.sum += sample;
    }

    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// Rounding can leave a trace of samples that have gone, which must not read as negative.
    pub fn sum(&self) -> f64 {
        self.sum.max(0.0)
    }

    pub fn mean(&self) -> f64 {
        self.sum() / self.len().max(1) as f64
    }
}

#[derive(Clone, Debug)]
pub struct MovingPeak {
    /// Samples that no later one has matched, with their serial numbers.
    candidates: VecDeque<(u64, f64)>,
    length: u64,
    pushed: u64,
}

impl MovingPeak {
    pub fn over(window: Duration) -> Self {
        Self { candidates: VecDeque::new(), length: window.as_secs().max(1), pushed: 0 }
    }

    pub fn push(&mut self, sample: f64) {
        self.pushed += 1;
        while self.candidates.pop_back_if(|(_, earlier)| *earlier <= sample).is_some() {}
        self.candidates.push_back((self.pushed, sample));
        while self.candidates.pop_front_if(|(serial, _)| *serial + self.length <= self.pushed).is_some() {}
    }

    pub fn resize(&mut self, window: Duration) {
        self.length = Self::over(window).length;
    }

    pub fn peak(&self) -> f64 {
        self.candidates.front().map_or(0.0, |(_, sample)| *sample)
    }
}
