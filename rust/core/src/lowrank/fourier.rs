//! Random Fourier features (Rahimi and Recht 2007).

use std::f64::consts::{SQRT_2, TAU};

use rand::RngExt;
use rand_distr::StandardNormal;

use super::KernelFactor;
use crate::error::{Error, Result, ensure_equal};
use crate::exec::{Disjoint, Job, checkpoint};
use crate::features::{Features, Summary};
use crate::gram::{Form, Gram};
use crate::kernel::{Bandwidth, Kernel, Measure, Pairwise, Profile, Workspace, no_median};
use crate::linalg::DEPTH;
use crate::matrix::{Matrix, Part, blocks, nth_block, with_values};
use crate::memory::{ensure_fits, try_zeros};
use crate::random::{Stream, stream};
use crate::scalar::{Precision, Real, SINGLE_RANGE};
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
    frequencies: Vec<f64>,
    /// In turns, uniform on [0, 1).
    phases: Vec<f64>,
    /// A median of the rows that were given, so that neither an offset nor an outlier costs digits.
    centre: Vec<f64>,
    /// The frequencies in `f32`, and the length of the longest. For few rows, finding either would
    /// cost more than the features.
    rounded: Vec<f32>,
    longest: f64,
}

impl FourierMap {
    /// From what [`into_parts`](Self::into_parts) returned.
    pub fn from_parts([frequencies, phases, centre]: [Vec<f64>; 3]) -> Result<Self> {
        Matrix::row_major(&frequencies, phases.len(), centre.len())?.ensure_not_empty()?;
        let mut rounded = try_zeros(frequencies.len(), 1)?;
        vectorize!(_ => convert(&frequencies, &mut rounded));
        let squares = frequencies.chunks_exact(centre.len()).map(|row| dot(row, row));
        let longest = squares.fold(f64::MIN_POSITIVE, f64::max).sqrt();
        Ok(Self { frequencies, phases, centre, rounded, longest })
    }

    /// The frequencies, one row per feature; the phases; and the centre.
    pub fn into_parts(self) -> [Vec<f64>; 3] {
        [self.frequencies, self.phases, self.centre]
    }

    /// The number of features.
    pub fn rank(&self) -> usize {
        self.phases.len()
    }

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
        Ok((Self::from_parts([frequencies, phases, centre])?, features.data))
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
        let mut most_turns = self.longest * reach.iter().copied().fold(0.0, f64::max);
        if !(0.0..=MAX_SINGLE_TURNS).contains(&most_turns) {
            most_turns = self.frequencies.chunks_exact(d).map(turns).fold(0.0, f64::max);
        }
        if most_turns.is_infinite() {
            return Err(Error::Numerical(format!(
                "{} spans too many bandwidths for Fourier features; widen the kernel",
                x.name
            )));
        }
        let summary = summary.about(self.centre.clone());
        let in_range = reach.iter().all(|&reach| reach == 0.0 || SINGLE_RANGE.contains(&reach));
        let is_single = T::PRECISION.max(x.precision()) == Precision::Single;
        let frequencies = match is_single && most_turns <= MAX_SINGLE_TURNS && in_range {
            true => Matrix::row_major(&self.rounded, rank, d)?,
            false => Matrix::row_major(&self.frequencies, rank, d)?,
        };
        let (rows, frequencies) =
            (Features::raw(x).centred(&summary, |_| 1.0), Features::raw(frequencies));
        self.write_from(
            &Pairwise::new(rows, Some(frequencies), Measure::Dot, Profile::Identity),
            out,
        )
    }

    fn write_from<T: Real>(&self, angles: &Pairwise<'_>, out: &mut [T]) -> Result<()> {
        let (n, rank) = (angles.left.rows(), self.rank());
        // Long frequencies come from a far cache, and must serve more rows each time.
        let height = match angles.left.cols() > DEPTH {
            true => (n / 4).next_multiple_of(TILE.0).clamp(DEPTH, TILE.1),
            false => TILE.0,
        };
        let task_rows = (TASK_ENTRIES / rank).min(n / 8).max(1).next_multiple_of(height);
        // Threads share out the features of few rows.
        let task_cols = if n <= task_rows { TILE.1 / 4 } else { rank };
        let (across, out) = (rank.div_ceil(task_cols), Disjoint::new(out));
        let cycles = (n * rank) as f64 * (angles.cycles_per_entry() + 2.0);
        let job = Job { tasks: n.div_ceil(task_rows) * across, cycles };
        job.run(|workspace: &mut Workspace, task| {
            for cols in blocks(nth_block(task % across, task_cols, rank), TILE.1) {
                for rows in blocks(nth_block(task / across, task_rows, n), height) {
                    let tile = angles.tile(workspace, rows.clone(), cols.clone(), Part::Whole)?;
                    let (phases, start) =
                        (&self.phases[cols.clone()], rows.start * rank + cols.start);
                    // SAFETY: each stretch lies within the task's own tile, and is taken only once.
                    let target = |row: usize| unsafe { out.part(start + row * rank, cols.len()) };
                    let grouped = tile.rows / GROUP * GROUP;
                    with_values!(tile, data => vectorize!(simd => {
                        let angles = |row: usize| &data[row * tile.row_stride..];
                        for first in (0..grouped).step_by(GROUP) {
                            let rows: [_; GROUP] = std::array::from_fn(|step| first + step);
                            write_cosines(simd, rows.map(angles), phases, rank, rows.map(target));
                        }
                        for row in grouped..tile.rows {
                            write_cosines(simd, [angles(row)], phases, rank, [target(row)]);
                        }
                    }));
                }
            }
            Ok(())
        })
    }
}

/// Some of the features of `N` rows, whose angles are padded to whole vectors.
#[inline(always)]
fn write_cosines<S: Simd, U: Real, T: Real, const N: usize>(
    simd: S,
    angles: [&[U]; N],
    phases: &[f64],
    rank: usize,
    out: [&mut [T]; N],
) {
    let (len, amplitude) = (lanes::<U, S>(simd), splat::<U, S>(simd, (2.0 / rank as f64).sqrt()));
    for cols in blocks(0..phases.len(), len) {
        // The last vector overlaps the one before it.
        let col = cols.end.saturating_sub(len);
        let mut turns = [load_padded::<U, S>(simd, &phases[col..]); N];
        for i in 0..N {
            prefetch_at(out[i].as_ptr(), N * rank + col);
            turns[i] += load::<U, S>(simd, &angles[i][col..]);
        }
        let cosines = cos_turns::<U, S, N>(simd, turns);
        if phases.len() < len {
            for i in 0..N {
                store_as(cosines[i] * amplitude, out[i]);
            }
        } else {
            for i in 0..N {
                store_as(cosines[i] * amplitude, &mut out[i][col..][..len]);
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
