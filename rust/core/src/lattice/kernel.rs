//! The sums of one lattice's matrix, and its products with vectors.

use std::ops::Range;

use faer::{Mat, MatRef};

use super::nodes::{Features, Nodes, STEP, WINDOW, add_window, dot_window};
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::RowSource;
use crate::gram::Gram;
use crate::kernel::{Measure, Profile};
use crate::labels::Labels;
use crate::matrix::nth_block;
use crate::memory::try_zeros;
use crate::route::Route;
use crate::simd::{add_to, dot};

/// Entries of FᵀF this far from its diagonal are below 1e-16 of those on it.
pub(super) const BAND: usize = 24;
/// A lattice may have this many nodes, and one more for each row. They take 24 bytes each.
const MAX_NODES: usize = 1 << 23;
/// The fewest rows in a task. Longer sums of equal values would gather rounding error.
const TASK_ROWS: usize = 2048;
/// A rough cost of the features of one row, and of one use of them.
pub(super) const FEATURE_CYCLES: f64 = 40.0;
pub(super) const WINDOW_CYCLES: f64 = 15.0;

pub(crate) struct Lattice<'g> {
    pub(super) nodes: Nodes<'g>,
    /// Fᵀ1, then the diagonal of FᵀF, then the entries next to that. The rest of FᵀF follows from
    /// those, since the product of two Gaussians is one about their midpoint.
    moments: Vec<f64>,
    /// ‖K‖² and ‖HKH‖².
    pub squares: f64,
    pub norm: f64,
}

impl<'g> Lattice<'g> {
    /// Whether `gram` is the RBF kernel of one column.
    pub fn suits(gram: &Gram<'_>) -> bool {
        column(gram).is_some() && Route::Lattice.is_allowed()
    }

    /// A rough cost of sorting `n` rows, and of their own sums.
    pub fn cycles(n: usize) -> f64 {
        n as f64 * (200.0 + 4.0 * (n as f64).log2())
    }

    /// `None` unless `gram` [`suits`](Self::suits), and most of its rows have neighbours.
    pub fn new(gram: &Gram<'g>) -> Result<Option<Self>> {
        let Some(column) = column(gram) else { return Ok(None) };
        let Some(nodes) = Nodes::new(column, MAX_NODES + gram.n())? else { return Ok(None) };
        let mut this = Self { nodes, moments: Vec::new(), squares: 0.0, norm: 0.0 };
        let count = this.nodes.count();
        this.moments = this.spread(
            (3, 3),
            |_| true,
            #[inline(always)]
            |_, features, totals| {
                add_window(totals, 1.0, features);
                for apart in 0..2 {
                    let totals = &mut totals[(1 + apart) * count..][..WINDOW - apart];
                    for (node, total) in totals.iter_mut().enumerate() {
                        *total += features[node] * features[node + apart];
                    }
                }
            },
        )?;
        let (sums, n) = (this.sums(), gram.n() as f64);
        let (mut squares, mut mixed) = (0.0, 0.0);
        for apart in 0..BAND {
            checkpoint()?;
            let (factor, entries) = this.band(apart);
            let weighted: Vec<f64> = entries.iter().zip(sums).map(|(a, b)| a * b).collect();
            let copies = if apart == 0 { 1.0 } else { 2.0 };
            squares += copies * factor * factor * dot(entries, entries);
            mixed += copies * factor * dot(&weighted, &sums[apart..]);
        }
        let norm = (squares - 2.0 * mixed / n) + (this.total() / n).powi(2);
        Ok(Some(Self { squares, norm, ..this }))
    }

    /// The same lattice with a copy of its column, to be kept and read many times.
    pub fn into_owned(self) -> Lattice<'static> {
        let Self { nodes, moments, squares, norm } = self;
        Lattice { nodes: nodes.into_owned(), moments, squares, norm }
    }

    /// Fᵀ1.
    pub(super) fn sums(&self) -> &[f64] {
        &self.moments[..self.nodes.count()]
    }

    /// Σ Kᵢⱼ.
    pub(super) fn total(&self) -> f64 {
        dot(self.sums(), self.sums())
    }

    /// The entries (k, k + `apart`) of FᵀF, as a factor and what it multiplies.
    pub(super) fn band(&self, apart: usize) -> (f64, &[f64]) {
        let (count, odd) = (self.nodes.count(), apart % 2);
        let factor = (-((apart * apart - odd) as f64) * STEP * STEP).exp();
        (factor, &self.moments[(1 + odd) * count + apart / 2..][..count - apart])
    }

    /// The entry of K between two rows.
    pub fn entry(&self, a: usize, b: usize) -> f64 {
        (-self.nodes.distance(a, b).powi(2)).exp()
    }

    /// For each row, its mean less half of the grand mean.
    pub fn margin(&self) -> Result<Vec<f64>> {
        let n = self.nodes.rows() as f64;
        let half = self.total() / (2.0 * n * n);
        self.interpolate(self.sums(), |row_sum| row_sum / n - half)
    }

    /// Calls `visit` with each class, and for each row the sum of K - 1 over that class's rows.
    pub fn class_rows(&self, labels: &Labels, mut visit: impl FnMut(usize, &[f64])) -> Result<()> {
        for (class, &size) in labels.counts().iter().enumerate() {
            let totals = self.class_sums(labels, class..class + 1, |row| row)?;
            visit(class, &self.interpolate(&totals, |total| total - size as f64)?);
        }
        Ok(())
    }

    /// For each of some `classes`, the sum of the features of the rows whose `partner` is in it.
    pub(super) fn class_sums(
        &self,
        labels: &Labels,
        classes: Range<usize>,
        partner: impl Fn(usize) -> usize + Sync,
    ) -> Result<Vec<f64>> {
        let (count, class_of) = (self.nodes.count(), |row| labels.codes()[partner(row)]);
        self.spread(
            (classes.len(), 1),
            |row| classes.contains(&class_of(row)),
            #[inline(always)]
            |row, features, totals| {
                add_window(&mut totals[(class_of(row) - classes.start) * count..], 1.0, features);
            },
        )
    }

    /// A function that gives the entries between any rows and these `rows`, times `weights`.
    pub fn excerpt_times(
        &self,
        rows: &[usize],
        weights: MatRef<'_, f64>,
    ) -> Result<impl Fn(Range<usize>) -> Mat<f64> + Sync + use<'_, 'g>> {
        let (count, width) = (self.nodes.count(), weights.ncols());
        let (mut totals, mut index): (Vec<f64>, _) = (try_zeros(width, count)?, 0);
        self.nodes.for_each(rows.iter().copied(), |_, first_node, features| {
            for (col, totals) in totals.chunks_exact_mut(count).enumerate() {
                add_window(&mut totals[first_node..], weights[(index, col)], features);
            }
            index += 1;
        });
        Ok(move |others: Range<usize>| {
            let (mut products, mut index) = (Mat::zeros(others.len(), width), 0);
            self.nodes.for_each(
                others,
                #[inline(always)]
                |_, first_node, features| {
                    for (col, totals) in totals.chunks_exact(count).enumerate() {
                        products[(index, col)] = dot_window(&totals[first_node..], features);
                    }
                    index += 1;
                },
            );
            products
        })
    }

    /// `width` vectors with a value for each node, one after another. For each `wanted` row, `add` adds
    /// to `touched` of them; it gets the row, its features, and the vectors from its window on.
    #[inline(always)]
    pub(super) fn spread(
        &self,
        (width, touched): (usize, usize),
        wanted: impl Fn(usize) -> bool + Sync,
        add: impl Fn(usize, &Features, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let (n, count) = (self.nodes.rows(), self.nodes.count());
        // Each task has vectors of its own, which must not cost more than its rows do.
        let task_rows = TASK_ROWS.max(width * count / touched / 8);
        let cycles = n as f64 * (FEATURE_CYCLES + WINDOW_CYCLES * touched as f64);
        let mut all = Vec::new();
        Job { tasks: n.div_ceil(task_rows), cycles }.fold(
            |(), task| {
                let mut totals = try_zeros(width, count)?;
                self.nodes.for_each(
                    nth_block(task, task_rows, n).filter(|&row| wanted(row)),
                    #[inline(always)]
                    |row, first_node, features| add(row, features, &mut totals[first_node..]),
                );
                Ok(totals)
            },
            |task, part| match task {
                0 => all = part,
                _ => add_to(&mut all, &part),
            },
        )?;
        Ok(all)
    }

    /// For each row, `finish` of the product of its features with the `values` of the nodes.
    pub(super) fn interpolate(
        &self,
        values: &[f64],
        finish: impl Fn(f64) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        let n = self.nodes.rows();
        let mut products = try_zeros(n, 1)?;
        let cycles = n as f64 * (FEATURE_CYCLES + WINDOW_CYCLES);
        Job::each_mut(products.chunks_mut(TASK_ROWS), cycles, |(), task, products| {
            let rows = nth_block(task, TASK_ROWS, n);
            self.nodes.for_each(
                rows.clone(),
                #[inline(always)]
                |row, first_node, features| {
                    products[row - rows.start] =
                        finish(dot_window(&values[first_node..], features));
                },
            );
            Ok(())
        })?;
        Ok(products)
    }
}

/// The one column of `gram`, if its kernel is RBF.
fn column<'s, 'g>(gram: &'s Gram<'g>) -> Option<&'s RowSource<'g>> {
    let (pairs, profile) = gram.pairwise().map(|kernel| (kernel.pairs(), kernel.profile()))?;
    let is_rbf = (pairs.measure, profile) == (Measure::SquaredL2, Profile::Decay);
    let is_one_column = pairs.left.cols() == 1 && pairs.categorical.is_none();
    let fits = pairs.left.column(0).scale.is_normal() && u32::try_from(gram.n()).is_ok();
    (is_rbf && is_one_column && fits).then_some(&pairs.left)
}
