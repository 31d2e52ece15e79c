//! The one place that decides which operands are factored, and by which route a test runs.

use super::{Method, Null, TestOptions, dense, factored, one_sided};
use crate::alignment::{Centred, Observed, centered_kernel_alignment};
use crate::error::{Error, Result};
use crate::features::spread_rows;
use crate::gram::{Factor, Gram};
use crate::lowrank::{ATTEMPT_SHARE, MAX_EXACT_RANK, NystromOptions, Reduced, worthwhile_rank};
use crate::matrix::Matrix;
use crate::memory::{ensure_fits, gibibytes};
use crate::random::derive_seed;
use crate::scalar::Precision;

/// What the spectral null spends on a side without a factor: so much a row, up to a limit.
const SPECTRUM_ROW_CYCLES: f64 = 5e3;
const MAX_SPECTRUM_CYCLES: f64 = 5e6;
pub(super) const DEFAULT_FOURIER_RANK: usize = 200;
/// A route slower than the dense one stands in for it only below this cost, about half a minute.
const MAX_DETOUR_CYCLES: f64 = 2e11;
/// The automatic method is exact up to this cost, about ten seconds, and with the spectral null also
/// up to this many rows.
const AFFORDABLE_CYCLES: f64 = 2e10;
pub(super) const AFFORDABLE_SPECTRAL_ROWS: usize = 100_000;
/// A factor that leaves out more than this share of a kernel costs much of the power. An exact test
/// is then worth up to the second cost, some minutes.
pub(crate) const POOR_FACTOR: f64 = 0.1;
const BEARABLE_CYCLES: f64 = 2e12;
/// The rows on which Fourier features are compared with their kernel.
const CHECKED_ROWS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// Both sides have factors, and the cost is linear in n.
    Factored,
    /// Tiles of one matrix meet `batch` permuted copies of the other side's factor at a time.
    OneSided { factored: usize, batch: usize },
    /// Entry by entry.
    Dense,
}

/// What a route would take.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cost {
    pub cycles: f64,
    pub bytes: f64,
}

#[derive(Clone)]
pub(crate) struct Plan<'g> {
    sides: [Reduced<'g>; 2],
    null: Null,
    pub method: Method,
    pub(super) route: Route,
}

impl<'g> Plan<'g> {
    /// Up to this many rows, the automatic null permutes and the automatic method is always exact.
    pub const SMALL_ROWS: usize = 5000;

    /// `null` is not [`Null::Auto`].
    pub fn new(sides: [Reduced<'g>; 2], options: &TestOptions<'_>, null: Null) -> Result<Self> {
        let plan = Self::choose(sides, options, null)?;
        if plan.route == Route::Dense {
            // Its matrix is stored only after a whole pass over both.
            plan.ensure_available(plan.dense_cost(options).bytes)?;
        }
        Ok(plan)
    }

    /// Only `max_memory` counts here, so that what else the process holds never changes a result.
    fn choose(sides: [Reduced<'g>; 2], options: &TestOptions<'_>, null: Null) -> Result<Self> {
        let mut plan = Self { sides, null, method: Method::Exact, route: Route::Dense };
        for side in plan.sides.iter_mut().filter(|side| side.classes().is_some()) {
            side.try_exact(Some(MAX_EXACT_RANK))?;
        }
        let mut bearable = None;
        if matches!(options.method, Method::Auto | Method::Exact) {
            let most =
                if null == Null::Spectral { AFFORDABLE_SPECTRAL_ROWS } else { Self::SMALL_ROWS };
            let at_any_cost = options.method == Method::Exact || plan.n() <= most;
            let dense = plan.dense_cost(options);
            let has_dense = dense.cycles <= AFFORDABLE_CYCLES && dense.bytes <= options.max_memory;
            let both_factored = plan.seek_exact_factors(options, at_any_cost || has_dense)?;
            match plan.cheapest(options, true) {
                Ok((route, cycles))
                    if at_any_cost || both_factored || cycles <= AFFORDABLE_CYCLES =>
                {
                    return Ok(Self { route, ..plan });
                }
                // A rank that was asked for says that an approximation is welcome.
                Ok((route, cycles)) if cycles <= BEARABLE_CYCLES && options.ranks == [None; 2] => {
                    bearable = Some(Self { route, ..plan.clone() });
                }
                Err(refusal) if options.method == Method::Exact => return Err(refusal),
                _ => {}
            }
        }
        let outcome = plan.approximate(options);
        // An indefinite matrix has no factor at all.
        let is_poor = matches!(outcome, Err(Error::InvalidInput(_)))
            || plan.sides.iter().any(|side| side.error > POOR_FACTOR);
        if let (Some(exact), true) = (bearable, is_poor) {
            return Ok(exact);
        }
        outcome?;
        plan.route = plan.cheapest(options, true)?.0;
        Ok(plan)
    }

    /// Whether a test computes each entry more than once, and has room to keep them instead.
    pub(super) fn rereads_entries(n: usize, options: &TestOptions<'_>) -> bool {
        let rank = options.ranks[0].unwrap_or(NystromOptions::default_rank(n));
        let has_room = options.max_memory >= 64.0 * n as f64 * n as f64;
        has_room
            && match options.method {
                Method::Auto | Method::Exact => true,
                Method::Nystrom => NystromOptions::rereads_entries(n, rank),
                Method::Fourier => false,
            }
    }

    fn n(&self) -> usize {
        self.sides[0].original.n()
    }

    pub fn grams(&self) -> Result<[Gram<'_>; 2]> {
        Ok([self.sides[0].gram()?, self.sides[1].gram()?])
    }

    pub fn ranks(&self) -> [Option<usize>; 2] {
        self.sides.each_ref().map(Reduced::rank)
    }

    /// The share of each kernel that is left out; `None` for an exact test.
    pub fn errors(&self) -> Option<[f64; 2]> {
        (self.method != Method::Exact).then(|| self.sides.each_ref().map(|side| side.error))
    }

    /// For each of `grams`, what its spectrum is best found from.
    pub fn spectrum_sources<'s>(&'s self, grams: &'s [Gram<'s>; 2]) -> [&'s Gram<'s>; 2] {
        [0, 1].map(|side| self.sides[side].classes().unwrap_or(&grams[side]))
    }

    /// The statistic of `grams`, which are this plan's; and where it came from tiles, their centred form.
    pub fn observe<'s>(
        &self,
        [x, y]: &'s [Gram<'_>; 2],
        unbiased: bool,
    ) -> Result<(Observed, Option<[Centred<'s>; 2]>)> {
        let factored = match self.route {
            Route::Factored => Observed::factored(x, y, unbiased, self.null == Null::Spectral)?,
            _ => None,
        };
        match factored {
            Some(observed) => Ok((observed, None)),
            None => Observed::tiled(x, y, unbiased).map(|(found, tiles)| (found, Some(tiles))),
        }
    }

    /// Approximations of `f32` samples are permuted in that type.
    pub(super) fn draw_precision(&self) -> Precision {
        let is_single = |side: &Reduced<'_>| {
            side.original.samples_read().is_some_and(|x| x.precision() == Precision::Single)
        };
        match self.method != Method::Exact && self.sides.iter().all(is_single) {
            true => Precision::Single,
            false => Precision::Double,
        }
    }

    /// The route for factors whose own route would lose digits.
    pub(super) fn tiled_route(&self, options: &TestOptions<'_>) -> Result<Route> {
        Ok(self.cheapest(options, false)?.0)
    }

    fn draws(&self, options: &TestOptions<'_>) -> f64 {
        if self.null == Null::Spectral { 0.0 } else { options.draws() as f64 + 1.0 }
    }

    fn dense_cost(&self, options: &TestOptions<'_>) -> Cost {
        dense::cost(self.n(), self.draws(options), self.entry_cycles(0) + self.entry_cycles(1))
    }

    fn entry_cycles(&self, side: usize) -> f64 {
        let side = &self.sides[side];
        match side.rank() {
            Some(rank) if side.bytes() > 0.0 => rank as f64 / 16.0 + 0.3,
            _ => side.original.cycles_per_entry(),
        }
    }

    /// Returns whether both sides now have factors. With `any_route`, effort is kept below that of
    /// the dense route.
    fn seek_exact_factors(&mut self, options: &TestOptions<'_>, any_route: bool) -> Result<bool> {
        let spared = match self.null {
            Null::Spectral => (SPECTRUM_ROW_CYCLES * self.n() as f64).min(MAX_SPECTRUM_CYCLES),
            Null::Permutation | Null::Auto => 0.0,
        };
        let cycles = if any_route {
            ATTEMPT_SHARE * self.dense_cost(options).cycles + spared
        } else {
            f64::INFINITY
        };
        // The wider side is likelier to fail, and after that only a very low rank would pay.
        let first = usize::from(self.entry_cycles(1) > self.entry_cycles(0));
        let mut both = true;
        for side in [first, 1 - first] {
            let spare = options.max_memory - self.sides[1 - side].bytes();
            let mut max_rank = worthwhile_rank(&self.sides[side].original, cycles, spare);
            if !both && any_route && self.dense_cost(options).bytes <= options.max_memory {
                max_rank = max_rank
                    .min(Some(one_sided::BREAK_EVEN_RANK))
                    .filter(|_| self.null == Null::Permutation);
            }
            both &= self.sides[side].try_exact(max_rank)?;
        }
        Ok(both)
    }

    /// Gives a factor to each side that has none, or whose own is wider than asked for.
    fn approximate(&mut self, options: &TestOptions<'_>) -> Result<()> {
        let (n, fourier) = (self.n(), options.method == Method::Fourier);
        self.method = if fourier { Method::Fourier } else { Method::Nystrom };
        let ranks = options.ranks.map(|rank| match fourier {
            true => rank.unwrap_or(DEFAULT_FOURIER_RANK),
            false => rank.unwrap_or(NystromOptions::default_rank(n)).min(n),
        });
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
            // One stream for both would pick the same rows, which alone would look like dependence.
            let seed = derive_seed(options.seed, side as u64);
            match fourier {
                true => {
                    self.sides[side].approximate_by_fourier(ranks[side], seed)?;
                    self.sides[side].error = unreproduced_share(&self.sides[side])?;
                }
                false => self.sides[side].approximate_by_nystrom(ranks[side], seed)?,
            }
        }
        Ok(())
    }

    /// With its cycles.
    fn cheapest(&self, options: &TestOptions<'_>, allow_factored: bool) -> Result<(Route, f64)> {
        let (n, draws) = (self.n(), self.draws(options));
        let held: f64 = self.sides.iter().map(Reduced::bytes).sum();
        let (dense, spare) = (self.dense_cost(options), options.max_memory - held);
        let shapes = self.sides.each_ref().map(|side| {
            let classes = matches!(side.original.factor(), Some(Factor::Classes(_)));
            side.rank().map(|rank| factored::Shape { rank, classes })
        });
        let mut routes = vec![(Route::Dense, dense)];
        if let ([Some(x), Some(y)], true) = (shapes, allow_factored) {
            routes.push((Route::Factored, factored::cost(n, draws, x, y, self.draw_precision())));
        }
        for (side, shape) in shapes.into_iter().enumerate() {
            if let Some(shape) = shape.filter(|_| draws > 0.0) {
                let (batch, cost) =
                    one_sided::cost(n, draws, shape, self.entry_cycles(1 - side), spare);
                if cost.cycles <= dense.cycles.max(MAX_DETOUR_CYCLES) {
                    routes.push((Route::OneSided { factored: side, batch }, cost));
                }
            }
        }
        routes.sort_by(|a, b| a.1.cycles.total_cmp(&b.1.cycles));
        // A route that fits but takes a hundred times as long is no answer either.
        let limit = (100.0 * routes[0].1.cycles).max(MAX_DETOUR_CYCLES);
        let fitting = routes.iter().find(|(_, cost)| cost.bytes <= spare && cost.cycles <= limit);
        fitting
            .map(|&(route, cost)| (route, cost.cycles))
            .ok_or_else(|| self.refusal(held + routes[0].1.bytes, options))
    }

    fn ensure_available(&self, bytes: f64) -> Result<()> {
        ensure_fits::<u8>(bytes as usize, 1).map_err(|_| {
            let (n, gib, (test, remedy)) = (self.n(), gibibytes(bytes), self.name_and_remedy());
            Error::OutOfMemory(format!(
                "{test} of {n} rows needs {gib:.3} GiB, which cannot be allocated; {remedy}"
            ))
        })
    }

    fn name_and_remedy(&self) -> (&'static str, &'static str) {
        match self.method {
            Method::Exact => ("an exact test", "use method=\"nystrom\" or null=\"spectral\""),
            _ => ("a test", "lower the rank"),
        }
    }

    fn refusal(&self, bytes: f64, options: &TestOptions<'_>) -> Error {
        let (n, (test, remedy)) = (self.n(), self.name_and_remedy());
        let need = match bytes.is_finite() {
            true => format!(
                "needs {:.3} GiB, and max_memory is {:.3} GiB; raise that, or",
                gibibytes(bytes),
                gibibytes(options.max_memory)
            ),
            false => {
                format!("is past the limit of {} rows for kernels of high rank;", dense::MAX_ROWS)
            }
        };
        Error::OutOfMemory(format!("{test} of {n} rows {need} {remedy}"))
    }
}

/// The share of the centred matrix's squared norm that no multiple of its factor's reproduces, among a
/// few rows. The trace cannot tell, since that of Fourier features is right however poor they are.
fn unreproduced_share(side: &Reduced<'_>) -> Result<f64> {
    let rows = spread_rows(CHECKED_ROWS, side.original.n());
    let (kernel, factor) = (side.original.submatrix(&rows)?, side.gram()?.submatrix(&rows)?);
    let square = |entries| Gram::dense(Matrix::row_major(entries, rows.len(), rows.len())?);
    match centered_kernel_alignment(&square(&kernel[..])?, &square(&factor[..])?) {
        Ok(cka) => Ok(1.0 - cka.score.powi(2)),
        // Nothing is left of these rows after centring, so nothing is missed.
        Err(Error::Numerical(_)) => Ok(0.0),
        Err(other) => Err(other),
    }
}
