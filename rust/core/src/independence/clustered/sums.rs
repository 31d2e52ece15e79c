//! All that a test needs of each cluster, from one pass over two factors or over the tiles.

use crate::alignment::Observed;
use crate::error::{Error, Limit, Remedy, Result};
use crate::exec::{Job, checkpoint};
use crate::features::Rows;
use crate::gram::{Factor, Gram, TileSpace};
use crate::labels::Labels;
use crate::linalg::multiply;
use crate::matrix::{Matrix, blocks, nth_block};
use crate::memory::try_zeros;
use crate::route::Route;
use crate::simd::{add_to, dot};

/// More clusters are dealt into this many bundles, each of which takes one sign. Bundles are as
/// independent as clusters are, and so many lose no power.
const MAX_BUNDLES: usize = 128;
/// A part with less than this share of a variable's spread is rounding error.
const NEGLIGIBLE: f64 = 1e-10;
/// The rows and the columns of a tile.
const BAND: usize = 32;
const TILE_COLS: usize = 512;
/// The cycles to add one entry of both matrices to the sums of its cluster.
const ENTRY_CYCLES: f64 = 8.0;
/// The rows of a bundle that one product takes.
const PRODUCT_ROWS: usize = 1024;

/// One variable's centred features, by cluster.
pub(super) struct Side {
    /// A row for each cluster: its mean features or, if `is_kernel`, their products with all means.
    pub means: Rows,
    pub is_kernel: bool,
    /// For each cluster, the squared distances of its rows from their mean, summed.
    pub scatters: Vec<f64>,
    /// The sums over all rows of that squared distance, and of the squared norm of that mean.
    pub within: f64,
    pub between: f64,
}

impl Side {
    /// `scatters` are as the field, and `sizes` are those of the clusters.
    fn new(means: Rows, is_kernel: bool, scatters: Vec<f64>, sizes: &[usize]) -> Self {
        let norm = |at: usize| match is_kernel {
            true => means.row(at)[at],
            false => dot(means.row(at), means.row(at)),
        };
        let between: f64 = (0..sizes.len()).map(|at| sizes[at] as f64 * norm(at)).sum();
        let within: f64 = scatters.iter().sum();
        // Either can be negative, if the matrix is indefinite.
        let floor = NEGLIGIBLE * (between.abs() + within.abs());
        let [within, between] = [within, between].map(|it| if it.abs() > floor { it } else { 0.0 });
        Self { means, is_kernel, scatters, within, between }
    }
}

pub(super) struct ClusterSums<'c> {
    pub clusters: &'c Labels,
    pub sides: [Side; 2],
    pub bundles: Bundles,
    /// The inner products of the bundles' cross-covariances, row-major. That of a bundle is the
    /// weighted sum of its clusters' sums of products about their means.
    pub products: Vec<f64>,
}

/// The bundle and the weight of each cluster.
pub(super) struct Bundles {
    pub count: usize,
    codes: Vec<usize>,
    /// They give clusters of independent rows one variance. A single row has none.
    pub weights: Vec<f64>,
}

impl Bundles {
    fn new(sizes: &[usize]) -> Self {
        let (mut codes, mut weights, mut dealt) = (vec![0; sizes.len()], vec![0.0; sizes.len()], 0);
        for cluster in (0..sizes.len()).filter(|&cluster| sizes[cluster] > 1) {
            codes[cluster] = dealt % MAX_BUNDLES;
            weights[cluster] = (sizes[cluster] as f64 - 1.0).sqrt().recip();
            dealt += 1;
        }
        Self { count: dealt.clamp(1, MAX_BUNDLES), codes, weights }
    }

    /// Adds a term of two clusters to the `products` of their bundles.
    fn add(&self, products: &mut [f64], a: usize, b: usize, term: f64) {
        let place = self.codes[a] * self.count + self.codes[b];
        products[place] += self.weights[a] * self.weights[b] * term;
    }
}

impl<'c> ClusterSums<'c> {
    pub fn new(clusters: &'c Labels, grams: &[Gram<'_>; 2], max_memory: f64) -> Result<Self> {
        let (n, count) = (clusters.codes().len() as f64, clusters.counts().len() as f64);
        let bundles = Bundles::new(clusters.counts());
        // Two matrices of means, and the triangle that permutes them.
        let tiled_bytes = 20.0 * count * count;
        if let [Some(x), Some(y)] = grams.each_ref().map(Gram::factor) {
            let [a, b, kept] = [x.width(), y.width(), bundles.count].map(|it| it as f64);
            let bytes = 8.0 * ((n + 2.0 * count) * (a + b) + 2.0 * kept * a * b);
            let cycles = 4.0 * n * (a + b) + (n + kept * kept) * a * b / 8.0;
            let is_better = cycles <= ENTRY_CYCLES * n * n || tiled_bytes > max_memory;
            if Route::FactoredClusters.take_if(is_better && bytes <= max_memory) {
                return Self::factored(clusters, bundles, [x, y]);
            }
        }
        if tiled_bytes <= max_memory {
            return Self::tiled(clusters, bundles, grams);
        }
        Err(Error::TooLarge {
            what: format!("a test of {count} clusters"),
            size: tiled_bytes,
            limit: Limit::MaxMemory(max_memory),
            remedy: Remedy::Other("use the Nyström method with a low rank, or fewer categories"),
        })
    }

    fn factored(clusters: &'c Labels, bundles: Bundles, factors: [Factor<'_>; 2]) -> Result<Self> {
        let [x, y] = factors.map(|factor| about_means(factor, clusters));
        let ((x, x_side), (y, y_side)) = (x?, y?);
        let mut members = vec![Vec::new(); bundles.count];
        for (row, &cluster) in clusters.codes().iter().enumerate() {
            members[bundles.codes[cluster]].push(row);
        }
        let len = x.width * y.width;
        let mut covariances = try_zeros::<f64>(bundles.count, len)?;
        let cycles = clusters.codes().len() as f64 * (20.0 + len as f64 / 8.0);
        Job::each_mut(
            covariances.chunks_mut(len),
            cycles,
            |(a, b): &mut (Vec<f64>, Vec<f64>), bundle, total| {
                for rows in members[bundle].chunks(PRODUCT_ROWS) {
                    checkpoint()?;
                    a.clear();
                    b.clear();
                    for &row in rows {
                        let weight = bundles.weights[clusters.codes()[row]];
                        a.extend(x.row(row).iter().map(|value| weight * value));
                        b.extend_from_slice(y.row(row));
                    }
                    let a = Matrix::column_major(a, x.width, rows.len())?;
                    add_to(total, &multiply(a, Matrix::row_major(b, rows.len(), y.width)?)?);
                }
                Ok(())
            },
        )?;
        let products = multiply(
            Matrix::row_major(&covariances, bundles.count, len)?,
            Matrix::column_major(&covariances, len, bundles.count)?,
        )?;
        Ok(Self { clusters, sides: [x_side, y_side], bundles, products })
    }

    /// For clusters c and d, the product is that of their blocks of K and L, each centred both ways.
    /// It follows from the sums of K, of L and of K∘L along each row of the block.
    fn tiled(clusters: &'c Labels, bundles: Bundles, [x, y]: &[Gram<'_>; 2]) -> Result<Self> {
        let (codes, sizes) = (clusters.codes(), clusters.counts());
        let (n, count, [k, l]) = (codes.len(), sizes.len(), Observed::tiled(x, y, false)?.1);
        let band = |(of_k, of_l): &mut (TileSpace, TileSpace), band| {
            let rows = nth_block(band, BAND, n);
            let (mut sums, mut own) = (try_zeros::<[f64; 3]>(rows.len(), count)?, [[0.0; 2]; BAND]);
            for cols in blocks(0..n, TILE_COLS) {
                checkpoint()?;
                let (k, k_stride) = k.tile(of_k, rows.clone(), cols.clone())?;
                let (l, l_stride) = l.tile(of_l, rows.clone(), cols.clone())?;
                for (at, sums) in sums.chunks_exact_mut(count).enumerate() {
                    let (k, l) = (&k[at * k_stride..], &l[at * l_stride..]);
                    for ((&cluster, k), l) in codes[cols.clone()].iter().zip(k).zip(l) {
                        let [of_k, of_l, of_both] = sums[cluster];
                        sums[cluster] = [of_k + k, of_l + l, of_both + k * l];
                    }
                    if cols.contains(&(rows.start + at)) {
                        own[at] = [k, l].map(|row| row[rows.start + at - cols.start]);
                    }
                }
            }
            Ok((sums, own))
        };
        let mut means = [try_zeros::<f64>(count, count)?, try_zeros(count, count)?];
        let mut scatters = [vec![0.0; count], vec![0.0; count]];
        let mut products = vec![0.0; bundles.count * bundles.count];
        let inverses: Vec<f64> = sizes.iter().map(|&size| (size as f64).recip()).collect();
        let cycles = (ENTRY_CYCLES + x.cycles_per_entry() + y.cycles_per_entry()) * (n * n) as f64;
        Job { tasks: n.div_ceil(BAND), cycles }.fold(band, |band, (sums, own)| {
            for ((sums, own), &c) in sums.chunks_exact(count).zip(own).zip(&codes[band * BAND..]) {
                for (d, &[k, l, both]) in sums.iter().enumerate() {
                    means[0][c * count + d] += k * inverses[c] * inverses[d];
                    means[1][c * count + d] += l * inverses[c] * inverses[d];
                    // Twice, since the term along the columns is the mirror image of this one.
                    bundles.add(&mut products, c, d, both - 2.0 * k * l * inverses[d]);
                }
                (0..2)
                    .for_each(|side| scatters[side][c] += own[side] - sums[c][side] * inverses[c]);
            }
        })?;
        for c in 0..count {
            checkpoint()?;
            for d in 0..count {
                let term = means[0][c * count + d] * means[1][c * count + d];
                bundles.add(&mut products, c, d, term * (sizes[c] * sizes[d]) as f64);
            }
        }
        let mirror = |at: usize| products[at % bundles.count * bundles.count + at / bundles.count];
        let products = (0..products.len()).map(|at| (products[at] + mirror(at)) / 2.0).collect();
        let side =
            |values, scatters| Side::new(Rows { values, width: count }, true, scatters, sizes);
        let ([k, l], [of_k, of_l]) = (means, scatters);
        Ok(Self { clusters, sides: [side(k, of_k), side(l, of_l)], bundles, products })
    }
}

/// The features less the mean of their cluster, and what they sum to.
fn about_means(factor: Factor<'_>, clusters: &Labels) -> Result<(Rows, Side)> {
    let (mut rows, sizes) = (factor.to_rows()?, clusters.counts());
    let (means, mut scatters) = (rows.subtract_means(clusters)?, vec![0.0; sizes.len()]);
    for (values, &cluster) in rows.values.chunks_exact(rows.width).zip(clusters.codes()) {
        scatters[cluster] += dot(values, values);
    }
    Ok((rows, Side::new(means, false, scatters, sizes)))
}
