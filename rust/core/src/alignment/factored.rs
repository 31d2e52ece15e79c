//! The factored route. For HKH = AAᵀ and HLH = BBᵀ, ⟨HKH, HLH⟩ = ‖AᵀB‖², which is linear in n.

use super::Request;
use super::classes::{class_diagonal, class_margin};
use super::factor_products::FactorProducts;
use super::pairs::Pairs;
use super::reading::MAX_CANCELLATION;
use super::sums::{Centring, ManySums, Side};
use crate::error::Result;
use crate::exec::checkpoint;
use crate::gram::{Factor, Gram};
use crate::lowrank::{Reduced, exact_factors};
use crate::memory::ensure_fits;
use crate::scalar::Precision;
use crate::simd::dot;

/// Removing the diagonal may cancel this factor of a norm before `f64` is needed.
const MAX_SINGLE_CANCELLATION: f64 = 10.0;
/// The rows up to which the products with all other operands take under a millisecond.
const SHORT_PRODUCT: usize = 1000;
/// Counts are exact, so all that cancellation can leave of the norm of classes is this share.
pub(super) const CLASS_NOISE: f64 = 1e-12;

/// The sums from the operands' own factors, or from exact ones that are quickly found. `None` unless
/// those give them accurately within `cycles`.
pub(super) fn sums_within<'g>(
    grams: &[&'g Gram<'_>],
    pairs: Pairs,
    request: Request,
    cycles: f64,
) -> Result<Option<ManySums<'g>>> {
    let Some(reduced) = exact_factors(grams, cycles)? else {
        return sums(grams, pairs, request, cycles);
    };
    let factors = reduced.iter().map(Reduced::gram).collect::<Result<Vec<_>>>()?;
    let found = sums(&factors.iter().collect::<Vec<_>>(), pairs, request, cycles)?;
    Ok(found.map(|ManySums { cross, sides }| {
        let sides = sides.into_iter().zip(grams).map(|(side, gram)| side.named(gram.name));
        ManySums { cross, sides: sides.collect() }
    }))
}

/// Likewise, from their own factors alone.
pub(super) fn sums<'g>(
    grams: &[&'g Gram<'_>],
    pairs: Pairs,
    request: Request,
    cycles: f64,
) -> Result<Option<ManySums<'g>>> {
    let Some(factors) = grams.iter().map(|gram| gram.factor()).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let (n, count) = (grams[0].n(), grams.len());
    let is_skipped = |i: usize| !request.norms && matches!(factors[i], Factor::Features(_));
    let wanted = |i, j| pairs.include(i, j) && !(i == j && is_skipped(i));
    let products = FactorProducts { factors: &factors, wanted: &wanted };
    if products.cycles(n) >= cycles {
        return Ok(None);
    }
    let attempts =
        [(Precision::Single, MAX_SINGLE_CANCELLATION), (Precision::Double, MAX_CANCELLATION)];
    for (precision, max_cancellation) in attempts {
        if precision < native_precision(grams) {
            continue;
        }
        let (mut cross, mut sides) = (products.compute(n, precision)?, Vec::with_capacity(count));
        for (i, gram) in grams.iter().enumerate() {
            // Any norm but zero will do where it is not asked for.
            sides.push(side(
                gram,
                if is_skipped(i) { 1.0 } else { cross[i * count + i] },
                request,
            )?);
        }
        let keeps_digits = |side: &Side<'_>| {
            // Where the noise is known, a norm is either above it or zero.
            let exact = request.centring != Centring::Unbiased || side.noise > 0.0;
            exact
                || side.energy(Centring::Biased)
                    <= max_cancellation * side.norm(n, request.centring)
        };
        if cross.iter().all(|product| product.is_finite()) && sides.iter().all(keeps_digits) {
            for (i, j) in pairs.among(count).filter(|_| request.centring == Centring::Unbiased) {
                // Reading the clock would cost more than a short product.
                if i == j || n > SHORT_PRODUCT {
                    checkpoint()?;
                }
                cross[i * count + j] -= dot(&sides[i].diagonal, &sides[j].diagonal);
            }
            return Ok(Some(ManySums { cross, sides }));
        }
    }
    // A few rows dominate so much that only the tiled route is accurate.
    Ok(None)
}

pub(super) fn native_precision(grams: &[&Gram<'_>]) -> Precision {
    grams.iter().filter_map(|gram| gram.rounding()).max().unwrap_or(Precision::Double)
}

/// The sums of K′ = HKH, given its squared norm; its rows add up to 0. Only the unbiased formula
/// needs its diagonal apart, so otherwise that stays within `square`.
pub(super) fn side<'g>(gram: &'g Gram<'_>, square: f64, request: Request) -> Result<Side<'g>> {
    let factor = gram.factor().expect("this route takes operands with factors");
    let mut side = Side { name: gram.name, square, exponent: gram.exponent(), ..Side::default() };
    if request.centring == Centring::Unbiased || request.margins {
        ensure_fits::<f64>(gram.n(), 6)?;
    }
    if request.centring == Centring::Unbiased {
        side.diagonal = match factor {
            Factor::Features(features) => {
                // U-centring leaves nothing of these, whatever rounding suggests.
                if features.all_rows_but_one_are_equal() {
                    side.noise = square / 2.0;
                }
                features.squared_norms()?
            }
            Factor::Classes(classes) => {
                side.noise = CLASS_NOISE * square;
                class_diagonal(classes)
            }
        };
        side.rows = side.diagonal.iter().map(|entry| -entry).collect();
        side.cols = side.rows.clone();
        side.square -= dot(&side.diagonal, &side.diagonal);
    }
    if request.margins {
        side.row_margin = match factor {
            Factor::Features(features) => gram.margin(features)?,
            Factor::Classes(classes) => class_margin(classes),
        };
        side.col_margin = side.row_margin.clone();
    }
    Ok(side)
}
