//! The periodogram of some residuals along one confounder, whose values need not be evenly spaced.

use std::f64::consts::TAU;
use std::sync::Arc;

use num_complex::{Complex32, Complex64};
use rustfft::{Fft, FftPlanner};

use super::scores::Scores;
use crate::error::Result;
use crate::exec::{checkpoint, checkpoint_at};
use crate::memory::try_zeros;

/// The grid wraps around after this many standard units, which is 2.5 times the range of an even
/// spread. Frequencies are in cycles per window.
const WINDOW: f64 = 8.0;
/// The cells for each distinct value. They resolve a cycle of two rows.
const CELLS_PER_VALUE: usize = 4;
/// The times of events may have a cycle that is shorter than their usual gap, so they get more cells: up
/// to this many for each value, and this many in all.
const CELLS_PER_TIME: usize = 64;
const CELLS_FOR_TIMES: usize = 1 << 18;
/// The cycles of human affairs last whole hours.
const HOUR: f64 = 3600.0;
/// Beyond this many standard units, a phase would be rounding.
const FARTHEST: f64 = 1e6;
/// The cells of the histogram that tells how crowded the rows are.
const COARSE_CELLS: usize = 256;

/// The angle at a `position`, in standard units, of a wave with this `frequency`. It starts from 1, or
/// a cycle of two steps would have a sine or a cosine of nothing but rounding error.
pub(super) fn phase(frequency: f64, position: f64) -> f64 {
    1.0 + TAU / WINDOW * frequency * position.clamp(-FARTHEST, FARTHEST)
}

fn cell(position: f64, cells: usize) -> usize {
    let place = position.clamp(-FARTHEST, FARTHEST) * (cells as f64 / WINDOW);
    (place + 0.5_f64.copysign(place)) as i64 as usize & (cells - 1)
}

/// The cells to which the rows are rounded, so that one Fourier transform serves all frequencies.
#[derive(Clone)]
pub(super) struct Grid {
    transform: Arc<dyn Fft<f32>>,
    /// The highest frequency. On evenly spaced values, higher ones repeat lower ones.
    pub top: usize,
    /// The number of neighbouring frequencies that are worth an independent one.
    pub blur: f64,
    /// The frequency of a cycle that lasts one step: the least gap or, for times, at least an hour.
    of_step: f64,
}

impl Grid {
    pub fn new(scores: &Scores, is_time: bool, planner: &mut FftPlanner<f32>) -> Self {
        let (positions, top) = (scores.standardised(), WINDOW / 2.0 / scores.least_gap);
        let most = CELLS_FOR_TIMES.min(CELLS_PER_TIME * scores.distinct.len());
        let wanted = if is_time { ((3.0 * top) as usize).min(most) } else { 0 };
        let cells = wanted.max(CELLS_PER_VALUE * scores.distinct.len()).next_power_of_two();
        let mut counts = [0.0; COARSE_CELLS];
        positions.iter().for_each(|&position| counts[cell(position, COARSE_CELLS)] += 1.0);
        let shares = counts.map(|count| count / positions.len() as f64);
        Self {
            transform: planner.plan_fft_forward(cells),
            top: (top.ceil() as usize).min(cells / 2),
            blur: COARSE_CELLS as f64 * shares.iter().map(|share| share * share).sum::<f64>(),
            of_step: WINDOW / scores.least_gap.max(f64::from(is_time) * HOUR / scores.unit),
        }
    }

    /// The frequency of a season with these `harmonics` in `column`: the `estimate`, or that of a whole
    /// number of steps if that is near and has more power. A sharp season needs it to many digits.
    pub fn rounded(
        &self,
        (estimate, harmonics): (f64, usize),
        positions: &[f64],
        column: &[f64],
    ) -> Result<f64> {
        let whole = self.of_step / (self.of_step / estimate).round().max(1.0);
        let power = |frequency| harmonic_power(frequency, harmonics, positions, column);
        let is_better = (whole - estimate).abs() < 0.5 && power(whole)? > power(estimate)?;
        Ok(if is_better { whole } else { estimate })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Complex32>() * self.transform.len()
    }

    /// The power of one or two columns of unit length at each frequency up to the top. That of noise is
    /// exponential with mean 1. It only nominates waves, so single precision is enough.
    pub fn powers(&self, positions: &[f64], columns: &[Vec<f64>]) -> Result<Vec<Vec<f32>>> {
        let cells = self.transform.len();
        let mut values: Vec<f32> = try_zeros(cells, 2)?;
        let mut scratch: Vec<f32> = try_zeros(self.transform.get_inplace_scratch_len(), 2)?;
        for (row, &position) in positions.iter().enumerate() {
            let parts = &mut values[2 * cell(position, cells)..];
            parts.iter_mut().zip(columns).for_each(|(part, column)| *part += column[row] as f32);
        }
        checkpoint()?;
        let values: &mut [Complex32] = bytemuck::cast_slice_mut(&mut values);
        self.transform.process_with_scratch(values, bytemuck::cast_slice_mut(&mut scratch));
        // One column is the real part and the other the imaginary one, which symmetry tells apart.
        let power = |sign: f32| {
            let at = |k: usize| values[k] + sign * values[(cells - k) & (cells - 1)].conj();
            (0..=self.top).map(|k| at(k).norm_sqr() / 4.0).collect()
        };
        Ok([1.0, -1.0][..columns.len()].iter().map(|&sign| power(sign)).collect())
    }
}

/// The exact power of `column`, summed over the first multiples of a frequency.
fn harmonic_power(
    frequency: f64,
    harmonics: usize,
    positions: &[f64],
    column: &[f64],
) -> Result<f64> {
    let mut sums = vec![Complex64::ZERO; harmonics];
    for (row, (&position, &value)) in positions.iter().zip(column).enumerate() {
        checkpoint_at(row)?;
        let (turn, mut wave) = (Complex64::cis(phase(frequency, position)), Complex64::from(value));
        for sum in &mut sums {
            wave *= turn;
            *sum += wave;
        }
    }
    Ok(sums.iter().map(Complex64::norm_sqr).sum())
}

/// The top of the peak of `column` near this frequency, by parabolas through its exact power.
pub(super) fn peak_near(mut frequency: f64, positions: &[f64], column: &[f64]) -> Result<f64> {
    for step in [0.5, 0.125] {
        let power = |shift: f64| harmonic_power(frequency + shift, 1, positions, column);
        frequency += step * vertex([power(-step)?, power(0.0)?, power(step)?]);
    }
    Ok(frequency)
}

/// The steps, up to one, from the middle of three values to the top of their parabola; 0 if it has none.
pub(super) fn vertex([below, at, above]: [f64; 3]) -> f64 {
    let bend = 2.0 * at - below - above;
    if bend > 0.0 { ((above - below) / (2.0 * bend)).clamp(-1.0, 1.0) } else { 0.0 }
}
