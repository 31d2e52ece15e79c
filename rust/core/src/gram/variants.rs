//! The same operand, prepared for another use.

use super::computed::{Computed, Margin};
use super::operand::{Form, Gram};
use crate::error::Result;
use crate::features::RowSource;
use crate::kernel::{ClassKernel, Kernel, Pairwise, RowPairs};
use crate::matrix::Matrix;
use crate::scalar::Precision;

impl<'a> Gram<'a> {
    /// The same matrix, with entries computed in `precision` at least.
    pub(crate) fn in_precision(self, precision: Precision) -> Self {
        self.map_computed(|computed| computed.in_precision(precision))
    }

    /// The same matrix, whose tiles leave out the kernel's value at distance zero.
    pub(crate) fn relative_to_zero(self) -> Self {
        self.map_computed(|old| Computed { pairwise: old.pairwise.relative_to_zero(true), ..old })
    }

    /// The same matrix, whose tiles are its true entries even under the linear kernel.
    pub(crate) fn uncentred(self) -> Self {
        self.map_computed(|old| match old.margin {
            Margin::MeanProduct => with_rows(&old, old.rows().clone().uncentred()).into(),
            _ => old,
        })
    }

    /// For an operand of samples, its kernel between the rows `x`, with the same bandwidths.
    pub(crate) fn of_other_rows(&self, x: Matrix<'a>) -> Result<Self> {
        let old = self.computed().expect("it has samples");
        if old.margin == Margin::MeanProduct {
            return Self::samples(
                x,
                if self.is_about_means() { &Kernel::Linear } else { &Kernel::Cosine },
            );
        }
        let rows = old.rows().for_block(x, 0..x.rows, &Vec::from_iter(0..x.cols));
        Ok(Self::of_computed(Computed::new(with_rows(old, rows), old.exponent, old.margin)))
    }

    /// The transpose of a stored matrix. Any other is its own transpose.
    pub(crate) fn transposed(mut self) -> Self {
        if let Form::Stored { matrix, .. } = &mut self.form {
            *matrix = matrix.transposed();
        }
        self
    }

    /// Prepares for many passes, by computing now the entries of few but long rows.
    pub(crate) fn cache_distances(&mut self) -> Result<()> {
        let has_narrow_factor = self.factor().is_some_and(|factor| 2 * factor.width() < self.n());
        match &mut self.form {
            Form::Computed(computed) if !has_narrow_factor => computed.pairwise.cache_distances(),
            _ => Ok(()),
        }
    }

    /// Whether this is a linear kernel that is computed about the column means.
    pub(crate) fn is_about_means(&self) -> bool {
        self.computed().is_some_and(|computed| {
            computed.margin == Margin::MeanProduct && computed.rows().row_scale().is_none()
        })
    }

    /// For an operand that [`is_about_means`](Self::is_about_means), one that centres to the same
    /// matrix. An outlier drags the mean so far that the other rows lose their digits, but leaves
    /// their medians alone.
    pub(crate) fn about_medians(self) -> Self {
        self.map_computed(|old| Computed::new(about_medians(&old), old.exponent, Margin::Constant))
    }

    /// A positive semi-definite operand of moderate scale that centres to the same matrix as this
    /// one, once multiplied by the power of two returned with it.
    pub(crate) fn standardised(mut self) -> (Self, i32) {
        let exponent = self.exponent();
        if let Form::Classes { kernel: ClassKernel::Flat { between }, .. } = &mut self.form
            && *between == -1.0
        {
            *between = 0.0;
            return (self, 1);
        }
        let standardised = self.map_computed(|old| match old.margin {
            Margin::Constant | Margin::MeanProduct => old.pairwise.into(),
            // The distance kernel: far from the origin, its diagonal would swamp the distances.
            _ => Computed::new(
                about_medians(&old).with_cache_of(&old.pairwise),
                0,
                Margin::HalfRadius,
            ),
        });
        (standardised, exponent)
    }

    pub(super) fn map_computed(self, change: impl FnOnce(Computed<'a>) -> Computed<'a>) -> Self {
        match self.form {
            Form::Computed(computed) => Self::of_computed(change(*computed)).named(self.name),
            _ => self,
        }
    }
}

fn about_medians<'a>(computed: &Computed<'a>) -> Pairwise<'a> {
    let x = computed.rows().in_place().expect("a Gram reads all rows of its samples");
    with_rows(computed, computed.rows().clone().about(x.rough_medians()))
}

fn with_rows<'a>(computed: &Computed<'a>, left: RowSource<'a>) -> Pairwise<'a> {
    computed.pairwise.between(RowPairs { left, ..computed.pairwise.pairs().clone() })
}
