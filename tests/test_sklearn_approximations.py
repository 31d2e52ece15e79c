"""The kernel approximations as scikit-learn transformers."""

import pickle

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from kernalign.sklearn import FourierFeatures, LinearDiscriminantAnalysis, Nystroem
from sklearn import kernel_approximation
from sklearn.datasets import make_circles
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from support import assert_close, dependent_samples

X, NEW = dependent_samples(40, 3, 3)
each_transformer = pytest.mark.parametrize("kind", [Nystroem, FourierFeatures])


@each_transformer
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_estimator_checks(kind):
    estimator_checks.check_estimator(kind())
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_param_validation,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ):
        check(kind.__name__, kind())


@pytest.mark.parametrize(
    ("kind", "function"), [(Nystroem, ka.nystrom_factor), (FourierFeatures, ka.rff_features)]
)
def test_they_are_the_factors(kind, function):
    factor = function(X, kernel=ka.Matern(1.5), rank=12, rng=5)
    transformer = kind(ka.Matern(1.5), n_components=12, random_state=5)
    features = transformer.fit_transform(X)
    assert features.flags.writeable
    assert_close(features, factor.features)
    assert transformer.kernel_ == factor.kernel
    assert_close(pickle.loads(pickle.dumps(transformer)).transform(NEW), factor.transform(NEW))


@pytest.mark.parametrize(
    "options",
    [
        {"gamma": 0.7},
        {"kernel": "laplacian", "gamma": 0.7},
        {"kernel": "poly"},
        {"kernel": "polynomial", "gamma": 0.4, "degree": 2, "coef0": 0},
        {"kernel": "cosine", "gamma": 0.7},
    ],
)
def test_with_the_same_landmarks_the_kernel_is_scikit_learns(options):
    theirs = kernel_approximation.Nystroem(n_components=3, random_state=0, **options).fit(X)
    ours = Nystroem(landmarks=theirs.component_indices_, **options).fit(X)
    assert_close(ours.components_, theirs.components_)
    assert_close(*(each.transform(NEW) @ each.transform(X).T for each in (ours, theirs)))


@each_transformer
def test_the_training_rows_are_not_kept(kind, rng):
    x = rng.normal(size=(20_000, 3))
    assert len(pickle.dumps(kind(n_components=10).fit(x))) < x.nbytes / 100


@each_transformer
def test_random_states_repeat_and_advance(kind):
    first, again = (kind(random_state=np.random.RandomState(1)) for _ in range(2))
    features = first.fit_transform(X)
    assert (features == again.fit_transform(X)).all()
    assert not np.array_equal(features, again.fit_transform(X))


@each_transformer
def test_parameters_that_would_be_ignored_are_refused(kind):
    with pytest.raises(ValueError, match="gamma does not apply"):
        kind(ka.RBF(2.0), gamma=1).fit(X)


@each_transformer
def test_equal_rows_need_a_bandwidth(kind):
    with pytest.raises(ValueError, match="give gamma"):
        kind().fit(np.ones((5, 3)))
    assert np.isfinite(kind(gamma=1).fit(np.ones((5, 3))).transform(NEW)).all()


@each_transformer
def test_in_a_search(kind):
    x, y = make_circles(200, noise=0.05, factor=0.4, random_state=0)
    steps = kind(n_components=30, random_state=0), LinearDiscriminantAnalysis(shrinkage=0.5)
    pipeline, name = make_pipeline(*steps).set_output(transform="pandas"), kind.__name__.lower()
    search = GridSearchCV(pipeline, {f"{name}__gamma": [1e-3, 2]}, cv=3, n_jobs=2)
    search.fit(pd.DataFrame(x, columns=["u", "v"]), y)
    assert search.best_score_ == 1
    assert search.best_estimator_[0].get_feature_names_out()[0] == f"{name}0"


def test_a_precomputed_kernel_is_split_both_ways():
    x, y = make_circles(90, noise=0.2, factor=0.4, random_state=0)

    def scores(data, **options):
        nystroem = Nystroem(landmarks=np.arange(8), **options)
        return cross_val_score(make_pipeline(nystroem, LinearDiscriminantAnalysis()), data, y)

    k = ka.kernel_matrix(x, kernel=ka.RBF(gamma=2))
    assert_close(scores(k, kernel="precomputed"), scores(x, gamma=2))
