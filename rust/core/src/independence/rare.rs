//! The factored route for a side whose rows are nearly all the same, as in sparse data.
//!
//! The moving side's centred rows add up to zero, so the common row can be subtracted from the
//! fixed side without changing Fᵀ·G[π]. Then only the partners of the rare rows need to be drawn.

use super::TestOptions;
use super::permutations::Permutations;
use crate::alignment::Observed;
use crate::error::Result;
use crate::exec::{Job, num_threads};
use crate::features::Rows;
use crate::gram::{Factor, Gram};
use crate::labels::Labels;
use crate::memory::ensure_fits;
use crate::random::below;
use crate::simd::*;

/// The general route is faster when more than this share of the rows are rare.
const MAX_RARE_SHARE: f64 = 0.125;
/// Classes are written out as features, one column each.
const MAX_CLASSES: usize = 32;
/// Permutations drawn from one random stream.
const RUN: usize = 64;

pub(super) struct RareRows {
    /// For each rare row: its group, and its place within that group's `pool`, rare rows first.
    places: Vec<(usize, usize)>,
    pools: Vec<Vec<usize>>,
    /// The rare rows less the common one, feature by feature.
    fixed: Vec<f64>,
    moving: Rows,
    /// For the unbiased estimator: the rare rows' diagonal less the common one, times the weight of
    /// that term, and the moving side's diagonal.
    diagonals: Option<[Vec<f64>; 2]>,
}

/// The rows that differ from the commonest one, and one row that does not.
fn split_rows(factor: Factor<'_>) -> Result<(Vec<usize>, usize)> {
    let split = |labels: &Labels| {
        let common = (0..labels.counts().len()).max_by_key(|&code| labels.counts()[code]);
        let is_common = |row: &usize| Some(labels.codes()[*row]) == common;
        let rows = 0..labels.codes().len();
        (
            rows.clone().filter(|row| !is_common(row)).collect(),
            rows.clone().find(is_common).unwrap_or(0),
        )
    };
    Ok(match factor {
        Factor::Classes(classes) => split(classes.labels),
        Factor::Features(features) => split(&Labels::from_rows(&[features.data])?),
    })
}

impl RareRows {
    /// `None` unless a side has few rare rows.
    pub fn new(
        grams: [&Gram<'_>; 2],
        observed: &Observed,
        options: &TestOptions<'_>,
    ) -> Result<Option<Self>> {
        let (n, factors) = (
            grams[0].n(),
            grams.map(|gram| gram.factor().expect("the plan chose sides with factors")),
        );
        if factors
            .iter()
            .any(|factor| matches!(factor, Factor::Classes(_)) && factor.width() > MAX_CLASSES)
        {
            return Ok(None);
        }
        let splits = [split_rows(factors[0])?, split_rows(factors[1])?];
        let side = usize::from(splits[1].0.len() < splits[0].0.len());
        let (rare, common) = (&splits[side].0, splits[side].1);
        if rare.len() as f64 > MAX_RARE_SHARE * n as f64 {
            return Ok(None);
        }
        // The pools and a copy of them for each thread, and the rare rows.
        ensure_fits::<usize>(n, 3 + num_threads() + factors[side].width() / 4)?;
        let group_of = |row: usize| options.groups.map_or(0, |groups| groups.codes()[row]);
        let mut pools = vec![Vec::new(); options.groups.map_or(1, |groups| groups.counts().len())];
        let mut enter = |row: usize| {
            pools[group_of(row)].push(row);
            (group_of(row), pools[group_of(row)].len() - 1)
        };
        let places = rare.iter().map(|&row| enter(row)).collect();
        for row in (0..n).filter(|row| rare.binary_search(row).is_err()) {
            enter(row);
        }
        let all = factors[side].to_rows()?;
        let feature = |col| {
            rare.iter().map(|&row| all.row(row)[col] - all.row(common)[col]).collect::<Vec<_>>()
        };
        let diagonals = observed.outlines.as_ref().filter(|_| observed.unbiased).map(|outlines| {
            let (own, weight) = (&outlines[side].diagonal, n as f64 / (n as f64 - 2.0));
            [
                rare.iter().map(|&row| weight * (own[row] - own[common])).collect(),
                outlines[1 - side].diagonal.clone(),
            ]
        });
        let (fixed, moving) =
            ((0..all.width).flat_map(feature).collect(), factors[1 - side].to_rows()?);
        Ok(Some(Self { places, pools, fixed, moving, diagonals }))
    }

    /// Fills `sums` with those of the draws from `first` on, up to a constant.
    pub fn fill(&self, permutations: &Permutations, first: usize, sums: &mut [f64]) -> Result<()> {
        let cycles = sums.len() as f64
            * (self.fixed.len() * self.moving.width.div_ceil(8) + 10 * self.places.len()) as f64;
        Job::each_mut(sums.chunks_mut(RUN), cycles, |pools: &mut Vec<Vec<usize>>, run, sums| {
            if pools.is_empty() {
                pools.clone_from(&self.pools);
            }
            let (mut stream, mut swaps, mut partners) =
                (permutations.stream(first + run * RUN), Vec::new(), Vec::new());
            for (draw, sum) in (first + run * RUN..).zip(sums) {
                // The first steps of a shuffle, undone afterwards.
                for &(group, place) in &self.places {
                    let pool = &mut pools[group];
                    let other = if draw == 0 {
                        place
                    } else {
                        place + below(&mut stream, pool.len() - place)
                    };
                    pool.swap(place, other);
                    swaps.push(other);
                    partners.push(pool[place]);
                }
                for (&(group, place), other) in self.places.iter().zip(swaps.drain(..)).rev() {
                    pools[group].swap(place, other);
                }
                *sum = vectorize!(simd => self.sum(simd, &partners));
                partners.clear();
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, partners: &[usize]) -> f64 {
        let (len, zero, moving) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0), &self.moving);
        let mut total = zero;
        for col in (0..moving.width).step_by(len) {
            // Lanes past the last column read the next row.
            let used = lane_numbers::<f64, S>(simd).simd_lt((moving.width - col) as f64);
            for feature in self.fixed.chunks_exact(partners.len()) {
                let mut cross = zero;
                for (&weight, &partner) in feature.iter().zip(partners) {
                    let row =
                        load_padded::<f64, S>(simd, &moving.values[partner * moving.width + col..]);
                    cross = row.mul_add(weight, cross);
                }
                total += used.select(cross * cross, zero);
            }
        }
        let left_out = self.diagonals.as_ref().map_or(0.0, |[fixed, moving]| {
            fixed.iter().zip(partners).map(|(fixed, &partner)| fixed * moving[partner]).sum()
        });
        total.reduce_sum() - left_out
    }
}
