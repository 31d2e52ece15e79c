//! The one place that decides which operands are factored, and by which route a test runs.

use super::{Method, Null, TestOptions, dense, factored, one_sided};
use crate::error::{Error, Result};
use crate::gram::{Factor, Gram};
use crate::lowrank::{ATTEMPT_SHARE, NystromOptions, Reduced, worthwhile_rank};
use crate::memory::{ensure_fits, gibibytes};
use crate::random::derive_seed;
use crate::scalar::Precision;

/// What the spectral null spends on a side without a factor: so much a row, up to a limit.
const SPECTRUM_ROW_CYCLES: f64 = 5e3;
const MAX_SPECTRUM_CYCLES: f64 = 5e6;
pub(super) const DEFAULT_FOURIER_RANK: usize = 200;
/// A route slower than the dense one stands in for it only below this cost, about half a minute.
const MAX_DETOUR_CYCLES: f64 = 2e11;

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

pub(crate) struct Plan<'g> {
    sides: [Reduced<'g>; 2],
    null: Null,
    pub method: Method,
    pub(super) route: Route,
}

impl<'g> Plan<'g> {
    /// Up to this many rows, the automatic method is always exact.
    pub const MAX_AUTO_ROWS: usize = 5000;

    pub fn new(grams: [Gram<'g>; 2], options: &TestOptions<'_>, null: Null) -> Result<Self> {
        let plan = Self::choose(grams, options, null)?;
        if plan.route == Route::Dense {
            // Its matrix is stored only after a whole pass over both.
            plan.ensure_available(plan.dense_cost(options).bytes)?;
        }
        Ok(plan)
    }

    /// Only `max_memory` counts here, so that what else the process holds never changes a result.
    fn choose(grams: [Gram<'g>; 2], options: &TestOptions<'_>, null: Null) -> Result<Self> {
        let mut plan = Self {
            sides: grams.map(Reduced::new),
            null,
            method: Method::Exact,
            route: Route::Dense,
        };
        if matches!(options.method, Method::Auto | Method::Exact) {
            let any_route = options.method == Method::Exact || plan.n() <= Self::MAX_AUTO_ROWS;
            let both_factored = plan.seek_exact_factors(options, any_route)?;
            match plan.cheapest(options, true) {
                Ok(route) if any_route || both_factored => return Ok(Self { route, ..plan }),
                Err(refusal) if options.method == Method::Exact => return Err(refusal),
                _ => {}
            }
        }
        plan.approximate(options)?;
        plan.route = plan.cheapest(options, true)?;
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
        self.cheapest(options, false)
    }

    fn draws(&self, options: &TestOptions<'_>) -> f64 {
        if self.null == Null::Spectral { 0.0 } else { options.permutations as f64 + 1.0 }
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
            Null::Permutation => 0.0,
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
            Some(Factor::Classes { .. }) => false,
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
                true => self.sides[side].approximate_by_fourier(ranks[side], seed)?,
                false => self.sides[side].approximate_by_nystrom(ranks[side], seed)?,
            }
        }
        Ok(())
    }

    fn cheapest(&self, options: &TestOptions<'_>, allow_factored: bool) -> Result<Route> {
        let (n, draws) = (self.n(), self.draws(options));
        let held: f64 = self.sides.iter().map(Reduced::bytes).sum();
        let (dense, spare) = (self.dense_cost(options), options.max_memory - held);
        let shapes = self.sides.each_ref().map(|side| {
            let classes = matches!(side.original.factor(), Some(Factor::Classes { .. }));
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
            .map(|&(route, _)| route)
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
