//! What the last few seconds say, which buckets are too coarse to show.

use std::time::Duration;

/// A second this many times the noise above the level is a change, and is followed at once.
const CHANGE: f32 = 2.5;
/// How far the level moves toward any other second.
const SMOOTHING: f32 = 0.2;
const NOISE_SECONDS: f32 = 30.0;
/// Ramps end without notice, so none is followed further than this.
const LONGEST_RAMP_SECONDS: f32 = 5.0;
/// While demand is beyond the whole pool, the pool's margin grows by this share of the overrun each second. It is
/// slow enough that a spike buys little, and a day unlike any in history is soon covered.
const OVERRUN_GAIN: f32 = 0.03;
const LARGEST_OVERRUN: f32 = 0.1;
const MOST_CAUTION: f32 = 0.5;
const CAUTION_SECONDS: f32 = 2400.0;
/// Keeps fading figures out of subnormal numbers, which are slow.
const TRACE: f32 = 1e-9;

#[derive(Clone, Debug, Default)]
pub struct Reflex {
    /// The last two seconds, the latest first.
    recent: Option<[f32; 2]>,
    smooth: f32,
    /// The mean distance of a second from the line through its neighbours.
    noise: f32,
    pub pulse: Pulse,
}

/// Each figure grows with the latest second, whatever came before.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pulse {
    /// Demand in the busier seconds, with their noise evened out.
    pub level: f32,
    /// Where a ramp will have led by the time that more instances serve, or zero.
    pub heading_for: f32,
    /// The share to add to the pool's ceiling because it has been overrun of late.
    pub caution: f32,
}

impl Reflex {
    /// `booted` is the capacity that was running, and `lead` the time that it takes to put more of it to use.
    pub fn observe(&mut self, demand: f32, booted: f32, lead: Duration) {
        let [last, before] = self.recent.unwrap_or([demand; 2]);
        let chance = self.noise * CHANGE;
        self.smooth = (self.smooth + (demand - self.smooth) * SMOOTHING).max(demand - chance).max(TRACE);
        // Two rises in a row are a ramp. One alone may be a step, which leads nowhere further.
        let slope = (demand - last).min(last - before) - chance / 2.0;
        let ahead = lead.as_secs_f32().min(LONGEST_RAMP_SECONDS);
        let overrun = (1.0 - booted / demand.max(TRACE)).clamp(TRACE, LARGEST_OVERRUN);
        self.pulse = Pulse {
            level: (self.smooth + self.noise - 2.0 * TRACE).max(0.0),
            heading_for: if slope > 0.0 { demand + slope * ahead } else { 0.0 },
            caution: (self.pulse.caution * (1.0 - 1.0 / CAUTION_SECONDS) + overrun * OVERRUN_GAIN).min(MOST_CAUTION),
        };
        let bend = (last - (demand + before) / 2.0).abs().min(4.0 * self.noise + 0.01 * demand);
        self.noise += (bend.max(TRACE) - self.noise) / NOISE_SECONDS;
        self.recent = Some([demand, last]);
    }
}
