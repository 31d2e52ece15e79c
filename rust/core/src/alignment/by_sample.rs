//! The sums of a kernel matrix whose rows are some samples, one after another. They give the MMD of
//! each pair of samples, and the witness.

use std::ops::Range;

use super::classes::class_sums;
use super::conditioning::{Conditioned, Conditioning};
use super::observed::{Centred, Observed, centring};
use super::outliers::Split;
use super::settle::settle;
use super::sums::{OperandSums, Request, Sums};
use super::tile_sums::{Extras, TileSums};
use crate::error::Result;
use crate::exec::{Grid, Job, TileReducer, Window, checkpoint, checkpoint_at, sweep};
use crate::features::RowSource;
use crate::gram::{Classes, Factor, Gram, TileSpace};
use crate::labels::Labels;
use crate::lattice::Lattice;
use crate::linalg::Panels;
use crate::matrix::Matrix;
use crate::memory::{ensure_fits, try_zeros};
use crate::scalar::times_power_of_two;
use crate::simd::{add_to, dot, sum};
use crate::sorted::class_rows;

/// Sums of K′, in the units of `all`. All but `all.diagonal` leave out the diagonal.
pub(crate) struct SampleSums {
    /// The rows of each sample.
    spans: Vec<Range<usize>>,
    all: OperandSums,
    /// Each row's sum over its own sample.
    within: Vec<f64>,
    /// The sum of the block of each two samples: row-major, in the upper triangle.
    blocks: Vec<f64>,
    /// What a [`TileSummer`] found.
    pub further: Vec<f64>,
}

/// Further sums over K′ that are taken in the same pass, while each tile is in cache.
pub(crate) trait TileSummer: Sync {
    /// The side of the tiles must be a multiple of this.
    fn granule(&self) -> usize;

    fn cycles_per_entry(&self) -> f64;

    /// The sums of the entries of `tile` less `shift`, and of its mirror image.
    fn sums(&self, window: &Window, tile: Matrix<'_>, shift: f64) -> Vec<f64>;
}

impl SampleSums {
    /// `samples` numbers the samples in order, so its codes ascend.
    fn zeros(samples: &Labels) -> Result<Self> {
        let (n, count, mut end) = (samples.codes().len(), samples.counts().len(), 0);
        let span = |&size: &usize| {
            end += size;
            end - size..end
        };
        let (spans, all) = (samples.counts().iter().map(span).collect(), Sums::zeros(n, 1)?);
        let all = all.operands.into_iter().next().expect("one operand");
        let (within, blocks) = (try_zeros(n, 1)?, try_zeros(count, count)?);
        Ok(Self { spans, all, within, blocks, further: Vec::new() })
    }

    /// [`Observed::tiled`] of `k` and the balanced kernel of its samples, and from the same pass these sums.
    pub fn tiled<'g>(
        [k, l]: &'g [Gram<'_>; 2],
        unbiased: bool,
        further: Option<&dyn TileSummer>,
    ) -> Result<(Self, Observed, [Centred<'g>; 2])> {
        let (samples, request) = (samples_of(l), Request::new(centring(unbiased)));
        let (granule, cycles) =
            further.map_or((1, 0.0), |it| (it.granule(), it.cycles_per_entry()));
        let side = k.tile_side().next_multiple_of(granule);
        let (grid, mut found) = (Grid::half(k.n(), side, k.cycles_per_entry() + cycles), None);
        let pass = |operands: &[Conditioned<'_>]| {
            let reducer = SumBlocks { operand: &operands[0], samples: samples.codes(), further };
            let mut sums = sweep(&grid, &reducer, Self::zeros(samples)?)?;
            sums.all.cols.clone_from(&sums.all.rows);
            Ok(Sums::new(vec![0.0], vec![found.insert(sums).all.clone()]))
        };
        let largest = |operands: &[Conditioned<'_>], _| operands[0].largest_entry(request.centring);
        let (mut sums, mut operands) = settle(std::slice::from_ref(k), request, pass, largest)?;
        let mut found = found.expect("settling makes a pass");
        found.all.exponent = sums.operands[0].exponent;

        let sizes = || samples.counts().iter().map(|&size| size as f64);
        let weights = || samples.codes().iter().map(|&code| 1.0 / samples.counts()[code] as f64);
        let squares = sizes().map(|size| 1.0 - 1.0 / size).sum();
        let rows = weights().map(|weight| 1.0 - weight).collect();
        let cross = sizes().enumerate().map(|(a, size)| found.block(a, a) / size).sum();
        sums.operands.push(OperandSums::symmetric(squares, rows, weights().collect()));
        sums.cross = vec![0.0, cross, 0.0, 0.0];
        let unshifted = Conditioning { shift: Some(0.0), ..Conditioning::default() };
        operands.push(Conditioned::new(l.clone(), unshifted)?);
        let (observed, centred) = Observed::settled([k, l], &sums, operands, unbiased)?;
        Ok((found, observed, centred))
    }

    /// From the factor of `k` or, if it has none, from its `lattice` or its sorted column. `l` is as for
    /// [`Self::tiled`], and `observed` is their statistic.
    pub fn untiled(
        [k, l]: &[Gram<'_>; 2],
        lattice: Option<&Lattice<'_>>,
        observed: &Observed,
    ) -> Result<Self> {
        let (samples, mut sums) = (samples_of(l), Self::zeros(samples_of(l))?);
        sums.all.exponent = k.exponent();
        match (k.factor(), &observed.split) {
            (_, Some([split, _])) => sums.add_split(&Split::resumed(k, split)?)?,
            (Some(Factor::Features(features)), _) => sums.add_features(features, samples)?,
            (Some(Factor::Classes(classes)), _) => sums.add_classes(classes, samples)?,
            (None, _) => {
                let add = |sample, rows: &[f64]| sums.add_rows(sample, rows);
                match lattice {
                    Some(lattice) => lattice.class_rows(samples, add)?,
                    None => class_rows(k, samples, add)?,
                }
            }
        }
        sums.all.cols.clone_from(&sums.all.rows);
        Ok(sums)
    }

    /// In linear time, for the matrix whose entry (i, j) is that of a small square `table` at the
    /// `codes` of the two rows.
    pub fn of_table(table: &[f64], codes: &[usize], samples: &Labels) -> Result<Self> {
        let (mut sums, size) = (Self::zeros(samples)?, table.len().isqrt());
        let count = sums.spans.len();
        let mut counts = vec![vec![0.0; size]; count];
        samples.codes().iter().zip(codes).for_each(|(&a, &code)| counts[a][code] += 1.0);
        // For each sample and code, the sum over that sample of a row with that code.
        let over =
            |counts: &Vec<f64>| table.chunks_exact(size).map(|row| dot(row, counts)).collect();
        let totals: Vec<Vec<f64>> = counts.iter().map(over).collect();
        let mut whole_rows = vec![0.0; size];
        totals.iter().for_each(|totals| add_to(&mut whole_rows, totals));
        sums.all.diagonal = codes.iter().map(|code| table[code * (size + 1)]).collect();
        for (a, span) in sums.spans.iter().enumerate() {
            for row in span.clone() {
                sums.within[row] = totals[a][codes[row]] - sums.all.diagonal[row];
                sums.all.rows[row] = whole_rows[codes[row]] - sums.all.diagonal[row];
            }
            (a..count).for_each(|b| sums.blocks[a * count + b] = dot(&totals[a], &counts[b]));
            sums.blocks[a * count + a] -= sum(&sums.all.diagonal[span.clone()]);
        }
        sums.all.cols.clone_from(&sums.all.rows);
        Ok(sums)
    }

    /// Adds each row's sum over sample `a`.
    fn add_rows(&mut self, a: usize, rows: &[f64]) {
        let (count, own) = (self.spans.len(), self.spans[a].clone());
        add_to(&mut self.all.rows, rows);
        self.within[own.clone()].copy_from_slice(&rows[own]);
        (a..count).for_each(|b| self.blocks[a * count + b] = sum(&rows[self.spans[b].clone()]));
    }

    fn add_features(&mut self, features: &RowSource<'_>, samples: &Labels) -> Result<()> {
        let (n, width, count) = (features.rows(), features.cols(), self.spans.len());
        let totals = class_sums(features, samples, 0..n, 0..width, &mut Panels::default())?;
        let total = |sample: usize| &totals[sample * (totals.len() / count)..][..width];
        self.all.diagonal = features.squared_norms()?;
        // The features are centred, so each whole row adds up to 0.
        self.all.rows = self.all.diagonal.iter().map(|own| -own).collect();
        for (a, span) in self.spans.iter().enumerate() {
            checkpoint()?;
            let (rows, own) = (Vec::from_iter(span.clone()), &self.all.diagonal[span.clone()]);
            let products = features.select(Some(&rows)).dots(total(a))?;
            for ((out, product), own) in self.within[span.clone()].iter_mut().zip(products).zip(own)
            {
                *out = product - own;
            }
            (a..count).for_each(|b| self.blocks[a * count + b] = dot(total(a), total(b)));
            self.blocks[a * count + a] -= sum(own);
        }
        Ok(())
    }

    fn add_split(&mut self, split: &Split<'_>) -> Result<()> {
        (self.all.diagonal, self.all.rows) = (split.diagonal(), split.sums.lines.clone());
        let (count, mut totals) = (self.spans.len(), Vec::<Vec<f64>>::new());
        for (b, span) in self.spans.iter().enumerate() {
            let [of_bulk, _] = split.bulk_source().column_sums(span.clone())?;
            let (within, total) = split.lines_within(span.clone(), &of_bulk)?;
            (0..b).for_each(|a| self.blocks[a * count + b] = dot(&totals[a], &total));
            self.blocks[b * count + b] = sum(&within);
            self.within[span.clone()].copy_from_slice(&within);
            totals.push(total);
        }
        Ok(())
    }

    fn add_classes(&mut self, classes: Classes<'_>, samples: &Labels) -> Result<()> {
        let (codes, count) = (samples.codes(), self.spans.len());
        ensure_fits::<usize>(codes.len(), 6)?;
        for (class, rows) in classes.labels.members().iter().enumerate() {
            checkpoint_at(class)?;
            let weight = classes.weight(class);
            let cells: Vec<_> = rows.chunk_by(|&a, &b| codes[a] == codes[b]).collect();
            for (place, cell) in cells.iter().enumerate() {
                for &row in *cell {
                    self.all.diagonal[row] = weight;
                    self.all.rows[row] = weight * (rows.len() - 1) as f64;
                    self.within[row] = weight * (cell.len() - 1) as f64;
                }
                let blocks = &mut self.blocks[codes[cell[0]] * count..];
                for other in &cells[place..] {
                    let partners = other.len() - usize::from(other[0] == cell[0]);
                    blocks[codes[other[0]]] += weight * cell.len() as f64 * partners as f64;
                }
            }
        }
        Ok(())
    }

    fn block(&self, a: usize, b: usize) -> f64 {
        self.blocks[a.min(b) * self.spans.len() + a.max(b)]
    }

    fn in_units(&self, value: f64) -> f64 {
        times_power_of_two(value, self.all.exponent)
    }

    /// The r for which K′ᵢⱼ - rᵢ - rⱼ is centred.
    pub fn offsets(&self, unbiased: bool) -> Vec<f64> {
        let [offsets, _] = self.all.centring_offsets(centring(unbiased));
        offsets
    }

    /// MMD² of each two samples, row-major.
    pub fn pairwise(&self, unbiased: bool) -> Result<Vec<f64>> {
        let (count, size) = (self.spans.len(), |a: usize| self.spans[a].len() as f64);
        let mean_within = |a: usize| match unbiased {
            true => self.block(a, a) / (size(a) * (size(a) - 1.0)),
            false => {
                (self.block(a, a) + sum(&self.all.diagonal[self.spans[a].clone()]))
                    / size(a).powi(2)
            }
        };
        let means: Vec<f64> = (0..count).map(mean_within).collect();
        let mut values = try_zeros(count, count)?;
        Job::each_mut(values.chunks_mut(count), 20.0 * self.blocks.len() as f64, |(), a, row| {
            for b in (0..count).filter(|&b| b != a) {
                let value = means[a] + means[b] - 2.0 * self.block(a, b) / (size(a) * size(b));
                row[b] = self.in_units(value);
            }
            Ok(())
        })?;
        Ok(values)
    }

    /// For two samples: each row's mean of the centred matrix over the first, less that over the second.
    pub fn witness(&self, unbiased: bool) -> Vec<f64> {
        let (offsets, n) = (self.offsets(unbiased), self.all.n);
        let mut witness = Vec::with_capacity(n);
        for (span, sign) in self.spans.iter().zip([1.0, -1.0]) {
            let (size, all_offsets) = (span.len() as f64, sum(&offsets[span.clone()]));
            // A centred row adds up to 0, so its sum over the other sample is minus that over its own.
            let partners = size - f64::from(unbiased);
            let weight = sign * (1.0 / partners + 1.0 / (n as f64 - size));
            witness.extend(span.clone().map(|row| {
                let others = self.within[row] - (size - 2.0) * offsets[row] - all_offsets;
                let own = if unbiased { 0.0 } else { self.all.diagonal[row] - 2.0 * offsets[row] };
                self.in_units(weight * (others + own))
            }));
        }
        witness
    }

    /// The biased MMD² of each row against all the others.
    pub fn of_single_rows(&self) -> Vec<f64> {
        let (offsets, n) = (self.offsets(false), self.all.n as f64);
        let mmd = |(own, offset)| self.in_units((own - 2.0 * offset) * (n / (n - 1.0)).powi(2));
        self.all.diagonal.iter().zip(offsets).map(mmd).collect()
    }
}

fn samples_of<'g>(l: &'g Gram<'_>) -> &'g Labels {
    l.classes().expect("the samples are classes").0
}

/// Cuts each tile where a sample ends, so that every piece lies in one block.
struct SumBlocks<'s> {
    operand: &'s Conditioned<'s>,
    /// The sample of each row.
    samples: &'s [usize],
    further: Option<&'s dyn TileSummer>,
}

impl SumBlocks<'_> {
    fn pieces(&self, rows: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut end = rows.start;
        self.samples[rows.clone()].chunk_by(usize::eq).map(move |piece| {
            end += piece.len();
            end - piece.len()..end
        })
    }
}

impl TileReducer for SumBlocks<'_> {
    type Scratch = TileSpace;
    type Partial = (Vec<(Window, TileSums<1>)>, Vec<f64>);
    type Total = SampleSums;

    fn reduce(&self, window: &Window, space: &mut TileSpace) -> Result<Self::Partial> {
        let tile = self.operand.tile(space, &Window { mirrored: false, ..window.clone() })?;
        let within =
            |part: &Range<usize>, all: &Range<usize>| part.start - all.start..part.end - all.start;
        let mut found = Vec::new();
        for rows in self.pieces(&window.rows) {
            let is_needed = |cols: &Range<usize>| !window.upper_only() || cols.start >= rows.start;
            for cols in self.pieces(&window.cols).filter(is_needed) {
                let block = tile.block(within(&rows, &window.rows), within(&cols, &window.cols));
                let piece = Window { rows: rows.clone(), cols, mirrored: true };
                let sums =
                    TileSums::of_tiles([self.operand], [block], &piece, Extras::default(), &mut []);
                found.push((piece, sums));
            }
        }
        let shift = self.operand.pending_shift().unwrap_or(0.0);
        Ok((found, self.further.map_or(Vec::new(), |further| further.sums(window, tile, shift))))
    }

    fn merge(&self, total: &mut SampleSums, _: &Window, (pieces, further): Self::Partial) {
        total.further.resize(further.len(), 0.0);
        add_to(&mut total.further, &further);
        for (piece, sums) in pieces {
            sums.add_to(std::slice::from_mut(&mut total.all), &piece);
            let [a, b] = [&piece.rows, &piece.cols].map(|range| self.samples[range.start]);
            let lines = sums.first_lines(&piece);
            total.blocks[a.min(b) * total.spans.len() + a.max(b)] +=
                sum(lines[0]) * if a == b { 2.0 } else { 1.0 };
            if a == b {
                add_to(&mut total.within[piece.rows], lines[0]);
                add_to(&mut total.within[piece.cols], lines[1]);
            }
        }
    }
}
