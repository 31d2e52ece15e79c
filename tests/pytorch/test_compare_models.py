import contextlib
import copy

import kernalign as ka
import numpy as np
import pytest
import torch
from kernalign import reference
from kernalign.torch import compare_models
from networks import Calls, assert_scores, by_hand, matrix
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

X = torch.randn(100, 6, generator=torch.Generator().manual_seed(0))
BATCHES = X.split(40)


def test_a_network_against_itself_with_shuffling_and_dropout():
    model = nn.Sequential(nn.Linear(6, 12), nn.Dropout(0.5), nn.Linear(12, 4))
    loader = DataLoader(TensorDataset(X, torch.arange(100)), batch_size=10, shuffle=True)
    for other in model, copy.deepcopy(model):
        result = compare_models(model, other, loader)
        assert result.rows == result.columns == ("0", "1", "2")
        np.testing.assert_allclose(result.values.diagonal(), 1, atol=1e-12)


def test_in_place_operations_reach_neither_records_nor_the_data(mlp):
    other, before = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(6, 3)), X.clone()
    assert_scores(compare_models(other, mlp, BATCHES), by_hand(other, X), by_hand(mlp, X))
    assert torch.equal(X, before)


def test_a_dead_layer_is_nan_in_its_row_only(mlp):
    dead = copy.deepcopy(mlp)
    nn.init.zeros_(dead[2].weight)
    result = compare_models(dead, mlp, BATCHES)
    assert result.degenerate == ("2",)
    assert np.isnan(result.values).tolist() == [[False] * 3, [False] * 3, [True] * 3]


@pytest.mark.parametrize("failure", [None, RuntimeError, KeyboardInterrupt])
def test_models_are_left_as_they_were(failure):
    seen = []

    def spy(x):
        seen.append((model.training, torch.is_grad_enabled()))
        if failure and len(x) == 20:
            raise failure
        return x

    model = nn.Sequential(nn.BatchNorm1d(6), nn.Dropout().eval(), Calls(spy))
    with pytest.raises(failure) if failure else contextlib.nullcontext():
        compare_models(model, nn.Sequential(model), BATCHES)
    assert set(seen) == {(False, False)}
    assert [module.training for module in model.modules()] == [True, True, False, True]
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert model[0].num_batches_tracked == 0


def test_tensors_of_any_shape_as_layers():
    cube = X.reshape(100, 2, 3).bfloat16().requires_grad_()
    expected = reference.cka(cube.detach().double().flatten(1), X, kernel="linear", unbiased=True)
    np.testing.assert_allclose(ka.cka_matrix([cube], [X]).values, expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_each_model_runs_in_its_own_float_type(mlp, dtype):
    other = copy.deepcopy(mlp).to(dtype)
    result = compare_models(mlp, other, BATCHES)
    assert_scores(result, by_hand(mlp, X), by_hand(other, X.to(dtype)))


@pytest.mark.parametrize("size", [1, 33, 98])
def test_batches_of_any_size_give_the_exact_score(mlp, size):
    model = nn.Sequential(*mlp, Calls(torch.squeeze))
    with torch.inference_mode():
        result = compare_models(model, mlp, X.split(size))
    assert_scores(result, by_hand(model, X), by_hand(mlp, X))


@pytest.mark.parametrize("kernel", ["rbf", ("linear", ka.Laplacian(3.0))], ids=str)
def test_other_kernels(mlp, kernel):
    layers = list(map(matrix, by_hand(mlp, X)))
    expected = reference.cka_matrix(layers, kernel=kernel, unbiased=True)
    result = compare_models(mlp, mlp, BATCHES, kernel=kernel)
    np.testing.assert_allclose(result.values, expected, atol=1e-5)


def test_the_result_names_the_models(mlp):
    other = copy.deepcopy(mlp)
    assert compare_models(mlp, mlp[0], BATCHES).names == ("Sequential", "Linear")
    assert compare_models(mlp, other, BATCHES).names == ("Sequential (a)", "Sequential (b)")
    assert compare_models(mlp, other, BATCHES, names=["old", "new"]).names == ("old", "new")


def test_progress(mlp, capsys):
    compare_models(mlp, mlp, BATCHES)
    assert not capsys.readouterr().err
    compare_models(mlp, mlp, BATCHES, progress=True)
    assert "33%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_b": len}, "model_b must be a torch.nn.Module"),
        ({"loader": []}, "no batches"),
        ({"loader": {"x": X}}, r"pass \[loader\]"),
        ({"loader": [X[:3]]}, "at least 4 rows"),
        ({"loader": [X, X * torch.nan]}, r"layers_a\['0'\] contains NaN.* row 100"),
        ({"pool": "max"}, "pool must be"),
        ({"pool": lambda x, batch: x.sum()}, "tensor of rows"),
        ({"pool": ["mean"] * 3}, "one or a pair"),
        ({"forward": "encode"}, "forward must be"),
        ({"kernel": "lineer"}, "kernel must be"),
        ({"names": "ab"}, "names must be a pair"),
        ({"max_memory": 0}, "max_memory must be positive"),
    ],
)
def test_bad_input(mlp, change, message):
    with pytest.raises(ka.KernalignError, match=message):
        compare_models(**{"model_a": mlp, "model_b": mlp, "loader": BATCHES} | change)
