//! The row orders of one test. Draws are numbered, and draw 0 is the identity.

use super::scheme::{Draw, Moves, Scheme};
use super::shifts::shift;
use super::strata::{PartialDraws, Partners, Source};
use crate::error::Result;
use crate::exec::{Job, num_threads};
use crate::memory::ensure_fits;
use crate::random::{below, derive_seed, stream};

/// A task of [`fill_each`] is long enough to hide its overhead, and short enough to interrupt.
const TASK_CYCLES: f64 = 2.5e5;
/// Partial draws are so short that this many share one random stream.
const PARTIAL_DRAWS_PER_STREAM: usize = 64;

/// A scheme with a seed. Each draw has its own random stream, so threads may take them in any order.
#[derive(Clone, Copy)]
pub(crate) struct Resampler<'s> {
    pub scheme: &'s dyn Scheme,
    seed: u64,
}

impl<'s> Resampler<'s> {
    /// `seed` is that of the whole test, whose derived seeds 0 and 1 serve the factors of x and y.
    pub fn new(scheme: &'s dyn Scheme, seed: u64) -> Self {
        Self { scheme, seed }.independent(2)
    }

    /// A resampler whose draws are independent of these, and of those with any other `index`. A
    /// statistic that permutes several variables takes one for each.
    pub fn independent(self, index: u64) -> Self {
        Self { seed: derive_seed(self.seed, index), ..self }
    }

    /// Fills `order` so that row i of x meets row `order[i]` of y.
    pub fn draw(&self, draw: usize, order: &mut Vec<usize>) {
        order.clear();
        order.extend(0..self.scheme.n());
        self.shuffle(draw, order);
    }

    /// Moves the value of row `order[i]` to place i, for the order that [`Self::draw`] gives.
    pub fn shuffle(&self, draw: usize, values: &mut [usize]) {
        if draw > 0 {
            self.scheme.shuffle(self.numbered(draw), values);
        }
    }

    /// For a scheme of [`Moves::Shifts`], the row of y that row 0 of x meets.
    pub fn shift(&self, draw: usize) -> usize {
        shift(self.numbered(draw), self.scheme.n())
    }

    /// Fills `signs` with `count` independent values of ±1. Those of draw 0 are all 1.
    pub fn signs(&self, draw: usize, count: usize, signs: &mut Vec<f64>) {
        let stream = &mut self.numbered(draw).stream();
        signs.clear();
        signs
            .extend((0..count).map(|_| if draw > 0 && below(stream, 2) == 1 { -1.0 } else { 1.0 }));
    }

    /// The number of draws that a test can take, beside draw 0.
    pub fn most_draws(&self) -> usize {
        match self.scheme.moves() {
            Moves::Shifts => self.scheme.n() - 1,
            Moves::Rows | Moves::Clusters(_) => usize::MAX,
        }
    }

    fn numbered(&self, number: usize) -> Draw {
        Draw { seed: self.seed, number }
    }

    /// Fills `values` in parallel with `value(scratch, partners)` for the draws from `first` on. Partners
    /// that are drawn alone differ from those in the orders of [`Self::draw`], but have their distribution.
    pub fn fill_partial<S: Default>(
        &self,
        draws: &PartialDraws,
        first: usize,
        values: &mut [f64],
        cycles_per_draw: f64,
        value: impl Fn(&mut S, &[usize]) -> Result<f64> + Sync,
    ) -> Result<()> {
        let cycles_per_draw = cycles_per_draw + draws.cycles(self.scheme.n());
        let strata = match &draws.source {
            Source::Alone(strata) => strata,
            &Source::WholeOrders { inverse } => {
                ensure_fits::<usize>(self.scheme.n(), 3 * num_threads())?;
                let of_draw = |(buffer, partners, scratch): &mut (OrderBuffer, Vec<_>, S), draw| {
                    let order = buffer.draw(self, draw, inverse);
                    partners.clear();
                    partners.extend(draws.chosen.iter().map(|&row| order[row]));
                    value(scratch, partners)
                };
                return fill_each(first, values, cycles_per_draw, of_draw);
            }
        };
        let cycles = cycles_per_draw * values.len() as f64;
        let runs = values.chunks_mut(PARTIAL_DRAWS_PER_STREAM);
        Job::each_mut(runs, cycles, |(partners, scratch): &mut (Partners, S), run, values| {
            let start = first + run * PARTIAL_DRAWS_PER_STREAM;
            let mut stream = stream(self.seed, start as u64);
            for (draw, slot) in (start..).zip(values) {
                *slot = value(
                    scratch,
                    draws.draw(strata, (draw > 0).then_some(&mut stream), partners),
                )?;
            }
            Ok(())
        })
    }
}

/// Scratch space for one order and its inverse.
#[derive(Default)]
pub(crate) struct OrderBuffer {
    forward: Vec<usize>,
    backward: Vec<usize>,
}

impl OrderBuffer {
    /// The row of y for each row of x or, if `inverse`, the row of x for each row of y.
    pub fn draw(&mut self, resampler: &Resampler<'_>, draw: usize, inverse: bool) -> &[usize] {
        resampler.draw(draw, &mut self.forward);
        if !inverse {
            return &self.forward;
        }
        self.backward.resize(self.forward.len(), 0);
        self.forward.iter().enumerate().for_each(|(row, &partner)| self.backward[partner] = row);
        &self.backward
    }
}

/// For a statistic that takes one draw at a time: sets each of `values`
/// to `value(scratch, draw)`, in parallel and interruptibly.
pub(crate) fn fill_each<S: Default>(
    first: usize,
    values: &mut [f64],
    cycles_per_draw: f64,
    value: impl Fn(&mut S, usize) -> Result<f64> + Sync,
) -> Result<()> {
    let per_task = ((TASK_CYCLES / cycles_per_draw) as usize).max(1);
    let cycles = cycles_per_draw * values.len() as f64;
    Job::each_mut(values.chunks_mut(per_task), cycles, |scratch, task, values| {
        for (draw, slot) in (first + task * per_task..).zip(values) {
            *slot = value(scratch, draw)?;
        }
        Ok(())
    })
}
