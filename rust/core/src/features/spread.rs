//! The fixed rule that spreads a sample over the rows.

/// Up to `size` rows, ascending, spread over all `count` by a fixed rule.
pub fn spread_rows(size: usize, count: usize) -> Vec<usize> {
    if count <= size {
        return (0..count).collect();
    }
    (0..size).map(|draw| spread_index(draw, size, count)).collect()
}

/// One index from stretch `draw` of `0..count` cut into `size`. Its place within the stretch follows
/// the golden ratio, since even steps would see only one phase of periodic data.
pub(crate) fn spread_index(draw: usize, size: usize, count: usize) -> usize {
    let start = |draw: usize| count / size * draw + count % size * draw / size;
    let phase = u128::from(golden_phase(draw));
    start(draw) + ((phase * (start(draw + 1) - start(draw)) as u128) >> 32) as usize
}

/// The fractional part of `draw` times the golden ratio, in 32 bits.
pub(crate) fn golden_phase(draw: usize) -> u32 {
    (draw as u32).wrapping_mul(2_654_435_761)
}

/// With fewer values that are not zero, the median of a sample may be an outlier's.
pub(crate) const MIN_UNTIED: usize = 12;

/// The lower median of the positive values, if there are `least` of them or more.
pub(crate) fn positive_median(values: impl IntoIterator<Item = f64>, least: usize) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().filter(|&value| value > 0.0).collect();
    let middle = values.len().saturating_sub(1) / 2;
    (values.len() >= least).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
