//! Days that recur by the calendar, such as paydays and holidays. They come at uneven steps, so no wave
//! follows them.

use std::ops::Range;

use chrono::{Datelike, NaiveDate};

use crate::error::Result;
use crate::labels::Labels;

const DAY: f64 = 86_400.0;
/// The ways to sort days into classes, and the most classes of each. See [`classes_of`].
const RULES: usize = 14;
const CLASSES: usize = 12 * 5 * 7;
/// The rule of each of a day's classes. Where holidays are moved off weekends, a day may stand for several dates.
const RULE_OF: [usize; 17] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 12, 13, 13, 13];
const NO_CLASS: u32 = CLASSES as u32;
type Classes = [u16; RULE_OF.len()];
/// Over fewer days, no day of the month recurs.
const MIN_SPAN: i32 = 28;
/// Two rare events often fall in one class by chance, so a class needs this many days.
const MIN_DAYS: f64 = 3.0;
/// Times that are all this near to midnight are the dates of a zone, which summer time may move across it.
const NEAR_MIDNIGHT: f64 = 2.0 * 3600.0;
/// A rule is judged as if this share of its classes were special, with normal scores of this variance.
const SPECIAL_SHARE: f64 = 0.02;
const SPECIAL_VARIANCE: f64 = 16.0;
/// Once a rule stands out, all its classes with this excess get a term: faint ones add up.
const FAINT: f64 = 4.0;

/// The classes of a date, in the order of [`RULE_OF`].
fn classes_of(date: NaiveDate) -> Classes {
    let (month, weekday) = (date.month0(), date.weekday().num_days_from_monday());
    let (day, left) = (date.day0(), u32::from(date.num_days_in_month()) - date.day());
    let working = |days: Range<u32>| {
        let is_working = |other: &u32| (weekday + 35 + other - day) % 7 < 5;
        if weekday < 5 { days.filter(is_working).count() as u32 } else { 31 }
    };
    let stands_for = |offset: i32, is_moved_here: bool| {
        let other =
            NaiveDate::from_epoch_days(date.to_epoch_days() + offset).filter(|_| is_moved_here);
        other.map_or(NO_CLASS, |other| 31 * other.month0() + other.day0())
    };
    let (unmoved, is_monday) = (stands_for(0, weekday < 5), weekday == 0);
    [
        working(0..day),                       // the first working day
        working(day..day + left + 1),          // the last working day
        day,                                   // the 15th
        left,                                  // the last day
        31 * month + day,                      // 25 December
        7 * day + weekday,                     // the 2nd, if it is a Monday
        7 * left + weekday,                    // the last day but one, if it is a Friday
        7 * (day / 7) + weekday,               // the first Friday
        7 * (left / 7) + weekday,              // the last Friday
        35 * month + 7 * (day / 7) + weekday,  // the fourth Thursday of November
        35 * month + 7 * (left / 7) + weekday, // the last Monday of May
        date.ordinal() + 120 - easter(date),   // Good Friday
        // 4 July, or the nearest working day
        unmoved,
        if is_monday { stands_for(-1, true) } else { stands_for(1, weekday == 4) },
        // 1 January, or the next working day
        unmoved,
        stands_for(-1, is_monday),
        stands_for(-2, is_monday),
    ]
    .map(|class| class as u16)
}

/// The day of the year on which Western Easter falls in the year of `date`, by Gauss's rule.
fn easter(date: NaiveDate) -> u32 {
    let (golden, century) = (date.year().rem_euclid(19), date.year().div_euclid(100));
    let shift = century - century.div_euclid(4) - (8 * century + 13).div_euclid(25);
    let age = (19 * golden + 15 + shift).rem_euclid(30) as u32;
    let full_moon = 80 + u32::from(date.leap_year()) + age - (age + golden as u32 / 11) / 29;
    let weekday = (date.weekday().num_days_from_sunday() + 371 + full_moon - date.ordinal()) % 7;
    full_moon + 7 - weekday
}

/// The dates of a column of times.
pub(super) struct Calendar {
    days: Labels,
    /// The classes of each day.
    classes: Vec<Classes>,
}

/// Some classes of one rule.
pub(super) struct Days {
    rule: usize,
    /// The plainest first.
    pub classes: Vec<f64>,
    /// The sum of squares that the plainest of them explains, in variances of one row.
    pub gain: f64,
}

impl Calendar {
    /// Of `seconds` since 1970; `None` if they span under a month, or cannot be dates.
    pub fn new(seconds: impl Iterator<Item = f64> + Clone) -> Result<Option<Self>> {
        let are_dates = seconds
            .clone()
            .all(|time| (time + NEAR_MIDNIGHT).rem_euclid(DAY) <= 2.0 * NEAR_MIDNIGHT);
        let lead = if are_dates { NEAR_MIDNIGHT } else { 0.0 };
        let numbers: Vec<i32> = seconds.map(|time| ((time + lead) / DAY).floor() as i32).collect();
        let (first, last) = numbers
            .iter()
            .fold((i32::MAX, i32::MIN), |(first, last), &day| (first.min(day), last.max(day)));
        let date = NaiveDate::from_epoch_days;
        if date(first).and(date(last)).is_none() || last - first < MIN_SPAN {
            return Ok(None);
        }
        let days = Labels::try_new(numbers.iter())?;
        let classes = |row: usize| classes_of(date(numbers[row]).expect("it is between two dates"));
        Ok(Some(Self { classes: days.first_rows().into_iter().map(classes).collect(), days }))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.days.codes())
            + size_of_val(self.days.counts())
            + size_of_val(&self.classes[..])
    }

    /// For each row, the first of the classes of `days` that it is in, or else none of them.
    pub fn classes(&self, days: &Days) -> Vec<f64> {
        let slots = Vec::from_iter((0..RULE_OF.len()).filter(|&slot| RULE_OF[slot] == days.rule));
        let first = |own: &Classes| {
            let is_own = |class: &f64| slots.iter().any(|&slot| f64::from(own[slot]) == *class);
            days.classes.iter().copied().find(is_own).unwrap_or(NO_CLASS.into())
        };
        let of_days = Vec::from_iter(self.classes.iter().map(first));
        self.days.codes().iter().map(|&day| of_days[day]).collect()
    }

    /// The days on which a `column` of unit length most clearly departs from zero, if noise would give
    /// that only once in so many `trials`.
    pub fn plainest(&self, column: &[f64], trials: f64) -> Option<Days> {
        // The rows of a day may move together, so each day is one observation.
        let mut sums = vec![0.0; self.classes.len()];
        self.days.codes().iter().zip(column).for_each(|(&day, value)| sums[day] += value);
        let mut totals = vec![[[0.0; 3]; CLASSES]; RULES];
        let mut variance = 0.0;
        for ((sum, &rows), classes) in sums.into_iter().zip(self.days.counts()).zip(&self.classes) {
            let value = sum / (rows as f64).sqrt();
            variance += value * value / self.classes.len() as f64;
            for (&rule, &class) in RULE_OF.iter().zip(classes) {
                let Some([count, sum, squares]) = totals[rule].get_mut(usize::from(class)) else {
                    continue;
                };
                (*count, *sum, *squares) = (*count + 1.0, *sum + value, *squares + value * value);
            }
        }
        // The days of a class must agree with each other, so that a few odd ones make no holiday.
        let excess = |&[count, sum, squares]: &[f64; 3]| {
            let noise = variance.max((squares - sum * sum / count) / (count - 1.0));
            (count >= MIN_DAYS && noise > 0.0).then(|| (sum * sum - squares) / (count * noise))
        };
        let of_rules =
            totals.iter().map(|totals| totals.iter().filter_map(excess).map(evidence).sum());
        // Of rules that name the same days, the first is taken, whatever the rounding.
        let (rule, found): (_, f64) = of_rules
            .enumerate()
            .reduce(|best, next| if next.1 > best.1 + 1e-6 { next } else { best })?;
        (found > (trials * RULES as f64).ln()).then(|| {
            let all = totals[rule].iter().map(|class| excess(class).unwrap_or(0.0));
            let mut plain =
                Vec::from_iter((0..).map(f64::from).zip(all).filter(|class| class.1 > FAINT));
            plain.sort_by(|a, b| b.1.total_cmp(&a.1));
            let gain = plain.first().map_or(0.0, |class| class.1) * variance * column.len() as f64;
            let classes = plain.into_iter().map(|class| class.0).collect();
            Days { rule, classes, gain }
        })
    }
}

/// The log of the likelihood ratio, against noise, of a class whose squared normal score has this `excess` over 1.
fn evidence(excess: f64) -> f64 {
    let if_special =
        (excess + 1.0) / 2.0 * (1.0 - 1.0 / SPECIAL_VARIANCE) - SPECIAL_VARIANCE.ln() / 2.0;
    if_special + (SPECIAL_SHARE + (1.0 - SPECIAL_SHARE) * (-if_special).exp()).ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn easter_has_its_published_dates() {
        // The earliest and the latest, the two exceptions to Gauss's rule, and a leap year.
        for (year, month, day) in
            [(1818, 3, 22), (2038, 4, 25), (1954, 4, 18), (1981, 4, 19), (2024, 3, 31)]
        {
            let date = |month, day| NaiveDate::from_ymd_opt(year, month, day).unwrap();
            assert_eq!([date(1, 1), date(12, 31)].map(easter), [date(month, day).ordinal(); 2]);
        }
    }
}
