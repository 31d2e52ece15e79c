//! Row products without tiles, where each operand has a factor or is one column.

use super::column::ColumnKernel;
use super::features::Features;
use super::products::{PAIRS, RowProducts, SAMPLE_ROWS};
use crate::alignment::factored::{attempts, seem_to_have_outliers};
use crate::alignment::outliers::Split;
use crate::alignment::sums::Centring;
use crate::error::Result;
use crate::exec::Job;
use crate::features::{RowSource, Rows, spread_rows};
use crate::gram::{Factor, Gram};
use crate::matrix::{Matrix, nth_block};
use crate::memory::{DEFAULT_BUDGET, ensure_fits};
use crate::route::Route;
use crate::scalar::Precision;
use crate::simd::{add_to, dot, sum};
use crate::sorted::{SortedKernel, column_blocks};

/// The entries of the outliers' rows are computed for this many columns at a time.
const TASK_COLUMNS: usize = 512;

pub(super) type ColumnRoute = (Route, fn(&Gram<'_>) -> bool);

/// Whether that holds, and the factors cost less than two passes of `cycles` over the tiles. `columns`
/// is the route of the operands that have no factor, and tells which it suits.
pub(super) fn pay(grams: &[&Gram<'_>], columns: ColumnRoute, cycles: f64) -> bool {
    let width = |gram: &&Gram<'_>| match gram.factor() {
        Some(factor) => Some(factor.width() as f64 + 1.0),
        None => columns.1(gram).then_some(0.0),
    };
    let Some(widths) = grams.iter().map(width).collect::<Option<Vec<_>>>() else { return false };
    let moments: f64 = PAIRS.among(grams.len()).map(|(a, b)| widths[a] * widths[b]).sum();
    // Sixteen products a cycle, nearly twice over. The moments are held in up to three copies.
    let own_cycles = grams[0].n() as f64 * moments / 10.0;
    let route = if widths.contains(&0.0) { columns.0 } else { Route::Factors };
    route.take_if(own_cycles < 2.0 * cycles && 24.0 * moments < DEFAULT_BUDGET)
}

/// `None` if U-centring leaves too little of an operand for these routes to be accurate.
pub(super) fn row_products(grams: &[&Gram<'_>]) -> Result<Option<RowProducts>> {
    let allowed = Route::Outliers.is_allowed();
    let likely = Vec::from_iter(seem_to_have_outliers(grams).into_iter().map(|has| has && allowed));
    let possible = Vec::from_iter(
        grams.iter().map(|gram| allowed && gram.is_about_means() && gram.factor().is_some()),
    );
    match with_splits(grams, &likely)? {
        None if possible != likely => with_splits(grams, &possible),
        found => Ok(found),
    }
}

/// [`row_products`], with the outliers set apart in each operand that `is_split`.
fn with_splits(grams: &[&Gram<'_>], is_split: &[bool]) -> Result<Option<RowProducts>> {
    let (n, count) = (grams[0].n(), grams.len());
    ensure_fits::<f64>(n, 7 * count)?;
    let splits =
        grams.iter().zip(is_split).map(|(gram, is)| is.then(|| Split::new(gram)).transpose());
    let splits = splits.collect::<Result<Vec<_>>>()?;
    let indicators = grams.iter().map(|gram| match gram.factor() {
        Some(classes @ Factor::Classes(_)) => classes.to_rows().map(Some),
        _ => Ok(None),
    });
    let indicators = indicators.collect::<Result<Vec<_>>>()?;
    let sorts = grams.iter().filter(|gram| gram.factor().is_none()).count();
    let cycles = sorts as f64 * SortedKernel::cycles(n);
    let sides = Job { tasks: count, cycles }.collect(|(), index| match &splits[index] {
        Some(split) => Ok(Some(Side::Features(Features::of_split(split)))),
        None => Side::new(grams[index], indicators[index].as_ref()),
    })?;
    let Some(sides) = sides.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };

    let pairs: Vec<_> = PAIRS.among(count).collect();
    let mut outliers =
        Vec::from_iter(splits.iter().flatten().flat_map(|of| of.sums.outliers.clone()));
    outliers.sort_unstable();
    outliers.dedup();
    for (precision, max_cancellation) in attempts(grams) {
        let found = Job { tasks: pairs.len(), cycles }.collect(|(), task| {
            let (a, b) = pairs[task];
            let least = if is_split[a] || is_split[b] { Precision::Double } else { precision };
            sides[a].row_products(&sides[b], a == b, least)
        })?;
        let (mut sums, uncentred): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        sum_entries(&sides, &pairs, &outliers, &mut sums)?;
        let keeps_digits = |(task, &(a, b)): (usize, &(usize, usize))| match &splits[a] {
            _ if a != b => true,
            Some(split) => split.keeps_digits(sum(&sums[task])),
            None => uncentred[task] < max_cancellation * sum(&sums[task]),
        };
        if pairs.iter().enumerate().all(keeps_digits) {
            Route::Outliers.take_if(is_split.contains(&true));
            let sample = spread_rows(SAMPLE_ROWS, n);
            let entries = sides.iter().map(|side| side.entries(&sample, &sample));
            let entries = entries.collect::<Result<_>>()?;
            return Ok(Some(RowProducts::new(sums, sample, entries)));
        }
    }
    Ok(None)
}

/// Replaces the row products of some `rows`, in the `sums` of each pair, by sums over their entries. No
/// entry of the diagonal enters those, to be taken away again.
fn sum_entries(
    sides: &[Side<'_>],
    pairs: &[(usize, usize)],
    rows: &[usize],
    sums: &mut [Vec<f64>],
) -> Result<()> {
    let n = sums[0].len();
    let tasks = if rows.is_empty() { 0 } else { n.div_ceil(TASK_COLUMNS) };
    sums.iter_mut().for_each(|sums| rows.iter().for_each(|&row| sums[row] = 0.0));
    Job { tasks, cycles: 20.0 * (n * rows.len()) as f64 }.fold(
        |(), task| {
            let cols = Vec::from_iter(nth_block(task, TASK_COLUMNS, n));
            let entries = sides.iter().map(|side| side.entries(rows, &cols));
            let entries = entries.collect::<Result<Vec<_>>>()?;
            let lines = |side: usize| entries[side].chunks_exact(cols.len());
            let of_pair = |&(a, b): &(usize, usize)| {
                Vec::from_iter(lines(a).zip(lines(b)).map(|(k, l)| dot(k, l)))
            };
            Ok(Vec::from_iter(pairs.iter().map(of_pair)))
        },
        |_, parts| {
            for (sums, parts) in sums.iter_mut().zip(parts) {
                rows.iter().zip(parts).for_each(|(&row, part)| sums[row] += part);
            }
        },
    )
}

enum Side<'g> {
    Features(Features<'g>),
    Column(Column<'g>),
}

/// A kernel of one column, the sums of its rows, and the offsets that U-centre it.
struct Column<'g> {
    kernel: ColumnKernel<'g>,
    rows: Vec<f64>,
    offsets: Vec<f64>,
}

impl<'g> Side<'g> {
    /// Classes come with their `indicators`.
    fn new(gram: &'g Gram<'_>, indicators: Option<&'g Rows>) -> Result<Option<Self>> {
        let features = match (gram.factor(), indicators) {
            (Some(Factor::Features(features)), _) => features.clone(),
            (_, Some(Rows { width: 0, .. })) => return Ok(None),
            (_, Some(Rows { values, width })) => {
                RowSource::raw(Matrix::row_major(values, gram.n(), *width)?)
            }
            _ => {
                return Ok(ColumnKernel::new(gram)?.map(|(kernel, own)| {
                    let [offsets, _] = own.centring_offsets(Centring::Unbiased);
                    Self::Column(Column { kernel, rows: own.rows, offsets })
                }));
            }
        };
        Ok(Some(Self::Features(Features::centred(features)?)))
    }

    /// The U-centred entries of some rows in some ascending columns, row-major.
    fn entries(&self, rows: &[usize], cols: &[usize]) -> Result<Vec<f64>> {
        let (mut entries, offsets) = match self {
            Self::Features(x) => (x.products([rows, cols])?, &x.offsets),
            Self::Column(Column { kernel, offsets, .. }) => {
                let row = |&i: &usize| cols.iter().map(move |&j| kernel.entry(i, j));
                (rows.iter().flat_map(row).collect(), offsets)
            }
        };
        let of_cols = Vec::from_iter(cols.iter().map(|&j| offsets[j]));
        for (&i, row) in rows.iter().zip(entries.chunks_exact_mut(cols.len())) {
            let own = offsets[i];
            row.iter_mut().zip(&of_cols).for_each(|(k, other)| *k -= own + other);
            if let Ok(place) = cols.binary_search(&i) {
                row[place] = 0.0;
            }
        }
        Ok(entries)
    }

    /// The row products, and what they would add up to without U-centring if that may cost digits.
    fn row_products(
        &self,
        other: &Self,
        same: bool,
        precision: Precision,
    ) -> Result<(Vec<f64>, f64)> {
        match (self, other) {
            (Self::Features(x), Self::Features(y)) => {
                x.row_products((!same).then_some(y), precision)
            }
            (Self::Column(x), Self::Features(y)) | (Self::Features(y), Self::Column(x)) => {
                Ok((x.with_features(y)?, 0.0))
            }
            (Self::Column(x), Self::Column(y)) => {
                let mut products = x.kernel.rows_with(&y.kernel)?;
                x.centre(&mut products, &y.offsets, &y.kernel.times(&x.offsets)?)?;
                Ok((products, 0.0))
            }
        }
    }
}

impl Column<'_> {
    fn with_features(&self, y: &Features<'_>) -> Result<Vec<f64>> {
        let (blocks, n) = (column_blocks(y.rows.cols()), self.rows.len());
        let (mut products, mut moments) = (vec![0.0; n], Vec::new());
        let cycles = 3.0 * SortedKernel::cross_cycles(n, Some(y.rows.cols()));
        Job { tasks: blocks.len(), cycles }.fold(
            |(), task| {
                let block = y.rows.columns_to_rows(blocks[task].clone())?;
                let mut weighted = vec![0.0; block.width];
                for (row, offset) in block.values.chunks_exact(block.width).zip(&self.offsets) {
                    weighted.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * offset);
                }
                Ok((self.kernel.rows_with_features(&block)?, weighted))
            },
            |_, (part, weighted)| {
                add_to(&mut products, &part);
                moments.extend(weighted);
            },
        )?;
        let mut images = y.rows.dots(&moments)?;
        for ((image, own), offset) in images.iter_mut().zip(&y.diagonal).zip(&self.offsets) {
            *image -= own * offset;
        }
        self.centre(&mut products, &y.offsets, &images).map(|()| products)
    }

    /// Turns Σⱼ K′ᵢⱼL′ᵢⱼ into the row products of the U-centred matrices, given the offsets `p` of L′ and
    /// its product `l_o` with ours. No sum has the diagonal.
    fn centre(&self, products: &mut [f64], p: &[f64], l_o: &[f64]) -> Result<()> {
        let (o, k_p) = (&self.offsets, self.kernel.times(p)?);
        let (o_total, both) = (sum(o), dot(o, p));
        for (i, product) in products.iter_mut().enumerate() {
            *product += p[i] * (o_total - 2.0 * o[i] - self.rows[i]) + both - k_p[i] - l_o[i];
        }
        Ok(())
    }
}
