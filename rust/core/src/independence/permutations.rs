//! The permutations of a test, each from its own random stream.

use crate::labels::Labels;
use crate::random::{Stream, below, derive_seed, stream};

/// The row orders that [`hsic_test`](crate::hsic_test) draws for one seed.
#[derive(Debug, Clone)]
pub struct Permutations {
    n: usize,
    /// The rows of each group; `None` for a single group.
    groups: Option<Vec<Vec<usize>>>,
    seed: u64,
}

impl Permutations {
    /// Of `n` rows, or within `groups` if given.
    pub fn new(n: usize, groups: Option<&Labels>, seed: u64) -> Self {
        let n = groups.map_or(n, |groups| groups.codes().len());
        // The test's seed also serves its two factors.
        Self { n, groups: groups.map(Labels::members), seed: derive_seed(seed, 2) }
    }

    pub(super) fn stream(&self, draw: usize) -> Stream {
        stream(self.seed, draw as u64)
    }

    /// Fills `order` so that row i of x meets row `order[i]` of y. Draw 0 is the identity.
    pub fn draw(&self, draw: usize, order: &mut Vec<usize>) {
        order.clear();
        order.extend(0..self.n);
        self.shuffle(draw, order);
    }

    /// Moves the value of row `order[i]` to place i, for the order that [`Self::draw`] gives.
    pub(super) fn shuffle<T>(&self, draw: usize, values: &mut [T]) {
        if draw == 0 {
            return;
        }
        let mut stream = self.stream(draw);
        match &self.groups {
            None => (1..values.len())
                .for_each(|place| values.swap(place, below(&mut stream, place + 1))),
            Some(groups) => {
                for rows in groups {
                    (1..rows.len()).for_each(|place| {
                        values.swap(rows[place], rows[below(&mut stream, place + 1)])
                    });
                }
            }
        }
    }
}

/// Scratch space for one permutation.
#[derive(Default)]
pub(super) struct Order {
    forward: Vec<usize>,
    backward: Vec<usize>,
}

impl Order {
    /// The row of y for each row of x or, if `inverse`, the row of x for each row of y.
    pub fn draw(&mut self, permutations: &Permutations, draw: usize, inverse: bool) -> &[usize] {
        permutations.draw(draw, &mut self.forward);
        if !inverse {
            return &self.forward;
        }
        self.backward.resize(self.forward.len(), 0);
        self.forward.iter().enumerate().for_each(|(row, &partner)| self.backward[partner] = row);
        &self.backward
    }
}
