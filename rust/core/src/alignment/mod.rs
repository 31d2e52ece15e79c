//! KTA, HSIC and CKA: inner products of kernel matrices, with or without centring.
//!
//! A score goes down this list, and each file uses only later ones.
//!
//! | file | job |
//! |---|---|
//! | `scores` | the public functions |
//! | `one_read` | linear HSIC against one column, and a stored matrix's norm, which need none of the rest |
//! | `by_row` | the same products for each row alone, which intervals need |
//! | `route` | a sort (`sorted`), a `lattice` or factors (`factored`, `outliers`) where they apply and cost less, and else tiles |
//! | `tiled` | one pass over the tiles, by the reducer of `two_operands` or of `many_operands` |
//! | `settle` | repeats that pass with a better `conditioning` until its sums kept their digits |
//! | `tile_sums`, `accumulate` | the sums of one tile, and the vector loop that finds them |
//! | `products`, `sums` | the formulas that turn sums into scores |

mod accumulate;
pub(crate) mod blockwise;
mod by_row;
mod by_sample;
mod checks;
mod classes;
mod conditioning;
mod factor_products;
mod factored;
mod lattice;
mod many_operands;
mod null_sums;
mod observed;
mod one_read;
mod outliers;
mod pairs;
mod products;
mod route;
mod scores;
mod settle;
mod sorted;
mod sparse_products;
mod sums;
#[cfg(test)]
mod tests;
mod tile_sums;
mod tiled;
mod two_operands;

pub(crate) use by_row::{RowProducts, row_products};
pub(crate) use by_sample::{SampleSums, TileSummer};
pub(crate) use checks::ensure_pair;
pub(crate) use conditioning::Conditioned;
pub(crate) use factored::seem_to_have_outliers;
pub(crate) use lattice::{accurate_lattice, partners};
pub(crate) use null_sums::NullSums;
pub(crate) use observed::{Centred, Observed};
pub(crate) use one_read::{OneColumn, hsic_in_one_read};
pub(crate) use outliers::{MAX_WRITTEN_CLASSES, Split, find_outliers};
pub(crate) use pairs::Pairs;
pub use products::AlignmentResult;
pub(crate) use products::{Products, cosine};
pub(crate) use route::inner_products;
pub use scores::{
    AlignmentStats, Operand, alignment_stats, centered_kernel_alignment, hsic,
    kernel_target_alignment,
};
pub(crate) use sums::{Centring, MAX_CANCELLATION, OperandSums, u_centred};
pub(crate) use tiled::settled_alone;
