import contextlib
import copy
import doctest
import re

import kernalign as ka
import numpy as np
import pytest
import torch
from kernalign import reference
from kernalign.torch import compare_models
from support import ROOT
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

X = torch.randn(100, 6, generator=torch.Generator().manual_seed(0))
BATCHES = X.split(40)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def mlp():
    return nn.Sequential(nn.Linear(6, 12), nn.ReLU(inplace=True), nn.Linear(12, 4))


def by_hand(model, x):
    """What each member of a Sequential puts out."""
    outputs = []
    for layer in model:
        x = layer(x.clone()).detach()
        outputs.append(x.double().numpy())
    return outputs


def assert_compares(result, a, b):
    expected = reference.minibatch_cka((by_hand(a, x), by_hand(b, x)) for x in BATCHES)
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=1e-5)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def test_a_network_against_itself_with_shuffling_and_dropout():
    model = nn.Sequential(nn.Linear(6, 12), nn.Dropout(0.5), nn.Linear(12, 4))
    loader = DataLoader(TensorDataset(X, torch.arange(100)), batch_size=10, shuffle=True)
    for other in model, copy.deepcopy(model):
        result = compare_models(model, other, loader)
        assert result.rows == result.columns == ("0", "1", "2")
        np.testing.assert_allclose(result.values.diagonal(), 1, atol=1e-12)


def test_in_place_operations_reach_neither_records_nor_the_data(mlp):
    other, before = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(6, 3)), X.clone()
    assert_compares(compare_models(other, mlp, BATCHES), other, mlp)
    assert torch.equal(X, before)


def test_a_last_batch_of_two_rows_is_kept(mlp):
    np.testing.assert_allclose(
        compare_models(mlp, mlp, X.split(98)).values, compare_models(mlp, mlp, [X]).values
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_each_model_runs_in_its_own_float_type(mlp, dtype):
    other = copy.deepcopy(mlp).to(dtype)
    parts = ((by_hand(mlp, x), by_hand(other, x.to(dtype))) for x in BATCHES)
    result = compare_models(mlp, other, BATCHES)
    np.testing.assert_allclose(result.values, reference.minibatch_cka(parts), atol=1e-5)


@pytest.mark.parametrize(
    ("wrap", "call"),
    [
        (lambda x: [x, None], lambda net: lambda x, scale=1: net(x * scale)),
        (lambda x: (x / 2, x / 2, None), lambda net: lambda u, v: net(u + v)),
        (lambda x: {"v": x, "u": 0 * x, "id": 3}, lambda net: lambda u, v=0: net(u + v)),
        (lambda x: ({"u": 0 * x, "v": x}, None), lambda net: lambda u, **more: net(more["v"])),
        (lambda x: {"label": x[:, 0], "image": x}, lambda net: lambda x: net(x)),
        (lambda x: {"image": x}, lambda net: lambda batch: net(batch["image"])),
        (lambda x: {"u": x, "v": -x}, lambda net: lambda data: net(data["u"])),
    ],
)
def test_tuple_and_dict_batches(mlp, wrap, call):
    model = Calls(call(mlp))
    model.net = mlp
    assert_compares(compare_models(model, model, map(wrap, BATCHES)), mlp, mlp)


def test_forward_replaces_the_rules(mlp):
    loader = [(x[:, 0], x) for x in BATCHES]
    with pytest.raises(RuntimeError) as error:
        compare_models(mlp, mlp, loader)
    assert "forward=" in error.value.__notes__[0]
    result = compare_models(mlp, mlp, loader, forward=lambda model, batch: model(batch[1]))
    assert_compares(result, mlp, mlp)


@pytest.mark.parametrize("pack", [lambda x: (x, -x), lambda x: {"loss": x.sum(), "out": [x]}])
def test_the_first_tensor_of_an_output_counts(mlp, pack):
    model = nn.Sequential(mlp, Calls(pack))
    result = compare_models(model, model, BATCHES, layers_a="1", layers_b=["0.2", "0"])
    assert (result.rows, result.columns) == (("1",), ("0.2", "0"))
    np.testing.assert_allclose(result.values, 1)


def test_default_layers_are_the_innermost_that_follow_the_batch():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.unused, self.position, self.act = nn.Linear(1, 1), nn.Embedding(3, 2), nn.Tanh()
            self.attention = nn.MultiheadAttention(2, 1, batch_first=True)

        def forward(self, x):
            x = self.act(x.view(-1, 3, 2) + self.position(torch.arange(3)[None]))
            return self.act(self.attention(x, x, x)[0])

    result = compare_models(Net(), Net(), X.split(33))
    assert result.rows == ("act", "attention", "act (call 2)")
    for layer, message in ("unused", "never called"), ("position", r"\(1, 3, 2\).*batch of 40"):
        with pytest.raises(ka.InvalidInputError, match=message):
            compare_models(Net(), Net(), BATCHES, layers_b=[layer])


def test_time_is_not_taken_for_samples():
    lstm, sequences = nn.LSTM(2, 5), X.view(100, 3, 2)
    model = nn.Sequential(Calls(lambda x: x.transpose(0, 1)), lstm)
    states = lstm(sequences.transpose(0, 1))[0].transpose(0, 1)
    result = compare_models(model, nn.Identity(), [sequences])
    expected = ka.cka_matrix([states], [X], unbiased=True)
    np.testing.assert_allclose(result.values, expected.values, atol=1e-5)
    with pytest.raises(ka.InvalidInputError, match="for time"):
        compare_models(lstm, lstm, [sequences.transpose(0, 1)])


def test_a_misspelt_layer_lists_the_names(mlp):
    model = nn.ModuleDict({"encoder": mlp})
    with pytest.raises(ka.InvalidInputError, match=r"mean 'encoder'.*'encoder\.2'"):
        compare_models(model, mlp, BATCHES, layers_a=["encodr"])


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
        if failure and len(seen) == 3:
            raise failure
        return x

    model = nn.Sequential(nn.BatchNorm1d(6), nn.Dropout().eval(), Calls(spy))
    with pytest.raises(failure) if failure else contextlib.nullcontext():
        compare_models(model, nn.Sequential(model), BATCHES)
    assert set(seen) == {(False, False)}
    assert [module.training for module in model.modules()] == [True, True, False, True]
    assert not any(module._forward_hooks for module in model.modules())
    assert model[0].num_batches_tracked == 0


def test_samples_are_not_taken_for_batches(mlp):
    for data in X, TensorDataset(X):
        with pytest.raises(ka.InvalidInputError, match="DataLoader"):
            compare_models(mlp, mlp, data)


def test_tensors_of_any_shape_as_layers():
    cube = X.reshape(100, 2, 3).bfloat16().requires_grad_()
    expected = reference.cka(cube.detach().double().flatten(1), X, kernel="linear")
    np.testing.assert_allclose(ka.cka_matrix([cube], [X]).values, expected, atol=1e-5)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = doctest.DocTestFinder().find(compare_models)
    assert doctest.DocTestRunner().run(example).failed == 0
    page = (ROOT / "docs" / "comparing-networks.md").read_text(encoding="utf-8")
    [block] = re.findall(r"^```py\n(.*?)^```", page, flags=re.DOTALL | re.MULTILINE)
    names = {}
    exec(block, names)
    assert names["result"].values.shape == (2, 3)


class WithPositions(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.positions = torch.nn.Embedding(9, 4), torch.nn.Embedding(16, 4)

    def forward(self, ids):
        return self.words(ids) + self.positions(torch.arange(16))


@pytest.mark.parametrize("rows", [32, 40])
def test_sequences_as_long_as_the_batch_do_not_turn_positions_into_samples(rows):
    model, ids = WithPositions(), torch.arange(rows * 16).reshape(rows, 16) % 9
    assert compare_models(model, model, ids.split(16)).rows == ("words",)
