//! The sums that every route produces, and the formulas that turn them into scores.
//!
//! Routes do not sum a matrix K itself, but a better conditioned K′ with
//! Kᵢⱼ = 2^exponent·(K′ᵢⱼ + aᵢ + bⱼ). Centring removes a and b, and KTA puts them back.

use super::AlignmentResult;
use crate::error::{Error, Result};
use crate::scalar::times_power_of_two;
use crate::simd::{add_up, dot, sum, vectorize};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Centring {
    None,
    /// HKH.
    Biased,
    /// U-centring, which ignores the diagonal.
    Unbiased,
}

/// One operand's own sums. An empty vector stands for zeros.
#[derive(Debug, Clone, Default)]
pub(crate) struct Side<'g> {
    pub name: &'g str,
    /// Σ K′ᵢⱼ² off the diagonal.
    pub square: f64,
    /// The sums of K′ along each row and each column, without the diagonal.
    pub rows: Vec<f64>,
    pub cols: Vec<f64>,
    pub diagonal: Vec<f64>,
    /// a and b.
    pub row_margin: Vec<f64>,
    pub col_margin: Vec<f64>,
    pub exponent: i32,
    /// A centred squared norm up to this size is rounding error.
    pub noise: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Sums<'g> {
    pub n: usize,
    /// Σ K′ᵢⱼ·L′ᵢⱼ off the diagonal.
    pub cross: f64,
    pub sides: [Side<'g>; 2],
}

/// The same for any number of operands.
pub(super) struct ManySums<'g> {
    /// Row-major. Entry (i, j) of a wanted pair is Σ K′·L′ off the diagonal.
    pub cross: Vec<f64>,
    pub sides: Vec<Side<'g>>,
}

impl<'g> ManySums<'g> {
    pub fn into_pair(self, n: usize) -> Sums<'g> {
        Sums { n, cross: self.cross[1], sides: self.sides.try_into().expect("two operands") }
    }
}

/// The inner product of two U-centred matrices. The arguments are products of the originals without
/// their diagonals: entry by entry, line sum by line sum, and of their totals.
pub(super) fn u_centred(entries: f64, lines: f64, totals: f64, n: f64) -> f64 {
    entries - lines / (n - 2.0) + totals / ((n - 1.0) * (n - 2.0))
}

/// The o for which U-centring subtracts oᵢ + oⱼ, from the sums along lines without the diagonal.
pub(super) fn u_offsets(lines: &[f64], n: f64) -> Vec<f64> {
    // Each of the two takes half of the grand mean.
    let half = sum(lines) / (2.0 * (n - 1.0) * (n - 2.0));
    lines.iter().map(|line| line / (n - 2.0) - half).collect()
}

impl Side<'_> {
    pub(super) fn named(self, name: &str) -> Side<'_> {
        let Self { square, rows, cols, diagonal, row_margin, col_margin, exponent, noise, .. } =
            self;
        Side { name, square, rows, cols, diagonal, row_margin, col_margin, exponent, noise }
    }

    /// The inner product of two matrices after `centring`, given that of K′ and L′ off the diagonal.
    pub fn inner(&self, other: &Self, off_diagonal: f64, n: f64, centring: Centring) -> f64 {
        let (k, l) = (self, other);
        if centring == Centring::Unbiased {
            let slices = [&k.rows, &k.cols, &l.rows, &l.cols].map(Vec::as_slice);
            let [lines, k_total, l_total] = vectorize!(simd => add_up(
                simd,
                slices,
                #[inline(always)]
                |[k_row, k_col, l_row, l_col]| [k_row * l_row + k_col * l_col, k_row, l_row],
            ));
            return u_centred(off_diagonal, lines, k_total * l_total, n);
        }
        if centring == Centring::Biased {
            let slices =
                [&k.rows, &k.cols, &k.diagonal, &l.rows, &l.cols, &l.diagonal].map(Vec::as_slice);
            let [diagonals, lines, k_total, l_total] = vectorize!(simd => add_up(
                simd,
                slices,
                #[inline(always)]
                |[k_row, k_col, k, l_row, l_col, l]| {
                    [k * l, (k_row + k) * (l_row + l) + (k_col + k) * (l_col + l), k_row + k, l_row + l]
                },
            ));
            return (off_diagonal + diagonals) - lines / n + k_total * l_total / (n * n);
        }
        let with_margins_of = |k: &Self, l: &Self| {
            let along =
                |margin: &[f64], lines: &[f64]| dot(margin, lines) + dot(margin, &k.diagonal);
            along(&l.row_margin, &k.rows)
                + along(&l.col_margin, &k.cols)
                + sum(&k.row_margin) * sum(&l.col_margin)
        };
        let mixed = match std::ptr::eq(k, l) {
            true => 2.0 * with_margins_of(k, k),
            false => with_margins_of(k, l) + with_margins_of(l, k),
        };
        let margins = dot(&k.row_margin, &l.row_margin) + dot(&k.col_margin, &l.col_margin);
        (off_diagonal + dot(&k.diagonal, &l.diagonal)) + mixed + n * margins
    }

    /// The o for which K′ᵢⱼ - oᵢ - oⱼ is a symmetric matrix after U-centring, or else the matrix itself.
    pub fn offsets(&self, centring: Centring) -> Vec<f64> {
        if centring == Centring::Unbiased {
            return u_offsets(&self.rows, self.rows.len() as f64);
        }
        let mut offsets = vec![0.0; self.rows.len()];
        for ((offset, a), b) in offsets.iter_mut().zip(&self.row_margin).zip(&self.col_margin) {
            *offset = -a.midpoint(*b);
        }
        offsets
    }

    /// Σ K′ᵢⱼ.
    pub fn total(&self) -> f64 {
        sum(&self.rows) + sum(&self.diagonal)
    }

    /// The squared norm after `centring`.
    pub fn norm(&self, n: usize, centring: Centring) -> f64 {
        self.inner(self, self.square, n as f64, centring)
    }

    /// As `norm`, but exactly 0 where centring leaves only rounding error.
    pub fn norm_above_noise(&self, n: usize, centring: Centring) -> f64 {
        let norm = self.norm(n, centring);
        if norm <= self.noise && centring != Centring::None { 0.0 } else { norm }
    }

    /// Σ K′ᵢⱼ² over the entries that `centring` looks at.
    pub fn energy(&self, centring: Centring) -> f64 {
        self.square
            + if centring == Centring::Unbiased { 0.0 } else { dot(&self.diagonal, &self.diagonal) }
    }
}

/// The three inner products of a pair under one centring.
pub(super) struct Products<'g> {
    pub centring: Centring,
    pub n: usize,
    pub cross: f64,
    /// Exactly 0 for a matrix that centring leaves nothing of.
    pub norms: [f64; 2],
    pub names: [&'g str; 2],
    pub exponent: i32,
}

impl<'g> Sums<'g> {
    pub fn products(&self, centring: Centring) -> Products<'g> {
        let [a, b] = &self.sides;
        let norms = [a, b].map(|side| side.norm_above_noise(self.n, centring));
        let cross = if norms.contains(&0.0) {
            0.0
        } else {
            a.inner(b, self.cross, self.n as f64, centring)
        };
        Products {
            centring,
            n: self.n,
            cross,
            norms,
            names: [a.name, b.name],
            exponent: a.exponent + b.exponent,
        }
    }
}

impl Products<'_> {
    pub fn divisor(&self) -> f64 {
        let n = self.n as f64;
        match self.centring {
            Centring::None => 1.0,
            Centring::Biased => n * n,
            Centring::Unbiased => n * (n - 3.0),
        }
    }

    /// Applies the estimator's divisor and the operands' scale.
    fn in_units(&self, value: f64) -> f64 {
        times_power_of_two(value / self.divisor(), self.exponent)
    }

    fn overflow(&self) -> Error {
        let [a, b] = self.names;
        Error::Numerical(format!("the score of {a} and {b} overflows float64; rescale them"))
    }

    pub fn finite_cross(&self) -> Result<f64> {
        Some(self.in_units(self.cross))
            .filter(|value| value.is_finite())
            .ok_or_else(|| self.overflow())
    }

    pub fn normalised(&self) -> Result<AlignmentResult> {
        if let Some(side) = self.norms.iter().position(|&norm| norm <= 0.0) {
            let cause = match self.centring {
                Centring::None => "is all zeros",
                Centring::Biased => {
                    "is zero after centring, as for constant data, one class or one row"
                }
                Centring::Unbiased => {
                    "is zero after centring without its diagonal, as for constant data, one class, \
                     classes of one row or a tiny bandwidth"
                }
            };
            return Err(Error::Numerical(format!(
                "the score is 0/0: the kernel matrix of {} {cause}; check the data and the kernel",
                self.names[side]
            )));
        }
        let [a, b] = self.norms;
        // One root is exact for equal operands; two cannot overflow.
        let root = if (a * b).is_normal() { (a * b).sqrt() } else { a.sqrt() * b.sqrt() };
        if !root.is_finite() {
            return Err(self.overflow());
        }
        Ok(AlignmentResult {
            score: (self.cross / root).clamp(-1.0, 1.0),
            numerator: self.in_units(self.cross),
            denominator: self.in_units(root),
            n_samples: self.n,
        })
    }
}
