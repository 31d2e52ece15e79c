//! Large buffers.

use crate::error::{Error, Result};
use crate::reserve::ensure_unspent;

/// Smaller buffers are left to the [`Reserve`](crate::Reserve).
const MIN_TRIAL_BYTES: f64 = 1e6;

/// The memory that work may take beside its input, unless told otherwise: 4 GiB.
pub(crate) const DEFAULT_BUDGET: f64 = (4_u64 << 30) as f64;

/// Fails if `rows` × `cols` values could not be allocated now, where `vec!` would abort the process.
pub fn ensure_fits<T>(rows: usize, cols: usize) -> Result<()> {
    let (mut trial, count) = (Vec::<T>::new(), rows.saturating_mul(cols));
    let bytes = rows as f64 * cols as f64 * size_of::<T>() as f64;
    if bytes >= MIN_TRIAL_BYTES && trial.try_reserve_exact(count).is_err() {
        return Err(Error::OutOfMemory(format!(
            "{rows} × {cols} values need {:.2} GiB, which cannot be allocated; ask for less",
            gibibytes(bytes)
        )));
    }
    // An allocation that is never used may be optimised away.
    drop(std::hint::black_box(trial));
    ensure_unspent()
}

pub(crate) fn gibibytes(bytes: f64) -> f64 {
    bytes / f64::from(1 << 30)
}

/// A `rows` × `cols` buffer of zeros, or an error where `vec!` would abort the process.
pub(crate) fn try_zeros<T: Clone + Default>(rows: usize, cols: usize) -> Result<Vec<T>> {
    // A trial first, since only `vec!` gets pages that are already zero.
    ensure_fits::<T>(rows, cols)?;
    let mut values = vec![T::default(); rows * cols];
    prefer_huge_pages(&mut values);
    Ok(values)
}

/// Faulting in small pages costs more than most of what is then computed in them.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages<T>(values: &mut [T]) {
    // From this size on, a buffer holds at least one whole huge page.
    if size_of_val(values) < 4 << 20 {
        return;
    }
    let start = values.as_mut_ptr().cast::<u8>();
    let skip = start.align_offset(4096).min(size_of_val(values));
    // SAFETY: the range lies within `values`, and the advice changes no contents.
    unsafe {
        libc::madvise(start.add(skip).cast(), size_of_val(values) - skip, libc::MADV_HUGEPAGE)
    };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages<T>(_: &mut [T]) {}
