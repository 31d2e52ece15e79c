//! The spectrum of a matrix that has no narrow factor, from a sample of its rows.
//!
//! The sample gives directions: its own leading eigenvectors, and its rows that have the largest
//! entries. Nyström's method then measures those on all rows, so that an eigenvalue which belongs to a
//! few similar rows does not depend on how many of them the sample happened to catch.

use std::ops::Range;

use faer::{Mat, MatRef};
use rand::RngExt;

use super::eigenvalues::Eigenvalues;
use super::saddlepoint::Term;
use super::sample::{Effort, EntryMoments, SAMPLE_ROWS, Sample, peak};
use crate::alignment::NullSums;
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::spread_rows;
use crate::gram::{Gram, TileSpace};
use crate::lattice::Lattice;
use crate::linalg::{symmetric_eigen, symmetric_eigenvalues};
use crate::matrix::nth_block;
use crate::memory::ensure_fits;
use crate::random::stream;
use crate::route::Route;
use crate::scalar::times_power_of_two;
use crate::simd::dot;
use crate::sorted::SortedKernel;

/// The directions from eigenvectors and from single rows, and the random ones that estimate the rest.
const EIGENVECTORS: usize = 23;
const SINGLE_ROWS: usize = 8;
const PROBES: usize = 8;
/// Multiplications by the sample's matrix that turn random vectors toward its leading ones.
const ITERATIONS: usize = 3;
/// A smaller eigenvalue, as a share of the norm, moves the tail at 1e-4 by less than half.
const HARMLESS: f64 = 0.17;
/// A sample that is expected to hold this many rows of a cluster holds at least two, 97 times in 100.
const CAUGHT_ROWS: f64 = 5.4;
/// The largest sample. Its matrix takes 32 MiB.
const MAX_ROWS: usize = 2048;
/// A negative eigenvalue beyond this share of the norm matters to the tail.
const INDEFINITE: f64 = 0.05;
/// The rows that meet the sample in one task.
const TASK_ROWS: usize = 128;

/// The eigenvalues of the U-centred matrix, and the moments of its entries. `None` if it is clearly indefinite.
pub(super) fn of(gram: &Gram<'_>, whole: &NullSums) -> Result<Option<(Eigenvalues, EntryMoments)>> {
    // An eigenvalue λ takes a share of λ/peak of the rows at least.
    let (n, reach) = (whole.n, CAUGHT_ROWS * peak(whole));
    let rows = spread_rows(((reach / HARMLESS) as usize).clamp(SAMPLE_ROWS, MAX_ROWS), n);
    let size = rows.len();
    ensure_fits::<f64>(size, 3 * size)?;
    let (mut entries, mut diagonal) = (Vec::with_capacity(size * size), Vec::new());
    let sample = Sample::of(gram, whole, &rows, |row, own| {
        entries.extend_from_slice(row);
        diagonal.push(own);
    })?;

    let (mut leading, mut rest_cubes) = (Vec::new(), 0.0);
    if !entries.is_empty() {
        let hollow = MatRef::from_column_major_slice(&entries, size, size);
        let directions = directions(hollow, &entries)?;
        let cubes = cubes(hollow, &directions)?;
        // From here on, in units of the norm of the whole matrix.
        let unit =
            sample.spread * ((size * (size - 3)) as f64 / (n as f64 * (n - 3) as f64)).sqrt();
        let mut images = hollow * &directions.basis;
        for col in 0..images.ncols() {
            for row in 0..size {
                images[(row, col)] += diagonal[row] * directions.basis[(row, col)];
                images[(row, col)] *= unit;
            }
        }
        let core = directions.basis.transpose() * &images;
        let products = images.transpose() * &images
            + products_of_others(gram, whole, &rows, directions.basis.as_ref())?;
        let Some(values) = nystrom_eigenvalues(&core, &products, INDEFINITE * unit)? else {
            return Ok(None);
        };
        // The method falls short by up to the diagonal of each row that the sample stands for, and
        // U-centring takes that of one row away.
        let own = whole.trace / (n - 1) as f64 / whole.unbiased_norm.sqrt();
        let shift = own * (n as f64 / size as f64 - 2.0);
        leading.extend(values.into_iter().map(|value| value + shift).filter(|&value| value > 0.0));
        let [found, others] = cubes.map(|sum| sum * sample.spread.min(1.0).powi(3));
        rest_cubes = others.max(found + others - leading.iter().map(|v| v.powi(3)).sum::<f64>());
    }
    let mut rest_squares = 1.0 - dot(&leading, &leading);
    // Where the sample could not be large enough, the largest eigenvalue that it may have missed.
    let missed = (reach / size as f64).min(rest_squares.max(0.0).sqrt());
    if size < n && missed > HARMLESS * (1.0 + 1.0 / SAMPLE_ROWS as f64) {
        leading.push(missed);
        rest_squares -= missed * missed;
    }
    leading.sort_by(|a, b| b.total_cmp(a));
    let leading = leading.into_iter().map(|weight| Term { weight, degrees: 1.0 }).collect();
    Ok(Some((
        Eigenvalues { leading, rest_squares, rest_cubes },
        sample.moments(whole, Effort::Full),
    )))
}

struct Directions {
    /// Orthonormal columns that each add up to 0.
    basis: Mat<f64>,
    /// Random columns with entries of variance 1, less their parts in the basis.
    probes: Mat<f64>,
}

/// `hollow` is the sample's matrix with a zero diagonal, and `entries` are its values.
fn directions(hollow: MatRef<'_, f64>, entries: &[f64]) -> Result<Directions> {
    let (size, mut stream) = (hollow.nrows(), stream(0, 0));
    let mut signs =
        |cols| Mat::from_fn(size, cols, |_, _| if stream.random() { 1.0 } else { -1.0 });
    let (mut leading, probes) = (signs(EIGENVECTORS), signs(PROBES));
    for _ in 0..ITERATIONS {
        checkpoint()?;
        leading = hollow * leading;
    }
    let squares: Vec<f64> = entries.chunks_exact(size).map(|row| dot(row, row)).collect();
    let mut rows: Vec<usize> = (0..size).collect();
    rows.sort_by(|&a, &b| squares[b].total_cmp(&squares[a]));
    // The constant comes first, so that the others are orthogonal to it.
    let width = (EIGENVECTORS + SINGLE_ROWS).min(size - 1);
    let spanning = Mat::from_fn(size, width + 1, |row, col| match col {
        0 => 1.0,
        1..=EIGENVECTORS => leading[(row, col - 1)],
        _ => f64::from(row == rows[col - EIGENVECTORS - 1]),
    });
    let basis = spanning.qr().compute_thin_Q().subcols(1, width).to_owned();
    Ok(Directions { probes: &probes - &basis * (basis.transpose() * &probes), basis })
}

/// The trace of the cube of `hollow` within the basis, and Hutchinson's estimate of the rest.
fn cubes(hollow: MatRef<'_, f64>, Directions { basis, probes }: &Directions) -> Result<[f64; 2]> {
    let trace = |vectors: &Mat<f64>| {
        let images = hollow * vectors;
        checkpoint()
            .map(|()| (images.transpose() * (hollow * &images)).diagonal().column_vector().sum())
    };
    Ok([trace(basis)?, trace(probes)? / PROBES as f64])
}

/// FᵀF, where F has a centred row for each row outside the sample: its entries with the sample's
/// `rows`, times the `basis`, over the norm of the whole matrix.
fn products_of_others(
    gram: &Gram<'_>,
    whole: &NullSums,
    rows: &[usize],
    basis: MatRef<'_, f64>,
) -> Result<Mat<f64>> {
    let width = basis.ncols();
    let scale =
        times_power_of_two(whole.unbiased_norm.sqrt().recip(), gram.exponent() - whole.exponent);
    let basis = basis * faer::Scale(scale);
    // Entries that the statistic had to rescale are too small for the moments of a sorted kernel.
    let sorts =
        SortedKernel::suits(gram) && whole.exponent == gram.exponent() && rows.len() < whole.n;
    let sorted = if Route::SortedSketch.take_if(sorts) { SortedKernel::new(gram)? } else { None };
    let sums = match sorted {
        Some(kernel) => kernel.moments_of_products(rows, basis.as_ref())?,
        None => moments_of_others(gram, rows, basis.as_ref())?,
    };
    let count = (whole.n - rows.len()).max(1) as f64;
    Ok(Mat::from_fn(width, width, |a, b| {
        sums[(a, b)] - sums[(a, width)] * sums[(b, width)] / count
    }))
}

/// The products of the columns of F, each less some constant, and of a last column of ones.
fn moments_of_others(gram: &Gram<'_>, rows: &[usize], basis: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let (n, width, (standardised, power)) = (gram.n(), basis.ncols(), gram.clone().standardised());
    let mut sums = Mat::zeros(width + 1, width + 1);
    let is_sampled = |row: usize| rows.binary_search(&row).is_ok();
    let Some(first) = (0..n).find(|&row| !is_sampled(row)) else { return Ok(sums) };
    let basis = basis * faer::Scale(times_power_of_two(1.0, power - gram.exponent()));
    let is_faster = Lattice::suits(gram) && n > 2 * rows.len();
    let lattice = if Route::LatticeSketch.take_if(is_faster) { Lattice::new(gram)? } else { None };
    let by_lattice =
        lattice.as_ref().map(|own| own.excerpt_times(rows, basis.as_ref())).transpose()?;
    let excerpt = standardised.excerpt(rows, None)?;
    let features = |space: &mut TileSpace, cols: Range<usize>| -> Result<Mat<f64>> {
        if let Some(features) = &by_lattice {
            return Ok(features(cols));
        }
        let tile = excerpt.tile(space, cols)?;
        let values = tile.doubles().expect("tests compute in f64");
        let stride = tile.row_stride;
        Ok(MatRef::from_column_major_slice_with_stride(values, tile.cols, tile.rows, stride)
            * &basis)
    };
    // Sums are about the first row, since the mean may be far larger than the rest.
    let first = features(&mut TileSpace::default(), first..first + 1)?;
    let cycles = (n * rows.len()) as f64 * (excerpt.cycles_per_entry() + 4.0);
    Job { tasks: n.div_ceil(TASK_ROWS), cycles }.fold(
        |space, task| {
            let block = nth_block(task, TASK_ROWS, n);
            let found = features(space, block.clone())?;
            let entry =
                |row, col| if col < width { found[(row, col)] - first[(0, col)] } else { 1.0 };
            let mut with_ones = Mat::from_fn(block.len(), width + 1, entry);
            for row in block.clone().filter(|&row| is_sampled(row)) {
                with_ones.row_mut(row - block.start).fill(0.0);
            }
            Ok(with_ones.transpose() * &with_ones)
        },
        |_, part| sums += part,
    )?;
    Ok(sums)
}

/// The eigenvalues of core⁺·products. `None` if `core` has an eigenvalue below minus `tolerance`.
fn nystrom_eigenvalues(
    core: &Mat<f64>,
    products: &Mat<f64>,
    tolerance: f64,
) -> Result<Option<Vec<f64>>> {
    let size = core.nrows();
    let flat = |matrix: &Mat<f64>| -> Vec<f64> {
        (0..size * size).map(|at| matrix[(at / size, at % size)]).collect()
    };
    let (values, vectors) = symmetric_eigen(&flat(core), size)?;
    if values[0] < -tolerance {
        return Ok(None);
    }
    // Directions that rounding or slight indefiniteness could account for are left out.
    let floor = (1e-9 * values[size - 1]).max(-4.0 * values[0]);
    let whitening = Mat::from_fn(size, size, |row, col| match values[col] > floor {
        true => vectors[col * size + row] / values[col].sqrt(),
        false => 0.0,
    });
    let found =
        symmetric_eigenvalues(&flat(&(whitening.transpose() * products * &whitening)), size)?;
    Ok(Some(found.into_iter().filter(|&value| value > 1e-6).collect()))
}
