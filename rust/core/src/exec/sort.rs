//! Sorting that can be interrupted.

use std::cmp::Ordering;

use super::checkpoint;
use crate::error::Result;

/// This many values are sorted in a few hundredths of a second.
const PIECE: usize = 1 << 20;

pub(crate) fn sort_by<T>(
    values: &mut [T],
    order: impl Fn(&T, &T) -> Ordering + Copy,
) -> Result<()> {
    if values.len() <= PIECE {
        values.sort_unstable_by(order);
        return Ok(());
    }
    let (low, _, high) = values.select_nth_unstable_by(values.len() / 2, order);
    [low, high].into_iter().try_for_each(|half| checkpoint().and_then(|()| sort_by(half, order)))
}
