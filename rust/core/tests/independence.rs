//! Tests and factors through the public interface, against sums over whole matrices.

use kernalign::error::ErrorKind;
use kernalign::independence::{Method, Missing, Null, Resampling, TestOptions, hsic_test};
use kernalign::lowrank::{
    KernelFactor, Landmarks, NystromMap, NystromOptions, nystrom_factor, rff_features,
};
use kernalign::pairwise::kernel_matrix_into;
use kernalign::{Bandwidth, ColumnType, Error, Estimator, Gram, Kernel, Labels, Matrix, Variable};

const RBF: Kernel = Kernel::Rbf(Bandwidth::Median);
const N: usize = 150;

/// Irregular values in [-1, 1], unrelated for different `salt`.
fn values(count: usize, salt: f64) -> Vec<f64> {
    (0..count).map(|i| (salt * ((i + 1) * (i + 1)) as f64).sin()).collect()
}

fn rows(values: &[f64]) -> Matrix<'_> {
    Matrix::row_major(values, N, values.len() / N).unwrap()
}

fn whole(values: &[f64], kernel: &Kernel) -> Vec<f64> {
    let mut entries = vec![0.0; N * N];
    kernel_matrix_into(rows(values), None, kernel, &mut entries).unwrap();
    entries
}

fn worst_error(factor: &KernelFactor, entries: &[f64]) -> f64 {
    let f = factor.features();
    let product = |i, j| (0..factor.rank()).map(|k| f.get(i, k) * f.get(j, k)).sum::<f64>();
    (0..N * N).map(|at| (product(at / N, at % N) - entries[at]).abs()).fold(0.0, f64::max)
}

/// QKQ, where Q subtracts the mean of each group, and row `i` is in group `i % groups`.
fn about_groups(entries: &[f64], groups: usize) -> Vec<f64> {
    let centred_transpose = |k: &[f64]| -> Vec<f64> {
        let entry = |i: usize, j: usize| {
            let members = (j % groups..N).step_by(groups);
            let size = members.len() as f64;
            k[j * N + i] - members.map(|row| k[row * N + i]).sum::<f64>() / size
        };
        (0..N * N).map(|at| entry(at / N, at % N)).collect()
    };
    centred_transpose(&centred_transpose(entries))
}

#[test]
fn each_null_value_is_the_statistic_of_its_permutation() {
    let (x, y) = (values(3 * N, 1.0), values(N, 2.3));
    let (classes, groups): (Vec<f64>, _) =
        (y.iter().map(|y| y.round()).collect(), Labels::new((0..N).map(|row| row % 4)));
    let sides = [(&x, RBF), (&x, Kernel::Linear), (&y, RBF), (&classes, Kernel::Delta)];
    for ((x, x_kernel), (y, y_kernel)) in
        sides.iter().flat_map(|x| sides.iter().map(move |y| (x, y)))
    {
        let (k, l) = (whole(x, x_kernel), whole(y, y_kernel));
        let within = about_groups(&k, 4);
        for (estimator, resampling, ranked) in [
            (Estimator::Unbiased, Resampling::AllRows, &k),
            (Estimator::Biased, Resampling::AllRows, &k),
            (Estimator::Biased, Resampling::WithinGroups(&groups), &within),
        ] {
            let options = TestOptions::default().permutations(3).seed(7);
            let options = options.estimator(estimator).resampling(resampling);
            let [a, b] = [(x, x_kernel), (y, y_kernel)]
                .map(|(z, kernel)| Gram::samples(rows(z), kernel).unwrap());
            let result = hsic_test(&a, &b, &options).unwrap();
            let hsic = |k: &[f64], l: &[f64]| {
                let [k, l] = [k, l].map(|entries| Gram::dense(rows(entries)).unwrap());
                estimator.hsic(&k, &l).unwrap()
            };
            // Draws within groups are shifted, so that they compare with the statistic of all rows.
            let shift = hsic(&k, &l) - hsic(ranked, &l);
            let orders = (0..3).map(|index| resampling.order(N, 7, index).unwrap());
            let draws = result.null_distribution.iter().copied().zip(orders);
            for (found, order) in draws.chain([(result.statistic, (0..N).collect())]) {
                let moved: Vec<f64> =
                    (0..N * N).map(|at| l[order[at / N] * N + order[at % N]]).collect();
                let expected = hsic(ranked, &moved) + shift;
                assert!((found - expected).abs() < 1e-11, "{x_kernel:?} {y_kernel:?}");
            }
        }
    }
}

#[test]
fn every_method_and_null_finds_a_parabola_and_not_noise() {
    let (x, noise) = (values(N, 1.0), values(N, 3_f64.sqrt()));
    let y: Vec<f64> = x.iter().map(|x| x * x).collect();
    let [x, y, noise] = [&x, &y, &noise].map(|z| Gram::samples(rows(z), &RBF).unwrap());
    for method in [Method::Exact, Method::Nystrom, Method::Fourier] {
        for null in [Null::Permutation, Null::Spectral] {
            let ranks = [(method != Method::Exact).then_some(20); 2];
            let options =
                TestOptions::default().method(method).null(null).ranks(ranks).permutations(99);
            let result = hsic_test(&x, &y, &options).unwrap();
            assert_eq!((result.method, result.null), (method, null));
            assert!(result.pvalue <= 0.01);
            assert!(hsic_test(&x, &noise, &options).unwrap().pvalue > 0.05);
        }
    }
}

#[test]
fn bad_options_are_errors() {
    let x = values(5 * N, 1.0);
    let (x, usual) = (Gram::samples(rows(&x), &RBF).unwrap(), TestOptions::default);
    for (options, name) in [
        (usual().permutations(0), "permutations"),
        (usual().ranks([Some(0), None]), "ranks"),
        (usual().max_memory(f64::NAN), "max_memory"),
    ] {
        let refused = hsic_test(&x, &x, &options);
        assert!(matches!(refused, Err(Error::InvalidOption { option, .. }) if option == name));
    }
    let cramped = usual().method(Method::Exact).max_memory(1e3);
    assert_eq!(hsic_test(&x, &x, &cramped).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn factors_reproduce_the_matrix() {
    let x = values(N, 1.0);
    let (gram, entries) = (Gram::samples(rows(&x), &RBF).unwrap(), whole(&x, &RBF));
    for landmarks in [Landmarks::Pivoted, Landmarks::Uniform, Landmarks::Given((0..N).collect())] {
        let options = NystromOptions::default().landmarks(landmarks);
        assert!(worst_error(&nystrom_factor(&gram, &options).unwrap(), &entries) < 1e-8);
    }
    assert!(worst_error(&rff_features(rows(&x), &RBF, 1000, 0).unwrap(), &entries) < 0.12);
}

#[test]
fn a_map_is_rebuilt_from_its_parts() {
    let x = values(2 * N, 1.0);
    let gram = Gram::samples(rows(&x), &RBF).unwrap();
    let map = NystromMap::fit(&gram, &NystromOptions::default()).unwrap();
    let (landmarks, triangle) = (map.landmarks().to_vec(), map.triangle().to_vec());
    assert!(NystromMap::from_parts(landmarks[1..].to_vec(), triangle.clone()).is_err());
    let rebuilt = NystromMap::from_parts(landmarks, triangle).unwrap();
    assert_eq!(rebuilt.factor(&gram).unwrap(), map.factor(&gram).unwrap());
}

#[test]
fn the_automatic_kernel_does_not_depend_on_units_or_codes() {
    let (signal, noise, y) = (values(N, 1.0), values(N, 2.3), values(N, 3.1));
    let kernel = Kernel::Auto(vec![ColumnType::Number, ColumnType::Number, ColumnType::Category]);
    let test = |unit: f64, code: fn(usize) -> usize| {
        let row = |row: usize| [signal[row], unit * noise[row], code(row % 3) as f64];
        let x: Vec<f64> = (0..N).flat_map(row).collect();
        hsic_test(Variable::Samples(rows(&x), &kernel), rows(&y), &TestOptions::default()).unwrap()
    };
    let (plain, other) = (test(1.0, |class| class), test(1e6, |class| [7, 100, 3][class]));
    assert_eq!(plain.pvalue, other.pvalue);
    assert!((plain.cka - other.cka).abs() < 1e-12);
    assert!(matches!(plain.kernels, [Some(Kernel::Mixed(..)), Some(Kernel::Rbf(_))]));
}

#[test]
fn missing_rows_are_refused_or_omitted() {
    let (mut x, y) = (values(N, 1.0), values(N, 2.3));
    x[0] = f64::NAN;
    let refused = hsic_test(rows(&x), rows(&y), &TestOptions::default());
    assert!(matches!(refused, Err(Error::NonFinite { row: 0, .. })));
    let options = TestOptions::default().missing(Missing::Omit);
    let [rest_x, rest_y] = [&x, &y].map(|z| Matrix::row_major(&z[1..], N - 1, 1).unwrap());
    assert_eq!(hsic_test(rows(&x), rows(&y), &options), hsic_test(rest_x, rest_y, &options));
}

#[test]
fn rows_marked_incomplete_are_omitted_from_stored_matrices() {
    let [k, l] = [1.0, 2.3].map(|salt| whole(&values(N, salt), &RBF));
    let marks: Vec<bool> = (0..N).map(|row| row == 0).collect();
    let options = TestOptions::default().missing(Missing::Omit);
    let [x, y] = [&k, &l].map(|entries| Gram::dense(rows(entries)).unwrap());
    let rests =
        [&k, &l].map(|of| of[N..].chunks(N).flat_map(|row| &row[1..]).copied().collect::<Vec<_>>());
    let [rest_x, rest_y] = rests
        .each_ref()
        .map(|rest| Gram::dense(Matrix::row_major(rest, N - 1, N - 1).unwrap()).unwrap());
    let expected = hsic_test(&rest_x, &rest_y, &options).unwrap();
    assert_eq!(hsic_test(&x, &y, &options.incomplete(&marks[..])), Ok(expected));
    let short = hsic_test(&x, &y, &options.incomplete(&marks[1..]));
    assert_eq!(short.unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn fractional_codes_of_categories_are_refused() {
    let kernel = Kernel::Mixed(vec![ColumnType::Category; 2], Bandwidth::Fixed(1.0));
    assert!(Gram::samples(rows(&values(2 * N, 1.0)), &kernel).is_err());
}
