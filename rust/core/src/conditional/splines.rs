//! Cubic B-splines with their knots at quantiles.

use super::scores::quantile;

#[derive(Clone)]
pub(super) struct Splines {
    /// The inner knots, between four copies of each end.
    knots: Vec<f64>,
}

impl Splines {
    /// Splines with up to `inner` knots among the ascending `distinct` values, of which there are two or more.
    pub fn new(distinct: &[f64], inner: usize) -> Self {
        // Even shares would leave the tails, where values are far apart, with too few knots.
        let shares = (1..=inner).map(|k| k as f64 / (inner + 1) as f64);
        Self::at_shares(distinct, shares.map(|share| share * share * (3.0 - 2.0 * share)))
    }

    /// Splines whose `pieces` have equal shares of the `distinct` values, after one more at each end. With
    /// three pieces fewer than values, they interpolate.
    pub fn even(distinct: &[f64], pieces: usize) -> Self {
        let last = (distinct.len() - 1) as f64;
        let places = (1..pieces).map(|k| 1.0 + k as f64 * (last - 2.0) / pieces as f64);
        Self::at_shares(distinct, places.map(|place| place / last))
    }

    fn at_shares(distinct: &[f64], shares: impl Iterator<Item = f64>) -> Self {
        let (low, high) = (distinct[0], distinct[distinct.len() - 1]);
        let inside = shares.map(|share| quantile(distinct, share));
        let inside = inside.filter(|&knot| low < knot && knot < high);
        Self { knots: [low; 4].into_iter().chain(inside).chain([high; 4]).collect() }
    }

    pub fn count(&self) -> usize {
        self.knots.len() - 4
    }

    /// The first spline that meets `point`, and its value and the next three, by de Boor's recurrence.
    #[inline]
    pub fn at(&self, point: f64) -> (usize, [f64; 4]) {
        let first = self.knots[4..self.count()].partition_point(|&knot| knot <= point);
        let (near, mut values) = (&self.knots[first + 1..first + 7], [1.0, 0.0, 0.0, 0.0]);
        for degree in 1..4 {
            let mut carried = 0.0;
            for k in 0..degree {
                let (left, right) = (near[3 + k - degree], near[3 + k]);
                let share = values[k] / (right - left);
                values[k] = carried + (right - point) * share;
                carried = (point - left) * share;
            }
            values[degree] = carried;
        }
        (first, values)
    }

    /// Writes each spline at `points` to a column of `out`.
    pub fn write(&self, points: &[f64], out: &mut [f64]) {
        out[..self.count() * points.len()].fill(0.0);
        for (row, &point) in points.iter().enumerate() {
            let (first, values) = self.at(point);
            (0..4).for_each(|k| out[(first + k) * points.len() + row] = values[k]);
        }
    }
}
