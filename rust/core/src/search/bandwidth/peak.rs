//! The highest point of a smooth curve, from its values and slopes.

use crate::error::Result;

/// Gains below this share of the score are not worth a pass over the data.
const TOLERANCE: f64 = 1e-10;
/// Scores closer than this are equal up to rounding.
const TIE: f64 = 1e-12;
const MAX_REFINEMENTS: usize = 30;

/// The score is NaN where it is undefined, and the slope where it is unknown.
#[derive(Debug, Clone, Copy)]
pub(super) struct Knot {
    pub at: f64,
    pub score: f64,
    pub slope: f64,
}

/// The index of the highest knot. Of equal ones, that nearest to 0: rounding must not choose.
pub(super) fn highest(knots: &[Knot]) -> Option<usize> {
    let top = knots.iter().map(|knot| knot.score).fold(f64::NAN, f64::max);
    let equal = (0..knots.len()).filter(|&index| knots[index].score >= top - TIE);
    equal.min_by(|&a, &b| knots[a].at.abs().total_cmp(&knots[b].at.abs()))
}

/// Adds knots to the sorted `knots` wherever the cubics between them promise the most, until none
/// promises a gain. Returns whether that point was reached.
pub(super) fn refine(
    knots: &mut Vec<Knot>,
    evaluate: impl Fn(f64) -> Result<Knot>,
) -> Result<bool> {
    for _ in 0..MAX_REFINEMENTS {
        let top = knots.iter().map(|knot| knot.score).fold(f64::NAN, f64::max);
        let worthwhile = top + (TOLERANCE * top.abs()).max(2.0 * TIE);
        let peaks = (1..knots.len()).filter_map(|right| Some((right, peak_before(knots, right)?)));
        match peaks.max_by(|(_, a), (_, b)| a.score.total_cmp(&b.score)) {
            Some((right, peak)) if peak.score > worthwhile => {
                knots.insert(right, evaluate(peak.at)?)
            }
            _ => return Ok(true),
        }
    }
    Ok(false)
}

/// The predicted peak between knot `right` and the one before it.
fn peak_before(knots: &[Knot], right: usize) -> Option<Knot> {
    let (a, b) = (knots[right - 1], knots[right]);
    let inside = |peak: &Knot| a.at < peak.at && peak.at < b.at;
    let peak = cubic_peak(a, b).filter(inside)?;
    // Refinements tend to close in from one side, where two knots then say more than the far end.
    let (near, far, beyond) = match peak.at - a.at < b.at - peak.at {
        true => (a, b, right.checked_sub(2)),
        false => (b, a, Some(right + 1)),
    };
    let beyond = beyond.and_then(|index| knots.get(index));
    let closer = beyond.filter(|knot| (knot.at - peak.at).abs() < (far.at - peak.at).abs() / 2.0);
    Some(closer.and_then(|&knot| cubic_peak(near, knot)).filter(inside).unwrap_or(peak))
}

/// The local maximum of the cubic with the values and slopes of two knots.
fn cubic_peak(a: Knot, b: Knot) -> Option<Knot> {
    let width = b.at - a.at;
    let (rise, start, end) = (b.score - a.score, a.slope * width, b.slope * width);
    let (square, cube) = (3.0 * rise - 2.0 * start - end, start + end - 2.0 * rise);
    let root = (square * square - 3.0 * cube * start).sqrt();
    let u = if square < 0.0 { start / (root - square) } else { -(square + root) / (3.0 * cube) };
    let score = a.score + u * (start + u * (square + u * cube));
    score.is_finite().then_some(Knot { at: a.at + u * width, score, slope: 0.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_higher_of_two_peaks_though_the_best_knot_is_on_the_lower() {
        let knot = |at: f64| {
            let [low, high] = [(0.0, 1.0), (6.5, 1.05)].map(|(centre, height): (f64, f64)| {
                let score = height * (-(at - centre).powi(2) / 2.0).exp();
                (score, -(at - centre) * score)
            });
            Knot { at, score: low.0 + high.0, slope: low.1 + high.1 }
        };
        let mut knots: Vec<Knot> = (-2..10).map(|at| knot(at.into())).collect();
        assert_eq!(knots[highest(&knots).unwrap()].at, 0.0);
        assert!(refine(&mut knots, |at| Ok(knot(at))).unwrap());
        assert!((knots[highest(&knots).unwrap()].at - 6.5).abs() < 1e-4);
        assert!(knots.len() <= 16);
    }
}
