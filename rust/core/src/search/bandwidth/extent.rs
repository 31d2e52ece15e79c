//! The scales on which rows differ, from a few rows.

use super::tile::doubles;
use crate::error::Result;
use crate::exec::Grid;
use crate::features::{Features, spread_rows};
use crate::kernel::{Pairwise, Workspace};
use crate::matrix::Part;

/// Enough rows for rough quantiles, which is all that the ends of a range need.
const PROBES: usize = 64;

/// Non-zero values of the distance measure.
#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    /// Between a row in a dense region and its nearest neighbour.
    pub near: f64,
    pub typical: f64,
    /// Between distant rows, outliers aside.
    pub far: f64,
}

impl Extent {
    /// Whether every probe is as far from each other row as from any, so that U-centring leaves
    /// only rounding error.
    pub fn is_even(&self, pairs: &Pairwise<'_>) -> bool {
        let (n, is_near) =
            (pairs.left.rows(), |measure: f64| (measure / self.near - 1.0).abs() < 1e-12);
        let from =
            |probe: usize| (0..n).all(|row| row == probe || is_near(pairs.distance(probe, row)));
        is_near(self.far) && spread_rows(PROBES, n).into_iter().all(from)
    }
}

/// `None` when no distance is both positive and finite.
pub(super) fn extent(pairs: &Pairwise<'_>) -> Result<Option<Extent>> {
    let n = pairs.left.rows();
    let probes = spread_rows(PROBES, n);
    let left = Features { subset: Some(&probes), ..pairs.left.clone() };
    let probed = Pairwise { left, right: Some(pairs.left.clone()), ..pairs.clone() };
    let shape = (probes.len(), n);
    let grid = Grid::full(shape, (PROBES, pairs.tile_side()), pairs.cycles_per_entry() + 1.0);
    let (mut nearest, mut among) = (vec![f64::INFINITY; probes.len()], Vec::new());
    grid.job().fold(
        |workspace: &mut Workspace, task| {
            let (rows, tiles) = grid.task(task);
            let (mut nearest, mut among) = (vec![f64::INFINITY; rows.len()], Vec::new());
            for cols in tiles {
                let tile = probed.tile(workspace, rows.clone(), cols.clone(), Part::Whole)?;
                let inside: Vec<usize> =
                    probes.iter().copied().filter(|row| cols.contains(row)).collect();
                for (least, row) in nearest.iter_mut().zip(doubles(tile).chunks(tile.row_stride)) {
                    for &measure in &row[..cols.len()] {
                        if measure < *least && measure > 0.0 {
                            *least = measure;
                        }
                    }
                    among.extend(inside.iter().map(|probe| row[probe - cols.start]));
                }
            }
            Ok((nearest, among))
        },
        |_, (part, more)| {
            nearest.iter_mut().zip(part).for_each(|(least, part)| *least = least.min(part));
            among.extend(more);
        },
    )?;
    let Some(near) = quantile(&mut nearest, 0.25) else { return Ok(None) };
    // The probes may all be equal, where most rows are.
    let typical = quantile(&mut among, 0.5).unwrap_or(near);
    Ok(Some(Extent { near, typical, far: quantile(&mut among, 0.9).unwrap_or(near) }))
}

/// Of the positive and finite values, which are all that it leaves.
fn quantile(values: &mut Vec<f64>, share: f64) -> Option<f64> {
    values.retain(|value| value.is_normal());
    let rank = (share * values.len() as f64) as usize;
    (!values.is_empty())
        .then(|| *values.select_nth_unstable_by_key(rank, |value| value.to_bits()).1)
}
