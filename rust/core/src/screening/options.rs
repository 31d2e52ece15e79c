//! The options of a screen.

use crate::error::{Error, Result};
use crate::estimator::Estimator;
use crate::independence::{Missing, Null, TestOptions};
use crate::resample::{Resampling, Stopping};
use crate::setters::setters;

/// Bounds on the most permutations that a column gets.
const PERMUTATIONS: [f64; 2] = [9999.0, 1e7];
/// The engine is chosen for this many permutations, which is about what most columns need.
const TYPICAL_PERMUTATIONS: usize = 255;

/// The settings of [`hsic_screen`](crate::screening::hsic_screen). Each field has a setter of the same name.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ScreenOptions<'a> {
    /// The smallest p-value that permutations must be able to reach: see
    /// [`Correction::resolution`](crate::screening::Correction::resolution). By default 1e-4.
    pub resolution: f64,
    /// By default the unbiased one, except for columns where rare values make it blind.
    pub estimator: Option<Estimator>,
    /// With [`Missing::Omit`], each column is tested on the rows that it and the outcome both have.
    pub missing: Missing,
    /// With [`Missing::Omit`], further rows to leave out, such as those whose group is unknown.
    pub incomplete: Option<&'a [bool]>,
    /// By default [`Resampling::AllRows`], which alone has a spectral null.
    pub resampling: Resampling<'a>,
    /// One seed gives one result, which for each column does not depend on the other columns.
    pub seed: u64,
    /// The number by which messages call the first column, where x is a block of a wider table.
    pub first_column: usize,
}

impl Default for ScreenOptions<'_> {
    fn default() -> Self {
        let TestOptions { estimator, missing, resampling, seed, .. } = TestOptions::default();
        Self {
            resolution: 1e-4,
            estimator,
            missing,
            resampling,
            seed,
            incomplete: None,
            first_column: 0,
        }
    }
}

impl<'a> ScreenOptions<'a> {
    setters! {
        resolution: f64,
        estimator: impl Into<Option<Estimator>>,
        missing: Missing,
        incomplete: impl Into<Option<&'a [bool]>>,
        resampling: Resampling<'a>,
        seed: u64,
        first_column: usize,
    }

    pub(super) fn validate(&self) -> Result<()> {
        if self.resolution > 0.0 && self.resolution < 1.0 {
            return Ok(());
        }
        let complaint = "must lie between 0 and 1".into();
        Err(Error::InvalidOption { option: "resolution", complaint })
    }

    /// The options of the test of one column, whose factors the screen has made.
    pub(super) fn for_column(&self) -> TestOptions<'a> {
        let options =
            TestOptions::default().resampling(self.resampling).null(Null::Spectral).kept([true; 2]);
        options.permutations(TYPICAL_PERMUTATIONS).estimator(self.estimator).seed(self.seed)
    }

    /// That of the outcome's factor.
    pub(super) fn outcome_seed(&self) -> u64 {
        self.for_column().factor_seeds()[1]
    }

    pub(super) fn stopping(&self) -> Stopping {
        Stopping::Sequential(
            (2.0 / self.resolution).clamp(PERMUTATIONS[0], PERMUTATIONS[1]) as usize
        )
    }
}
