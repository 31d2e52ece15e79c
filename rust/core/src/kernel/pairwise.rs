//! A kernel bound to its samples, ready to give any tile of its matrix.

use std::ops::Range;
use std::sync::Arc;

use super::buffers::Buffers;
use super::measure::MAX_DIRECT_COLUMNS;
use super::memo::Memo;
use super::{Measure, Profile};
use crate::error::Result;
use crate::features::{Features, Summary};
use crate::linalg::{DEPTH, MIRROR_CYCLES, PANEL, mirror_upper};
use crate::matrix::{Matrix, Part, with_values};
use crate::scalar::{Precision, Real};

/// Up to this many rows, a second tile costs more than a second thread saves.
const MAX_LONE_TILE: usize = 160;

/// From this length of a row on, threads can share one tile by its columns.
const LONG_ROW: usize = 1000;
/// Up to this many such rows are then packed only once.
const MAX_LONG_TILE: usize = 640;

/// `profile(measure(left row, right row))`. A distance weighs each column by its scale in `left`.
#[derive(Debug, Clone)]
pub(crate) struct Pairwise<'a> {
    pub left: Features<'a>,
    /// `None` when the rows of `left` meet themselves.
    pub right: Option<Features<'a>>,
    pub measure: Measure,
    /// For a squared distance: the columns of categories, whose differences count as 1 at most.
    pub categorical: Option<Arc<[bool]>>,
    pub profile: Profile,
    pub precision: Precision,
    /// Tiles leave out the profile's value at zero.
    pub relative: bool,
    pub memo: Option<Memo>,
    /// The bandwidth, if it is the median distance.
    pub median: Option<f64>,
}

/// One thread's scratch space for one [`Pairwise`].
#[derive(Default)]
pub(crate) struct Workspace {
    single: Buffers<f32>,
    double: Buffers<f64>,
}

impl Workspace {
    pub fn forget_rows(&mut self) {
        self.single.forget_rows();
        self.double.forget_rows();
    }
}

impl<'a> Pairwise<'a> {
    pub fn new(
        left: Features<'a>,
        right: Option<Features<'a>>,
        measure: Measure,
        profile: Profile,
    ) -> Self {
        let precision = right.iter().map(Features::precision).fold(left.precision(), Ord::max);
        let (categorical, memo, median) = (None, None, None);
        Self {
            left,
            right,
            measure,
            categorical,
            profile,
            precision,
            relative: false,
            memo,
            median,
        }
    }

    /// A profile of distances with column `c` times `scale(c)`. Both sides take the centre of `summary`.
    pub fn radial(
        left: Features<'a>,
        right: Option<Features<'a>>,
        summary: &Summary,
        scale: impl Fn(usize) -> f64,
        (measure, profile): (Measure, Profile),
    ) -> Self {
        let right = right.map(|right| right.centred(summary, &scale));
        Self::new(left.centred(summary, &scale), right, measure, profile)
    }

    pub(super) fn is_categorical(&self, col: usize) -> bool {
        self.categorical.as_ref().is_some_and(|marks| marks[col])
    }

    /// Whether a distance is summed from differences, rather than expanded into dot products.
    pub(super) fn is_direct(&self) -> bool {
        self.measure == Measure::L1
            || self.left.cols() <= MAX_DIRECT_COLUMNS
            || self.categorical.is_some()
    }

    pub fn right(&self) -> &Features<'a> {
        self.right.as_ref().unwrap_or(&self.left)
    }

    /// The side of the square tiles that suit this kernel.
    pub fn tile_side(&self) -> usize {
        // Rows are packed anew for each tile. For long ones, larger tiles repay leaving the cache.
        let (most, alone) = match if self.usable_memo().is_some() { 1 } else { self.left.cols() } {
            0..=DEPTH => (192, MAX_LONE_TILE),
            cols if cols <= 4 * DEPTH => (288, MAX_LONE_TILE),
            cols if cols < LONG_ROW => (384, MAX_LONE_TILE),
            cols if cols < 2 * LONG_ROW => (384, MAX_LONG_TILE),
            _ => (MAX_LONG_TILE, MAX_LONG_TILE),
        };
        // Equal bands, so that threads finish together.
        let n = self.left.rows().max(self.right().rows());
        let bands = if n > alone { n.div_ceil(most).max(2) } else { 1 };
        n.div_ceil(bands).next_multiple_of(PANEL)
    }

    /// Roughly, for scheduling.
    pub fn cycles_per_entry(&self) -> f64 {
        let d = if self.usable_memo().is_some() { 1 } else { self.left.cols() };
        let direct = d == 1 || self.is_direct();
        let profile = match self.profile {
            Profile::Identity => 0.3,
            Profile::Power { degree, .. } => 0.3 + 0.1 * f64::from(degree),
            _ => 1.5,
        };
        // Beside few rows, fetching the others takes longer than the arithmetic.
        let fetching = self
            .right
            .as_ref()
            .map_or(0.0, |right| 0.5 / right.rows().min(self.left.rows()) as f64);
        profile + d as f64 * fetching.max(if direct { 1.0 / 8.0 } else { 1.0 / 16.0 })
    }

    /// The entries between `rows` of the left operand and `cols`, the rows of the right one.
    pub fn tile<'w>(
        &self,
        workspace: &'w mut Workspace,
        rows: Range<usize>,
        cols: Range<usize>,
        part: Part,
    ) -> Result<Matrix<'w>> {
        match self.precision {
            Precision::Single => self.fill(&mut workspace.single, [&rows, &cols], part),
            Precision::Double => self.fill(&mut workspace.double, [&rows, &cols], part),
        }
    }

    fn fill<'w, T: Real>(
        &self,
        buffers: &'w mut Buffers<T>,
        [rows, cols]: [&Range<usize>; 2],
        part: Part,
    ) -> Result<Matrix<'w>> {
        let by_half = part == Part::Upper || self.cycles_per_entry() > MIRROR_CYCLES;
        let upper_only = self.is_diagonal([rows, cols]) && by_half;
        self.measure_tile(buffers, [rows, cols], upper_only)?;
        let (values, stride) = (&mut *buffers.values, buffers.stride);
        match upper_only {
            true => self.profile.apply_to_upper(values, rows.len(), stride, self.relative),
            false => self.profile.apply(&mut values[..rows.len() * stride], self.relative),
        }
        if upper_only && part == Part::Whole {
            mirror_upper(values, rows.len(), stride);
        }
        Ok(Matrix::strided(&values[..rows.len() * stride], rows.len(), cols.len(), stride))
    }

    /// The distance measure of one pair, from differences in `f64`.
    pub fn distance(&self, row: usize, col: usize) -> f64 {
        let (left, right) = (self.left.data, self.right().data);
        let a_start = self.left.source_row(row) * left.row_stride;
        let b_start = self.right().source_row(col) * right.row_stride;
        with_values!(left, a => with_values!(right, b => {
            // As where a landmark meets itself.
            let is_alike = (left.col_stride, left.precision()) == (right.col_stride, right.precision());
            if is_alike && std::ptr::addr_eq(&a[a_start], &b[b_start]) {
                return 0.0;
            }
            let term = |c: usize| {
                let (a, b) = (a[a_start + c * left.col_stride], b[b_start + c * right.col_stride]);
                let gap = Into::<f64>::into(a) - Into::<f64>::into(b);
                let gap = if self.is_categorical(c) { gap.abs().min(1.0) } else { gap };
                let difference = gap * self.left.column(c).scale;
                if self.measure == Measure::L1 { difference.abs() } else { difference * difference }
            };
            (0..left.cols).map(term).sum()
        }))
    }
}
