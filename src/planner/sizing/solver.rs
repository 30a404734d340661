//! Finds the weights, none negative, that minimise the price of a ceiling plus a penalty on demand above it.

use crate::forecast::tracker::{LATEST, TERMS, Terms};

const MOST_STEPS: usize = 20;
const SWEEPS: usize = 40;
/// A case is near a ceiling within this many times its blur.
const NEAR: f32 = 2.5;
/// A step that gains less than this share of the total is the last.
const CONVERGED: f64 = 2e-4;

/// One moment of history: the terms as they stood, and the demand that followed.
#[derive(Clone, Copy)]
pub struct Case {
    pub terms: Terms,
    pub demand: f32,
    /// Demand counts as spread this far either way, since the next surprise will not be of just this size.
    pub blur: f32,
    /// The share of all time that the case stands for.
    pub weight: f32,
    pub day: usize,
}

impl Case {
    pub fn surprise(&self) -> f32 {
        self.demand - self.terms[LATEST]
    }

    /// The blurred shortfall under `ceiling`, and the chance of there being one.
    pub fn shortfall(&self, ceiling: f32) -> (f32, f32) {
        let over = self.demand - ceiling;
        let chance = (0.5 + 0.5 * over / self.blur).clamp(0.0, 1.0);
        (chance * chance * self.blur + (over - self.blur).max(0.0), chance)
    }
}

pub fn dot(weights: &Terms, terms: &Terms) -> f32 {
    // Four running sums, which the compiler turns into one vector.
    let mut sums = [0.0; 4];
    for (weights, terms) in weights.as_chunks::<4>().0.iter().zip(terms.as_chunks::<4>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * terms[lane]);
    }
    sums.iter().sum()
}

pub struct Problem<'a> {
    pub cases: &'a [Case],
    pub prices: &'a Terms,
    /// For each day, what a unit of shortfall costs.
    pub penalties: &'a [f32],
}

impl Problem<'_> {
    /// Most cases lie far under the ceiling, so it solves for the near ones, and again if others then come near.
    pub fn solve(&self, mut weights: Terms) -> Terms {
        let (mut near, mut far): (Vec<Case>, Vec<&Case>) = (Vec::new(), self.cases.iter().collect());
        for _ in 0..2 {
            let (known, mut missed) = (near.len(), 0.0);
            far.retain(|case| {
                let ceiling = dot(&weights, &case.terms);
                let is_near = case.demand + NEAR * case.blur > ceiling;
                if is_near {
                    missed += self.penalties[case.day] * case.weight * case.shortfall(ceiling).0;
                    near.push(**case);
                }
                !is_near
            });
            if known > 0 && f64::from(missed / dot(&weights, self.prices)) < CONVERGED * 3.0 {
                break;
            }
            weights = Problem { cases: &near, ..*self }.descend(weights);
        }
        weights
    }

    /// Damped Newton steps from `weights`. The problem is convex, so the start only affects the time taken.
    fn descend(&self, mut weights: Terms) -> Terms {
        let (mut cost, mut damping) = (self.cost(&weights), 1.0);
        for _ in 0..MOST_STEPS {
            let local = self.around(&weights);
            let (lower, next) = loop {
                let next = local.minimum(&weights, self.prices, damping);
                let next_cost = self.cost(&next);
                if next_cost < cost {
                    break (next_cost, next);
                }
                damping *= 6.0;
                if damping > 1e7 {
                    return weights;
                }
            };
            let gain = cost - lower;
            (cost, weights, damping) = (lower, next, (damping / 4.0).max(0.01));
            if gain < cost * CONVERGED && damping < 10.0 {
                break;
            }
        }
        weights
    }

    fn cost(&self, weights: &Terms) -> f64 {
        let penalty =
            |case: &Case| self.penalties[case.day] * case.weight * case.shortfall(dot(weights, &case.terms)).0;
        f64::from(dot(weights, self.prices)) + self.cases.iter().map(|case| f64::from(penalty(case))).sum::<f64>()
    }

    fn around(&self, weights: &Terms) -> Quadratic {
        let (mut slope, mut curvature) = (*self.prices, [[0.0; TERMS]; TERMS]);
        for case in self.cases {
            let ceiling = dot(weights, &case.terms);
            if ceiling >= case.demand + case.blur {
                continue;
            }
            let (chance, penalty) = (case.shortfall(ceiling).1, self.penalties[case.day] * case.weight);
            add(&mut slope, &case.terms, -penalty * chance);
            if chance < 1.0 {
                let bend = penalty / (2.0 * case.blur);
                curvature.iter_mut().zip(case.terms).for_each(|(row, term)| add(row, &case.terms, bend * term));
            }
        }
        Quadratic { slope, curvature }
    }
}

/// The cost near some weights.
#[derive(Clone, Copy)]
struct Quadratic {
    slope: Terms,
    curvature: [Terms; TERMS],
}

impl Quadratic {
    /// By coordinate descent. `damping` limits how much of the spend one step may move.
    fn minimum(self, weights: &Terms, prices: &Terms, damping: f32) -> Terms {
        let Self { mut slope, mut curvature } = self;
        let spend = dot(weights, prices).max(1e-9);
        for (at, row) in curvature.iter_mut().enumerate() {
            row[at] += damping * (prices[at].powi(2) / spend + row[at] * 1e-3);
        }
        let mut aim = *weights;
        for _ in 0..SWEEPS {
            for (at, row) in curvature.iter().enumerate().filter(|(at, row)| row[*at] > 0.0) {
                let step = (-slope[at] / row[at]).max(-aim[at]);
                aim[at] += step;
                add(&mut slope, row, step);
            }
        }
        aim
    }
}

fn add(sums: &mut Terms, terms: &Terms, factor: f32) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * factor);
}
