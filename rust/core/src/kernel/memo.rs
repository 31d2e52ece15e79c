//! The measures between few but long rows, kept so that later passes need not compute them again.

use std::ops::Range;
use std::sync::Arc;

use super::{Measure, Pairwise, Profile, Workspace};
use crate::error::Result;
use crate::exec::Job;
use crate::linalg::mirror_upper;
use crate::matrix::{blocks, with_values};
use crate::memory::try_zeros;
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// A memo takes at most 32 MiB.
const MAX_ROWS: usize = 2048;
/// Storing an entry in new memory and reading it back costs about this much.
const ENTRY_CYCLES: f64 = 8.0;

#[derive(Debug, Clone)]
pub(crate) struct Memo {
    /// Row by row, by the row numbers of the data.
    values: Arc<Vec<f64>>,
    stride: usize,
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
        let stride = n.next_multiple_of(MAX_LANES);
        let mut values = try_zeros(stride, stride)?;
        let bands = values.chunks_mut(side * stride).zip(blocks(0..n, side));
        let cycles = (n * n / 2) as f64 * self.cycles_per_entry();
        Job::each_mut(bands, cycles, |workspace: &mut Workspace, _, (band, rows)| {
            for cols in blocks(rows.start..n, side) {
                let tile = measures.tile(workspace, rows.clone(), cols.clone())?;
                with_values!(tile, data => vectorize!(_ => for row in 0..rows.len() {
                    convert(&data[row * tile.row_stride..], &mut band[row * stride..][cols.clone()]);
                }));
            }
            Ok(())
        })?;
        mirror_upper(&mut values, n, stride);
        let values = Arc::new(values);
        self.memo = Some(Memo {
            values,
            stride,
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
        let factor = self.factor;
        vectorize!(_ => for (row, out) in rows.clone().zip(out.chunks_exact_mut(stride)) {
            let values = &self.values[pairs.left.source_row(row) * self.stride..][..self.stride];
            let (out, spare) = out.split_at_mut(cols.len());
            spare.fill(T::default());
            match pairs.right().subset {
                None => for (out, value) in out.iter_mut().zip(&values[cols.clone()]) {
                    *out = T::from_f64(value * factor);
                },
                Some(subset) => for (out, &col) in out.iter_mut().zip(&subset[cols.clone()]) {
                    *out = T::from_f64(values[col] * factor);
                },
            }
        });
    }
}
