//! Columns whose groups are moved together.
//!
//! Where groups lie far apart, the median bandwidth is as wide as their distances, and sees only straight
//! lines within them. Groups that coincided would hide a link whose slope changes along the column.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::exec::Job;
use crate::kernel::{Bandwidth, ColumnType, Kernel};
use crate::memory::ensure_fits;
use crate::resample::Groups;
use crate::variable::{RowCopy, Variable};

/// The typical offset of a group is at most this share of the typical deviation within one.
/// `make simulations T=groups` shows the power that it gives.
const MAX_OFFSET: f64 = 0.5;
/// The cycles to take part in three medians.
const ROW_CYCLES: f64 = 60.0;

/// The variable with the groups of each column of numbers moved together, into `copy`. It stays as it
/// is unless its kernel is one of distances that takes its scale from the data.
pub(crate) fn drawn_together<'s>(
    variable: &Variable<'s>,
    groups: &Groups,
    copy: &'s mut RowCopy,
) -> Result<Variable<'s>> {
    let &Variable::Samples(x, kernel) = variable else { return Ok(variable.clone()) };
    let types = match kernel {
        Kernel::Auto(_) if x.cols == 1 && !matches!(kernel.resolved(x)?, Kernel::Rbf(_)) => None,
        Kernel::Auto(types) | Kernel::Mixed(types, Bandwidth::Median) => Some(&types[..]),
        Kernel::Rbf(Bandwidth::Median)
        | Kernel::Laplacian(Bandwidth::Median)
        | Kernel::Matern(_, Bandwidth::Median)
        | Kernel::Distance => Some(&[][..]),
        _ => None,
    };
    let Some(types) = types else { return Ok(variable.clone()) };
    let mut filled = vec![0; x.cols];
    x.all_nonzeros().for_each(|(_, col, _)| filled[col] += 1);
    // A column that is mostly zeros stays so, however it is stored.
    let may_move = |&col: &usize| {
        !matches!(types.get(col), Some(ColumnType::Category | ColumnType::Rank))
            && 2 * filled[col] >= x.rows
    };
    let cols = Vec::from_iter((0..x.cols).filter(may_move));
    ensure_fits::<f64>(x.rows, cols.len() + 2)?;
    let job = Job { tasks: cols.len(), cycles: ROW_CYCLES * (cols.len() * x.rows) as f64 };
    let moved = job.collect(|scratch, task| Ok(shrunk(x.column(cols[task]), groups, scratch)))?;
    let moved =
        BTreeMap::from_iter(cols.into_iter().zip(moved).filter_map(|(col, of)| Some((col, of?))));
    match moved.is_empty() {
        true => Ok(variable.clone()),
        false => Ok(Variable::Samples(copy.with_columns(x, &moved)?, kernel)),
    }
}

/// `None` if the groups are close enough as they are.
fn shrunk(mut column: Vec<f64>, groups: &Groups, scratch: &mut Vec<f64>) -> Option<Vec<f64>> {
    let of_group = |rows: &Vec<usize>| median(rows.iter().map(|&row| column[row]), scratch);
    let middles: Vec<f64> = groups.members.iter().map(of_group).collect::<Option<_>>()?;
    let of_rows = || groups.labels.codes().iter().map(|&group| middles[group]);
    let centre = median(of_rows(), scratch)?;
    let within = typical(column.iter().zip(of_rows()).map(|(x, middle)| x - middle), scratch)?;
    let between = typical(of_rows().map(|middle| middle - centre), scratch)?;
    let share = Some(MAX_OFFSET * within / between).filter(|&share| share < 1.0)?;
    let rows = column.iter_mut().zip(of_rows());
    rows.for_each(|(x, middle)| *x = (*x - middle) + share * (middle - centre));
    Some(column)
}

/// The median size of the `values` that are not zero.
fn typical(values: impl Iterator<Item = f64>, scratch: &mut Vec<f64>) -> Option<f64> {
    median(values.map(f64::abs).filter(|&size| size > 0.0), scratch)
}

fn median(values: impl Iterator<Item = f64>, scratch: &mut Vec<f64>) -> Option<f64> {
    scratch.clear();
    scratch.extend(values);
    let count = Some(scratch.len()).filter(|&count| count > 0)?;
    let (lower, &mut high, _) = scratch.select_nth_unstable_by(count / 2, f64::total_cmp);
    let low = lower.iter().copied().reduce(f64::max).filter(|_| count % 2 == 0);
    Some(low.map_or(high, |low| low.midpoint(high)))
}
