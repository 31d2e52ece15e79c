//! A permutation test in progress, by whichever route the plan chose.

use super::contingency::Contingency;
use super::permutations::Permutations;
use super::plan::{Plan, Route};
use super::rare::RareRows;
use super::{TestOptions, dense, factored, one_sided};
use crate::alignment::{Centred, Observed};
use crate::error::Result;
use crate::features::Rows;
use crate::gram::Gram;
use crate::memory::try_zeros;
use crate::scalar::times_power_of_two;

pub(crate) struct Shuffled<'s> {
    pub observed: Observed,
    engine: Engine<'s>,
    /// The engine's sums are in units of 2^`exponent`.
    exponent: i32,
    /// Excesses down to minus this much are ties.
    tolerance: f64,
    /// The number of draws made, and the sum of draw 0, the identity.
    drawn: usize,
    identity: f64,
}

enum Engine<'s> {
    /// One side is constant, and every sum is zero.
    Constant,
    Factored(factored::Sums<'s>),
    Rare(RareRows),
    Contingency(Contingency<'s>),
    OneSided {
        whole: Centred<'s>,
        factor: Rows,
        inverse: bool,
        batch: usize,
    },
    Dense([Centred<'s>; 2]),
}

impl<'s> Shuffled<'s> {
    /// `grams` are those of `plan`. With `any_draws`, the permutations need not be those that
    /// [`Permutations::draw`] gives, which allows placing only the rows that matter.
    pub fn new(
        plan: &Plan<'_>,
        grams: &'s [Gram<'s>; 2],
        options: &TestOptions<'_>,
        any_draws: bool,
    ) -> Result<Self> {
        let ([x, y], (observed, tiled)) = (grams, plan.observe(grams, options.is_unbiased())?);
        let (engine, exponent) = match tiled {
            _ if observed.scale() == 0.0 => (Engine::Constant, 0),
            None => {
                let rare =
                    if any_draws { RareRows::new([x, y], &observed, options)? } else { None };
                let engine = if let Some(rare) = rare {
                    Engine::Rare(rare)
                } else if let Some(table) = Contingency::new([x, y], &observed)? {
                    Engine::Contingency(table)
                } else {
                    let precision = plan.draw_precision();
                    Engine::Factored(factored::Sums::new([x, y], &observed, precision)?)
                };
                (engine, x.exponent() + y.exponent())
            }
            Some([k, l]) => {
                let route = if plan.route == Route::Factored {
                    plan.tiled_route(options)?
                } else {
                    plan.route
                };
                let (exponent, engine) = match route {
                    Route::OneSided { factored: side, batch } => {
                        let (whole, factor, inverse) =
                            if side == 0 { (l, k, true) } else { (k, l, false) };
                        (
                            whole.exponent() + factor.gram().exponent(),
                            Engine::OneSided {
                                whole,
                                factor: factor.factor_rows()?,
                                inverse,
                                batch,
                            },
                        )
                    }
                    _ => (observed.exponent, Engine::Dense([k, l])),
                };
                (engine, exponent)
            }
        };
        let tolerance = observed.tie_tolerance(x.n());
        Ok(Self { observed, engine, exponent, tolerance, drawn: 0, identity: 0.0 })
    }

    /// By how much the sums of the next `count` permutations exceed the observed one.
    pub fn next_excesses(&mut self, permutations: &Permutations, count: usize) -> Result<Vec<f64>> {
        // The observed sum takes the same path as the others, so that equal sums round equally.
        let (first, extra) = (self.drawn, usize::from(self.drawn == 0));
        let mut sums = try_zeros(count + extra, 1)?;
        match &self.engine {
            Engine::Constant => {}
            Engine::Factored(factors) => factors.fill(permutations, first, &mut sums)?,
            Engine::Contingency(table) => table.fill(permutations, first, &mut sums)?,
            Engine::Rare(rare) => rare.fill(permutations, first, &mut sums)?,
            Engine::OneSided { whole, factor, inverse, batch } => {
                one_sided::fill(whole, factor, *inverse, *batch, permutations, first, &mut sums)?;
            }
            Engine::Dense(centred) => dense::fill(centred, permutations, first, &mut sums)?,
        }
        self.drawn += sums.len();
        if first == 0 {
            self.identity = sums.remove(0);
        }
        let power = self.exponent - self.observed.exponent;
        sums.iter_mut().for_each(|sum| *sum = times_power_of_two(*sum - self.identity, power));
        Ok(sums)
    }

    /// Whether a permutation with this excess is at least as extreme as the data.
    pub fn reaches(&self, excess: f64) -> bool {
        excess >= -self.tolerance
    }
}
