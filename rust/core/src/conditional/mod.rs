//! Tests of independence given other columns z, in time linear in the rows.
//!
//! 1. `terms.rs` lists functions of z, from its `scores` and `splines`, and `basis.rs` regresses on them
//!    by the products of `design.rs`.
//! 2. `fit.rs` replaces each measurement of x and of y by its residual.
//! 3. `residuals.rs` takes kernel features of those, regresses them too, and keeps the leading ones.
//! 4. `detail.rs` searches those for patterns along z, with their `spectrum` and `calendar`. While it finds
//!    one, the variable gets more terms of its own, and steps 2 and 3 are repeated. They are waves,
//!    indicators of days, or a `band` of splines.
//! 5. `statistic.rs` sums the products of the features of x and y, and gives the tail of that sum.
//!
//! The test is valid as far as the terms can follow how x or y depends on z. No conditional test is
//! valid for every distribution.
//!
//! The constants are empirical. `make simulations T="given-size given-power given-seasons given-calendars"`
//! checks them.

mod band;
mod basis;
mod blocks;
mod calendar;
mod design;
mod detail;
mod fit;
mod given;
mod pair;
mod residuals;
mod scores;
mod screen;
mod spectrum;
mod splines;
mod statistic;
mod table;
mod terms;

pub use given::Given;
pub use pair::hsic_test;
pub use screen::hsic_screen;
pub use table::ConditionalTests;
