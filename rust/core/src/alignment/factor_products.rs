//! ‖AᵀB‖² for pairs of factors. Narrow ones are packed together, and wide ones in parts.

use std::ops::Range;

use super::classes::{classes_with_classes, features_with_classes};
use super::pairs::Pairs;
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::gram::Factor;
use crate::linalg::mirror_upper;
use crate::matrix::blocks;
use crate::memory::try_zeros;
use crate::moments::{ColumnSet, Columns, MIN_SIDE_BY_SIDE, co_moments};
use crate::route::Route;
use crate::scalar::Precision;
use crate::simd::{MAX_LANES, dot};

/// Twice this many columns are multiplied at once, which bounds the memory per thread.
const MAX_COLUMNS: usize = 1024;

/// Factors of fewer columns than this are laid side by side, in sets of up to so many columns.
const NARROW: usize = 8;
const SHARED_COLUMNS: usize = 96;

/// Columns that enter a product as one matrix, and the index of the factor of each part.
#[derive(Clone, Default)]
struct Set<'g> {
    parts: Vec<Columns<'g>>,
    owners: Vec<usize>,
}

/// A block of AᵀB.
pub(super) struct Block<'b> {
    /// The indices of A and B.
    pub factors: [usize; 2],
    /// The columns of A that are its rows, and those of B that are its columns.
    pub columns: [Range<usize>; 2],
    pub values: &'b [f64],
    pub stride: usize,
}

impl Block<'_> {
    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        let [height, width] = self.columns.each_ref().map(Range::len);
        self.values.chunks(self.stride).take(height).map(move |row| &row[..width])
    }

    pub fn squares(&self) -> f64 {
        self.rows().map(|row| dot(row, row)).sum()
    }
}

/// The products to compute: those of factors `i` ≤ `j` for which `wanted` holds.
pub(super) struct FactorProducts<'p, 'g> {
    pub factors: &'p [Factor<'g>],
    pub wanted: &'p (dyn Fn(usize, usize) -> bool + Sync),
}

impl<'g> FactorProducts<'_, 'g> {
    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        Pairs::All.among(self.factors.len()).filter(|&(i, j)| (self.wanted)(i, j))
    }

    /// A rough cost for factors of this many `rows`.
    pub fn cycles(&self, rows: usize) -> f64 {
        let width = |index: usize| match self.factors[index] {
            Factor::Features(features) => features.cols() as f64,
            Factor::Classes(_) => 0.0,
        };
        // Sixteen products a cycle, half a square for a factor with itself, and one read of each.
        let per_row = |(i, j)| match i == j {
            true => width(i) * (width(i) / 32.0 + 1.0),
            false => (width(i) + 1.0) * (width(j) + 1.0) / 16.0,
        };
        rows as f64 * self.pairs().map(per_row).sum::<f64>()
    }

    /// ‖AᵀB‖² of each wanted pair, in the upper triangle of a row-major matrix.
    pub fn compute(&self, rows: usize, precision: Precision) -> Result<Vec<f64>> {
        let count = self.factors.len();
        let mut products = self.sum_blocks(rows, precision, &|block| block.squares())?;
        for (i, j) in self.pairs() {
            products[i * count + j] += match (self.factors[i], self.factors[j]) {
                (Factor::Features(_), Factor::Features(_)) => continue,
                (Factor::Features(features), Factor::Classes(classes))
                | (Factor::Classes(classes), Factor::Features(features)) => {
                    features_with_classes(features, classes)?
                }
                (Factor::Classes(a), Factor::Classes(b)) => classes_with_classes(a, b)?,
            };
            checkpoint()?;
        }
        Ok(products)
    }

    /// For each wanted pair of features, the sum of a `term` over the blocks of their product, laid out
    /// as by [`Self::compute`]. A block of AᵀA must have the same term as its mirror image.
    pub fn sum_blocks(
        &self,
        rows: usize,
        precision: Precision,
        term: &(dyn Fn(&Block<'_>) -> f64 + Sync),
    ) -> Result<Vec<f64>> {
        let (count, groups) = (self.factors.len(), self.groups());
        let mut sums = try_zeros(count, count)?;
        let wanted = |&(g, h): &(usize, usize)| {
            groups[g].iter().any(|a| groups[h].iter().any(|b| self.meet(a, b)))
        };
        let tasks: Vec<_> = Pairs::All.among(groups.len()).filter(wanted).collect();
        Job { tasks: tasks.len(), cycles: self.cycles(rows) }.fold(
            |(), task| {
                let (g, h) = tasks[task];
                self.between(&groups[g], (g != h).then_some(&groups[h]), precision, term)
            },
            |_, parts| parts.into_iter().for_each(|(at, part)| sums[at] += part),
        )?;
        Ok(sums)
    }

    fn meet(&self, a: &Set<'_>, b: &Set<'_>) -> bool {
        a.owners.iter().any(|&i| b.owners.iter().any(|&j| (self.wanted)(i.min(j), i.max(j))))
    }

    /// The columns of all features.
    fn sets(&self) -> Vec<Set<'g>> {
        let is_narrow = |of: &&Factor<'_>| matches!(of, Factor::Features(x) if x.cols() < NARROW);
        let narrow = self.factors.iter().filter(is_narrow).count();
        let shares = Route::SharedProduct.take_if(narrow >= MIN_SIDE_BY_SIDE);
        let (mut sets, mut shared) = (Vec::new(), Set::default());
        for (index, factor) in self.factors.iter().enumerate() {
            let &Factor::Features(features) = factor else { continue };
            if shares && is_narrow(&factor) {
                if shared.parts.width() + features.cols() > SHARED_COLUMNS {
                    sets.push(std::mem::take(&mut shared));
                }
                shared.parts.push(Columns::all(features));
                shared.owners.push(index);
                continue;
            }
            let alone =
                |range| Set { parts: vec![Columns { features, range }], owners: vec![index] };
            sets.extend(blocks(0..features.cols(), MAX_COLUMNS).map(alone));
        }
        sets.extend(shares.then_some(shared));
        sets
    }

    /// The sets, in groups that are packed together.
    fn groups(&self) -> Vec<Vec<Set<'g>>> {
        let (mut groups, mut room) = (Vec::<Vec<_>>::new(), 0);
        for set in self.sets() {
            let width = set.parts.width().max(MAX_LANES);
            if width > room {
                groups.push(Vec::new());
                room = MAX_COLUMNS;
            }
            room -= width;
            groups.last_mut().expect("just pushed").push(set);
        }
        // Two groups meet in any case, and as one their rows are packed only once.
        if groups.len() == 2 { vec![groups.concat()] } else { groups }
    }

    /// What two groups, or one with itself, add to the sums, each with its place.
    fn between(
        &self,
        left: &[Set<'g>],
        right: Option<&[Set<'g>]>,
        precision: Precision,
        term: &dyn Fn(&Block<'_>) -> f64,
    ) -> Result<Vec<(usize, f64)>> {
        let sets: Vec<_> = left.iter().chain(right.into_iter().flatten()).collect();
        let wanted = |&(a, b): &(usize, usize)| {
            let in_place = right.is_none() || (a < left.len() && left.len() <= b);
            in_place && self.meet(sets[a], sets[b])
        };
        let pairs: Vec<_> = Pairs::All.among(sets.len()).filter(wanted).collect();
        let columns: Vec<_> = sets.iter().map(|set| set.parts.clone()).collect();
        let mut found = Vec::new();
        for (&(a, b), mut matrix) in pairs.iter().zip(co_moments(&columns, &pairs, precision)?) {
            let stride = columns[b].width();
            if a == b {
                mirror_upper(&mut matrix, stride, stride);
            }
            for (i, top, rows) in sets[a].members() {
                for (j, first, cols) in sets[b].members() {
                    if (a == b && i > j) || !(self.wanted)(i.min(j), i.max(j)) {
                        continue;
                    }
                    let (columns, values) =
                        ([rows.clone(), cols.clone()], &matrix[top * stride + first..]);
                    let part = term(&Block { factors: [i, j], columns, values, stride });
                    let copies = if i == j && a != b { 2.0 } else { 1.0 };
                    found.push((i.min(j) * self.factors.len() + i.max(j), copies * part));
                }
            }
        }
        Ok(found)
    }
}

impl Set<'_> {
    /// For each part: its factor, the place of its first column in the set, and its own columns.
    fn members(&self) -> impl Iterator<Item = (usize, usize, &Range<usize>)> {
        self.owners.iter().zip(&self.parts).scan(0, |end, (&owner, part)| {
            *end += part.width();
            Some((owner, *end - part.width(), &part.range))
        })
    }
}
