//! The cross sum where a variable has few rare rows, from entries alone.
//!
//! About a row c, a matrix is K′ᵢⱼ = Kᵢⱼ - K(i, c) - K(c, j) + K(c, c), which is zero in all rows that equal c. With k and l
//! for the row sums of K′ and L′, the cross sum is Σ K′ᵢⱼL′ᵢⱼ - 2Σ kᵢlᵢ/n and a constant. So only the
//! meetings count: the rows in which neither variable has its commonest value.

use super::cross_sums::CrossSums;
use crate::alignment::{NullSums, Observed};
use crate::error::Result;
use crate::estimator::Estimator;
use crate::exec::checkpoint;
use crate::gram::Gram;
use crate::independence::options::TestOptions;
use crate::independence::plan::TestPlan;
use crate::independence::rarity::rare_rows;
use crate::memory::ensure_fits;
use crate::resample::{PartialDraws, Resampler, Scheme};
use crate::route::Route;
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::{dot, vectorize};

/// The cycles of setting up the blocks of one draw, and of each entry beside its kernels.
const BLOCK_CYCLES: f64 = 4000.0;
const ENTRY_CYCLES: f64 = 3.0;
/// The cycles of fetching one of the scattered entries of a stored matrix.
const STORED_CYCLES: f64 = 15.0;
/// The entries of a block are computed about this many at a time.
const STRIP_ENTRIES: usize = 1 << 14;

pub(super) struct RareBlock<'g> {
    draws: PartialDraws,
    rare: Vec<usize>,
    /// The side with those rows, and the other.
    sides: [Side<'g>; 2],
    /// The weight with which the unbiased estimator takes off the product of the centred diagonals.
    diagonal_weight: f64,
    cycles: f64,
}

/// One matrix about its commonest row, in the units of its entries.
struct Side<'g> {
    gram: Gram<'g>,
    is_common: Vec<bool>,
    /// For each row: the u with K′ᵢⱼ = Kᵢⱼ - uᵢ - uⱼ; the mean of K′; and the centred diagonal less c's.
    by_row: Vec<[f64; 3]>,
    /// The exponent of its unit, and its largest entry.
    exponent: i32,
    peak: f64,
}

impl<'g> Side<'g> {
    fn new(gram: &Gram<'g>, sums: &NullSums, split: Option<&(Vec<usize>, usize)>) -> Result<Self> {
        let (gram, exponent) = gram.clone().standardised();
        let (n, common) = (gram.n(), split.map_or(0, |(_, common)| *common));
        ensure_fits::<f64>(n, 6)?;
        let mut is_common = vec![split.is_some(); n];
        split.iter().flat_map(|(rare, _)| rare).for_each(|&row| is_common[row] = false);
        let (diagonal, mut with_common) = (gram.diagonal()?, vec![0.0; n]);
        gram.excerpt(&[common], None)?.write(false, &mut with_common)?;
        let of_row = |row: usize| {
            let offset = with_common[row] - with_common[common] / 2.0;
            let centred = sums.diagonal[row] - sums.diagonal[common];
            let centred = times_power_of_two(centred, sums.exponent - exponent);
            [offset, (diagonal[row] - centred) / 2.0 - offset, centred]
        };
        let (by_row, peak) =
            ((0..n).map(of_row).collect(), diagonal.iter().copied().fold(0.0, f64::max));
        Ok(Self { gram, is_common, by_row, exponent, peak })
    }

    /// The entries of K′ between some `rows` and `cols`, row-major.
    fn write(
        &self,
        rows: &[usize],
        cols: &[usize],
        [out, offsets]: &mut [Vec<f64>; 2],
    ) -> Result<()> {
        out.resize(rows.len() * cols.len(), 0.0);
        self.gram.excerpt(rows, Some(cols))?.write(false, out)?;
        offsets.clear();
        offsets.extend(cols.iter().map(|&col| self.by_row[col][0]));
        vectorize!(_ => for (&row, entries) in rows.iter().zip(out.chunks_exact_mut(cols.len())) {
            let own = self.by_row[row][0];
            entries.iter_mut().zip(&*offsets).for_each(|(entry, other)| *entry -= own + other);
        });
        Ok(())
    }
}

impl<'g> RareBlock<'g> {
    /// The engine, and the exponent of the unit of its sums. `None` unless it costs less than the engine
    /// of the `plan`, and keeps the digits that tell ties. With `partial`, it draws no whole orders.
    pub fn new(
        (plan, options): (&TestPlan<'_>, &TestOptions<'_>),
        grams: &[Gram<'g>; 2],
        observed: &Observed,
        (scheme, partial): (&dyn Scheme, bool),
    ) -> Result<Option<(Self, i32)>> {
        let (n, size) = (scheme.n(), scheme.n() as f64);
        // Two rows of a stored matrix can be at no distance and yet differ, if it is rounded or indefinite.
        let splits =
            grams.each_ref().map(|gram| rare_rows(gram, n / 3).filter(|_| gram.stored().is_none()));
        let counts =
            splits.each_ref().map(|split| split.as_ref().map_or(n, |(rare, _)| rare.len()));
        let side = usize::from(counts[1] < counts[0]);
        let Some((rare, _)) = &splits[side] else { return Ok(None) };
        let draws = PartialDraws::new(scheme.strata().filter(|_| partial), rare, side == 1);
        let meetings = counts[0] as f64 * counts[1] as f64 / size;
        let own_cycles =
            |gram: &Gram<'_>| gram.stored().map_or(gram.cycles_per_entry(), |_| STORED_CYCLES);
        let entry = own_cycles(&grams[0]) + own_cycles(&grams[1]) + ENTRY_CYCLES;
        let cycles = BLOCK_CYCLES + meetings * meetings * entry;
        let pays = cycles + draws.cycles(n) < plan.draw_cycles(options)?;
        if !(pays && Route::RareBlockPermutations.is_allowed()) {
            return Ok(None);
        }
        // The row sums follow from the diagonals, so those need all the digits of the entries.
        let is_double =
            grams.iter().filter_map(Gram::pairwise).all(|of| of.precision() == Precision::Double);
        let grams = grams.clone().map(|gram| gram.in_precision(Precision::Double));
        let sums = match observed.null_sums.clone().filter(|_| is_double) {
            None => plan.observe(&grams, Estimator::Unbiased)?.0.null_sums,
            known => known,
        };
        let Some(sums) = sums else { return Ok(None) };
        let [k, l] =
            [side, 1 - side].map(|at| Side::new(&grams[at], &sums[at], splits[at].as_ref()));
        let (k, l) = (k?, l?);
        let exponent = k.exponent + l.exponent;
        // Each entry of one side is off by the rounding of its peak, and meets an entry of the other.
        let rounding = f64::EPSILON * k.peak * l.peak * (meetings + 1.0) * counts[side] as f64;
        let rounding = times_power_of_two(rounding, exponent - observed.exponent);
        if !Route::RareBlockPermutations
            .take_if(rounding <= observed.tie_tolerance(n) && rounding.is_normal())
        {
            return Ok(None);
        }
        let diagonal_weight = f64::from(observed.unbiased) * size / (size - 2.0);
        Ok(Some((
            Self { draws, rare: rare.clone(), sides: [k, l], diagonal_weight, cycles },
            exponent,
        )))
    }
}

impl CrossSums for RareBlock<'_> {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        let ([k, l], n) = (&self.sides, resampler.scheme.n() as f64);
        type Scratch = ((Vec<usize>, Vec<usize>), [[Vec<f64>; 2]; 2]);
        let of_draw = |(meetings, [of_k, of_l]): &mut Scratch, partners: &[usize]| {
            let pairs = self.rare.iter().copied().zip(partners.iter().copied());
            meetings.0.clear();
            meetings.1.clear();
            meetings.extend(pairs.filter(|&(_, partner)| !l.is_common[partner]));
            let ((own, theirs), mut total) = (&*meetings, 0.0);
            for (&row, &partner) in own.iter().zip(theirs) {
                let ([_, k_mean, k_diagonal], [_, l_mean, l_diagonal]) =
                    (k.by_row[row], l.by_row[partner]);
                total -= 2.0 * n * k_mean * l_mean + self.diagonal_weight * k_diagonal * l_diagonal;
            }
            let height = STRIP_ENTRIES.div_ceil(own.len().max(1));
            for (rows, partners) in own.chunks(height).zip(theirs.chunks(height)) {
                checkpoint()?;
                k.write(rows, own, of_k)?;
                l.write(partners, theirs, of_l)?;
                total += dot(&of_k[0], &of_l[0]);
            }
            Ok(total)
        };
        resampler.fill_partial(&self.draws, first, sums, self.cycles, of_draw)
    }
}
