//! KTA or biased CKA of one operand after another against the same target.

use super::factor_products::FactorProducts;
use super::factored::{native_precision, side};
use super::sums::{Centring, Side, Sums};
use super::{Request, sums, tiled};
use crate::error::Result;
use crate::gram::Gram;
use crate::scalar::Precision;

pub(crate) struct Scorer<'g> {
    target: &'g Gram<'g>,
    request: Request,
    /// The target's own sums on the factored route, where they are a product of their own. On the
    /// tiled route they come with the read that each cross sum needs anyway.
    own: Option<Side<'g>>,
}

impl<'g> Scorer<'g> {
    /// Fails if no score against `target` is defined.
    pub fn new(target: &'g Gram<'g>, centred: bool) -> Result<Self> {
        let centring = if centred { Centring::Biased } else { Centring::None };
        let request = Request { centring, norms: true, margins: !centred };
        let products = cheap_products([target; 2], false, Precision::Double)?;
        let own = products.map(|[square, _]| side(target, square, request)).transpose()?;
        let scorer = Self { target, request, own };
        if !scorer.own.as_ref().is_some_and(|own| own.square.is_normal()) {
            scorer.score(target)?;
        }
        Ok(scorer)
    }

    pub fn score(&self, gram: &Gram<'_>) -> Result<f64> {
        let (centring, pair) = (self.request.centring, [gram, self.target]);
        if let (Some(own), true) = (&self.own, gram.n() == self.target.n())
            && let Some([square, cross]) = cheap_products(pair, true, native_precision(&pair))?
            && (cross + square).is_finite()
        {
            let sides = [side(gram, square, self.request)?, own.clone()];
            return Ok(Sums { n: gram.n(), cross, sides }.products(centring).normalised()?.score);
        }
        Ok(sums(gram, self.target, self.request)?.products(centring).normalised()?.score)
    }
}

/// The first operand's product with itself and, if `crossed`, with the second. `None` unless both
/// have factors, and those beat tiles.
fn cheap_products(
    [a, b]: [&Gram<'_>; 2],
    crossed: bool,
    precision: Precision,
) -> Result<Option<[f64; 2]>> {
    let (Some(first), Some(second)) = (a.factor(), b.factor()) else { return Ok(None) };
    let factors = &[first, second][..1 + usize::from(crossed)];
    let products = FactorProducts { factors, wanted: &|i, _| i == 0 };
    if products.cycles(a.n()) >= tiled::cycles(a, b) {
        return Ok(None);
    }
    let products = products.compute(a.n(), precision)?;
    Ok(Some([products[0], products[factors.len() - 1]]))
}
