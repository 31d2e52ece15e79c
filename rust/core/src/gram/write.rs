//! Writing a whole matrix from its tiles.

use std::ops::Range;

use super::{Affine, Form, Gram, Margin, TileSpace};
use crate::error::{Error, Result, ensure_equal};
use crate::exec::{Disjoint, Grid, Job};
use crate::kernel::{COLUMNS_PER_ROW, Kernel, Recipe};
use crate::linalg::{Axis, MIRROR_CYCLES, Panels};
use crate::matrix::{Matrix, Part, blocks, with_values};
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// Writing an entry to new memory, page faults included.
const WRITE_CYCLES: f64 = 1.0;
/// How far ahead of the stores their cache lines are fetched.
const ROWS_AHEAD: usize = 2;
/// Cheap entries go out in long runs, which memory takes fastest.
const FLAT_TILE: (usize, usize) = (64, 512);
/// This many rows of such a tile stay in the first-level cache.
const FLAT_STRIP: usize = 8;
/// A matrix is computed as its transpose, so many rows at a time, if its own rows are at most a cache
/// line, or few enough entries long for the samples to be read where they lie.
const MAX_TURNED_BYTES: usize = 64;
const MAX_TURNED_COLUMNS: usize = 24;
const TURNED_ROWS: usize = 192;

/// Writes the matrix of `kernel` between the rows of `x` and those of `y` to `out`, row by row.
///
/// Without `y` it is that of `x` with itself, and exactly symmetric. With `y`, a median bandwidth
/// comes from `y`, so that new rows against the training rows match the training matrix.
///
/// ```
/// use kernalign::{Kernel, Matrix, kernel_matrix_into};
///
/// let x = Matrix::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2)?;
/// let mut k = [0.0_f64; 4];
/// kernel_matrix_into(x, None, &Kernel::Linear, &mut k)?;
/// assert_eq!(k, [5.0, 11.0, 11.0, 25.0]);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn kernel_matrix_into<T: Real>(
    x: Matrix<'_>,
    y: Option<Matrix<'_>>,
    kernel: &Kernel,
    out: &mut [T],
) -> Result<()> {
    let other = y.unwrap_or(x);
    ensure_equal(other.cols, x.cols, || {
        format!("{} needs as many columns as {}", x.name, other.name)
    })?;
    [x, other].iter().try_for_each(Matrix::ensure_not_empty)?;
    // A NaN or an infinity reaches the products, so those need no pass to look for one.
    let gram = match kernel.recipe()? {
        recipe @ (Recipe::Projective(_) | Recipe::Features { .. }) => Gram::products(x, y, &recipe),
        recipe => Gram::between(x, y, recipe),
    };
    let mut gram = gram?.in_precision(T::PRECISION);
    let most =
        MAX_TURNED_COLUMNS.min(x.cols / COLUMNS_PER_ROW).max(MAX_TURNED_BYTES / size_of::<T>());
    let outcome = if other.rows <= most.min(x.rows / 2) && gram.swap_operands() {
        gram.write_turned((other.rows, x.rows), out)
    } else {
        gram.write_block((x.rows, other.rows), y.is_none(), out)
    };
    match outcome {
        Err(overflow @ Error::Numerical(_)) => {
            [x, other].iter().try_for_each(Matrix::ensure_finite).and(Err(overflow))
        }
        outcome => outcome,
    }
}

impl Gram<'_> {
    /// Writes all n × n entries to `out`, row by row.
    pub fn write<T: Real>(&self, out: &mut [T]) -> Result<()> {
        self.write_block((self.n(), self.n()), true, out)
    }

    fn write_block<T: Real>(
        &self,
        shape: (usize, usize),
        symmetric: bool,
        out: &mut [T],
    ) -> Result<()> {
        if let Form::Computed { pairwise, margin: Margin::None, .. } = &self.form
            && pairwise.has_short_products::<T>()
        {
            ensure_size(shape, out)?;
            return pairwise.write_products(out)?.then_some(()).ok_or_else(|| overflow::<T>(self));
        }
        // Products of a few columns are symmetric to the last bit, and cost less than mirroring.
        let mirror = symmetric && self.cycles_per_entry() > MIRROR_CYCLES;
        write_tiles(self, shape, mirror, self.true_units()?.as_ref(), out)
    }

    /// Writes the transpose of a matrix with few rows.
    fn write_turned<T: Real>(&self, shape @ (few, _): (usize, usize), out: &mut [T]) -> Result<()> {
        // One row lies in memory as one column does.
        if few == 1 {
            return self.write_block(shape, false, out);
        }
        ensure_size(shape, out)?;
        let (affine, cycles) =
            (self.true_units()?, out.len() as f64 * (self.cycles_per_entry() + WRITE_CYCLES));
        let task_rows = TURNED_ROWS * (shape.1 / (16 * TURNED_ROWS)).clamp(1, 16);
        Job::each_mut(
            out.chunks_mut(task_rows * few),
            cycles,
            |(space, turned): &mut (TileSpace, Panels<T>), task, out| {
                for (first, out) in
                    (task * task_rows..).step_by(TURNED_ROWS).zip(out.chunks_mut(TURNED_ROWS * few))
                {
                    let cols = first..first + out.len() / few;
                    let tile = self.tile(space, 0..few, cols, Part::Whole, affine.as_ref())?;
                    let axis = |len, stride| Axis { range: 0..len, stride, subset: None };
                    with_values!(tile, data => turned.pack(data, &axis(tile.cols, 1), &axis(few, tile.row_stride)));
                    turned.unpack(out);
                    if !are_finite(out) {
                        return Err(overflow::<T>(self));
                    }
                }
                Ok(())
            },
        )
    }
}

/// Writes the top right block of `gram` with the given `shape`.
pub(crate) fn write_tiles<T: Real>(
    gram: &Gram<'_>,
    shape: (usize, usize),
    symmetric: bool,
    affine: Option<&Affine>,
    out: &mut [T],
) -> Result<()> {
    ensure_size(shape, out)?;
    // Stacked labels put the right operand's after the left's.
    let first_col = if let Form::Classes { .. } = gram.form { gram.n() - shape.1 } else { 0 };
    let (side, cycles) = (gram.tile_side(), gram.cycles_per_entry() + WRITE_CYCLES);
    let (grid, strip) = match symmetric {
        true => (Grid::half(shape.0, side, cycles), side),
        false if gram.cycles_per_entry() > MIRROR_CYCLES => {
            (Grid::full(shape, (side, side), cycles), side)
        }
        false if shape.1 < FLAT_TILE.1 / 2 => (Grid::full(shape, FLAT_TILE, cycles), FLAT_TILE.0),
        false => (Grid::full(shape, FLAT_TILE, cycles), FLAT_STRIP),
    };
    let target = Target { values: Disjoint::new(out), width: shape.1 };
    grid.job().run(|space: &mut TileSpace, task| {
        let (rows, tiles) = grid.task(task);
        let strips =
            |cols: Range<usize>| blocks(rows.clone(), strip).map(move |rows| (rows, cols.clone()));
        for (rows, cols) in tiles.flat_map(strips) {
            let source_cols = first_col + cols.start..first_col + cols.end;
            let tile = gram.tile(space, rows.clone(), source_cols, Part::Whole, affine)?;
            let finite = with_values!(tile, data => vectorize!(simd => {
                if symmetric && rows != cols {
                    target.mirror(simd, data, tile, &rows, &cols);
                }
                target.copy(simd, data, tile, &rows, &cols)
            }));
            if !finite {
                return Err(overflow::<T>(gram));
            }
        }
        Ok(())
    })
}

fn ensure_size<T>((rows, cols): (usize, usize), out: &[T]) -> Result<()> {
    ensure_equal(rows.saturating_mul(cols), out.len(), || {
        "the output needs one value per entry".into()
    })
}

fn overflow<T: Real>(gram: &Gram<'_>) -> Error {
    let wider = if T::PRECISION == Precision::Single { ", or use float64" } else { "" };
    Error::Numerical(format!(
        "the kernel values of {} overflow; rescale the data{wider}",
        gram.name
    ))
}

/// The output. The grid gives each tile, with its mirror image, to exactly one task.
struct Target<'a, T> {
    values: Disjoint<'a, T>,
    width: usize,
}

impl<T: Real> Target<'_, T> {
    /// Returns whether all that it wrote is finite.
    #[inline(always)]
    fn copy<S: Simd, U: Real>(
        &self,
        simd: S,
        data: &[U],
        tile: Matrix<'_>,
        rows: &Range<usize>,
        cols: &Range<usize>,
    ) -> bool {
        let len = lanes::<T, S>(simd);
        let zero = splat::<T, S>(simd, 0.0);
        let mut finite = zero.is_finite();
        for (offset, row) in rows.clone().enumerate() {
            // SAFETY: this stretch of the row lies within the task's own tile.
            let out = unsafe { self.values.part(row * self.width + cols.start, cols.len()) };
            let values = &data[offset * tile.row_stride..][..cols.len()];
            for (out, values) in out.chunks_exact_mut(len).zip(values.chunks_exact(len)) {
                prefetch_at(out.as_ptr(), ROWS_AHEAD * self.width);
                let vector = load::<T, S>(simd, values);
                finite &= vector.is_finite();
                store(vector, out);
            }
            if let Some(last) = cols.len().checked_sub(len) {
                // The last vector overlaps the one before it.
                let vector = load::<T, S>(simd, &values[last..]);
                finite &= vector.is_finite();
                store(vector, &mut out[last..]);
            } else {
                let vector = load_padded::<T, S>(simd, values);
                finite &= vector.is_finite();
                out.copy_from_slice(&vector.as_slice()[..cols.len()]);
            }
        }
        finite.all_true()
    }

    #[inline(always)]
    fn mirror<S: Simd, U: Real>(
        &self,
        simd: S,
        data: &[U],
        tile: Matrix<'_>,
        rows: &Range<usize>,
        cols: &Range<usize>,
    ) {
        let len = lanes::<T, S>(simd);
        for across in blocks(0..tile.cols, len) {
            for down in blocks(0..tile.rows, len) {
                let mut square = [splat::<T, S>(simd, 0.0); MAX_LANES];
                for (lane, vector) in square[..len].iter_mut().enumerate() {
                    let row = (down.start + lane).min(tile.rows - 1);
                    *vector =
                        load_padded::<T, S>(simd, &data[row * tile.row_stride + across.start..]);
                }
                transpose(&mut square);
                for (lane, &vector) in square[..len].iter().enumerate() {
                    if lane < across.len() {
                        let start = (cols.start + across.start + lane) * self.width
                            + rows.start
                            + down.start;
                        // SAFETY: this stretch lies within the mirror image of the task's own tile.
                        let out = unsafe { self.values.part(start, down.len()) };
                        prefetch_at(out.as_ptr(), len * self.width);
                        if down.len() == len {
                            store(vector, out);
                        } else {
                            out.copy_from_slice(&vector.as_slice()[..down.len()]);
                        }
                    }
                }
            }
        }
    }
}
