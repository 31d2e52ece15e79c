//! HSIC under permutation: the cross sum Σ Kᵢⱼ·L[π(i), π(j)] of the centred matrices, for each order π.
//!
//! [`PermutedHsic`] picks one of these ways to compute it.
//!
//! | engine | variables | file | time for one draw |
//! |---|---|---|---|
//! | dense | any | `dense`, `gather` | n² |
//! | | the draws are shifts | `all_shifts` | n² log n, for all draws together |
//! | one-sided | one has a narrow factor | `one_sided` | n² × rank, as a matrix product |
//! | | one is classes | `subset_sums` | n² × classes, by additions alone |
//! | sorted | one column under the Distance or Laplacian kernel, and another or a factor | `sorted` | n log n, or n × rank |
//! | lattice | one column under the RBF kernel, and another or a factor | `lattice` | n, or n × rank |
//! | any but factored | one is nearly constant | `rare_block` | rare rows² |
//! | factored | two sets of features | `features` | n × rank × rank |
//! | | classes and features | `class_sums` | n × rank |
//! | | two sets of classes | `contingency` | n |
//! | | one is nearly constant | `rare`, `rare_classes` | rare rows × rank × rank, or × rank |
//! | | the draws are shifts | `all_shifts` | n log n × rank × rank, for all draws together |

mod all_shifts;
mod class_sums;
mod contingency;
mod cross_sums;
mod dense;
mod features;
mod gather;
mod lattice;
mod one_sided;
mod orders;
mod rare;
mod rare_block;
mod rare_classes;
mod sorted;
mod subset_sums;
use crate::alignment::{Centred, Observed, Split};
use crate::error::Result;
use crate::gram::{Factor, Gram};
use crate::independence::cost::{
    FactorShape, all_shifts_cycles, factored_draw_cycles, shifted_diagonals_cycles,
};
use crate::independence::options::TestOptions;
use crate::independence::plan::{Engine, TestPlan};
use crate::memory::ensure_fits;
use crate::resample::{Moves, PermutedStatistic, Resampler, Scheme};
use crate::route::Route;
use crate::scalar::times_power_of_two;
use all_shifts::AllShifts;
use class_sums::ClassSums;
use contingency::Contingency;
use cross_sums::{CrossSums, FactorPair};
use dense::Dense;
pub(super) use dense::{read_band, row_start};
use features::FeatureSums;
use lattice::LatticeSums;
use one_sided::OneSided;
pub(super) use orders::BatchOrders;
use rare::RareRows;
pub(super) use rare::{Grouping, RareSums};
use rare_block::RareBlock;
use sorted::SortedSums;
pub(super) use subset_sums::Indicators;
use subset_sums::SubsetSums;

/// The cross sum of each draw, in the units of its [`Observed`].
pub(crate) struct PermutedHsic<'s> {
    /// `None` if a variable is constant, so that every sum is 0.
    sums: Option<Box<dyn CrossSums + 's>>,
    /// The power of two that takes those sums to the units of the observed one.
    power: i32,
    tie_tolerance: f64,
    is_only_ranked: bool,
}

impl<'s> PermutedHsic<'s> {
    /// `grams`, `observed` and `centred` come from `plan`. With `partial`, it may use the
    /// `scheme`'s partial draws in place of whole orders.
    pub fn new(
        plan: &'s TestPlan<'s>,
        options: &TestOptions<'_>,
        grams @ [x, y]: &'s [Gram<'s>; 2],
        observed: &'s Observed,
        centred: Option<[Centred<'s>; 2]>,
        scheme: &dyn Scheme,
        partial: bool,
    ) -> Result<Self> {
        let tie_tolerance = observed.tie_tolerance(x.n());
        if observed.scale() == 0.0 {
            return Ok(Self { sums: None, power: 0, tie_tolerance, is_only_ranked: false });
        }
        // Factors have their own way with rare rows, and shifts have a faster one.
        if plan.engine != Engine::Factored
            && matches!(scheme.moves(), Moves::Rows)
            && let Some((block, exponent)) =
                RareBlock::new((plan, options), grams, observed, (scheme, partial))?
        {
            let (sums, power) = (Box::new(block), exponent - observed.exponent);
            return Ok(Self { sums: Some(sums), power, tie_tolerance, is_only_ranked: false });
        }
        let (sums, exponent) = match centred {
            Some(centred) => {
                let (engine, cycles) = plan.tiled_engine(options)?;
                let applies = matches!(scheme.moves(), Moves::Shifts)
                    && shifted_diagonals_cycles(x.n()) < cycles;
                match Route::ShiftedDiagonals.take_if(applies) {
                    true => (Box::new(AllShifts::of_matrices(&centred)?) as _, observed.exponent),
                    false => of_tiles(centred, engine, observed)?,
                }
            }
            None if observed.split.is_some() => {
                let [of_x, of_y] = observed.split.as_ref().expect("just checked");
                let split = [Split::resumed(x, of_x)?, Split::resumed(y, of_y)?];
                let sums: Box<dyn CrossSums> = Box::new(FeatureSums::of_split(split)?);
                (sums, x.exponent() + y.exponent())
            }
            None if plan.engine == Engine::Sorted => {
                Route::SortedPermutations.taken();
                let sums: Box<dyn CrossSums> = Box::new(SortedSums::new(grams, observed.unbiased)?);
                (sums, x.exponent() + y.exponent())
            }
            None if plan.engine == Engine::Lattice => {
                let sums: Box<dyn CrossSums> =
                    Box::new(LatticeSums::new(grams, plan.lattices(), observed));
                (sums, x.exponent() + y.exponent())
            }
            None => {
                let sums = match of_all_shifts(grams, observed, scheme, options)? {
                    Some(sums) => sums,
                    None => of_factors(grams, observed, scheme, partial)?,
                };
                (sums, x.exponent() + y.exponent())
            }
        };
        let power = exponent - observed.exponent;
        Ok(Self { sums: Some(sums), power, tie_tolerance, is_only_ranked: false })
    }

    /// Says whether all draws come in one call, and are then compared with draw 0 as they are.
    /// Those that are far from it may then be rounded.
    pub fn only_ranked(self, is_only_ranked: bool) -> Self {
        Self { is_only_ranked, ..self }
    }
}

impl PermutedStatistic for PermutedHsic<'_> {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, values: &mut [f64]) -> Result<()> {
        match &self.sums {
            Some(sums) if self.is_only_ranked => sums.fill_for_ranking(resampler, values)?,
            Some(sums) => sums.fill(resampler, first, values)?,
            None => values.fill(0.0),
        }
        values.iter_mut().for_each(|value| *value = times_power_of_two(*value, self.power));
        Ok(())
    }

    fn tie_tolerance(&self) -> f64 {
        self.tie_tolerance
    }
}

/// The sums of a dense or one-sided engine, and the exponent of their unit.
fn of_tiles<'s>(
    [k, l]: [Centred<'s>; 2],
    engine: Engine,
    observed: &Observed,
) -> Result<(Box<dyn CrossSums + 's>, i32)> {
    if let Engine::OneSided { factored, batch } = engine {
        Route::OneSidedPermutations.taken();
        let (whole, factor) = if factored == 0 { (l, k) } else { (k, l) };
        let exponent = whole.exponent() + factor.gram().exponent();
        if let Some(Factor::Classes(classes)) = factor.gram().factor()
            && Route::SubsetSums.take_if(true)
        {
            let indicators = Indicators::new(classes, factored == 0, whole.unbiased);
            return Ok((Box::new(SubsetSums { whole, indicators, batch }), exponent));
        }
        let sums = OneSided { whole, factor: factor.factor_rows()?, inverse: factored == 0, batch };
        return Ok((Box::new(sums), exponent));
    }
    Route::DensePermutations.taken();
    Ok((Box::new(Dense::new([k, l], observed)), observed.exponent))
}

/// [`of_factors`] for all shifts at once, if the draws are shifts and that costs less.
fn of_all_shifts<'s>(
    grams: &[Gram<'_>; 2],
    observed: &Observed,
    scheme: &dyn Scheme,
    options: &TestOptions<'_>,
) -> Result<Option<Box<dyn CrossSums + 's>>> {
    let factors = grams.each_ref().map(|gram| gram.factor().expect("the plan factored both"));
    let (n, shapes @ [x, y]) = (scheme.n(), factors.map(FactorShape::from));
    let one_by_one = options.draws().min(n) as f64 * factored_draw_cycles(n, shapes);
    let applies = matches!(scheme.moves(), Moves::Shifts)
        && all_shifts_cycles(n, shapes) < one_by_one
        && 16.0 * n as f64 * (x.rank + y.rank) as f64 <= options.max_memory;
    if !Route::AllShifts.take_if(applies) {
        return Ok(None);
    }
    let pair = FactorPair::new(factors, usize::from(y.rank > x.rank), observed, n);
    Ok(Some(Box::new(AllShifts::of_factors(pair)?)))
}

/// The sums of the factored engine, in the product of the two matrices' units.
fn of_factors<'s>(
    grams: &'s [Gram<'s>; 2],
    observed: &Observed,
    scheme: &dyn Scheme,
    partial: bool,
) -> Result<Box<dyn CrossSums + 's>> {
    let factors = grams.each_ref().map(|gram| gram.factor().expect("the plan factored both"));
    let n = grams[0].n();
    // The diagonals, and the members of up to n classes.
    ensure_fits::<f64>(n, 8)?;
    if Route::RareRowPermutations.is_allowed()
        && let Some(rare) = RareRows::new(grams, factors, observed, (scheme, partial))?
    {
        Route::RareRowPermutations.taken();
        return Ok(Box::new(rare));
    }
    if let [Factor::Classes(x), Factor::Classes(y)] = factors
        && Route::ContingencyPermutations.take_if(true)
    {
        let diagonal = FactorPair::new(factors, 0, observed, n).diagonal;
        return Ok(Box::new(Contingency::new(x, y, &diagonal)?));
    }
    // Classes stay in place; of two sets of features, the wider.
    let [x, y] = factors.map(FactorShape::from);
    let fixed = usize::from((y.classes, y.rank) > (x.classes, x.rank));
    let pair = FactorPair::new(factors, fixed, observed, n);
    if let Factor::Classes(classes) = pair.fixed
        && Route::ClassSumPermutations.take_if(true)
    {
        return Ok(Box::new(ClassSums::new(classes, pair)?));
    }
    Route::FeaturePermutations.taken();
    Ok(Box::new(FeatureSums::new(pair, observed.scale())?))
}
