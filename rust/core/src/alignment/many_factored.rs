//! The factored route for many operands: ‖AᵀB‖² for each pair, with narrow factors packed together.

use super::Request;
use super::factored::{
    MAX_COLUMNS, MAX_DOUBLE_CANCELLATION, MAX_SINGLE_CANCELLATION, Pair, inner_product,
    squared_co_moments,
};
use super::many::{ManySums, Pairs};
use super::sums::Sums;
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::gram::{Factor, Gram};
use crate::matrix::blocks;
use crate::memory::{ensure_fits, try_zeros};
use crate::moments::Columns;
use crate::scalar::Precision;
use crate::simd::{MAX_LANES, dot};

/// Operands that all have a factor.
pub(super) struct Factors<'s, 'g> {
    grams: &'s [&'g Gram<'g>],
    /// Each operand with itself.
    own: Vec<Pair<'g>>,
    pairs: Pairs,
}

/// Columns of several operands, with the operand's index; few enough to multiply at once.
type Group<'g> = Vec<(usize, Columns<'g>)>;

impl<'s, 'g> Factors<'s, 'g> {
    pub fn of(grams: &'s [&'g Gram<'g>], pairs: Pairs) -> Option<Self> {
        let own = grams.iter().map(|gram| Pair::of(gram, gram)).collect::<Option<_>>()?;
        Some(Self { grams, own, pairs })
    }

    fn factor(&self, index: usize) -> Factor<'g> {
        self.own[index].factors[0]
    }

    pub fn cycles(&self) -> f64 {
        let width = |index| match self.factor(index) {
            Factor::Features(features) => features.cols().max(MAX_LANES) as f64,
            _ => MAX_LANES as f64,
        };
        let per_row = |(i, j)| width(i) * width(j) / if i == j { 32.0 } else { 16.0 };
        self.grams[0].n() as f64 * self.pairs.among(self.own.len()).map(per_row).sum::<f64>()
    }

    /// `None` when a few rows dominate so much that only the tiled route is accurate.
    pub fn sums(&self, request: Request) -> Result<Option<ManySums<'g>>> {
        if self.grams.iter().filter_map(|gram| gram.rounding()).max() == Some(Precision::Single)
            && let Some(sums) = self.sums_in(Precision::Single, request, MAX_SINGLE_CANCELLATION)?
        {
            return Ok(Some(sums));
        }
        self.sums_in(Precision::Double, request, MAX_DOUBLE_CANCELLATION)
    }

    fn sums_in(
        &self,
        precision: Precision,
        request: Request,
        max_cancellation: f64,
    ) -> Result<Option<ManySums<'g>>> {
        let (n, count) = (self.grams[0].n(), self.own.len());
        let (mut cross, mut sides) = (self.inner_products(precision)?, Vec::new());
        for (index, own) in self.own.iter().enumerate() {
            let mut side = own.side(0, cross[index * count + index], request)?;
            side.square -= dot(&side.diagonal, &side.diagonal);
            ensure_fits::<f64>(side.diagonal.len(), 6)?;
            let alone = Sums { n, cross: side.square, sides: [side.clone(), side.clone()] };
            if !own.is_accurate(&alone, request, max_cancellation) {
                return Ok(None);
            }
            sides.push(side);
        }
        for (i, j) in self.pairs.among(count) {
            checkpoint()?;
            cross[i * count + j] -= dot(&sides[i].diagonal, &sides[j].diagonal);
        }
        Ok(Some(ManySums { cross, sides }))
    }

    fn inner_products(&self, precision: Precision) -> Result<Vec<f64>> {
        let (count, groups) = (self.own.len(), self.groups());
        let mut products = try_zeros(count, count)?;
        let wanted = |&(g, h): &(usize, usize)| {
            groups[g].iter().any(|&(i, _)| groups[h].iter().any(|&(j, _)| self.pairs.include(i, j)))
        };
        let tasks: Vec<_> = Pairs::All.among(groups.len()).filter(wanted).collect();
        Job { tasks: tasks.len(), cycles: self.cycles() }.fold(
            |(), task| {
                let (g, h) = tasks[task];
                self.between(&groups[g], (g != h).then_some(&groups[h]), precision)
            },
            |_, parts| parts.into_iter().for_each(|(at, part)| products[at] += part),
        )?;
        for (i, j) in self.pairs.among(count) {
            let (a, b) = (self.factor(i), self.factor(j));
            if !matches!((a, b), (Factor::Features(_), Factor::Features(_))) {
                checkpoint()?;
                products[i * count + j] = inner_product(a, b, precision)?;
            }
        }
        Ok(products)
    }

    fn groups(&self) -> Vec<Group<'g>> {
        let (mut groups, mut room) = (Vec::<Group<'g>>::new(), 0);
        for index in 0..self.own.len() {
            let Factor::Features(features) = self.factor(index) else { continue };
            for range in blocks(0..features.cols(), MAX_COLUMNS) {
                let width = range.len().max(MAX_LANES);
                if width > room {
                    groups.push(Vec::new());
                    room = MAX_COLUMNS;
                }
                room -= width;
                groups.last_mut().expect("just pushed").push((index, Columns { features, range }));
            }
        }
        groups
    }

    /// What two groups, or one with itself, add to the products, each with its place.
    fn between(
        &self,
        left: &Group<'g>,
        right: Option<&Group<'g>>,
        precision: Precision,
    ) -> Result<Vec<(usize, f64)>> {
        let (owners, sets): (Vec<_>, Vec<_>) =
            left.iter().chain(right.into_iter().flatten()).cloned().unzip();
        let wanted = |&(a, b): &(usize, usize)| {
            let in_place = right.is_none() || (a < left.len() && left.len() <= b);
            in_place && self.pairs.include(owners[a], owners[b])
        };
        let pairs: Vec<_> = Pairs::All.among(sets.len()).filter(wanted).collect();
        let place = |(&(a, b), square): (&(usize, usize), f64)| {
            let mirrored = a != b && owners[a] == owners[b];
            (owners[a] * self.own.len() + owners[b], if mirrored { 2.0 * square } else { square })
        };
        Ok(pairs.iter().zip(squared_co_moments(&sets, &pairs, precision)?).map(place).collect())
    }
}
