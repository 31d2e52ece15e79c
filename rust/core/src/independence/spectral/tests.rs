use std::collections::HashMap;

use super::classes::{self, ClassSpectrum};
use super::partners::Partners;
use super::saddlepoint::{Noncentral, Term, log_tail, noncentral_log_tail};
use crate::kernel::ClassKernel;
use crate::linalg::symmetric_eigenvalues;

#[test]
fn two_degrees_of_freedom_are_exponential() {
    for z in [-0.9, -0.3, 0.0, 1e-3, 2.0, 10.0, 2000.0] {
        let error = log_tail(&[Term { weight: 0.5, degrees: 2.0 }], z, 0.0) + (1.0 + z);
        assert!(error.abs() < 0.08, "{error} at {z}");
    }
    assert_eq!(log_tail(&[Term { weight: 0.5, degrees: 2.0 }], -1.5, 0.0), 0.0);
}

#[test]
fn skewness_turns_a_normal_tail_into_that_of_a_chi_square() {
    // 200 degrees of freedom have skewness 0.2.
    for z in [-2.0, 0.0, 2.0, 5.0] {
        let chi_square = log_tail(&[Term { weight: 0.05, degrees: 200.0 }], z, 0.0);
        assert!((log_tail(&[], z, 0.2) - chi_square).abs() < 0.03, "at {z}");
    }
}

#[test]
fn no_terms_leave_a_normal_tail() {
    assert!((log_tail(&[], 1.959963984540054, 0.0) - 0.025_f64.ln()).abs() < 1e-12);
    assert!((log_tail(&[], 30.0 - 1e-9, 0.0) - log_tail(&[], 30.0 + 1e-9, 0.0)).abs() < 1e-6);
}

#[test]
fn the_spectrum_of_classes_is_that_of_the_whole_matrix() {
    let counts = [1, 1, 2, 2, 2, 5, 9, 9, 30];
    let values: Vec<f64> = (0..9).map(f64::from).collect();
    let codes: Vec<usize> = (0..9).flat_map(|class| vec![class; counts[class]]).collect();
    let n = codes.len();
    for kernel in [
        ClassKernel::Flat { between: -1.0 },
        ClassKernel::balanced(&counts),
        ClassKernel::ordinal(&values, &counts, 2.0, "x").unwrap(),
    ] {
        let entry = |i: usize, j: usize| f64::from(i != j) * kernel.entry(codes[i], codes[j]);
        let lines: Vec<f64> = (0..n).map(|i| (0..n).map(|j| entry(i, j)).sum()).collect();
        let mean = lines.iter().sum::<f64>() / ((n - 1) * (n - 2)) as f64;
        let centred = |(i, j): (usize, usize)| {
            f64::from(i != j) * (entry(i, j) - (lines[i] + lines[j]) / (n - 2) as f64 + mean)
        };
        let whole: Vec<f64> = (0..n * n).map(|at| centred((at / n, at % n))).collect();
        let power = |power| whole.iter().map(|entry| entry.powi(power)).sum::<f64>();
        let expected = symmetric_eigenvalues(&whole, n).unwrap();
        let expected = expected.iter().rev().map(|value| value / power(2).sqrt());

        let ClassSpectrum { values: found, moments, .. } = classes::of(&counts, &kernel).unwrap();
        let repeated = |term: &Term| vec![term.weight; term.degrees as usize];
        let found: Vec<f64> = found.leading.iter().flat_map(repeated).collect();
        assert_eq!(found.len(), expected.clone().filter(|&value| value > 1e-6).count());
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12));
        let kurtosis = (n * n) as f64 * power(4) / power(2).powi(2);
        assert!((moments.kurtosis / kurtosis - 1.0).abs() < 1e-12);
    }
}

#[test]
fn a_noncentral_square_has_the_tails_of_its_root() {
    let normal_tail = |z: f64| 0.5 * libm::erfc(z / std::f64::consts::SQRT_2);
    for (mean, beyond) in [0.3, 2.0, 50.0].into_iter().flat_map(|a| [0.5, 2.0, 6.0].map(|b| (a, b)))
    {
        // (Z + mean)² has the variance 2 + 4·mean².
        let (root, variance): (f64, f64) = (mean + beyond, 2.0 + 4.0 * mean * mean);
        let weight = variance.sqrt().recip();
        let noncentral = Noncentral { weight, variance: 1.0 - 2.0 / variance };
        let z = (root * root - 1.0 - mean * mean) * weight;
        let found = noncentral_log_tail(&[Term { weight, degrees: 1.0 }], noncentral, z, 0.0);
        let error = found - (normal_tail(beyond) + normal_tail(root + mean)).ln();
        // The saddlepoint errs most, and upwards, for one central square.
        let allowed = -0.001..0.12 / (1.0 + mean * mean);
        assert!(allowed.contains(&error), "{error} at {mean}, {beyond}");
    }
}

#[test]
fn partners_are_those_of_a_uniform_permutation() {
    let (outliers, draws) = ([&[0, 1][..], &[1, 4][..]], 120_000);
    let Partners { draws: found, others } = Partners::draw(outliers, 5, 0, 0..draws + 1);
    let rows = [0, 1].map(|side| [outliers[side], &[usize::MAX], &others[side]].concat());
    let pairs = |draw: &Vec<[usize; 2]>| {
        Vec::from_iter(draw.iter().map(|&[i, j]| [rows[0][i], rows[1][j]]))
    };
    assert_eq!(pairs(&found[0]), [[0, 0], [1, 1], [4, 4]]);
    let mut counts = HashMap::<_, f64>::new();
    found[1..].iter().for_each(|draw| *counts.entry(pairs(draw)).or_default() += 1.0);
    let mut covered = 0;
    for (pairs, count) in counts {
        let orders: usize = (1..=5 - pairs.len()).product();
        let expected = (orders * draws / 120) as f64;
        assert!((count - expected).abs() < 4.0 * expected.sqrt(), "{pairs:?}");
        covered += orders;
    }
    assert_eq!(covered, 120);
}
