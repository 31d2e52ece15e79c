//! Non-negative least squares from inner products, by the active sets of Lawson and Hanson (1974).

use crate::error::Result;
use crate::exec::checkpoint;

/// A unit vector with less than this left of its square is a combination of those in use.
const MIN_PIVOT: f64 = 1e-13;
/// A product with the residual up to this size is rounding error.
const MIN_GAIN: f64 = 1e-13;

/// The v ≥ 0 that minimises ‖Σ vᵢkᵢ - l‖. Row i of `products` holds those of the unit vector kᵢ with
/// each kⱼ, and then with l.
pub(super) fn non_negative_fit(products: &[Vec<f64>]) -> Result<Vec<f64>> {
    let last = products.len();
    let (mut weights, mut used) = (vec![0.0; last], Vec::new());
    let mut table = products.to_vec();
    // In exact arithmetic no set comes twice; the limit guards against rounding.
    for _ in 0..10 * last {
        let helps =
            |&i: &usize| !used.contains(&i) && table[i][i] > MIN_PIVOT && table[i][last] > MIN_GAIN;
        let steepest = (0..last)
            .filter(helps)
            .reduce(|a, b| if table[b][last] > table[a][last] { b } else { a });
        let Some(entering) = steepest else { break };
        used.push(entering);
        eliminate(&mut table, entering)?;
        // Move toward the unconstrained fit, and drop whichever weight reaches 0 first.
        loop {
            let reach = |&i: &usize| (i, weights[i] / (weights[i] - table[i][last]));
            let blocked = used.iter().filter(|&&i| table[i][last] < 0.0).map(reach);
            let Some((leaving, share)) = blocked.min_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            used.iter().for_each(|&i| weights[i] += share * (table[i][last] - weights[i]));
            weights[leaving] = 0.0;
            used.retain(|&i| i != leaving);
            table = products.to_vec();
            used.iter().try_for_each(|&i| eliminate(&mut table, i))?;
        }
        used.iter().for_each(|&i| weights[i] = table[i][last]);
    }
    Ok(weights)
}

/// One Gauss-Jordan step. Afterwards the last column holds the fit's weight in each eliminated row,
/// and the product with its residual in the others.
fn eliminate(table: &mut [Vec<f64>], pivot: usize) -> Result<()> {
    let own: Vec<f64> = table[pivot].iter().map(|value| value / table[pivot][pivot]).collect();
    for row in table.iter_mut() {
        let factor = row[pivot];
        row.iter_mut().zip(&own).for_each(|(value, own)| *value -= factor * own);
    }
    table[pivot] = own;
    checkpoint()
}
