//! A column that is mostly zeros, prepared in time that follows its other values.

use super::features::ColumnFeatures;
use crate::error::Result;
use crate::gram::Gram;
use crate::independence::prepared::Untestable;
use crate::independence::rarity::Rarity;
use crate::kernel::{Bandwidth, ClassKernel, Kernel, Recipe, chosen_kernel, median_of_levels};
use crate::lowrank::{MAX_EXACT_RANK, Reduced, SmallFactor};
use crate::matrix::Matrix;
use crate::resample::{CONSTANT_WITHIN_GROUPS, Strata};
use crate::scalar::{binary_exponent, times_power_of_two};

/// A column is sparse if no more than one row in this many has a value.
const ROWS_PER_VALUE: usize = 8;
/// Up to this many distinct values get their features from the table of the kernel between them.
const FEW_LEVELS: usize = 24;
/// The same where the kernel has no factor of low rank, or is one of classes.
const MAX_LEVELS: usize = 256;
/// For each row, the centred norm must be this share of the table's largest entry.
const MIN_TABLE_SIGNAL: f64 = 1e-4;

pub(crate) struct SparseColumn {
    /// The rows that are not zero, ascending, and their values.
    pub rows: Vec<usize>,
    values: Vec<f64>,
    /// The distinct values, ascending, and the number of rows of each. Zero is one of them.
    levels: Vec<f64>,
    pub(super) counts: Vec<usize>,
    /// With its bandwidth in numbers, unless the column is constant.
    pub kernel: Kernel,
}

impl SparseColumn {
    /// Whether any column of `x` is mostly zeros.
    pub fn is_in(x: Matrix<'_>) -> bool {
        (0..x.cols).any(|col| x.transposed().nonzeros(col).nth(x.rows / ROWS_PER_VALUE).is_none())
    }

    /// From the `nonzeros` of `n` rows. `None` if those are many or one is missing, or if the kernel
    /// cannot be resolved from them.
    pub fn new(
        nonzeros: impl Iterator<Item = (usize, f64)>,
        n: usize,
        kernel: &Kernel,
    ) -> Result<Option<Self>> {
        let (rows, values): (Vec<_>, Vec<f64>) = nonzeros.take(n / ROWS_PER_VALUE + 1).unzip();
        if rows.len() > n / ROWS_PER_VALUE || values.iter().any(|value| value.is_nan()) {
            return Ok(None);
        }
        let mut sorted = [&values[..], &[0.0]].concat();
        sorted.sort_unstable_by(f64::total_cmp);
        let level = |run: &[f64]| (run[0], if run[0] == 0.0 { n - rows.len() } else { run.len() });
        let (levels, counts): (Vec<_>, Vec<_>) = sorted.chunk_by(|a, b| a == b).map(level).unzip();
        let seen = Matrix::row_major(&levels, levels.len(), 1)?;
        let mut kernel = chosen_kernel(kernel, seen, Some(n))?.expect("every value was seen");
        if kernel.bandwidth() == Some(Bandwidth::Median) && !rows.is_empty() {
            kernel = kernel.with_bandwidth(Bandwidth::Fixed(median_of_levels(&levels, &counts)));
        }
        let is_usable = !matches!(kernel, Kernel::Mixed(..)) && kernel.recipe().is_ok();
        Ok(is_usable.then_some(Self { rows, values, levels, counts, kernel }))
    }

    pub fn untestable(&self, strata: &Strata) -> Option<Untestable> {
        let groups = match strata {
            _ if self.rows.is_empty() => return Some(Untestable::Constant),
            Strata::All(_) => return None,
            Strata::Groups(groups) => groups,
        };
        let entries = self.rows.iter().zip(&self.values);
        let mut entries: Vec<_> =
            entries.map(|(&row, &v)| (groups.labels.codes()[row], v)).collect();
        entries.sort_unstable_by_key(|&(group, _)| group);
        let fills_group = |run: &[(usize, f64)]| run.len() == groups.members[run[0].0].len();
        let is_hidden = entries.chunk_by(|a, b| a == b).all(fills_group);
        is_hidden.then_some(Untestable::Hidden(CONSTANT_WITHIN_GROUPS))
    }

    fn is_classes(&self) -> bool {
        matches!(self.kernel.recipe(), Ok(Recipe::Classes))
    }

    pub fn rarity(&self) -> Rarity {
        match self.is_classes() {
            true => Rarity::of_classes(&self.counts),
            false => Rarity::of_numbers(self.counts.iter().sum(), self.rows.len()),
        }
    }

    /// The features of the rows that are not zero, less those of zero. If they come from a table of the
    /// kernel between the distinct values, that comes too.
    pub fn features(&self) -> Result<Option<(ColumnFeatures, Option<ClassKernel>)>> {
        let size = self.levels.len();
        if size > FEW_LEVELS && !self.is_classes() {
            let values = [&self.values[..], &[0.0]].concat();
            let mut found = match self.kernel {
                Kernel::Rbf(Bandwidth::Fixed(sigma)) => ColumnFeatures::of_waves(&values, sigma)?,
                _ => None,
            };
            if found.is_none() {
                let column = Matrix::row_major(&values, values.len(), 1)?;
                let mut reduced = Reduced::new(Gram::samples(column, &self.kernel)?);
                reduced.try_exact(Some(MAX_EXACT_RANK))?;
                found = ColumnFeatures::of_factor(&reduced.gram()?)?;
            }
            if let Some(features) = found {
                return Ok(Some((features.about_last_row(), None)));
            }
        }
        if size > MAX_LEVELS {
            return Ok(None);
        }
        self.by_table()
    }

    fn by_table(&self) -> Result<Option<(ColumnFeatures, Option<ClassKernel>)>> {
        let size = self.levels.len();
        let (mut table, power) = if self.is_classes() {
            let kernel = ClassKernel::new(&self.kernel, &self.levels, &self.counts, "a column")?;
            ((0..size * size).map(|at| kernel.entry(at / size, at % size)).collect(), 0)
        } else {
            let column = Matrix::row_major(&self.levels, size, 1)?;
            let (gram, power) = Gram::samples(column, &self.kernel)?.standardised();
            // The general route names the column whose kernel overflows.
            let Ok(table) = gram.submatrix(&Vec::from_iter(0..size)) else { return Ok(None) };
            (table, power)
        };
        let level = |value: f64| self.levels.partition_point(|&level| level < value);
        let peak = table.iter().fold(0.0, |peak: f64, entry| peak.max(entry.abs()));
        let (zero, exponent) = (level(0.0), binary_exponent(peak));
        let (from_zero, unit) =
            (table[zero * size..][..size].to_vec(), times_power_of_two(1.0, -exponent));
        for (at, entry) in table.iter_mut().enumerate() {
            *entry =
                ((*entry - from_zero[at % size]) - (from_zero[at / size] - from_zero[zero])) * unit;
        }
        let factor = SmallFactor::new(&table, size, 1e-14);
        let codes: Vec<usize> = self.values.iter().map(|&value| level(value)).collect();
        let by_row =
            factor.features.chunks_exact(size).flat_map(|of| codes.iter().map(|&code| of[code]));
        let features = ColumnFeatures {
            values: by_row.collect(),
            rank: factor.rank(),
            listed: codes.len(),
            exponent: power + exponent,
            // The entries of classes are exact, however small.
            least_norm: if self.is_classes() { 0.0 } else { MIN_TABLE_SIGNAL * codes.len() as f64 },
        };
        let table =
            (size <= FEW_LEVELS).then(|| ClassKernel::Table { entries: table.into(), size });
        Ok((features.rank > 0).then_some((features, table)))
    }
}
