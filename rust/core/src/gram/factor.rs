//! The factors that some operands have from the start.

use super::{Form, Gram, Margin};
use crate::error::Result;
use crate::features::{Features, Rows};
use crate::labels::Labels;
use crate::memory::try_zeros;

/// A matrix A with HKH = AAᵀ, up to the operand's power of two.
#[derive(Clone, Copy)]
pub(crate) enum Factor<'g> {
    /// Centred rows.
    Features(&'g Features<'g>),
    /// Centred class indicators, times the root of `gap`: the entry within a class less that between.
    Classes { labels: &'g Labels, gap: f64 },
}

impl Gram<'_> {
    pub(crate) fn factor(&self) -> Option<Factor<'_>> {
        match &self.form {
            Form::Computed { pairwise, margin: Margin::MeanProduct, .. } => {
                Some(Factor::Features(&pairwise.left))
            }
            Form::Classes { labels, between } => {
                Some(Factor::Classes { labels, gap: 1.0 - between })
            }
            _ => None,
        }
    }
}

impl Factor<'_> {
    /// A, written out. Classes lose a column, being given in an orthonormal basis without their sum.
    pub fn to_rows(self) -> Result<Rows> {
        let (labels, gap) = match self {
            Self::Features(features) => return features.to_rows(),
            Self::Classes { labels, gap } => (labels, gap),
        };
        let (n, width) = (labels.codes().len(), labels.counts().len() - 1);
        let (mut values, mut earlier) = (try_zeros(n, width)?, 0.0);
        // Column c sets class c + 1 against all the classes before it.
        for col in 0..width {
            let (class, unit) = (col + 1, (gap / ((col + 1) * (col + 2)) as f64).sqrt());
            earlier += labels.counts()[col] as f64;
            let mean = (earlier - (class * labels.counts()[class]) as f64) / n as f64;
            let by_order = [1.0, -(class as f64), 0.0].map(|contrast| (contrast - mean) * unit);
            for (value, code) in values[col..].iter_mut().step_by(width).zip(labels.codes()) {
                *value = by_order[(code.cmp(&class) as isize + 1) as usize];
            }
        }
        Ok(Rows { values, width })
    }

    /// The number of columns of A.
    pub fn width(self) -> usize {
        match self {
            Self::Features(features) => features.cols(),
            Self::Classes { labels, .. } => labels.counts().len(),
        }
    }
}
