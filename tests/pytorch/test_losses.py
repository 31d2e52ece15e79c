import dataclasses
import math

import kernalign as ka
import kernalign.torch as kt
import numpy as np
import pytest
import torch
from kernalign.parity.scores import KERNELS
from support import dependent_samples

each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)
each_estimator = pytest.mark.parametrize("unbiased", [False, True])
each_score = pytest.mark.parametrize("name", ["cka", "hsic"])


def tensors(n, x_columns=6, y_columns=3, dtype="float64"):
    return [
        torch.tensor(z, requires_grad=True)
        for z in dependent_samples(n, x_columns, y_columns, dtype)
    ]


def assert_is_the_cores(name, x, y, rel=1e-9, **options):
    expected = getattr(ka, name)(x.detach().flatten(1), y.detach().flatten(1), **options)
    assert getattr(kt, name)(x, y, **options).item() == pytest.approx(expected, rel=rel, abs=0)


def fixed(kernel):
    has_median = getattr(kernel, "bandwidth", None) == "median"
    return dataclasses.replace(kernel, bandwidth=2.0) if has_median else kernel


@each_score
@each_kernel
@each_estimator
@pytest.mark.parametrize("shape", [(40, 6, 3), (23, 1, 1), (10, 300, 40)])
def test_the_values_are_the_cores(name, kernel, unbiased, shape):
    options = {"kernel": kernel, "unbiased": unbiased}
    assert_is_the_cores(name, *tensors(*shape), **options)
    assert_is_the_cores(name, *tensors(*shape, dtype="float32"), rel=2e-4, **options)


@each_score
@pytest.mark.parametrize(
    "kernel",
    [
        ka.RBF(gamma=0.1),
        ka.RBF([1, 2, 3]),
        ka.Laplacian([1, 2, 3]),
        ka.Matern(1.5, [1, 2, 3]),
        ("linear", "rbf"),
        ("cosine", "linear"),
    ],
    ids=repr,
)
def test_parameters_and_pairs(name, kernel):
    assert_is_the_cores(name, *tensors(30, 3, 3), kernel=kernel)


@pytest.mark.parametrize("columns", [1, 3])
def test_the_median_of_many_rows_is_the_cores(columns):
    assert_is_the_cores("cka", *tensors(1100, columns, 2), kernel="rbf")


@each_score
@each_kernel
@each_estimator
@pytest.mark.parametrize("shape", [(9, 2, 1), (5, 7, 6)])
def test_gradcheck(name, kernel, unbiased, shape):
    def score(x, y):
        return getattr(kt, name)(x, y, kernel=fixed(kernel), unbiased=unbiased)

    assert torch.autograd.gradcheck(score, tensors(*shape))


@each_kernel
@each_estimator
@pytest.mark.parametrize("shape", [(9, 2, 2), (5, 7, 6)])
def test_every_way_to_differentiate_agrees(kernel, unbiased, shape):
    def score(x, y):
        return kt.cka(x, x[:, :2] * y[:, :2], kernel=fixed(kernel), unbiased=unbiased)

    x, y = tensors(*shape)
    plain = torch.autograd.grad(score(x, y), (x, y))
    torch.testing.assert_close(torch.func.grad(score, (0, 1))(x, y), plain)
    torch.testing.assert_close(torch.autograd.grad(score(x, y), (x, y), create_graph=True), plain)
    # PyTorch has no second derivative of L1 distances.
    if not isinstance(kernel, ka.Laplacian):
        assert torch.autograd.gradgradcheck(score, (x, y), fast_mode=True)


@pytest.mark.parametrize("n", [30, 32])
def test_a_median_carries_no_gradient(n):
    x, y = tensors(n)
    kernels = [ka.RBF(ka.median_bandwidth(z.detach())) for z in (x, y)]
    expected = torch.autograd.grad(kt.cka(x, y, kernel=kernels), (x, y))
    torch.testing.assert_close(torch.autograd.grad(kt.cka(x, y, kernel="rbf"), (x, y)), expected)
    # Under a transform, the median is found as on a GPU.
    torch.testing.assert_close(torch.func.grad(kt.cka, (0, 1))(x, y, kernel="rbf"), expected)


@each_kernel
@each_estimator
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("columns", [1, 5, 300])
def test_equal_rows_and_zero_rows_have_finite_gradients(kernel, unbiased, dtype, columns):
    x, y = tensors(21, columns, 3, dtype)
    x.data[10:20], y.data[7], x.data[3] = x.data[0], y.data[2], 0
    options = {"kernel": kernel, "unbiased": unbiased}
    assert_is_the_cores("cka", x, y, rel=1e-9 if dtype == "float64" else 2e-4, **options)
    kt.cka(x, y, **options).backward()
    assert max(x.grad.abs().max(), y.grad.abs().max()) < 100
    assert x.grad.isfinite().all()
    assert y.grad.isfinite().all()


@each_kernel
@each_estimator
@pytest.mark.parametrize("columns", [2, 50])
def test_constant_rows_score_zero_and_nan_stays_nan(kernel, unbiased, columns):
    x, y = torch.full((13, columns), 0.1, requires_grad=True), torch.randn(13, 2)
    score = kt.cka(x, y, kernel=kernel, unbiased=unbiased)
    score.backward()
    assert (score.item(), x.grad.abs().max().item()) == (0, 0)
    y[2, 1] = math.nan
    assert kt.cka(x, y, kernel=kernel, unbiased=unbiased).isnan()


@each_kernel
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_costs_no_digits(kernel, dtype):
    layer, x = torch.nn.Linear(6, 20), 30 * torch.randn(64, 6)
    with torch.autocast("cpu", dtype):
        features = layer(x)
        assert features.dtype == dtype
        assert_is_the_cores("cka", features, x, rel=1e-4, kernel=kernel)
        loss = kt.cka(features, x, kernel=kernel)
    loss.backward()
    assert 0 < layer.weight.grad.norm() < math.inf


@each_estimator
@pytest.mark.parametrize("kernel", ["linear", "rbf", "distance"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e3)])
def test_units_and_offsets_in_float32(kernel, unbiased, scale, offset):
    x, y = tensors(50, 80, 3, "float32")
    options = {"kernel": kernel, "unbiased": unbiased}
    assert_is_the_cores("cka", scale * x + offset, scale * y, rel=1e-4, **options)
    scores = kt.cka(scale * x + offset, scale * y, **options), kt.cka(x, y, **options)
    moved, plain = (torch.autograd.grad(score, x)[0] for score in scores)
    assert (moved - plain).norm() < 1e-2 * plain.norm()


@each_kernel
def test_the_work_stays_on_the_device(kernel):
    x = torch.empty(20, 5, device="meta")
    assert kt.cka(x, x, kernel=kernel).device == x.device


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not hasattr(torch.compiler, "is_compiling"), reason="needs PyTorch 2.3")
def test_a_compiled_loss_has_the_same_gradient():
    x, y = tensors(30)
    losses = kt.cka, torch.compile(kt.cka, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(f(x, y, kernel="rbf"), x) for f in losses))


def test_other_shapes_and_types():
    x, labels = torch.randn(20, 2, 3), np.arange(20) % 3
    expected = ka.cka(x.flatten(1), labels, kernel=("linear", "delta"))
    for y in np.eye(3)[labels], torch.nn.functional.one_hot(torch.tensor(labels)):
        assert kt.cka(x, y).item() == pytest.approx(expected, rel=1e-5)


X = torch.zeros(5, 2)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X, X, {"kernel": "delta"}, "kernel of measurements.*one-hot"),
        (X, X, {"kernel": ("linear", "precomputed")}, "kernel must be"),
        (X, X, {"kernel": ka.RBF([1, 2, 3])}, "one bandwidth per column"),
        (X, X[1:], {}, "expected 5, got 4"),
        (X[:3], X[:3], {"unbiased": True}, "at least 4 rows"),
        (X[:0], X[:0], {}, r"shape \(0, 2\)"),
        (X, X.cfloat(), {}, "real numbers"),
        (list(X), X, {}, "torch.stack"),
        (X.numpy(), X.numpy(), {}, "use kernalign.cka"),
    ],
)
def test_bad_input(x, y, options, message):
    with pytest.raises(ka.KernalignError, match=message):
        kt.cka(x, y, **options)
