//! The one place that decides which variables are factored, and which engine a test runs on.

use std::sync::Arc;

use super::cost::{self, Cost, FactorShape};
use super::options::{Method, Null, POOR_FACTOR, TestOptions};
use crate::alignment::{
    Centred, Observed, accurate_lattice, centered_kernel_alignment, seem_to_have_outliers,
};
use crate::error::{Error, ErrorKind, Limit, Remedy, Result};
use crate::estimator::Estimator;
use crate::features::spread_rows;
use crate::gram::{Factor, Gram};
use crate::lattice::Lattice;
use crate::lowrank::{ATTEMPT_SHARE, MAX_EXACT_RANK, Reduced, worthwhile_rank};
use crate::matrix::Matrix;
use crate::memory::ensure_fits;
use crate::resample::Resampling;
use crate::route::Route;
use crate::sorted::SortedKernel;

/// The cycles that the spectrum of a variable without a factor takes: per row, and at most.
const SPECTRUM_ROW_CYCLES: f64 = 5e3;
const MAX_SPECTRUM_CYCLES: f64 = 5e6;
/// A slower engine stands in for one that does not fit only up to this cost, about half a minute.
const MAX_DETOUR_CYCLES: f64 = 2e11;
/// A slower engine is exact where an approximation would spare no more than this, about 30 ms.
const UNNOTICED_CYCLES: f64 = 1e8;
/// The automatic method is exact up to this cost, about ten seconds.
const AFFORDABLE_CYCLES: f64 = 2e10;
/// Where the approximation is poor, it is exact up to this cost, some minutes.
const BEARABLE_CYCLES: f64 = 2e12;
/// A column with up to this many distinct values has a factor no wider, which serves better than a sort.
const FEW_VALUES: usize = 32;
/// Up to this many rows, a factor of one column gives its spectrum sooner than a lattice does.
const MAX_FACTORED_ROWS: usize = 2048;
/// Up to this many rows, groups, clusters and series take little time even with wide factors.
const MAX_WIDE_ROWS: usize = 1000;
/// Up to this rank, permuting a factor costs less than permuting a lattice.
const MAX_PERMUTED_RANK: usize = 96;
/// The number of rows on which Fourier features are compared with their kernel.
pub const FOURIER_ERROR_ROWS: usize = 256;

/// How a test sums over the pairs of rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Engine {
    /// Both variables have factors, and the cost is linear in n.
    Factored,
    /// One variable is a sorted kernel, and the other is one too or has a factor. The cost is n log n.
    Sorted,
    /// One variable has a lattice, and the other has one too or a factor. The cost is linear in n.
    Lattice,
    /// Tiles of one matrix meet `batch` permuted copies of the factor of side `factored` at a time.
    OneSided { factored: usize, batch: usize },
    /// Entry by entry.
    Dense,
}

/// The two variables of a test, with the factors and the engine that suit its null.
#[derive(Clone)]
pub(crate) struct TestPlan<'g> {
    /// Side 0 is x, and side 1 is y.
    sides: [Reduced<'g>; 2],
    /// For a side without a factor, its lattice if it has one.
    lattices: [Option<Arc<Lattice<'g>>>; 2],
    pub null: Null,
    pub method: Method,
    pub(super) engine: Engine,
    /// A sort or a lattice gives no sums by cluster, and loses its digits against a far outlier. Such
    /// tests need factors instead.
    may_sort: bool,
    /// Whether the draws take components of a column whose exact statistic is cheap.
    pub(super) is_truncated: bool,
}

impl<'g> TestPlan<'g> {
    /// `null` is not [`Null::Auto`].
    pub fn new(sides: [Reduced<'g>; 2], options: &TestOptions<'_>, null: Null) -> Result<Self> {
        let plan = Self::choose(sides, options, null)?;
        if plan.engine == Engine::Dense {
            // The triangle is allocated only after a pass over both matrices, too late to refuse.
            plan.ensure_available(plan.dense_cost(options).bytes)?;
        }
        Ok(plan)
    }

    /// Only `max_memory` counts here, so that what else the process holds never changes a result.
    fn choose(sides: [Reduced<'g>; 2], options: &TestOptions<'_>, null: Null) -> Result<Self> {
        let is_beside_outlier = |side: usize| {
            let (own, other) = (&sides[side].original, &sides[1 - side].original);
            own.factor().is_none() && seem_to_have_outliers(&[other])[0]
        };
        let may_sort = !(matches!(options.resampling, Resampling::Clusters(_))
            || is_beside_outlier(0)
            || is_beside_outlier(1));
        let (lattices, method, engine) = ([None, None], Method::Exact, Engine::Dense);
        let mut plan =
            Self { sides, lattices, null, method, engine, may_sort, is_truncated: false };
        for side in plan.sides.iter_mut().filter(|side| side.classes().is_some()) {
            side.try_exact(Some(MAX_EXACT_RANK))?;
        }
        if plan.needs_narrow_factors(options) {
            plan.sides.iter_mut().try_for_each(|side| side.try_narrow().map(drop))?;
            plan.is_truncated = plan.sides.iter().any(|side| side.error > 0.0);
            plan.method = if plan.is_truncated { Method::Nystrom } else { Method::Exact };
        }
        let mut bearable = None;
        if options.tries_exact() {
            let at_any_cost = options.method == Method::Exact || plan.n() <= null.exact_rows();
            let dense = plan.dense_cost(options);
            let has_dense = dense.cycles <= AFFORDABLE_CYCLES && dense.bytes <= options.max_memory;
            let both_factored = plan.seek_exact_factors(options, at_any_cost || has_dense)?;
            match plan.cheapest(options, true) {
                Ok((engine, cycles))
                    if at_any_cost
                        || both_factored
                        || matches!(engine, Engine::Sorted | Engine::Lattice)
                        || cycles <= AFFORDABLE_CYCLES =>
                {
                    return Ok(Self { engine, ..plan });
                }
                // A rank that was asked for says that an approximation is welcome.
                Ok((engine, cycles)) if cycles <= BEARABLE_CYCLES && options.ranks == [None; 2] => {
                    bearable = Some(Self { engine, ..plan.clone() });
                }
                Err(refusal) if options.method == Method::Exact => return Err(refusal),
                _ => {}
            }
        }
        let outcome = plan.approximate(options);
        // An indefinite matrix has no factor at all.
        let is_poor = matches!(&outcome, Err(error) if error.kind() == ErrorKind::InvalidInput)
            || plan.sides.iter().any(|side| side.error > POOR_FACTOR);
        if let (Some(exact), true) = (bearable, is_poor) {
            return Ok(exact);
        }
        outcome?;
        plan.engine = plan.cheapest(options, true)?.0;
        Ok(plan)
    }

    /// Whether the engine that suits the scheme takes time in the product of the two ranks.
    fn needs_narrow_factors(&self, options: &TestOptions<'_>) -> bool {
        let is_free = options.method == Method::Auto && options.ranks == [None; 2];
        is_free && self.n() > MAX_WIDE_ROWS && options.resampling != Resampling::AllRows
    }

    fn n(&self) -> usize {
        self.sides[0].original.n()
    }

    /// The matrices that are tested: those of the factors, where there are any.
    pub fn grams(&self) -> Result<[Gram<'_>; 2]> {
        Ok([self.sides[0].gram()?, self.sides[1].gram()?])
    }

    /// The side that is centred within groups: the narrower set of features, else a few classes, else
    /// one without a factor.
    pub(super) fn side_to_centre(&self) -> usize {
        let cost =
            |&side: &usize| match (self.sides[side].rank(), self.sides[side].original.factor()) {
                (Some(rank), Some(Factor::Classes(_))) if rank > MAX_PERMUTED_RANK => (3, rank),
                (Some(rank), Some(Factor::Classes(_))) => (1, rank),
                (Some(rank), _) => (0, rank),
                (None, _) => (2, 0),
            };
        [1, 0].into_iter().min_by_key(cost).expect("there are two sides")
    }

    /// Gives [`Self::side_to_centre`] a factor, unless its whole matrix serves as well.
    pub(super) fn with_side_to_centre(mut self, options: &TestOptions<'_>) -> Result<Self> {
        let (side, dense) = (self.side_to_centre(), self.dense_cost(options));
        let bytes = 8.0 * (self.n() as f64).powi(2) + dense.bytes;
        let is_cheap = self.engine == Engine::Dense || dense.cycles <= UNNOTICED_CYCLES;
        if self.sides[side].rank().is_some()
            || is_cheap && bytes <= options.max_memory
            || self.sides[side].try_exact(Some(MAX_PERMUTED_RANK))?
        {
            return Ok(self);
        }
        if options.method != Method::Exact {
            let rank = match Lattice::suits(&self.sides[side].original) || self.is_sorted(side) {
                true => MAX_PERMUTED_RANK / 2,
                false => options.approximate_ranks(self.n())[side],
            };
            self.sides[side].approximate_by_nystrom(rank, options.factor_seeds()[side])?;
            self.method = Method::Nystrom;
        } else if !self.sides[side].try_exact(Some(MAX_EXACT_RANK))? && bytes > options.max_memory {
            return Err(self.refusal(bytes, options));
        }
        Ok(self)
    }

    pub fn lattices(&self) -> [Option<&Lattice<'g>>; 2] {
        self.lattices.each_ref().map(Option::as_deref)
    }

    pub fn ranks(&self) -> [Option<usize>; 2] {
        self.sides.each_ref().map(Reduced::rank)
    }

    /// The share of each kernel that is left out; `None` for an exact test.
    pub fn errors(&self) -> Option<[f64; 2]> {
        (self.method != Method::Exact).then(|| self.sides.each_ref().map(|side| side.error))
    }

    /// For each of `grams`, the matrix to take its spectrum from: its classes, if it factors those.
    pub fn spectrum_sources<'s>(&'s self, grams: &'s [Gram<'s>; 2]) -> [&'s Gram<'s>; 2] {
        [0, 1].map(|side| self.sides[side].classes().unwrap_or(&grams[side]))
    }

    /// The statistic of `grams`, which are this plan's; and where it came from tiles, their centred form.
    pub fn observe<'s>(
        &self,
        [x, y]: &'s [Gram<'_>; 2],
        estimator: Estimator,
    ) -> Result<(Observed, Option<[Centred<'s>; 2]>)> {
        let unbiased = estimator == Estimator::Unbiased;
        let null_sums = self.null == Null::Spectral;
        let found = match self.engine {
            Engine::Factored => Observed::factored(x, y, unbiased, null_sums)?
                .inspect(|_| Route::FactoredTest.taken()),
            Engine::Sorted => Observed::sorted(x, y, unbiased, null_sums)?,
            Engine::Lattice => Observed::lattice([x, y], self.lattices(), unbiased, null_sums)?,
            _ => None,
        };
        if let Some(observed) = found {
            return Ok((observed, None));
        }
        Route::TiledTest.taken();
        Observed::tiled(x, y, unbiased).map(|(observed, centred)| (observed, Some(centred)))
    }

    /// The engine for a statistic that came from tiles, as it does where others would lose digits; and
    /// its cycles.
    pub(super) fn tiled_engine(&self, options: &TestOptions<'_>) -> Result<(Engine, f64)> {
        self.cheapest(options, false)
    }

    /// The cycles that its engine takes for one draw.
    pub(super) fn draw_cycles(&self, options: &TestOptions<'_>) -> Result<f64> {
        Ok(self.cheapest(options, true)?.1 / self.draws(options))
    }

    /// The number of orders to sum over, the identity included; 0 for the spectral null.
    fn draws(&self, options: &TestOptions<'_>) -> f64 {
        if self.null == Null::Spectral { 0.0 } else { options.draws() as f64 + 1.0 }
    }

    fn dense_cost(&self, options: &TestOptions<'_>) -> Cost {
        cost::dense(self.n(), self.draws(options), self.entry_cycles(0) + self.entry_cycles(1))
    }

    /// The cycles that one entry of a side's matrix takes.
    fn entry_cycles(&self, side: usize) -> f64 {
        let side = &self.sides[side];
        match side.rank() {
            Some(rank) if side.bytes() > 0.0 => rank as f64 / 16.0 + 0.3,
            _ => side.original.cycles_per_entry(),
        }
    }

    /// Returns whether both sides now have exact factors. If the test `has_fallback` in the dense
    /// engine, the search takes only a share of that engine's cost.
    fn seek_exact_factors(
        &mut self,
        options: &TestOptions<'_>,
        has_fallback: bool,
    ) -> Result<bool> {
        let spared = match self.null {
            Null::Spectral => (SPECTRUM_ROW_CYCLES * self.n() as f64).min(MAX_SPECTRUM_CYCLES),
            Null::Permutation | Null::Auto => 0.0,
        };
        let cycles = if has_fallback {
            ATTEMPT_SHARE * self.dense_cost(options).cycles + spared
        } else {
            f64::INFINITY
        };
        // The wider side is likelier to fail, and after that only a very low rank would pay.
        let first = usize::from(self.entry_cycles(1) > self.entry_cycles(0));
        let mut both = true;
        let is_left_unfactored =
            [0, 1].map(|side| self.is_sorted(side) && !has_few_values(&self.sides[side].original));
        for side in [first, 1 - first].into_iter().filter(|&side| !is_left_unfactored[side]) {
            let spare = options.max_memory - self.sides[1 - side].bytes();
            let mut max_rank = worthwhile_rank(&self.sides[side].original, cycles, spare);
            if !both && has_fallback && self.dense_cost(options).bytes <= options.max_memory {
                max_rank = max_rank
                    .min(Some(cost::ONE_SIDED_BREAK_EVEN_RANK))
                    .filter(|_| self.null == Null::Permutation);
            }
            if let Some(rank) = self.rank_below_lattice(side, options) {
                let max_rank = max_rank.min(Some(rank)).filter(|_| rank > 0);
                if !self.sides[side].try_exact(max_rank)? {
                    self.lattices[side] =
                        accurate_lattice(&self.sides[side].original)?.map(Arc::new);
                }
            }
            both &= self.lattices[side].is_some() || self.sides[side].try_exact(max_rank)?;
        }
        // Two lattices meet in less time than one and a wide factor.
        for side in (0..2).filter(|_| self.null == Null::Permutation) {
            let (own, cycles) = (&self.sides[side], |rank| Lattice::cross_cycles(self.n(), rank));
            if self.lattices[1 - side].is_some()
                && cycles(own.rank()) > cycles(None)
                && let Some(lattice) = accurate_lattice(&own.original)?
            {
                (self.sides[side], self.lattices[side]) =
                    (Reduced::new(own.original.clone()), Some(lattice.into()));
            }
        }
        Ok(both && is_left_unfactored == [false; 2] && self.lattices.iter().all(Option::is_none))
    }

    /// If a lattice could serve a side, the highest rank at which a factor serves it better.
    fn rank_below_lattice(&self, side: usize, options: &TestOptions<'_>) -> Option<usize> {
        let (own, other) = (&self.sides[side], &self.sides[1 - side]);
        let has_partner = other.rank().is_some() || Lattice::suits(&other.original);
        let rank = match (self.null, &options.resampling) {
            (Null::Spectral, _) if self.n() > MAX_FACTORED_ROWS => 0,
            (Null::Spectral, _) => MAX_PERMUTED_RANK / 2,
            // Factors give all shifts at once.
            (_, Resampling::Series) => MAX_EXACT_RANK,
            _ => MAX_PERMUTED_RANK,
        };
        let suits = own.rank().is_none() && Lattice::suits(&own.original);
        (self.may_sort && has_partner && suits).then_some(rank)
    }

    /// Whether a side is a sorted kernel, and has not been given a factor.
    fn is_sorted(&self, side: usize) -> bool {
        let is_allowed = self.may_sort
            && Route::Sorted.is_allowed()
            && (self.null == Null::Spectral || Route::SortedPermutations.is_allowed());
        let side = &self.sides[side];
        is_allowed && side.rank().is_none() && SortedKernel::suits(&side.original)
    }

    /// Gives a factor to each side that has none, or whose own is wider than asked for.
    fn approximate(&mut self, options: &TestOptions<'_>) -> Result<()> {
        let (n, fourier) = (self.n(), options.method == Method::Fourier);
        self.lattices = [None, None];
        self.method = options.approximation().expect("an exact test has returned or failed");
        let (ranks, seeds) = (options.approximate_ranks(n), options.factor_seeds());
        let wanted = |side: usize| match self.sides[side].original.factor() {
            _ if self.sides[side].classes().is_some() => false,
            Some(Factor::Features(_)) if fourier || options.kept[side] => false,
            _ => self.sides[side].rank().is_none_or(|rank| rank > ranks[side]),
        };
        let wanted = [0, 1].map(wanted);
        // Permuting takes a copy of the factors, and only Nyström's may stop short of their rank.
        let copies = if fourier && self.null == Null::Permutation { 2.0 } else { 1.0 };
        let bytes = (0..2)
            .filter(|&side| wanted[side])
            .map(|side| 8.0 * copies * n as f64 * ranks[side] as f64)
            .sum();
        if bytes > options.max_memory {
            return Err(self.refusal(bytes, options));
        }
        self.ensure_available(bytes)?;
        for side in (0..2).filter(|&side| wanted[side]) {
            let (reduced, rank, seed) = (&mut self.sides[side], ranks[side], seeds[side]);
            if fourier {
                reduced.approximate_by_fourier(rank, seed)?;
                reduced.error = unreproduced_share(&reduced.original, &reduced.gram()?)?;
            } else {
                reduced.approximate_by_nystrom(rank, seed)?;
            }
        }
        Ok(())
    }

    /// The fastest engine that fits in `max_memory`, and its cycles.
    fn cheapest(&self, options: &TestOptions<'_>, allow_untiled: bool) -> Result<(Engine, f64)> {
        let (n, draws) = (self.n(), self.draws(options));
        let held: f64 = self.sides.iter().map(Reduced::bytes).sum();
        let (dense, spare) = (self.dense_cost(options), options.max_memory - held);
        let shapes = self.sides.each_ref().map(|side| {
            let classes = matches!(side.original.factor(), Some(Factor::Classes(_)));
            side.rank().map(|rank| FactorShape { rank, classes })
        });
        let mut engines = vec![(Engine::Dense, dense)];
        if let ([Some(x), Some(y)], true) =
            (shapes, allow_untiled && Route::FactoredTest.is_allowed())
        {
            engines.push((Engine::Factored, cost::factored(n, draws, [x, y])));
        }
        if let Some(other) =
            [1, 0].into_iter().find(|other| allow_untiled && self.is_sorted(1 - other))
            && (self.is_sorted(other) || shapes[other].is_some())
        {
            engines.push((Engine::Sorted, cost::sorted(n, draws, shapes[other])));
        }
        let has_lattice = self.lattices().map(|lattice| allow_untiled && lattice.is_some());
        if let Some(other) = [1, 0].into_iter().find(|other| has_lattice[1 - other])
            && (has_lattice[other] || shapes[other].is_some())
        {
            engines.push((Engine::Lattice, cost::lattice(n, draws, shapes[other])));
        }
        for (side, shape) in shapes.into_iter().enumerate() {
            if let Some(shape) =
                shape.filter(|_| draws > 0.0 && Route::OneSidedPermutations.is_allowed())
            {
                let (batch, cost) =
                    cost::one_sided(n, draws, shape, self.entry_cycles(1 - side), spare);
                if cost.cycles <= dense.cycles.max(MAX_DETOUR_CYCLES) {
                    engines.push((Engine::OneSided { factored: side, batch }, cost));
                }
            }
        }
        engines.sort_by(|a, b| a.1.cycles.total_cmp(&b.1.cycles));
        // An engine that fits but takes a hundred times as long is no answer either.
        let limit = (100.0 * engines[0].1.cycles).max(MAX_DETOUR_CYCLES);
        let fitting = engines.iter().find(|(_, cost)| cost.bytes <= spare && cost.cycles <= limit);
        fitting
            .map(|&(engine, cost)| (engine, cost.cycles))
            .ok_or_else(|| self.refusal(held + engines[0].1.bytes, options))
    }

    fn ensure_available(&self, bytes: f64) -> Result<()> {
        ensure_fits::<u8>(bytes as usize, 1).map_err(|_| self.too_large(bytes, Limit::Allocation))
    }

    /// The error for a test that needs more than `max_memory`, or infinite `bytes` past the dense
    /// engine's limit on rows.
    fn refusal(&self, bytes: f64, options: &TestOptions<'_>) -> Error {
        match bytes.is_finite() {
            true => self.too_large(bytes, Limit::MaxMemory(options.max_memory)),
            false => self.too_large(self.n() as f64, Limit::Rows(cost::MAX_DENSE_ROWS)),
        }
    }

    fn too_large(&self, size: f64, limit: Limit) -> Error {
        let (test, remedy) = match self.method {
            Method::Exact => ("an exact test", Remedy::Approximate),
            _ => ("a test", Remedy::Other("lower the rank")),
        };
        Error::TooLarge { what: format!("{test} of {} rows", self.n()), size, limit, remedy }
    }
}

fn has_few_values(gram: &Gram<'_>) -> bool {
    let mut firsts = Vec::new();
    (0..gram.n()).all(|row| {
        if !firsts.iter().any(|&first| gram.rows_are_equal(first, row)) {
            firsts.push(row);
        }
        firsts.len() <= FEW_VALUES
    })
}

/// The matrix, with its entries kept if a test would compute each more than once, and has room for them.
pub(crate) fn for_rereading<'g>(mut gram: Gram<'g>, options: &TestOptions<'_>) -> Result<Gram<'g>> {
    let n = gram.n();
    let rereads = match options.method {
        Method::Auto | Method::Exact => true,
        // With so few rows per landmark, a factor costs more than computing every entry once.
        Method::Nystrom => n / 3 <= options.approximate_ranks(n)[0],
        Method::Fourier | Method::Binned => false,
    };
    if rereads && options.max_memory >= 64.0 * n as f64 * n as f64 {
        gram.cache_distances()?;
    }
    Ok(gram)
}

/// The share of the centred `kernel`'s squared norm that no multiple of `factor` reproduces, among
/// [`FOURIER_ERROR_ROWS`]. The trace cannot tell: that of Fourier features is right however poor they are.
pub(super) fn unreproduced_share(kernel: &Gram<'_>, factor: &Gram<'_>) -> Result<f64> {
    let rows = spread_rows(FOURIER_ERROR_ROWS, kernel.n());
    let (kernel, factor) = (kernel.submatrix(&rows)?, factor.submatrix(&rows)?);
    let square = |entries| Gram::dense(Matrix::row_major(entries, rows.len(), rows.len())?);
    match centered_kernel_alignment(&square(&kernel[..])?, &square(&factor[..])?) {
        Ok(cka) => Ok(1.0 - cka.score.powi(2)),
        // Nothing is left of these rows after centring, so nothing is missed.
        Err(error) if error.kind() == ErrorKind::Numerical => Ok(0.0),
        Err(other) => Err(other),
    }
}
