//! Eigenvalues and eigenvectors of a symmetric matrix.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::{Mat, MatMut, MatRef, Par};

use super::tridiagonal::tridiagonal_eigenvalues;
use crate::error::{Error, Result};
use crate::exec::abandonable;
use crate::memory::{ensure_fits, try_zeros};

/// Up to this size, the work takes too little time to need interrupting.
const MAX_INLINE: usize = 512;

/// The eigenvalues of a symmetric `n` × `n` matrix, ascending, and its vectors, one after another.
pub(crate) fn symmetric_eigen(values: &[f64], n: usize) -> Result<(Vec<f64>, Vec<f64>)> {
    interruptibly(values, n, |matrix| {
        let (n, wanted) = (matrix.nrows(), ComputeEigenvectors::Yes);
        let (mut eigenvalues, mut vectors) = (vec![0.0; n], try_zeros(n, n)?);
        let scratch = self_adjoint_evd_scratch::<f64>(n, wanted, Par::Seq, Default::default());
        self_adjoint_evd(
            matrix,
            DiagMut::from_slice_mut(&mut eigenvalues),
            Some(MatMut::from_column_major_slice_mut(&mut vectors, n, n)),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(scratch)),
            Default::default(),
        )
        .map_err(|_| unconverged())?;
        Ok((eigenvalues, vectors))
    })
}

/// The eigenvalues alone, in a fraction of the time.
pub(crate) fn symmetric_eigenvalues(values: &[f64], n: usize) -> Result<Vec<f64>> {
    interruptibly(values, n, |matrix| {
        let (n, mut reduced) = (matrix.nrows(), matrix.to_owned());
        let scratch = tridiag_in_place_scratch::<f64>(n, Par::Seq, Default::default());
        tridiag_in_place(
            reduced.as_mut(),
            Mat::zeros(1, n.saturating_sub(1)).as_mut(),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(scratch)),
            Default::default(),
        );
        let band = |offset: usize| (offset..n).map(|row| reduced[(row, row - offset)]).collect();
        tridiagonal_eigenvalues(band(0), band(1)).ok_or_else(unconverged)
    })
}

fn interruptibly<R: Send + 'static>(
    values: &[f64],
    n: usize,
    decompose: fn(MatRef<'_, f64>) -> Result<R>,
) -> Result<R> {
    ensure_fits::<f64>(n, 8 * n)?;
    if n <= MAX_INLINE {
        return decompose(MatRef::from_column_major_slice(values, n, n));
    }
    let values = values.to_vec();
    abandonable(move || decompose(MatRef::from_column_major_slice(&values, n, n)))
}

fn unconverged() -> Error {
    Error::Numerical("the eigenvalues did not converge; rescale the data".into())
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::stream;

    #[test]
    fn eigenvalues_alone_are_those_of_the_full_decomposition() {
        let mut stream = stream(0, 0);
        for n in [1, 2, 3, 7, 33, 100] {
            let noise: Vec<f64> = (0..n * n).map(|_| stream.random::<f64>() - 0.5).collect();
            let kinds: [&dyn Fn(usize, usize) -> f64; 7] = [
                &|i, j| noise[i * n + j] + noise[j * n + i],
                &|i, j| (-(noise[i] - noise[j]).powi(2)).exp(),
                &|i, j| noise[i] * noise[j],
                &|i, j| f64::from(i == j) - 1.0 / n as f64,
                &|i, j| f64::from(i.abs_diff(j) == 1),
                &|i, j| 0.1_f64.powi((i + j) as i32) * (1.0 + f64::from(i == j)),
                &|_, _| 0.0,
            ];
            for (kind, scale) in
                kinds.iter().flat_map(|kind| [1e-200, 1.0, 1e200].map(|s| (kind, s)))
            {
                let matrix: Vec<f64> = (0..n * n).map(|at| kind(at / n, at % n)).collect();
                let scaled: Vec<f64> = matrix.iter().map(|entry| entry * scale).collect();
                let expected = symmetric_eigen(&matrix, n).unwrap().0;
                let found = symmetric_eigenvalues(&scaled, n).unwrap();
                let bound = 1e-14 * expected[0].abs().max(expected[n - 1].abs());
                assert_eq!(found.len(), n);
                for (found, expected) in found.iter().zip(&expected) {
                    assert!((found / scale - expected).abs() <= bound, "{n}: {found} {expected}");
                }
            }
        }
    }

    #[test]
    fn a_nan_is_an_error() {
        assert!(symmetric_eigenvalues(&[1.0, f64::NAN, f64::NAN, 1.0], 2).is_err());
    }
}
