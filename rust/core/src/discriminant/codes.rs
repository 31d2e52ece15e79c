//! Noticing a code for missing values, such as 99999999, that makes two columns look like copies.
//!
//! Beside it, the scatter has no digits left for ordinary values. The means keep more of them.

use super::problem::Problem;
use crate::error::Error;

/// Codes are whole numbers of at least this size.
const MIN_CODE: f64 = 99.0;
/// The variance of the difference of two copies is at most this share of their own.
const MAX_UNSHARED: f64 = 1e-9;
/// The means of true copies differ by less than this share of their size.
const MEAN_ROUNDING: f64 = 1e-14;
/// From this size on, a code may hide the difference between the means too.
const OPAQUE_CODE: f64 = 1e12;

impl Problem<'_> {
    /// An earlier column that seems a copy of `col` only because both hold a code in the same rows.
    pub fn false_copy_of(&self, col: usize) -> Option<usize> {
        let (classes, cols) = (&self.sums.classes, self.sums.cols());
        let code = classes.magnitudes[col];
        let means = |col: usize| classes.means.high[col..].iter().step_by(cols);
        let weight: f64 = classes.weights.iter().sum();
        let mean: f64 =
            means(col).zip(&classes.weights).map(|(mean, own)| mean * (own / weight)).sum();
        // Where all values are either the code or nearly 0, E[x²] = code·|E[x]|.
        let [mean, scaled_code] = [mean.abs(), code].map(|value| value * self.scales[col]);
        let is_two_valued =
            (0.5..4.0).contains(&((self.total[col] + mean * mean) / (scaled_code * mean)));
        if !(is_two_valued && code >= MIN_CODE && code.fract() == 0.0) {
            return None;
        }
        let pooled = self.pooled();
        (0..col).filter(|&other| classes.magnitudes[other] == code).find(|&other| {
            let own = pooled.entry(col, col);
            let unshared = own + pooled.entry(other, other) - 2.0 * pooled.entry(other, col);
            let differ = |(a, b): (&f64, &f64)| (a - b).abs() > MEAN_ROUNDING * a.abs();
            unshared < MAX_UNSHARED * own
                && (code >= OPAQUE_CODE || means(col).zip(means(other)).any(differ))
        })
    }

    pub fn swamped(&self, columns: [usize; 2]) -> Error {
        Error::SingularMatrix(format!(
            "{} equal to rounding error, because the same rows hold a huge value in both (±{:e}); \
             if that is a code for missing values, drop or impute them",
            self.options.columns_are(&columns),
            self.sums.classes.magnitudes[columns[0]]
        ))
    }
}
