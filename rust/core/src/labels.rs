//! Class labels, reduced to consecutive codes.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::matrix::Matrix;

/// Float labels closer than this are one class.
const FLOAT_TOLERANCE: f64 = 1e-10;

/// The class of each row. Classes are numbered in order of first appearance.
///
/// ```
/// let labels = kernalign::Labels::new(["cat", "dog", "cat"]);
/// assert_eq!(labels.codes(), [0, 1, 0]);
/// assert_eq!(labels.counts(), [2, 1]);
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Labels {
    codes: Vec<usize>,
    counts: Vec<usize>,
}

impl Labels {
    /// Labels of any type that compares exactly.
    pub fn new<K: Hash + Eq>(keys: impl IntoIterator<Item = K>) -> Self {
        let (mut seen, mut counts) = (FxHashMap::default(), Vec::new());
        let code = |key| {
            let code = *seen.entry(key).or_insert_with(|| {
                counts.push(0);
                counts.len() - 1
            });
            counts[code] += 1;
            code
        };
        Self { codes: keys.into_iter().map(code).collect(), counts }
    }

    /// Float labels, as one column: in sorted order, neighbours closer than 1e-10 are one class.
    pub fn from_floats(column: Matrix<'_>) -> Result<Self> {
        column.ensure_not_empty()?;
        column.locate_non_finite()?;
        let exact = Self::new((0..column.rows).map(|row| Row(&column, row)));
        let mut values = vec![0.0; exact.counts.len()];
        for (row, &code) in exact.codes.iter().enumerate() {
            values[code] = column.get(row, 0);
        }
        let mut sorted: Vec<usize> = (0..values.len()).collect();
        sorted.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
        let mut class = vec![0; values.len()];
        for pair in sorted.windows(2) {
            let apart = values[pair[1]] - values[pair[0]] >= FLOAT_TOLERANCE;
            class[pair[1]] = class[pair[0]] + usize::from(apart);
        }
        Ok(Self::new(exact.codes.iter().map(|&code| class[code])))
    }

    /// One class per distinct row of the matrices, stacked.
    pub(crate) fn from_rows(stack: &[Matrix<'_>]) -> Self {
        Self::new(stack.iter().flat_map(|matrix| (0..matrix.rows).map(move |row| Row(matrix, row))))
    }

    /// The class number of each row.
    pub fn codes(&self) -> &[usize] {
        &self.codes
    }

    /// The rows of each class.
    pub(crate) fn members(&self) -> Vec<Vec<usize>> {
        let mut members: Vec<_> =
            self.counts.iter().map(|&count| Vec::with_capacity(count)).collect();
        self.codes.iter().enumerate().for_each(|(row, &code)| members[code].push(row));
        members
    }

    /// The number of rows in each class.
    pub fn counts(&self) -> &[usize] {
        &self.counts
    }
}

struct Row<'a>(&'a Matrix<'a>, usize);

impl Row<'_> {
    fn bits(&self) -> impl Iterator<Item = u64> {
        // Adding zero turns -0 into 0.
        (0..self.0.cols).map(|col| (self.0.get(self.1, col) + 0.0).to_bits())
    }
}

impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.bits().eq(other.bits())
    }
}

impl Eq for Row<'_> {}

impl Hash for Row<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Round floats differ only in their top bits, which a multiplying hash would lose.
        self.bits().for_each(|bits| state.write_u64(bits ^ (bits >> 32)));
    }
}
