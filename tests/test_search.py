"""Grid search and gradient ascent over a user's kernel function."""

import itertools

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from kernalign import reference
from scipy.spatial.distance import cdist
from support import TOLERANCE, close, each_implementation, vectors

LABELS = [0, 0, 1, 1]
BEST_SCORE, BEST_GAMMA = 0.9625003911, 0.2401049


def plain_rbf(x):
    """Defined for a negative γ too, until it overflows."""
    x = np.reshape(x, (len(x), -1))
    squares = cdist(x, x, "sqeuclidean")

    def kernel_fn(params):
        with np.errstate(over="ignore"):
            return np.exp(-params[0] * squares)

    return kernel_fn


def checked_rbf(x):
    return lambda params: ka.kernel_matrix(x, kernel=ka.RBF(gamma=params[0]))


def line(scale=1.0):
    return scale * np.array([0.0, 1, 3, 4])


each_kernel_fn = pytest.mark.parametrize("rbf", [plain_rbf, checked_rbf])
each_search = pytest.mark.parametrize(
    "search", [ka.grid_search_alignment, ka.gradient_ascent_alignment], ids=["grid", "ascent"]
)


def assert_matches(found, case):
    assert found.score_history == close(case["history"])
    assert found.best_params == close(case["best_params"], 1e-9)
    assert found.best_score == close(case["best_score"])
    assert (found.converged, found.iterations) == (case["converged"], case["iterations"])


@each_implementation
@pytest.mark.parametrize("case", vectors("spec")["grid"])
def test_grid_matches_the_specification(lib, case):
    grid = [[gamma] for gamma in case["gammas"]]
    found = lib.grid_search_alignment(
        plain_rbf(case["x"]), case["labels"], grid, use_cka=case["use_cka"]
    )
    assert_matches(found, case)


@each_implementation
@pytest.mark.parametrize("case", vectors("spec")["ascent"])
def test_ascent_matches_the_specification(lib, case):
    options = {key: case[key] for key in ("use_cka", "max_iterations", "learning_rate")}
    target, start = ka.KernelMatrix.from_labels(case["labels"]), [case["initial_gamma"]]
    assert_matches(
        lib.gradient_ascent_alignment(plain_rbf(case["x"]), target, start, **options), case
    )


@each_kernel_fn
@pytest.mark.parametrize(
    ("scale", "start"),
    [(10, 0.01), (10, 0.002), (0.1, 1), (10, 0.05), (30, 1e-6), (0.01, 1), (1e-6, 1e12)],
)
def test_ascent_ends_near_the_best_in_any_units(rbf, scale, start):
    found = ka.gradient_ascent_alignment(rbf(line(scale)), LABELS, [start])
    assert found.converged
    assert found.best_score == pytest.approx(BEST_SCORE, abs=1e-5)
    assert found.best_params[0] == close(BEST_GAMMA / scale**2, 0.02)
    assert (np.diff(found.score_history) >= 0).all()
    assert found.best_score == found.score_history[-1]
    assert found.best_score == ka.cka(rbf(line(scale))(found.best_params), LABELS)


@each_kernel_fn
@pytest.mark.parametrize(
    ("scale", "start", "dtype"), [(1e3, 1e-7, "d"), (1e3, 1e-6, "d"), (0.01, 1000, "f")]
)
def test_ascent_goes_on_where_fd_step_is_too_wide_or_rounds_away(rbf, scale, start, dtype):
    kernel_fn = rbf(line(scale).astype(dtype))
    found = ka.gradient_ascent_alignment(lambda p: kernel_fn(p).astype(dtype), LABELS, [start])
    assert found.converged
    assert found.best_score == pytest.approx(BEST_SCORE, abs=1e-5)


def test_ascent_moves_each_parameter(rng):
    x = rng.normal(size=(40, 2))

    def kernel_fn(logs):
        return ka.kernel_matrix(x, kernel=ka.RBF(np.exp(logs)))

    ours, theirs = (
        lib.gradient_ascent_alignment(
            kernel_fn, x[:, 0] > 0, [0, 0], learning_rate=1, max_iterations=5
        )
        for lib in (ka, reference)
    )
    assert ours.best_params == close(theirs.best_params, 1e-7)
    assert ours.best_params[0] < 0 < ours.best_params[1]


def test_ascent_with_no_steps_or_no_slope():
    still = ka.gradient_ascent_alignment(plain_rbf(line()), LABELS, 1.0, max_iterations=0)
    assert (still.iterations, still.converged, *still.best_params) == (1, False, 1.0)
    flat = ka.gradient_ascent_alignment(lambda _: np.eye(4), LABELS, [3.0])
    assert (flat.iterations, flat.converged, *flat.best_params) == (2, True, 3.0)


def test_ascent_does_not_claim_convergence_where_it_has_no_gradient():
    def only_at_one(params):
        return np.eye(4) * (params[0] == 1)

    with pytest.raises(ka.NumericalError, match="smaller fd_step"):
        ka.gradient_ascent_alignment(only_at_one, LABELS, [1.0])


@pytest.mark.parametrize(
    "bad",
    [
        {"fd_step": 0},
        {"fd_step": np.nan},
        {"learning_rate": -1},
        {"learning_rate": "fast"},
        {"tolerance": -1},
        {"max_iterations": -1},
        {"max_iterations": 2.5},
        {"initial_params": []},
        {"initial_params": [np.nan]},
        {"initial_params": [[1.0]]},
        {"initial_params": ["a"]},
        {"kernel_fn": "rbf"},
    ],
)
def test_bad_settings_are_named(bad):
    arguments = {"kernel_fn": plain_rbf(line()), "target": LABELS, "initial_params": [1.0]}
    with pytest.raises(ka.InvalidInputError, match=next(iter(bad))):
        ka.gradient_ascent_alignment(**arguments | bad)


@each_implementation
@each_kernel_fn
def test_an_undefined_grid_point_is_skipped(lib, rbf):
    found = lib.grid_search_alignment(rbf(line()), LABELS, [[0], [0.1], [1], [-1e9]])
    assert np.isnan(found.score_history).tolist() == [True, False, False, True]
    assert (*found.best_params, found.converged, found.iterations) == (0.1, True, 4)


@pytest.mark.parametrize(
    "grid",
    [
        [(1, 7), (0.1, 8), (0.1, 9)],
        np.array([[1, 7], [0.1, 8], [0.1, 9]]),
        pd.DataFrame({"gamma": [1, 0.1, 0.1], "unused": [7, 8, 9]}),
        itertools.product([1, 0.1], [8, 9]),
    ],
)
def test_the_first_best_point_wins_in_a_grid_of_any_form(grid):
    assert ka.grid_search_alignment(plain_rbf(line()), LABELS, grid).best_params.tolist() == [
        0.1,
        8,
    ]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ([], "empty"),
        ([[]], "empty"),
        ([0, 0], "every point.*0/0"),
        ({"gamma": [1]}, "product"),
        (1, "list"),
    ],
)
def test_a_grid_with_no_usable_point_is_an_error(grid, message):
    with pytest.raises(ka.KernalignError, match=message):
        ka.grid_search_alignment(plain_rbf(line()), LABELS, grid)


@each_search
@pytest.mark.parametrize(
    ("error", "good_calls"),
    [
        (KeyError("mine"), 1),
        (ValueError(), 0),
        (KeyboardInterrupt(), 1),
        (ka.InvalidInputError("mine"), 0),
    ],
)
def test_an_exception_reaches_the_user_unchanged(search, error, good_calls):
    calls = itertools.count()

    def kernel_fn(params):
        if next(calls) >= good_calls:
            raise error
        return plain_rbf(line())(params)

    with pytest.raises(type(error)) as caught:
        search(kernel_fn, LABELS, [1.0, 2.0])
    assert caught.value is error
    assert caught.traceback[-1].name == "kernel_fn"


@each_search
@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.eye(5), "as many rows"),
        (np.ones((4, 3)), "square"),
        (np.tri(4), "not symmetric"),
        (None, "returned None"),
        (ka.RBF(), "kernel_matrix"),
    ],
)
def test_a_wrong_result_is_not_taken_for_an_undefined_point(search, result, message):
    results = iter([np.eye(4), result])
    with pytest.raises(ka.KernalignError, match=message):
        search(lambda _: next(results), LABELS, [1.0, 2.0])


@each_search
def test_a_faulty_target_is_blamed_before_any_call(search):
    with pytest.raises(ka.NumericalError, match="matrix of target"):
        search(pytest.fail, [1, 1, 1, 1], [1.0])


def test_kernel_fn_may_change_its_argument():
    def kernel_fn(params):
        matrix = plain_rbf(line())(params)
        params[:] = np.nan
        return matrix

    grid = np.array([[0.1], [1.0]])
    assert ka.grid_search_alignment(kernel_fn, LABELS, grid).best_params == [0.1]
    assert grid.tolist() == [[0.1], [1.0]]


@pytest.mark.parametrize(("use_cka", "score"), [(True, reference.cka), (False, reference.kta)])
def test_labels_as_candidates_need_no_matrix(use_cka, score, rng):
    x = rng.normal(size=300)
    found = ka.grid_search_alignment(lambda cut: x > cut, x > 0.5, [0, 0.5, 1], use_cka=use_cka)
    assert found.score_history == close([score(x > cut, x > 0.5) for cut in (0, 0.5, 1)])


@pytest.mark.parametrize(("use_cka", "score"), [(True, reference.cka), (False, reference.kta)])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_factors_as_candidates_and_as_the_target(use_cka, score, dtype, rng):
    x = rng.normal(size=(300, 2)).astype(dtype)

    def factor(params):
        return ka.rff_features(x, kernel=ka.RBF(params[0]), rank=8, rng=0)

    def whole(sigma):
        features = factor([sigma]).features.astype("float64")
        return features @ features.T

    found = ka.grid_search_alignment(factor, factor([1]), [0.5, 1, 2], use_cka=use_cka)
    expected = [score(whole(sigma), whole(1)) for sigma in (0.5, 1, 2)]
    assert found.score_history == close(expected, TOLERANCE[dtype])
