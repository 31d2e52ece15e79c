//! The factored route. For HKH = AAᵀ and HLH = BBᵀ, ⟨HKH, HLH⟩ = ‖AᵀB‖², which is linear in n.

use super::classes::{CLASS_NOISE, class_diagonal, class_margin};
use super::factor_products::FactorProducts;
use super::outliers::{self, Split, seems_to_have_outlier};
use super::pairs::Pairs;
use super::sparse_products::SparseProducts;
use super::sums::{Centring, MAX_CANCELLATION, OperandSums, Request, Sums};
use crate::error::Result;
use crate::exec::Job;
use crate::gram::{Factor, Gram};
use crate::lowrank::with_exact_factors;
use crate::memory::ensure_fits;
use crate::moments::dot_products;
use crate::route::Route;
use crate::scalar::Precision;
use crate::simd::dot;

/// Removing the diagonal may cancel this factor of a norm before `f64` is needed.
const MAX_SINGLE_CANCELLATION: f64 = 10.0;
/// Up to this many features, a norm costs about one read of them.
const NARROW: usize = 16;

/// The sums from the operands' own factors, or from exact ones that are quickly found. `None` unless
/// those give them accurately within `cycles`.
pub(super) fn sums_within(
    grams: &[&Gram<'_>],
    pairs: Pairs,
    request: Request,
    cycles: f64,
) -> Result<Option<Sums>> {
    with_exact_factors(
        grams,
        |_| true,
        cycles,
        |grams| Ok(sums_despite_outliers(grams, pairs, request, cycles)?.map(|(sums, _)| sums)),
    )
}

/// [`sums`], or where outliers would take the digits of unbiased ones, those with the outliers set
/// apart. Then it also returns the features that were split so.
pub(super) fn sums_despite_outliers<'g>(
    grams: &[&Gram<'g>],
    pairs: Pairs,
    request: Request,
    cycles: f64,
) -> Result<Option<(Sums, Vec<Split<'g>>)>> {
    let Some(factors) = grams.iter().map(|gram| gram.factor()).collect::<Option<Vec<_>>>() else {
        // Wide sparse rows are not multiplied as dense ones, which a split would do.
        return Ok(sums(grams, pairs, request, cycles)?.map(|sums| (sums, Vec::new())));
    };
    let all = FactorProducts { factors: &factors, wanted: &|i, j| pairs.include(i, j) };
    let may_split = request.centring == Centring::Unbiased && all.cycles(grams[0].n()) < cycles;
    let split = || outliers::sums(grams, pairs, spared_norm(&factors, request));
    let splits_first = may_split && seem_to_have_outliers(grams).contains(&true);
    if splits_first && let Some(found) = split()? {
        return Ok(Some(found));
    }
    match sums(grams, pairs, request, cycles)? {
        None if may_split && !splits_first && Route::Factors.is_allowed() => split(),
        found => Ok(found.map(|sums| (sums, Vec::new()))),
    }
}

/// The sums from the operands' own factors. `None` unless all have one, and those give the sums
/// accurately within `cycles`.
pub(super) fn sums(
    grams: &[&Gram<'_>],
    pairs: Pairs,
    request: Request,
    cycles: f64,
) -> Result<Option<Sums>> {
    let Some(factors) =
        grams.iter().map(|gram| gram.factor_of_any_width()).collect::<Option<Vec<_>>>()
    else {
        return Ok(None);
    };
    let (n, count, unbiased) = (grams[0].n(), grams.len(), request.centring == Centring::Unbiased);
    let judges_product = spared_norm(&factors, request).is_some();
    let skips_norm = |i: usize| match factors[i] {
        Factor::Features(rows) if judges_product => {
            rows.cols() > NARROW && !rows.all_rows_but_one_are_equal()
        }
        Factor::Features(_) => !request.norms && !unbiased,
        Factor::Classes(_) => false,
    };
    let wanted = |i, j| pairs.include(i, j) && !(i == j && skips_norm(i));
    let products = FactorProducts { factors: &factors, wanted: &wanted };
    let sparse = SparseProducts::within(&factors, &wanted, n, cycles.min(products.cycles(n)));
    if sparse.is_none() && !Route::Factors.take_if(products.cycles(n) < cycles) {
        return Ok(None);
    }
    for (precision, max_cancellation) in
        attempts(grams).filter(|&(precision, _)| !judges_product || precision == Precision::Double)
    {
        let mut cross = match &sparse {
            Some(sparse) => sparse.compute()?,
            None => products.compute(n, precision)?,
        };
        let norm = |i: usize| (!skips_norm(i)).then_some(cross[i * count + i]);
        // A wide factor keeps all threads busy by itself.
        let narrow = factors.iter().filter(|factor| unbiased && factor.width() <= NARROW).count();
        let operands = Job { tasks: count, cycles: 4.0 * (n * narrow) as f64 }
            .collect(|(), i| own_sums(grams[i], factors[i], norm(i), request))?;
        // Where the noise is known, a norm is either above it or zero.
        let keeps_digits = |own: &OperandSums| {
            (!unbiased || own.noise > 0.0)
                || own.sum_squares(Centring::Biased)
                    <= max_cancellation * own.norm(request.centring)
        };
        if cross.iter().all(|product| product.is_finite()) && operands.iter().all(keeps_digits) {
            // The row sums of a centred matrix are minus its diagonal.
            let lines =
                dot_products(&Vec::from_iter(operands.iter().map(|own| &own.diagonal[..])))?;
            for (i, j) in pairs.among(count).filter(|(i, j)| i != j) {
                cross[i * count + j] -= lines[i * count + j];
            }
            let product = || operands[0].inner(&operands[1], cross[1], request.centring).abs();
            if judges_product && lines[1] > max_cancellation * product() {
                return sums(grams, pairs, Request { norms: true, ..request }, cycles);
            }
            return Ok(Some(Sums { cross, operands, lines }));
        }
    }
    Ok(None)
}

/// For each operand, whether the first of the [`attempts`] seems bound to lose digits to an outlier.
pub(crate) fn seem_to_have_outliers(grams: &[&Gram<'_>]) -> Vec<bool> {
    let (_, max_cancellation) = attempts(grams).next().expect("f64 is always tried");
    grams.iter().map(|gram| seems_to_have_outlier(gram, max_cancellation)).collect()
}

/// Of two factors, the only wide one, if its norm is not asked for. The unbiased formula needs that only to
/// tell whether it kept its digits. It would be most of the work, and the product itself usually tells.
fn spared_norm(factors: &[Factor<'_>], request: Request) -> Option<usize> {
    let is_wide = |of: &Factor<'_>| matches!(of, Factor::Features(rows) if rows.cols() > NARROW);
    let is_lopsided = matches!(factors, [a, b] if is_wide(a) != is_wide(b));
    let applies = is_lopsided && request.centring == Centring::Unbiased && !request.norms;
    factors.iter().position(is_wide).filter(|_| Route::SkippedNorm.take_if(applies))
}

/// The precisions to try, each with the factor of a norm that U-centring may cancel in it.
pub(super) fn attempts(grams: &[&Gram<'_>]) -> impl Iterator<Item = (Precision, f64)> + use<> {
    let own = grams.iter().filter_map(|gram| Some(gram.pairwise()?.precision())).max();
    [(Precision::Single, MAX_SINGLE_CANCELLATION), (Precision::Double, MAX_CANCELLATION)]
        .into_iter()
        .filter(move |&(precision, _)| precision >= own.unwrap_or(Precision::Double))
}

/// The sums of K′ = HKH, whose rows add up to 0, given its squared `norm`. If that was skipped, one stands
/// in that passes every check, since 0 would mark the operand as constant.
fn own_sums(
    gram: &Gram<'_>,
    factor: Factor<'_>,
    norm: Option<f64>,
    request: Request,
) -> Result<OperandSums> {
    let mut sums = OperandSums::centred(gram.n(), norm.unwrap_or(1.0), Vec::new());
    if request.centring == Centring::Unbiased || request.margins {
        ensure_fits::<f64>(gram.n(), 6)?;
    }
    if request.centring == Centring::Unbiased {
        let (diagonal, noise) = match factor {
            Factor::Classes(classes) => (class_diagonal(classes), CLASS_NOISE),
            // U-centring leaves nothing of these, whatever rounding suggests.
            Factor::Features(rows) if rows.all_rows_but_one_are_equal() => {
                (rows.squared_norms()?, 0.5)
            }
            Factor::Features(rows) => (rows.squared_norms()?, 0.0),
        };
        let norm = norm.unwrap_or_else(|| 4.0 * dot(&diagonal, &diagonal));
        sums =
            OperandSums { noise: noise * norm, ..OperandSums::centred(gram.n(), norm, diagonal) };
    }
    if request.margins {
        sums.row_margin = match factor {
            Factor::Features(_) => gram.margin()?,
            Factor::Classes(classes) => class_margin(classes),
        };
        sums.col_margin = sums.row_margin.clone();
    }
    Ok(OperandSums { exponent: gram.exponent(), ..sums })
}
