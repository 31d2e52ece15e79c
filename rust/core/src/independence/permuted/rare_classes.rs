//! The cross sum of rare rows and classes: the weighted squared norms of each class's sum of those rows.

use crate::gram::Classes;
use crate::simd::{dot, vectorize};

pub(crate) struct MovingClasses {
    codes: Vec<usize>,
    /// The weight of each class, and its share of the rows.
    classes: Vec<(f64, f64)>,
    /// The largest class. Its sum is what the others leave of the total.
    largest: usize,
}

/// Each class's place among those that were met, from 1; those classes; and their sums.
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
        total.clone_into(sums);
        met.push(self.largest);
        let meetings = rows.chunks_exact(width).zip(partners.iter().map(|&row| self.codes[row]));
        vectorize!(_ => for (row, class) in meetings.filter(|&(_, class)| class != self.largest) {
            if places[class] == 0 {
                met.push(class);
                places[class] = met.len();
                sums.resize(met.len() * width, 0.0);
            }
            let own = &mut sums[(places[class] - 1) * width..][..width];
            own.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        });
        let (of_largest, others) = sums.split_at_mut(width);
        for own in others.chunks_exact(width) {
            of_largest.iter_mut().zip(own).for_each(|(left, own)| *left -= own);
        }
        let of_class = |(class, own): (usize, &[f64])| {
            let (weight, share) = self.classes[class];
            places[class] = 0;
            weight * (dot(own, own) - 2.0 * share * dot(own, total))
        };
        met.drain(..).zip(sums.chunks_exact(width)).map(of_class).sum()
    }
}
