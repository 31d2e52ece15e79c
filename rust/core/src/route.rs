//! The names of the routes, by which tests and benchmarks see which one a call took.
//!
//! A route is one of several ways to the same answer. Code that chooses a special route asks
//! [`Route::take_if`]; outside [`explain`] that only returns the condition it was given.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Route {
    // Scores.
    /// Sums over the tiles of the kernel matrices.
    Tiles,
    /// Sums from products of factors, in time linear in the rows.
    Factors,
    /// Those products follow the non-zeros of sparse rows.
    SparseProducts,
    /// Many narrow factors lie side by side in one product.
    SharedProduct,
    /// Operands that have no factor of their own got one that is exact to rounding error.
    ExactFactors,
    /// Unbiased sums from factors, with their few largest rows set apart.
    Outliers,
    /// Unbiased HSIC against a narrow factor, without the norm of the wide one.
    SkippedNorm,
    /// Linear HSIC against one column or two classes, in one read of the samples.
    OneRead,
    /// The norm of a stored matrix, without the sums that centring needs.
    StoredSquares,
    /// Sums from the sorted rows of one column, under the Distance or the Laplacian kernel.
    Sorted,
    /// Sums from the sparse features of one column, under the RBF kernel.
    Lattice,
    /// A pass over the tiles lost digits, and was repeated.
    AnotherPass,
    /// Class labels are compared in the summing loop, without a tile of their own.
    LabelsInRegisters,
    /// The symmetry of a stored matrix shows in the sums of a pass, without another read.
    SymmetryProbe,

    // Kernel values and bandwidths.
    /// Squared distances come from dot products.
    DistanceExpansion,
    /// The distances between few long rows are computed once, and kept.
    DistanceCache,
    /// Many rows are read in place, against a few.
    FewRows,
    /// Tiles of sparse rows follow their non-zeros.
    SparseRows,
    /// Half of a symmetric tile is computed, and mirrored.
    MirroredTile,
    /// A matrix with few columns is computed as its transpose.
    NarrowMatrix,
    /// The median of one column interpolates its pivots, rather than drawing them from a sample.
    InterpolatedPivots,

    // Discriminants.
    /// A shrunk covariance of fewer rows than columns is inverted through the products of its rows.
    WideCovariance,
    /// Nearly dependent columns were read again, for the digits that their products lose.
    SecondPass,
    /// Leave-one-out posteriors come from the fit to all rows, without a fit for each.
    LeaveOneOutUpdates,
    /// Under shrinkage, they come from the whole scatter less each row, for several rows at once.
    ShrunkLeaveOneOut,

    // Factors.
    /// Nyström features are computed in `f32`.
    NystromSingle,
    // Independence tests.
    /// The statistic comes from a factor of each variable.
    FactoredTest,
    /// The statistic comes from the tiles of the two matrices.
    TiledTest,
    /// The p-value comes from the two spectra.
    SpectralNull,
    /// That null is of all rows but a few outliers, whose partners are drawn.
    OutlierNull,
    /// The moments of a matrix's entries are first estimated from very few rows.
    RoughEntries,
    /// The variance of the null alone shows that a sequential test would end at its least p-value.
    VarianceBound,
    /// Two whole matrices are permuted entry by entry.
    DensePermutations,
    /// Those entries are `f32`, so that one gather serves two rows.
    RoundedSums,
    /// Rounded sums that came close to the observed one were computed again in `f64`.
    CloseDraws,
    /// The permuted columns of one factor are multiplied by the tiles of the other matrix.
    OneSidedPermutations,
    /// Those columns are the indicators of classes, so tables of subset sums replace the product.
    SubsetSums,
    /// Each permutation is a pass over the sorted rows of one column.
    SortedPermutations,
    /// Those sums are taken in the pass that finds the statistic of a comparison of samples.
    SinglePass,
    /// Large samples are compared without a pooled copy.
    SamplesInPlace,
    /// Each permutation is a product of two sets of features.
    FeaturePermutations,
    /// That product leaves out pairs of features that are too small to matter.
    SkippedProducts,
    /// Each permutation adds up the features within each class.
    ClassSumPermutations,
    /// Each permutation counts a contingency table.
    ContingencyPermutations,
    /// Fourier transforms of two factors give all the shifts of a series at once.
    AllShifts,
    /// The same for whole matrices, by transforms of their diagonals.
    ShiftedDiagonals,
    /// The sums of each cluster come from two factors, without tiles.
    FactoredClusters,
    /// An adaptive test gathers the entries of all bandwidths as one vector.
    StackedBandwidths,
    /// Each permutation of a joint test counts the table of all variables' distinct values.
    JointTable,
    /// A draw of two factors sums over the rare rows alone.
    RareRowPermutations,
    /// The same without factors, from the entries between those rows.
    RareBlockPermutations,
    /// A spectrum is estimated from a sample of the rows.
    SpectrumSketch,
    /// That sample meets the other rows of one column in their sorted order, without tiles.
    SortedSketch,
    /// That sample meets the other rows of one column through its lattice, without tiles.
    LatticeSketch,
    /// A spectrum is found exactly, from the sizes of the classes.
    SpectrumOfClasses,
    /// A spectrum is found exactly, from the products of a few features.
    SpectrumOfFeatures,
    /// A screen takes a column's RBF features from sines and cosines, and the outcome's sums from before.
    Waves,
    /// Groups, clusters and series draw from the leading components of a column with long tails.
    Components,
    /// A screen reads only the rows in which a column is not zero.
    SparseColumn,
    /// A screen has a spectral null for shuffles within groups.
    GroupedNull,
    /// A screen finds the outcome's spectrum once for all columns.
    SharedSpectrum,
    /// Each column of a table is factored once for all its pairs.
    SharedFactors,
}

const MAX_ROUTES: usize = 128;

/// What one call of [`explain`] forbids and has seen, by name.
pub(crate) struct Trace {
    forbidden: Vec<String>,
    /// One slot for each route, so that asking again in an inner loop does not distort a timing.
    allowed: [OnceLock<bool>; MAX_ROUTES],
    taken: [OnceLock<String>; MAX_ROUTES],
}

thread_local! {
    /// Set on the thread that called `explain`, and on the threads that help it.
    static TRACE: RefCell<Option<Arc<Trace>>> = const { RefCell::new(None) };
}

impl Route {
    /// Whether to take this route: it `applies` and is allowed. If so, it is recorded as taken.
    pub fn take_if(self, applies: bool) -> bool {
        (applies && self.is_allowed()).then(|| self.taken()).is_some()
    }

    /// False only where a benchmark has forbidden the route, to time the call without it.
    pub fn is_allowed(self) -> bool {
        let allows = |trace: &Arc<Trace>| {
            let is_allowed = || !trace.forbidden.contains(&format!("{self:?}"));
            *trace.allowed[self as usize].get_or_init(is_allowed)
        };
        TRACE.with_borrow(|trace| trace.as_ref().is_none_or(allows))
    }

    /// Records that the route ran.
    pub fn taken(self) {
        let record =
            |trace: &Arc<Trace>| _ = trace.taken[self as usize].get_or_init(|| format!("{self:?}"));
        TRACE.with_borrow(|trace| trace.iter().for_each(record));
    }
}

/// Runs `work` without the `forbidden` routes, and returns the names of the routes that it took.
/// The names are private, and may change in any release.
pub fn explain<R>(forbidden: Vec<String>, work: impl FnOnce() -> R) -> (R, BTreeSet<String>) {
    let (allowed, taken) = ([const { OnceLock::new() }; _], [const { OnceLock::new() }; _]);
    let trace = Arc::new(Trace { forbidden, allowed, taken });
    let outcome = with_trace(Some(Arc::clone(&trace)), work);
    (outcome, trace.taken.iter().filter_map(OnceLock::get).cloned().collect())
}

pub(crate) fn current_trace() -> Option<Arc<Trace>> {
    TRACE.with_borrow(Clone::clone)
}

pub(crate) fn with_trace<R>(trace: Option<Arc<Trace>>, work: impl FnOnce() -> R) -> R {
    let outer = TRACE.replace(trace);
    let outcome = work();
    TRACE.set(outer);
    outcome
}
