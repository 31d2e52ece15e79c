//! CKA from batches, for activations that are never all held at once.

use super::spread::Spread;
use super::{CkaMatrix, Layer, Shape, with_products};
use crate::error::{Error, Result, ensure_equal};
use crate::exec::Job;
use crate::scalar::times_power_of_two;

/// Unbiased HSIC between layers, summed over batches with their sizes as weights (Nguyen et al.
/// 2021). Each layer has a power of two of its own, so the sums hold at any scale.
///
/// ```
/// use kernalign::{Kernel, Layer, Matrix, MinibatchCka};
///
/// let batch = |values| {
///     let x = Matrix::row_major(values, 4, 1)?;
///     MinibatchCka::of_batch(&[Layer::Samples(x, &Kernel::Linear)], None)
/// };
/// let sums = batch(&[0.0, 1.0, 3.0, 7.0])?.merged(&batch(&[2.0, 9.0, 4.0, 1.0])?)?;
/// assert_eq!(sums.result()?.values, [1.0]);
/// # Ok::<(), kernalign::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct MinibatchCka {
    shape: Shape,
    /// One for each entry of the result.
    cross: Vec<f64>,
    /// One for each layer.
    norms: Vec<f64>,
    exponents: Vec<i32>,
    /// One for each layer of samples, unless none was recorded.
    spreads: Vec<Option<Spread>>,
}

/// The numbers of layers of the networks; the cross sums; each layer's own sum; its exponent.
type Parts = ((usize, Option<usize>), Vec<f64>, Vec<f64>, Vec<i32>);

impl MinibatchCka {
    /// The sums of one batch of at least four rows: `a` against `b`, or against itself.
    pub fn of_batch<'a>(a: &[Layer<'a>], b: Option<&[Layer<'a>]>) -> Result<Self> {
        with_products(a, b, true, |shape, n, products| {
            // n times the U-statistic, whose divisor is n(n - 3).
            let weighted = |(i, j)| products.scaled(i, j) / (n - 3) as f64;
            Ok(Self {
                shape,
                spreads: spreads(a.iter().chain(b.into_iter().flatten()).collect())?,
                cross: shape.entries().map(weighted).collect(),
                norms: (0..shape.layers()).map(|layer| weighted((layer, layer))).collect(),
                exponents: (0..shape.layers()).map(|layer| products.exponent(layer)).collect(),
            })
        })
    }

    /// The sums over the batches of both.
    pub fn merged(&self, other: &Self) -> Result<Self> {
        let shape = self.shape;
        if shape != other.shape {
            return Err(Error::InvalidInput("every batch needs the same layers".into()));
        }
        // A layer that was constant in one of the two says nothing about its scale.
        let exponent = |layer: usize| {
            let alive = [self, other].into_iter().filter(|sums| sums.norms[layer] != 0.0);
            alive.map(|sums| sums.exponents[layer]).max().unwrap_or(0)
        };
        let exponents: Vec<i32> = (0..shape.layers()).map(exponent).collect();
        let add = |own: f64, others: f64, i: usize, j: usize| {
            let excess = |sums: &Self| {
                (sums.exponents[i] - exponents[i]) + (sums.exponents[j] - exponents[j])
            };
            times_power_of_two(own, excess(self)) + times_power_of_two(others, excess(other))
        };
        let cross = |(at, (i, j)): (usize, _)| add(self.cross[at], other.cross[at], i, j);
        let cross = shape.entries().enumerate().map(cross).collect();
        let norms = (0..shape.layers()).map(|i| add(self.norms[i], other.norms[i], i, i)).collect();
        let spread = |pair: (&Option<Spread>, &Option<Spread>)| match pair {
            (Some(own), Some(others)) => Some(own.merged(others)),
            (own, others) => own.as_ref().or(others.as_ref()).cloned(),
        };
        let spreads = self.spreads.iter().zip(&other.spreads).map(spread).collect();
        Ok(Self { shape, cross, norms, exponents, spreads })
    }

    /// The first layer whose batches are plainly not random draws from the same data. The sums
    /// miss all differences between batches, so [`Self::result`] is then not the CKA of the data.
    /// Layers are numbered through the first network and then the second.
    ///
    /// ```
    /// use kernalign::{Kernel, Layer, Matrix, MinibatchCka};
    ///
    /// let batch = |start: u8, step| {
    ///     let values: Vec<f64> = (start..).step_by(step).take(50).map(f64::from).collect();
    ///     let x = Matrix::row_major(&values, 50, 1)?;
    ///     MinibatchCka::of_batch(&[Layer::Samples(x, &Kernel::Linear)], None)
    /// };
    /// assert_eq!(batch(0, 1)?.merged(&batch(50, 1)?)?.sorted_layer(), Some(0));
    /// assert_eq!(batch(0, 2)?.merged(&batch(1, 2)?)?.sorted_layer(), None);
    /// # Ok::<(), kernalign::Error>(())
    /// ```
    pub fn sorted_layer(&self) -> Option<usize> {
        self.spreads.iter().position(|spread| spread.as_ref().is_some_and(Spread::is_sorted))
    }

    /// The sums with their weight multiplied by a positive `factor`. They no longer stand for
    /// whole rows, so they do not count towards [`Self::sorted_layer`].
    pub fn weighted(&self, factor: f64) -> Self {
        let scaled = |sums: &[f64]| sums.iter().map(|sum| sum * factor).collect();
        let spreads = vec![None; self.shape.layers()];
        Self { cross: scaled(&self.cross), norms: scaled(&self.norms), spreads, ..self.clone() }
    }

    /// The scores. A layer is degenerate if it was so in every batch.
    pub fn result(&self) -> Result<CkaMatrix> {
        let norms = &self.norms;
        let score = |at: usize, i: usize, j: usize| {
            Ok((self.cross[at] / (norms[i] * norms[j]).sqrt()).clamp(-1.0, 1.0))
        };
        self.shape.matrix(|layer| norms[layer], score)
    }

    /// The sums as plain values, for storing.
    pub fn to_parts(&self) -> Parts {
        let Self { shape, cross, norms, exponents, .. } = self.clone();
        ((shape.first, shape.second), cross, norms, exponents)
    }

    /// From what [`Self::to_parts`] gave.
    pub fn from_parts(((first, second), cross, norms, exponents): Parts) -> Result<Self> {
        let (shape, what) = (Shape { first, second }, || "the stored sums are incomplete".into());
        ensure_equal(shape.layers(), norms.len(), what)?;
        ensure_equal(shape.layers(), exponents.len(), what)?;
        ensure_equal(first * shape.columns().len(), cross.len(), what)?;
        Ok(Self { shape, cross, norms, exponents, spreads: vec![None; shape.layers()] })
    }

    /// What [`Self::sorted_layer`] knows of each layer, as plain values for storing.
    pub fn spreads(&self) -> Vec<Vec<f64>> {
        self.spreads.iter().map(|each| each.as_ref().map_or(vec![], Spread::to_values)).collect()
    }

    /// With what [`Self::spreads`] gave.
    pub fn with_spreads(self, spreads: &[Vec<f64>]) -> Result<Self> {
        let what = || "the stored spreads are incomplete".into();
        ensure_equal(self.shape.layers(), spreads.len(), what)?;
        let spread = |values: &Vec<f64>| match values.len() {
            0 => Ok(None),
            len => ensure_equal(Spread::LEN, len, what).map(|()| Some(Spread::from_values(values))),
        };
        Ok(Self { spreads: spreads.iter().map(spread).collect::<Result<_>>()?, ..self })
    }
}

fn spreads(layers: Vec<&Layer<'_>>) -> Result<Vec<Option<Spread>>> {
    let samples = |index: usize| match layers[index] {
        Layer::Samples(x, _) => Some(*x),
        Layer::Gram(_) => None,
    };
    let entries =
        (0..layers.len()).filter_map(samples).map(|x| Spread::rows_read(x.rows) * (x.cols + 512));
    let job = Job { tasks: layers.len(), cycles: entries.sum::<usize>() as f64 };
    job.collect(|(), index| Ok(samples(index).map(Spread::of_batch)))
}
