use std::time::Duration;

use super::*;
use crate::calendar::Calendar;
use crate::history::{BUCKET, Bucket};
use crate::sim::traffic::{at, broker, history, new_york, rush, with_sales};
use crate::testing::MONDAY;
use crate::units::Time;
use crate::units::span::{DAY, HOUR, MINUTE};

/// The median at any time of the day after `from`.
fn medians(past: &[Bucket], calendar: &Calendar, from: Time, step: Duration) -> impl Fn(Time) -> f64 + use<> {
    let forecast = Forecast::new(past, calendar, from, DAY, step);
    move |time| forecast.steps[time.since(from).div_duration_f64(step) as usize].1.p50.per_second()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual / expected - 1.0).abs() < 0.12, "{actual} is not near {expected}");
}

fn broker_medians(days: u32, from: Time, calendar: &Calendar) -> impl Fn(Time) -> f64 + use<> {
    let period = from - days * DAY..from;
    medians(&history(period.clone(), broker(period)), calendar, from, BUCKET)
}

#[test]
fn the_open_stays_vertical_and_follows_a_clock_change_with_no_exchange_given() {
    let median = broker_medians(7, at("2026-11-02T05:00:00Z"), &new_york(false));
    assert_near(median(at("2026-11-02T14:29:50Z")), 100.0);
    assert_near(median(at("2026-11-02T14:30:00Z")), 10_000.0);
}

#[test]
fn a_holiday_is_quiet_and_a_half_day_has_its_closing_rush_early() {
    let thanksgiving = broker_medians(6, at("2026-11-26T05:00:00Z"), &new_york(true));
    assert_near(thanksgiving(at("2026-11-26T14:30:00Z")), 100.0);
    let half_day = broker_medians(6, at("2026-11-27T05:00:00Z"), &new_york(true));
    for (time, expected) in [("14:30", 10_000.0), ("17:50", 1000.0), ("17:57", 4000.0), ("20:57", 100.0)] {
        assert_near(half_day(at(&format!("2026-11-27T{time}:00Z"))), expected);
    }
}

#[test]
fn an_event_is_learnt_by_name_at_any_hour_and_scaled_by_its_peak() {
    let from = MONDAY + 4 * DAY;
    let past = [9, 40, 61, 85].map(|hours| MONDAY + hours * HOUR);
    let demand = |time| 200.0 + past.iter().map(|start| rush(time, *start, 5000.0)).sum::<f64>();
    let sales = past.map(|start| (start, None));
    let calendar = with_sales(&[&sales[..], &[(from + 3 * HOUR, None), (from + 7 * HOUR, Some(20_000.0))]].concat());
    let median = medians(&history(MONDAY..from, demand), &calendar, from, BUCKET);
    assert_near(median(from + 3 * HOUR), 5200.0);
    assert_near(median(from + 7 * HOUR), 20_000.0);
    assert_near(median(from + 9 * HOUR), 200.0);
}

#[test]
fn an_event_or_an_open_never_seen_takes_its_embedded_shape() {
    let from = at("2027-01-04T05:00:00Z");
    let weekend = history(from - DAY..from, |_| 100.0);
    let median = medians(&weekend, &with_sales(&[(from + HOUR, None)]), from, BUCKET);
    assert_near(median(from + HOUR), 500.0);
    assert_near(median(from + 2 * HOUR), 100.0);
    assert_near(medians(&weekend, &new_york(true), from, BUCKET)(at("2027-01-04T14:30:00Z")), 1000.0);
}

#[test]
fn a_level_shift_is_followed_within_hours_and_growth_is_not_lagged() {
    let from = MONDAY + 9 * DAY;
    let shifted = history(MONDAY..from, |time| if time + 3 * HOUR < from { 500.0 } else { 1000.0 });
    assert_near(medians(&shifted, &new_york(false), from, HOUR / 6)(from), 1000.0);
    let growing = |time: Time| 500.0 * 1.04_f64.powf(time.since(MONDAY).div_duration_f64(DAY));
    let median = medians(&history(MONDAY..from, growing), &new_york(false), from, HOUR);
    assert_near(median(from + 12 * HOUR), growing(from + 12 * HOUR));
}

/// Midnight on a Monday in New York.
fn new_week() -> Time {
    at("2027-01-04T05:00:00Z")
}

/// A shop that is busy from nine to five on the days, counted from `new_week`, that `is_open` accepts.
fn shop(is_open: impl Fn(u64) -> bool) -> impl Fn(Time) -> f64 {
    move |time| {
        let hours = time.since(new_week()).as_secs() / HOUR.as_secs();
        if is_open(hours / 24) && (9..17).contains(&(hours % 24)) { 2000.0 } else { 200.0 }
    }
}

#[test]
fn the_weekend_is_learnt_where_no_exchange_gives_it() {
    let from = new_week() + 14 * DAY;
    for weekend in [&[4, 5][..], &[6]] {
        let demand = shop(|day| !weekend.contains(&(day % 7)));
        let forecast = Forecast::new(&history(new_week()..from, &demand), &new_york(false), from, 7 * DAY, HOUR);
        forecast.steps.iter().for_each(|(time, step)| assert_near(step.p50.per_second(), demand(*time)));
    }
}

#[test]
fn a_holiday_does_not_become_part_of_the_weekend() {
    for (days, holiday) in [(7, 0), (14, 7)] {
        let from = new_week() + days * DAY;
        let past = history(new_week()..from, shop(|day| day % 7 < 5 && day != holiday));
        assert!(medians(&past, &new_york(false), from, HOUR)(from + 12 * HOUR) > 1000.0);
    }
}

#[test]
fn a_level_shift_in_the_working_week_carries_into_the_weekend() {
    let (shift, from) = (new_week() + 14 * DAY, new_week() + 19 * DAY);
    let past = history(new_week()..from, |time| if time < shift { 500.0 } else { 1000.0 });
    assert_near(medians(&past, &new_york(false), from, HOUR)(from + 20 * HOUR), 1000.0);
}

#[test]
fn idle_weeks_before_a_launch_do_not_outvote_the_days_since() {
    let (launch, from, demand) = (new_week() + 14 * DAY, new_week() + 17 * DAY, shop(|_| true));
    let past = history(new_week()..from, |time| if time < launch { 1.0 } else { demand(time) });
    let median = medians(&past, &new_york(false), from, HOUR);
    assert_near(median(from + 3 * HOUR), 200.0);
    assert_near(median(from + 12 * HOUR), 2000.0);
}

#[test]
fn a_rush_at_midnight_is_a_cliff() {
    let from = new_week() + 4 * DAY;
    let demand = |time| 200.0 + (0..4).map(|day| rush(time, new_week() + day * DAY, 5000.0)).sum::<f64>();
    let (series, midnight) = (series::Series::of(&history(new_week()..from, demand)), series::index_of(from));
    let patterns = Study::of(&series, &new_york(false), midnight).patterns;
    assert!(patterns.expected(&new_york(false), midnight..midnight + 1)[0].cliff > 5200.0);
}

#[test]
fn a_weekday_of_its_own_is_expected_again() {
    let start = at("2027-01-04T05:00:00Z");
    let is_wednesday = |time: Time| time.since(start).as_secs() / DAY.as_secs() % 7 == 2;
    let from = start + 23 * DAY;
    let past = history(start..from, |time| if is_wednesday(time) { 1500.0 } else { 1000.0 });
    assert_near(medians(&past, &new_york(false), from, HOUR)(from + 12 * HOUR), 1500.0);
}

#[test]
fn rule_12_an_outage_a_load_test_and_a_gap_do_not_become_the_forecast() {
    let (start, from) = (at("2027-01-04T05:00:00Z"), at("2027-01-08T05:00:00Z"));
    let usual = broker(start..from);
    let during = |time: Time, day: u32, hour: u32| time.floor(HOUR) == start + day * DAY + hour * HOUR;
    let demand = |time| match time {
        _ if during(time, 3, 9) => 0.0,
        _ if during(time, 3, 2) => 50_000.0,
        _ if during(time, 2, 9) || during(time, 1, 12) => f64::NAN,
        _ => usual(time),
    };
    let median = medians(&history(start..from, demand), &new_york(true), from, BUCKET);
    assert_near(median(from + 150 * MINUTE), 100.0);
    assert_near(median(from + 570 * MINUTE), 10_000.0);
    assert_near(median(from + 750 * MINUTE), 1000.0);
}

#[test]
fn poor_history_gives_ordered_quantiles_and_says_how_little_it_knows() {
    let end = MONDAY + 2 * DAY;
    let ridden = |time: Time| if time.seconds() % 7000 < 600 { 300.0 } else { f64::NAN };
    for (past, level, caveat) in [
        (Vec::new(), 0.0, "nothing is known"),
        (history(MONDAY..end, |_| 0.0), 0.0, "no request"),
        (history(end - BUCKET..end, |_| 300.0), 300.0, "under a day"),
        (history(MONDAY..end, ridden), 300.0, "under a day"),
        (history(MONDAY..end, |_| 1e11), 1e11, "under three days"),
    ] {
        let forecast = Forecast::new(&past, &new_york(false), end, DAY, HOUR);
        assert!(forecast.basis.to_string().contains(caveat), "{}", forecast.basis);
        assert_eq!(forecast.steps.len(), 24);
        for (_, Quantiles { p50, p90, p99 }) in forecast.steps {
            assert!((p50.per_second() - level).abs() <= level * 0.1, "{p50} for {level}");
            assert!(p50 <= p90 && p90 <= p99 && p99.per_second() <= level * 3.0, "{p50} {p90} {p99}");
        }
    }
}

#[test]
fn a_backtest_finds_the_quantiles_near_their_levels() {
    let wandering =
        |time: Time| 1000.0 * (0.8 + 0.4 * fastrand::Rng::with_seed(time.floor(HOUR / 4).seconds() as u64).f64());
    let past = history(MONDAY..MONDAY + 4 * DAY, wandering);
    let backtest = Backtest::run(&past, &new_york(false), DAY, HOUR / 4).unwrap();
    assert_eq!((backtest.forecasts, backtest.steps), (2, 192));
    assert!((9.0..14.0).contains(&backtest.error_percent.unwrap()), "{backtest:?}");
    for Coverage { quantile, covered } in &backtest.coverage {
        assert!((covered.fraction() * 100.0 - f64::from(*quantile)).abs() < 10.0, "{backtest:?}");
    }
    assert_eq!(Backtest::run(&past, &new_york(false), 3 * DAY, HOUR), None);
}
