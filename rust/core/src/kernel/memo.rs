//! The measures between few but long rows, kept so that later passes need not compute them again.

use std::ops::Range;
use std::sync::Arc;

use super::{Measure, Pairwise, Profile, Workspace};
use crate::error::Result;
use crate::exec::Job;
use crate::matrix::{Part, blocks, nth_block, with_values};
use crate::memory::try_zeros;
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// A memo takes about 20 MiB at most.
const MAX_ROWS: usize = 2048;
/// Storing an entry in new memory and reading it back costs about this much.
const ENTRY_CYCLES: f64 = 8.0;

#[derive(Debug, Clone)]
pub(crate) struct Memo {
    /// Bands of `height` rows of the data, each from the diagonal on, row by row.
    bands: Arc<Vec<Vec<f64>>>,
    height: usize,
    n: usize,
    /// The highest that they may stand for.
    pub precision: Precision,
    /// The scale of the columns at the time, and what turns the values to the present one.
    scale: f64,
    factor: f64,
}

impl Pairwise<'_> {
    /// Computes all measures now, where there are few enough and each costs more than keeping it.
    pub fn remember(&mut self) -> Result<()> {
        let (n, side) = (self.left.rows(), self.tile_side());
        let is_whole = self.right.is_none() && self.left.subset.is_none();
        let least_cycles =
            ENTRY_CYCLES * if self.precision == Precision::Single { 2.0 } else { 1.0 };
        if !is_whole || n > MAX_ROWS || self.cycles_per_entry() < least_cycles {
            return Ok(());
        }
        let measures = Pairwise { profile: Profile::Identity, ..self.clone() };
        let cycles = (n * n / 2) as f64 * self.cycles_per_entry();
        let bands = Job { tasks: n.div_ceil(side), cycles }.collect(|workspace: &mut Workspace, index| {
            let rows = nth_block(index, side, n);
            let (first, mut band) = (rows.start, try_zeros(rows.len(), n - rows.start)?);
            for cols in blocks(first..n, side) {
                let tile = measures.tile(workspace, rows.clone(), cols.clone(), Part::Whole)?;
                with_values!(tile, data => vectorize!(_ => for (row, out) in band.chunks_exact_mut(n - first).enumerate() {
                    convert(&data[row * tile.row_stride..], &mut out[cols.start - first..cols.end - first]);
                }));
            }
            Ok(band)
        })?;
        self.memo = Some(Memo {
            bands: Arc::new(bands),
            height: side,
            n,
            precision: self.precision,
            scale: self.left.column(0).scale,
            factor: 1.0,
        });
        Ok(())
    }

    pub(super) fn usable_memo(&self) -> Option<&Memo> {
        self.memo.as_ref().filter(|memo| memo.precision >= self.precision)
    }
}

impl Memo {
    /// From all n × n measures between rows that are not scaled.
    pub fn of_all(values: Vec<f64>, precision: Precision) -> Self {
        let n = values.len().isqrt();
        Self { bands: Arc::new(vec![values]), height: n, n, precision, scale: 1.0, factor: 1.0 }
    }

    /// For distances between the same rows, whose columns all have another scale.
    pub fn for_scale_of(self, pairs: &Pairwise<'_>) -> Option<Self> {
        let ratio = pairs.left.column(0).scale / self.scale;
        let factor = if pairs.measure == Measure::L1 { ratio } else { ratio * ratio };
        // Beyond this, values that overflowed or vanished might have mattered.
        (1e-12..1e12).contains(&factor).then_some(Self { factor, ..self })
    }

    /// Fills a tile whose rows are `stride` apart.
    pub fn read<T: Real>(
        &self,
        pairs: &Pairwise<'_>,
        [rows, cols]: [&Range<usize>; 2],
        out: &mut [T],
        stride: usize,
    ) {
        let (right, factor) = (pairs.right(), self.factor);
        // For entries below the diagonal: the row of each column, from its diagonal on.
        let mut others: Vec<(usize, &[f64])> = Vec::new();
        vectorize!(_ => for (row, out) in rows.clone().zip(out.chunks_exact_mut(stride)) {
            let row = pairs.left.source_row(row);
            let ((first, own), (out, spare)) = (self.row(row), out.split_at_mut(cols.len()));
            spare.fill(T::default());
            if right.subset.is_none() && first <= cols.start {
                for (out, value) in out.iter_mut().zip(&own[cols.start - first..]) {
                    *out = T::from_f64(value * factor);
                }
                continue;
            }
            if others.is_empty() {
                for col in cols.clone().map(|col| right.source_row(col)) {
                    let (first, values) = self.row(col);
                    others.push((col, &values[col - first..]));
                }
            }
            for (out, &(col, its)) in out.iter_mut().zip(&others) {
                let value = if col >= row { own[col - first] } else { its[row - col] };
                *out = T::from_f64(value * factor);
            }
        });
    }

    /// The first column that is kept of a row, and its values from there on.
    #[inline(always)]
    fn row(&self, row: usize) -> (usize, &[f64]) {
        let first = row / self.height * self.height;
        (
            first,
            &self.bands[row / self.height][(row - first) * (self.n - first)..][..self.n - first],
        )
    }
}
