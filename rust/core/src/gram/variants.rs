//! The same operand, prepared for another use.

use super::{Form, Gram, Margin};
use crate::error::Result;
use crate::features::Features;
use crate::kernel::{ClassKernel, Measure, Pairwise, Profile};
use crate::scalar::Precision;

impl<'a> Gram<'a> {
    /// The same operand, with entries computed in `precision` at least.
    pub(crate) fn in_precision(mut self, precision: Precision) -> Self {
        if let Form::Computed { pairwise, .. } = &mut self.form {
            pairwise.precision = pairwise.precision.max(precision);
        }
        self
    }

    /// Prepares for many passes, by computing now the entries of few but long rows.
    pub(crate) fn remember(&mut self) -> Result<()> {
        let has_narrow_factor = self.factor().is_some_and(|factor| 2 * factor.width() < self.n());
        match &mut self.form {
            Form::Computed { pairwise, .. } if !has_narrow_factor => pairwise.remember(),
            _ => Ok(()),
        }
    }

    /// For approximations: the operand whose `f64` entries come from distances that were kept in
    /// `f32`. `None` if it has no such distances.
    pub(crate) fn with_rounded_memo(&self) -> Option<Self> {
        let Form::Computed { pairwise, exponent, margin } = &self.form else { return None };
        let mut memo = pairwise.memo.clone().filter(|memo| memo.precision == Precision::Single)?;
        memo.precision = Precision::Double;
        let pairwise = Box::new(Pairwise { memo: Some(memo), ..Pairwise::clone(pairwise) });
        let form = Form::Computed { pairwise, exponent: *exponent, margin: *margin };
        Some(Self { form, name: self.name })
    }

    /// For a linear kernel, the form whose tiles are its true entries. Others are as they were.
    pub(crate) fn uncentred(mut self) -> Self {
        if let Form::Computed { pairwise, exponent, margin: margin @ Margin::MeanProduct } =
            &mut self.form
        {
            (pairwise.left.columns, pairwise.memo) = (None, None);
            (*exponent, *margin) = (0, Margin::None);
        }
        self
    }

    /// For a linear kernel, an operand that centres to the same matrix. An outlier drags the mean so
    /// far that the other rows lose their digits, but leaves their medians alone.
    pub(crate) fn about_medians(&self) -> Option<Self> {
        let Form::Computed { pairwise, margin: Margin::MeanProduct, .. } = &self.form else {
            return None;
        };
        let Features { data, row_scale: None, .. } = pairwise.left else { return None };
        let rows = Features::raw(data).about(data.rough_medians(), pairwise.left.column(0).scale);
        let pairwise = Pairwise::new(rows, None, Measure::Dot, Profile::Identity);
        let form = Form::Computed {
            pairwise: Box::new(pairwise),
            exponent: self.exponent(),
            margin: Margin::None,
        };
        Some(Self { form, name: self.name }.in_precision(Precision::Double))
    }

    /// A positive semi-definite operand of moderate scale that centres to the same matrix as this
    /// one, once multiplied by the power of two returned with it.
    pub(crate) fn standardised(mut self) -> (Self, i32) {
        let exponent = self.exponent();
        match &mut self.form {
            Form::Computed { exponent, margin: margin @ Margin::MeanProduct, .. } => {
                (*exponent, *margin) = (0, Margin::None)
            }
            // An offset would fill the trace, and hide the distances from a factor.
            Form::Computed { pairwise, exponent, margin: margin @ Margin::HalfNorm } => {
                let (rows, scale) = (pairwise.left.clone(), pairwise.left.column(0).scale);
                pairwise.left = rows.about(pairwise.left.data.rough_medians(), scale);
                (*exponent, *margin) = (0, Margin::HalfRadius);
            }
            Form::Classes { kernel: ClassKernel::Flat { between }, .. } if *between == -1.0 => {
                *between = 0.0;
                return (self, 1);
            }
            _ => return (self, 0),
        }
        (self, exponent)
    }

    /// Transposes a computed matrix between two sets of rows. Returns whether it is one.
    pub(super) fn swap_operands(&mut self) -> bool {
        let Form::Computed { pairwise, .. } = &mut self.form else { return false };
        let Pairwise { left, right: Some(right), .. } = &mut **pairwise else { return false };
        std::mem::swap(left, right);
        true
    }

    /// The same operand times `2^power`. Only for computed forms.
    pub(crate) fn times_power_of_two(mut self, power: i32) -> Self {
        if let Form::Computed { exponent, .. } = &mut self.form {
            *exponent += power;
        }
        self
    }
}
