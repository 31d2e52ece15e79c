//! KTA or biased CKA of one operand after another against the same target.

use super::factored::{Pair, inner_product};
use super::sums::{Centring, Side};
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
        let own = match cheaper_pair(target, target) {
            Some(pair) => {
                let square = inner_product(pair.factors[1], pair.factors[1], Precision::Double)?;
                Some(pair.side(1, square, request)?)
            }
            None => None,
        };
        let scorer = Self { target, request, own };
        if !scorer.own.as_ref().is_some_and(|own| own.square.is_normal()) {
            scorer.score(target)?;
        }
        Ok(scorer)
    }

    pub fn score(&self, gram: &Gram<'_>) -> Result<f64> {
        let Request { centring, .. } = self.request;
        if let (Some(own), true) = (&self.own, gram.n() == self.target.n())
            && let Some(pair) = cheaper_pair(gram, self.target)
        {
            let [a, b] = pair.factors;
            let precision =
                gram.rounding().max(self.target.rounding()).unwrap_or(Precision::Double);
            let (cross, square) =
                (inner_product(a, b, precision)?, inner_product(a, a, precision)?);
            if (cross + square).is_finite() {
                let sides = [pair.side(0, square, self.request)?, own.clone()];
                return Ok(sums::Sums { n: gram.n(), cross, sides }
                    .products(centring)
                    .normalised()?
                    .score);
            }
        }
        Ok(sums(gram, self.target, self.request)?.products(centring).normalised()?.score)
    }
}

fn cheaper_pair<'g>(a: &'g Gram<'_>, b: &'g Gram<'_>) -> Option<Pair<'g>> {
    Pair::of(a, b).filter(|pair| pair.cycles() < tiled::cycles(a, b))
}
