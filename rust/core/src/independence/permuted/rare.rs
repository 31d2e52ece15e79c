//! The cross sum of two factors, one of which has nearly all rows the same, as sparse data do.
//!
//! The moving side's centred rows add up to zero, so the common row can be subtracted from the
//! fixed side without changing Fᵀ·G[π]. Then only the partners of the rare rows need to be drawn.

use std::array::from_fn;

use super::cross_sums::{CrossSums, FactorPair};
use super::rare_classes::MovingClasses;
use crate::alignment::Observed;
use crate::error::Result;
use crate::features::Rows;
use crate::gram::{Factor, Gram};
use crate::independence::rarity::{rare_among, rare_rows};
use crate::memory::ensure_fits;
use crate::resample::{PartialDraws, Resampler, Scheme};
use crate::simd::*;

/// Sums over all rows are faster when more than one row in this many is rare.
const ROWS_PER_RARE_FEATURES: usize = 3;
const ROWS_PER_RARE_CLASS: usize = 8;
/// Rare classes are written out as features, one column each, up to this many.
const MAX_CLASSES: usize = 32;
/// The fixed features, and the vectors of moving ones, whose products are in flight at once.
const TOGETHER: usize = 4;
const VECTORS: usize = 2;

/// The level and the partner of each rare row whose partner is not the common row; where the features
/// of those levels start; and the sum of each level's partners.
type Scratch = (Vec<[usize; 2]>, Vec<usize>, Vec<f64>);

pub(super) struct RareRows {
    draws: PartialDraws,
    fixed: Vec<f64>,
    /// Empty if the moving side is classes.
    moving: Rows,
    grouping: Grouping,
    diagonals: [Vec<f64>; 2],
}

/// The same sums, of parts that others hold.
pub(crate) struct RareSums<'s> {
    pub draws: &'s PartialDraws,
    /// The rare rows less the common one, column-major.
    pub fixed: &'s [f64],
    pub moving: &'s Rows,
    pub grouping: &'s Grouping,
    /// For the unbiased estimator, the diagonal of the rare rows less the common one, times the weight
    /// of that term; and the moving side's diagonal.
    pub diagonals: [&'s [f64]; 2],
}

/// Which rows of the moving side are known to be equal.
pub(crate) enum Grouping {
    Common(CommonRow),
    Classes(MovingClasses),
}

impl Grouping {
    /// Of these `rows`, which need not be written out if they are the features of `classes`.
    pub fn of(rows: &Rows, classes: Option<Factor<'_>>) -> Self {
        if let Some(Factor::Classes(classes)) = classes {
            return Self::Classes(MovingClasses::new(classes));
        }
        let (n, are_equal) = (rows.values.len() / rows.width, |a, b| rows.row(a) == rows.row(b));
        let row = rare_among(n, n / 2, are_equal).map_or(0, |(_, common)| common);
        Self::Common(CommonRow {
            row,
            is_common: (0..n).map(|other| are_equal(row, other)).collect(),
        })
    }
}

/// The row that most of the moving side's rows equal, or else any row. The partners that do are
/// summed as one, so two sparse variables cost only where their rare rows meet.
pub(crate) struct CommonRow {
    row: usize,
    is_common: Vec<bool>,
}

impl RareRows {
    /// `None` unless a side has few rare rows. `factors` are those of `grams`. With `partial`, only the
    /// partners of those rows are drawn.
    pub fn new(
        grams: &[Gram<'_>; 2],
        factors: [Factor<'_>; 2],
        observed: &Observed,
        (scheme, partial): (&dyn Scheme, bool),
    ) -> Result<Option<Self>> {
        let (n, strata) = (scheme.n(), scheme.strata().filter(|_| partial));
        let most_rare = |side: usize| match factors[side] {
            Factor::Features(_) => Some(n / ROWS_PER_RARE_FEATURES),
            // Sums by class take no longer than drawing a whole order does.
            classes => (classes.width() <= MAX_CLASSES && strata.is_some())
                .then_some(n / ROWS_PER_RARE_CLASS),
        };
        let splits =
            (0..2).filter_map(|side| Some((side, rare_rows(&grams[side], most_rare(side)?)?)));
        let Some((side, (ref rare, common))) = splits.min_by_key(|(_, (rare, _))| rare.len())
        else {
            return Ok(None);
        };
        // The rare rows, and their features.
        ensure_fits::<usize>(n, 2 + factors[side].width())?;
        let FactorPair { fixed, moving, mut diagonal, .. } =
            FactorPair::new(factors, side, observed, n);
        if let Some(&usual) = diagonal.fixed.get(common) {
            diagonal.fixed =
                rare.iter().map(|&row| diagonal.weight * (diagonal.fixed[row] - usual)).collect();
        }
        let all = &fixed.to_rows()?;
        let column = |col| rare.iter().map(move |&row| all.row(row)[col] - all.row(common)[col]);
        let fixed = (0..all.width).flat_map(column).collect();
        let (draws, diagonals) =
            (PartialDraws::new(strata, rare, side == 1), [diagonal.fixed, diagonal.moving]);
        let rows = match moving {
            Factor::Classes(_) => Rows { values: Vec::new(), width: 0 },
            features => features.to_rows()?,
        };
        let grouping = Grouping::of(&rows, Some(moving));
        Ok(Some(Self { draws, fixed, moving: rows, grouping, diagonals }))
    }
}

/// The distinct rows among the rare ones. The partners of equal rows are added up before any product.
struct Levels {
    /// Each rare row's level and place, ascending.
    members: Vec<[usize; 2]>,
    /// The features of each level, in groups that zeros fill up; and their sums over all rare rows.
    features: Vec<[f64; TOGETHER]>,
    totals: Vec<[f64; TOGETHER]>,
}

impl Levels {
    /// Of `count` rows, column-major.
    fn new(values: &[f64], count: usize) -> Self {
        let row = |place: usize| values[place..].iter().step_by(count);
        let grouped = |values: &[f64]| -> Vec<[f64; TOGETHER]> {
            let group = |of: &[f64]| from_fn(|at| of.get(at).copied().unwrap_or(0.0));
            values.chunks(TOGETHER).map(group).collect()
        };
        let mut places = Vec::from_iter(0..count);
        places.sort_by(|&a, &b| row(a).map(|v| v.to_bits()).cmp(row(b).map(|v| v.to_bits())));
        let (mut members, mut features) = (Vec::new(), Vec::new());
        for (level, run) in places.chunk_by(|&a, &b| row(a).eq(row(b))).enumerate() {
            members.extend(run.iter().map(|&place| [level, place]));
            features.extend(grouped(&Vec::from_iter(row(run[0]).copied())));
        }
        let totals = grouped(&Vec::from_iter(values.chunks_exact(count).map(sum)));
        Self { members, features, totals }
    }
}

impl RareSums<'_> {
    /// Sets `sums[i]` to the cross sum of draw `first + i`, up to a constant that all draws share.
    pub fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        let (count, [own, theirs]) = (self.draws.len(), self.diagonals);
        let diagonal = |partners: &[usize]| -> f64 {
            own.iter().zip(partners).map(|(own, &row)| own * theirs[row]).sum()
        };
        match self.grouping {
            Grouping::Classes(classes) => {
                let row = |place: usize| self.fixed[place..].iter().step_by(count).copied();
                let rows = Vec::from_iter((0..count).flat_map(row));
                let total = Vec::from_iter(self.fixed.chunks_exact(count).map(sum));
                let of_draw = |scratch: &mut _, partners: &[usize]| {
                    Ok(classes.sum([&rows, &total], partners, scratch) - diagonal(partners))
                };
                resampler.fill_partial(
                    self.draws,
                    first,
                    sums,
                    rows.len() as f64 / 2.0 + 50.0,
                    of_draw,
                )
            }
            Grouping::Common(common) => {
                let (levels, vectors) =
                    (Levels::new(self.fixed, count), self.moving.width.div_ceil(8) + 1);
                let cycles = (TOGETHER * levels.features.len() + 4 * count) * vectors + 20;
                let of_draw = |scratch: &mut Scratch, partners: &[usize]| {
                    let gross =
                        vectorize!(simd => self.sum(simd, partners, (&levels, common), scratch));
                    Ok(gross - diagonal(partners))
                };
                resampler.fill_partial(self.draws, first, sums, cycles as f64, of_draw)
            }
        }
    }

    /// ‖Fᵀ·G[π]‖² when rare row i meets row `partners[i]`.
    #[inline(always)]
    fn sum<S: Simd>(
        &self,
        simd: S,
        partners: &[usize],
        (Levels { members, features, totals }, common_row): (&Levels, &CommonRow),
        (meetings, met, sums): &mut Scratch,
    ) -> f64 {
        let (len, zero, moving) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0), &self.moving);
        // No branch here depends on a draw, since it could not be predicted.
        meetings.resize(members.len(), [0; 2]);
        met.resize(members.len() + 1, 0);
        let mut count = 0;
        for &[level, place] in members {
            meetings[count] = [level, partners[place]];
            count += usize::from(!common_row.is_common[partners[place]]);
        }
        let (mut last, mut runs) = (usize::MAX, 0);
        for [level, _] in &mut meetings[..count] {
            runs += usize::from(*level != last);
            (met[runs], last, *level) = (*level * totals.len(), *level, runs - 1);
        }
        let mut total = zero;
        for first in (0..moving.width).step_by(VECTORS * len) {
            // Lanes past the last column read the next row, and are not counted.
            let col = |at: usize| first + at * len;
            let row = |row: usize| &moving.values[row * moving.width..];
            let (mut common, mut used) = ([zero; VECTORS], [zero; VECTORS]);
            for at in 0..VECTORS {
                let start = col(at).min(moving.width - 1);
                common[at] = load_padded::<f64, S>(simd, &row(common_row.row)[start..]);
                let is_used =
                    (lane_indices::<f64, S>(simd) + col(at) as f64).simd_lt(moving.width as f64);
                used[at] = is_used.select(splat::<f64, S>(simd, 1.0), zero);
            }
            sums.clear();
            sums.resize(runs * VECTORS * len, 0.0);
            for &[run, partner] in &meetings[..count] {
                let (own, row) = (&mut sums[run * VECTORS * len..][..VECTORS * len], row(partner));
                for at in 0..VECTORS {
                    let value = load_padded::<f64, S>(simd, &row[col(at).min(moving.width - 1)..]);
                    store(
                        load::<f64, S>(simd, &own[at * len..]) + (value - common[at]),
                        &mut own[at * len..],
                    );
                }
            }
            for (group, totals) in totals.iter().enumerate() {
                let mut crosses = [[zero; VECTORS]; TOGETHER];
                for (feature, at) in (0..TOGETHER * VECTORS).map(|k| (k / VECTORS, k % VECTORS)) {
                    crosses[feature][at] = common[at] * totals[feature];
                }
                for (own, &start) in sums.chunks_exact(VECTORS * len).zip(&met[1..]) {
                    let weights = features[start + group];
                    for at in 0..VECTORS {
                        let own = load::<f64, S>(simd, &own[at * len..]);
                        for feature in 0..TOGETHER {
                            crosses[feature][at] =
                                own.mul_add(weights[feature], crosses[feature][at]);
                        }
                    }
                }
                for (feature, at) in (0..TOGETHER * VECTORS).map(|k| (k / VECTORS, k % VECTORS)) {
                    total = (crosses[feature][at] * used[at]).mul_add(crosses[feature][at], total);
                }
            }
        }
        total.reduce_sum()
    }
}

impl CrossSums for RareRows {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        let Self { draws, fixed, moving, grouping, diagonals: [own, theirs] } = self;
        RareSums { draws, fixed, moving, grouping, diagonals: [own, theirs] }
            .fill(resampler, first, sums)
    }
}
