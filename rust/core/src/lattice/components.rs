//! The eigenvalues and the principal components of a lattice's centred matrix.
//!
//! Nearly all of its norm lies among a few heavy nodes, however long the tails of the column are.

use super::kernel::{BAND, Lattice};
use crate::error::Result;
use crate::linalg::{symmetric_eigen, symmetric_eigenvalues};
use crate::memory::{ensure_fits, try_zeros};

/// Up to this many nodes, all eigenvalues cost less than an estimate of the largest.
const MAX_NODES: usize = 128;
/// A longer lattice is read at every other node, which errs by 2e-4, and only at those that hold this
/// share of the squared norm. The rest moves a p-value of 1e-5 by about one percent.
const SHORT_LATTICE: usize = 72;
const KEPT_SHARE: f64 = 0.998;

/// FᵀHF among some nodes.
struct Excerpt {
    nodes: Vec<usize>,
    /// The number of nodes that each stands for.
    weight: f64,
    entries: Vec<f64>,
}

impl Lattice<'_> {
    /// The eigenvalues of HKH, ascending; `None` where many nodes matter.
    pub fn eigenvalues(&self) -> Result<Option<Vec<f64>>> {
        let found = self.heaviest(Some(KEPT_SHARE));
        found.map(|of| symmetric_eigenvalues(&of.entries, of.nodes.len())).transpose()
    }

    /// Up to `rank` leading features of HKH, one after another, and the share of its trace that they
    /// leave out. `None` unless they hold this `share` of its squared norm.
    pub fn components(&self, rank: usize, share: f64) -> Result<Option<(Vec<f64>, f64)>> {
        let Some(Excerpt { nodes, weight, entries }) = self.heaviest(None) else { return Ok(None) };
        let (values, vectors) = symmetric_eigen(&entries, nodes.len())?;
        let (first, n) = (nodes.len().saturating_sub(rank), self.nodes.rows());
        if values[first..].iter().map(|value| value * value).sum::<f64>() < share * self.norm {
            return Ok(None);
        }
        ensure_fits::<f64>(n, rank)?;
        let (mut features, mut at_nodes) = (Vec::new(), try_zeros(self.nodes.count(), 1)?);
        for vector in vectors.chunks_exact(nodes.len()).skip(first).rev() {
            nodes.iter().zip(vector).for_each(|(&node, &entry)| at_nodes[node] = entry);
            features.extend(self.interpolate(&at_nodes, |product| weight.sqrt() * product)?);
        }
        let trace = n as f64 - self.total() / n as f64;
        Ok(Some((features, (1.0 - values[first..].iter().sum::<f64>() / trace).max(0.0))))
    }

    /// Among the fewest nodes that hold this `share` of the squared norm, or else as many as are
    /// allowed. `None` if those are too few for the share.
    fn heaviest(&self, share: Option<f64>) -> Option<Excerpt> {
        let (count, sums, n) = (self.nodes.count(), self.sums(), self.nodes.rows() as f64);
        let (bands, step) = (
            Vec::from_iter((0..BAND).map(|apart| self.band(apart))),
            1 + usize::from(count > SHORT_LATTICE),
        );
        let entry = |a: usize, b: usize| {
            let band = bands.get(a.abs_diff(b));
            let product = band.map_or(0.0, |(factor, entries)| factor * entries[a.min(b)]);
            step as f64 * (product - sums[a] * sums[b] / n)
        };
        let mut nodes = Vec::from_iter((0..count).step_by(step));
        nodes.sort_by(|&a, &b| bands[0].1[b].total_cmp(&bands[0].1[a]));
        nodes.truncate(MAX_NODES);
        if let Some(share) = share.filter(|_| step > 1) {
            let mut kept = 0.0;
            let is_enough = |last: &usize| {
                let squares = nodes[..*last].iter().map(|&node| entry(node, nodes[*last]).powi(2));
                kept += 2.0 * squares.sum::<f64>() + entry(nodes[*last], nodes[*last]).powi(2);
                kept >= share * self.norm
            };
            let last = (0..nodes.len()).find(is_enough)?;
            nodes.truncate(last + 1);
        }
        let mut entries = Vec::with_capacity(nodes.len() * nodes.len());
        nodes.iter().for_each(|&a| entries.extend(nodes.iter().map(|&b| entry(a, b))));
        Some(Excerpt { nodes, weight: step as f64, entries })
    }
}
