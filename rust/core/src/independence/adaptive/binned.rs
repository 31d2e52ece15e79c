//! The draws of two binned variables. A draw is one table of counts N, and with K = FFᵀ and L = GGᵀ
//! between the bins, the sum of a pair of rungs is ‖FᵀNG‖². The factors of all rungs share one product.

use std::ops::Range;

use super::bins::Bins;
use super::draws::{Draws, Strength, divisor};
use super::ladder::{Ladder, Rung};
use crate::error::Result;
use crate::exec::{Job, checkpoint, num_threads};
use crate::linalg::multiply;
use crate::matrix::Matrix;
use crate::memory::{ensure_fits, try_zeros};
use crate::resample::Resampler;
use crate::simd::dot;

/// A factor leaves out no more than this share of any bin's own entry: less than binning does.
const TOLERANCE: f64 = 1e-4;
/// Below this share of the biased squared norm, the unbiased one is rounding error.
const MIN_UNBIASED_SHARE: f64 = 1e-12;
/// The cycles to shuffle one row and count it.
const ROW_CYCLES: f64 = 10.0;
/// The draws of one task.
const TASK_DRAWS: usize = 4;

pub(super) fn draws(
    ladders: &[Ladder<'_>; 2],
    bins: &[Bins; 2],
    unbiased: bool,
    resampler: &Resampler<'_>,
    count: usize,
) -> Result<Draws> {
    let (n, pairs) = (resampler.scheme.n(), ladders[0].rungs.len() * ladders[1].rungs.len());
    let [f, g] = [0, 1].map(|side| Features::new(&ladders[side], &bins[side], unbiased));
    let (f, g, [x, y]) = (f?, g?, bins);
    ensure_fits::<usize>(n, num_threads())?;
    let mut values = try_zeros(count, pairs)?;
    let products = (x.len() * g.width() * (y.len() + f.width())) as f64;
    let cycles = count as f64 * (ROW_CYCLES * n as f64 + products / 8.0);
    let mut start = vec![0.0; x.len() * y.len()];
    if let Some(groups) = resampler.scheme.groups() {
        groups.members.iter().for_each(|rows| subtract_expected(bins, rows, &mut start));
    }
    let tasks = values.chunks_mut(TASK_DRAWS * pairs);
    Job::each_mut(tasks, cycles, |(codes, counts): &mut (Vec<_>, Vec<f64>), task, lines| {
        for (draw, line) in (task * TASK_DRAWS..).zip(lines.chunks_exact_mut(pairs)) {
            checkpoint()?;
            y.codes.clone_into(codes);
            resampler.shuffle(draw, codes);
            start.clone_into(counts);
            x.codes.iter().zip(&*codes).for_each(|(a, b)| counts[a * y.len() + b] += 1.0);
            f.inner_products(&g, counts, line)?;
        }
        Ok(())
    })?;
    let norms = f.rungs.iter().flat_map(|k| g.rungs.iter().map(move |l| k.norm * l.norm));
    let norms: Vec<f64> = norms.collect();
    for (value, &norm) in values.iter_mut().zip(norms.iter().cycle()) {
        *value = if norm > 0.0 { *value / norm } else { 0.0 };
    }
    let units: Vec<f64> = norms.iter().map(|norm| norm / divisor(n, unbiased)).collect();
    let strength =
        |(&cka, unit): (&f64, &f64)| Strength { statistic: cka * unit, cka: cka.clamp(-1.0, 1.0) };
    let strengths = values.iter().zip(&units).map(strength).collect();
    Ok(Draws { values, units, strengths })
}

/// Subtracts from `counts` what these `rows` add to them on average, when they are shuffled.
fn subtract_expected([x, y]: &[Bins; 2], rows: &[usize], counts: &mut [f64]) {
    let [of_x, of_y] = [x, y].map(|bins| {
        let mut codes = Vec::from_iter(rows.iter().map(|&row| bins.codes[row]));
        codes.sort_unstable();
        Vec::from_iter(codes.chunk_by(usize::eq).map(|run| (run[0], run.len() as f64)))
    });
    for (&(a, ours), &(b, theirs)) in of_x.iter().flat_map(|a| of_y.iter().map(move |b| (a, b))) {
        counts[a * y.len() + b] -= ours * theirs / rows.len() as f64;
    }
}

/// The kernel between the bins, as the factor of the draws gives it.
pub(super) fn table(rung: &Rung<'_>, bins: &Bins) -> Result<Vec<f64>> {
    let size = bins.len();
    let factor = pivoted_factor(rung.gram.submatrix(&bins.rows)?, size);
    let factor = Matrix::column_major(&factor, size, factor.len() / size)?;
    multiply(factor, factor.transposed())
}

/// The centred factors of all rungs of one variable, side by side.
struct Features {
    /// Column-major, with a row for each bin.
    values: Vec<f64>,
    bins: usize,
    rungs: Vec<Block>,
    n: f64,
    unbiased: bool,
}

struct Block {
    /// The rung's factor. The next column holds the diagonal of its centred matrix.
    cols: Range<usize>,
    trace: f64,
    norm: f64,
}

impl Features {
    fn new(ladder: &Ladder<'_>, bins: &Bins, unbiased: bool) -> Result<Self> {
        let counts: Vec<f64> = bins.counts.iter().map(|&count| count as f64).collect();
        let (size, n) = (bins.len(), bins.codes.len() as f64);
        let (mut values, mut rungs) = (Vec::new(), Vec::new());
        for rung in &ladder.rungs {
            let mut factor = pivoted_factor(rung.gram.submatrix(&bins.rows)?, size);
            let mut diagonal = vec![0.0; size];
            for column in factor.chunks_exact_mut(size) {
                let mean = dot(column, &counts) / n;
                for (value, square) in column.iter_mut().zip(&mut diagonal) {
                    *value -= mean;
                    *square += *value * *value;
                }
            }
            let (start, trace) = (values.len() / size, dot(&diagonal, &counts));
            let weighted: Vec<f64> = factor
                .iter()
                .zip(counts.iter().cycle())
                .map(|(value, count)| value * count)
                .collect();
            let rank = factor.len() / size;
            let moments = multiply(
                Matrix::row_major(&factor, rank, size)?,
                Matrix::column_major(&weighted, size, rank)?,
            )?;
            let biased = dot(&moments, &moments);
            let diagonals =
                diagonal.iter().zip(&counts).map(|(own, count)| own * own * count).sum();
            let square =
                if unbiased { u_centred(biased, diagonals, trace * trace, n) } else { biased };
            let norm = if square > MIN_UNBIASED_SHARE * biased { square.sqrt() } else { 0.0 };
            rungs.push(Block { cols: start..start + rank, trace, norm });
            values.extend(factor.into_iter().chain(diagonal));
        }
        Ok(Self { values, bins: size, rungs, n, unbiased })
    }

    fn width(&self) -> usize {
        self.values.len() / self.bins
    }

    /// Sets `out` to the inner product of the centred matrices for each pair of rungs, where `counts`
    /// has a line for each of our bins and a column for each of the other's.
    fn inner_products(&self, other: &Self, counts: &[f64], out: &mut [f64]) -> Result<()> {
        let (counts, width) = (Matrix::row_major(counts, self.bins, other.bins)?, other.width());
        let sums = multiply(counts, Matrix::column_major(&other.values, other.bins, width)?)?;
        let cross = multiply(
            Matrix::row_major(&self.values, self.width(), self.bins)?,
            Matrix::row_major(&sums, self.bins, width)?,
        )?;
        let mut squares = vec![0.0; width];
        for (k, out) in self.rungs.iter().zip(out.chunks_exact_mut(other.rungs.len())) {
            squares.fill(0.0);
            for line in cross[k.cols.start * width..k.cols.end * width].chunks_exact(width) {
                squares.iter_mut().zip(line).for_each(|(square, value)| *square += value * value);
            }
            for (l, out) in other.rungs.iter().zip(out) {
                *out = squares[l.cols.clone()].iter().sum();
                if self.unbiased {
                    let diagonals = cross[k.cols.end * width + l.cols.end];
                    *out = u_centred(*out, diagonals, k.trace * l.trace, self.n);
                }
            }
        }
        Ok(())
    }
}

/// The inner product of two matrices of `n` rows after U-centring. The arguments are, for the
/// centred matrices, their inner product, that of their diagonals, and the product of their traces.
fn u_centred(inner: f64, diagonals: f64, traces: f64, n: f64) -> f64 {
    inner - n / (n - 2.0) * diagonals + traces / ((n - 1.0) * (n - 2.0))
}

/// A column-major factor of a small kernel matrix, by Cholesky steps with the largest pivot.
fn pivoted_factor(mut entries: Vec<f64>, size: usize) -> Vec<f64> {
    // Centring removes a constant, and the target kernel is positive only without its -1.
    let lowest = entries.iter().copied().fold(0.0, f64::min);
    entries.iter_mut().for_each(|entry| *entry -= lowest);
    let own = |bin: usize| entries[bin * (size + 1)];
    let (mut factor, mut left) = (Vec::new(), (0..size).map(own).collect::<Vec<_>>());
    loop {
        let unmet = (0..size).filter(|&bin| left[bin] > TOLERANCE * own(bin));
        let Some(pivot) = unmet.max_by(|&a, &b| left[a].total_cmp(&left[b])) else { return factor };
        let mut column = entries[pivot * size..][..size].to_vec();
        for earlier in factor.chunks_exact(size) {
            let weight: f64 = earlier[pivot];
            column.iter_mut().zip(earlier).for_each(|(value, own)| *value -= weight * own);
        }
        let root = left[pivot].sqrt();
        for (value, left) in column.iter_mut().zip(&mut left) {
            *value /= root;
            *left -= *value * *value;
        }
        factor.extend(column);
    }
}
