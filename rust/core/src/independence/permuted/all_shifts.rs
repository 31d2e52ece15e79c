//! The cross sum under every circular shift at once, by Fourier transforms.
//!
//! For two factors it is ‖Fᵀ·G[π]‖², and the products of one pair of features at all shifts are their
//! cross-correlation. For whole matrices, a shift moves each wrapped diagonal along itself, so the sum
//! is that of the cross-correlations of the diagonals.

use std::ops::Range;

use num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

use super::cross_sums::{CrossSums, FactorPair};
use super::dense::read_band;
use crate::alignment::Centred;
use crate::error::Result;
use crate::exec::{Job, checkpoint, num_threads};
use crate::gram::TileSpace;
use crate::independence::cost::{all_shifts_cycles, is_smooth, shifted_diagonals_cycles};
use crate::matrix::{blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};
use crate::resample::Resampler;
use crate::simd::add_to;

/// The complex numbers for each row that the transforms of an awkward length hold: in their plans,
/// and on each thread.
const PLAN_VALUES: usize = 24;
const THREAD_VALUES: usize = 12;
/// The diagonals of one task, and the rows of them that are computed together.
const DIAGONALS: usize = 96;
const ROWS: usize = 32;

/// The cross sum of each shift.
pub(super) struct AllShifts(Vec<f64>);

impl AllShifts {
    /// The fixed factor of `pair` should be the wider, since the other's transforms are all kept.
    pub fn of_factors(pair: FactorPair<'_>) -> Result<Self> {
        let FactorPair { fixed, moving, inverse, diagonal, n } = pair;
        let cycles = all_shifts_cycles(n, [fixed.into(), moving.into()]);
        ensure_fits::<Complex64>(n, PLAN_VALUES + THREAD_VALUES * num_threads())?;
        let mut planner = FftPlanner::new();
        let (forward, backward) = (planner.plan_fft_forward(n), planner.plan_fft_inverse(n));
        let (forward, backward) = (&*forward, &*backward);

        // Two real features share each transform, as its real and its imaginary part.
        let moving = moving.to_rows()?;
        let mut spectra = try_zeros::<Complex64>(moving.width.div_ceil(2), n)?;
        Job::each_mut(spectra.chunks_mut(n), cycles, |scratch, at, spectrum| {
            for (row, value) in spectrum.iter_mut().enumerate() {
                let two = &moving.row(row)[2 * at..];
                *value = Complex64::new(two[0], two.get(1).copied().unwrap_or(0.0));
            }
            transform(forward, spectrum, scratch);
            Ok(())
        })?;
        drop(moving);

        let spectrum_of =
            |values: &mut dyn Iterator<Item = &f64>, out: &mut Vec<_>, scratch: &mut _| {
                out.clear();
                out.extend(values.map(|&value| Complex64::from(value / n as f64)));
                transform(forward, out, scratch);
            };
        let correlate =
            |own: &[Complex64], other: &[Complex64], out: &mut Vec<_>, scratch: &mut _| {
                out.clear();
                out.extend(own.iter().zip(other).map(|(own, other)| own.conj() * other));
                transform(backward, out, scratch);
            };
        let (fixed, mut sums) = (fixed.to_rows()?, try_zeros(n, 1)?);
        let feature = |[own, products, scratch]: &mut [Vec<Complex64>; 3], col: usize| {
            let mut part = try_zeros::<f64>(n, 1)?;
            spectrum_of(&mut fixed.values[col..].iter().step_by(fixed.width), own, scratch);
            for other in spectra.chunks_exact(n) {
                checkpoint()?;
                correlate(own, other, products, scratch);
                part.iter_mut().zip(&*products).for_each(|(sum, both)| *sum += both.norm_sqr());
            }
            Ok(part)
        };
        Job { tasks: fixed.width, cycles }.fold(feature, |_, part| add_to(&mut sums, &part))?;

        if !diagonal.fixed.is_empty() {
            let [own, other, products, scratch] = &mut <[Vec<Complex64>; 4]>::default();
            spectrum_of(&mut diagonal.fixed.iter(), own, scratch);
            spectrum_of(&mut diagonal.moving.iter(), other, scratch);
            correlate(own, other, products, scratch);
            let weight = diagonal.weight * n as f64;
            sums.iter_mut().zip(&*products).for_each(|(sum, product)| *sum -= weight * product.re);
        }
        if inverse {
            sums[1..].reverse();
        }
        Ok(Self(sums))
    }

    pub fn of_matrices(matrices: &[Centred<'_>; 2]) -> Result<Self> {
        let n = matrices[0].gram().n();
        ensure_fits::<Complex64>(n, PLAN_VALUES + (DIAGONALS + THREAD_VALUES) * num_threads())?;
        // Padded with zeros, a correlation does not wrap around, and is folded at the end.
        let len = if is_smooth(n) { n } else { (2 * n..).find(|&len| is_smooth(len)).unwrap_or(n) };
        let mut planner = FftPlanner::new();
        let (forward, backward) = (planner.plan_fft_forward(len), planner.plan_fft_inverse(len));
        // By symmetry, half of the diagonals stand for the others.
        let weight = |diagonal: usize| if (2 * diagonal).is_multiple_of(n) { 1.0 } else { 2.0 };
        type Scratch = (TileSpace, [Vec<f64>; 2], [Vec<Complex64>; 3]);
        let band = |(space, entries, [k, l, scratch]): &mut Scratch, task: usize| {
            let diagonals = nth_block(task, DIAGONALS, n / 2 + 1);
            for (matrix, entries) in matrices.iter().zip(&mut *entries) {
                read_diagonals(matrix, space, diagonals.clone(), entries)?;
            }
            for (diagonal, own) in diagonals.zip(entries[0].chunks_exact_mut(n)) {
                let weight = weight(diagonal) / len as f64;
                own.iter_mut().for_each(|entry| *entry *= weight);
            }
            // Two diagonals share each transform. The real part of a correlation is the sum of theirs.
            let mut part = try_zeros::<Complex64>(len, 1)?;
            for (of_k, of_l) in entries[0].chunks(2 * n).zip(entries[1].chunks(2 * n)) {
                checkpoint()?;
                for (two, out) in [(of_k, &mut *k), (of_l, &mut *l)] {
                    out.clear();
                    out.extend(two[..n].iter().map(Complex64::from));
                    out.iter_mut().zip(&two[n..]).for_each(|(both, second)| both.im = *second);
                    out.resize(len, Complex64::ZERO);
                    transform(&*forward, out, scratch);
                }
                part.iter_mut()
                    .zip(k.iter().zip(&*l))
                    .for_each(|(sum, (k, l))| *sum += k.conj() * l);
            }
            Ok(part)
        };
        let mut total = try_zeros::<Complex64>(len, 1)?;
        let job =
            Job { tasks: (n / 2 + 1).div_ceil(DIAGONALS), cycles: shifted_diagonals_cycles(n) };
        job.fold(band, |_, part| total.iter_mut().zip(part).for_each(|(sum, own)| *sum += own))?;
        transform(&*backward, &mut total, &mut Vec::new());
        let wrapped = |shift: usize| if len > n { total[len - n + shift].re } else { 0.0 };
        Ok(Self((0..n).map(|shift| total[shift].re + wrapped(shift)).collect()))
    }
}

/// Writes the entries (i, i + d) for each of the `diagonals` d in turn. Columns wrap around.
fn read_diagonals(
    matrix: &Centred<'_>,
    space: &mut TileSpace,
    diagonals: Range<usize>,
    out: &mut Vec<f64>,
) -> Result<()> {
    let n = matrix.gram().n();
    out.resize(diagonals.len() * n, 0.0);
    for rows in blocks(0..n, ROWS) {
        checkpoint()?;
        let (first, end) = (rows.start + diagonals.start, rows.end + diagonals.end - 1);
        for lap in [0, n] {
            let cols = first.clamp(lap, lap + n) - lap..end.clamp(lap, lap + n) - lap;
            read_band(matrix, space, rows.clone(), cols, |row, col, values| {
                let (start, origin) = (lap + col, row + diagonals.start);
                for at in start.max(origin)..(start + values.len()).min(row + diagonals.end) {
                    out[(at - origin) * n + row] = values[at - start];
                }
            })?;
        }
    }
    if matrix.unbiased && diagonals.start == 0 {
        out[..n].fill(0.0);
    }
    Ok(())
}

fn transform(fft: &dyn Fft<f64>, values: &mut [Complex64], scratch: &mut Vec<Complex64>) {
    scratch.resize(fft.get_inplace_scratch_len(), Complex64::ZERO);
    fft.process_with_scratch(values, scratch);
}

impl CrossSums for AllShifts {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        (first..).zip(sums).for_each(|(draw, sum)| *sum = self.0[resampler.shift(draw)]);
        Ok(())
    }
}
