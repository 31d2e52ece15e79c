//! Vector code, written once for both float types and compiled for every instruction set.
//!
//! A function that takes a `simd` token must be `#[inline(always)]`, closures included: only code
//! inlined into [`vectorize!`] is compiled for the instruction set found at run time.

mod exp;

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
    let mut padded = [T::default(); MAX_LANES];
    for (to, &from) in padded.iter_mut().zip(source) {
        *to = T::from_f64(from.into());
    }
    load::<T, S>(simd, &padded)
}

#[inline(always)]
pub(crate) fn store<S: Simd, V: SimdBase<S>>(vector: V, target: &mut [V::Element]) {
    vector.store_slice(&mut target[..V::LEN]);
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

/// Σ aᵢ·bᵢ over the shorter of the two, in independent chains that the compiler vectorises.
#[inline]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let len = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..len].as_chunks::<8>(), b[..len].as_chunks::<8>());
    let mut chains = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            chains[lane] += a[lane] * b[lane];
        }
    }
    chains.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// Σ aᵢ, likewise.
#[inline]
pub(crate) fn sum(values: &[f64]) -> f64 {
    values.chunks(256).map(|chunk| dot(chunk, &[1.0; 256])).sum()
}

/// `total += part`, element by element.
#[inline(always)]
pub(crate) fn add_to<T: Real>(total: &mut [T], part: &[impl Real]) {
    for (total, &part) in total.iter_mut().zip(part) {
        *total += T::from_f64(part.into());
    }
}

/// Scratch space that starts on a cache line, so that no vector straddles two.
#[derive(Default)]
pub(crate) struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Real> Aligned<T> {
    /// Makes room for `len` values, whose content is unspecified.
    pub fn reserve(&mut self, len: usize) -> &mut [T] {
        if self.storage.len() < self.start + len {
            self.storage = vec![T::default(); len + MAX_LANES];
            self.start = self.storage.as_ptr().align_offset(64).min(MAX_LANES);
        }
        &mut self[..len]
    }
}

impl<T> std::ops::Deref for Aligned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> std::ops::DerefMut for Aligned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}
