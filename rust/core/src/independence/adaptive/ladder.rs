//! The kernels that an adaptive test tries for one variable. They depend on that variable alone, so
//! choosing them cannot invalidate the test.

use crate::error::{Error, Result};
use crate::features::spread_rows;
use crate::gram::Gram;
use crate::independence::options::TestOptions;
use crate::independence::prepared::Prepared;
use crate::kernel::{Bandwidth, Kernel};
use crate::matrix::Matrix;
use crate::scalar::Precision;
use crate::simd::{dot, sum};

/// The bandwidths, as multiples of the variable's own. That comes first, so that it wins a tie.
pub(super) const MULTIPLES: [f64; 6] = [1.0, 2.0, 0.5, 0.25, 0.125, 0.0625];
/// The rows on which the neighbours under a narrow kernel are counted.
const COUNTED_ROWS: usize = 256;
/// With a smaller mean off its diagonal, a kernel matrix is the identity but for rounding.
const MIN_MEAN_ENTRY: f64 = 1e-6;

pub(crate) struct Rung<'a> {
    pub gram: Gram<'a>,
    /// For samples, the kernel with its bandwidth in numbers.
    pub kernel: Option<Kernel>,
}

pub(crate) struct Ladder<'a> {
    /// One for each of the first few [`MULTIPLES`].
    pub rungs: Vec<Rung<'a>>,
    /// For one column under a Gaussian kernel, its values and its own bandwidth.
    pub column: Option<(Matrix<'a>, f64)>,
}

impl<'a> Ladder<'a> {
    pub fn of_both([x, y]: [Prepared<'a>; 2], options: &TestOptions<'_>) -> Result<[Self; 2]> {
        Ok([Self::new(x, options.adaptive[0])?, Self::new(y, options.adaptive[1])?])
    }

    /// A variable that is not `adaptive` has one rung, and so have classes.
    pub fn new(Prepared { gram, kernel, .. }: Prepared<'a>, adaptive: bool) -> Result<Self> {
        let sigma = match &kernel {
            Some(Kernel::Rbf(sigma) | Kernel::Mixed(_, sigma)) => Some(sigma.clone()),
            _ => None,
        };
        let gaussian = gram.sample_matrix().zip(sigma);
        let column = match &gaussian {
            Some((x, Bandwidth::Fixed(sigma))) if x.cols == 1 => Some((*x, *sigma)),
            Some((x, Bandwidth::PerColumn(sigmas))) if x.cols == 1 => Some((*x, sigmas[0])),
            _ => None,
        };
        let (has_one_rung, name) = (!adaptive || gram.classes().is_some(), gram.name);
        let mut rungs = vec![Rung { gram, kernel: kernel.clone() }];
        if has_one_rung {
            return Ok(Self { rungs, column });
        }
        let (Some((x, sigma)), Some(kernel)) = (gaussian, kernel) else {
            let complaint = format!("needs samples with a Gaussian kernel, which {name} is not");
            return Err(Error::InvalidOption { option: "adaptive", complaint });
        };
        for &multiple in &MULTIPLES[1..] {
            let kernel = kernel.with_bandwidth(times(&sigma, multiple));
            let gram = Gram::samples(x, &kernel)?.in_precision(Precision::Double);
            if multiple < 1.0 && !has_neighbours(&gram)? {
                break;
            }
            rungs.push(Rung { gram, kernel: Some(kernel) });
        }
        Ok(Self { rungs, column })
    }
}

fn times(bandwidth: &Bandwidth, multiple: f64) -> Bandwidth {
    match bandwidth {
        Bandwidth::Fixed(sigma) => Bandwidth::Fixed(multiple * sigma),
        Bandwidth::PerColumn(sigmas) => {
            Bandwidth::PerColumn(sigmas.iter().map(|sigma| multiple * sigma).collect())
        }
        Bandwidth::Median => unreachable!("a prepared kernel has its bandwidth in numbers"),
    }
}

/// Whether a row has, in effect, at least one neighbour. If not, the few closest pairs of rows decide
/// the statistic, and their chance meetings in the draws would hide what the other rungs see.
fn has_neighbours(gram: &Gram<'_>) -> Result<bool> {
    let rows = spread_rows(COUNTED_ROWS, gram.n());
    let mut entries = gram.submatrix(&rows)?;
    entries.iter_mut().step_by(rows.len() + 1).for_each(|diagonal| *diagonal = 0.0);
    let pairs = (rows.len() * (rows.len() - 1)) as f64;
    let (mean, mean_square) = (sum(&entries) / pairs, dot(&entries, &entries) / pairs);
    Ok(mean >= MIN_MEAN_ENTRY && (gram.n() - 1) as f64 * mean * mean >= mean_square)
}
