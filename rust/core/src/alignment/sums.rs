//! The sums that every route produces, and the formulas that centre them.
//!
//! Routes do not sum a matrix K itself, but a better conditioned K′ with
//! Kᵢⱼ = 2^exponent·(K′ᵢⱼ + aᵢ + bⱼ). Centring removes the margins a and b, and KTA puts them back.

use crate::error::{Error, Result};
use crate::estimator::Estimator;
use crate::memory::{ensure_fits, try_zeros};
use crate::simd::{dot, sum, sum_vectors, vectorize};

/// Centring may cancel this factor of a sum of squares: four of the sixteen digits.
pub(crate) const MAX_CANCELLATION: f64 = 1e4;

/// What is done to two matrices before their inner product is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Centring {
    None,
    /// HKH.
    Biased,
    /// U-centring, which ignores the diagonal.
    Unbiased,
}

impl From<Estimator> for Centring {
    fn from(estimator: Estimator) -> Self {
        if estimator == Estimator::Unbiased { Self::Unbiased } else { Self::Biased }
    }
}

impl Centring {
    /// What the estimator divides an inner product of `n` rows by.
    pub fn divisor(self, n: usize) -> f64 {
        let n = n as f64;
        match self {
            Self::None => 1.0,
            Self::Biased => n * n,
            Self::Unbiased => n * (n - 3.0),
        }
    }

    /// The error for an operand of which this centring leaves nothing.
    pub fn undefined(self, name: &str) -> Error {
        let cause = match self {
            Self::None => "is all zeros",
            Self::Biased => "is zero after centring, as for constant data, one class or one row",
            Self::Unbiased => {
                "is zero after centring without its diagonal, as for constant data, one class, \
                 classes of one row or a tiny bandwidth"
            }
        };
        Error::Numerical(format!(
            "the score is 0/0: the kernel matrix of {name} {cause}; check the data and the kernel"
        ))
    }
}

/// Which sums a score needs.
#[derive(Debug, Clone, Copy)]
pub(super) struct Request {
    /// The products that must come out accurately.
    pub centring: Centring,
    /// Each operand's product with itself.
    pub norms: bool,
    pub margins: bool,
}

impl Request {
    /// For a normalised score.
    pub fn new(centring: Centring) -> Self {
        Self { centring, norms: true, margins: centring == Centring::None }
    }
}

/// The sums of some operands.
#[derive(Clone)]
pub(super) struct Sums {
    /// Row-major. For a wanted pair with i < j, entry (i, j) is Σ K′·L′ off the diagonal.
    pub cross: Vec<f64>,
    pub operands: Vec<OperandSums>,
    /// Laid out alike, the dot products of the row sums of symmetric operands, if a route found them
    /// all at once.
    pub lines: Vec<f64>,
}

/// One operand's own sums. An empty vector stands for zeros.
#[derive(Debug, Clone, Default)]
pub(crate) struct OperandSums {
    pub n: usize,
    /// Σ K′ᵢⱼ² off the diagonal.
    pub squares: f64,
    /// The sums of K′ along each row and each column, without the diagonal.
    pub rows: Vec<f64>,
    pub cols: Vec<f64>,
    pub diagonal: Vec<f64>,
    /// Whether K′ is HKH. Its line sums are then minus its diagonal, and `rows` and `cols` are empty.
    pub is_centred: bool,
    /// a and b.
    pub row_margin: Vec<f64>,
    pub col_margin: Vec<f64>,
    pub exponent: i32,
    /// A centred squared norm up to this size is rounding error.
    pub noise: f64,
    /// uᵀK′v - vᵀK′u, if the pass probed the operand's symmetry with weights u and v.
    pub skew: Option<f64>,
}

impl Sums {
    pub fn new(cross: Vec<f64>, operands: Vec<OperandSums>) -> Self {
        Self { cross, operands, lines: Vec::new() }
    }

    /// Those of `count` operands of `n` rows, before any tile is added.
    pub fn zeros(n: usize, count: usize) -> Result<Self> {
        // Three vectors an operand, and room for the margins and offsets of two operands.
        ensure_fits::<f64>(n, 3 * count + 9)?;
        let [rows, cols, diagonal] = [(); 3].map(|()| vec![0.0; n]);
        let zeros = OperandSums { n, rows, cols, diagonal, ..OperandSums::default() };
        Ok(Self::new(try_zeros(count, count)?, vec![zeros; count]))
    }

    /// After a pass over mirrored windows, which adds to the row sums alone.
    pub fn mirrored_if(mut self, mirrored: bool) -> Self {
        for sums in self.operands.iter_mut().filter(|_| mirrored) {
            sums.cols.copy_from_slice(&sums.rows);
        }
        self
    }
}

/// The inner product of two U-centred matrices. The arguments are products of the originals without
/// their diagonals: entry by entry, line sum by line sum, and of their totals.
pub(crate) fn u_centred(entries: f64, lines: f64, totals: f64, n: f64) -> f64 {
    entries - lines / (n - 2.0) + totals / ((n - 1.0) * (n - 2.0))
}

impl OperandSums {
    /// Those of a symmetric matrix, from its sum of squares and its row sums off the diagonal.
    pub fn symmetric(squares: f64, rows: Vec<f64>, diagonal: Vec<f64>) -> Self {
        Self { n: rows.len(), squares, cols: rows.clone(), rows, diagonal, ..Self::default() }
    }

    /// Those of HKH, from its squared `norm`. Only the unbiased formula needs its `diagonal` apart;
    /// if that is empty, it stays within `squares`.
    pub fn centred(n: usize, norm: f64, diagonal: Vec<f64>) -> Self {
        let squares = norm - dot(&diagonal, &diagonal);
        Self { n, squares, diagonal, is_centred: true, ..Self::default() }
    }

    /// The sums along rows and along columns, without the diagonal, as two vectors and their sign.
    pub fn lines(&self) -> ([&[f64]; 2], f64) {
        if self.is_centred { ([&self.diagonal; 2], -1.0) } else { ([&self.rows, &self.cols], 1.0) }
    }

    /// The inner product of two matrices after `centring`, given that of K′ and L′ off the diagonal.
    pub fn inner(&self, other: &Self, off_diagonal: f64, centring: Centring) -> f64 {
        let (k, l, n) = (self, other, self.n as f64);
        let (([k_rows, k_cols], k_sign), ([l_rows, l_cols], l_sign)) = (k.lines(), l.lines());
        match centring {
            Centring::Unbiased => {
                let slices = [k_rows, k_cols, l_rows, l_cols];
                let [lines, k_total, l_total] = vectorize!(simd => sum_vectors(
                    simd,
                    slices,
                    #[inline(always)]
                    |[k_row, k_col, l_row, l_col]| [k_row * l_row + k_col * l_col, k_row, l_row],
                ));
                let sign = k_sign * l_sign;
                u_centred(off_diagonal, sign * lines, sign * k_total * l_total, n)
            }
            Centring::Biased => {
                let slices = [k_rows, k_cols, &k.diagonal, l_rows, l_cols, &l.diagonal];
                let [diagonals, lines, k_total, l_total] = vectorize!(simd => sum_vectors(
                    simd,
                    slices,
                    #[inline(always)]
                    |[k_row, k_col, k, l_row, l_col, l]| {
                        let (k_row, l_row) = (k_row * k_sign + k, l_row * l_sign + l);
                        [k * l, k_row * l_row + (k_col * k_sign + k) * (l_col * l_sign + l), k_row, l_row]
                    },
                ));
                (off_diagonal + diagonals) - lines / n + k_total * l_total / (n * n)
            }
            Centring::None => {
                let with_margins_of = |k: &Self, l: &Self| {
                    let ([rows, cols], sign) = k.lines();
                    let along =
                        |margin, lines| sign * dot(margin, lines) + dot(margin, &k.diagonal);
                    along(&l.row_margin, rows)
                        + along(&l.col_margin, cols)
                        + sum(&k.row_margin) * sum(&l.col_margin)
                };
                let mixed = with_margins_of(k, l) + with_margins_of(l, k);
                let margins = dot(&k.row_margin, &l.row_margin) + dot(&k.col_margin, &l.col_margin);
                (off_diagonal + dot(&k.diagonal, &l.diagonal)) + mixed + n * margins
            }
        }
    }

    /// The r and c for which K′ᵢⱼ - rᵢ - cⱼ is U-centred or, for any other `centring`, HKH. Each
    /// takes half of the grand mean.
    pub fn centring_offsets(&self, centring: Centring) -> [Vec<f64>; 2] {
        let (n, (lines, sign)) = (self.n as f64, self.lines());
        lines.map(|lines| {
            if centring == Centring::Unbiased {
                let half = sum(lines) / (2.0 * (n - 1.0) * (n - 2.0));
                return lines.iter().map(|line| sign * (line / (n - 2.0) - half)).collect();
            }
            let half = self.total() / (2.0 * n * n);
            lines
                .iter()
                .zip(&self.diagonal)
                .map(|(line, own)| (sign * line + own) / n - half)
                .collect()
        })
    }

    /// Σ K′ᵢⱼ.
    pub fn total(&self) -> f64 {
        let ([rows, _], sign) = self.lines();
        sign * sum(rows) + sum(&self.diagonal)
    }

    /// The squared norm after `centring`.
    pub fn norm(&self, centring: Centring) -> f64 {
        self.inner(self, self.squares, centring)
    }

    /// [`Self::norm`], but exactly 0 where centring leaves only rounding error.
    pub fn norm_above_noise(&self, centring: Centring) -> f64 {
        let norm = self.norm(centring);
        if norm <= self.noise && centring != Centring::None { 0.0 } else { norm }
    }

    /// Σ K′ᵢⱼ² over the entries that `centring` looks at.
    pub fn sum_squares(&self, centring: Centring) -> f64 {
        let diagonal = if centring == Centring::Unbiased { &[][..] } else { &self.diagonal };
        self.squares + dot(diagonal, diagonal)
    }
}
