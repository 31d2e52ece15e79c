//! The sorted route: Distance and Laplacian kernels of one column, against each other or against
//! factors, in time n log n.

use super::classes::class_diagonal;
use super::factored;
use super::pairs::Pairs;
use super::settle::SAFE_SQUARES;
use super::sums::{Centring, MAX_CANCELLATION, OperandSums, Request, Sums};
use crate::error::Result;
use crate::exec::Job;
use crate::features::RowSource;
use crate::gram::{Factor, Gram};
use crate::lowrank::with_exact_factors;
use crate::memory::{ensure_fits, try_zeros};
use crate::route::Route;
use crate::simd::dot;
use crate::sorted::{AnchoredClasses, OwnSums, SortedKernel, Tree, column_blocks};

/// Whether some operands can be sorted, and that may cost less than `cycles`.
pub(super) fn applies(grams: &[&Gram<'_>], pairs: Pairs, cycles: f64) -> bool {
    if !(grams.iter().any(|gram| SortedKernel::suits(gram)) && Route::Sorted.is_allowed()) {
        return false;
    }
    let (n, is_sorted) = (grams[0].n(), |index: usize| SortedKernel::suits(grams[index]));
    let features = |index: usize| match grams[index].factor() {
        Some(Factor::Features(features)) => features.cols(),
        _ => 0,
    };
    let cost = |(i, j)| match (is_sorted(i), is_sorted(j)) {
        (false, false) => 0.0,
        _ if i == j => SortedKernel::cycles(n),
        (true, true) => SortedKernel::cross_cycles(n, None),
        _ => SortedKernel::cross_cycles(n, Some(features(i) + features(j))),
    };
    pairs.among(grams.len()).map(cost).sum::<f64>() < cycles
}

/// The sums, where each operand that cannot be sorted has a factor, or an exact one that is quickly
/// found. `None` unless those give them accurately within `cycles`.
pub(super) fn sums_within(
    grams: &[&Gram<'_>],
    pairs: Pairs,
    request: Request,
    cycles: f64,
) -> Result<Option<Sums>> {
    let is_unsorted = |gram: &Gram<'_>| !SortedKernel::suits(gram);
    with_exact_factors(grams, is_unsorted, cycles, |grams| sums(grams, pairs, [request; 2], cycles))
}

/// The sums, where each operand that cannot be sorted has a factor of its own. The requests are for
/// the sorted operands and for those. `None` as for [`sums_within`].
pub(super) fn sums(
    grams: &[&Gram<'_>],
    pairs: Pairs,
    [request, of_factors]: [Request; 2],
    cycles: f64,
) -> Result<Option<Sums>> {
    let (n, count, others) = (grams[0].n(), grams.len(), unsorted(grams));
    let operands = vec![OperandSums::default(); count];
    let mut sums = Sums::new(try_zeros(count, count)?, operands);
    if !others.is_empty() {
        let theirs: Vec<_> = others.iter().map(|&index| grams[index]).collect();
        let pairs = match pairs {
            Pairs::All => Pairs::All,
            Pairs::Across(split) => Pairs::Across(others.partition_point(|&index| index < split)),
        };
        let Some(found) = factored::sums(&theirs, pairs, of_factors, cycles)? else {
            return Ok(None);
        };
        for (i, j) in pairs.among(others.len()) {
            sums.cross[others[i] * count + others[j]] = found.cross[i * others.len() + j];
        }
        others.iter().zip(found.operands).for_each(|(&index, own)| sums.operands[index] = own);
    }

    let job = Job { tasks: count, cycles: (count - others.len()) as f64 * SortedKernel::cycles(n) };
    let mut kernels = Vec::with_capacity(count);
    for (index, found) in
        job.collect(|(), index| sorted(grams[index], request))?.into_iter().enumerate()
    {
        match found {
            Some((kernel, own)) => {
                sums.operands[index] = own;
                kernels.push(Some(kernel));
            }
            None if others.contains(&index) => kernels.push(None),
            None => return Ok(None),
        }
    }

    let is_open =
        |&(i, j): &(usize, usize)| i < j && (kernels[i].is_some() || kernels[j].is_some());
    let open: Vec<_> = pairs.among(count).filter(is_open).collect();
    let cycles = open.len() as f64 * SortedKernel::cross_cycles(n, None);
    let cross = |tree: &mut Tree, task: usize| {
        let (i, j) = open[task];
        let (own, other) = if kernels[i].is_some() { (i, j) } else { (j, i) };
        let kernel = kernels[own].as_ref().expect("one of the two is sorted");
        match (&kernels[other], grams[other].factor()) {
            (Some(other), _) => kernel.with_sorted(other, |row| row, tree),
            (None, factor) => {
                let factor = factor.expect("the factored route took it");
                with_factor(kernel, factor, [&sums.operands[own], &sums.operands[other]])
            }
        }
    };
    for (&(i, j), value) in open.iter().zip(Job { tasks: open.len(), cycles }.collect(cross)?) {
        sums.cross[i * count + j] = value;
    }
    Route::Sorted.taken();
    Ok(Some(sums))
}

fn unsorted(grams: &[&Gram<'_>]) -> Vec<usize> {
    (0..grams.len()).filter(|&index| !SortedKernel::suits(grams[index])).collect()
}

/// The sorted kernel of `gram` and its sums; `None` if there is none, or if those would lose digits.
pub(super) fn sorted(
    gram: &Gram<'_>,
    request: Request,
) -> Result<Option<(SortedKernel, OperandSums)>> {
    let Some(kernel) = SortedKernel::new(gram)? else { return Ok(None) };
    let OwnSums { rows, diagonal, squares, gross_squares } = kernel.own_sums()?;
    let mut own = OperandSums::symmetric(squares, rows, diagonal);
    own.exponent = gram.exponent();
    if request.margins {
        own.row_margin = kernel.margin(gram)?;
        own.col_margin = own.row_margin.clone();
    }
    let (centring, n) = (request.centring, own.n as f64);
    let norm = own.norm(centring);
    if gram.is_distance_kernel() && centring != Centring::None {
        // The refusal of the tiles, by the noise that they would have, since a test goes on to read some.
        let noise = (8.0 * f64::EPSILON).powi(2) * n * dot(&own.diagonal, &own.diagonal) / 2.0;
        gram.ensure_resolved(own.n, [norm, noise], 0)?;
    }
    let gross = own.sum_squares(centring) + (gross_squares - squares);
    let ignores_diagonal = centring == Centring::Unbiased;
    let entries = own.rows.iter().chain(own.diagonal.iter().filter(|_| !ignores_diagonal));
    let is_zero = gross == 0.0 && norm == 0.0 && entries.into_iter().all(|&entry| entry == 0.0);
    let keeps_digits = SAFE_SQUARES.contains(&norm) && gross <= MAX_CANCELLATION * norm;
    Ok((is_zero || keeps_digits).then_some((kernel, own)))
}

/// The cross sum of a sorted kernel with the centred matrix of a `factor`, given the sums of the two.
fn with_factor(
    kernel: &SortedKernel,
    factor: Factor<'_>,
    [own, other]: [&OperandSums; 2],
) -> Result<f64> {
    // Where the factored route did not set its diagonal apart, that belongs to the cross sum.
    let with_diagonal = other.diagonal.is_empty();
    ensure_fits::<f64>(own.n, 6)?;
    let (off_diagonal, diagonal) = match factor {
        Factor::Features(features) => {
            let diagonal = if with_diagonal { features.squared_norms()? } else { Vec::new() };
            (with_features(kernel, features)?, diagonal)
        }
        Factor::Classes(classes) => {
            let anchored = AnchoredClasses::new(classes);
            let [rows, diagonal] = anchored.rows_and_diagonal();
            let [means, _] =
                OperandSums::symmetric(0.0, rows, diagonal).centring_offsets(Centring::Biased);
            let uncentred = kernel.with_classes(&anchored, |row| row, &mut Vec::new())?;
            let diagonal = if with_diagonal { class_diagonal(classes) } else { Vec::new() };
            (uncentred - 2.0 * dot(&own.rows, &means), diagonal)
        }
    };
    Ok(off_diagonal + dot(&own.diagonal, &diagonal))
}

/// Each task copies a few columns, so the features are never copied whole.
fn with_features(kernel: &SortedKernel, features: &RowSource<'_>) -> Result<f64> {
    let (blocks, mut total) = (column_blocks(features.cols()), 0.0);
    let cycles = SortedKernel::cross_cycles(features.rows(), Some(features.cols()));
    Job { tasks: blocks.len(), cycles }.fold(
        |(), task| {
            kernel.with_features(&features.columns_to_rows(blocks[task].clone())?, |row| row)
        },
        |_, part| total += part,
    )?;
    Ok(total)
}
