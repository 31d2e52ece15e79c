//! The cross sum of rare rows and classes: the weighted squared norms of each class's sum of those rows.

use std::mem::take;

use crate::gram::Classes;
use crate::simd::vectorize;

pub(crate) struct MovingClasses {
    codes: Vec<usize>,
    /// The weight of each class, and its share of the rows.
    classes: Vec<(f64, f64)>,
    /// The largest class. Its sum is what the others leave of the total.
    largest: usize,
}

/// Each class's place among those that were met, from 1; those classes; and their sums. Between
/// draws, the places and the sums are zeros.
pub(super) type Scratch = (Vec<usize>, Vec<usize>, Vec<f64>);

impl MovingClasses {
    pub fn new(of: Classes<'_>) -> Self {
        let (codes, sizes) = (of.labels.codes().to_vec(), of.labels.counts().iter().enumerate());
        let classes = sizes
            .clone()
            .map(|(class, &size)| (of.weight(class), size as f64 / codes.len() as f64));
        let largest = sizes.clone().max_by_key(|&(_, size)| size).map_or(0, |(class, _)| class);
        Self { classes: classes.collect(), codes, largest }
    }

    /// The cross sum, up to a constant, when each of the row-major `rows` meets one of the `partners`.
    /// `total` is the sum of those rows.
    pub(super) fn sum(
        &self,
        [rows, total]: [&[f64]; 2],
        partners: &[usize],
        (places, met, sums): &mut Scratch,
    ) -> f64 {
        let width = total.len();
        places.resize(self.classes.len(), 0);
        // The first row gathers the terms of the result, and the second all classes but the largest.
        sums.resize((self.classes.len().min(partners.len() + 1) + 1) * width, 0.0);
        met.push(self.largest);
        let meetings = rows.chunks_exact(width).zip(partners.iter().map(|&row| self.codes[row]));
        vectorize!(_ => {
            for (row, class) in meetings.filter(|&(_, class)| class != self.largest) {
                if places[class] == 0 {
                    met.push(class);
                    places[class] = met.len();
                }
                let own = &mut sums[places[class] * width..][..width];
                own.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
            let (terms, rest) = sums.split_at_mut(width);
            let (of_others, rest) = rest.split_at_mut(width);
            let term = |(weight, share): (f64, f64), own: f64, all: f64| weight * own * (own - 2.0 * share * all);
            for (&class, own) in met[1..].iter().zip(rest.chunks_exact_mut(width)) {
                let sizes = self.classes[class];
                places[class] = 0;
                for (((sum, others), own), &all) in terms.iter_mut().zip(&mut *of_others).zip(own).zip(total) {
                    (*sum, *others, *own) = (*sum + term(sizes, *own, all), *others + *own, 0.0);
                }
            }
            met.clear();
            let with_largest = |((sum, others), &all): ((&mut f64, &mut f64), &f64)| {
                take(sum) + term(self.classes[self.largest], all - take(others), all)
            };
            terms.iter_mut().zip(of_others).zip(total).map(with_largest).sum()
        })
    }
}
