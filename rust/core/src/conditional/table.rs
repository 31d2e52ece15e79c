//! Many conditional tests among the columns of one table, as causal discovery asks for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::basis::Basis;
use super::given::Given;
use super::pair::{cycles_at_once, hsic_test};
use super::residuals::Residuals;
use super::statistic;
use crate::error::{Error, Result};
use crate::exec::{Job, checkpoint};
use crate::independence::{self, Missing, Null, TestOptions, TestResult};
use crate::kernel::{ColumnType, Kernel};
use crate::matrix::Matrix;
use crate::memory::try_zeros;
use crate::variable::Variable;

/// The most bytes of bases that are kept between tests, and the same of residuals.
const CACHE_BYTES: usize = 128 << 20;

/// A copy of a table, whose tests share their regressions. Threads may use it at once.
///
/// ```
/// use kernalign::conditional::ConditionalTests;
/// use kernalign::independence::Missing;
/// use kernalign::Matrix;
///
/// // A chain: each column is the one before it plus noise.
/// let rows = (0..500).map(|row| [1.0, 1.3, 1.7].map(|step| (step * f64::from(row * row)).sin()));
/// let values: Vec<f64> = rows.flat_map(|[a, b, c]| [a, a + b, a + b + c]).collect();
/// let tests = ConditionalTests::new(Matrix::row_major(&values, 500, 3)?, &[], Missing::Refuse, 0)?;
/// assert!(tests.test(0, 2, &[])?.pvalue < 1e-6 && tests.test(0, 2, &[1])?.pvalue > 0.01);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub struct ConditionalTests {
    columns: Vec<Column>,
    options: TestOptions<'static>,
    /// By the given columns, ascending.
    bases: Cache<Option<Basis>>,
    /// By the given columns, and then the column itself.
    residuals: Cache<Residuals>,
}

struct Column {
    values: Vec<f64>,
    name: String,
    of_type: ColumnType,
    kernel: Kernel,
    is_complete: bool,
}

impl ConditionalTests {
    /// For columns of these `types`; without types, all are numbers. With [`Missing::Omit`], each test
    /// leaves out the rows that its own columns lack.
    pub fn new(
        table: Matrix<'_>,
        types: &[ColumnType],
        missing: Missing,
        seed: u64,
    ) -> Result<Self> {
        Given::new(table, types).ensure_shape(table.rows, table.name)?;
        match missing {
            Missing::Refuse => table.ensure_finite()?,
            Missing::Omit => drop(table.rows_with_nan()?),
        }
        let column = |col: usize| {
            checkpoint()?;
            let (mut values, of_type) =
                (try_zeros(table.rows, 1)?, types.get(col).copied().unwrap_or(ColumnType::Number));
            (0..table.rows).for_each(|row| values[row] = table.get(row, col));
            let is_complete = !values.iter().any(|value: &f64| value.is_nan());
            let name = format!("column {col} of {}", table.name);
            Ok(Column { values, name, of_type, kernel: Kernel::Auto(vec![of_type]), is_complete })
        };
        let columns = (0..table.cols).map(column).collect::<Result<_>>()?;
        let options = TestOptions::default().missing(missing).seed(seed).max_memory(f64::INFINITY);
        Ok(Self { columns, options, bases: Cache::default(), residuals: Cache::default() })
    }

    /// [`hsic_test`] of the columns `x` and `y`, given those others. Given none, it is the ordinary test
    /// with the spectral null.
    pub fn test(&self, x: usize, y: usize, given: &[usize]) -> Result<TestResult> {
        let mut given = given.to_vec();
        given.sort_unstable();
        given.dedup();
        let (count, options) = (self.columns.len(), &self.options);
        let all = || given.iter().chain([&x, &y]);
        if let Some(col) = all().find(|&&col| col >= count) {
            return Err(Error::InvalidInput(format!("there is no column {col} among {count}")));
        }
        if x == y || given.contains(&x) || given.contains(&y) {
            return Err(Error::InvalidInput(
                "the two tested columns must differ, and not be given".into(),
            ));
        }
        let pair = [x, y].map(|col| self.columns[col].variable());
        let [first, second] = pair.clone();
        if given.is_empty() {
            return independence::hsic_test(first, second, &options.null(Null::Spectral));
        }
        if all().all(|&col| self.columns[col].is_complete) {
            let basis = || {
                self.with_given(&given, |given| given.basis(&Vec::from_iter(0..given.columns.rows)))
            };
            let basis = self
                .bases
                .get(given.clone(), basis, |basis| basis.as_ref().map_or(0, Basis::bytes))?;
            if let Some(basis) = &*basis {
                let sides = Job { tasks: 2, cycles: cycles_at_once(basis.n(), 2) }.collect(
                    |(), side| {
                        let key = [&given[..], &[[x, y][side]]].concat();
                        let residuals = || Residuals::new(basis, &pair[side], side, options);
                        self.residuals.get(key, residuals, Residuals::bytes)
                    },
                )?;
                return statistic::test(basis, [&sides[0], &sides[1]], None);
            }
        }
        self.with_given(&given, |given| hsic_test(first, second, given, options))
    }

    /// Calls `work` with these columns side by side.
    fn with_given<R>(
        &self,
        cols: &[usize],
        work: impl FnOnce(Given<'_>) -> Result<R>,
    ) -> Result<R> {
        let n = self.columns[0].values.len();
        let mut values = try_zeros(n, cols.len())?;
        for (out, &col) in values.chunks_exact_mut(n).zip(cols) {
            out.copy_from_slice(&self.columns[col].values);
        }
        let types: Vec<_> = cols.iter().map(|&col| self.columns[col].of_type).collect();
        work(Given::new(Matrix::column_major(&values, n, cols.len())?.named("given"), &types))
    }
}

impl Column {
    fn variable(&self) -> Variable<'_> {
        let matrix = Matrix::strided(&self.values, self.values.len(), 1, 1);
        Variable::Samples(matrix.named(&self.name), &self.kernel)
    }
}

/// Values by their keys. Once they pass [`CACHE_BYTES`], those that were used longest ago are dropped.
struct Cache<V>(Mutex<Entries<V>>);

struct Entries<V> {
    /// Each value with its bytes and the time of its last use.
    by_key: HashMap<Vec<usize>, (Arc<V>, usize, u64)>,
    bytes: usize,
    clock: u64,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { by_key: HashMap::new(), bytes: 0, clock: 0 }))
    }
}

impl<V> Cache<V> {
    /// What an entry takes beside the bytes of its value, roughly.
    const OVERHEAD: usize = 4096;

    fn get(
        &self,
        key: Vec<usize>,
        make: impl FnOnce() -> Result<V>,
        bytes: impl Fn(&V) -> usize,
    ) -> Result<Arc<V>> {
        {
            let Entries { by_key, clock, .. } = &mut *self.lock();
            if let Some((value, _, used)) = by_key.get_mut(&key) {
                *used = *clock;
                return Ok(Arc::clone(value));
            }
        }
        // Made without the lock. Two threads may both make it, and get the same bits.
        let value = Arc::new(make()?);
        let (size, entries) = (bytes(&value) + Self::OVERHEAD, &mut *self.lock());
        let replaced = entries.by_key.insert(key, (Arc::clone(&value), size, entries.clock));
        entries.bytes += size - replaced.map_or(0, |old| old.1);
        while entries.bytes > CACHE_BYTES
            && let Some((oldest, _)) = entries.by_key.iter().min_by_key(|(_, entry)| entry.2)
        {
            entries.bytes -= entries.by_key.remove(&oldest.clone()).map_or(0, |old| old.1);
        }
        Ok(value)
    }

    fn lock(&self) -> MutexGuard<'_, Entries<V>> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.clock += 1;
        entries
    }
}
