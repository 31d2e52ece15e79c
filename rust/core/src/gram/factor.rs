//! The factors that some operands have from the start.

use super::{Form, Gram, Margin};
use crate::features::Features;
use crate::labels::Labels;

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
    /// The number of columns of A.
    pub fn width(self) -> usize {
        match self {
            Self::Features(features) => features.cols(),
            Self::Classes { labels, .. } => labels.counts().len(),
        }
    }
}
