//! An operand that may have been replaced by a low-rank factor.

use std::sync::Arc;

use super::exact::{exact_factor, worthwhile_rank};
use super::factor::KernelFactor;
use super::fourier::FourierMap;
use super::nystrom::NystromMap;
use super::options::NystromOptions;
use crate::error::Result;
use crate::gram::Gram;
use crate::lattice::Lattice;
use crate::memory::DEFAULT_BUDGET;
use crate::route::Route;
use crate::scalar::Precision;

/// The share of the cost of doing without, that the search for each factor may take.
pub(crate) const ATTEMPT_SHARE: f64 = 0.25;
/// A normal column has an exact factor of this rank. One with long tails may need hundreds of features,
/// and gets this many components instead, if they hold this share of its squared norm.
const NARROW_RANK: usize = 40;
const COMPONENTS: usize = 32;
const COMPONENT_SHARE: f64 = 0.99;

#[derive(Clone)]
pub(crate) struct Reduced<'g> {
    pub original: Gram<'g>,
    /// With the power of two by which its matrix is to be multiplied.
    factor: Option<(Arc<KernelFactor>, i32)>,
    /// The share of the kernel that the factor leaves out; 0 unless it is an approximation.
    pub error: f64,
}

impl<'g> Reduced<'g> {
    pub fn new(original: Gram<'g>) -> Self {
        Self { original, factor: None, error: 0.0 }
    }

    /// The number of features, or of classes, if the operand now has a factor.
    pub fn rank(&self) -> Option<usize> {
        let own = || self.original.factor().map(|factor| factor.width());
        self.factor.as_ref().map(|(factor, _)| factor.rank()).or_else(own)
    }

    /// The original, if it is a kernel of classes. Those are never approximated.
    pub fn classes(&self) -> Option<&Gram<'g>> {
        self.original.classes().map(|_| &self.original)
    }

    /// The memory that a computed factor takes.
    pub fn bytes(&self) -> f64 {
        self.factor.as_ref().map_or(0.0, |(factor, _)| size_of_val(&factor.values[..]) as f64)
    }

    /// The factor's matrix, or the original if there is none.
    pub fn gram(&self) -> Result<Gram<'_>> {
        match &self.factor {
            Some((factor, power)) => {
                Gram::of_factor(factor.features().named(self.original.name), *power)
            }
            None => Ok(self.original.clone()),
        }
    }

    /// Looks for an exact factor of at most `max_rank` features. Returns whether there now is one.
    pub fn try_exact(&mut self, max_rank: Option<usize>) -> Result<bool> {
        if let (None, Some(max_rank)) = (self.rank(), max_rank) {
            self.factor = exact_factor(&self.original, max_rank)?.map(|factor| (factor.into(), 0));
        }
        Ok(self.rank().is_some())
    }

    /// Gives one column under the RBF kernel a narrow factor: an exact one, or else its leading
    /// components if those hold nearly all of its norm. Returns whether there now is one.
    pub fn try_narrow(&mut self) -> Result<bool> {
        if !Lattice::suits(&self.original) || self.try_exact(Some(NARROW_RANK))? {
            return Ok(self.rank().is_some());
        }
        let lattice = Lattice::new(&self.original)?.filter(|_| Route::Components.is_allowed());
        let found = lattice.map(|of| of.components(COMPONENTS, COMPONENT_SHARE)).transpose()?;
        let Some((values, error)) = found.flatten() else { return Ok(false) };
        Route::Components.taken();
        let factor =
            KernelFactor { rank: values.len() / self.original.n(), values, by_feature: true };
        (self.factor, self.error) = (Some((factor.into(), 0)), error);
        Ok(true)
    }

    /// A Nyström factor of a matrix that centres to the same as the original.
    pub fn approximate_by_nystrom(&mut self, rank: usize, seed: u64) -> Result<()> {
        let (gram, power) = self.original.clone().standardised();
        let options = NystromOptions { rank: Some(rank), seed, ..NystromOptions::default() };
        let map = NystromMap::choose(&gram, &options)?;
        let rank = map.as_ref().map_or(1, |map| map.landmarks().len());
        let factor = KernelFactor::written(gram.n(), rank, |out| {
            self.error = map.map_or(Ok(0.0), |map| map.write(&gram, out))?;
            Ok(())
        })?;
        self.factor = Some((factor.into(), power));
        Ok(())
    }

    pub fn approximate_by_fourier(&mut self, rank: usize, seed: u64) -> Result<()> {
        let (map, samples) = FourierMap::of(&self.original, rank, seed)?;
        let factor = map.transformer(Precision::Double)?.factor(samples)?;
        self.factor = Some((factor.into(), 0));
        Ok(())
    }
}

/// Calls `work` with `grams`. Those that are `wanted` are replaced by exact factors, if all of them
/// can get one for well under their share of `cycles`.
pub(crate) fn with_exact_factors<R>(
    grams: &[&Gram<'_>],
    wanted: impl Fn(&Gram<'_>) -> bool,
    cycles: f64,
    work: impl FnOnce(&[&Gram<'_>]) -> Result<R>,
) -> Result<R> {
    let chosen: Vec<_> = grams.iter().copied().filter(|gram| wanted(gram)).collect();
    let share = chosen.len() as f64 / grams.len() as f64;
    let reduced = exact_factors(&chosen, share * cycles)?.unwrap_or_default();
    let factors = reduced.iter().map(Reduced::gram).collect::<Result<Vec<_>>>()?;
    let mut grams = grams.to_vec();
    let replaced = grams.iter_mut().filter(|gram| wanted(gram)).zip(&factors);
    replaced.for_each(|(gram, factor)| *gram = factor);
    work(&grams)
}

/// All operands with exact factors, if some lack them now and can get them for well under `cycles`.
fn exact_factors<'g>(grams: &[&Gram<'g>], cycles: f64) -> Result<Option<Vec<Reduced<'g>>>> {
    let count = grams.len() as f64;
    let max_rank = |gram: &Gram<'_>| {
        worthwhile_rank(gram, ATTEMPT_SHARE * cycles * 2.0 / count, DEFAULT_BUDGET / count)
            .filter(|_| gram.stored().is_none() && Route::ExactFactors.is_allowed())
    };
    let lacking = || grams.iter().filter(|gram| gram.factor().is_none());
    if lacking().next().is_none() || lacking().any(|gram| max_rank(gram).is_none()) {
        return Ok(None);
    }
    let mut sides: Vec<_> = grams.iter().map(|&gram| Reduced::new(gram.clone())).collect();
    // The wider is likelier to fail.
    let mut order: Vec<_> = (0..grams.len()).collect();
    order.sort_by(|&i, &j| grams[j].cycles_per_entry().total_cmp(&grams[i].cycles_per_entry()));
    for side in order {
        if !sides[side].try_exact(max_rank(grams[side]))? {
            return Ok(None);
        }
    }
    Route::ExactFactors.taken();
    Ok(Some(sides))
}
