//! The rows that a few outliers meet in random permutations.

use std::collections::HashMap;
use std::ops::Range;

use crate::random::{below, stream};

pub(super) struct Partners {
    /// For each draw, the pairs of a row of x and a row of y that include an outlier. Rows are given as
    /// places among a side's outliers, one spare place, and its `others`.
    pub draws: Vec<Vec<[usize; 2]>>,
    pub others: [Vec<usize>; 2],
}

impl Partners {
    /// For the `outliers` of x and of y among `n` rows. Draw 0 pairs each row with itself.
    pub fn draw(outliers: [&[usize]; 2], n: usize, seed: u64, draws: Range<usize>) -> Self {
        let (mut random, mut others) = (stream(seed, draws.start as u64), [Vec::new(), Vec::new()]);
        let mut places =
            outliers.map(|rows| HashMap::<_, _>::from_iter(rows.iter().copied().zip(0..)));
        let draw = |draw: usize| {
            let mut pairs: Vec<[usize; 2]> = Vec::new();
            for (side, &row) in
                (0..2).flat_map(|side| outliers[side].iter().map(move |row| (side, row)))
            {
                let is_free = |side: usize, row: usize| pairs.iter().all(|pair| pair[side] != row);
                if is_free(side, row) {
                    let mut pair = [row; 2];
                    if draw > 0 {
                        let mut rows = std::iter::repeat_with(|| below(&mut random, n));
                        pair[1 - side] =
                            rows.find(|&its| is_free(1 - side, its)).expect("it is endless");
                    }
                    pairs.push(pair);
                }
            }
            for (side, row) in pairs.iter_mut().flat_map(|pair| pair.iter_mut().enumerate()) {
                *row = *places[side].entry(*row).or_insert_with(|| {
                    others[side].push(*row);
                    outliers[side].len() + others[side].len()
                });
            }
            pairs
        };
        Self { draws: draws.map(draw).collect(), others }
    }
}
