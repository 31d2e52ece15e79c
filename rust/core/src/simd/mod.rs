//! Vector code, written once for both float types and compiled for every instruction set.
//!
//! A function that takes a `simd` token must be `#[inline(always)]`, closures included: only code
//! inlined into [`vectorize!`] is compiled for the instruction set found at run time.

mod aligned;
mod cos;
mod exp;

pub(crate) use aligned::Aligned;
pub(crate) use cos::cos_turns;
pub(crate) use exp::exp_parts;
pub(crate) use fearless_simd::prelude::*;

use crate::scalar::Real;

/// The widest vector of `T` that instruction set `S` has.
pub(crate) type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// The most lanes that any vector has.
pub(crate) const MAX_LANES: usize = 16;

/// Evaluates `$body` with the token of the best instruction set that this CPU has.
macro_rules! vectorize {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}
pub(crate) use vectorize;

#[inline(always)]
pub(crate) fn lanes<T: Real, S: Simd>(_: S) -> usize {
    Vector::<T, S>::LEN
}

/// Whether there are 32 vector registers, as with AVX-512. Other sets may have only 16.
#[inline(always)]
pub(crate) fn has_many_registers<S: Simd>(simd: S) -> bool {
    lanes::<f64, S>(simd) == 8
}

#[inline(always)]
pub(crate) fn splat<T: Real, S: Simd>(simd: S, value: f64) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, T::from_f64(value))
}

/// The first values of `source`, converted to `T`.
#[inline(always)]
pub(crate) fn load<T: Real, S: Simd>(simd: S, source: &[impl Real]) -> Vector<T, S> {
    let source = &source[..Vector::<T, S>::LEN];
    Vector::<T, S>::from_fn(
        simd,
        #[inline(always)]
        |lane| T::from_f64(source[lane].into()),
    )
}

/// As [`load`], with zeros where `source` runs out.
#[inline(always)]
pub(crate) fn load_padded<T: Real, S: Simd>(simd: S, source: &[impl Real]) -> Vector<T, S> {
    if source.len() >= Vector::<T, S>::LEN {
        return load::<T, S>(simd, source);
    }
    if source.is_empty() {
        return splat::<T, S>(simd, 0.0);
    }
    let mut padded = [T::default(); MAX_LANES];
    for (to, &from) in padded.iter_mut().zip(source) {
        *to = T::from_f64(from.into());
    }
    load::<T, S>(simd, &padded)
}

/// How many of the first rows, `stride` apart, can be read as `padded` values within `data`.
#[inline(always)]
pub(crate) fn roomy_rows<T>(data: &[T], stride: usize, padded: usize) -> usize {
    data.len().checked_sub(padded).map_or(0, |room| room / stride + 1)
}

/// The distance for rows of `cols` doubles: an odd number of cache lines, which keeps the rows out of
/// each other's cache sets.
#[inline(always)]
pub(crate) fn row_pitch(cols: usize) -> usize {
    (cols.div_ceil(8) | 1) * 8
}

#[inline(always)]
pub(crate) fn store<S: Simd, V: SimdBase<S>>(vector: V, target: &mut [V::Element]) {
    vector.store_slice(&mut target[..V::LEN]);
}

/// Fills `target`, which is no longer than the vector, with its first lanes converted to `U`.
#[inline(always)]
pub(crate) fn store_as<S: Simd, V: SimdBase<S, Element: Real>, U: Real>(
    vector: V,
    target: &mut [U],
) {
    if target.len() < V::LEN {
        // By way of a copy, which keeps the vector itself in its register.
        let mut lanes = [V::Element::default(); MAX_LANES];
        store(vector, &mut lanes);
        return convert(&lanes, target);
    }
    // Converted apart, since the compiler would store lane by lane.
    let mut values = [U::default(); MAX_LANES];
    for lane in 0..V::LEN {
        values[lane] = U::from_f64(vector[lane].into());
    }
    target.copy_from_slice(&values[..V::LEN]);
}

/// How many values to fetch ahead of a read that streams through memory: about as many as it
/// takes in during one wait.
pub(crate) const fn stream_lead<T>() -> usize {
    6144 / size_of::<T>()
}

/// Asks for what lies `lead` values after each of `values`, which may be past the end.
#[inline(always)]
pub(crate) fn prefetch_after<T>(values: &[T], lead: usize) {
    (0..values.len())
        .step_by(64 / size_of::<T>())
        .for_each(|at| prefetch_at(values.as_ptr(), lead + at));
}

/// Asks for `values` to be fetched into the cache.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    let per_line = 64 / size_of::<T>();
    // One line more, since a slice need not start on one.
    (0..values.len() + per_line - 1)
        .step_by(per_line)
        .for_each(|at| prefetch_at(values.as_ptr(), at));
}

/// Likewise for one cache line, which may lie past the end.
#[inline(always)]
pub(crate) fn prefetch_at<T>(start: *const T, index: usize) {
    hint::<2>(start.wrapping_add(index).cast());
}

/// Likewise, into the first-level cache.
#[inline(always)]
pub(crate) fn prefetch_near<T>(start: *const T, index: usize) {
    hint::<3>(start.wrapping_add(index).cast());
}

/// Stable Rust can prefetch on x86 only.
#[inline(always)]
fn hint<const LOCALITY: i32>(_line: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, which is only a hint and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<LOCALITY>(_line);
    }
}

/// 0, 1, 2, …
#[inline(always)]
pub(crate) fn lane_numbers<T: Real, S: Simd>(simd: S) -> Vector<T, S> {
    load::<T, S>(simd, &const { lane_table() })
}

const fn lane_table() -> [f64; MAX_LANES] {
    let mut table = [0.0; MAX_LANES];
    let mut lane = 0;
    while lane < MAX_LANES {
        table[lane] = lane as f64;
        lane += 1;
    }
    table
}

/// Transposes the square made of the first `V::LEN` vectors.
#[inline(always)]
pub(crate) fn transpose<S: Simd, V: SimdBase<S>>(square: &mut [V; MAX_LANES]) {
    let half = V::LEN / 2;
    for _ in 0..V::LEN.ilog2() {
        let before = *square;
        for i in 0..half {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + half]);
        }
    }
}

/// Σ aᵢ·bᵢ over the shorter of the two.
pub(crate) fn dot<T: Real>(a: &[T], b: &[T]) -> f64 {
    if a.is_empty() || b.is_empty() {
        return 0.0;
    }
    vectorize!(simd => add_up(simd, [a, b], #[inline(always)] |[a, b]| [a * b]))[0]
}

/// Σ aᵢ.
pub(crate) fn sum(values: &[f64]) -> f64 {
    vectorize!(simd => add_up(simd, [values], #[inline(always)] |values| values))[0]
}

pub(crate) fn are_finite<T: Real>(values: &[T]) -> bool {
    vectorize!(simd => {
        let chunks = values.chunks_exact(lanes::<T, _>(simd));
        let mut finite = load_padded::<T, _>(simd, chunks.remainder()).is_finite();
        for values in chunks {
            prefetch_at(values.as_ptr(), stream_lead::<T>());
            finite &= load::<T, _>(simd, values).is_finite();
        }
        finite.all_true()
    })
}

/// The first place of the largest of some finite values.
pub(crate) fn place_of_largest(values: &[f64]) -> usize {
    vectorize!(simd => {
        let len = lanes::<f64, _>(simd);
        let mut largest = splat::<f64, _>(simd, values[values.len() - 1]);
        for chunk in values.chunks_exact(len) {
            largest = largest.max(load::<f64, _>(simd, chunk));
        }
        let rest = values.chunks_exact(len).remainder().iter();
        let largest = rest.chain(largest.as_slice()).copied().fold(f64::MIN, f64::max);
        let mut start = 0;
        while start + len <= values.len() && !load::<f64, _>(simd, &values[start..]).simd_eq(largest).any_true() {
            start += len;
        }
        start + values[start..].iter().position(|&value| value == largest).unwrap_or(0)
    })
}

/// Sums `terms` of the slices' elements in `f64`, as far as the shortest reaches. Zeros must give zeros.
#[inline(always)]
pub(crate) fn add_up<S: Simd, T: Real, const IN: usize, const OUT: usize>(
    simd: S,
    mut slices: [&[T]; IN],
    terms: impl Fn([S::f64s; IN]) -> [S::f64s; OUT],
) -> [f64; OUT] {
    let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
    let count = slices.iter().fold(usize::MAX, |count, slice| count.min(slice.len()));
    slices.iter_mut().for_each(|slice| *slice = &slice[..count]);
    // Two chains, since one would wait on its own results.
    let (mut chains, paired) = ([[zero; OUT]; 2], count / (2 * len));
    for pair in 0..paired {
        let mut parts = slices;
        for i in 0..IN {
            parts[i] = &slices[i][2 * pair * len..][..2 * len];
        }
        for half in 0..2 {
            let mut values = [zero; IN];
            for i in 0..IN {
                values[i] = load::<f64, S>(simd, &parts[i][half * len..]);
            }
            let terms = terms(values);
            for i in 0..OUT {
                chains[half][i] += terms[i];
            }
        }
    }
    let [mut sums, others] = chains;
    for start in (paired * 2 * len..count).step_by(len) {
        let mut values = [zero; IN];
        if start + len <= count || count < len {
            for i in 0..IN {
                values[i] = load_padded::<f64, S>(simd, &slices[i][start..]);
            }
        } else {
            // The last vector overlaps the one before it.
            let is_new = lane_numbers::<f64, S>(simd).simd_ge((start + len - count) as f64);
            for i in 0..IN {
                values[i] = is_new.select(load::<f64, S>(simd, &slices[i][count - len..]), zero);
            }
        }
        let terms = terms(values);
        for i in 0..OUT {
            sums[i] += terms[i];
        }
    }
    let mut totals = [0.0; OUT];
    for i in 0..OUT {
        totals[i] = (sums[i] + others[i]).reduce_sum();
    }
    totals
}

/// `total += part`, element by element.
#[inline(always)]
pub(crate) fn add_to<T: Real>(total: &mut [T], part: &[impl Real]) {
    for (total, &part) in total.iter_mut().zip(part) {
        *total += T::from_f64(part.into());
    }
}

/// Fills `target` from the start of `source`, which is at least as long.
#[inline(always)]
pub(crate) fn convert<T: Real>(source: &[impl Real], target: &mut [T]) {
    target.iter_mut().zip(source).for_each(|(to, &from)| *to = T::from_f64(from.into()));
}
