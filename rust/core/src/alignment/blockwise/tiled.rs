//! The tiled route over pairs of blocks. The loop that judges each pass is that of data in memory.

use super::score::Score;
use super::summary::BlockSummary;
use crate::alignment::checks::ensure_pair;
use crate::alignment::conditioning::{Conditioned, Conditioning};
use crate::alignment::pairs::Pairs;
use crate::alignment::products::Products;
use crate::alignment::settle::settle;
use crate::alignment::sums::{Centring, OperandSums, Request, Sums};
use crate::alignment::two_operands;
use crate::error::{Error, Result, ensure_equal};
use crate::exec::Grid;
use crate::gram::Gram;
use crate::kernel::{Bandwidth, Kernel, Recipe};
use crate::matrix::Matrix;
use crate::simd::add_to;

/// Some rows of one variable.
#[derive(Debug, Clone)]
pub struct Block<'a> {
    /// The rows.
    pub rows: Matrix<'a>,
    /// Its bandwidth must be given in numbers.
    pub kernel: &'a Kernel,
    /// That of all rows of the variable.
    pub summary: BlockSummary,
    /// That of the pass, with any offsets cut to these rows.
    pub conditioning: Conditioning,
}

/// Sums over tiles of both kernel matrices. Those of different tiles add up, row by row.
#[derive(Debug, Clone, PartialEq)]
pub struct BlockSums {
    /// ⟨K, L⟩, ‖K‖² and ‖L‖² off the diagonal.
    pub totals: [f64; 3],
    /// For each row: its sum in K without the diagonal, its diagonal entry, and the same for L.
    pub lines: [Vec<f64>; 4],
}

impl<'a> Block<'a> {
    /// The largest magnitude among the entries between these rows, or infinity.
    pub fn largest_entry(&self, score: Score) -> Result<f64> {
        Ok(self.conditioned()?.largest_entry(score.estimator.into())?.min(f64::INFINITY))
    }

    fn gram(&self) -> Result<Gram<'a>> {
        if matches!(self.kernel.recipe()?, Recipe::Radial { bandwidth: Bandwidth::Median, .. }) {
            let message = "all blocks need the same bandwidth; give it as a number";
            return Err(Error::InvalidInput(message.into()));
        }
        self.rows.ensure_not_empty()?;
        self.summary.ensure_width(self.rows.cols)?;
        Gram::part(self.rows, self.kernel, &self.summary.columns)
    }

    fn conditioned(&self) -> Result<Conditioned<'a>> {
        let Conditioning { row_offsets, col_offsets, .. } = &self.conditioning;
        for offsets in [row_offsets, col_offsets].into_iter().filter(|offsets| !offsets.is_empty())
        {
            ensure_equal(self.rows.rows, offsets.len(), || "each row needs an offset".into())?;
        }
        Conditioned::new(self.gram()?, self.conditioning.clone())
    }
}

impl BlockSums {
    /// Of one block with itself; or, with `split`, of two stacked blocks with each other, both ways.
    pub fn of(blocks: &[Block<'_>; 2], split: Option<usize>) -> Result<Self> {
        let [a, b] = [blocks[0].conditioned()?, blocks[1].conditioned()?];
        let (n, grams) = (a.gram().n(), [a.gram(), b.gram()]);
        ensure_pair(grams[0], grams[1], false)?;
        let grid = match split {
            None => two_operands::grid(&grams),
            Some(split) if (1..n).contains(&split) => {
                let side = grams[0].tile_side().max(grams[1].tile_side());
                Grid::corner(
                    split,
                    n,
                    side,
                    grams[0].cycles_per_entry() + grams[1].cycles_per_entry(),
                )
            }
            Some(_) => return Err(Error::InvalidInput("a block is empty".into())),
        };
        let Sums { cross, operands, .. } = two_operands::sums_of_tiles(&grid, [&a, &b])?;
        let [mut k, mut l] = operands.try_into().expect("two operands");
        let mut totals = [cross[1], k.squares, l.squares];
        if split.is_some() {
            // The columns of the corner are the rows of its mirror image.
            add_to(&mut k.rows, &k.cols);
            add_to(&mut l.rows, &l.cols);
            totals = totals.map(|total| 2.0 * total);
        }
        Ok(Self { totals, lines: [k.rows, k.diagonal, l.rows, l.diagonal] })
    }

    fn into_sums(self, n: usize) -> Result<Sums> {
        for lines in &self.lines {
            ensure_equal(n, lines.len(), || "each row needs its sums".into())?;
        }
        let Self { totals: [cross, k, l], lines: [k_rows, k_diagonal, l_rows, l_diagonal] } = self;
        let operands = vec![
            OperandSums::symmetric(k, k_rows, k_diagonal),
            OperandSums::symmetric(l, l_rows, l_diagonal),
        ];
        Ok(Sums::new(vec![0.0, cross, 0.0, 0.0], operands))
    }
}

/// The score of two variables, of which `samples` hold any few rows.
///
/// Under the given conditionings, `pass` adds up [`BlockSums::of`] over all pairs of blocks. On the
/// rare occasion that it is needed, `largest` finds [`Block::largest_entry`] of one variable over them.
pub fn score_by_tiles(
    samples: &[Block<'_>; 2],
    score: Score,
    pass: impl Fn([&Conditioning; 2]) -> Result<BlockSums>,
    largest: impl Fn([&Conditioning; 2], usize) -> Result<f64>,
) -> Result<f64> {
    fn conditionings<'c>(operands: &'c [Conditioned<'_>]) -> [&'c Conditioning; 2] {
        [0, 1].map(|side| operands[side].conditioning())
    }
    let (n, centring) = (samples[0].summary.rows, Centring::from(score.estimator));
    score.check(n)?;
    let grams = [samples[0].gram()?, samples[1].gram()?];
    let (sums, _) = settle(
        &grams,
        Request::new(centring),
        |operands| pass(conditionings(operands))?.into_sums(n),
        |operands, side| largest(conditionings(operands), side),
    )?;
    score.of(&Products::new(&sums, &grams.each_ref(), Pairs::All, centring)?)
}
