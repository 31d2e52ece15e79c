//! What an independence test needs from the scores: the statistic, and the centred operands.

use std::ops::Range;

use super::checks::ensure_pair;
use super::conditioning::Conditioned;
use super::null_sums::NullSums;
use super::outliers::SplitSums;
use super::pairs::Pairs;
use super::products::{Products, cosine};
use super::sums::{Centring, Request, Sums};
use super::{factored, lattice, sorted, tiled};
use crate::error::Result;
use crate::exec::Window;
use crate::features::Rows;
use crate::gram::{Gram, TileSpace};
use crate::lattice::Lattice;
use crate::scalar::times_power_of_two;

/// HSIC of a pair. Its sums are kept in units of 2^`exponent`, without the estimator's divisor.
pub(crate) struct Observed {
    pub statistic: f64,
    pub unbiased: bool,
    /// The inner product of the centred matrices, and their squared norms.
    pub cross: f64,
    pub norms: [f64; 2],
    pub exponent: i32,
    divisor: f64,
    /// Present unless a factor served the biased estimator alone.
    pub null_sums: Option<[NullSums; 2]>,
    /// The sums of the two factors, if their outliers had to be set apart.
    pub split: Option<[SplitSums; 2]>,
}

pub(super) fn centring(unbiased: bool) -> Centring {
    if unbiased { Centring::Unbiased } else { Centring::Biased }
}

impl Observed {
    fn new(sums: Sums, grams: [&Gram<'_>; 2], unbiased: bool) -> Result<Self> {
        let products = Products::new(&sums, &grams, Pairs::All, centring(unbiased))?;
        let known = grams[0].n() >= 4 && sums.operands.iter().all(|own| !own.diagonal.is_empty());
        let operands = <[_; 2]>::try_from(sums.operands).ok().filter(|_| known);
        Self::of(&products, operands.map(|operands| operands.map(NullSums::new)))
    }

    pub(super) fn of(products: &Products<'_>, null_sums: Option<[NullSums; 2]>) -> Result<Self> {
        Ok(Self {
            statistic: products.unnormalised(0, 1)?,
            unbiased: products.centring == Centring::Unbiased,
            cross: products.scaled(0, 1),
            norms: [0, 1].map(|side| products.scaled(side, side)),
            exponent: products.exponents.iter().sum(),
            divisor: products.divisor(),
            null_sums,
            split: None,
        })
    }

    /// From the inner product of two centred matrices of `n` rows, and their squared `norms`.
    pub fn of_products(
        cross: f64,
        norms: [f64; 2],
        exponent: i32,
        n: usize,
        unbiased: bool,
    ) -> Self {
        let divisor = centring(unbiased).divisor(n);
        let statistic = times_power_of_two(cross / divisor, exponent);
        Self {
            statistic,
            unbiased,
            cross,
            norms,
            exponent,
            divisor,
            null_sums: None,
            split: Default::default(),
        }
    }

    /// By the factored route. `None` if an operand has no factor, or that route would lose digits.
    pub fn factored(
        a: &Gram<'_>,
        b: &Gram<'_>,
        unbiased: bool,
        null_sums: bool,
    ) -> Result<Option<Self>> {
        let request = Request::new(centring(unbiased || null_sums));
        match factored::sums_despite_outliers(&[a, b], Pairs::All, request, f64::INFINITY)? {
            Some((sums, split)) if unbiased || split.is_empty() => Ok(Some(Self {
                split: <[_; 2]>::try_from(split).ok().map(|both| both.map(|split| split.sums)),
                ..Self::new(sums, [a, b], unbiased)?
            })),
            _ if null_sums && !unbiased => Self::factored(a, b, false, false),
            _ => Ok(None),
        }
    }

    /// By the sorted route, where an operand that cannot be sorted has a factor. `None` if that route
    /// would lose digits.
    pub fn sorted(
        a: &Gram<'_>,
        b: &Gram<'_>,
        unbiased: bool,
        null_sums: bool,
    ) -> Result<Option<Self>> {
        let requests = [unbiased, unbiased || null_sums].map(|each| Request::new(centring(each)));
        match sorted::sums(&[a, b], Pairs::All, requests, f64::INFINITY)? {
            Some(sums) => Self::new(sums, [a, b], unbiased).map(Some),
            None if null_sums && !unbiased => Self::sorted(a, b, false, false),
            None => Ok(None),
        }
    }

    /// By the lattice route, where an operand that has no lattice has a factor. `None` if that route
    /// would lose digits.
    pub fn lattice(
        grams: [&Gram<'_>; 2],
        lattices: [Option<&Lattice<'_>>; 2],
        unbiased: bool,
        null_sums: bool,
    ) -> Result<Option<Self>> {
        let request = Request::new(centring(unbiased || null_sums));
        let mut observed = match lattice::sums(grams, lattices, request)? {
            Some(sums) => Self::new(sums, grams, unbiased)?,
            None if null_sums && !unbiased => return Self::lattice(grams, lattices, false, false),
            None => return Ok(None),
        };
        for (own, lattice) in observed.null_sums.iter_mut().flatten().zip(lattices) {
            let lattice = lattice.filter(|_| null_sums);
            own.eigenvalues = lattice.map_or(Ok(None), Lattice::eigenvalues)?;
        }
        Ok(Some(observed))
    }

    /// By the tiled route, which leaves both operands ready to be read centred.
    pub fn tiled<'g>(
        a: &'g Gram<'_>,
        b: &'g Gram<'_>,
        unbiased: bool,
    ) -> Result<(Self, [Centred<'g>; 2])> {
        ensure_pair(a, b, unbiased)?;
        let request = Request::new(centring(unbiased));
        let (sums, operands) = tiled::settled(&[a, b], Pairs::All, request)?;
        Self::settled([a, b], &sums, operands, unbiased)
    }

    /// From the `sums` of a pass over the tiles of `grams`, which read them as `operands`.
    pub(super) fn settled<'g>(
        grams: [&Gram<'_>; 2],
        sums: &Sums,
        mut operands: Vec<Conditioned<'g>>,
        unbiased: bool,
    ) -> Result<(Self, [Centred<'g>; 2])> {
        let mut centred = |own| -> Result<_> {
            Ok(Centred { operand: operands.remove(0).centred(own, centring(unbiased))?, unbiased })
        };
        let centred = [centred(&sums.operands[0])?, centred(&sums.operands[1])?];
        Ok((Self::new(sums.clone(), grams, unbiased)?, centred))
    }

    /// √(‖K‖²‖L‖²) after centring, which no permutation's sum exceeds.
    pub fn scale(&self) -> f64 {
        self.norms[0].sqrt() * self.norms[1].sqrt()
    }

    /// CKA by the same estimator; 0 where that would be 0/0.
    pub fn cka(&self) -> f64 {
        if self.scale() > 0.0 { cosine(self.cross, self.norms) } else { 0.0 }
    }

    /// Sums this close are ties: above the error of every route, and far below the spread of the
    /// null, which shrinks as 1/n.
    pub fn tie_tolerance(&self, n: usize) -> f64 {
        (1e-6 / n as f64).min(1e-10) * self.scale()
    }

    /// The statistic whose sum exceeds the observed one by `excess`.
    pub fn statistic_with(&self, excess: f64) -> f64 {
        self.statistic + times_power_of_two(excess / self.divisor, self.exponent)
    }
}

/// An operand whose tiles are its centred entries over 2^[`exponent`](Self::exponent).
pub(crate) struct Centred<'g> {
    operand: Conditioned<'g>,
    /// Then the tiles are U-centred, and their diagonal must be ignored.
    pub unbiased: bool,
}

impl Centred<'_> {
    pub fn gram(&self) -> &Gram<'_> {
        self.operand.gram()
    }

    pub fn exponent(&self) -> i32 {
        self.operand.exponent()
    }

    /// For an operand with a factor, its rows about the centre that kept their digits.
    pub fn factor_rows(&self) -> Result<Rows> {
        match self.gram().pairwise() {
            Some(pairwise) => pairwise.pairs().left.to_rows(),
            None => self.gram().factor().expect("labels have a factor").to_rows(),
        }
    }

    /// A row-major tile of `f64` values, and its stride.
    pub fn tile<'t>(
        &'t self,
        space: &'t mut TileSpace,
        rows: Range<usize>,
        cols: Range<usize>,
    ) -> Result<(&'t [f64], usize)> {
        let tile = self.operand.tile(space, &Window::new(rows, cols))?;
        Ok((tile.doubles().expect("centring computes in f64"), tile.row_stride))
    }
}
