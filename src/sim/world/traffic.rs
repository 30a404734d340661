//! Shares demand out by weight, and works out the load that each instance then has and reports.

use super::World;

/// The load of a typical instance at its stated capacity.
pub const LOAD_AT_CAPACITY: f64 = 80.0;

/// How instances differ from each other and from one second to the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unevenness {
    /// Every so manyth instance that is launched is slow.
    pub one_slow_in: Option<u32>,
    pub slow_by: f64,
    /// Reports lie evenly within this share of the true load.
    pub noise: f64,
    /// The chance that a second's report is 100 instead.
    pub spikes: f64,
}

impl World {
    /// Returns the requests that found no capacity in this second.
    pub(super) fn spread_traffic(&mut self) -> f64 {
        let capacity = self.settings.policy.capacity.per_second();
        let pull: f64 = self.hosts.values().map(|host| host.pull()).sum();
        let mut unserved = if pull > 0.0 { 0.0 } else { self.demand };
        for host in self.hosts.values_mut() {
            let share = if pull > 0.0 { self.demand * host.pull() / pull } else { 0.0 };
            unserved += (share - capacity / host.slowness).max(0.0);
            host.load = LOAD_AT_CAPACITY * share * host.slowness / capacity;
            if let Some(unevenness) = self.unevenness.filter(|_| !host.frozen) {
                let noisy = host.load * (1.0 + unevenness.noise * (2.0 * self.random.f64() - 1.0));
                host.reported = Some(if self.random.f64() < unevenness.spikes { 100.0 } else { noisy.min(100.0) });
            }
        }
        unserved
    }

    /// The standard deviation of the serving instances' true loads over their mean.
    pub fn spread(&self) -> Option<f64> {
        let loads = || self.hosts.values().filter(|host| host.on_node[0]).map(|host| host.load);
        let (count, sum) = (loads().count() as f64, loads().sum::<f64>());
        let variance = loads().map(|load| (load - sum / count).powi(2)).sum::<f64>() / count;
        (sum > 0.0).then(|| variance.sqrt() * count / sum)
    }
}
