//! Samples as products read them: centred and scaled block by block, and never copied whole.

mod finite;
mod medians;
mod rows;
mod scan;
mod source;
mod sparse_copy;
mod split;
mod spread;
mod summary;

pub use medians::CENTRE_ROWS;
pub(crate) use rows::Rows;
pub(crate) use scan::{Scan, scan};
pub(crate) use source::{Lanes, RowSource};
pub(crate) use sparse_copy::SparseCopy;
pub(crate) use split::ColumnSplit;
pub use spread::spread_rows;
pub(crate) use spread::{MIN_UNTIED, golden_phase, positive_median, spread_index};
pub(crate) use summary::Summary;
