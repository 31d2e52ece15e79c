//! Random Fourier features (Rahimi and Recht 2007).

use std::f64::consts::{SQRT_2, TAU};

use rand::RngExt;
use rand_distr::StandardNormal;

use super::KernelFactor;
use crate::error::{Error, Result, ensure_equal};
use crate::exec::{Job, checkpoint};
use crate::features::{Features, Summary};
use crate::gram::{Form, Gram};
use crate::kernel::{Bandwidth, Kernel, Measure, Pairwise, Profile, Workspace, no_median};
use crate::linalg::DEPTH;
use crate::matrix::{Matrix, Part, blocks, with_values};
use crate::memory::{ensure_fits, try_zeros};
use crate::random::{Stream, stream};
use crate::scalar::{Real, SINGLE_RANGE};
use crate::simd::*;

/// Rows and features per tile.
const TILE: (usize, usize) = (32, 512);
const TASK_ENTRIES: usize = 1 << 19;
/// Beyond this many turns, `f32` leaves errors above 1e-5 in a feature.
const MAX_SINGLE_TURNS: f64 = 32.0;
/// Vectors in flight at once.
const GROUP: usize = 4;

/// Drawn frequencies, which map a row x to √(2/rank)·cos(2π·(frequencies·(x - centre) + phases)).
#[derive(Debug, Clone, PartialEq)]
pub struct FourierMap {
    /// One row per feature, in turns per unit of each column.
    pub frequencies: Vec<f64>,
    /// In turns, uniform on [0, 1).
    pub phases: Vec<f64>,
    /// A median of the rows that were given, so that neither an offset nor an outlier costs digits.
    pub centre: Vec<f64>,
}

impl FourierMap {
    /// Draws `rank` frequencies from the spectrum of an RBF, Laplacian or Matérn kernel.
    /// Also returns the median distance, where that is the bandwidth.
    pub fn draw(
        x: Matrix<'_>,
        kernel: &Kernel,
        rank: usize,
        seed: u64,
    ) -> Result<(Self, Option<f64>)> {
        let summary = Summary::of(x, None)?;
        let median = kernel.median_within(x, &summary)?;
        let fixed = median.map(|median| kernel.with_bandwidth(Bandwidth::Fixed(median)));
        let gram = Gram::part(x, fixed.as_ref().unwrap_or(kernel), &summary)?;
        match gram.form {
            Form::Classes { .. } if *kernel != Kernel::Delta => Err(no_median(x)),
            _ => Ok((Self::of(&gram, rank, seed)?.0, median)),
        }
    }

    /// Also returns the samples behind `gram`.
    pub(crate) fn of<'g>(gram: &Gram<'g>, rank: usize, seed: u64) -> Result<(Self, Matrix<'g>)> {
        let unsupported = || {
            Error::InvalidInput(format!(
                "Fourier features need samples with an RBF, Laplacian or Matérn kernel, which {} \
                 does not have; use Nyström features",
                gram.name
            ))
        };
        let Form::Computed { pairwise, .. } = &gram.form else { return Err(unsupported()) };
        let draw = spectrum(pairwise.measure, pairwise.profile).ok_or_else(unsupported)?;
        if rank == 0 {
            return Err(Error::InvalidInput("rank must be at least 1".into()));
        }
        let (features, mut stream) = (&pairwise.left, stream(seed, 0));
        let scales: Vec<f64> =
            (0..features.cols()).map(|col| features.column(col).scale / TAU).collect();
        ensure_fits::<f32>(features.rows(), rank)?;
        let mut frequencies = try_zeros(rank, features.cols())?;
        for frequency in frequencies.chunks_exact_mut(features.cols()) {
            checkpoint()?;
            draw(&mut stream, frequency);
            frequency.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale);
        }
        ensure_fits::<f64>(rank, 1)?;
        let phases = (0..rank).map(|_| stream.random()).collect();
        let centre = features.data.rough_medians();
        Ok((Self { frequencies, phases, centre }, features.data))
    }

    /// The features of the rows of `x`.
    pub fn factor(&self, x: Matrix<'_>) -> Result<KernelFactor> {
        KernelFactor::written(x.rows, self.phases.len(), |out| self.write(x, out))
    }

    /// Writes those features row by row.
    pub fn write<T: Real>(&self, x: Matrix<'_>, out: &mut [T]) -> Result<()> {
        let (rank, d) = (self.phases.len(), self.centre.len());
        ensure_equal(d, x.cols, || format!("{} needs as many columns as the fitted rows", x.name))?;
        ensure_equal(x.rows.saturating_mul(rank), out.len(), || {
            "the output needs one value per feature".into()
        })?;
        let frequencies = Matrix::row_major(&self.frequencies, rank, d)?;
        frequencies.ensure_not_empty()?;
        let summary = Summary::of(x, None)?;
        let reach: Vec<f64> = (0..d)
            .map(|col| summary.spread[col] + (summary.origin[col] - self.centre[col]).abs())
            .collect();
        let turns = |frequency: &[f64]| {
            let [squares] = vectorize!(simd => add_up(simd, [frequency, &reach], #[inline(always)] |[f, reach]| {
                [(f * reach) * (f * reach)]
            }));
            squares.sqrt()
        };
        let most_turns = self.frequencies.chunks_exact(d).map(turns).fold(0.0, f64::max);
        if most_turns.is_infinite() {
            return Err(Error::Numerical(format!(
                "{} spans too many bandwidths for Fourier features; widen the kernel",
                x.name
            )));
        }
        let summary = summary.about(self.centre.clone());
        let (rows, frequencies) =
            (Features::raw(x).centred(&summary, |_| 1.0), Features::raw(frequencies));
        let mut angles = Pairwise::new(rows, Some(frequencies), Measure::Dot, Profile::Identity);
        let in_range = reach.iter().all(|&reach| reach == 0.0 || SINGLE_RANGE.contains(&reach));
        if most_turns <= MAX_SINGLE_TURNS && in_range {
            angles.precision = T::PRECISION.max(x.precision());
        }

        // Long frequencies come from a far cache, and must serve more rows each time.
        let height = if d > DEPTH {
            (x.rows / 4).next_multiple_of(TILE.0).clamp(DEPTH, TILE.1)
        } else {
            TILE.0
        };
        let task_rows = (TASK_ENTRIES / rank).min(x.rows / 8).max(1).next_multiple_of(height);
        let cycles = out.len() as f64 * (angles.cycles_per_entry() + 2.0);
        Job::each_mut(
            out.chunks_mut(task_rows * rank),
            cycles,
            |workspace: &mut Workspace, task, out| {
                let first = task * task_rows;
                for cols in blocks(0..rank, TILE.1) {
                    for rows in blocks(0..out.len() / rank, height) {
                        let tile = angles.tile(
                            workspace,
                            first + rows.start..first + rows.end,
                            cols.clone(),
                            Part::Whole,
                        )?;
                        let out = &mut out[rows.start * rank + cols.start..];
                        with_values!(tile, data => vectorize!(simd => {
                            self.write_cosines(simd, data, tile, &self.phases[cols.clone()], out)
                        }));
                    }
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn write_cosines<S: Simd, U: Real, T: Real>(
        &self,
        simd: S,
        angles: &[U],
        tile: Matrix<'_>,
        phases: &[f64],
        out: &mut [T],
    ) {
        let (len, rank) = (lanes::<U, S>(simd), self.phases.len());
        let amplitude = splat::<U, S>(simd, (2.0 / rank as f64).sqrt());
        for first in (0..tile.rows).step_by(GROUP) {
            for cols in blocks(0..tile.cols, len) {
                // The last vector overlaps the one before it, and the last rows repeat.
                let col = cols.end.saturating_sub(len);
                let row = |i: usize| (first + i).min(tile.rows - 1);
                let mut turns = [load_padded::<U, S>(simd, &phases[col..]); GROUP];
                for i in 0..GROUP {
                    turns[i] += load::<U, S>(simd, &angles[row(i) * tile.row_stride + col..]);
                }
                let cosines = cos_turns::<U, S, GROUP>(simd, turns);
                for i in 0..GROUP {
                    let (values, out) = (cosines[i] * amplitude, &mut out[row(i) * rank..]);
                    prefetch_at(out.as_ptr(), GROUP * rank + col);
                    convert(values.as_slice(), &mut out[col..cols.end]);
                }
            }
        }
    }
}

/// Draws one frequency vector for the kernel's own, scaled coordinates.
type Spectrum = Box<dyn Fn(&mut Stream, &mut [f64])>;

fn spectrum(measure: Measure, profile: Profile) -> Option<Spectrum> {
    let normal = |stream: &mut Stream| stream.sample::<f64, _>(StandardNormal);
    Some(match (measure, profile) {
        (Measure::SquaredL2, Profile::Decay) => {
            Box::new(move |stream, out| out.fill_with(|| SQRT_2 * normal(stream)))
        }
        // Cauchy, in each column apart.
        (Measure::L1, Profile::Decay) => {
            Box::new(move |stream, out| out.fill_with(|| normal(stream) / normal(stream)))
        }
        // Student's t with 2ν degrees of freedom.
        (Measure::SquaredL2, Profile::Matern(smoothness)) => Box::new(move |stream, out| {
            let chi_square: f64 =
                (0..(2.0 * smoothness.nu()) as usize).map(|_| normal(stream).powi(2)).sum();
            out.fill_with(|| normal(stream) / chi_square.sqrt());
        }),
        _ => return None,
    })
}
