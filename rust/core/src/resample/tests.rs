use std::cell::Cell;
use std::collections::BTreeMap;

use super::*;
use crate::random::below;
use scheme::Draw;

/// An example of a scheme: all rows move round by one offset.
struct Rotations(usize);

impl Scheme for Rotations {
    fn n(&self) -> usize {
        self.0
    }
    fn moves(&self) -> Moves<'_> {
        Moves::Rows
    }

    fn shuffle(&self, draw: Draw, values: &mut [usize]) {
        let stream = &mut draw.stream();
        values.rotate_left(below(stream, self.0));
    }
    fn allows_spectral_null(&self) -> bool {
        false
    }
    fn strata(&self) -> Option<Strata> {
        None
    }
    fn select(&self, rows: &[usize]) -> Result<Box<dyn Scheme>> {
        Ok(Box::new(Self(rows.len())))
    }
    fn ensure_enough_orders(&self) -> Result<()> {
        Ok(())
    }
    fn blindness(&self, _: &RowValues<'_>) -> Option<Blindness> {
        None
    }
}

/// An example of a statistic: 1 if row 0 stays in place in each of `variables` permuted variables.
#[derive(Default)]
struct FirstRowStays {
    variables: u64,
    needs_all_draws: bool,
    calls: Cell<usize>,
}

impl PermutedStatistic for FirstRowStays {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, values: &mut [f64]) -> Result<()> {
        self.calls.set(self.calls.get() + 1);
        let variables = self.variables;
        fill_each(first, values, 1e3, |order: &mut OrderBuffer, draw| {
            let mut resamplers = (0..variables).map(|index| resampler.independent(index));
            Ok(resamplers.all(|each| order.draw(&each, draw, false)[0] == 0).into())
        })
    }
    fn tie_tolerance(&self) -> f64 {
        0.0
    }
    fn needs_all_draws(&self) -> bool {
        self.needs_all_draws
    }
}

#[test]
fn a_fixed_test_counts_ties_and_the_observed_data() {
    for (variables, chance) in [(1, 0.2), (2, 0.04)] {
        let statistic = FirstRowStays { variables, ..Default::default() };
        let found = p_value(&statistic, &Resampler::new(&Rotations(5), 1), Stopping::Fixed(9999));
        let found = found.unwrap();
        let ties = found.excesses.iter().filter(|&&excess| excess == 0.0).count();
        assert_eq!((found.excesses.len(), found.value), (9999, (1 + ties) as f64 / 1e4));
        assert!((found.value - chance).abs() < 3.0 * (chance / 1e4_f64).sqrt());
    }
}

#[test]
fn a_sequential_test_stops_at_the_25th_exceedance_of_the_same_draws() {
    let resampler = Resampler::new(&Rotations(40), 3);
    for needs_all_draws in [false, true] {
        let statistic = FirstRowStays { variables: 1, needs_all_draws, ..Default::default() };
        let sequential = p_value(&statistic, &resampler, Stopping::Sequential(5000)).unwrap();
        assert_eq!(statistic.calls.get() == 1, needs_all_draws);
        let all = p_value(&statistic, &resampler, Stopping::Fixed(5000)).unwrap().excesses;
        let last = (0..5000).filter(|&draw| all[draw] == 0.0).nth(24).unwrap();
        assert_eq!(sequential.value, 25.0 / (last + 1) as f64);
        let [short, fixed] = [Stopping::Sequential(last), Stopping::Fixed(last)]
            .map(|stopping| p_value(&statistic, &resampler, stopping).unwrap().value);
        assert_eq!([short, fixed], [25.0 / (last + 1) as f64; 2]);
    }
}

#[test]
fn partial_draws_are_uniform_and_stay_within_groups() {
    let groups = Labels::new([0, 1, 0, 1, 0]);
    let scheme = Resampling::WithinGroups(&groups).scheme(5).unwrap();
    let (draws, mut codes) =
        (PartialDraws::new(scheme.strata(), &[1, 2, 4], false), vec![0.0; 12_001]);
    let code = |rows: &[usize]| (100 * rows[0] + 10 * rows[1] + rows[2]) as f64;
    Resampler::new(&*scheme, 0)
        .fill_partial(&draws, 0, &mut codes, 1e3, |(), rows| Ok(code(rows)))
        .unwrap();
    assert_eq!(codes[0], 124.0);
    let mut counts = BTreeMap::new();
    codes[1..].iter().for_each(|&code| *counts.entry(code as usize).or_insert(0) += 1);
    let possible = [102, 104, 120, 124, 140, 142, 302, 304, 320, 324, 340, 342];
    assert!(counts.keys().eq(&possible));
    assert!(counts.values().all(|count| (880..1120).contains(count)), "{counts:?}");
}

#[test]
fn shifts_take_each_offset_once() {
    for n in [2, 3, 20, 33, 34, 1000] {
        let scheme = Resampling::Series.scheme(n).unwrap();
        let resampler = Resampler::new(&*scheme, n as u64);
        let mut shifts: Vec<_> = (0..n).map(|draw| resampler.shift(draw)).collect();
        shifts[1..].sort_unstable();
        assert!(shifts.into_iter().eq(0..n));
    }
}
