//! The lattice route: the RBF kernel of one column, against another or against a factor.

use super::factored;
use super::null_sums::NullSums;
use super::pairs::Pairs;
use super::sums::{Centring, MAX_CANCELLATION, OperandSums, Request, Sums};
use crate::error::Result;
use crate::exec::Job;
use crate::gram::{Factor, Gram};
use crate::lattice::{Lattice, Partner};
use crate::lowrank::with_exact_factors;
use crate::route::Route;
use crate::simd::dot;

/// The lattice of `gram`; `None` if it has none, or if centring would cancel its digits.
pub(crate) fn accurate_lattice<'g>(gram: &Gram<'g>) -> Result<Option<Lattice<'g>>> {
    Ok(Lattice::new(gram)?.filter(|lattice| lattice.squares <= MAX_CANCELLATION * lattice.norm))
}

/// The sums, where an operand that has no lattice has a factor, or an exact one that is quickly found.
/// `None` unless those give them accurately within `cycles`.
pub(super) fn sums_within(
    grams: [&Gram<'_>; 2],
    request: Request,
    cycles: f64,
) -> Result<Option<Sums>> {
    let (n, suits) = (grams[0].n(), grams.map(Lattice::suits));
    let features = grams.iter().find_map(|gram| match gram.factor()? {
        Factor::Features(features) => Some(features.cols()),
        Factor::Classes(_) => Some(0),
    });
    let cost = 2.0 * Lattice::cycles(n) + Lattice::cross_cycles(n, features);
    if suits == [false; 2] || cost > cycles {
        return Ok(None);
    }
    let needs_factor = |gram: &Gram<'_>| !Lattice::suits(gram);
    with_exact_factors(&grams, needs_factor, cycles, |grams| {
        if grams.iter().any(|gram| needs_factor(gram) && gram.factor().is_none()) {
            return Ok(None);
        }
        let lattices =
            Job { tasks: 2, cycles: cost }.collect(|(), side| accurate_lattice(grams[side]))?;
        sums([grams[0], grams[1]], [lattices[0].as_ref(), lattices[1].as_ref()], request)
    })
}

/// The sums from the `lattices` of `grams`, and the factor of one that has none. `None` if it lacks
/// that too, or if they would lose digits.
pub(super) fn sums(
    grams: [&Gram<'_>; 2],
    lattices: [Option<&Lattice<'_>>; 2],
    request: Request,
) -> Result<Option<Sums>> {
    let Some((own, other)) = partners(grams, lattices) else { return Ok(None) };
    let mut operands = Vec::new();
    for (gram, lattice) in grams.into_iter().zip(lattices) {
        let found = match lattice {
            Some(lattice) => own_sums(gram.n(), lattice, request)?,
            None => factored::sums(&[gram], Pairs::All, request, f64::INFINITY)?
                .and_then(|mut sums| sums.operands.pop()),
        };
        let Some(found) = found else { return Ok(None) };
        operands.push(found);
    }
    let cross = own.cross(other, |row| row)? - dot(&operands[0].diagonal, &operands[1].diagonal);
    Route::Lattice.taken();
    Ok(Some(Sums::new(vec![0.0, cross, 0.0, 0.0], operands)))
}

/// The first of the `lattices`, and the other operand as its partner.
pub(crate) fn partners<'s>(
    grams: [&'s Gram<'s>; 2],
    lattices: [Option<&'s Lattice<'s>>; 2],
) -> Option<(&'s Lattice<'s>, Partner<'s>)> {
    match lattices {
        [Some(k), Some(l)] => Some((k, Partner::Lattice(l))),
        [Some(k), None] => Some((k, Partner::Factor(grams[1].factor()?))),
        [None, l] => Some((l?, Partner::Factor(grams[0].factor()?))),
    }
}

impl NullSums {
    /// Those of a lattice of `n` rows; `None` if U-centring would cancel their digits.
    pub(crate) fn of_lattice(n: usize, lattice: &Lattice<'_>) -> Result<Option<Self>> {
        Ok(own_sums(n, lattice, Request::new(Centring::Unbiased))?.map(Self::new))
    }
}

fn own_sums(n: usize, lattice: &Lattice<'_>, request: Request) -> Result<Option<OperandSums>> {
    let mut diagonal = Vec::new();
    if request.centring == Centring::Unbiased {
        diagonal = lattice.margin()?;
        diagonal.iter_mut().for_each(|entry| *entry = 1.0 - 2.0 * *entry);
    }
    let mut own = OperandSums::centred(n, lattice.norm, diagonal);
    if request.margins {
        own.row_margin = lattice.margin()?;
        own.col_margin = own.row_margin.clone();
    }
    Ok((lattice.squares <= MAX_CANCELLATION * own.norm(request.centring)).then_some(own))
}
