//! Chosen rows and columns of a kernel matrix, and its diagonal.

use std::ops::Range;

use super::tile::fill;
use super::{Affine, Form, Gram, Margin, TileSpace};
use crate::error::{Result, ensure_equal};
use crate::exec::Job;
use crate::kernel::{Kernel, Measure, Pairwise};
use crate::matrix::{Matrix, Part, nth_block, with_values};
use crate::memory::{ensure_fits, try_zeros};
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::convert;

/// The rows of a submatrix that one task writes.
const BAND: usize = 64;

/// The entries, in their true units, of some rows against some or all of the columns.
pub(crate) struct Excerpt<'e> {
    gram: Gram<'e>,
    affine: Option<Affine>,
    shape: (usize, usize),
    /// For stored entries: which rows and columns, where they are not the first rows and the last columns.
    chosen: [Option<&'e [usize]>; 2],
}

impl Gram<'_> {
    /// Of a symmetric matrix. `cols` of `None` stands for all of them.
    pub(crate) fn excerpt<'e>(
        &'e self,
        rows: &'e [usize],
        cols: Option<&'e [usize]>,
    ) -> Result<Excerpt<'e>> {
        let form = match &self.form {
            Form::Computed { pairwise, exponent, margin } => {
                let (left, right) =
                    (pairwise.left.select(Some(rows)), Some(pairwise.right().select(cols)));
                let (memo, categorical) = (pairwise.memo.clone(), pairwise.categorical.clone());
                let pairwise = Box::new(Pairwise { left, right, memo, categorical, ..**pairwise });
                Form::Computed { pairwise, exponent: *exponent, margin: *margin }
            }
            Form::Classes { labels, kernel } => {
                Form::Classes { labels: labels.as_ref().into(), kernel: kernel.clone() }
            }
            Form::Dense { matrix, symmetric } => {
                Form::Dense { matrix: matrix.in_memory_order(), symmetric: *symmetric }
            }
        };
        let gram = Gram { form, name: self.name };
        let shape = (rows.len(), cols.map_or(self.n(), <[usize]>::len));
        Ok(Excerpt { affine: gram.true_units()?, gram, shape, chosen: [Some(rows), cols] })
    }

    /// The entries between some rows of a symmetric matrix, row by row.
    pub(crate) fn submatrix(&self, rows: &[usize]) -> Result<Vec<f64>> {
        let (excerpt, size) = (self.excerpt(rows, Some(rows))?, rows.len());
        let mut entries = try_zeros(size, size)?;
        let cycles = entries.len() as f64 * (self.cycles_per_entry() + 1.0);
        Job::each_mut(entries.chunks_mut(BAND * size), cycles, |space, band, out| {
            // By symmetry, some columns are the same rows.
            let tile = excerpt.tile(space, nth_block(band, BAND, size))?;
            for (col, out) in out.chunks_exact_mut(size).enumerate() {
                out.iter_mut().enumerate().for_each(|(row, out)| *out = tile.get(row, col));
            }
            Ok(())
        })?;
        Ok(entries)
    }

    pub(crate) fn diagonal(&self) -> Result<Vec<f64>> {
        // With the margins, and the running sums by which landmarks are drawn.
        ensure_fits::<f64>(self.n(), 3)?;
        match &self.form {
            Form::Dense { .. } | Form::Classes { .. } => {
                Ok((0..self.n()).map(|row| self.stored_entry(row, row)).collect())
            }
            Form::Computed { pairwise, exponent, margin } => {
                let mut values = match pairwise.measure {
                    Measure::Dot => pairwise.left.squared_norms()?,
                    _ => vec![0.0; self.n()],
                };
                pairwise.profile.apply(&mut values, false);
                if *margin != Margin::None {
                    for (value, term) in values.iter_mut().zip(self.margin(&pairwise.left)?) {
                        *value = times_power_of_two(*value + 2.0 * term, *exponent);
                    }
                }
                Ok(values)
            }
        }
    }
}

impl<'e> Excerpt<'e> {
    /// The kernel between the rows of `fitted` and those of `new`.
    pub fn between(
        fitted: Matrix<'e>,
        new: Matrix<'e>,
        kernel: &Kernel,
        precision: Precision,
    ) -> Result<Self> {
        ensure_equal(fitted.cols, new.cols, || {
            format!("{} needs as many columns as the fitted rows", new.name)
        })?;
        kernel.ensure_fixed("for new ones")?;
        let mut gram = Gram::between(new, Some(fitted), kernel.recipe()?)?.in_precision(precision);
        // Built the other way round, so that the centre is that of the fitted rows.
        if !gram.swap_operands() {
            gram = Gram::between(fitted, Some(new), kernel.recipe()?)?;
        }
        Ok(Self {
            affine: gram.true_units()?,
            gram,
            shape: (fitted.rows, new.rows),
            chosen: [None; 2],
        })
    }

    pub fn of_matrix(matrix: Matrix<'e>) -> Self {
        let gram = Gram { form: Form::Dense { matrix, symmetric: false }, name: matrix.name };
        Self { gram, affine: None, shape: (matrix.rows, matrix.cols), chosen: [None; 2] }
    }

    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    pub fn cycles_per_entry(&self) -> f64 {
        self.gram.cycles_per_entry()
    }

    /// All the chosen rows, against the given stretch of the chosen columns.
    pub fn tile<'t>(&'t self, space: &'t mut TileSpace, cols: Range<usize>) -> Result<Matrix<'t>> {
        let rows = 0..self.shape.0;
        let [chosen_rows, chosen_cols] = self.chosen;
        let source_row = |row: usize| chosen_rows.map_or(row, |rows| rows[row]);
        Ok(match self.gram.form {
            Form::Computed { .. } => {
                self.gram.tile(space, rows, cols, Part::Whole, self.affine.as_ref())?
            }
            Form::Classes { .. } => fill(&mut space.filled, &rows, &cols, |row, out| {
                let first = self.gram.n().saturating_sub(self.shape.1);
                for (out, col) in out.iter_mut().zip(cols.clone()) {
                    let col = chosen_cols.map_or(first + col, |cols| cols[col]);
                    *out = self.gram.stored_entry(source_row(row), col);
                }
            }),
            Form::Dense { matrix, .. } => with_values!(matrix, data => fill(
                &mut space.filled,
                &rows,
                &cols,
                #[inline(always)]
                |row, out| {
                    let (values, step) = (&data[source_row(row) * matrix.row_stride..], matrix.col_stride);
                    let copy = |(out, col): (&mut f64, usize)| *out = Into::<f64>::into(values[col * step]);
                    match chosen_cols {
                        Some(chosen) => out.iter_mut().zip(chosen[cols.clone()].iter().copied()).for_each(copy),
                        None if step == 1 => convert(&values[cols.start..], out),
                        None => out.iter_mut().zip(cols.clone()).for_each(copy),
                    }
                },
            )),
        })
    }
}

impl Gram<'_> {
    /// Whether the kernel cannot tell two rows apart.
    pub(crate) fn rows_are_equal(&self, a: usize, b: usize) -> bool {
        match &self.form {
            Form::Classes { labels, .. } => labels.codes()[a] == labels.codes()[b],
            Form::Computed { pairwise, .. } => {
                let x = pairwise.left.data;
                (0..x.cols).all(|col| x.get(a, col) == x.get(b, col))
            }
            Form::Dense { matrix, .. } => {
                // Their squared distance in the kernel's own space, against its rounding.
                let own = matrix.get(a, a) + matrix.get(b, b);
                (own - 2.0 * matrix.get(a, b)).abs() <= 4.0 * f64::EPSILON * own.abs()
            }
        }
    }

    /// One entry of a matrix or of labels.
    pub(crate) fn stored_entry(&self, row: usize, col: usize) -> f64 {
        match &self.form {
            Form::Dense { matrix, .. } => matrix.get(row, col),
            Form::Classes { labels, kernel } => {
                kernel.entry(labels.codes()[row], labels.codes()[col])
            }
            Form::Computed { .. } => unreachable!("computed entries come in tiles"),
        }
    }
}
