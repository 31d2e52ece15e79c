//! The centred inner products between many operands, with each operand's own work done once.

use super::pairs::Pairs;
use super::sums::{Centring, ManySums, Products};
use super::{Request, ensure_pair, factored, many_tiled};
use crate::error::{Error, Result};
use crate::exec::Job;
use crate::gram::Gram;

/// The result of [`pairwise_products`]. Pairs that were not asked for read as 0.
pub(crate) struct PairwiseProducts<'g> {
    centring: Centring,
    n: usize,
    /// Row-major, in the upper triangle.
    scaled: Vec<f64>,
    exponents: Vec<i32>,
    names: Vec<&'g str>,
}

impl<'g> PairwiseProducts<'g> {
    /// The inner product of two centred matrices, each divided by 2^[`Self::exponent`]. It is
    /// exactly 0 if centring leaves nothing of either.
    pub fn scaled(&self, i: usize, j: usize) -> f64 {
        self.scaled[i.min(j) * self.names.len() + i.max(j)]
    }

    pub fn exponent(&self, i: usize) -> i32 {
        self.exponents[i]
    }

    /// Fails where the two-operand score does: when it is 0/0.
    pub fn cka(&self, i: usize, j: usize) -> Result<f64> {
        Ok(self.pair(i, j).normalised()?.score)
    }

    fn pair(&self, i: usize, j: usize) -> Products<'g> {
        Products {
            centring: self.centring,
            n: self.n,
            cross: self.scaled(i, j),
            norms: [self.scaled(i, i), self.scaled(j, j)],
            names: [self.names[i], self.names[j]],
            exponent: self.exponents[i] + self.exponents[j],
        }
    }
}

/// ⟨HKH, HLH⟩, or its U-centred form, for `pairs` of operands of any form. It takes one traversal
/// of the tiles or, where all operands have factors and that is cheaper, products of the factors.
pub(crate) fn pairwise_products<'g>(
    grams: &[&'g Gram<'_>],
    pairs: Pairs,
    unbiased: bool,
) -> Result<PairwiseProducts<'g>> {
    let centring = if unbiased { Centring::Unbiased } else { Centring::Biased };
    let request = Request { centring, norms: true, margins: false };
    let Some(first) = grams.first() else {
        return Err(Error::InvalidInput("there is nothing to compare; give an operand".into()));
    };
    grams.iter().try_for_each(|gram| ensure_pair(first, gram, unbiased))?;
    let sums = factored::sums_within(grams, pairs, request, many_tiled::cycles(grams, pairs))?
        .map_or_else(|| many_tiled::sums(grams, pairs, centring), Ok)?;
    centre(sums, grams, pairs, centring)
}

fn centre<'g>(
    ManySums { mut cross, sides }: ManySums<'_>,
    grams: &[&'g Gram<'_>],
    pairs: Pairs,
    centring: Centring,
) -> Result<PairwiseProducts<'g>> {
    let (n, count) = (grams[0].n(), grams.len());
    let norms: Vec<f64> = sides.iter().map(|side| side.norm_above_noise(n, centring)).collect();
    let cycles = (count * count) as f64 * sides[0].rows.len() as f64 / 8.0;
    Job::each_mut(cross.chunks_exact_mut(count), cycles, |(), i, row| {
        for j in i + 1..count {
            let wanted = pairs.include(i, j) && norms[i] != 0.0 && norms[j] != 0.0;
            row[j] =
                if wanted { sides[i].inner(&sides[j], row[j], n as f64, centring) } else { 0.0 };
        }
        row[i] = norms[i];
        Ok(())
    })?;
    let exponents = sides.iter().map(|side| side.exponent).collect();
    let names = grams.iter().map(|gram| gram.name).collect();
    Ok(PairwiseProducts { centring, n, scaled: cross, exponents, names })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Bandwidth, Kernel, Labels, Matrix, centered_kernel_alignment, unbiased_cka};

    fn noise(len: usize, seed: usize) -> Vec<f64> {
        (0..len).map(|i| (((i * i + 7919 * seed) % 1_000_003) as f64 * 12.9898).sin()).collect()
    }

    /// Every wanted pair has the two-operand score, or fails as that does.
    fn assert_agrees(grams: &[Gram<'_>]) {
        let grams: Vec<_> = grams.iter().collect();
        for (pairs, unbiased) in [(Pairs::All, false), (Pairs::All, true), (Pairs::Across(2), true)]
        {
            let products = pairwise_products(&grams, pairs, unbiased).unwrap();
            for (i, j) in pairs.among(grams.len()) {
                let expected = match unbiased {
                    true => unbiased_cka(grams[i], grams[j]),
                    false => centered_kernel_alignment(grams[i], grams[j]),
                };
                match (products.cka(j, i), expected) {
                    (Ok(score), Ok(expected)) => {
                        assert!((score - expected.score).abs() < 1e-11, "{i}, {j}: {score}");
                        let hsic = products.pair(i, j).finite_cross().unwrap();
                        assert!((hsic - expected.numerator).abs() <= 1e-11 * expected.denominator);
                    }
                    (score, expected) => assert!(score.is_err() && expected.is_err(), "{i}, {j}"),
                }
            }
        }
    }

    #[test]
    fn every_form_agrees_with_the_scores_of_pairs() {
        for n in [5, 37, 300] {
            let (x, y, constant) = (noise(n * 3, 1), noise(n * 140, 2), vec![0.1; n]);
            let view = |values, cols| Matrix::row_major(values, n, cols).unwrap();
            let mut grams = vec![
                Gram::samples(view(&x, 3), &Kernel::Rbf(Bandwidth::Median)).unwrap(),
                Gram::samples(view(&x, 3), &Kernel::Rbf(Bandwidth::Fixed(1e6))).unwrap(),
                Gram::samples(view(&y[..n * 3], 3), &Kernel::Distance).unwrap(),
                Gram::samples(view(&y, 140), &Kernel::Linear).unwrap(),
                Gram::samples(view(&constant, 1), &Kernel::Linear).unwrap(),
                Gram::target(Labels::new((0..n).map(|row| row % 2))).unwrap(),
            ];
            assert_agrees(&grams);
            let stored = |scale: f64, offset: f64| -> Vec<f64> {
                let entry = |i: usize, j: usize| x[i] * x[j] + offset * (y[i] + y[j]);
                (0..n * n).map(|at| scale * entry(at / n, at % n)).collect()
            };
            let (tiny, with_margins) = (stored(1e-120, 0.0), stored(1.0, 1e3));
            grams.push(Gram::symmetric(view(&tiny, n)).unwrap());
            grams.push(Gram::dense(Matrix::column_major(&with_margins, n, n).unwrap()).unwrap());
            assert_agrees(&grams);
        }
    }

    #[test]
    fn factors_agree_with_the_scores_of_pairs() {
        let n = 400;
        let data = [noise(n * 3, 1), noise(n * 20, 2), vec![2.0; n], noise(n, 3)];
        let linear = |values| {
            let x = Matrix::row_major(values, n, <[f64]>::len(values) / n).unwrap();
            Gram::samples(x, &Kernel::Linear).unwrap()
        };
        let mut grams: Vec<_> = data.iter().map(|values| linear(values)).collect();
        grams.push(Gram::delta(Labels::new((0..n).map(|row| row % 3))).unwrap());
        assert_agrees(&grams);
    }

    #[test]
    fn a_matrix_that_must_be_symmetric_is_checked() {
        // Its row sums are its column sums, so only the probe can tell.
        let cycle: Vec<f64> = (0..25).map(|at| -f64::from((at / 5 + 1) % 5 == at % 5)).collect();
        let matrix = Matrix::row_major(&cycle, 5, 5).unwrap();
        let (as_it_is, checked) = (Gram::dense(matrix).unwrap(), Gram::symmetric(matrix).unwrap());
        let transposed = Gram::dense(matrix.transposed()).unwrap();
        let products = pairwise_products(&[&as_it_is, &transposed], Pairs::All, false).unwrap();
        assert!((products.cka(0, 1).unwrap() + 0.25).abs() < 1e-15);
        assert!(pairwise_products(&[&as_it_is, &checked], Pairs::All, false).is_err());
        assert!(pairwise_products(&[&as_it_is], Pairs::All, true).is_err());
    }
}
