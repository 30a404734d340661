use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::*;
use crate::calendar::{Event, Events, Floor, Schedule, Window};
use crate::testing::{MONDAY, policy, rate, seeded};
use crate::units::span::{HOUR, MINUTE, SECOND};

#[derive(Clone)]
struct Story {
    planner: Planner,
    now: Time,
}

impl Story {
    fn new(policy: Policy, calendar: Calendar) -> Self {
        Self { planner: Planner::new(policy, Arc::new(calendar)), now: MONDAY }
    }

    fn plain() -> Self {
        Self::new(policy(), Calendar::empty(TimeZone::UTC))
    }

    fn with_window(floor: Floor) -> Self {
        let schedule = Schedule::Cron("0 1 * * *".parse().unwrap());
        let windows = vec![Window { name: "rush".into(), schedule, duration: HOUR, floor }];
        Self::new(policy(), Calendar { windows, ..Calendar::empty(TimeZone::UTC) })
    }

    fn read(&mut self, seconds: u32, reading: Reading) -> Targets {
        for _ in 0..seconds {
            self.now = self.now + SECOND;
            self.planner.tick(self.now, &Reading { serving: self.targets().serving, ..reading });
        }
        self.targets()
    }

    fn demand(&mut self, seconds: u32, demand: f64) -> Targets {
        self.read(seconds, Reading { demand: Rate::new(demand), ..Reading::default() })
    }

    fn replies(&mut self, seconds: u32, demand: f64, failed: f64, millis: u64) -> Targets {
        let latency = Some(Duration::from_millis(millis));
        let replies = Replies { completed: rate(demand), failed: rate(failed), latency, saturated: false };
        self.read(seconds, Reading { demand: Rate::new(demand), replies: Some(replies), ..Reading::default() })
    }

    fn targets(&self) -> Targets {
        self.planner.plan().targets
    }

    fn says(&self, test: impl Fn(&Reason) -> bool) -> bool {
        self.planner.plan().reasons.iter().any(test)
    }
}

#[test]
fn a_surge_is_covered_in_its_first_second_and_the_pool_refills() {
    let mut story = Story::plain();
    story.demand(120, 200.0);
    let targets = story.demand(1, 2000.0);
    assert!(targets.serving >= Instances(20) && targets.warm.any(), "{targets:?}");
    assert!(story.says(|reason| matches!(reason, Reason::Surge { .. })));
}

#[test]
fn a_surge_keeps_its_capacity_through_the_cooldown_and_then_gives_it_back() {
    let mut story = Story::plain();
    story.demand(120, 200.0);
    story.demand(10, 2000.0);
    let cooldown = story.planner.policy().rules.surge_cooldown.as_secs() as u32;
    assert!(story.demand(cooldown, 200.0).serving >= Instances(20));
    assert!(story.says(|reason| matches!(reason, Reason::SurgeCooldown { .. })));
    assert!(story.demand(3600, 200.0).serving <= Instances(5));
}

#[test]
fn scale_in_takes_one_tier_step_every_ten_seconds() {
    let mut story = Story::plain();
    story.planner.adopt(Targets { serving: Instances(100), ..Targets::default() });
    let mut steps = vec![(0, 100)];
    for second in 1..600 {
        let serving = story.demand(1, 10.0).serving.0;
        if serving != steps[steps.len() - 1].1 {
            steps.push((second, serving));
        }
    }
    assert_eq!(steps[1..7], [(61, 80), (71, 64), (81, 52), (91, 42), (101, 38), (111, 35)]);
    assert!(steps.windows(2).filter(|pair| pair[0].1 < 20).all(|pair| pair[0].1 - pair[1].1 == 1));
}

#[test]
fn a_tier_is_kept_a_little_below_its_edge() {
    assert_eq!(Tier::Large.following(Instances(46)), Tier::Large);
    assert_eq!(Tier::Medium.following(Instances(46)), Tier::Medium);
    assert_eq!(Tier::Large.following(Instances(44)), Tier::Medium);
}

#[test]
fn rule_1_unknown_demand_never_shrinks_the_pool() {
    let partial = Reading { demand: Rate::new(0.0), partial: true, ..Reading::default() };
    let unknown = [f64::NAN, -1.0, f64::INFINITY].map(|bad| Reading { demand: Rate::new(bad), ..Reading::default() });
    for reading in unknown.into_iter().chain([partial]) {
        let mut story = Story::plain();
        let before = story.demand(300, 2000.0);
        let blind = story.read(7200, reading);
        assert!(blind.serving >= before.serving && blind.total() >= before.total());
        assert!(story.says(|reason| *reason == Reason::Blind));
        assert!(story.demand(59, 0.0).serving >= before.serving, "shrank before a full fresh window");
        assert!(story.demand(3600, 0.0).serving < before.serving);
    }
}

#[test]
fn rule_1_while_blind_the_calendar_still_raises_the_pool() {
    let mut story = Story::with_window(Floor { serving: Instances(30), ..Floor::default() });
    assert_eq!(story.read(3600, Reading::default()).serving, Instances(30));
}

#[test]
fn rule_3_errors_or_slow_replies_stop_scale_in() {
    for (failed, millis) in [(50.0, 20), (0.0, 900)] {
        let mut story = Story::plain();
        let before = story.replies(300, 2000.0, 0.0, 20);
        assert!(story.replies(3600, 100.0, failed, millis).serving >= before.serving);
        assert!(story.says(|reason| matches!(reason, Reason::Errors { .. } | Reason::SlowReplies { .. })));
        assert!(story.replies(3600, 100.0, 0.0, 20).serving < before.serving);
    }
}

#[test]
fn slow_instances_get_a_bounded_amount_of_help_until_they_recover() {
    let mut story = Story::plain();
    let mut untroubled = story.clone();
    story.replies(300, 1000.0, 0.0, 20);
    let usual = untroubled.replies(900, 1000.0, 0.0, 20).serving;
    let helped = story.replies(600, 1000.0, 0.0, 400).serving;
    assert!(helped > usual.times(1.5) && helped <= usual.times(2.0), "{helped} against {usual}");
    assert!(story.planner.measured_capacity().is_some_and(|measured| measured < rate(100.0)));
    assert!(story.replies(1800, 1000.0, 0.0, 20).serving <= usual);
    assert_eq!(story.planner.measured_capacity(), None);
}

#[test]
fn an_announced_peak_is_booted_early_and_serves_just_before_it() {
    let start = MONDAY + HOUR;
    let events =
        Events::new(vec![Event { time: start, name: "sale".into(), duration: MINUTE, peak: Rate::new(5000.0) }]);
    let mut story = Story::new(policy(), Calendar { events, ..Calendar::empty(TimeZone::UTC) });
    assert!(story.demand(3000, 100.0).total() < Instances(10));
    let booting = story.demand(600 - 65, 100.0);
    assert!(booting.total() >= Instances(55) && booting.serving < Instances(10), "{booting:?}");
    assert!(story.demand(62, 100.0).serving >= Instances(55));
}

#[test]
fn a_window_keeps_its_warm_instances_on_top_of_those_serving() {
    let mut story = Story::with_window(Floor { warm: Instances(40), no_scale_in: true, ..Floor::default() });
    story.demand(3600, 100.0);
    let peak = story.demand(60, 1000.0);
    assert!(peak.warm >= Instances(40));
    assert!(story.demand(3000, 100.0).serving >= peak.serving);
    assert!(story.says(|reason| matches!(reason, Reason::ScaleInForbidden { .. })));
}

#[test]
fn spare_capacity_survives_its_loss() {
    let spare = |text: &str, zones| text.parse::<Spare>().unwrap().on_top_of(Instances(12), zones).0;
    assert_eq!([spare("2", 1), spare("25%", 1), spare("one zone", 3)], [2, 4, 6]);
}

#[test]
fn a_pin_is_a_floor_unless_exact_and_it_expires() {
    let mut story = Story::plain();
    let pin = Pin { serving: Instances(8), warm: Instances(2), exact: false, until: MONDAY + 10 * MINUTE };
    story.planner.overrides.pin = Some(pin);
    assert_eq!(story.demand(5, 10.0), Targets { serving: Instances(8), warm: Instances(2), parked: Instances::NONE });
    assert!(story.demand(5, 1500.0).serving >= Instances(15));
    story.planner.overrides.pin = Some(Pin { exact: true, ..pin });
    assert_eq!(story.demand(500, 1500.0).serving, Instances(8));
    assert!(story.demand(100, 1500.0).serving >= Instances(15));
}

#[test]
fn a_pause_freezes_the_targets() {
    let mut story = Story::plain();
    let before = story.demand(100, 500.0);
    story.planner.overrides.paused = true;
    assert!(!story.planner.overflow(rate(5000.0)));
    assert_eq!([story.demand(100, 5000.0), story.demand(1000, 0.0)], [before; 2]);
}

#[test]
fn an_overflow_between_ticks_promotes_but_does_not_launch() {
    let mut story = Story::plain();
    story.planner.adopt(Targets { serving: Instances(2), warm: Instances(10), parked: Instances::NONE });
    assert!(story.planner.overflow(rate(1e6)));
    assert_eq!((story.targets().serving, story.targets().warm), (Instances(12), Instances::NONE));
}

pub(super) fn any_demand() -> impl Strategy<Value = f64> {
    prop_oneof![8 => 0.0..3000.0, 1 => Just(0.0), 1 => (0.0..300.0).prop_map(|power: f64| 10_f64.powf(power))]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn rule_2_more_demand_never_yields_less_capacity(
        past in prop::collection::vec((1..90_u32, any_demand(), 0..400_u64), 0..12),
        a in any_demand(),
        b in any_demand(),
    ) {
        let mut story = Story::new(Policy { max: Instances(u32::MAX), ..policy() }, Calendar::empty(TimeZone::UTC));
        for (seconds, demand, millis) in past {
            story.replies(seconds, demand, 0.0, millis);
        }
        let (less, more) = (story.clone().demand(1, a.min(b)), story.demand(1, a.max(b)));
        prop_assert!(more.serving >= less.serving && more.total() >= less.total(), "{less:?} then {more:?}");
    }

    #[test]
    fn rule_11_targets_stay_within_min_and_max_and_have_reasons(
        spells in prop::collection::vec((1..200_u32, prop::option::weighted(0.9, any_demand())), 1..12),
    ) {
        let mut story = Story::new(Policy { min: Instances(3), max: Instances(25), ..policy() }, Calendar::empty(TimeZone::UTC));
        for (seconds, demand) in spells {
            let targets = story.read(seconds, Reading { demand: demand.and_then(Rate::new), ..Reading::default() });
            prop_assert!(targets.serving >= Instances(3) && targets.total() <= Instances(25));
            prop_assert!(story.says(|_| true));
        }
    }
}
