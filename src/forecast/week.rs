//! Which days of the week are days off, where no exchange says.

use super::days::Day;

/// Another weekend is believed once it leaves like days at most this much as far apart as Saturday and Sunday do.
const CLEARLY_BETTER: f32 = 0.6;
const LONGEST_WEEKEND: u32 = 3;

/// A day's mean demand in each hour, where that is known.
pub type Hours = Vec<Option<f32>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Week {
    /// A bit for each day off, from Monday up.
    off: u8,
}

impl Default for Week {
    fn default() -> Self {
        Self { off: 0b110_0000 }
    }
}

impl Week {
    /// `days` are in order.
    pub fn learn<'a>(days: impl Iterator<Item = (&'a Day, Hours)>) -> Self {
        let is_telling = |hours: &Hours| 2 * hours.iter().flatten().count() > hours.len();
        let days: Vec<_> = days.filter(|(day, hours)| day.trading.is_none() && is_telling(hours)).collect();
        // A weekday that was seen once may have been a holiday.
        if (0..7).any(|weekday| days.iter().filter(|(day, _)| day.weekday == weekday).count() < 2) {
            return Self::default();
        }
        let weeks = (1..1 << 7).filter(|off: &u8| off.count_ones() <= LONGEST_WEEKEND).map(|off| Self { off });
        let best = weeks.map(|week| (week, week.misfit(&days))).min_by(|a, b| a.1.total_cmp(&b.1));
        let bar = Self::default().misfit(&days) * CLEARLY_BETTER;
        best.filter(|(_, misfit)| *misfit < bar).map_or_else(Self::default, |(week, _)| week)
    }

    pub fn is_working(self, day: &Day) -> bool {
        day.trading.unwrap_or(self.off & 1 << day.weekday == 0)
    }

    /// How far each day is from the next of its kind, which growth hardly affects. The last is held against the
    /// first, so that a one-off counts twice whichever kind it is put with.
    fn misfit(self, days: &[(&Day, Hours)]) -> f32 {
        let round = |working: bool| {
            let like = days.iter().filter(move |(day, _)| self.is_working(day) == working).map(|(_, hours)| hours);
            like.clone().zip(like.cycle().skip(1)).map(|(day, next)| distance(day, next)).sum::<f32>()
        };
        round(true) + round(false)
    }
}

/// From zero for equal days to one.
fn distance(one: &Hours, other: &Hours) -> f32 {
    let pairs = one.iter().zip(other).filter_map(|(one, other)| one.zip(*other));
    let (apart, sum) = pairs.fold((0.0, 0.0), |(apart, sum), (a, b)| (apart + (a - b).abs(), sum + a + b));
    apart / f32::max(sum, f32::MIN_POSITIVE)
}
