//! The eigenvalues of a symmetric tridiagonal matrix, by the QL method without square roots
//! (Pal, Walker and Kahan; see Parlett 1980). faer's rotations take twice as long.

use crate::scalar::{binary_exponent, times_power_of_two};

/// An eigenvalue takes two sweeps as a rule.
const MAX_SWEEPS: usize = 60;

/// Ascending, and right to a few roundings of the largest. `None` if an entry is not finite.
pub(super) fn tridiagonal_eigenvalues(
    mut diagonal: Vec<f64>,
    mut beside: Vec<f64>,
) -> Option<Vec<f64>> {
    let entries = diagonal.iter().chain(&beside);
    let largest = f64::from_bits(entries.map(|entry| entry.abs().to_bits()).max().unwrap_or(0));
    // Near 1, no square overflows, and those that vanish are negligible.
    let exponent = largest.is_finite().then(|| binary_exponent(largest))?;
    let scale = times_power_of_two(1.0, -exponent);
    diagonal.iter_mut().for_each(|entry| *entry *= scale);
    beside.iter_mut().for_each(|entry| *entry = (*entry * scale).powi(2));
    let (mut squares, negligible) = (beside, (f64::EPSILON / 2.0).powi(2));
    for first in 0..squares.len() {
        (0..MAX_SWEEPS).find(|_| {
            let count = squares[first..].iter().take_while(|&&square| square > negligible).count();
            if count > 0 {
                sweep(&mut diagonal[first..=first + count], &mut squares[first..first + count]);
            }
            count == 0
        })?;
    }
    diagonal.iter_mut().for_each(|value| *value = times_power_of_two(*value, exponent));
    diagonal.sort_unstable_by(f64::total_cmp);
    Some(diagonal)
}

/// One similarity transform, which shrinks the first of the `squares` beside the diagonal.
fn sweep(diagonal: &mut [f64], squares: &mut [f64]) {
    // The eigenvalue of the leading 2 × 2 block that lies nearer its first entry.
    let half_gap = (diagonal[1] - diagonal[0]) / 2.0;
    let root = (half_gap * half_gap + squares[0]).sqrt();
    let shift = diagonal[0] - squares[0] / (half_gap + root.copysign(half_gap));
    // The cosine and sine of each rotation, and the entry that it pivots on, are all squared.
    let mut carried = diagonal[squares.len()] - shift;
    let (mut cosine, mut sine, mut pivot) = (1.0, 0.0, carried * carried);
    for place in (0..squares.len()).rev() {
        let (own, square) = (diagonal[place], squares[place]);
        let length = pivot + square;
        if let Some(below) = squares.get_mut(place + 1) {
            *below = sine * length;
        }
        let (former, former_cosine) = (carried, cosine);
        (cosine, sine) = (pivot / length, square / length);
        carried = cosine * (own - shift) - sine * former;
        diagonal[place + 1] = former + (own - carried);
        // Dividing by the cosine would wait for that to be known.
        pivot = match cosine > 1e-200 {
            true => carried * carried * (length / pivot),
            false => former_cosine * square,
        };
    }
    (diagonal[0], squares[0]) = (shift + carried, sine * pivot);
}
