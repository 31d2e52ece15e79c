//! A target that many kernels are scored against. Its own sums are computed once.

use std::ops::Range;

use super::reading::Reading;
use super::sums::{Centring, Sums};
use super::{Request, products, tiled};
use crate::error::Result;
use crate::gram::{Form, Gram, TileSpace};
use crate::matrix::Part;
use crate::matrix::with_values;
use crate::simd::*;

/// A symmetric matrix L, read as L̃: after U-centring, or as it is. Only its direction matters, so
/// all values share one unstated factor.
pub(crate) struct Target<'g> {
    gram: &'g Gram<'g>,
    reading: Reading<'g>,
    /// L̃ᵢⱼ is the entry as read, less offsets i and j.
    offsets: Vec<f64>,
    pub centring: Centring,
    /// ‖L̃‖.
    pub norm: f64,
    /// The sum of the diagonal of L̃, which U-centring sets to 0.
    pub trace: f64,
}

impl<'g> Target<'g> {
    /// Fails if no score against `gram` is defined.
    pub fn new(gram: &'g Gram<'g>, unbiased: bool) -> Result<Self> {
        let centring = if unbiased { Centring::Unbiased } else { Centring::None };
        products(gram, gram, centring, true)?.normalised()?;
        if let Form::Dense { symmetric: false, .. } = gram.form {
            gram.ensure_symmetric("a bandwidth is tuned against symmetric targets only")?;
        }
        let request = Request { centring, norms: true, margins: !unbiased };
        let (Sums { sides: [side, _], .. }, [reading, _]) = tiled::settle(gram, gram, request)?;
        let (mut offsets, mut trace) = (side.offsets(centring), 0.0);
        if !unbiased {
            trace = sum(&side.diagonal) - 2.0 * sum(&offsets);
        }
        offsets.iter_mut().for_each(|offset| *offset += reading.shift / 2.0);
        let norm = side.norm(gram.n(), centring).sqrt();
        Ok(Self { gram, reading, offsets, centring, norm, trace })
    }

    /// The score of any operand, by the routes and safeguards of the public scores.
    pub fn score(&self, gram: &Gram<'_>) -> Result<f64> {
        Ok(products(gram, self.gram, self.centring, true)?.normalised()?.score)
    }

    pub fn cycles_per_entry(&self) -> f64 {
        self.gram.cycles_per_entry()
    }

    /// Writes a tile of L̃ to `out`, whose rows are `stride` apart. On the diagonal, only its
    /// entries above that are specified.
    pub fn write_tile(
        &self,
        space: &mut TileSpace,
        [rows, cols]: [&Range<usize>; 2],
        out: &mut [f64],
        stride: usize,
    ) -> Result<()> {
        let tile = self.reading.tile(space, rows.clone(), cols.clone(), Part::Upper)?;
        let (row_offsets, col_offsets) = (&self.offsets[rows.clone()], &self.offsets[cols.clone()]);
        with_values!(tile, data => vectorize!(_ => for (row, own) in row_offsets.iter().enumerate() {
            let pairs = out[row * stride..].iter_mut().zip(&data[row * tile.row_stride..]);
            for ((out, &value), other) in pairs.zip(col_offsets) {
                *out = Into::<f64>::into(value) - (own + other);
            }
        }));
        Ok(())
    }
}
